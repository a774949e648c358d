"""Run a learner on copula chains and report its errors against t."""

import argparse
import time
from pathlib import Path

import numpy as np

from mixfast import __version__, simulate
from mixfast._cli import options, output, plots, running
from mixfast._cli.theory import Theory, fitted_rate, theory_for
from mixfast._lib import tables
from mixfast._lib.checks import Floats

ERRORS = {
    "error_k": "|f_t - f_lambda|_K",
    "error_rho": "|f_t - f_lambda|_rho",
    "error_total": "|f_t - f_rho|_rho",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_problem_flags(parser)
    options.add_learner_flags(parser)
    add = parser.add_argument_group("simulation").add_argument
    add("-t", "--t", type=options.whole, default=10**6, help="steps in each run (default: 1e6)")
    add("--runs", type=options.whole, default=1, metavar="N", help="independent runs (default: 1)")
    add(
        "--seed", type=options.whole, help="the random seed (default: a new one, which is reported)"
    )
    running.add_running_flags(add)
    add = output.add_output_flags(parser, "mixfast-simulate.png")
    add("--save", type=Path, metavar="FILE", help="save the result for mixfast.load")


def run(arguments: argparse.Namespace) -> None:
    output.check_outputs(arguments, arguments.save)
    output.check_save_path(arguments.save)
    problem, learner = options.problem_from(arguments), options.learner_from(arguments)
    start = time.perf_counter()
    with running.cluster(arguments) as client:
        result = simulate(
            problem,
            learner,
            arguments.t,
            n_runs=arguments.runs,
            rng=arguments.seed,
            executor=client,
            checkpoint=arguments.checkpoint,
            progress=output.wants_progress(arguments),
        )
    seconds, seed = time.perf_counter() - start, result.seed
    if arguments.save is not None:
        result.save(arguments.save)

    errors = {name: getattr(result, name) for name in ERRORS}
    columns = {ERRORS[name]: _summaries(runs) for name, runs in errors.items() if runs is not None}
    # The theoretical curves take a second or two, and only the plot needs them.
    theory = (
        theory_for(problem, learner, result.t) if arguments.plot else Theory(None, None, None, [])
    )
    rate = fitted_rate(result.t, result.error_total if result.error_k is None else result.error_k)
    runs = "1 run" if arguments.runs == 1 else f"Median (10% .. 90%) of {arguments.runs} runs"
    lines = [
        options.summary(arguments),
        f"{runs} on the {result.method} engine, seed {seed}, {seconds:.1f} s\n",
        tables.table({"t": [f"{t:,}" for t in result.t], **columns}),
    ]
    if rate is not None:
        lines.append(f"\nOver the last two decades, {next(iter(columns))} goes as t^{rate:.2f}.")
    document = {
        "version": __version__,
        "settings": options.settings(arguments) | {"runs": arguments.runs, "seed": seed},
        "method": result.method,
        "seconds": seconds,
        "rate": rate,
        "t": result.t,
    }
    output.emit(
        arguments,
        "\n".join(lines + theory.notes),
        document | errors,
        lambda: plots.simulation(result, theory, options.summary(arguments)),
        written=[arguments.save],
    )


def _summaries(runs: Floats) -> list[str]:
    if len(runs) == 1:
        return [f"{error:.3e}" for error in runs[0]]
    quantiles = np.quantile(runs, [0.5, 0.1, 0.9], axis=0).T
    return [f"{median:.2e} ({low:.1e} .. {high:.1e})" for median, low, high in quantiles]
