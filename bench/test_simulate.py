import subprocess
import sys

import numpy as np

import mixfast as mf
from mixfast._chains.base import coordinate_of

T, BLOCK = 10**8, 2**16
CHAIN = mf.CopulaChain(mf.copulas.Frank(5))


def sine(x):
    return np.sin(2 * np.pi * x)


def new_learner():
    return mf.KernelLearner(mf.kernels.RBF(0.1), domain=(0, 1), n_threads=1)


def simulate(**options):
    mf.simulate(mf.Problem(CHAIN, sine, noise=0.3), new_learner(), T, rng=0, **options)


def test_overhead(race, report):
    """Each part is timed at its fastest, on one block of samples that stays in the cache."""
    rng, learner = np.random.default_rng(0), new_learner()
    x = CHAIN.sample(BLOCK, rng=rng)
    y = sine(x)
    stream = coordinate_of(CHAIN).stream(rng)
    parts = {
        "sampler": lambda: list(stream.pieces(BLOCK)),
        "target": lambda: sine(x),
        "noise": lambda: rng.uniform(-0.3, 0.3, BLOCK),
        "learner": lambda: learner.update(x, y),
    }

    def repeated(part):
        for _ in range(round(T / BLOCK)):
            part()

    best = race(3, whole=simulate, **{name: lambda f=f: repeated(f) for name, f in parts.items()})
    shares = ", ".join(f"{name} {1e9 * best[name] / T:.1f}" for name in best)
    report(
        "simulate, t = 1e8, over the sum of its parts",
        best["whole"] / sum(best[name] for name in parts),
        at_most=1.25,
        detail=f"ns a step: {shares}",
    )


def test_two_threads(race, report):
    best = race(
        3, one=lambda: simulate(n_runs=2, n_threads=1), two=lambda: simulate(n_runs=2, n_threads=2)
    )
    report(
        "simulate, two runs, two threads over one",
        best["one"] / best["two"],
        at_least=1.7,
        detail=f"{best['two']:.1f} and {best['one']:.1f} s",
    )


def test_memory(benchmark, report):
    # A child's peak memory starts at its parent's, so Python is started from a small shell.
    code = (
        "import resource, sys; from mixfast._cli import main; "
        f"main(['simulate', '-t', '{T}', '--noise', '0.3']); "
        "print(resource.getrusage(0).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
    )
    command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, code]
    printed = benchmark.pedantic(subprocess.check_output, (command,))
    peak = int(printed.split()[-1]) / 1e6
    report("simulate, t = 1e8, peak memory of the process", peak, at_most=300, unit=" MB")
