"""Other losses, weights, batches, outputs and temporal differences, against the plain step."""

import numpy as np
import pytest

import mixfast as mf
from mixfast.kernels import RBF, Linear, Matern

# A kernel, its dimension and domain, the steps, and whether its basis is fixed.
SET_UPS = {
    "RBF(0.1)": (RBF(0.1), 1, (0, 1), 500_000, True),
    "RBF(0.1), no domain": (RBF(0.1), 1, None, 500_000, False),
    "RBF(0.2) in 2 dimensions": (RBF(0.2), 2, (0, 1), 200_000, True),
    "Linear in 10 dimensions": (Linear(), 10, (0, 1), 300_000, True),
    "Matern(0.1)": (Matern(0.1), 1, None, 300_000, False),
}
LOSSES = [mf.losses.Huber(0.3), mf.losses.Pinball(0.9), mf.losses.Logistic(), mf.losses.Hinge()]


@pytest.mark.parametrize("name", SET_UPS)
def test_each_rule_against_the_plain_step(race, report, name):
    kernel, dim, domain, n, is_fixed = SET_UPS[name]
    rng = np.random.default_rng(0)
    path, others, weights = rng.random((n + 1, dim)), rng.random((n, dim)), rng.random(n)
    x, outputs = path[:-1], 1.0 * (rng.random((n, 8)) < path[:-1, :1])
    y = outputs[:, 0].copy()

    def learning(*samples, kind=mf.KernelLearner, **options):
        return lambda: kind(kernel, domain=domain, n_threads=1, **options).update(x, *samples)

    rules = {repr(loss): (learning(y, loss=loss), 1.5) for loss in LOSSES} | {
        "weights": (learning(y, weights), 1.5),
        "batches of 10": (learning(y, batch=10), None),
        "eight outputs": (learning(outputs), 3 if is_fixed else None),
        "TD along a path": (learning(y, path[1:], kind=mf.KernelTD, discount=0.9), 2),
        "TD on unrelated pairs": (learning(y, others, kind=mf.KernelTD, discount=0.9), 2),
    }
    best = race(7, plain=learning(y), **{rule: call for rule, (call, _) in rules.items()})
    for rule, (_, most) in rules.items():
        detail = f"{1e9 * best[rule] / n:.0f} ns a sample, against {1e9 * best['plain'] / n:.0f}"
        report(f"{name}, {rule}", best[rule] / best["plain"], at_most=most, detail=detail)


@pytest.mark.parametrize("n_cases", [1, 16])
def test_each_rule_in_lanes_against_the_plain_step(race, report, n_cases):
    chain, t = mf.CopulaChain(mf.copulas.Frank(5)), 10**6 // n_cases
    problem = mf.Problem(chain, lambda x: 1.0 * (x > 0.5))

    def sweeping(**options):
        def case(lam):
            return problem, mf.KernelLearner(RBF(0.1), lam=mf.Power(lam, 0.1), **options)

        grid = {"lam": np.geomspace(1e-3, 0.1, n_cases).tolist()}
        return lambda: mf.sweep(case, [t], grid=grid, n_runs=16, rng=0, n_threads=1)

    rules = {repr(loss): sweeping(loss=loss) for loss in LOSSES} | {"batches": sweeping(batch=4)}
    best = race(3, plain=sweeping(), **rules)
    for rule in rules:
        most = None if rule == "batches" else 1.5
        report(f"{n_cases} x 16 runs in lanes, {rule}", best[rule] / best["plain"], at_most=most)
