import tracemalloc

import numpy as np
import peers

import mixfast as mf
from mixfast.kernels import RBF

# The peer's time per step does not depend on t, so it gets a shorter run.
PEER_STEPS = 200_000
CHECKED_STEPS = 30_000


def learner(length, method="spectral"):
    return mf.KernelLearner(RBF(length), domain=(0, 1), method=method, n_threads=1)


def deviations(x, y, length, n_components):
    """How far the spectral engine and the peer are from the direct engine, relative to max|y|."""
    x, y, probes = x[:CHECKED_STEPS], y[:CHECKED_STEPS], x[-2000:]
    exact, ours = learner(length, "direct"), learner(length)
    exact.update(x, y)
    ours.update(x, y)
    predictors = ours.predict, peers.nystroem_sgd(x, y, length, n_components)
    return [np.abs(f(probes) - exact.predict(probes)).max() / np.abs(y).max() for f in predictors]


def compare(race, report, work, x, y, length, n_components, target):
    ours, theirs = deviations(x, y, length, n_components)
    assert ours < theirs
    best = race(
        mixfast=lambda: learner(length).update(x, y),
        peer=lambda: peers.nystroem_sgd(x[:PEER_STEPS], y[:PEER_STEPS], length, n_components),
    )
    step, peer_step = 1e9 * best["mixfast"] / len(y), 1e9 * best["peer"] / PEER_STEPS
    report(
        f"spectral, {work}, over Nystroem({n_components}) + SGD",
        peer_step / step,
        at_least=target,
        detail=f"{step:.1f} and {peer_step:,.0f} ns a step; deviations {ours:.0e} and {theirs:.0e}",
    )


def test_one_dimension(race, report):
    compare(race, report, "RBF(0.1), d = 1, t = 1e7", *peers.sample(10**7), 0.1, 100, 150)


def test_two_dimensions(race, report):
    x, y = peers.sample(10**6, 2)
    enough = next(n for n in range(100, 2001, 50) if deviations(x, y, 0.2, n)[1] <= 1e-8)
    compare(race, report, "RBF(0.2), d = 2, t = 1e6", x, y, 0.2, enough, 20)


def test_ten_times_the_steps(race, report):
    x, y = peers.sample(10**6)

    def stream(chunks):
        f = learner(0.1)
        for _ in range(chunks):
            f.update(x, y)

    def peak(chunks):
        tracemalloc.start()
        stream(chunks)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    # Ten short runs, so that both sides are equally exposed to a busy machine.
    best = race(short=lambda: [stream(10) for _ in range(10)], long=lambda: stream(100))
    report("spectral, t = 1e8 over 1e7, time", 10 * best["long"] / best["short"], at_most=11)
    report("spectral, t = 1e8 over 1e7, memory", peak(100) / peak(10), at_most=1.01)
