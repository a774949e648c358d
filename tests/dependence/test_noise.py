"""Noise is drawn from the law that it states, and is refused if it is not centred or repeatable."""

import numpy as np
import pytest
from scipy import signal, stats

import mixfast as mf
from mixfast._dependence.chains.base import drawn
from mixfast._dependence.chains.generators import Generators
from mixfast._dependence.chains.marginals import draws_of
from mixfast._dependence.processes.noise import NoiseModel

N = 20_000
# Each family with the ranges of its shapes. All have finite fourth moments there.
FAMILIES = {
    "bernoulli": [(0.1, 0.9)],
    "poisson": [(0.2, 9)],
    "geom": [(0.2, 0.8)],
    "skellam": [(1, 4), (1, 4)],
    "nbinom": [(2, 6), (0.3, 0.7)],
    "dlaplace": [(0.5, 2)],
    "vonmises": [(0.5, 4)],
    "wrapcauchy": [(0.1, 0.8)],
    "norm": [],
    "expon": [],
    "uniform": [],
    "gamma": [(0.5, 5)],
    "beta": [(0.5, 5), (0.5, 5)],
    "t": [(9, 30)],
    "skewnorm": [(-4, 4)],
}


def draws(noise, n=N):
    stream = NoiseModel.of(noise, False).stream(Generators.of(1))
    return drawn(stream, n)[:, 0]


def assert_moments(found, variance):
    assert abs(found.mean()) < 4.5 * np.sqrt(variance / len(found))
    assert abs(np.mean(found**2) - variance) <= 4.5 * np.std(found**2) / np.sqrt(len(found)) + 1e-12


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.slow_cases("vonmises")  # SciPy integrates its moments.
def test_drawn_moments_are_the_stated_ones(name, by_name):
    family, rng = getattr(stats, name), np.random.default_rng([len(name), by_name])
    shapes = [rng.uniform(*ends) for ends in FAMILIES[name]]
    scale = [rng.uniform(0.3, 5)] * hasattr(family, "pdf")
    given = [*shapes, -family(*shapes, 0, *scale).mean(), *scale]
    names = [*filter(None, (family.shapes or "").split(", ")), "loc", "scale"]
    law = family(**dict(zip(names, given, strict=False))) if by_name else family(*given)
    assert_moments(draws(law), law.var())


@pytest.mark.parametrize(
    ("law", "variance"),
    [
        (stats.bernoulli(0.5, loc=-0.5), 0.25),
        (stats.poisson(1.5, loc=-1.5), 1.5),
        (stats.rv_discrete(values=([-0.25, 0.75], [0.75, 0.25])), 0.1875),
        (stats.rv_discrete(values=([0, 1], [0.75, 0.25]))(loc=-0.25), 0.1875),
        (stats.rv_histogram(([1, 1], [0, 1, 2]))(loc=-3, scale=3), 3),
        (0.6, 0.12),
    ],
)
def test_known_variances(law, variance):
    assert_moments(draws(law), variance)


def test_a_circular_law_is_not_wrapped_after_scaling():
    assert_moments(draws_of(stats.vonmises(2, scale=3), N, np.random.default_rng(0)), 6.88)


def test_a_shifted_coin_reaches_the_learner():
    problem = mf.Problem(mf.FiniteChain([[1]], [1]), abs, noise=stats.bernoulli(0.5, loc=-0.5))
    last_sample = mf.KernelLearner(mf.kernels.Linear(), gamma=1, lam=0)
    errors = mf.simulate(problem, last_sample, [50], n_runs=4, rng=0).error_total
    np.testing.assert_allclose(errors, 0.5)


@pytest.mark.parametrize("law", [stats.norm(0, 2), stats.t(3), stats.randint(-2, 3), stats.laplace])
def test_right_draws_are_scipys(law):
    expected = law.rvs(size=100, random_state=np.random.default_rng(1))
    np.testing.assert_array_equal(draws(law, 100), expected)


def process(function):
    return mf.Process(lambda n, rng, state: (function(n, rng), None))


@pytest.mark.parametrize("mean", [0.5, -0.03])
def test_a_process_with_a_mean_is_refused_wherever_it_is_noise(mean):
    shifted = process(lambda n, rng: rng.normal(mean, 1, n))
    for use in (
        lambda: mf.Noise(shifted),
        lambda: mf.Problem(mf.FiniteChain([[1]]), abs, noise=shifted),
        lambda: mf.Problem.autoregression(np.sin, shifted.thin(3)),
    ):
        with pytest.raises(ValueError, match="must have the mean 0, but Process"):
            use()


def test_noise_from_another_generator_is_refused():
    other = np.random.default_rng(0)

    class IgnoresRandomState(stats.rv_continuous):
        def _stats(self):
            return 0, 1, None, None

        def _rvs(self, size=None, random_state=None):
            return other.normal(size=size)

    with pytest.raises(ValueError, match="different draws from one seed"):
        mf.Noise(IgnoresRandomState()())
    for function in (
        lambda n, rng: other.normal(size=n),
        lambda n, rng: rng.normal(size=n) * np.where(other.random(n) < 0.002, 10, 1),
    ):
        with pytest.raises(ValueError, match="two different paths from one seed"):
            mf.Noise(process(function))


def slow_from_far(n, rng, state):
    return signal.lfilter(
        [1], [1, -0.999], rng.normal(size=n), zi=[1e4] if state is None else state
    )


def alternating(n, rng, state):
    return np.sin((state or 0) + np.arange(n) * 0.01), (state or 0) + n * 0.01


def random_level(n, rng, state):
    level = rng.normal() if state is None else state
    return level + rng.normal(size=n), level


@pytest.mark.parametrize(
    "centred",
    [
        mf.Process(slow_from_far),
        mf.Process(alternating),
        mf.Process(random_level),
        mf.Autoregression(lambda x: 0.9 * x, stats.t(3)),
        process(lambda n, rng: np.zeros(n)),
        process(lambda n, rng: rng.standard_cauchy(n)),
        process(lambda n, rng: rng.pareto(1.5, n) - 2),
        process(lambda n, rng: (rng.random(n) < 1e-4) - 1e-4),
    ],
)
def test_centred_processes_are_accepted(centred):
    assert len(draws(centred, 10)) == 10
