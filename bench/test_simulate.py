"""What `simulate` adds to the learner's own time, its use of two threads, and its memory."""

import subprocess
import sys

import numpy as np
import pytest

import mixfast as mf

T, BLOCK = 10**8, 2**16
CHAIN = mf.CopulaChain(mf.copulas.Frank(5))


def sine(x):
    return np.sin(2 * np.pi * x)


def new_learner():
    return mf.KernelLearner(mf.kernels.RBF(0.1), domain=(0, 1), n_threads=1)


def simulate(target=mf.targets.sine, *, t, **options):
    mf.simulate(mf.Problem(CHAIN, target, noise=0.3), new_learner(), t, rng=0, **options)


@pytest.mark.published
def test_overhead(race, report, publish):
    """The learner and the function are timed on one block of samples that stays in the cache."""
    n_runs, t, learner = 16, 10**6, new_learner()
    y = sine(x := CHAIN.sample(BLOCK, rng=0))

    def repeated(part, *arguments):
        for _ in range(round(n_runs * t / BLOCK)):
            part(*arguments)

    best = race(
        built_in=lambda: simulate(t=t, n_runs=n_runs, n_threads=1),
        python=lambda: simulate(sine, t=t, n_runs=n_runs, n_threads=1),
        learner=lambda: repeated(learner.update, x, y),
        function=lambda: repeated(sine, x),
    )
    for name, work, alone in [
        ("built_in", "", best["learner"]),
        ("python", ", with a NumPy function as the target", best["learner"] + best["function"]),
    ]:
        steps = (f"{1e9 * seconds / (n_runs * t):.1f}" for seconds in (best[name], alone))
        report(
            f"simulate{work}, time over that of its parts",
            best[name] / alone,
            at_most=1.6,
            detail=" and ".join(steps) + " ns a step",
        )
        work = f"`simulate`, {n_runs} runs of {t:,} steps{work}"
        publish("simulation", work, best[name] / (n_runs * t), "step")


@pytest.mark.published
@pytest.mark.parametrize(("n_runs", "t"), [(2, 3 * 10**7), (64, 10**6), (16_000, 1000)])
def test_two_threads(race, report, publish, n_runs, t):
    best = race(
        one=lambda: simulate(t=t, n_runs=n_runs, n_threads=1),
        two=lambda: simulate(t=t, n_runs=n_runs, n_threads=2),
    )
    work, gain = f"{n_runs:,} runs of {t:,} steps", best["one"] / best["two"]
    detail = f"{best['two']:.2f} and {best['one']:.2f} s"
    report(f"simulate, {work}, two threads over one", gain, at_least=1.8, detail=detail)
    step = best["two"] / (n_runs * t)
    publish("threads", f"`simulate`, {work}, on two threads", step, "step", {"one thread": gain})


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
