"""The multipole tree against the direct engine, and RBF without a domain against one with."""

import jobs
import numpy as np
import peers
import pytest

import mixfast as mf
from mixfast.kernels import RBF, Matern, Sobolev

STEPS, DIRECT_STEPS = 10**6, 20_000


def wendland(x, y):
    r = np.abs(x - y.T) / 0.3
    return np.maximum(1 - r, 0) ** 4 * (4 * r + 1)


def exponential(x, y):
    return np.exp(-5 * np.sqrt(sum((a[:, None] - b) ** 2 for a, b in zip(x.T, y.T, strict=True))))


def learning(kernel, x, y, **options):
    return lambda: mf.KernelLearner(kernel, n_threads=1, **options).update(x, y)


def published(*values):
    return pytest.param(*values, marks=pytest.mark.published, id=values[0])


@pytest.mark.parametrize(
    ("work", "kernel", "dim", "goal"),
    [
        published("Matern(0.2, 0.8) in 1 dimension", Matern(0.2, 0.8), 1, 300),
        published("A Brownian bridge in NumPy, in 1 dimension", jobs.bridge, 1, 300),
        published("Matern(0.2, 1.5) in 2 dimensions", Matern(0.2, 1.5), 2, 50),
        published("Sobolev in 2 dimensions", Sobolev(), 2, 50),
        ("Wendland's kernel in NumPy, in 1 dimension", wendland, 1, 300),
        ("Matern(0.2, 0.5) in 2 dimensions", Matern(0.2, 0.5), 2, 50),
        ("exp(-5 r) in NumPy, in 2 dimensions", exponential, 2, 50),
    ],
)
def test_a_kernel_with_kinks(race, report, publish, work, kernel, dim, goal):
    x, y = np.random.default_rng(0).random((STEPS, dim)), peers.sample(STEPS)[1]
    runs = {
        "direct": learning(
            kernel, x[:DIRECT_STEPS], y[:DIRECT_STEPS], domain=(0, 1), method="direct"
        ),
        "short": learning(kernel, x[: STEPS // 10], y[: STEPS // 10], domain=(0, 1)),
        "long": learning(kernel, x, y, domain=(0, 1)),
    }
    np.testing.assert_allclose(runs["short"]()[:DIRECT_STEPS], runs["direct"](), rtol=0, atol=1e-12)
    best = race(1, **runs)
    gain = best["direct"] * (STEPS / DIRECT_STEPS) ** 2 / best["long"]
    report(
        f"{work}, over direct (extrapolated)", gain, at_least=goal, detail=f"{best['long']:.1f} s"
    )
    report(f"{work}, time for ten times the steps", best["long"] / best["short"], at_most=20)
    gains, is_headline = {"the quadratic loop": gain}, work.startswith("Matern(0.2, 1.5)")
    publish("learning", work, best["long"] / STEPS, "step", gains, headline=is_headline)


@pytest.mark.parametrize(
    ("work", "length", "dim", "law"),
    [
        published("RBF(1.7) in 3 dimensions, normal inputs, no `domain`", 1.7, 3, "normal"),
        ("RBF(1) in 3 dimensions, no domain", 1, 3, "uniform"),
        ("RBF(2) in 4 dimensions, normal inputs, no domain", 2, 4, "normal"),
        ("RBF(2) in 8 dimensions, no domain", 2, 8, "uniform"),
    ],
)
def test_rbf_without_a_domain(race, report, publish, work, length, dim, law):
    x, y = getattr(np.random.default_rng(0), law)(size=(STEPS, dim)), peers.sample(STEPS)[1]
    tightest = x.min(axis=0), x.max(axis=0)
    best = race(
        2, free=learning(RBF(length), x, y), boxed=learning(RBF(length), x, y, domain=tightest)
    )
    ratio, detail = best["free"] / best["boxed"], f"{best['free']:.2f} s"
    report(f"{work}, time over that with the tightest one", ratio, at_most=3, detail=detail)
    publish("learning", work, best["free"] / STEPS, "step")
