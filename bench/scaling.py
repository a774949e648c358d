"""Draw time against t for each engine and peer: python bench/scaling.py docs/scaling.png"""

import sys
import time

import conftest  # noqa: F401 (gives the peers one thread)
import numpy as np
import peers
from matplotlib.figure import Figure

import mixfast as mf
from mixfast.kernels import RBF, Matern

LONGEST_RUN = 2.0
X, Y = peers.sample(10**7)


def engine(kernel, method):
    def run(n):
        learner = mf.KernelLearner(kernel, domain=(0, 1), method=method, n_threads=1)
        for done in range(0, n, len(Y)):
            learner.update(X[: n - done], Y[: n - done])

    return run


def peer(loop, *arguments):
    return lambda n: loop(X[:n], Y[:n], 0.1, *arguments)


def timings(run):
    for n in np.rint(np.logspace(3, 9, 13)).astype(int).tolist():
        # The first run of a size also compiles JAX's scan for it.
        best = np.inf
        for _ in range(2):
            start = time.perf_counter()
            run(n)
            best = min(best, time.perf_counter() - start)
        yield n, best
        # An engine that is fast enough to go past len(Y) repeats the data.
        if best > LONGEST_RUN or (n == len(Y) and best > 1):
            return


def main(path):
    rivals = {
        "NumPy loop": (peer(peers.numpy_loop), "#999999", "--"),
        "numba loop": (peer(peers.make_numba_loop(1)), "#CC79A7", "--"),
        "JAX scan": (peer(peers.make_jax_scan()), "#E69F00", "--"),
        "Nystroem + SGD (approximate)": (peer(peers.nystroem_sgd, 100), "#000000", "--"),
        "mixfast, direct": (engine(RBF(0.1), "direct"), "#D55E00", "-"),
        "mixfast, tree (Matern 1.5)": (engine(Matern(0.1, 1.5), "tree"), "#009E73", "-"),
        "mixfast, tiled": (engine(RBF(0.1), "tiled"), "#56B4E9", "-"),
        "mixfast, spectral": (engine(RBF(0.1), "spectral"), "#0072B2", "-"),
    }
    figure = Figure(figsize=(9, 4.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, (run, colour, style) in rivals.items():
        axes.loglog(*zip(*timings(run), strict=True), style, color=colour, marker=".", label=name)
    axes.set(xlabel="steps t", ylabel="seconds, one thread", title="RBF(0.1) on [0, 1]")
    axes.grid(alpha=0.25)
    figure.legend(frameon=False, loc="outside right center")
    figure.savefig(path)


if __name__ == "__main__":
    main(sys.argv[1])
