"""Run a learner on copula chains and report its errors against t."""

import argparse
import secrets
import sys
import time

import numpy as np

from mixfast import __version__
from mixfast._checks import Floats
from mixfast._cli import options, output
from mixfast._simulate import simulate

ERRORS = {
    "error_k": "|f_t - f_lambda|_K",
    "error_rho": "|f_t - f_lambda|_rho",
    "error_total": "|f_t - f_rho|_rho",
}
SETTINGS = ("copula", "marginal", "target", "noise", "kernel", *options.LEARNER_OPTIONS, "runs")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_problem_flags(parser)
    options.add_learner_flags(parser)
    add = parser.add_argument_group("simulation").add_argument
    add("-t", "--t", type=options.whole, default=10**6, help="the last checkpoint (default: 1e6)")
    add("--runs", type=options.whole, default=1, metavar="N", help="independent runs (default: 1)")
    add("--seed", type=options.whole, help="(default: a new one, which is reported)")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show a progress bar (default: on a terminal)",
    )
    output.add_output_flags(parser, "mixfast-simulate.png")


def run(arguments: argparse.Namespace) -> None:
    output.check_outputs(arguments)
    problem, learner = options.problem_from(arguments), options.learner_from(arguments)
    seed = secrets.randbits(32) if arguments.seed is None else arguments.seed
    progress = sys.stderr.isatty() if arguments.progress is None else arguments.progress
    start = time.perf_counter()
    result = simulate(
        problem, learner, arguments.t, n_runs=arguments.runs, rng=seed, progress=progress
    )
    seconds = time.perf_counter() - start

    errors = {name: getattr(result, name) for name in ERRORS}
    columns = {ERRORS[name]: _summaries(runs) for name, runs in errors.items() if runs is not None}
    title = (
        f"{' x '.join(arguments.copula)}, target {arguments.target}, noise {arguments.noise:g}; "
        f"{arguments.kernel}, lam {arguments.lam:g}, theta {arguments.theta:g}"
    )
    runs = "1 run" if arguments.runs == 1 else f"Median (10% .. 90%) of {arguments.runs} runs"
    text = (
        f"{title}\n{runs} on the {result.method} engine, seed {seed}, {seconds:.1f} s\n\n"
        + output.table({"t": [f"{t:,}" for t in result.t], **columns})
    )
    settings = {name: getattr(arguments, name) for name in SETTINGS} | {"seed": seed}
    document = {"version": __version__, "settings": settings, "method": result.method}
    output.emit(arguments, text, document | {"seconds": seconds, "t": result.t} | errors)
    if arguments.plot is not None:
        from mixfast import _plot

        _plot.simulation(result, title).savefig(arguments.plot)


def _summaries(runs: Floats) -> list[str]:
    if len(runs) == 1:
        return [f"{error:.3e}" for error in runs[0]]
    quantiles = np.quantile(runs, [0.5, 0.1, 0.9], axis=0).T
    return [f"{median:.2e} ({low:.1e} .. {high:.1e})" for median, low, high in quantiles]
