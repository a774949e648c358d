"""What `make bench-check` times. Run as a script, it times each workload named on its input.

Only the public API is used, so that any revision can be measured. A workload takes some tens of
milliseconds: short enough that both builds see the same load on a busy machine. Those in LONG take
seconds.
"""

import sys
import time
import warnings

import numpy as np

import mixfast as mf
from mixfast import copulas, kernels


def learning(kernel, n, dim=1, **options):
    rng = np.random.default_rng(0)
    x, y = rng.random((n, dim)), rng.normal(size=n)
    return lambda: mf.KernelLearner(kernel, domain=(0, 1), n_threads=1, **options).update(x, y)


def roaming(kernel, n, dim, draw):
    rng = np.random.default_rng(0)
    x, y = draw(rng, (n, dim)), rng.normal(size=n)
    return lambda: mf.KernelLearner(kernel, n_threads=1).update(x, y)


def heavy_tails(rng, shape):
    return rng.standard_t(3, shape)


def random_walk(rng, shape):
    return rng.normal(size=shape).cumsum(axis=0)


def one_at_a_time():
    learner = mf.KernelLearner(kernels.RBF(0.1), domain=(0, 1))
    points = np.random.default_rng(0).random(30_000).tolist()
    return lambda: [learner.learn_one(x, x) for x in points]


def repeated(work):
    return lambda: [work() for _ in range(50)]


def sampling(chain, n):
    if isinstance(chain, copulas.Copula):
        chain = mf.CopulaChain(chain)
    return lambda: chain.sample(n, rng=0, n_threads=1)


def simulating(target, t, n_runs=1):
    problem = mf.Problem(mf.CopulaChain(copulas.Frank(5)), target, noise=0.3)
    learner = mf.KernelLearner(kernels.RBF(0.1), n_threads=1)
    return lambda: mf.simulate(problem, learner, t, n_runs=n_runs, rng=0)


def sine():
    """Release 0.1.0 had it only on the command line, where it was this function."""
    return mf.targets.sine if hasattr(mf, "targets") else lambda x: np.sin(2 * np.pi * x)


def coefficients(copula, lags):
    beta = mf.mixing.beta
    return lambda: beta(copula, lags)


def forecasting():
    p, y = mf.Forecaster, np.random.default_rng(0).normal(size=3000).cumsum()
    return lambda: p().update(y)


THIRDS = np.full((3, 3), 1 / 3)
WORKLOADS = {
    "direct, d = 1": lambda: learning(kernels.RBF(0.1), 8000, method="direct"),
    "direct, d = 8": lambda: learning(kernels.RBF(1), 6000, 8),
    "budget": lambda: learning(kernels.RBF(1), 3000, 8, budget=100),
    "budget, d = 12": lambda: learning(kernels.RBF(1), 4000, 12, budget=200),
    "spectral, d = 1": lambda: learning(kernels.RBF(0.1), 10**6),
    "spectral, d = 2": lambda: learning(kernels.RBF(0.2), 10**5, 2),
    "spectral, d = 3": lambda: learning(kernels.RBF(0.2), 2 * 10**4, 3),
    "windows, d = 2": lambda: learning(kernels.RBF(0.02), 5 * 10**4, 2),
    "spectral, d = 4": lambda: learning(kernels.RBF(0.5), 2 * 10**4, 4),
    "spectral, d = 8": lambda: learning(kernels.RBF(2), 2 * 10**4, 8),
    "short run, d = 2": lambda: repeated(learning(kernels.RBF(0.2), 100, 2)),
    "short run, d = 8": lambda: repeated(learning(kernels.RBF(2), 100, 8)),
    "short run, tiled": lambda: repeated(roaming(kernels.RBF(0.5), 100, 2, heavy_tails)),
    "tiled, d = 1": lambda: roaming(kernels.RBF(0.5), 3 * 10**4, 1, heavy_tails),
    "tiled, d = 2": lambda: roaming(kernels.RBF(0.5), 2 * 10**4, 2, heavy_tails),
    "tiled, walk": lambda: roaming(kernels.RBF(0.2), 2 * 10**4, 2, random_walk),
    "tree": lambda: learning(kernels.Matern(0.1), 10**5),
    "tree, merged": lambda: learning(kernels.Matern(0.1, 2.5), 3 * 10**5),
    "Forecaster": forecasting,
    "learn_one": one_at_a_time,
    "Independence": lambda: sampling(copulas.Independence(), 3 * 10**6),
    "Gaussian": lambda: sampling(copulas.Gaussian(0.7), 10**6),
    "StudentT": lambda: sampling(copulas.StudentT(0.7, 4), 3 * 10**5),
    "Clayton": lambda: sampling(copulas.Clayton(2), 2 * 10**6),
    "Gumbel": lambda: sampling(copulas.Gumbel(2), 3 * 10**5),
    "Frank": lambda: sampling(copulas.Frank(5), 2 * 10**6),
    "Joe": lambda: sampling(copulas.Joe(2), 5 * 10**4),
    "AliMikhailHaq": lambda: sampling(copulas.AliMikhailHaq(0.7), 6 * 10**5),
    "FGM": lambda: sampling(copulas.FGM(0.7), 6 * 10**5),
    "Plackett": lambda: sampling(copulas.Plackett(9), 5 * 10**5),
    "Frechet": lambda: sampling(copulas.Frechet(0.4, 0.2), 10**6),
    "MarshallOlkin": lambda: sampling(copulas.MarshallOlkin(0.3, 0.6), 3 * 10**5),
    "Checkerboard": lambda: sampling(copulas.Checkerboard(THIRDS), 6 * 10**5),
    "Mixture": lambda: sampling(
        copulas.Mixture([copulas.Frank(5), copulas.Clayton(2).rotate(90)], [0.5, 0.5]), 2 * 10**5
    ),
    "FiniteChain": lambda: sampling(mf.FiniteChain(THIRDS), 3 * 10**6),
    "simulate": lambda: simulating(np.square, 10**6),
    "simulate, sine": lambda: simulating(sine(), 10**6),
    "simulate, short": lambda: simulating(sine(), 1000, 100),
    "mixing.beta": lambda: coefficients(copulas.Clayton(2), range(1, 11)),
}
LONG = {
    "Matern 1.5, 1e7": lambda: learning(kernels.Matern(0.1, 1.5), 10**7),
    "Matern 2.5, 1e7": lambda: learning(kernels.Matern(0.1, 2.5), 10**7),
    "16 runs of 1e6": lambda: simulating(sine(), 10**6, 16),
    "1000 runs of 1000": lambda: simulating(sine(), 1000, 1000),
    "beta, Frank(20)": lambda: coefficients(copulas.Frank(20), range(1, 101)),
    "beta, Clayton(10)": lambda: coefficients(copulas.Clayton(10), range(1, 101)),
    "beta, Clayton(-0.5)": lambda: coefficients(copulas.Clayton(-0.5), range(1, 101)),
}


def serve():
    # An older revision may warn that it is slow.
    warnings.simplefilter("ignore", RuntimeWarning)
    workloads = LONG if "--long" in sys.argv else WORKLOADS
    print(mf.__file__, *workloads, sep="\t", flush=True)
    ready = {}
    for name in map(str.strip, sys.stdin):
        if name not in ready:
            try:
                ready[name] = workloads[name]()
            except AttributeError:
                print("nan", flush=True)  # This revision does not have it yet.
                continue
            ready[name]()
        start = time.thread_time()
        ready[name]()
        print(time.thread_time() - start, flush=True)


if __name__ == "__main__":
    serve()
