"""Print the paper's bound on |f_t - f_lambda|_K beside a proven one."""

import argparse
import dataclasses
import math

import numpy as np

from mixfast import __version__, certify
from mixfast._cli import experiment_flags, options, output, plots, report
from mixfast._cli.problem_flags import add_problem_flags, problem_from
from mixfast._cli.theory import as_published
from mixfast._lib import tables
from mixfast.bounds import RKHS, Bound

FIELDS = ("init", "samp_sq", "total")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem_flags(parser)
    options.add_learner_flags(parser)
    add = parser.add_argument_group("bound").add_argument
    add(
        "-t",
        "--t",
        type=options.whole,
        nargs="+",
        default=[10**9],
        help="the steps at which to print the bounds; a single T also gets the powers of ten "
        "below it (default: 1e9)",
    )
    add(
        "--delta",
        type=float,
        default=0.05,
        help="the probability that a bound may fail (default: %(default)s)",
    )
    add("--error", type=float, help="also print how many steps guarantee this error")
    output.add_output_flags(parser, "mixfast-bound.png")


def run(arguments: argparse.Namespace) -> None:
    output.check_outputs(arguments)
    problem, learner = problem_from(arguments), options.learner_from(arguments)
    settings = experiment_flags.settings(arguments, learner)
    t = sorted(set(arguments.t))
    if len(arguments.t) == 1:
        t = [10**k for k in range(1, 40) if 10**k < t[0]] + t
    proven = certify(problem, learner, t, delta=arguments.delta)
    published, setting = as_published(proven, learner.theta), proven.setting
    assert isinstance(setting, RKHS)
    both = {"published": published, "proven": proven}

    columns = {
        f"{name} {part}": [f"{value:.3e}" for value in getattr(bound, part)]
        for name, bound in both.items()
        for part in ("init", "total")
    }
    title = f"Bounds on |f_t - f_lambda|_K with probability {1 - proven.delta:g}"
    lines = [
        summary := experiment_flags.summary(settings),
        f"C_K = {setting.c_k:.4g}, M = {setting.M:.4g}, sigma = {setting.sigma:.4g}, "
        f"initial distance {proven.init_distance:.4g}",
        report.envelope_line(proven.mixing),
        f"\n{title}\n",
        tables.table({"t": [f"{each:,}" for each in t], **columns}),
        "\nThe published values are the paper's formula as printed. They are not guarantees.",
        f"The proven values {'are a theorem' if proven.proven else 'are not fully proven'}, given:",
        *(f"  - {each}" for each in proven.assumptions or ["nothing more"]),
    ]
    document: dict[str, object] = {
        "version": __version__,
        "settings": settings | {"delta": proven.delta},
        "t": t,
        "constants": dataclasses.asdict(setting) | {"init_distance": proven.init_distance},
        "envelope": dataclasses.asdict(proven.mixing),
        **{name: _as_json(bound) for name, bound in both.items()},
    }
    if arguments.error is not None:
        document["steps_needed"] = steps = setting.steps_needed(
            arguments.error,
            theta=learner.theta,
            mixing=proven.mixing,
            delta=proven.delta,
            init_distance=proven.init_distance,
        )
        shown = f"{steps:,}" if steps < 1e15 else report.rounded_up(steps)
        lines.append(f"The proven bound stays within {arguments.error:g} from t = {shown} on.")
    output.emit(
        arguments,
        "\n".join(lines),
        document,
        lambda: plots.bounds(proven, published, summary),
    )


def _as_json(bound: Bound) -> dict[str, object]:
    """The bound's fields. The published formula can overflow, and infinity becomes null."""
    values = {
        name: [x if math.isfinite(x) else None for x in np.ravel(getattr(bound, name)).tolist()]
        for name in FIELDS
    }
    return {**values, "proven": bound.proven, "assumptions": bound.assumptions}
