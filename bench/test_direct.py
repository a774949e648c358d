"""The direct engine against compiled quadratic loops, on two threads, and a sample at a time."""

import numpy as np
import peers
import pytest

import mixfast as mf
from mixfast.kernels import RBF, Matern


def direct(x, y, length, n_threads=1):
    return mf.KernelLearner(RBF(length), method="direct", n_threads=n_threads).update(x, y)


@pytest.mark.parametrize(
    ("dim", "length", "over_numba"),
    [(1, 0.1, 7), pytest.param(8, 1.0, 5, marks=pytest.mark.published)],
)
def test_against_compiled_loops(race, report, publish, dim, length, over_numba):
    x, y = peers.sample(30_000, dim)
    loops = {"mixfast": direct, "numba": peers.make_numba_loop(dim), "jax": peers.make_jax_scan()}
    # This also compiles the peers.
    ours, *theirs = (loop(x, y, length) for loop in loops.values())
    np.testing.assert_allclose(theirs, [ours, ours], rtol=0, atol=1e-12)

    best = race(3, **{name: lambda f=loop: f(x, y, length) for name, loop in loops.items()})
    per_pair = {name: 2e9 * seconds / len(y) ** 2 for name, seconds in best.items()}
    for peer, target in (("numba", over_numba), ("jax", 3)):
        report(
            f"direct, RBF, d = {dim}, t = 3e4, over {peer}",
            best[peer] / best["mixfast"],
            at_least=target,
            detail=f"{per_pair['mixfast']:.2f} and {per_pair[peer]:.2f} ns a pair",
        )
    gains = {"numba": best["numba"] / best["mixfast"], "JAX": best["jax"] / best["mixfast"]}
    work = f"The quadratic loop (direct engine), RBF({length:g}) in {dim} dimensions"
    publish("learning", work, per_pair["mixfast"] / 1e9, "kernel value", gains, headline=True)


@pytest.mark.parametrize("dim", [1, 2])
def test_any_nu(race, report, dim):
    x, y = peers.sample(20_000, dim)

    def run(nu):
        return mf.KernelLearner(Matern(0.2, nu), method="direct", n_threads=1).update(x, y)

    best = race(3, table=lambda: run(0.8), formula=lambda: run(1.5))
    report(
        f"direct, Matern, d = {dim}, time for nu = 0.8 over nu = 1.5",
        best["table"] / best["formula"],
        at_most=2.2,
    )


@pytest.mark.parametrize(("dim", "length"), [(1, 0.1), (8, 1.0)])
def test_two_threads(race, report, dim, length):
    x, y = peers.sample(100_000, dim)
    best = race(3, one=lambda: direct(x, y, length), two=lambda: direct(x, y, length, 2))
    report(
        f"direct, RBF, d = {dim}, t = 1e5, two threads over one",
        best["one"] / best["two"],
        at_least=1.7,
        detail=f"{best['two']:.2f} and {best['one']:.2f} s",
    )


@pytest.mark.parametrize("dim", [pytest.param(1, marks=pytest.mark.published), 8])
def test_learn_one(race, report, publish, dim):
    n_models, n_calls = 400, 20
    point = 0.3 if dim == 1 else np.full(dim, 0.3)
    small = np.ones(4)
    fresh = [mf.KernelLearner(RBF(1)) for _ in range(5 * n_models)]
    for learner in fresh:
        learner.learn_one(point, 1.0)

    def steps():
        for _ in range(n_models):
            learner = fresh.pop()
            for _ in range(n_calls):
                learner.learn_one(point, 1.0)

    def additions():
        for _ in range(n_models):
            for _ in range(n_calls):
                np.add(small, small)

    best = race(5, mixfast=steps, numpy=additions)
    report(
        f"learn_one, d = {dim}, time over a small NumPy call",
        best["mixfast"] / best["numpy"],
        at_most=3,
        detail=f"{1e9 * best['mixfast'] / (n_models * n_calls):.0f} ns",
    )
    seconds = best["mixfast"] / (n_models * n_calls)
    publish("learning", "`learn_one` from Python, on a learner with few terms", seconds, "call")
