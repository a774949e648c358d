"""The spectral engine in one dimension, as t grows."""

import tracemalloc

import peers

import mixfast as mf
from mixfast.kernels import RBF


def learner():
    return mf.KernelLearner(RBF(0.1), domain=(0, 1), method="spectral", n_threads=1)


def test_ten_times_the_steps(race, report):
    x, y = peers.sample(10**6)

    def stream(chunks):
        f = learner()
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
