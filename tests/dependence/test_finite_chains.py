"""Finite chains: sampling, the stationary law, exact coefficients, and problems on them."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_close, gram
from scipy.stats import binom

import mixfast as mf
from mixfast import mixing
from mixfast._numerics import markov
from mixfast.kernels import RBF, Matern

P = np.array([[0.1, 0.6, 0.3, 0], [0.5, 0, 0.25, 0.25], [0, 0, 0.9, 0.1], [1, 0, 0, 0]])
CHAIN = mf.FiniteChain(P, values=[0.1, 0.9, 0.5, 0.3])


def test_samples_follow_the_matrix():
    states = CHAIN.sample(400_000, rng=0)
    assert states.dtype == np.int64
    counts = np.bincount(4 * states[:-1] + states[1:], minlength=16).reshape(4, 4)
    assert_close(counts / counts.sum(axis=1, keepdims=True), P, 0.008)
    assert not counts[P == 0].any()
    firsts = CHAIN.sample(1, n_chains=200_000, rng=0)
    assert_close(np.bincount(firsts[:, 0]) / len(firsts), CHAIN.stationary, 0.005)


def test_start_seed_and_threads():
    assert_array_equal(CHAIN.sample(1, n_chains=3, start=3), 0)
    one, two = (CHAIN.sample(100_000, n_chains=4, rng=1, n_threads=n) for n in (1, 2))
    assert_array_equal(one, two)
    assert (one[0] != one[1]).any()
    copy = pickle.loads(pickle.dumps(CHAIN))
    assert copy == CHAIN
    assert_array_equal(copy.sample(50, rng=2), CHAIN.sample(50, rng=2))


def test_values_may_be_rows():
    P, rows = [[0.5, 0.5], [0.2, 0.8]], [[1, 2, 3], [4, 5, 6]]
    chain = mf.FiniteChain(P, rows)
    assert chain.thin(2).values.tolist() == rows and chain.handle(dim=3)
    assert mf.mixing.beta(chain, 2) == mf.mixing.beta(mf.FiniteChain(P), 2)
    with pytest.raises(ValueError, match="pass dim=3"):
        chain.handle()
    with pytest.raises(ValueError, match=r"shape \(2,\) or \(2, d\), not \(2, 0\)"):
        mf.FiniteChain(P, [[], []])


def test_the_stationary_law_keeps_its_digits():
    assert_close(CHAIN.stationary @ P, CHAIN.stationary, 1e-15)
    rare = mf.FiniteChain([[1, 1e-30, 0], [1e-20, 1, 1e-25], [0, 0.5, 0.5]])
    assert_allclose(rare.stationary, np.array([1, 1e-10, 2e-35]) / (1 + 1e-10), rtol=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_coefficients_are_exact(seed):
    counts = np.random.default_rng(seed).integers(1, 9, (3, 3)).tolist()
    exact = np.array([[Fraction(count, sum(row)) for count in row] for row in counts])
    law = np.linalg.matrix_power(exact, 300)[0]
    chain, lags = mf.FiniteChain(exact.astype(float)), [1, 2, 7, 40]
    rows = np.array([abs(np.linalg.matrix_power(exact, t) - law).sum(axis=1) / 2 for t in lags])
    assert_allclose(mixing.beta(chain, lags), (rows @ law).astype(float), rtol=1e-10)
    assert_allclose(mixing.phi(chain, lags), rows.max(axis=1).astype(float), rtol=1e-10)


def test_a_very_slow_chain():
    chain = mf.FiniteChain([[1 - 1e-13, 1e-13], [1e-13, 1 - 1e-13]])
    assert mixing.beta(chain, 10**13) == pytest.approx(np.exp(-2) / 2, rel=1e-9)


def test_transient_states_do_not_count():
    chain = mf.FiniteChain([[0.99, 0.01, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]])
    assert_array_equal(chain.stationary, [0, 0.5, 0.5])
    assert mixing.phi(chain, 1) == mixing.envelope(chain, "phi").D == 0


def test_a_reducible_chain_needs_a_start():
    chain = mf.FiniteChain(np.eye(2))
    assert_array_equal(chain.sample(3, start=1), 1)
    for call in (chain.sample, lambda n: mixing.beta(chain, n), lambda _: mf.Problem(chain, abs)):
        with pytest.raises(ValueError, match="reducible: states 0 and 1"):
            call(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mf.FiniteChain([[0.5, 0.4], [0, 1]]), "row 0 of P sums to 0.9"),
        (lambda: mf.FiniteChain([[1.5, -0.5], [0, 1]]), "not a probability"),
        (lambda: mf.FiniteChain([0.5, 0.5]), "square"),
        (lambda: mf.FiniteChain(P, [1, 2]), r"shape \(4,\)"),
        (lambda: mf.FiniteChain(P, [1, 2, np.nan, 3]), "row 2 of values"),
        (lambda: CHAIN.sample(3, start=4), "from 0 to 3"),
        (lambda: CHAIN.sample(3, start=0.5), "whole numbers"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kernel", [RBF(0.2), Matern(0.2, 0.5)], ids=repr)
def test_a_problem_on_a_finite_chain(kernel):
    problem, x = mf.Problem(CHAIN, np.sin, noise=0.1), CHAIN.values
    weighted = gram(kernel, x, x) * CHAIN.stationary
    exact = np.linalg.solve(weighted + 0.1 * np.eye(4), weighted @ np.sin(x))
    assert_close(problem.solve(kernel, 0.1).predict(x), exact, 1e-12)
    result = mf.simulate(problem, mf.KernelLearner(kernel, lam=0.1), [1, 10**5], rng=0)
    assert result.error_rho[0, 0] == pytest.approx(np.sqrt(CHAIN.stationary @ exact**2))
    assert result.error_k[0, 1] < 0.01


def test_one_state_and_mixed_coordinates():
    lone = mf.Problem(mf.FiniteChain([[1.0]]), np.cos)
    assert mf.simulate(lone, mf.KernelLearner(RBF(1), lam=0.5), 1000).error_k[0, -1] < 1e-6
    chains = [CHAIN, mf.CopulaChain(mf.copulas.Frank(2))]
    both = mf.Problem(chains, lambda x: x[:, 0] * x[:, 1])
    errors = mf.simulate(both, mf.KernelLearner(RBF(0.5), lam=0.1), 10**5, rng=0).error_rho[0]
    assert errors[-1] < errors[0] / 50


def metropolis(energy):
    """The matrix of a walk between neighbours, whose law is the Gibbs measure."""
    P = (np.abs(np.subtract.outer(*[np.arange(len(energy))] * 2)) == 1) / 2
    P *= np.exp(np.minimum(np.subtract.outer(energy, energy), 0))
    return P + np.diag(1 - P.sum(axis=1))


@pytest.mark.parametrize("depth", [1, 700, 900, 20_000])
def test_the_stationary_law_of_two_deep_wells_in_any_numbering(depth):
    """Between the wells it underflows."""
    x = np.linspace(-1.3, 1.3, 201)
    energy = depth * np.minimum((x**2 - 1) ** 2, 1) + np.tanh(9 * x)
    P, law = metropolis(energy), np.exp(energy.min() - energy)
    for order in (np.arange(201), np.arange(201)[::-1], np.random.default_rng(0).permutation(201)):
        found = mf.FiniteChain(P[np.ix_(order, order)]).stationary
        np.testing.assert_allclose(found, law[order] / law.sum(), rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_law_whose_tail_underflows_needs_no_logarithms(direction, monkeypatch):
    """Those take a minute on a dense matrix of a few thousand states."""
    monkeypatch.delattr(markov, "_stationary_law_by_logs")
    # Each of 300 genes flips on its own, so the number of mutants has a binomial law.
    counts = np.arange(301)
    P = np.array(
        [
            np.convolve(
                binom(k, 0.51).pmf(counts[: k + 1]), binom(300 - k, 0.01).pmf(counts[: 301 - k])
            )
            for k in counts
        ]
    )
    found = mf.FiniteChain(P[::direction, ::direction]).stationary[::direction]
    assert_allclose(found, binom(300, 0.02).pmf(counts), rtol=1e-9, atol=1e-290)


@pytest.mark.parametrize("shape", ["dense", "banded", "ring", "scattered"])
@pytest.mark.parametrize("n", [33, 34, 150])
def test_every_entry_of_the_stationary_law_is_accurate_whatever_the_zeros(shape, n, monkeypatch):
    monkeypatch.setattr(markov, "_WORK_AT_ONCE", 1e5)
    rng = np.random.default_rng(n)
    ahead = np.subtract.outer(np.arange(n), np.arange(n))
    moves = {
        "dense": True,
        "banded": (ahead >= -1) & (ahead <= 4),
        "ring": ahead % n <= 2,
        "scattered": (ahead % n == 1) | (rng.random((n, n)) < 1 / n),
    }[shape]
    P = moves * 10 ** -rng.uniform(0, 3, (n, n)) * 10 ** -rng.uniform(0, 3, n)
    P *= 10 ** -rng.uniform(0, 60, (n, 1)) / P.sum(axis=1, keepdims=True)
    np.fill_diagonal(P, 0)
    P += np.diag(1 - P.sum(axis=1))
    assert_allclose(mf.FiniteChain(P).stationary, markov._stationary_law_by_logs(P), rtol=1e-11)


def test_neither_the_stationary_law_nor_thinning_depends_on_the_threads_of_blas():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    P, found = np.random.default_rng(0).dirichlet(np.ones(333), 333), []
    for n_threads in (1, 2):
        with threadpoolctl.threadpool_limits(n_threads):
            chain = mf.FiniteChain(P)
            found.append(np.vstack([chain.stationary, chain.thin(3).P]))
    assert_array_equal(*found)
    assert_allclose(found[0][1:], P @ P @ P, rtol=1e-13)


GRID = np.linspace(-1.3, 1.3, 41)


@pytest.mark.parametrize(
    "chain",
    [
        mf.FiniteChain(metropolis(100 * GRID**2), GRID),
        mf.FiniteChain(metropolis(900 * GRID**2), GRID),
        mf.FiniteChain(metropolis(900 * (GRID**2 - 1) ** 2), GRID),
        mf.FiniteChain([[1, 1e-30], [1e-30, 1]], [-1, 1]),
    ],
)
def test_the_expected_error_with_very_rare_states_or_moves(chain):
    problem, learner = mf.Problem(chain, np.sin, noise=0.3), mf.KernelLearner(RBF(0.5), lam=0.1)
    errors = mf.simulate(problem, learner, [300], n_runs=2000, rng=0).error_k
    assert_allclose(mf.expected_error(problem, learner, 300).mse_k, np.mean(errors**2), rtol=0.1)
