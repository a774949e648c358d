"""Simulate a grid of problems and learners, into one CSV table and one plot.

The grid is in a TOML file. Its keys are the flags of mixfast simulate for the
problem, the learner and the runs, and each list is an axis of the grid:

  t = 1e5
  runs = 8
  noise = 0.3
  copula = ["independence", "frank(20)"]
  lam = [0.1, 0.01]

Each [[case]] table adds a grid of its own, with keys that replace those above.
"""

import argparse
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mixfast as mf
from mixfast._cli import options, output, plots
from mixfast._cli.report import ERRORS
from mixfast._cli.study_file import StudyPoint, parse_study
from mixfast._lib import text
from mixfast._lib.checks import require_extra
from mixfast._simulation.plots import COLOURS
from mixfast._simulation.sweep_result import label_of

# The settings that name a point in any case.
BASIC = ("copula", "kernel", "lam", "theta")
ROWS_AT_ONCE = 10_000


class _CaseLabel(NamedTuple):
    """A point's label in `mixfast.sweep`. The number keeps points with the same text apart."""

    number: int
    text: str

    def __str__(self) -> str:
        return self.text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s STUDY [options]"
    meaning = "a TOML file, such as examples/study.toml"
    parser.add_argument("study", type=Path, metavar="STUDY", help=meaning)
    options.add_execution_flags(parser, simulates=True)
    add = parser.add_argument_group("output").add_argument
    meaning = "the CSV table, with a row for each point, run and t (default: STUDY-results.csv)"
    add("-o", "--output", type=Path, metavar="FILE", help=meaning)
    add("--plot", type=Path, metavar="FILE", help="the plot (default: the table's name with .png)")


def run(arguments: argparse.Namespace) -> None:
    default = Path(f"{arguments.study.stem}-results.csv")
    table = arguments.output or default
    plot = arguments.plot or (table if output.is_file(table) else default).with_suffix(".png")
    output.check_paths([table, plot], inputs=[arguments.study])
    output.check_plot_path(plot)
    require_extra("pandas", "cli", "The table")
    try:
        points, varied = parse_study(arguments.study.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{arguments.study} is not UTF-8 text, which TOML must be") from None
    cases = {
        _CaseLabel(k, _description(point, varied)): (point.problem, point.learner, point.keywords)
        for k, point in enumerate(points)
    }
    shared = points[0].run
    with options.execution(arguments) as execution:
        by_label = mf.sweep(cases, shared.t, n_runs=shared.runs, rng=shared.seed, **execution)
    results = _on_axes(points, varied, list(by_label.values()))

    error = "error_total" if any(each.error_k is None for each in results.values()) else "error_k"
    writers: list[tuple[Path, Callable[[Path], None]]] = [
        (table, lambda path: _write_table(path, points, results)),
        (plot, lambda path: output.save_plot(path, _figure(results, error))),
    ]
    where = f"Every run is in {table}, and the picture in {plot}"
    output.write_outputs(writers, f"{_summary(results, error)}\n\n{where}")


def _description(point: StudyPoint, varied: Sequence[str]) -> str:
    """How an error message names the point."""
    shown = {name: point.settings[name] for name in [*BASIC, *varied]}
    return ", ".join(f"{name} {value}" for name, value in shown.items() if value is not None)


def _on_axes(points: list[StudyPoint], varied: Sequence[str], results: list[Any]) -> mf.Sweep:
    """The results with the `varied` settings as axes, and a number if those leave points alike."""
    names = [*varied] or [name for name in BASIC if points[0].settings[name] is not None]
    rows = [tuple(point.settings[name] for name in names) for point in points]
    if not names or len(set(rows)) < len(rows):
        names, rows = [*names, "point"], [(*row, k) for k, row in enumerate(rows, 1)]
    return mf.Sweep(dict(zip(map(label_of, rows), results, strict=True)), names)


def _figure(results: mf.Sweep, error: str) -> Any:
    """If one panel cannot hold all, colours stand for labels and copulas, and dashes for theta."""
    axes = results.axes if len(results) > len(COLOURS) else {}
    hue = [name for name in ("label", "copula") if name in axes]
    theta = ["theta"] if "theta" in axes else []
    roles = {"hue": hue, "dashes": theta} if hue else {"hue": theta}
    return results.plot_grid(**roles, error=error, figure=plots.new_figure(1, 1))


def _summary(results: mf.Sweep, error: str) -> str:
    """The printed table: each point's settings, its median errors at its last t, and a slope."""
    rows = [label if len(results.axes) > 1 else (label,) for label in results]
    columns = {
        name: ["-" if row[k] is None else str(row[k]) for row in rows]
        for k, name in enumerate(results.axes)
    }
    for name in ERRORS:
        columns[name] = [
            "-" if errors is None else f"{np.median(errors[:, np.argmax(t)]):.3e}"
            for t, errors in ((result.t, getattr(result, name)) for result in results.values())
        ]
    with contextlib.suppress(ValueError):
        columns[f"slope of {error}^2"] = [
            "floor" if floor else "-" if np.isnan(slope) else f"{slope:.2f}"
            for slope, floor in results.rates(error)[["slope", "floor"]].to_numpy()
        ]
    ends = " or ".join(f"{t:,}" for t in sorted({int(each.t.max()) for each in results.values()}))
    first = next(iter(results.values()))
    heading = f"Median of {len(first.error_total)} at t = {ends}, seed {first.seed}"
    return f"{heading}\n\n{text.table(columns)}"


def _write_table(path: Path, points: list[StudyPoint], results: mf.Sweep) -> None:
    """Write the frame, with all of a point's settings. A cell is empty where it does not apply."""
    constants = [
        ",".join(map(_cell, [*point.settings.values(), each.method, each.seed, mf.__version__]))
        for point, each in zip(points, results.values(), strict=True)
    ]
    sampled = ERRORS if any(each.standard_errors for each in results.values()) else ()
    measured = ["run", "t", *ERRORS, *(f"{name}_se" for name in sampled)]
    frame = mf.Sweep(dict(enumerate(results.values()))).to_frame()
    numbers, *columns = (
        each.to_numpy() for _, each in frame.reindex(columns=["label", *measured]).items()
    )
    header = [*points[0].settings, "engine", "seed", "version", *measured]
    with output.csv_writer(path, header) as write:
        for start in range(0, len(frame), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            write([constants[k] for k in numbers[rows]], *(each[rows] for each in columns))


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int | float) else output.text_cell(str(value))
