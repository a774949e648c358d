"""Linear descent against a numba loop, and `KernelRLS` against a batch fit and against itself."""

import numpy as np
import peers
import pytest
from sklearn.kernel_ridge import KernelRidge

import mixfast as mf
from mixfast import hilbert
from mixfast.kernels import RBF, Linear


@pytest.mark.parametrize("dim", [10, 100])
def test_linear_descent(dim, race, report):
    """Rows that exceed the cache are read twice by mixfast, which checks them first."""
    (x, y), loop, eta = peers.sample(10**5, dim), peers.make_numba_linear(), peers.LAM + dim
    calls = {
        "Linear": lambda: mf.KernelLearner(Linear(), domain=(0, 1)).update(x, y),
        "least_squares": lambda: hilbert.least_squares(x, y, lam=peers.LAM, eta=eta),
    }
    for call, expected in zip(calls.values(), loop(x, y, eta), strict=True):
        np.testing.assert_allclose(call(), expected, rtol=0, atol=1e-12)
    best = race(numba=lambda: loop(x, y, eta), **calls)
    for name in calls:
        ratio = best["numba"] / best[name]
        report(f"{name} in {dim} dimensions, over numba", ratio, at_least=1)


@pytest.mark.parametrize("p", [0, 0.75])
@pytest.mark.parametrize("dim", [1, 2, 5, 10, 30, 100])
def test_linear_stochastic_approximation(dim, p, race, report):
    rng, loop = np.random.default_rng(0), peers.make_numba_approximation()
    A, B = np.eye(dim) + rng.normal(size=(10, dim, dim)) / dim, rng.normal(size=(10, dim))
    states = rng.integers(10, size=10**8 // (100 + dim**2))
    calls = {
        "numba": lambda: loop(A, B, states, 0.1, p),
        "mixfast": lambda: hilbert.descend(A, B, states, gamma=mf.Power(0.1, p), average=True),
    }
    np.testing.assert_allclose(calls["mixfast"](), calls["numba"](), rtol=0, atol=1e-10)
    best = race(**calls)
    work = f"descend in {dim} dimensions, {'falling' if p else 'constant'} steps, over numba"
    report(work, best["numba"] / best["mixfast"], at_least=1)


def test_exact_rls(race, report):
    x, y = peers.sample(3000, 4)
    best = race(
        3,
        mixfast=lambda: mf.KernelRLS(RBF(0.3), budget=None).update(x, y),
        batch=lambda: KernelRidge(0.01, kernel="rbf", gamma=0.5 / 0.3**2).fit(x, y),
    )
    ratio = best["mixfast"] / best["batch"]
    report("KernelRLS without a budget, time over KernelRidge's", ratio, at_most=2)


def test_forgetting(race, report):
    x, y = peers.sample(20_000, 4)
    best = race(
        3,
        forgetting=lambda: mf.KernelRLS(RBF(0.3), forget=0.99).update(x, y),
        plain=lambda: mf.KernelRLS(RBF(0.3)).update(x, y),
    )
    ratio = best["forgetting"] / best["plain"]
    report("KernelRLS with forget=0.99, time over that with 1", ratio, at_most=2)
