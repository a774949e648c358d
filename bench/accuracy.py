"""The accuracy studies of docs/validation.md: python bench/accuracy.py STUDY

STUDY is sweep, adaptive, small-lam, drift, budget, rls, solve, estimate or intervals.
"""

import ctypes
import itertools
import runpy
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import jobs
import numpy as np
from scipy.stats import norm

import mixfast as mf
from mixfast import copulas
from mixfast.kernels import RBF, Matern, Sobolev

HERE = Path(__file__).parent
MODERATE = [copulas.Gaussian(0.7), copulas.Clayton(2), copulas.Frank(5)]
STRONG = [copulas.Gaussian(0.95), copulas.Clayton(6), copulas.Gumbel(4), copulas.Frank(20)]


def jumpy_data(n, dim=1, seed=0):
    """A discontinuous target is the hardest case: the iterate's norm keeps growing."""
    rng = np.random.default_rng(seed)
    x = rng.random((n, dim))
    return x, np.sign(x.mean(axis=1) - 0.5) + rng.uniform(-0.3, 0.3, n)


def sweep():
    """The spectral engine's worst deviation from the direct one, over max|y|."""
    lengths = {1: [0.005, 0.02, 0.1, 0.5, 2, 10], 2: [0.005, 0.05, 0.2, 10], 3: [0.03, 0.3, 10]}
    lengths |= {5: [1, 10], 8: [2, 10]}
    tols = [1e-3, 1e-6, 1e-9, 1e-12]
    print("d", *tols, sep="\t")
    for dim, scales in lengths.items():
        x, y = jumpy_data(30_000, dim)
        worst = np.zeros(len(tols))
        for length, lam, theta in itertools.product(scales, [1e-3, 0.1], [0, 0.5, 0.75, 1]):
            options = {"lam": lam, "theta": theta, "domain": (0, 1)}
            exact = mf.KernelLearner(RBF(length), method="direct", tol=0, **options).update(x, y)
            for k, tol in enumerate(tols):
                learner = mf.KernelLearner(RBF(length), method="spectral", tol=tol, **options)
                worst[k] = max(worst[k], np.abs(learner.update(x, y) - exact).max() / 1.3)
        print(dim, *(f"{each:.0e}" for each in worst), sep="\t")


def adaptive():
    """The adaptive engine's worst deviation from the direct one, over max|y|, with each index."""
    cases = {
        "table": (jobs.rational_quadratic, 1, (0, 1)),
        "box": (RBF(1), 3, None),
        "Nystroem": (jobs.rational_quadratic, 2, (0, 1)),
        "multipole, 1": (Matern(0.2, 0.8), 1, None),
        "multipole, 2": (Matern(0.2, 0.5), 2, None),
    }
    tols = [1e-3, 1e-6, 1e-9, 1e-12]
    print("index", *tols, sep="\t")
    for name, (kernel, dim, domain) in cases.items():
        (x, y), worst = jumpy_data(40_000, dim), np.zeros(len(tols))
        for lam, theta in [(1e-3, 0), (1e-3, 0.5), (0.1, 0.75)]:
            options = {"lam": lam, "theta": theta, "domain": domain}
            exact = mf.KernelLearner(kernel, method="direct", tol=0, **options).update(x, y)
            for k, tol in enumerate(tols):
                learner = mf.KernelLearner(kernel, tol=tol, **options)
                worst[k] = max(worst[k], np.abs(learner.update(x, y) - exact).max() / 1.3)
        print(name, *(f"{each:.0e}" for each in worst), sep="\t")


def extended_precision_run(n, lam, theta, every):
    """At each multiple of `every` steps: t, and the deviations of f_t and of its mean."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "extended.so"
        command = ["cc", "-O2", "-shared", "-fPIC", HERE / "extended_precision.c", "-lm", "-o"]
        subprocess.run([*command, library], check=True)
        exact = ctypes.CDLL(library)
    array, double = np.ctypeslib.ndpointer(np.float64), ctypes.c_double
    exact.learn.argtypes = [array, array, ctypes.c_long, double, double]
    exact.predict.argtypes, exact.predict.restype = [double, ctypes.c_int], double
    probes = np.linspace(0, 1, 501)
    options = {"lam": lam, "theta": theta, "domain": (0, 1)}
    learners = [mf.KernelLearner(RBF(0.1), average=flag, **options) for flag in (False, True)]
    for block in range(n // every):
        x, y = jumpy_data(every, seed=block)
        exact.learn(x, y, every, lam, theta)
        gaps = []
        for f in learners:
            f.update(x, y)
            gaps.append(np.abs(f.predict(probes) - [exact.predict(p, f.average) for p in probes]))
        yield (block + 1) * every, *(gap.max() / 1.3 for gap in gaps)


def drift():
    """1e8 steps of the default schedule against long double."""
    for t, last, mean in extended_precision_run(10**8, 0.01, 0.75, 10**7):
        print(f"{t:.0e}\t{last:.1e}\t{mean:.1e} averaged")


def small_lam():
    """Constant steps against long double, after 1e5, 1e6 and 1e7 of them."""
    warnings.simplefilter("ignore", RuntimeWarning)
    for lam in (1e-3, 1e-4, 1e-5, 1e-6, 0):
        run = {t: last for t, last, _ in extended_precision_run(10**7, lam, 0, 10**5)}
        print(lam, *(f"{run[10**k]:.0e}" for k in (5, 6, 7)), sep="\t")


def budget():
    """The set-up of examples/el_nino.py under a budget."""
    path = HERE.parent / "examples/data/elnino_monthly.csv"
    series = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
    start = series[: len(series) // 4]
    windows = np.lib.stride_tricks.sliding_window_view((series - start.mean()) / start.std(), 25)
    x, y = windows[:, :-1], windows[:, -1]
    exact = mf.KernelLearner(RBF(10), lam=0, theta=0).update(x, y)
    print("budget\terror\tlargest deviation\tdiscarded")
    for cap in (10, 25, 50, 100, 200, 400, None):
        learner = mf.KernelLearner(RBF(10), lam=0, theta=0, budget=cap)
        predictions = learner.update(x, y)
        error = np.mean((predictions - y)[-366:] ** 2) / y[-366:].var()
        gap = np.abs(predictions - exact).max()
        print(f"{cap}\t{error:.4f}\t{gap:.2g}\t{learner.discarded:.2g}")


def rls(n=20_000, n_repeats=5):
    """KernelRLS on 100 centres: its error, and that of a batch fit on 100 of the inputs."""
    cases = [(RBF(0.1), 2), (Matern(0.5, 1.5), 2), (RBF(0.7), 5), (RBF(2), 12)]
    for kernel, dim in cases:
        rows = []
        for rng in map(np.random.default_rng, range(n_repeats)):
            x, at = rng.random((n, dim)), rng.random((2000, dim))
            truth, y = (np.sin(6 * each.sum(axis=1) / dim**0.5) for each in (at, x))
            y += 0.1 * rng.normal(size=n)
            g, centres = mf.KernelRLS(kernel), x[:100]
            g.update(x, y)
            cross = kernel(x, centres)
            batch = np.linalg.solve(cross.T @ cross + 0.01 * kernel(centres, centres), cross.T @ y)
            errors = g.predict(at) - truth, kernel(at, centres) @ batch - truth
            rows.append(np.sqrt(np.mean(np.square(errors), axis=1)))
        print(kernel, dim, *(f"{each:.3g}" for each in np.median(rows, axis=0)), sep="\t")


def solve():
    """The error estimate of problem.solve, for a sine target with lam = 0.01."""
    warnings.simplefilter("ignore", RuntimeWarning)
    chain = mf.CopulaChain(mf.copulas.Independence())
    for kernel in (RBF(0.2), Matern(0.2, 2.5), Matern(0.2, 1.5), Matern(0.2, 0.5), Sobolev()):
        problems = [
            mf.Problem([chain] * dim, lambda x: np.sin(2 * np.pi * x.mean(axis=1)))
            for dim in (1, 2, 3)
        ]
        print(kernel, *(f"{p.solve(kernel, 0.01).accuracy:.0e}" for p in problems), sep="\t")


def estimate(n=2000, n_series=200, lags=(1, 2, 5, 10)):
    """Bias, coverage of the 95% interval, and false alarms of mixing.estimate."""
    warnings.simplefilter("ignore", RuntimeWarning)
    for copula in [copulas.Independence(), *MODERATE, *STRONG]:
        truth = mf.mixing.beta(copula, lags)
        series = mf.CopulaChain(copula).sample(n, n_chains=n_series, rng=0)
        found = [mf.mixing.estimate(x, lags, rng=k) for k, x in enumerate(series)]
        bias = np.mean([each.beta for each in found], axis=0) - truth
        low, high = np.moveaxis([each.interval for each in found], 1, 0)
        covered = ((low <= truth) & (truth <= high)).mean(axis=0)
        warned = np.mean([bool(each.warnings) for each in found])
        print(copula, truth.round(3), bias.round(4), covered, warned, sep="\t", flush=True)


def intervals():
    """The forecaster's 95% interval over the true one: its width at step 6, and its score."""
    study = runpy.run_path(str(HERE.parent / "tests/forecasting/test_intervals.py"))
    level, score = study["LEVELS"].tolist().index(0.95), study["expected_score"]
    exact = norm.isf((1 - study["LEVELS"][:, None]) / 2)
    print("process", *study["LIMITS"], sep="\t")
    for name in study["PROCESSES"]:
        cells = []
        for low, high in study["standardised_ends"](name).values():
            width = np.median(((high - low) / (2 * exact))[:, level, 5])
            ratio = np.mean((score(low, high) / score(-exact, exact))[:, level])
            cells.append(f"{width:.2f}, {ratio:.2f}")
        print(name, *cells, sep="\t")


if __name__ == "__main__":
    studies = {
        f.__name__.replace("_", "-"): f
        for f in (sweep, adaptive, small_lam, drift, budget, rls, solve, estimate, intervals)
    }
    if len(sys.argv) != 2 or sys.argv[1] not in studies:
        sys.exit(__doc__)
    studies[sys.argv[1]]()
