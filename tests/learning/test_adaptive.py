"""The adaptive engine's multipole tree and box basis, against the textbook loop."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import assert_close, gram, sample, textbook

import mixfast as mf
from mixfast._learning.engines.indexes import review
from mixfast.kernels import RBF, Custom, Linear, Matern, PeriodicSpline, Sobolev


def store_of(learner):
    return learner._model.engine.store


def distance(x, y):
    return np.sqrt(sum((a[:, None] - b) ** 2 for a, b in zip(x.T, y.T, strict=True)))


def exponential(x, y):
    return np.exp(-5 * distance(x, y))


def rational(x, y):
    return 1 / (1 + 4 * distance(x, y) ** 2)


def bridge(x, y):
    return np.minimum(x, y.T) - x * y.T


def wendland(x, y):
    r = distance(x, y) / 0.3
    return np.maximum(1 - r, 0) ** 4 * (4 * r + 1)


def fractional(x, y):
    return (x**0.6 + y.T**0.6 - np.abs(x - y.T) ** 0.6) / 2


def changepoint(x, y):
    return exponential(x, y) * ((x[:, :1] < 0.37) == (y[:, 0] < 0.37))


def rotated(x, y):
    """Stationary, but unlike its mirror image."""
    shear = np.array([[1, 0.6], [0, 1]])
    return exponential(x @ shear, y @ shear)


def bump(x, centre=0.37, width=1e-4):
    return np.exp(-(((x[:, 0] - centre) / width) ** 2))


def inputs(order, n, dim=1):
    rng = np.random.default_rng(1)
    x = rng.random((n, dim))
    match order:
        case "sorted":
            x = x[np.argsort(x[:, 0])]
        case "clustered":
            x[n // 2 :: 7] = 0.37 + 1e-7 * rng.standard_normal(x[n // 2 :: 7].shape)
        case "drifting":
            x = 0.9 * np.linspace(0, 1, n)[:, None] + 0.1 * x
        case "repeating":
            x = np.round(x * 3000 ** (1 / dim)) / np.ceil(3000 ** (1 / dim))
    return x, np.sin(6 * x.sum(axis=1)) + rng.uniform(-0.3, 0.3, n)


def check_iterate(kernel, x, y, index, within=1e-12, **options):
    """Compare a run, its last function and its norm with the textbook loop's."""
    options = {"gamma": mf.Power(0.2, 0.3)} | options
    learner = mf.KernelLearner(kernel, method="adaptive", **options)
    options.pop("tol", None)
    exact = textbook(learner.kernel, x, y, **options)
    assert_close(learner.update(x, y), exact.predictions, within)
    points = np.vstack([x[::23], x[:50] * 0.5 + x[-50:] * 0.5, x.min(axis=0), x.max(axis=0)])
    assert_close(learner.predict(points), exact.predict(points), within)
    assert learner.norm() == pytest.approx(exact.norm(), 100 * within)
    assert store_of(learner).plan.name == index
    return learner


@pytest.mark.parametrize(
    ("kernel", "dim"),
    [
        (Matern(0.2, 0.8), 1),
        (bridge, 1),
        (wendland, 1),
        (fractional, 1),
        (changepoint, 1),
        (rational, 2),
        (rotated, 2),
        (Matern([0.5, 0.05], 0.5), 2),
        (Sobolev(), 2),
        (PeriodicSpline(1), 2),
        (Matern(0.3) * Linear(), 2),
    ],
    ids=lambda each: getattr(each, "__name__", str(each)),
)
def test_the_tree_gives_the_iterate(early_tree, kernel, dim):
    check_iterate(kernel, *sample(1200 * dim, dim), "multipole", domain=(0, 1))


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_tree_on_each_instruction_set(early_tree, isa, dim):
    x, y = sample(600 * dim, dim)
    tol = 1e-3 if dim == 3 else 1e-12
    learner = check_iterate(Matern(1, 2.5), x, y, "multipole", tol, tol=tol, average=True)
    # The polynomials give a good part of each value.
    assert store_of(learner).index.near_terms < 0.8 * len(x)


@pytest.mark.parametrize("order", ["sorted", "clustered", "drifting", "repeating"])
@pytest.mark.parametrize(("kernel", "dim"), [(exponential, 1), (Matern(0.2), 2)], ids=["1", "2"])
def test_the_tree_on_uneven_inputs_without_a_domain(early_tree, kernel, dim, order):
    check_iterate(kernel, *inputs(order, 2000, dim), "multipole")


@pytest.mark.parametrize("average", [False, True, 700])
@pytest.mark.parametrize("kernel", [Matern(0.2, 0.8), exponential], ids=["built in", "user's"])
def test_the_tree_with_many_rescalings(early_tree, kernel, average):
    x, y = sample(1500)
    check_iterate(kernel, x, y, "multipole", gamma=0.4, lam=0.3, average=average, tol=1e-12)


def test_the_tree_far_from_the_origin(early_tree):
    x, y = sample(1500)
    learner = check_iterate(Matern(200, 0.8), 1.7e9 + 1000 * x, y, "multipole")
    assert store_of(learner).index.near_terms < 500


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-9])
def test_the_tree_keeps_within_tol(early_tree, tol):
    check_iterate(Matern(0.2, 0.5), *sample(2000, 2), "multipole", tol, tol=tol)


@pytest.mark.parametrize("order", ["uniform", "sorted", "clustered", "drifting"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: rational(x, y) + np.outer(bump(x), bump(y)),
        lambda x, y: bridge(x, y) + np.outer(*(bump(z) + bump(z, 0.81) for z in (x, y))),
        lambda x, y: exponential(x, y) * np.outer(1 - bump(x) / 2, 1 - bump(y) / 2),
        lambda x, y: rational(x, y) + np.exp(-1e10 * distance(x, y) ** 2),
        lambda x, y: rational(x, y) + np.outer(np.abs(x - 0.37), np.abs(y - 0.37)),
        lambda x, y: exponential(x, y) + 1e-3 * np.exp(-1e6 * (distance(x, y) - 0.31) ** 2),
    ],
    ids=["bump", "two bumps", "dent", "narrow part", "kink", "not definite"],
)
def test_hidden_detail_gives_the_iterate(early_tree, function, order):
    x, y = inputs(order, 1500)
    x[100::200], x[150::200] = 0.37 + 1e-5 * y[100::200, None], 0.81
    kernel, options = Custom(function, c_k=1.5), {"domain": (0, 1), "gamma": 0.2}
    learner, exact = mf.KernelLearner(kernel, **options), textbook(kernel, x, y, **options)
    assert_close(learner.update(x, y), exact.predictions, 2e-11)
    assert_close(learner.predict(x[::50]), exact.predict(x[::50]), 2e-11)


def between_two_bumps(x, y):
    """Not definite, and K(x, x) shows nothing of it."""
    both = np.outer(bump(x, width=1e-6), bump(y, 0.81, 1e-6))
    return exponential(x, y) + 0.01 * (both + np.outer(bump(x, 0.81, 1e-6), bump(y, width=1e-6)))


def test_detail_that_a_witness_meets_in_time_ends_the_tree(early_tree):
    x, y = sample(1500)
    x[600:620], x[1000] = 0.37 + 1e-7 * y[600:620, None], 0.81
    learner = mf.KernelLearner(between_two_bumps, domain=(0, 1), gamma=0.2)
    first = learner.update(x[:900], y[:900])
    assert store_of(learner).plan.name == "multipole"
    exact = textbook(learner.kernel, x, y, gamma=0.2).predictions
    assert_close([*first, *learner.update(x[900:], y[900:])], exact, 1e-12)
    assert store_of(learner).plan is None


def test_detail_that_a_witness_meets_too_late_is_an_error(early_tree):
    x, y = sample(1500)
    # Of the first pair neither is a witness. Then some are.
    x[601], x[701], x[900:920], x[1100] = 0.37, 0.81, 0.37, 0.81
    learner = mf.KernelLearner(between_two_bumps, domain=(0, 1), gamma=0.2)
    for _ in range(2):
        with pytest.raises(ValueError, match=r"feature too narrow .* method='direct'"):
            learner.update(x, y)


def test_a_function_is_not_called_outside_its_domain(early_tree):
    def guarded(x, y):
        assert min(x.min(), y.min()) >= 0.1 and max(x.max(), y.max()) <= np.pi
        return exponential(x, y)

    x, y = sample(1000)
    learner = mf.KernelLearner(guarded, domain=(0.1, np.pi))
    learner.update(0.1 + 3 * x, y)
    assert store_of(learner).plan.name == "multipole"


@pytest.mark.parametrize("order", ["uniform", "sorted", "drifting"])
@pytest.mark.parametrize("options", [{}, {"gamma": 0.4, "lam": 0.3, "average": True}], ids=str)
def test_the_box_gives_the_iterate(early_box, isa, order, options):
    x, y = inputs(order, 1500, 3)
    x[[700, 1200]] += 2
    learner = check_iterate(RBF(1), x, y, "box", **options)
    far = np.array([[5.0, 0, 0], [1e9, 0, 0]])
    direct = mf.KernelLearner(RBF(1), method="direct", **{"gamma": mf.Power(0.2, 0.3)} | options)
    direct.update(x, y)
    assert_close(learner.predict(far), direct.predict(far), 1e-14)


@pytest.mark.parametrize(
    ("kernel", "dim", "n", "index"),
    [
        (RBF(1), 3, 12_000, "box"),
        (Matern(0.2, 0.8), 1, 12_000, "multipole"),
        (Matern(0.2), 2, 36_000, "multipole"),
        (Matern(0.2), 2, 3000, None),
        (Matern(0.2), 4, 12_000, None),
    ],
    ids=str,
)
def test_the_rule_and_a_saved_learner(tmp_path, kernel, dim, n, index):
    x, y = sample(n + 500, dim)
    whole, cut = mf.KernelLearner(kernel), mf.KernelLearner(kernel, n_threads=2)
    expected = whole.update(x, y)
    assert getattr(store_of(whole).plan, "name", None) == index
    cut.update(x[:1024], y[:1024])
    cut.update(x[1024 : n + 7], y[1024 : n + 7])
    cut.save(tmp_path / "f.npz")
    copies = [mf.load(tmp_path / "f.npz"), pickle.loads(pickle.dumps(cut))]
    rest = cut.update(x[n + 7 :], y[n + 7 :])
    assert_close(rest, expected[n + 7 :], 1e-14)
    for copy in copies:
        assert_array_equal(copy.update(x[n + 7 :], y[n + 7 :]), rest)
        assert_array_equal(copy.predict(x[:99]), cut.predict(x[:200])[:99])


def test_a_long_run_agrees_with_the_sum_of_its_terms():
    x, y = sample(300_000)
    learner = mf.KernelLearner(Matern(0.2, 0.8), lam=0, gamma=0.1)
    coefficients = 0.1 * (y - learner.update(x, y))
    assert_close(learner.predict(x[:3]), gram(learner.kernel, x[:3], x) @ coefficients, 1e-10)
    assert store_of(learner).index.near_terms < 1000


@pytest.mark.parametrize("repeats", [False, True])
def test_the_log_drops_decayed_terms_and_merges_repeats(monkeypatch, repeats):
    monkeypatch.setattr(review, "LONG_LOG", 2**14)
    x, y = sample(120_000, 3)
    x = x[np.arange(len(x)) * 7919 % 3000] if repeats else x
    options = {"lam": 0} if repeats else {"lam": 0.03, "gamma": 0.5}
    learner, boxed = (mf.KernelLearner(RBF(1), domain=d, **options) for d in (None, (0, 1)))
    assert_close(learner.update(x, y), boxed.update(x, y), 1e-12)
    assert store_of(learner).plan.name == "box" and store_of(learner).n_terms < 35_000
