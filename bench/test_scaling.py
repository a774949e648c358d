"""The manual's plot of time against t, for each engine and peer."""

import time

import numpy as np
import peers
import pytest
from matplotlib.figure import Figure
from timing_tables import ROOT

import mixfast as mf
from mixfast.kernels import RBF, Matern

# A curve ends with its first run of over this many seconds.
LONGEST_RUN = 0.2


def engine(kernel, method):
    options = {"domain": (0, 1), "method": method, "n_threads": 1}
    return lambda x, y: mf.KernelLearner(kernel, **options).update(x, y)


def peer(loop):
    return lambda x, y: loop(x, y, 0.1)


def timings(run, x, y):
    for n in np.rint(np.logspace(3, 7, 9)).astype(int).tolist():
        # The first run of a size also compiles JAX's scan for it.
        best = np.inf
        for _ in range(2):
            start = time.perf_counter()
            run(x[:n], y[:n])
            best = min(best, time.perf_counter() - start)
        yield n, best
        if best > LONGEST_RUN:
            return


@pytest.mark.published
def test_time_against_t(pytestconfig):
    x, y = peers.sample(10**7)
    rivals = {
        "NumPy loop": (peer(peers.numpy_loop), "#999999", "--"),
        "numba loop": (peer(peers.make_numba_loop(1)), "#CC79A7", "--"),
        "JAX scan": (peer(peers.make_jax_scan()), "#E69F00", "--"),
        "mixfast, direct": (engine(RBF(0.1), "direct"), "#D55E00", "-"),
        "mixfast, tree (Matern 1.5)": (engine(Matern(0.1, 1.5), "tree"), "#009E73", "-"),
        "mixfast, tiled": (engine(RBF(0.1), "tiled"), "#56B4E9", "-"),
        "mixfast, spectral": (engine(RBF(0.1), "spectral"), "#0072B2", "-"),
    }
    figure = Figure(figsize=(9, 4.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, (run, colour, style) in rivals.items():
        t, seconds = zip(*timings(run, x, y), strict=True)
        axes.loglog(t, seconds, style, color=colour, marker=".", label=name)
    axes.set(xlabel="steps t", ylabel="seconds, one thread", title="RBF(0.1) on [0, 1]")
    axes.grid(alpha=0.25)
    figure.legend(frameon=False, loc="outside right center")
    if pytestconfig.option.publish:
        figure.savefig(ROOT / "docs/figures/scaling.png")
