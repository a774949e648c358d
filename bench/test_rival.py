"""`simulate` and `sweep` against numba loops that are as accurate, on one thread.

mixfast's set-up is timed. numba's compilation is not, nor are the tables that either makes once in
a process.
"""

import itertools

import numpy as np
import pytest
import rival

import mixfast as mf

pytestmark = pytest.mark.published

LAMS, THETAS = np.logspace(-4, -1, 8), np.linspace(0.55, 0.95, 8)
GRID = list(itertools.product(LAMS, THETAS))


def learner(lam=0.01, theta=0.75, **options):
    return mf.KernelLearner(mf.kernels.RBF(rival.LENGTH), lam=lam, theta=theta, **options)


LEARNERS = {case: learner(*case) for case in GRID}


def with_mixfast(call, t, n_runs):
    """Returns the times at which the errors were measured."""
    chain = mf.CopulaChain(mf.copulas.Frank(rival.FRANK))
    problem = mf.Problem(chain, mf.targets.sine, noise=0.3)
    options = {"n_runs": n_runs, "rng": 0, "n_threads": 1}
    if call == "simulate":
        return mf.simulate(problem, learner(), t, **options).t
    return mf.sweep({case: (problem, f) for case, f in LEARNERS.items()}, t, **options)[GRID[0]].t


def with_numba(call, times, n_runs):
    if call == "simulate":
        return rival.simulate(times, n_runs)
    return rival.sweep(LAMS, THETAS, times, n_runs)


@pytest.mark.parametrize(
    ("call", "n_runs", "t", "goal"),
    [
        ("simulate", 64, 200_000, 5),
        ("simulate", 64, 10_000, 4),
        ("simulate", 64, 1000, 2),
        ("sweep", 8, 100_000, 3),
        ("sweep", 4, 10_000, 1.5),
    ],
)
def test_speed(race, report, publish, call, n_runs, t, goal):
    times = with_mixfast(call, t, n_runs)
    with_numba(call, times[:3], n_runs)  # This compiles it.
    best = race(
        5 if t > 10_000 else 20,
        mixfast=lambda: with_mixfast(call, t, n_runs),
        numba=lambda: with_numba(call, times, n_runs),
    )
    n_cases = len(GRID) if call == "sweep" else 1
    ours, theirs = (seconds / (n_cases * n_runs * t) for seconds in best.values())
    work = f"{f'{n_cases} cases, each ' * (n_cases > 1)}{n_runs} runs of {t:,} steps"
    detail = f"{1e9 * ours:.1f} and {1e9 * theirs:.1f} ns a step"
    report(f"{call}, {work}, over numba", theirs / ours, at_least=goal, detail=detail)
    gain = {"a vectorised numba loop": theirs / ours}
    publish("against_numba", f"`{call}`, {work}", ours, "step", gain, headline=True)


@pytest.mark.parametrize("call", ["simulate", "sweep"])
def test_both_give_the_exact_iterate_on_the_same_samples(monkeypatch, report, call):
    n_runs, blocks, draw = 2, [], rival.samples

    def recorded(*arguments):
        blocks.append(draw(*arguments))
        return blocks[-1]

    monkeypatch.setattr(rival, "samples", recorded)
    errors, iterates = with_numba(call, [10, 2000], n_runs)
    if call == "simulate":
        errors, iterates = errors[..., None], iterates.T[..., None]
    x, y = np.concatenate(blocks, axis=1)

    def learnt(run, case, **options):
        f = learner(*case, **options)
        f.update(x[:, run], y[:, run])
        return f.predict(rival.NODES)

    cases = GRID if call == "sweep" else [()]
    exact, ours = (
        np.array([[learnt(run, case, **options) for case in cases] for run in range(n_runs)]).mT
        for options in ({"method": "direct", "tol": 0}, {"method": "spectral", "domain": (0, 1)})
    )
    deviations = [np.abs(each - exact).max() for each in (ours, iterates)]
    assert max(deviations) < 1e-12 * np.abs(y).max()
    squares = (exact - mf.targets.sine(rival.NODES)[:, None]) ** 2
    np.testing.assert_allclose(errors[-1], np.sqrt(rival.WEIGHTS @ squares), rtol=0, atol=1e-12)
    detail = f"mixfast's is {deviations[0]:.0e}"
    report(f"{call} in numba, deviation from the iterate", deviations[1], unit="", detail=detail)


def test_the_rival_draws_the_same_chain():
    start, shape = np.array([0.1, 0.5, 0.9]), (100, 3)
    x, _ = rival.samples(shape[0], np.exp(-rival.FRANK * start), np.random.default_rng(0))
    levels = mf.copulas.Frank(rival.FRANK).h(np.vstack([start, x[:-1]]), x)
    np.testing.assert_allclose(levels, np.random.default_rng(0).random(shape), rtol=0, atol=1e-12)
