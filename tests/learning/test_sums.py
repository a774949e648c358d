"""The sum engine against the textbook loop and the direct engine."""

import copy
import functools
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import assert_close, sample, textbook

import mixfast as mf
from mixfast.kernels import (
    RBF,
    Custom,
    Features,
    Linear,
    Matern,
    PeriodicSpline,
    Polynomial,
    Sobolev,
)


def cauchy(X, Y):
    return 1 / (1 + (((X[:, None] - Y) / 0.3) ** 2).sum(axis=2))


def ramps(x):
    return np.hstack([x, np.abs(x - 0.3)])


SMOOTH_AND_ROUGH = RBF(0.1) + 0.5 * Matern(0.2)
MANY = sum(Matern(0.1 * k, 0.5) for k in range(1, 11))
BOX = (0, 1)
# The kernel, dimension and domain, and the engines of the parts that are not the last resort.
CASES = [
    (SMOOTH_AND_ROUGH, 1, BOX, ["spectral", "tree"]),
    (SMOOTH_AND_ROUGH, 1, None, ["tiled", "tree"]),
    (1 + 12 * PeriodicSpline(1), 1, BOX, ["spectral", "spline"]),
    (
        Matern(0.2, 0.5) + Linear() + PeriodicSpline(2) + Sobolev(),
        1,
        BOX,
        ["spectral", "tree", "spline"],
    ),
    (MANY, 1, None, ["tree", "tree"]),
    (RBF(0.02) + 1 + RBF(0.3), 1, None, ["spectral", "tiled", "tiled"]),
    (RBF(0.02) + RBF(0.3), 2, None, ["tiled", "tiled"]),
    (RBF(0.2) + Custom(cauchy), 1, BOX, ["spectral"]),
    (RBF(1) + Matern(1), 4, BOX, ["spectral"]),
    (RBF(1) + Polynomial(2) + Matern(1), 4, BOX, ["spectral"]),
    (RBF(0.1) + Features(ramps), 1, BOX, ["features", "spectral"]),
]


@functools.cache  # Every instruction set has the same reference.
def reference(kernel, dim, **options):
    x, y = sample(600, dim)
    exact = textbook(kernel, x, y, **options)
    return exact.predictions, exact.predict(x[::7]), exact.norm()


def check(kernel, dim, domain, **options):
    x, y = sample(600, dim)
    predictions, values, norm = reference(kernel, dim, **options)
    learner = mf.KernelLearner(kernel, method="sum", domain=domain, **options)
    assert_close(learner.update(x, y), predictions, 2e-12)
    assert_close(learner.predict(x[::7]), values, 2e-12)
    assert learner.norm() == pytest.approx(norm, rel=1e-9)
    return learner


def trained(kernel, n=3000, **options):
    learner = mf.KernelLearner(kernel, **options)
    learner.update(*sample(n))
    assert learner._model.engine.name == "sum"
    return learner


@pytest.mark.parametrize("average", [False, 100])
@pytest.mark.parametrize(("kernel", "dim", "domain", "names"), CASES, ids=range(len(CASES)))
def test_every_sum(isa, kernel, dim, domain, names, average):
    parts = check(kernel, dim, domain, average=average)._model.engine.parts
    assert [part.name for part in parts if not part.quadratic] == names


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("case", [3, 5, 7])
@pytest.mark.parametrize(
    "schedule",
    [{"lam": 0.5, "theta": 0}, {"lam": 40, "theta": 0, "step": 1.5}, {"gamma": mf.Power(1, 0.5)}],
    ids=["rescalings", "a negative factor", "overshoots"],
)
def test_schedules(case, schedule, average):
    check(*CASES[case][:3], average=average, **schedule)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("case", [0, 1, 3, 7])
def test_the_parts_take_over_from_the_direct_engine(case, average):
    kernel, _, domain, _ = CASES[case]
    x, y = sample(2500)
    auto, direct = (
        mf.KernelLearner(kernel, domain=domain, average=average, method=method)
        for method in ("auto", "direct")
    )
    names = []
    for part in np.split(np.arange(2500), [10, *range(100, 2500, 300)]):
        assert_close(auto.update(x[part], y[part]), direct.update(x[part], y[part]), 2e-12)
        assert auto.norm() == pytest.approx(direct.norm(), rel=1e-9)
        names.append(auto._model.engine.name)
        auto = pickle.loads(pickle.dumps(auto))
    assert (auto.method, names[0], names[-1]) == ("sum", "direct", "sum")


@pytest.mark.parametrize(
    ("kernel", "dim"),
    [(Matern(0.2) + Custom(cauchy), 1), (1 + RBF(2), 3), (Linear() + Matern(0.5), 2)],
    ids=["a factor", "a basis on the inputs' box", "a multipole tree"],
)
@pytest.mark.filterwarnings("ignore::mixfast.SpeedWarning")
def test_the_last_part_gets_an_index(kernel, dim):
    x, y = sample({1: 5000, 2: 30_000, 3: 15_000}[dim], dim)
    options = {"domain": None if dim == 3 else BOX, "average": dim == 1, "tol": 1e-8}
    ours, direct = (mf.KernelLearner(kernel, method=m, **options) for m in ("auto", "direct"))
    assert_close(ours.update(x, y), direct.update(x, y), 1e-7)
    assert ours._model.engine.parts[-1].store.plan is not None
    assert ours.norm() == pytest.approx(direct.norm(), rel=1e-6)
    copied = copy.deepcopy(ours)
    assert_array_equal(copied.update(x[:600], y[:600]), ours.update(x[:600], y[:600]))


def test_a_long_run_moves_although_truncation_keeps_its_terms_few():
    trained(SMOOTH_AND_ROUGH, 30_000, lam=0.1, theta=0)


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        (Matern(0.1), {}, "different engines"),
        (Matern(0.1) + Sobolev(), {"domain": BOX}, "different engines"),
        (SMOOTH_AND_ROUGH, {"budget": 5}, "a budget applies only"),
    ],
)
def test_what_the_engine_does_not_take(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        mf.KernelLearner(kernel, method="sum", **options)


@pytest.mark.parametrize("case", [0, 1, 3, 5])
def test_a_loaded_learner_goes_on_bit_for_bit(case, tmp_path):
    learner = trained(CASES[case][0], domain=CASES[case][2], average=True, lam=0.1)
    learner.save(tmp_path / "model")
    copies = mf.load(tmp_path / "model"), copy.deepcopy(learner)
    x, y = sample(600, seed=1)
    predictions = learner.update(x, y)
    for each in copies:
        assert_array_equal(each.update(x, y), predictions)
        assert each.norm() == learner.norm()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("terms", each) for each in ([], [0], [1, 1], [2], [-1], [1.0], "1")),
        *(("method", each) for each in ("sum", "spline", "spectral", None)),
    ],
    ids=str,
)
def test_a_damaged_list_of_parts_is_refused(key, value, tmp_path):
    trained(SMOOTH_AND_ROUGH).save(path := tmp_path / "model.npz")
    edit_header(path, lambda header: header["model"]["basis"][1].update({key: value}))
    with pytest.raises(ValueError, match="damaged"):
        mf.load(path)


def test_a_damaged_part_is_refused(tmp_path):
    trained(SMOOTH_AND_ROUGH).save(path := tmp_path / "model.npz")
    edit_header(path, lambda header: header["model"]["engine"]["parts"]["1"].update(root=10**6))
    with pytest.raises(ValueError, match="known nodes"):
        mf.load(path)


def edit_header(path, edit):
    with np.load(path) as members:
        arrays = dict(members)
    edit(header := json.loads(arrays["header"].tobytes()))
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("kernel", "old", "new"),
    [
        (SMOOTH_AND_ROUGH, {"domain": BOX, "average": True}, {"domain": BOX}),
        (SMOOTH_AND_ROUGH, {"domain": BOX}, {"average": True}),
        (SMOOTH_AND_ROUGH, {}, {"domain": (-1, 2)}),
        (SMOOTH_AND_ROUGH, {}, {"method": "direct"}),
        (SMOOTH_AND_ROUGH, {"method": "direct"}, {}),
        (RBF(0.1) + RBF(0.3), {}, {"domain": BOX}),
        (RBF(0.1) + RBF(0.3), {"domain": BOX}, {}),
        (RBF(0.1) + RBF(0.3) + Matern(1), {"domain": BOX}, {}),
        (RBF(0.1) + Features(ramps), {"domain": BOX}, {"domain": BOX, "method": "direct"}),
        (1 + PeriodicSpline(1), {}, {"method": "direct"}),
        (Linear() + PeriodicSpline(1), {"domain": (0, 3)}, {"domain": (0, 4)}),
    ],
    ids=lambda each: str(each) if isinstance(each, dict) else "",
)
def test_a_learner_starts_from_another(kernel, old, new):
    x, y = sample(3000)
    x = x * old.get("domain", BOX)[1]
    source = mf.KernelLearner(kernel, **old)
    source.update(x, y)
    learner = mf.KernelLearner(kernel, initial=source, **new)
    assert "sum" in (source._model.engine.name, learner.method)
    assert_close(learner.predict(x), source.predict(x), 1e-9)
    assert learner.norm() == pytest.approx(source.norm(), rel=1e-6)


def test_terms_that_suit_only_one_part_are_not_passed_on():
    x, y = sample(3000)
    source = mf.KernelLearner(Linear() + PeriodicSpline(1), domain=(0, 3))
    source.update(3 * x, y)
    with pytest.raises(ValueError, match="cannot be rewritten"):
        mf.KernelLearner(source.kernel, domain=(0, 3), method="direct", initial=source)


def test_a_start_from_terms():
    x, y = sample(300)
    initial = x[:50] / 2, y[:50] / 50
    learner = mf.KernelLearner(SMOOTH_AND_ROUGH, method="sum", initial=initial)
    exact = textbook(SMOOTH_AND_ROUGH, x, y, initial=initial)
    assert_close(learner.update(x, y), exact.predictions, 2e-12)
    assert learner.norm() == pytest.approx(exact.norm(), rel=1e-9)


def test_a_failure_of_a_users_part_changes_nothing():
    def kernel(X, Y):
        return cauchy(X, Y) / (0.123 not in Y)

    failing, sound = (
        trained(Matern(0.2) + RBF(0.1) + Custom(kernel), 600, method="sum") for _ in range(2)
    )
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="kernel function is inf"):
        failing.update([0.5, 0.123], [1.0, 1.0])
    x, y = sample(300, seed=1)
    assert_array_equal(failing.update(x, y), sound.update(x, y))


def test_a_parts_warning_is_given():
    learner = mf.KernelLearner(SMOOTH_AND_ROUGH, domain=BOX, lam=0, theta=0, tol=1e-4)
    with pytest.warns(mf.AccuracyWarning, match="spectral engine's error"):
        learner.update(*sample(100_000))


PROBLEM = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.1, bound=1)


@pytest.mark.parametrize("kernel", [SMOOTH_AND_ROUGH, 1 + 12 * PeriodicSpline(1)], ids=str)
def test_a_simulation_agrees_with_the_direct_engine(kernel):
    ours, direct = (
        mf.simulate(
            PROBLEM, mf.KernelLearner(kernel, method=method), [1, 300, 3000], rng=0, n_runs=2
        )
        for method in ("auto", "direct")
    )
    assert ours.method == "sum"
    for name in ("error_k", "error_rho", "error_total"):
        np.testing.assert_allclose(getattr(ours, name), getattr(direct, name), rtol=1e-8)


def test_a_released_checkpoint_of_the_direct_engine_resumes(tmp_path):
    def simulate(t, method, **options):
        learner = mf.KernelLearner(SMOOTH_AND_ROUGH, method=method)
        return mf.simulate(PROBLEM, learner, t, rng=0, n_runs=1, **options)

    simulate([1000], "direct", checkpoint=tmp_path)
    with pytest.raises(ValueError, match="was direct, and is now sum"):
        simulate([1000, 2000], "auto", checkpoint=tmp_path)
    edit_header(tmp_path / "settings.npz", lambda header: header.update(version=2))
    resumed = simulate([1000, 2000], "auto", checkpoint=tmp_path)
    np.testing.assert_allclose(resumed.error_k, simulate([1000, 2000], "direct").error_k, 1e-8)
