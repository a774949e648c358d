"""Other losses, batches, temporal differences and replay reach their known limits."""

import numpy as np
import pytest
from scipy import stats

import mixfast as mf
from mixfast.kernels import RBF, Constant, Linear

ONE_INPUT = mf.FiniteChain([[1]])
TWO_STATES = mf.Problem(mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]], [0.5, 1]), np.ones_like)
LEAST_SQUARES = 1.2


@pytest.fixture(params=[3 * 10**5, pytest.param(10**7, marks=pytest.mark.slow)])
def t(request):
    return request.param


def last_values(problem, learner, t):
    return mf.simulate(problem, learner, [t], n_runs=16, rng=0, observe=1).observed.ravel()


def assert_mean_is(values, expected, t):
    assert stats.sem(values) < 1 / t**0.5
    assert abs(values.mean() - expected) < 4 * stats.sem(values)


def test_the_logistic_loss(t):
    problem = mf.Problem(
        ONE_INPUT, lambda x: x + np.log(4), response=lambda f, rng: rng.logistic(f) > 0
    )
    learner = mf.KernelLearner(
        Constant(1), lam=0.1, loss=mf.losses.Logistic(), t0=100, average=1000
    )
    assert_mean_is(last_values(problem, learner, t), 0.8968933, t)


def test_the_pinball_loss(t):
    problem = mf.Problem(ONE_INPUT, np.zeros_like, noise=stats.norm())
    learner = mf.KernelLearner(Constant(1), lam=0.1, loss=mf.losses.Pinball(0.9), average=1000)
    assert_mean_is(last_values(problem, learner, t), 0.8838597, t)


def test_temporal_differences(t):
    def reward(x):
        return (1 + np.cos(2 * np.pi * x)) / 2

    problem = mf.Problem.policy_evaluation(mf.CopulaChain(mf.copulas.Frechet(0.2, 0)), reward, 0.5)
    learner = mf.KernelTD(RBF(0.2), discount=0.5, lam=0, theta=0.5, t0=100, average=t // 10)
    x = (np.arange(500) + 0.5) / 500
    result = mf.simulate(problem, learner, [t], n_runs=4, rng=0, observe=x)
    errors = np.sqrt(np.mean((result.observed - (10 * reward(x) + 4) / 9) ** 2, axis=2))
    np.testing.assert_allclose(result.error_total, errors, rtol=1e-2)
    assert errors.max() < 3 / t**0.5


def slopes(t, **options):
    learner = mf.KernelLearner(Linear(), lam=0, average=2000, **options)
    return last_values(TWO_STATES, learner, t) - LEAST_SQUARES


@pytest.mark.parametrize(("batch", "bias"), [(1, 0.133333), (2, 0.0798193), (10, 0.0105272)])
def test_batches_lessen_the_bias(batch, bias, t):
    assert_mean_is(slopes(t, gamma=0.5, batch=batch), bias, t)


def test_richardson_romberg_extrapolation(t):
    large, small = slopes(t, gamma=0.1), slopes(t, gamma=0.05)
    for values, bias in [(large, 0.0413793), (small, 0.0222222), (2 * small - large, 0.0030651)]:
        assert_mean_is(values, bias, t)


def test_replay_brings_a_vector_autoregression_near_least_squares(t):
    A = 0.9 * stats.ortho_group.rvs(5, random_state=0)
    problem = mf.Problem.autoregression(lambda x: x @ A.T, stats.norm(), n_series=5, held_out=2**14)
    learner = mf.KernelLearner(Linear(), gamma=0.004, lam=0, average=2000)
    cases = {
        "in order": (problem, learner),
        "replay": (problem, learner, {"replay": 10**4}),
        "least squares": (problem, mf.KernelRLS(Linear(), alpha=1e-6)),
    }
    results = mf.sweep(cases, [t], n_runs=2, rng=0)
    in_order, replay, best = (each.error_total.mean() for each in results.values())
    assert replay < 1.3 * best and in_order > 3 * best
