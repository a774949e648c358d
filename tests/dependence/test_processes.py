"""Noise laws, processes, autoregressions, starts, thinning and replay."""

import copy
import ctypes
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import textbook
from scipy import special, stats

import mixfast as mf
from mixfast._simulation.samples import SampleStream
from mixfast.copulas import Frank, Gaussian
from mixfast.kernels import RBF, Linear, Matern

CHAIN = mf.CopulaChain(Frank(5))
LINE = mf.KernelLearner(Linear(), gamma=1e-3, lam=0)


@pytest.fixture
def samples_of(monkeypatch):
    """The x and y that one run draws."""
    seen, draw = [], SampleStream.next_samples
    monkeypatch.setattr(SampleStream, "next_samples", lambda s: seen.append(draw(s)) or seen[-1])

    def samples(problem, n, learner=LINE, **options):
        seen.clear()
        samples.result = mf.simulate(problem, learner, [n + 1], rng=0, n_threads=1, **options)
        return [np.concatenate(part)[:, 0] for part in zip(*seen, strict=True)]

    return samples


def correlation(values, lag=1):
    return np.corrcoef(values[:-lag], values[lag:])[0, 1]


@pytest.mark.parametrize("law", [stats.t(3), stats.expon(-1), stats.Normal(sigma=2)])
def test_noise_follows_its_law_and_scale(samples_of, law):
    problem = mf.Problem(CHAIN, np.sin, noise=mf.Noise(law, scale=np.exp))
    x, y = samples_of(pickle.loads(pickle.dumps(copy.copy(problem))), 20_000)
    draws = (y - np.sin(x[:, 0])) / np.exp(x[:, 0])
    assert stats.kstest(draws, law.cdf).pvalue > 0.001
    assert abs(correlation(draws)) < 0.03


def test_dependent_noise_keeps_its_memory_and_is_independent_of_the_inputs(samples_of):
    ar = mf.CopulaChain(Gaussian(0.8), stats.norm())
    x, y = samples_of(mf.Problem(ar, np.zeros_like, noise=mf.Noise(ar)), 50_000)
    assert_allclose([correlation(y), correlation(y, 2), y.std()], [0.8, 0.64, 1], atol=0.03)
    assert abs(np.corrcoef(x[:, 0], y)[0, 1]) < 0.04
    _, signs = samples_of(mf.Problem(ar, np.zeros_like, noise=stats.randint(-1, 2)), 100)
    assert set(signs) == {-1, 0, 1}


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (stats.expon(), "has the mean 1.0"),
        (stats.cauchy(), "no finite mean"),
        (stats.t, "lacks its parameters"),
        (stats.norm([0, 0]), "one law"),
        (CHAIN, "give the chain a marginal"),
        (np.abs, r"Noise\(law, scale"),
        (-1, "noise must be a finite number"),
    ],
)
def test_bad_noise_is_refused(noise, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mf.Problem(CHAIN, np.sin, noise=noise)


def test_a_scale_that_fails_in_a_run_is_named():
    noise = mf.Noise(1, scale=lambda x: np.where(x > 0.9, np.nan, x))
    with pytest.raises(ValueError, match=r"noise scale failed in run 0 at step \d"):
        mf.simulate(mf.Problem(CHAIN, np.sin, noise=noise), LINE, 1000)


def in_place(x):
    x *= 0.5
    x += np.cos(x)
    return x


def masked(x):
    values = 0.5 * x
    values[x > 0] = -0.3
    return values


# Each function with its order. The first ones can be compiled.
COMPILED = {
    "sine": (lambda x: 0.9 * np.sin(2 * x), 1),
    "chaotic": (lambda x: 1.9 * np.cos(3 * np.asarray(x)), 1),
    "threshold": (lambda x: np.where((x > 0) & ~(x >= 2), -0.5 * x, 0.7 * np.abs(x) ** 0.5), 1),
    "selected": (
        lambda x: np.select(
            [x[:, 0] > 0.3, x.max(axis=1) > 0], [-0.5, x[:, 1].astype(float) / 2], 0.4
        ),
        2,
    ),
    "in place": (in_place, 1),
    "several": (lambda x: np.clip(x % 0.7 - x**2 / 9, -1, 2) + special.expit(x) * np.sign(x), 1),
    "matrix": (lambda x: x @ [0.5, -0.3, 0.1] + np.tanh(x[:, 1:].sum(axis=1)) / 9, 3),
    "network": (
        lambda x: np.maximum(x @ np.array([[1, -1, 2], [0.5, 1, -1]]), 0).mean(axis=1) / 3,
        2,
    ),
}
OTHERS = {
    "table": (lambda x: np.interp(x, [-1, 0, 1], [0.8, -0.5, 0.6]) / 2, 1),
    "masked": (masked, 1),
    "converted": (lambda x: np.asarray(x, float) @ [0.6, -0.3], 2),
    # Booleans add as "or", which a trace in numbers gets wrong.
    "mistraced": (lambda x: 0.5 * x * (1 - ((abs(x) > 0.88) + (x > 0.9))), 1),
}


@pytest.mark.parametrize(("g", "order"), (COMPILED | OTHERS).values(), ids=COMPILED | OTHERS)
def test_an_autoregression_is_its_recursion_without_a_call_for_each_step(samples_of, g, order):
    calls, n = [], 20_000
    problem = mf.Problem.autoregression(
        lambda x: calls.append(1) or g(x), 0.5, order, held_out=8192
    )
    x, y = samples_of(problem, n)
    assert len(calls) < (200 if (g, order) in COMPILED.values() else n / 2)
    assert_array_equal(x[1:], np.column_stack([y, x[:, :-1]])[:-1])
    # The same seed gives the same noise, which is y where g is 0.
    _, noise = samples_of(mf.Problem.autoregression(lambda x: 0 * x, 0.5, held_out=1024), n)
    assert_allclose(y, g(x.copy() if order > 1 else x[:, 0].copy()) + noise, atol=1e-13)


def test_a_compiled_function_gives_the_same_path():
    double = ctypes.c_double
    of_number = ctypes.CFUNCTYPE(double, double)(lambda x: 0.5 * x)
    of_array = ctypes.CFUNCTYPE(double, ctypes.c_int, ctypes.POINTER(double))(
        lambda n, x: x[n - 1] / 2
    )
    for compiled, g, order in [
        (of_number, lambda x: x / 2, 1),
        (of_array, lambda x: x[:, 1] / 2, 2),
    ]:
        paths = (
            mf.Autoregression(each, 1, order).sample(99, start=0, rng=0) for each in (compiled, g)
        )
        assert_array_equal(*paths)
    with pytest.raises(TypeError, match="double g"):
        mf.Problem.autoregression(of_number, order=2)


def test_noise_in_an_autoregression_may_depend_on_the_state(samples_of):
    arch = mf.Noise(stats.norm(), scale=lambda x: np.sqrt(1 + 0.3 * x**2))
    x, y = samples_of(mf.Problem.autoregression(np.tanh, arch, held_out=1024), 20_000)
    draws = (y - np.tanh(x[:, 0])) / np.sqrt(1 + 0.3 * x[:, 0] ** 2)
    assert stats.kstest(draws, "norm").pvalue > 0.001


def test_an_unstable_autoregression_and_a_changed_one_are_refused():
    with pytest.raises(ValueError, match="so it is unstable"):
        mf.simulate(mf.Problem.autoregression(lambda x: 1.1 * x), LINE, 10)
    with pytest.raises(ValueError, match="autoregression again"):
        dataclasses.replace(mf.Problem.autoregression(np.sin), noise=0.1)
    with pytest.raises(ValueError, match="drifts"):
        mf.simulate(mf.Problem.autoregression(lambda x: x, held_out=4096), LINE, 2)


def test_an_autoregression_that_needs_a_call_for_each_step_warns():
    random_walk = mf.Autoregression(lambda x: np.asarray(x, float), noise=1)
    with pytest.warns(mf.SpeedWarning, match="a Python call for each step"):
        random_walk.sample(9000, start=0, rng=0)


def test_a_function_of_one_number_is_explained():
    with pytest.raises(ValueError, match="many inputs at once"):
        mf.Autoregression(lambda x: 0.5 if x > 0 else 0.1, 1).sample(5)


def test_runs_that_settle_in_another_regime_than_the_held_out_path_are_refused():
    two_wells = mf.Problem.autoregression(lambda x: 2 * np.tanh(2 * x), held_out=4096)
    with pytest.raises(ValueError, match="several regimes"):
        mf.simulate(two_wells, mf.KernelLearner(RBF(1), lam=0), [300], n_runs=8, rng=0)


def test_a_run_that_leaves_the_guessed_domain_says_so():
    def jumping(n, rng, state):
        return rng.random(n) + 1e6 * ((state or 0) > 5000), (state or 0) + n

    problem = mf.Problem(mf.Process(jumping, held_out=1024), np.sin)
    with pytest.raises(ValueError, match=r"after step 7,168 .* guessed from its held-out"):
        mf.simulate(problem, mf.KernelLearner(RBF(1) + RBF(2), lam=0), [9000])


def test_a_linear_learner_is_measured_without_a_warning_under_heavy_tails():
    problem = mf.Problem(mf.CopulaChain(Frank(1), stats.t(3)), lambda x: 2 * x, noise=1)
    result = mf.simulate(problem, LINE, [3000], rng=0, keep=True)
    assert result.error_total[0, 0] == pytest.approx(
        3**0.5 * abs(result.learners[0].predict(1) - 2), rel=1e-3
    )


def normal_rows(n, rng, state):
    return rng.normal(size=(n, 5)), state


def test_errors_on_a_process_are_within_their_standard_errors_of_the_true_ones():
    weights = np.arange(1.0, 6)
    problem = mf.Problem(mf.Process(normal_rows, dim=5), lambda x: x @ weights, noise=1)
    learner = mf.KernelLearner(Linear(), gamma=0.01, lam=0.5)
    result = mf.simulate(problem, learner, [200], n_runs=3, rng=0, keep=True)
    learnt = np.array([f.predict(np.eye(5)) for f in result.learners])
    for name, limit in [("error_k", 1 / 1.5), ("error_rho", 1 / 1.5), ("error_total", 1)]:
        true = np.linalg.norm(learnt - limit * weights, axis=1)
        found, spread = getattr(result, name)[:, 0], result.standard_errors[name][:, 0]
        assert (np.abs(found - true) < 3 * spread).all() and (spread < 0.06).all()
    solution = pickle.loads(pickle.dumps(problem.solve(Linear(), 0.5)))
    assert_allclose(solution.predict(np.eye(5)), weights / 1.5, atol=0.05)


def test_a_process_gets_a_domain_only_where_that_is_faster():
    problem = mf.Problem.autoregression(np.sin, stats.t(3), held_out=2**15)
    kernels = RBF(1) + RBF(2), RBF(1), Matern(1)
    learners = {k: (problem, mf.KernelLearner(k, lam=0)) for k in kernels}
    fast, tiled, tree = (r.learners[0] for r in mf.sweep(learners, [10], keep=True).values())
    assert (fast.method, tiled.domain, tree.domain) == ("spectral", None, None)
    assert fast.domain[1][0] > stats.t(3).isf(1e-9)


def counting(n, rng, state):
    return (state or 0) + 1 + np.arange(n), (state or 0) + n


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (lambda n, rng, state: rng.random(n), r"pair \(x, state\)"),
        (lambda n, rng, state: (rng.random((n, 2)), None), "dim=1 must return"),
        (lambda n, rng, state: (np.full(n, np.nan), None), "NaN"),
        (lambda n, rng, state: (np.random.default_rng().random(n), None), "two different paths"),
        (lambda n, rng, state: 1 / 0, "process failed: ZeroDivisionError"),
    ],
)
def test_a_bad_process_is_named(sample, message):
    with pytest.raises(ValueError, match=message):
        mf.simulate(mf.Problem(mf.Process(sample), np.sin), LINE, 10)


def test_thinning():
    assert_array_equal(mf.Process(counting).thin(7).thin(3).sample(900), 21 * np.arange(1, 901))
    assert CHAIN.thin(3).copula == Frank(5).power(3)
    flipping = mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]], [0.5, 1]).thin(10)
    assert_allclose(flipping.P[0], [(1 + 0.8**10) / 2, (1 - 0.8**10) / 2])
    assert flipping.values.tolist() == [0.5, 1]
    with pytest.raises(ValueError, match="k must be at least 1"):
        CHAIN.thin(0)


def test_a_thinned_autoregression_keeps_true_pairs(samples_of):
    x, y = samples_of(mf.Problem.autoregression(lambda x: 0.9 * x, thin=5, held_out=4096), 20_000)
    assert np.abs(y - 0.9 * x[:, 0]).max() <= 0.5
    assert correlation(y) == pytest.approx(0.9**5, abs=0.03)


def test_a_start_is_the_state_before_the_first_input(samples_of):
    cycle = mf.FiniteChain(np.roll(np.eye(3), 1, axis=1), [10, 20, 30])
    still = mf.CopulaChain(Gaussian(0.999999), stats.norm())
    x, _ = samples_of(mf.Problem([cycle, still], mf.targets.sine), 3, start=[1, -2.5])
    assert_allclose(x, [[30, -2.5], [10, -2.5], [20, -2.5]], atol=0.02)
    halving = mf.Problem.autoregression(lambda x: x / 2, noise=0, held_out=2**14)
    assert [each.ravel().tolist() for each in samples_of(halving, 2, start=8)] == [[4, 2], [2, 1]]
    assert mf.Process(counting).sample(2, start=40).tolist() == [41, 42]
    with pytest.raises(ValueError, match="in the chain's range"):
        samples_of(mf.Problem(CHAIN, np.sin), 3, start=2)


@pytest.mark.parametrize(("replay", "n"), [(7, 1100), (1500, 1600)])
def test_replay_learns_each_buffer_newest_first(samples_of, replay, n):
    options, problem = {"gamma": 0.3, "lam": 0, "average": True}, mf.Problem(CHAIN, np.sin, noise=1)
    x, y = samples_of(problem, n, mf.KernelLearner(RBF(0.3), **options), replay=replay, keep=True)
    (kept,) = samples_of.result.learners
    order = np.arange(len(y)).reshape(-1, replay)[:, ::-1].ravel()[:n]
    assert_allclose(
        kept.predict(x[:9]), textbook(RBF(0.3), x[order], y[order], **options).predict(x[:9])
    )
    assert_array_equal(samples_of(problem, n)[1], y[:n])


def test_kernel_rls_in_a_simulation_is_batch_ridge_regression(samples_of):
    x, y = samples_of(mf.Problem(CHAIN, np.sin, noise=0.5), 60, mf.KernelRLS(RBF(0.2), alpha=0.3))
    grid = (np.arange(4000) + 0.5) / 4000
    ridge = RBF(0.2)(grid, x) @ np.linalg.solve(RBF(0.2)(x) + 0.3 * np.eye(60), y)
    result = samples_of.result
    assert result.error_total[0, 0] == pytest.approx(
        np.sqrt(np.mean((ridge - np.sin(grid)) ** 2)), rel=1e-5
    )
    assert (result.method, result.error_k) == ("rls", None)
