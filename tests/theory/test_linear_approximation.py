"""`hilbert.descend` with any matrices, absolute steps and averaging."""

import itertools
import re

import numpy as np
import pytest
from oracle import assert_close

import mixfast as mf
from mixfast.hilbert import descend


def plain(A, B, states, gammas, w):
    path = [w]
    for z, gamma in zip(states, np.broadcast_to(gammas, len(states)), strict=True):
        path.append(path[-1] - gamma * (A[z] @ path[-1] + B[z]))
    return np.array(path)


def system(dim, n=600):
    """Matrices that are not symmetric, one of rank one, and one that is zero."""
    rng = np.random.default_rng(dim)
    A, B = np.eye(dim) + rng.normal(size=(4, dim, dim)) / dim, rng.normal(size=(4, dim))
    A[2], A[3] = np.outer(B[0], B[0]) / dim, 0
    return A, B, rng.integers(4, size=n), rng.normal(size=dim)


@pytest.mark.parametrize("dim", [*range(1, 13), 35])
@pytest.mark.parametrize("gamma", [None, 0.1, mf.Power(2, 0.6, shift=9)])
def test_the_iterates_and_their_means_are_the_plain_ones(dim, gamma, isa):
    A, B, states, w1 = system(dim)
    steps, t = np.arange(1, 601), np.array([601, 1, 2, 99, 100, 101, 257, 300])
    relative = steps**-0.75 / max(np.linalg.norm(each, 2) for each in A)
    path = plain(A, B, states, gamma(steps) if callable(gamma) else gamma or relative, w1)
    for average, first in [(False, 601), (True, 1), (100, 100), (601, 601), (10**15, 601)]:
        expected = [path[min(first, each) - 1 : each].mean(axis=0) for each in t]
        options = {"gamma": gamma, "average": average, "w1": w1}
        found = descend(A, B, states, t=t, **options)
        assert_close(found, expected, 1e-12)
        assert_close(descend(A, B, states, **options), found[0], 0)


def test_any_layout_of_the_arrays_and_an_empty_path():
    A, B, states, w1 = system(3)
    found = descend(np.asfortranarray(A), B, states.astype(np.uint8).repeat(2)[::2], gamma=0.1)
    assert_close(found, descend(A, B, states.tolist(), gamma=0.1), 0)
    assert_close(descend(A, B, [], w1=w1, average=True), w1, 0)


def test_linear_td_finds_the_projected_fixed_point():
    P = np.array([[0.5, 0.5, 0], [0.1, 0.6, 0.3], [0.4, 0, 0.6]])
    chain, phi, reward = mf.FiniteChain(P), np.array([[1, 0], [1, 1], [0, 2.0]]), np.arange(3.0)
    pairs = [(s, after) for s in range(3) for after in range(3)]
    A = [np.outer(phi[s], phi[s] - 0.8 * phi[after]) for s, after in pairs]
    B = [-reward[s] * phi[s] for s, _ in pairs]
    z = chain.sample(10**6, rng=0)
    states, w = 3 * z[:-1] + z[1:], np.zeros(2)
    for s, after in itertools.pairwise(z[:501]):
        w = w + 0.05 * (reward[s] + 0.8 * phi[after] @ w - phi[s] @ w) * phi[s]
    assert_close(descend(A, B, states, gamma=0.05, t=501), w, 1e-13)

    weighted = phi.T * chain.stationary
    limit = np.linalg.solve(weighted @ (phi - 0.8 * P @ phi), weighted @ reward)
    found = descend(A, B, states, gamma=mf.Power(0.3, 0.6), average=1000)
    np.testing.assert_allclose(found, limit, atol=0.02)


@pytest.mark.parametrize(("gamma", "bias"), [(0.5, 0.133333), (0.1, 0.0413793), (0.05, 0.0222222)])
def test_the_bias_of_a_constant_step_on_two_states(gamma, bias):
    x, z = np.array([[0.5], [1]]), mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]]).sample(4 * 10**6, rng=0)
    (slope,) = descend(x[:, None] ** 2, -x, z, gamma=gamma, average=True)
    least_squares = x[z].sum() / (x[z] ** 2).sum()
    assert slope - least_squares == pytest.approx(bias, abs=1e-3)


def test_a_singular_system_keeps_its_start_or_drifts_in_the_null_space():
    A, states = [np.diag([1, 0])], np.zeros(10**6, int)
    assert_close(descend(A, [[-2, 0]], states, w1=[0, 5]), [2, 5], 1e-14)
    assert_close(descend(A, [[-2, -1]], states, gamma=1.5), [2, 1.5e6], 1e-14)


@pytest.mark.parametrize("dim", [1, 9])
@pytest.mark.parametrize("n", [30, 10**5])
def test_steps_that_are_too_large_are_named(dim, n, isa):
    # w doubles at each step, and 2^20 is the first power past a million.
    with pytest.raises(ValueError, match=r"steps are too large: from step 20 on.*gamma = 3,"):
        descend([np.eye(dim)], [np.zeros(dim)], [0] * n, gamma=3, w1=np.ones(dim), average=True)


def test_off_policy_td_diverges_for_any_step():
    """The features are 1 and 2, and only the move from the first state to the second is learnt."""
    A, B, states = [[[1 - 0.9 * 2]]], [[0]], np.zeros(10**4, int)
    for gamma in (None, 0.01, mf.Power(1, 0.5)):
        with pytest.raises(ValueError, match=r"negative real part -0\.8: from step") as error:
            descend(A, B, states, gamma=gamma, w1=[1])
        step = int(re.search(r"step ([\d,]+)", str(error.value))[1].replace(",", ""))
        assert 1e5 < descend(A, B, states, gamma=gamma, w1=[1], t=step)[0] <= 1e6


def test_a_chain_can_make_a_stable_mean_diverge():
    A, B, states = [[[1.0]], [[-0.5]]], [[1], [1]], np.arange(10**5) // 1000 % 2
    assert np.isfinite(descend(A, B, states, gamma=0.001))
    with pytest.raises(ValueError, match="steps are too large"):
        descend(A, B, states, gamma=1.9)


def test_falling_steps_may_recover_from_an_overshoot_but_their_mean_does_not():
    system, gamma = ([[[1]]], [[-2]], [0] * 1000), mf.Power(60.5, 1)
    early, last = descend(*system, gamma=gamma, t=[30, 1001])
    assert abs(early) > 1e15 and last == pytest.approx(2)
    assert descend(*system, gamma=gamma, average=100) == pytest.approx(2)
    with pytest.raises(ValueError, match=r"mean diverges.*average=N"):
        descend(*system, gamma=gamma, average=30)
