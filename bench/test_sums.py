"""Sums of kernels against their parts, and inputs that repeat against a tenth of the steps."""

import numpy as np
import pytest

import mixfast as mf
from mixfast.kernels import RBF, Constant, Custom, Features, Linear, Matern, PeriodicSpline

STEPS = 10**6


def cauchy(X, Y):
    return 1 / (1 + (((X[:, None] - Y) / 0.3) ** 2).sum(axis=2))


def quadratic(x):
    return np.hstack([x, x * x])


SUMS = {
    "RBF + Matern": (RBF(0.1), Matern(0.2), (0, 1)),
    "RBF + Matern, no domain": (RBF(0.1), Matern(0.2), None),
    "1 + PeriodicSpline": (Constant(), PeriodicSpline(1), (0, 1)),
    "Linear + Matern": (Linear(), Matern(0.2), (0, 1)),
    "Matern + PeriodicSpline": (Matern(0.2), PeriodicSpline(1), (0, 1)),
    "Features + RBF": (Features(quadratic), RBF(0.1), (0, 1)),
    "RBF + a user's": (RBF(0.1), Custom(cauchy), (0, 1)),
}


def learning(kernel, x, **options):
    y = np.sin(x.sum(axis=1))
    return lambda: mf.KernelLearner(kernel, n_threads=1, **options).update(x, y)


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_against_its_parts(race, report, name):
    first, second, domain = SUMS[name]
    x = np.random.default_rng(0).random((STEPS, 1))
    kernels = {"first": first, "second": second, "sum": first + second}
    best = race(3, **{key: learning(each, x, domain=domain) for key, each in kernels.items()})
    report(
        f"{name}, time over that of its parts",
        best["sum"] / (best["first"] + best["second"]),
        at_most=1.5,
        detail=f"{1e9 * best['sum'] / STEPS:.0f} ns a step",
    )


@pytest.mark.parametrize("n_states", [30, 1000])
@pytest.mark.parametrize("kernel", [Matern(1), cauchy], ids=["Matern", "a user's"])
def test_repeats_take_constant_time(race, report, request, kernel, n_states):
    rng = np.random.default_rng(0)
    x = rng.random((n_states, 6))[rng.integers(n_states, size=STEPS)]
    best = race(3, long=learning(kernel, x), short=learning(kernel, x[: STEPS // 10]))
    report(
        f"states in 6 dimensions, {request.node.callspec.id}, time for ten times the steps",
        best["long"] / best["short"],
        at_most=12,
        detail=f"{1e9 * best['long'] / STEPS:.0f} ns a step",
    )
