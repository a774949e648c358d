"""`confidence_interval`: its coverage, its refusals, and the record of the run behind it."""

import copy
import pickle

import numpy as np
import pytest
from coverage_cases import KERNEL, Case
from numpy.testing import assert_allclose, assert_array_equal

import mixfast as mf
from mixfast._learning.descent_learner import with_options
from mixfast.copulas import Gaussian, Independence
from mixfast.kernels import RBF, Constant, Custom, Features, Linear, Matern, PeriodicSpline
from mixfast.losses import Hinge, Huber, Logistic, Loss, Pinball

X = np.linspace(0.1, 0.9, 5)
USUAL = {"t0": 100, "average": 50, "domain": (0, 1), "intervals": True}


class Plain(Loss):
    def derivative(self, f, y):
        return f - y


def data(n):
    rng = np.random.default_rng(0)
    x = rng.random((n, 1))
    return x, np.sin(6 * x[:, 0]) + 0.3 * rng.normal(size=n)


def learnt(n=2000, kernel=KERNEL, **options):
    f = mf.KernelLearner(kernel, **USUAL | options)
    f.update(*data(n))
    return f


CASES = {
    "slow chain": {},
    "noise with memory": {"memory": 0.9},
    "default steps": {"options": {"t0": 1}},
    "no regularisation": {"kernel": 1 + Linear(), "options": {"lam": 0, "average": True}},
    "quantile": {"options": {"loss": Pinball(0.9)}},
    "labels in batches": {"is_weighted": True, "options": {"loss": Logistic(), "batch": 3}},
    "temporal differences": {"options": {"discount": 0.8}},
}


@pytest.mark.parametrize("name", CASES)
def test_intervals_cover_and_are_narrow(name):
    found = Case(t=3000, **CASES[name]).coverage(40)
    assert 0.9 < found.covered < 0.995 and found.width < 1.6 and not found.refused


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_long_runs_cover_92_to_98_percent(name):
    found = Case(**CASES[name]).coverage(400)
    assert 0.92 < found.covered < 0.985 and found.width < 1.6 and not found.refused


@pytest.mark.parametrize(
    "options",
    [{"gamma": 0.3, "lam": 0.1}, {"loss": Hinge(), "lam": 0.1}, {"t0": 1, "lam": 1e-3}],
    ids=["large steps", "kinks", "start"],
)
def test_a_bias_that_misleads_plain_batch_means_is_covered(options):
    found = Case(options, t=20_000).coverage(10)
    assert found.plain < 0.7 and found.covered > 0.92


def test_a_loss_of_your_own_that_bends_far_below_the_scale_of_y():
    class Poisson(Loss):
        def derivative(self, f, y):
            return (np.exp(f) - y) / 2000

    f = mf.KernelLearner(Constant(), loss=Poisson(), lam=0, gamma=0.5, average=True, intervals=True)
    f.update(np.zeros(3000), np.random.default_rng(0).poisson(2000, 3000))
    low, high = np.exp(f.confidence_interval(0.0))
    # The start still pulls the mean of the iterates down.
    assert low < 2000 < high < 2020


def test_beyond_the_data_an_unregularised_interval_is_as_wide_as_the_function():
    f, (x, y) = mf.KernelLearner(RBF(0.1), lam=0, **USUAL), data(5000)
    f.update(x / 2, y)
    inside, outside = np.ptp(f.confidence_interval([0.25, 0.9]), axis=0)
    assert inside < 0.1 and outside > 2


def test_a_lower_level_covers_less():
    assert 0.7 < Case(t=3000, copula=Independence()).coverage(40, level=0.8).covered < 0.9


def test_the_width_for_a_mean_is_the_textbook_one():
    y = np.random.default_rng(1).normal(size=(20_000, 40))
    f = mf.KernelLearner(Constant(), lam=0, average=True, intervals=True)
    f.update(np.zeros(len(y)), y)
    low, high = f.confidence_interval(0.0)
    assert low.shape == (40,) and 1.1 < np.mean(high - low) * np.sqrt(len(y)) / 3.92 < 1.5


def rational(x, y):
    return 1 / (1 + 8 * ((x[:, None] - y) ** 2).sum(axis=2))


@pytest.mark.parametrize(
    ("method", "kernel"),
    [
        ("spectral", RBF(0.2)),
        ("features", Features(lambda x: np.cos(x * np.arange(7)) / 3, c_k=1)),
        ("tiled", RBF(0.05)),
        ("tree", Matern(0.3, 2.5)),
        ("spline", 1 * PeriodicSpline(2) * 720),
        ("sum", RBF(0.2) + Matern(0.3, 2.5)),
        ("auto", RBF(0.2) + Matern(0.3, 2.5)),
        ("adaptive", Custom(rational, 1)),
    ],
)
def test_every_engine_gives_the_same_intervals(method, kernel):
    f = mf.KernelLearner(kernel, method=method, **USUAL)
    for x, y in zip(*(np.array_split(each, 30) for each in data(3000)), strict=True):
        f.update(x, y)
    expected = learnt(3000, kernel, method="direct").confidence_interval(X)
    assert_allclose(f.confidence_interval(X), expected, atol=1e-7)
    assert_array_equal(copy.copy(f).confidence_interval(X), f.confidence_interval(X))


def test_a_budget_widens_by_what_it_has_discarded():
    exact, rough = learnt(), learnt(budget=4)
    (low, high), (lower, higher) = exact.confidence_interval(X), rough.confidence_interval(X)
    assert rough.discarded > 0 and (lower < low).all() and (high < higher).all()


@pytest.mark.parametrize("options", [{}, {"batch": 3}, {"batch": 3, "loss": Plain()}])
def test_the_record_has_the_values_of_the_iterates(options):
    (x, y), weights = data(601), np.linspace(0, 1, 600)
    keywords = USUAL | options | {"discount": 0.5, "lam": 0.3, "average": True}
    whole, stepped = (mf.KernelTD(RBF(0.2), **keywords) for _ in range(2))
    whole.update(x[:-1], y[:-1], x[1:], weights)
    values = []
    for i in range(600):
        values.append(stepped.predict(x[i : i + 2], average=False) @ [1, -0.5])
        stepped.learn_one(x[i], y[i], x[i + 1], weights[i])
    expected = np.column_stack([np.arange(600), weights, y[:-1], values, x[:-1], x[1:]])
    for v in (whole, stepped):
        assert_allclose(v._model.record.rows[:600], expected, atol=1e-12)


@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize(
    ("method", "kernel", "dim"),
    [
        ("spectral", RBF(0.3), 2),
        ("spectral", RBF(1), 4),
        ("spectral", Linear(), 3),
        ("tiled", RBF(0.05), 1),
        ("tiled", RBF(0.1), 2),
        ("tree", Matern(0.2), 1),
        ("sum", RBF(0.2) + Matern(0.2), 1),
    ],
)
def test_every_loop_records_the_same_temporal_differences(method, kernel, dim, batch):
    x, rows = np.random.default_rng(0).random((701, dim)), []
    for each in (method, "direct"):
        v = mf.KernelTD(kernel, discount=0.8, batch=batch, method=each, **USUAL)
        v.update(x[:-1], x[:-1, 0], x[1:])
        rows.append(np.asarray(v._model.record.rows))
    assert_allclose(*rows, atol=1e-9)


def test_each_output_is_as_if_alone():
    x, y = data(2000)
    f = mf.KernelLearner(RBF(0.2), loss=Huber(1), **USUAL)
    f.update(x, np.column_stack([0.1 * y[::-1], y]))
    low, high = f.confidence_interval(X)
    assert_allclose([low[:, 1], high[:, 1]], learnt(loss=Huber(1)).confidence_interval(X))
    assert (low < f.predict(X)).all() and (f.predict(X) < high).all()
    assert f.confidence_interval([])[0].shape == (0, 2)


@pytest.mark.parametrize("batch", [1, 7])
def test_calls_saving_and_pickling_change_nothing(batch, tmp_path):
    x, y = data(30_000)
    f = mf.KernelLearner(RBF(0.2), batch=batch, **USUAL)
    for i in range(400):
        f.learn_one(x[i, 0], y[i])
    f.save(tmp_path / "f.npz")
    f = mf.load(tmp_path / "f.npz")
    for start in range(400, len(y), 9001):
        f.update(x[start : start + 9001], y[start : start + 9001])
        f.confidence_interval(X)
        f = pickle.loads(pickle.dumps(f))
    expected = learnt(len(y), batch=batch).confidence_interval(X)
    assert_allclose(f.confidence_interval(X), expected, rtol=1e-11)
    unrecorded = learnt(len(y), batch=batch, intervals=False).predict(X)
    assert_allclose(f.predict(X), unrecorded, rtol=1e-12)


def test_memory_is_flat_and_the_samples_are_spread_evenly():
    short, long = learnt(1000), learnt(300_000)
    assert len(pickle.dumps(long)) < len(pickle.dumps(short)) + 100
    numbers = np.asarray(long._model.record.rows)[:, 0].astype(int)
    for counts in (np.bincount(numbers // 37_500), np.bincount(numbers % 8)):
        assert_allclose(counts, len(numbers) / 8, rtol=0.12)


def test_a_call_that_is_undone_leaves_no_trace_in_the_record():
    f, (x, y) = learnt(), data(500)
    before = f.confidence_interval(X)
    with pytest.raises(ValueError, match="diverg"):
        f.update(x, y, sample_weight=1e4)
    assert_array_equal(f.confidence_interval(X), before)


def test_a_simulation_keeps_learners_with_intervals(tmp_path):
    problem = mf.Problem(mf.CopulaChain(Gaussian(0.5)), mf.targets.sine, noise=0.3)
    f = mf.KernelLearner(RBF(0.2), t0=100, average=100, intervals=True)
    first, again = (
        mf.simulate(problem, f, 3000, n_runs=8, rng=0, keep=True, checkpoint=tmp_path / "runs")
        for _ in range(2)
    )
    again.save(tmp_path / "result.npz")
    ends = [[g.confidence_interval(X) for g in each.learners] for each in (first, again)]
    assert_array_equal(*ends)
    (low, high), truth = np.swapaxes(ends[0], 0, 1), problem.solve(RBF(0.2), lam=0.01).predict(X)
    assert np.mean((low < truth) & (truth < high)) > 0.8


@pytest.mark.parametrize(("x", "y"), [(0.0, 1.0), (0.5, 0.0), (0.5, 1e90), (0.5, 1e-200)])
def test_constant_data_give_a_finite_interval(x, y):
    f = mf.KernelLearner(Linear(), **USUAL)
    f.update(np.full(5000, x), np.full(5000, y))
    low, high = f.confidence_interval(x)
    assert_allclose([low, high], y * x * x / (x * x + 0.01), rtol=1e-6, atol=1e-290)


def test_a_start_that_is_not_forgotten_is_refused_with_a_lam_that_works():
    with pytest.raises(ValueError, match="not forgotten its start") as refusal:
        learnt(50_000, lam=0, t0=1).confidence_interval(X)
    lam = float(str(refusal.value).split("lam of ")[1].split()[0])
    learnt(50_000, lam=lam, t0=1).confidence_interval(X)


def test_a_quantile_that_is_still_far_away_is_refused():
    f, (x, y) = mf.KernelLearner(Constant(), loss=Pinball(), **USUAL | {"lam": 1e-3}), data(2000)
    f.update(x, y + 400)
    with pytest.raises(ValueError, match="too far"):
        f.confidence_interval(X)


@pytest.mark.parametrize("cause", ["inputs", "residuals"])
def test_data_that_drift_are_refused(cause):
    f, (x, y) = mf.KernelLearner(RBF(0.2), **USUAL), data(20_000)
    order = np.argsort(x[:, 0])
    f.update(*((x[order], y[order]) if cause == "inputs" else (x, y + np.linspace(0, 1, len(y)))))
    with pytest.raises(ValueError, match=f"the {cause} drift"):
        f.confidence_interval(X)


def test_a_short_run_is_refused_with_the_length_that_it_needs():
    for f in (mf.KernelLearner(RBF(0.2), **USUAL), learnt(210)):
        with pytest.raises(ValueError, match="at least 211 samples"):
            f.confidence_interval(X)
    learnt(211).confidence_interval(X)


def test_bad_requests():
    with pytest.raises(ValueError, match="intervals=True"):
        learnt(intervals=False).confidence_interval(X)
    with pytest.raises(ValueError, match="average=True"):
        learnt(average=False)
    with pytest.raises(ValueError, match="lam must be a number"):
        learnt(lam=mf.Power(0.1, 0.5))
    with pytest.raises(TypeError, match="True or False"):
        learnt(intervals=0.95)
    with pytest.raises(ValueError, match="level"):
        learnt().confidence_interval(X, level=95)
    with pytest.raises(ValueError, match="outside the domain"):
        learnt().confidence_interval(2.0)
    with pytest.raises(ValueError, match="t0 cannot change"):
        with_options(learnt(), learnt(t0=5)._options)


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: record.update(sample_due=5),
        lambda record: record.update(count=record["count"] + 2),
        lambda record: record.update(rows=record["rows"][:, 1:]),
        lambda record: record.update(rows=record["rows"][:0]),
        lambda record: record.update(rows=0 * record["rows"]),
        lambda record: record["rows"].fill(np.nan),
        lambda record: record["snapshots"].pop("10"),
        lambda record: record["snapshots"]["3"]["state"].update(vectors=np.zeros((2, 1))),
    ],
)
def test_a_damaged_record_is_refused(damage):
    state = copy.deepcopy(learnt().__getstate__())
    damage(state["model"]["engine"]["record"])
    with pytest.raises(ValueError, match=r"expected|must"):
        mf.KernelLearner.__new__(mf.KernelLearner).__setstate__(state)
