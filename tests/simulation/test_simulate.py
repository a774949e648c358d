"""`simulate`: its errors against a textbook loop, its samples, and its refusals."""

import os
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Expansion, textbook
from scipy import stats

import mixfast as mf
from mixfast._simulation.samples import SampleStream
from mixfast.kernels import RBF, Matern, Polynomial, Sobolev

CHAIN = mf.CopulaChain(mf.copulas.Frank(5))
NORMAL_CHAIN = mf.CopulaChain(mf.copulas.Gaussian(0.5), stats.norm())


def sine(x):
    return np.sin(2 * np.pi * x.reshape(len(x), -1).mean(axis=1))


PROBLEM = mf.Problem(CHAIN, sine, noise=0.3)


@pytest.fixture
def data(monkeypatch):
    """The blocks that simulate draws."""
    seen, draw = [], SampleStream.next_samples
    monkeypatch.setattr(SampleStream, "next_samples", lambda s: seen.append(draw(s)) or seen[-1])
    return lambda: [np.concatenate(part)[:, 0] for part in zip(*seen, strict=True)]


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    ("kernel", "dim", "method", "ran"),
    [
        (RBF(0.1), 1, "auto", "spectral"),
        (RBF(0.1), 1, "direct", "direct"),
        (Matern(0.2, 1.5), 1, "auto", "tree"),
        (Sobolev(), 1, "auto", "tree"),
        (Polynomial(3), 2, "auto", "spectral"),
        (RBF([0.15, 0.6]), 2, "auto", "spectral"),
    ],
    ids=str,
)
@pytest.mark.slow_cases(r"Sobolev|-2-.*True|^RBF\(\(")
def test_errors_are_those_of_the_textbook_loop(data, kernel, dim, method, ran, average):
    problem = mf.Problem([CHAIN] * dim, sine, noise=0.3)
    learner = mf.KernelLearner(kernel, method=method, average=average)
    result = mf.simulate(problem, learner, [1200, 1, 30], rng=0)
    assert (result.method, result.t.tolist(), learner.n_seen) == (ran, [1200, 1, 30], 0)

    solution = problem.solve(kernel, 0.01)
    side = 3000 if dim == 1 else 120
    grid = (np.indices((side,) * dim).reshape(dim, -1).T + 0.5) / side
    x, y = data()
    assert result.error_k[0, 1] == pytest.approx(solution.norm(), rel=1e-9)
    for column, n in [(0, 1199), (2, 29)]:
        f = textbook(kernel, x[:n], y[:n], average=average)
        inner = f.coefficients @ solution.predict(f.centres)
        error_k = np.sqrt(f.norm() ** 2 - 2 * inner + solution.norm() ** 2)
        assert result.error_k[0, column] == pytest.approx(error_k, rel=1e-8)
        values = f.predict(grid)
        for errors, goal in [(result.error_rho, solution.predict), (result.error_total, sine)]:
            error = np.sqrt(np.mean((values - goal(grid)) ** 2))
            assert errors[0, column] == pytest.approx(error, rel=1e-3)


def test_errors_with_many_chains_are_within_their_standard_errors(tmp_path):
    """For independent inputs of mean 0 and a linear kernel, f_lambda is known."""
    spreads, weights, lam = np.linspace(0.5, 1.5, 7), np.arange(1.0, 8), 0.5
    chains = [mf.CopulaChain(mf.copulas.Frank(2), stats.norm(0, each)) for each in spreads]
    problem = mf.Problem(chains, lambda x: x @ weights, noise=1)
    learner = mf.KernelLearner(mf.kernels.Linear(), gamma=0.01, lam=lam)
    result = mf.simulate(problem, learner, [300], rng=0, keep=True, checkpoint=tmp_path)
    learnt, limit = result.learners[0].predict(np.eye(7)), weights / (1 + lam / spreads**2)
    for name, gap in [
        ("error_k", learnt - limit),
        ("error_rho", spreads * (learnt - limit)),
        ("error_total", spreads * (learnt - weights)),
    ]:
        found, spread = getattr(result, name)[0, 0], result.standard_errors[name][0, 0]
        assert abs(found - np.linalg.norm(gap)) < 3 * spread < 0.03 * found
    assert_allclose(problem.spectrum(learner.kernel).eigenvalues, spreads[::-1] ** 2, rtol=3e-3)


def test_many_chains_with_heavy_tails_are_refused():
    problem = mf.Problem([mf.CopulaChain(mf.copulas.Frank(2), stats.t(2))] * 4, lambda x: x[:, 0])
    with pytest.raises(ValueError, match="the target's square, so that mean is infinite"):
        mf.simulate(problem, mf.KernelLearner(RBF(1), lam=0), [1])


@pytest.mark.slow
def test_the_spectrum_of_many_chains_is_the_product_of_their_own():
    one = mf.Problem(CHAIN, sine).spectrum(RBF(0.1)).eigenvalues
    product = np.sort(np.einsum("i,j,k,l", one, one, one, one).ravel())[::-1]
    found = mf.Problem([CHAIN] * 4, sine).spectrum(RBF(0.1))
    assert (np.abs(found.eigenvalues - product[: len(found.accuracy)]) < found.accuracy).all()
    expected = (product / (product + 1e-3)).sum()
    assert found.effective_dimension(1e-3) == pytest.approx(expected, rel=0.05)
    with pytest.raises(ValueError, match="use a larger lam"):
        found.effective_dimension(1e-5)


def test_five_chains_learn_on_the_spectral_engine(data):
    result = mf.simulate(mf.Problem([CHAIN] * 5, sine), mf.KernelLearner(RBF(2), lam=0), [2000])
    points = np.random.default_rng(0).random((4000, 5))
    error = textbook(RBF(2), *data(), lam=0).predict(points) - sine(points)
    assert result.method == "spectral"
    assert result.error_total[0, 0] == pytest.approx(np.sqrt(np.mean(error**2)), rel=0.03)


def test_the_data_follow_the_problem_across_blocks(data):
    chains = [mf.CopulaChain(mf.copulas.Gaussian(0.999)), CHAIN]
    mf.simulate(mf.Problem(chains, sine, noise=0.3), mf.KernelLearner(RBF(1)), 200_000, rng=1)
    x, y = data()
    assert np.abs(np.diff(x[:, 0])).max() < 0.1
    assert stats.kendalltau(x[:-1, 1], x[1:, 1])[0] == pytest.approx(CHAIN.copula.tau, abs=0.01)
    assert abs(np.corrcoef(np.diff(x, axis=0).T)[0, 1]) < 0.01
    assert stats.kstest(y - sine(x), stats.uniform(-0.3, 0.6).cdf).pvalue > 0.01


@pytest.mark.parametrize("kernel", [RBF(0.1), Matern(0.1)], ids=str)
def test_a_seed_fixes_every_bit(kernel):
    def errors(t, **options):
        return mf.simulate(PROBLEM, mf.KernelLearner(kernel), t, **options).error_k

    expected = errors([700, 9000], n_runs=3, rng=5, n_threads=1)
    assert_array_equal(errors([700, 9000], n_runs=3, rng=5, n_threads=3), expected)
    assert_array_equal(errors([9000], rng=np.random.default_rng(5)), expected[:1, 1:])
    assert len({*expected[:, 1], errors([9000], rng=6)[0, 0]}) == 4


@pytest.mark.parametrize(
    ("t", "expected"), [(1, [1]), (1e2, [1, 2, 3, 6, 10, 18, 32, 56, 100]), (7, [1, 2, 3, 6, 7])]
)
def test_the_times_before_one_t_are_log_spaced(t, expected):
    assert mf.simulate(PROBLEM, mf.KernelLearner(RBF(1)), t).t.tolist() == expected


def test_without_regularisation_only_the_total_error_is_given():
    result = mf.simulate(PROBLEM, mf.KernelLearner(RBF(0.1), lam=0), [1, 10**5], rng=0)
    assert result.error_k is result.error_rho is None
    assert result.error_total[0, 0] == pytest.approx(0.5**0.5)
    assert result.error_total[0, 1] < 0.02


@pytest.mark.parametrize("domain", [None, (-1, 2)])
def test_runs_start_from_initial(domain):
    start = Expansion(RBF(0.2), np.array([0.5, 1.1]), np.array([1.0, -2.0]))
    learner = mf.KernelLearner(RBF(0.2), domain=domain, initial=(start.centres, start.coefficients))
    result = mf.simulate(mf.Problem(CHAIN, np.zeros_like), learner, 1)
    assert result.method == "spectral"
    assert result.error_k[0, 0] == pytest.approx(start.norm())


def test_an_unbounded_marginal_runs_on_the_spectral_engine():
    problem = mf.Problem(NORMAL_CHAIN, np.tanh)
    results = [
        mf.simulate(problem, mf.KernelLearner(RBF(0.5), **options), 5000, rng=0)
        for options in ({}, {"method": "direct"}, {"domain": (-6.5, 6.5)}, {"budget": 80})
    ]
    assert [result.method for result in results] == ["spectral", "direct", "spectral", "direct"]
    for result in results[1:]:
        assert_allclose(result.error_k, results[0].error_k, rtol=1e-5)


def test_memory_does_not_grow_with_t():
    peaks = []
    for t in (10**6, 10**6, 10**7):
        tracemalloc.start()
        mf.simulate(PROBLEM, mf.KernelLearner(RBF(0.1)), t)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The thread that samples ahead may or may not hold a block. One float a step would be 80 MB.
    assert peaks[2] < peaks[1] + 3e6


def test_errors_below_the_accuracy_of_f_lambda_warn():
    with pytest.warns(mf.AccuracyWarning, match="reflect the quadrature") as caught:
        problem = mf.Problem([CHAIN] * 3, lambda x: np.sign(x.sum(axis=1) - 1))
        mf.simulate(problem, mf.KernelLearner(Matern(0.02, 0.5), lam=1), [2000], rng=0)
    assert [warning.filename for warning in caught] == [__file__]


def test_ctrl_c_stops_every_run():
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    before = threading.active_count()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        mf.simulate(PROBLEM, mf.KernelLearner(RBF(0.1)), 10**13, n_runs=3, n_threads=3)
    timer.join()
    assert threading.active_count() <= before


def test_a_failure_on_another_thread_is_the_one_raised():
    def target(x):
        if threading.current_thread() is not threading.main_thread():
            raise ZeroDivisionError
        return x

    problem = mf.Problem(CHAIN, target)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        mf.simulate(problem, mf.KernelLearner(RBF(0.1)), 10**13, n_runs=2, n_threads=2)


def test_a_target_may_work_in_place():
    def errors(target):
        return mf.simulate(mf.Problem(CHAIN, target), mf.KernelLearner(RBF(1)), 99, rng=0).error_k

    assert_array_equal(errors(lambda x: np.square(x, out=x)), errors(np.square))


def used_learner():
    learner = mf.KernelLearner(RBF(1))
    learner.learn_one(0.5, 1.0)
    return learner


@pytest.mark.parametrize(
    ("problem", "learner", "options", "message"),
    [
        (PROBLEM, used_learner(), {}, "has seen 1 samples"),
        (PROBLEM, mf.KernelLearner(RBF([1, 2])), {}, "dimension 2"),
        (PROBLEM, mf.KernelLearner(RBF(1), domain=(0, 0.9)), {}, "beyond the learner's domain"),
        (mf.Problem(NORMAL_CHAIN, sine), mf.KernelLearner(Polynomial(2)), {}, "so is the chain"),
        (PROBLEM, mf.KernelLearner(RBF(1), method="direct"), {"t": 1e9}, "days"),
        (PROBLEM, mf.KernelLearner(Matern(1, 0.5)), {"t": 1e13}, "GB"),
        (PROBLEM, mf.KernelLearner(RBF(1)), {"n_runs": 1e13}, "GB"),
        (PROBLEM, mf.KernelLearner(RBF(1)), {"t": 0}, "t must be at least 1"),
        (PROBLEM, mf.KernelLearner(RBF(1)), {"t": [10, 2.5]}, "whole number"),
        (PROBLEM, mf.KernelLearner(RBF(1)), {"t": []}, "at least one"),
        (PROBLEM, mf.KernelLearner(RBF(1)), {"n_runs": 0}, "n_runs"),
    ],
)
def test_bad_requests_name_their_cause(problem, learner, options, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        mf.simulate(problem, learner, **{"t": 10} | options)
