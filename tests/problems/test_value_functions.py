"""Value functions, against linear algebra, closed forms and sampled returns."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mixfast as mf
from mixfast import copulas

FRANK = mf.CopulaChain(copulas.Frank(5))
SWITCH = mf.FiniteChain([[0.9, 0.1], [0.3, 0.7]], [0.2, 0.8])


def wave(x):
    return (1 + np.cos(2 * np.pi * x)) / 2


def jump(x):
    return 1.0 * (x > 0.3)


def random_matrix(n, density=1.0):
    rng = np.random.default_rng(n)
    weights = rng.random((n, n)) * (rng.random((n, n)) < density) + np.roll(np.eye(n), 1, axis=1)
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("n", "density"), [(1, 1), (7, 1), (150, 1), (150, 0.01)])
@pytest.mark.parametrize("discount", [0, 0.9])
def test_a_finite_chain_has_the_solution_of_the_bellman_equation(n, density, discount):
    P, rng = random_matrix(n, density), np.random.default_rng(0)
    # No one column tells the states apart.
    features = np.column_stack([np.arange(n) % 3, np.arange(n) % 4 / 2, np.arange(n) // 12])
    rewards = rng.normal(size=n)
    values = mf.ValueFunction(mf.FiniteChain(P, features), rewards, discount)
    expected = np.linalg.solve(np.eye(n) - discount * P, rewards)
    assert_allclose(values(features[::-1]), expected[::-1], atol=1e-12)
    assert values.accuracy == 0
    with pytest.raises(ValueError, match="no state of the chain has the input"):
        values(features + np.array([0, 0, 0.5]))


def test_a_discount_near_1_loses_no_digits():
    discount = 1 - 2.0**-45
    values = mf.ValueFunction(mf.FiniteChain(random_matrix(40)), np.ones(40), discount)
    assert_allclose(values(np.arange(40)), 2.0**45, rtol=1e-13)


def test_a_list_of_finite_chains_moves_together():
    other = mf.FiniteChain(random_matrix(3), [[1, 0], [0, 1], [2, 2]])
    values = mf.ValueFunction([SWITCH, other], lambda x: x[:, 0] * x[:, 2], 0.8)
    x = np.array([[a, *b] for a in SWITCH.values for b in other.values])
    backed_up = x[:, 0] * x[:, 2] + 0.8 * np.kron(SWITCH.P, other.P) @ values(x)
    assert_allclose(values(x), backed_up, rtol=1e-13)


def test_rewards_and_features_are_read_by_label():
    P = pd.DataFrame(SWITCH.P, index=["a", "b"], columns=["a", "b"])
    chain = mf.FiniteChain(P, pd.DataFrame([[3, 4], [1, 2]], index=["b", "a"]))
    values = mf.ValueFunction(chain, pd.Series({"b": 5, "a": 7}), 0)
    assert values([[1, 2], [3, 4]]).tolist() == [7, 5]


def ar(rho):
    return mf.CopulaChain(copulas.Gaussian(rho), stats.norm())


@pytest.mark.parametrize(
    ("chain", "reward", "discount", "exact", "tol"),
    [
        (
            mf.CopulaChain(copulas.Frechet(0.2, 0)),
            wave,
            0.5,
            lambda x: (10 * wave(x) + 4) / 9,
            1e-13,
        ),
        (
            mf.CopulaChain(copulas.FGM(0.9)),
            jump,
            0.9,
            lambda x: jump(x) + 6.3 + 0.81 * 0.21 * (2 * x - 1) / 0.73,
            1e-5,
        ),
        (ar(0.9), lambda x: x, 0.9, lambda x: x / 0.19, 1e-5),
        (ar(-0.5), np.square, 0.99, lambda x: 100 + (x**2 - 1) / 0.7525, 1e-5),
    ],
)
def test_closed_forms(chain, reward, discount, exact, tol):
    values, x = mf.ValueFunction(chain, reward, discount), chain.sample(10_000, rng=0)
    error = np.sqrt(np.mean((values(x) - exact(x)) ** 2))
    assert error <= values.accuracy + 1e-14 and values.accuracy < tol
    assert values(x[0]) == values(x)[0]


@pytest.mark.parametrize(
    "copula",
    [
        copulas.Clayton(2).rotate(90).power(3),
        copulas.Mixture([copulas.Frechet(0.3, 0.6), copulas.Frank(5)], [0.6, 0.4]).power(2),
        copulas.Checkerboard([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6]]),
        copulas.MarshallOlkin(0.5, 0.5),
    ],
    ids=["product", "diagonals", "checkerboard", "singular"],
)
def test_the_value_is_the_mean_of_sampled_returns(copula):
    chain, starts = mf.CopulaChain(copula, stats.expon()), np.array([0.05, 0.4, 0.41, 3])
    paths = chain.sample(14, n_chains=40_000, start=starts.repeat(10_000), rng=0)
    returns = (np.sin(paths) @ 0.6 ** np.arange(1, 15)).reshape(4, -1) + np.sin(starts)[:, None]
    gaps = mf.ValueFunction(chain, np.sin, 0.6)(starts) - returns.mean(axis=1)
    assert (np.abs(gaps) < 4 * stats.sem(returns, axis=1) + 1e-3).all()


@pytest.mark.parametrize(
    ("chain", "reward", "discount", "message"),
    [
        (mf.Process(lambda n, rng, state: (rng.random(n), None)), wave, 0.5, "from_pairs"),
        ([FRANK, SWITCH], wave, 0.5, "one CopulaChain, or for finite chains"),
        (FRANK, wave, 1, "discount"),
        (FRANK, [1, 2], 0.5, "reward must be a function"),
        (SWITCH, [1, 2, 3], 0.5, "a number for each state"),
        (SWITCH, [1, np.nan], 0.5, "row 1 of reward"),
        (FRANK, lambda x: x - x.mean(), 0.5, "the reward is .* in one batch"),
        (mf.FiniteChain(random_matrix(3), [0, 1, 1]), np.sin, 0.5, "states 1 and 2 have the same"),
        (mf.CopulaChain(copulas.Clayton(2), stats.t(2)), lambda x: x, 0.9, "grows too fast"),
        pytest.param(ar(0.99999), np.sin, 0.99999, "moves too little", marks=pytest.mark.slow),
    ],
)
def test_a_value_function_that_cannot_be_found_is_refused(chain, reward, discount, message):
    with pytest.raises((ValueError, TypeError), match=message):
        _ = mf.Problem.policy_evaluation(chain, reward, discount).target.accuracy


def test_a_problem_pickles_and_keeps_its_parts_together():
    problem = mf.Problem.policy_evaluation(SWITCH, [0, 1], 0.5, noise=0.1)
    stored = pickle.dumps(problem)
    assert b"_problems" not in stored
    assert pickle.loads(stored).target(0.8) == problem.target(0.8)
    assert dataclasses.replace(problem, noise=0.2).discount == 0.5
    for change in ({"discount": 0.6}, {"chain": SWITCH.thin(2)}, {"target": wave}):
        with pytest.raises(ValueError, match="policy_evaluation again"):
            dataclasses.replace(problem, **change)
