"""Simulate a grid of copulas, kernels, lam and theta from a TOML file, into one table and plot."""

import argparse
import codecs
import csv
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mixfast import SimulationResult, __version__, limits
from mixfast._cli import options, output, plots, running
from mixfast._cli.study_file import Grid, Point, parse_grid
from mixfast._experiment.experiment import Experiment
from mixfast._lib import tables
from mixfast._lib.threads import Pool, check_threads
from mixfast._study.checkpoint import claimed
from mixfast._study.execution import checked_executor, execute
from mixfast._study.result import ERRORS
from mixfast._study.study import Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, help="a TOML file, such as examples/study.toml")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="the CSV of results (default: STUDY-results.csv)",
    )
    add("--plot", type=Path, metavar="FILE", help="the plot (default: the table's name with .png)")
    add(
        "--threads",
        type=options.whole,
        metavar="N",
        help="the number of threads (default: one for each core)",
    )
    options.add_hours_flag(add)
    running.add_running_flags(add)


def run(arguments: argparse.Namespace) -> None:
    default = Path(f"{arguments.study.stem}-results.csv")
    table = arguments.output or default
    plot = arguments.plot or (table if output.is_file(table) else default).with_suffix(".png")
    output.check_paths([table, plot], inputs=[arguments.study])
    output.check_plot_path(plot)
    limits.direct_hours = arguments.max_hours
    try:
        grid = parse_grid(arguments.study.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{arguments.study} is not UTF-8 text, which TOML must be") from None
    results = _simulate(grid, arguments)

    varied = [
        name
        for name, first in grid.points[0].settings.items()
        if any(point.settings[name] != first for point in grid.points)
    ]
    columns = {name: [str(point.settings[name]) for point in grid.points] for name in varied}
    last = int(np.argmax(results[0].t))
    for name in ERRORS:
        found = [getattr(result, name) for result in results]
        columns[name] = ["-" if e is None else f"{np.median(e[:, last]):.3e}" for e in found]
    lines = [
        f"Median of {grid.runs} at t = {results[0].t[last]:,}, seed {results[0].seed}\n",
        tables.table(columns),
        f"\nEvery run is in {table}, and the picture in {plot}",
    ]
    labels = [{name: point.settings[name] for name in varied} for point in grid.points]
    writers: list[tuple[Path, Callable[[Path], None]]] = [
        (table, lambda path: _write_table(path, grid, results)),
        (plot, lambda path: output.save_plot(path, plots.sweep(labels, results))),
    ]
    output.deliver(writers, "\n".join(lines))


def _simulate(grid: Grid, arguments: argparse.Namespace) -> list[SimulationResult]:
    """Run all points from one queue. They share a seed, to make comparisons less noisy."""
    with (
        claimed(arguments.checkpoint) as folder,
        Pool(check_threads(arguments.threads)) as pool,
        running.cluster(arguments) as client,
    ):
        studies: list[Study] = []
        for number, point in enumerate(grid.points):
            try:
                study = Study(
                    Experiment(point.problem, point.learner),
                    grid.t,
                    n_runs=grid.runs,
                    rng=studies[0].seed if studies else grid.seed,
                    folder=folder and folder / f"point-{number:04}",
                    pool=pool,
                    at_once=pool.n_threads if client is None else 0,
                )
            except ValueError as error:
                raise ValueError(f"at {_brief(point)}: {error}") from None
            studies.append(study)
        execute(studies, pool, checked_executor(client), output.wants_progress(arguments))
    return [study.result() for study in studies]


def _brief(point: Point) -> str:
    return ", ".join(
        f"{name} {point.settings[name]}" for name in ("copula", "kernel", "lam", "theta")
    )


def _write_table(path: Path, grid: Grid, results: list[SimulationResult]) -> None:
    """One row for each point, run and t."""
    with output.opened(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
        writer.writerow(
            [*grid.points[0].settings, "engine", "seed", "version", "run", "t", *ERRORS]
        )
        for point, result in zip(grid.points, results, strict=True):
            shared = [*point.settings.values(), result.method, result.seed, __version__]
            errors = [getattr(result, name) for name in ERRORS]
            for run, column in np.ndindex(result.error_total.shape):
                values = [None if each is None else float(each[run, column]) for each in errors]
                writer.writerow([*shared, run, result.t[column], *values])
