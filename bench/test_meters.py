"""What measuring errors and solving for f_lambda add to a study, on one thread.

The peer is a loop that draws as many samples and learns them, and measures nothing.
"""

import jobs
import numpy as np
import pytest

from mixfast.kernels import RBF, Matern, PeriodicSpline

# The problem, the kernel, the runs of 1000 steps, and the goal. With five chains, each run takes
# 75 million values of the kernel to be measured, and half a million to be learnt.
STUDIES = {
    "an autoregression": (jobs.autoregression, RBF(0.5), 40, 5),
    "Matern": (jobs.problem, Matern(0.1), 100, 5),
    "a spline": (jobs.problem, PeriodicSpline(2), 100, 5),
    "two chains": (lambda: jobs.on_chains(2), RBF(0.2), 100, 1),
    "five chains": (lambda: jobs.on_chains(5), RBF(1), 10, None),
}


def learn(problem, learners, t):
    rng = np.random.default_rng(0)
    chains = problem.chain if isinstance(problem.chain, list | tuple) else [problem.chain]
    for learner in learners:
        x = np.column_stack([each.sample(t, rng=rng) for each in chains])
        learner.update(x, np.sin(2 * np.pi * x.mean(axis=1)) + rng.uniform(-0.3, 0.3, t))


@pytest.mark.parametrize("name", STUDIES)
def test_short_runs(race, report, name):
    make, kernel, n_runs, goal = STUDIES[name]
    problem = make()
    options = {"domain": (0, 1)} if "chains" in name else {}
    best = race(
        3,
        simulate=lambda: jobs.simulate(1000, n_runs, problem, kernel),
        loop=lambda: learn(problem, (jobs.learner(kernel, **options) for _ in range(n_runs)), 1000),
    )
    detail = f"{best['simulate']:.2f} s for {n_runs} runs of 1,000"
    ratio = best["simulate"] / best["loop"]
    report(f"simulate, {name}, time over a bare loop's", ratio, at_most=goal, detail=detail)


def test_a_sweep(race, report):
    t, kernel, (lams, thetas) = 10_000, Matern(0.1), jobs.axes(8).values()
    runs = [{"lam": lam, "theta": theta} for lam in lams for theta in np.repeat(thetas, 4)]
    best = race(
        3,
        sweep=lambda: jobs.sweep(t, kernel),
        loop=lambda: learn(jobs.problem(), (jobs.learner(kernel, **each) for each in runs), t),
    )
    detail = f"{best['sweep']:.2f} s for 64 cases, each 4 runs of {t:,}"
    ratio = best["sweep"] / best["loop"]
    report("sweep, Matern, time over a bare loop's", ratio, at_most=2.8, detail=detail)


@pytest.mark.parametrize(("dim", "kernel"), [(2, Matern(0.2)), (5, RBF(1))], ids=repr)
def test_set_up(race, report, dim, kernel):
    problem, x = jobs.on_chains(dim), np.random.default_rng(0).random((2000, dim))

    def dense():
        np.linalg.solve(kernel(x) + np.eye(len(x)), x[:, 0])

    best = race(3, simulate=lambda: jobs.simulate(100, 1, problem, kernel), dense=dense)
    report(
        f"simulate to t = 100, {kernel!r} on {dim} chains, time over a dense solve on 2,000 points",
        best["simulate"] / best["dense"],
        at_most=1.5,
        detail=f"{best['simulate']:.2f} s",
    )
