"""Absolute steps, Power schedules, averaging from a given step, and divergence."""

import pickle

import numpy as np
import pytest
from oracle import assert_close, sample, textbook

import mixfast as mf
from mixfast.kernels import RBF, Linear, Matern, PeriodicSpline, Polynomial

ENGINES = {
    "spectral": {"kernel": RBF(0.1), "domain": (0, 1)},
    "tree": {"kernel": Matern(0.1)},
    "spline": {"kernel": 12 * PeriodicSpline(1)},
    "direct": {"kernel": RBF(0.1), "method": "direct"},
    "budget": {"kernel": RBF(0.1), "budget": 900},
    "linear": {"kernel": Linear()},
}
SCHEDULES = {
    "constant": {"gamma": 0.5, "lam": 0, "average": 300},
    "path": {"gamma": mf.Power(3, 0.6, shift=10), "lam": mf.Power(0.3, 0.4, shift=10)},
    "folding": {"gamma": 0.9, "lam": mf.Power(1, 0.3), "average": 257},
    "overshooting": {"gamma": mf.Power(4, 0.7, shift=-0.5), "lam": 0.01, "average": 2},
    "never averaging": {"gamma": mf.Power(1, 2, shift=1), "lam": 0.3, "average": 10**6},
}


def every_case(test):
    by_engine = pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)
    return by_engine(pytest.mark.parametrize("steps", SCHEDULES.values(), ids=SCHEDULES)(test))


@every_case
def test_it_is_the_textbook_iterate(engine, steps):
    x, y = sample(600)
    f, expected = mf.KernelLearner(**engine, **steps), textbook(engine["kernel"], x, y, **steps)
    assert_close(f.update(x, y), expected.predictions, 1e-11)
    assert_close(f.predict(x[:50]), expected.predict(x[:50]), 1e-11)
    assert f.norm() == pytest.approx(expected.norm(), rel=1e-9)


@every_case
def test_a_stored_learner_goes_on_with_the_same_bits(engine, steps, tmp_path):
    x, y = sample(600)
    f, g = (mf.KernelLearner(**engine, **steps) for _ in range(2))
    for part in (slice(0, 100), slice(100, 299), slice(299, 300), slice(300, 600)):
        g.save(tmp_path / "g")
        g = pickle.loads(pickle.dumps(mf.load(tmp_path / "g")))
        np.testing.assert_array_equal(g.update(x[part], y[part]), f.update(x[part], y[part]))
    assert repr(g) == repr(f)
    assert (g.gamma, g.lam, g.average) == (
        steps["gamma"],
        steps["lam"],
        steps.get("average", False),
    )


def test_relative_steps_take_a_falling_lam_and_a_late_mean():
    x, y = sample(500)
    options = {"lam": mf.Power(0.5, 0.5), "theta": 0.3, "average": 100, "domain": (0, 1)}
    f = mf.KernelLearner(RBF(0.2), **options)
    predictions = [f.learn_one(a, b) for a, b in zip(x[:, 0].tolist(), y.tolist(), strict=True)]
    assert_close(predictions, textbook(RBF(0.2), x, y, **options).predictions, 1e-12)


def test_late_values_of_both_schedules():
    """Past 65,536 steps they come from a series. With K = 1 the iterate is one number."""
    y, gamma, lam = sample(100_000)[1] + 1, mf.Power(0.5, 0.3), mf.Power(1, 0.2, shift=7)
    expected, f = np.empty(len(y)), 0.0
    for t, target in enumerate(y.tolist(), 1):
        expected[t - 1] = f
        f += 0.5 * t**-0.3 * (target - f - (t + 7) ** -0.2 * f)
    learner = mf.KernelLearner(Linear(), gamma=gamma, lam=lam)
    assert_close(learner.update(np.ones(len(y)), y), expected, 1e-13)


@pytest.mark.parametrize("average", [False, 150])
def test_discarded_bounds_a_budget_with_steps_that_overshoot(average):
    x, y = sample(400)
    steps = {"gamma": mf.Power(3, 0.3), "lam": 0.05, "average": average}
    f = mf.KernelLearner(RBF(0.2), budget=8, **steps)
    f.update(x, y)
    deviation = np.abs(f.predict(x) - textbook(RBF(0.2), x, y, **steps).predict(x)).max()
    assert 1e-6 < deviation <= f.discarded < 10


@pytest.mark.parametrize("method", ["spectral", "direct"])
def test_a_linear_learner_is_least_mean_squares_without_a_domain(method):
    rng = np.random.default_rng(0)
    x = 1e3 * rng.standard_t(5, (2000, 3))
    y, w = x @ [1, -2, 0.5] + rng.normal(size=2000), np.zeros(3)
    assert (5e-8 * (x * x).sum(axis=1) > 2).any()
    for row, target in zip(x, y, strict=True):
        w += 5e-8 * (target - row @ w) * row
    f = mf.KernelLearner(Linear(), gamma=5e-8, lam=0, method=method)
    f.update(x, y)
    assert_close(f.predict(np.eye(3)), w, 1e-12)
    assert f.norm() == pytest.approx(np.linalg.norm(w))
    again = mf.KernelLearner(Linear(), gamma=0.1, initial=f, method="direct")
    assert_close(again.predict(np.eye(3)), w, 1e-10)


@pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)
@pytest.mark.filterwarnings("ignore:with lam=")
@pytest.mark.parametrize("gamma", [12, 1e20, mf.Power(200, 0.3)], ids=str)
def test_divergence_is_an_error_that_leaves_a_usable_learner(engine, gamma, tmp_path):
    x, y = sample(2000)
    f = mf.KernelLearner(**engine, gamma=gamma, lam=1e-30)
    with pytest.raises(ValueError, match="diverges because gamma is too large") as raised:
        f.update(0.5 + x / 2, y)
    assert f"at step {f.n_seen + 1:,}," in str(raised.value)
    f.save(tmp_path / "f")
    assert np.isfinite(mf.load(tmp_path / "f").predict(x)).all()


def test_a_kernel_function_and_single_steps_are_guarded_too():
    f = mf.KernelLearner(lambda a, b: RBF(1)(a, b), gamma=3, lam=0)
    with pytest.raises(ValueError, match="diverges"):
        for _ in range(50):
            f.learn_one(0.5, 1.0)
    # f is 1 - (-2)^n. It passes a thousand times y at n = 10, and then keeps doubling.
    assert 20 <= f.n_seen <= 30


def least_mean_squares(x, y, gammas, lam=0):
    w = np.zeros(x.shape[1])
    for row, target, gamma in zip(x, y, gammas, strict=True):
        w = (1 - gamma * lam) * w + gamma * (target - row @ w) * row
    return w


def linear_data(n, dim, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, dim))
    return x, x.sum(axis=1) + rng.normal(size=n)


@pytest.mark.parametrize(
    ("dim", "n", "gamma", "lam", "n_seeds"),
    [
        (20, 1500, mf.Power(1, 0.505), 0, 20),
        (60, 12_000, mf.Power(1, 0.505), 0.01, 1),
        (2, 2000, mf.Power(60, 1), 0, 3),
        (2, 2000, mf.Power(25, 1), 1, 3),
    ],
    ids=str,
)
def test_falling_steps_recover_from_any_growth(dim, n, gamma, lam, n_seeds):
    peak = 0
    for seed in range(n_seeds):
        x, y = linear_data(n, dim, seed)
        f = mf.KernelLearner(Linear(), gamma=gamma, lam=lam)
        peak = max(peak, np.abs(f.update(x, y)).max())
        expected = least_mean_squares(x, y, gamma(np.arange(1, n + 1)), lam)
        assert_close(f.predict(np.eye(dim)), expected, 1e-9)
        assert np.abs(expected - 1 / (1 + lam)).max() < 1
    assert peak > 1e7


@pytest.mark.parametrize("rows", [[0], [300], [5, 6, 7], range(10, 400, 10)], ids=str)
def test_constant_steps_recover_from_outliers_in_x(rows):
    x, y = linear_data(3000, 3)
    x[rows] *= 1e7 if len(rows) < 9 else np.where(np.arange(len(rows)) % 20, 1, 1e4)[:, None]
    f = mf.KernelLearner(Linear(), gamma=0.2, lam=0)
    assert np.abs(f.update(x, y)).max() > 1e6
    assert_close(f.predict(np.eye(3)), least_mean_squares(x, y, [0.2] * 3000), 1e-9)


def test_a_run_that_recovers_does_not_end_a_simulation():
    inputs = mf.Process(lambda n, rng, state: (rng.normal(size=(n, 20)), None), 20, held_out=4096)
    problem = mf.Problem(inputs, lambda x: x.sum(axis=1), noise=1)
    learner = mf.KernelLearner(Linear(), gamma=mf.Power(1, 0.505), lam=0)
    assert mf.simulate(problem, learner, 3000, n_runs=30, rng=0).error_total[:, -1].max() < 1


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 0.12},
        {"gamma": mf.Power(1, 0.01)},
        {"gamma": mf.Power(50, 1.2)},
        {"gamma": mf.Power(4, 0.505), "method": "direct"},
        {"gamma": mf.Power(4, 0.505), "average": True},
    ],
    ids=["constant", "overflow", "finite sum", "rounding", "average"],
)
def test_growth_that_cannot_be_undone_is_refused_at_the_same_step_in_any_parts(options):
    x, y = linear_data(2000, 20)
    whole, parted = (mf.KernelLearner(Linear(), lam=0, **options) for _ in range(2))
    with pytest.raises(ValueError, match="diverges"):
        whole.update(x, y)
    with pytest.raises(ValueError, match="diverges"):
        for part in np.split(np.arange(2000), 200):
            parted = pickle.loads(pickle.dumps(parted))
            parted.update(x[part], y[part])
    assert parted.n_seen == whole.n_seen


def test_growth_is_refused_unless_lam_can_undo_it():
    x, y = sample(20_000)
    for gamma, lam in [(mf.Power(200, 1), 0.005), (mf.Power(20, 0.5), 1e-9)]:
        with pytest.raises(ValueError, match="diverges"):
            mf.KernelLearner(RBF(0.3), gamma=gamma, lam=lam).update(x, y)
    f = mf.KernelLearner(RBF(0.3), gamma=mf.Power(25, 0.5), lam=0.01)
    assert np.abs(f.update(x, y)).max() > 1e13
    assert np.abs(f.predict(x)).max() < 2 * np.abs(y).max()


def test_certain_divergence_is_refused_before_any_step():
    f = mf.KernelLearner(PeriodicSpline(1), gamma=24.1, lam=0)
    with pytest.raises(ValueError, match=r"diverge.*gamma < 24"):
        f.update(*sample(200))
    assert f.n_seen == 0


def test_a_large_start_is_not_divergence():
    f = mf.KernelLearner(RBF(1), gamma=mf.Power(3, 1), lam=0, initial=([0.5], [1e9]))
    f.update(np.full(3, 0.5), np.zeros(3))
    assert f.predict(0.5) == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 0.1, "theta": 0.5, "t0": 3}, "leave out theta and t0"),
        ({"gamma": 0}, "gamma must be"),
        ({"gamma": np.sqrt}, "number or a mixfast.Power"),
        ({"gamma": 1, "lam": 2.5}, "gamma \\* lam is 2.5"),
        ({"kernel": RBF() + mf.kernels.Custom(np.dot), "method": "spectral"}, "cannot serve"),
        ({"kernel": Polynomial(2), "method": "tree"}, "cannot serve"),
        ({"kernel": Linear(), "method": "spectral", "budget": 5}, "cannot serve"),
        ({"average": 0}, "t from which to average"),
        ({"average": 0.5}, "t from which to average"),
        ({"kernel": Linear(), "initial": ([1.0], [1.0])}, "or an absolute step gamma"),
        ({"kernel": Polynomial(2), "gamma": 1, "initial": ([1.0], [1.0])}, "can overflow"),
    ],
    ids=lambda value: str(value).split(" at 0x")[0],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mf.KernelLearner(**({"kernel": RBF(0.1)} | options))


@pytest.mark.parametrize("arguments", [(0, 1), (1, -0.5), (1, 3), (1, 1, -1), (np.nan, 1)])
def test_a_bad_power(arguments):
    with pytest.raises(ValueError, match="must be a finite number"):
        mf.Power(*arguments)
