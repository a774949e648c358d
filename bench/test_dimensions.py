"""RBF on the unit cube, in up to eight dimensions."""

import numpy as np
import peers
import pytest

import mixfast as mf
from mixfast.kernels import RBF

STEPS, CHECKED_STEPS = 10**6, 30_000
PUBLISHED = [
    pytest.param(dim, length, marks=pytest.mark.published)
    for dim, length in [(1, 0.1), (2, 0.2), (4, 0.5), (8, 2.0)]
]


@pytest.mark.parametrize(("dim", "length"), [*PUBLISHED, (3, 0.2), (5, 1.0), (6, 1.0)])
def test_against_the_direct_engine(race, report, publish, dim, length):
    x, y = peers.sample(STEPS, dim)

    def learnt(n, **options):
        learner = mf.KernelLearner(RBF(length), domain=(0, 1), n_threads=1, **options)
        learner.update(x[:n], y[:n])
        return learner

    exact = learnt(CHECKED_STEPS, method="direct", tol=0).predict(probes := x[-2000:])

    def deviation(predict):
        return np.abs(predict(probes) - exact).max() / np.abs(y).max()

    fine, coarse = (
        deviation(learnt(CHECKED_STEPS, method="spectral", tol=tol).predict)
        for tol in (1e-12, 1e-6)
    )
    assert fine < 1e-10
    best = race(
        2,
        fine=lambda: learnt(STEPS),
        coarse=lambda: learnt(STEPS, tol=1e-6),
        direct=lambda: learnt(CHECKED_STEPS, method="direct"),
    )
    work = f"RBF({length}), d = {dim}, t = 1e6"
    over_direct = best["direct"] * (STEPS / CHECKED_STEPS) ** 2 / best["fine"]
    report(
        f"{work}, over direct (extrapolated)",
        over_direct,
        at_least=100,
        detail=f"{1e9 * best['fine'] / STEPS:,.0f} ns a step; deviation {fine:.0e}",
    )
    report(
        f"{work}, tol = 1e-6, over the default tol",
        best["fine"] / best["coarse"],
        detail=f"{1e9 * best['coarse'] / STEPS:,.0f} ns; deviation {coarse:.0e}",
    )
    work = f"RBF({length:g}) in {dim} dimension{'s' * (dim > 1)}"
    gain = {"the quadratic loop": over_direct}
    publish("learning", work, best["fine"] / STEPS, "step", gain, headline=dim in (1, 8))
    publish("learning", f"{work}, `tol=1e-6`", best["coarse"] / STEPS, "step")
