"""The theory's calls, and the commands that draw its curves, against BLAS and other peers."""

import subprocess
import sys

import numpy as np
import pytest

import mixfast as mf

CASES = {
    "Frank(5), RBF": (mf.copulas.Frank(5), mf.kernels.RBF(0.2)),
    "Clayton(2), Matern": (mf.copulas.Clayton(2), mf.kernels.Matern(0.3, 1.5)),
}
EMPTY_PLOT = """
import sys
from matplotlib.figure import Figure
figure = Figure(figsize=(11, 6), dpi=120, layout="constrained")
for axes in figure.subplots(1, 2):
    axes.loglog([1, 1e6], [1, 1e-6])
figure.savefig(sys.argv[1])
"""


def matrix_products():
    """2e10 operations in BLAS: as many as the sharp bound's exact steps take."""
    moments, P, out = np.ones((625, 64)), np.ones((64, 64)), np.empty((625, 64))
    for _ in range(3900):
        np.matmul(moments, P, out=out)


@pytest.mark.parametrize("case", CASES)
def test_planning_calls(case, race, report):
    copula, kernel = CASES[case]
    problem = mf.Problem(mf.CopulaChain(copula), mf.targets.sine, noise=0.3, bound=1)
    learner = mf.KernelLearner(kernel, lam=0.1)
    best = race(
        2,
        peer=matrix_products,
        expected_error=lambda: mf.expected_error(problem, learner, 10**6),
        certify=lambda: mf.certify(problem, learner, 10**6),
        steps_needed=lambda: mf.steps_needed(problem, learner, 0.01),
        tune=lambda: mf.tune(problem, kernel, 3000),
    )
    targets = {"expected_error": 0.3, "certify": 2, "steps_needed": 3, "tune": 4.5}
    for name, most in targets.items():
        work, seconds = f"{name}, {case}, in BLAS's times for 2e10 operations", best[name]
        report(work, seconds / best["peer"], at_most=most, detail=f"{seconds:.2f} s")


@pytest.mark.parametrize("copula", [mf.copulas.Frank(5), mf.copulas.Gaussian(0.7)], ids=repr)
def test_an_estimate_of_beta(copula, race, report):
    pv = pytest.importorskip("pyvinecopulib")
    series = mf.CopulaChain(copula).sample(20_000, rng=0)
    pairs = np.asfortranarray(np.column_stack([series[:-1], series[1:]]))
    names = "gaussian", "student", "clayton", "gumbel", "frank", "joe"
    controls = pv.FitControlsBicop(family_set=[getattr(pv.BicopFamily, each) for each in names])
    best = race(
        2,
        estimate=lambda: mf.mixing.estimate(series, [1, 2, 5, 10], rng=0),
        fit=lambda: mf.copulas.fit(
            series, ["gaussian", "studentt", "clayton", "gumbel", "frank", "joe"]
        ),
        peer=lambda: pv.Bicop().select(pairs, controls),
    )
    for name, most in {"fit": 0.3, "estimate": 1}.items():
        work = f"{name}, 2e4 values of {copula}, in pyvinecopulib's times for a fit"
        report(work, best[name] / best["peer"], at_most=most, detail=f"{best[name]:.2f} s")


@pytest.mark.parametrize(
    ("command", "most"),
    [("demo", 3.5), ("simulate --copula clayton(2) --kernel rbf(0.1) -t 1e6 --runs 4", 2.5)],
)
def test_commands_with_plots(command, most, race, report, tmp_path):
    def run(*words):
        subprocess.run(
            [sys.executable, *words, tmp_path / "plot.png"], check=True, capture_output=True
        )

    best = race(
        2,
        mixfast=lambda: run("-m", "mixfast", *command.split(), "--plot"),
        peer=lambda: run("-c", EMPTY_PLOT),
    )
    work = f"mixfast {command.split()[0]} --plot, in a script's times for an empty plot"
    report(work, best["mixfast"] / best["peer"], at_most=most, detail=f"{best['mixfast']:.1f} s")
