"""Forecast a column of a table, with intervals, and report how such forecasts have done."""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mixfast import Backtest, Forecaster, Prediction, backtest_chunks
from mixfast._cli import fan, options, output, verdict
from mixfast._cli.data.forecaster_file import Columns, load_forecaster, save_forecaster
from mixfast._cli.data.model_file import checked_opening
from mixfast._cli.data.table import Table
from mixfast._cli.data.text import TextFormat, add_file_flags
from mixfast._lib.checks import Floats
from mixfast._lib.progress import progress_bar

PAST = ("row", "actual", "prediction", "low", "high")
FUTURE = ("step", "prediction", "low", "high")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a CSV, TSV or Parquet file, in time order")
    add = parser.add_argument_group("series").add_argument
    add("--target", metavar="COLUMN", help="the column to forecast; an empty cell is a gap")
    add(
        "--features",
        nargs="+",
        metavar="COLUMN",
        help="columns that are known before the target is; give their future values in last rows "
        "whose target is empty",
    )
    add("--lags", type=options.whole, metavar="N", help="use the last N values (default: 12)")
    meaning = "the rows in a cycle, such as 12 for months, or 24 168 for hours"
    add("--season", nargs="+", type=options.whole, metavar="N", help=meaning)
    meaning = "the rows to forecast (default: %(default)s)"
    add("--horizon", type=options.whole, default=1, metavar="H", help=meaning)
    meaning = "the share of values that the intervals should hold (default: %(default)s)"
    add("--level", type=float, default=0.9, help=meaning)
    add_file_flags(parser)
    add = output.add_output_flags(parser, "mixfast-forecast.png")
    add("--output", type=Path, metavar="FILE", help="write the future as CSV")
    add("--predictions", type=Path, metavar="FILE", help="write the past's one-step forecasts")
    add("--save", type=Path, metavar="MODEL", help="save the forecaster")
    output.add_resume_flag(add)
    output.add_progress_flag(add)


def run(arguments: argparse.Namespace) -> None:
    files = arguments.output, arguments.predictions
    output.check_outputs(arguments, arguments.save, *files, inputs=[arguments.data])
    resumed = output.resumed_path(arguments, *files)
    output.check_save_path(arguments.save)
    forecaster, columns = _new(arguments) if resumed is None else _resumed(arguments, resumed)
    table = Table(arguments.data, columns.names, TextFormat.from_flags(arguments))
    rows = _Rows(table, columns, arguments.horizon)
    past, latest = _replay(arguments, forecaster, rows)
    if past.forecaster.n_values < 2:
        raise ValueError(
            f"column {columns.target!r} of {arguments.data} has {past.forecaster.n_values} values "
            f"in {rows.n:,} rows; a forecast needs at least 2"
        )
    ahead = past.forecaster.predict(arguments.horizon, rows.future_features(), arguments.level)
    if arguments.save is not None:
        save_forecaster(past.forecaster, columns, arguments.save)
    summary = verdict.Summary(
        n_rows=rows.n,
        n_gaps=rows.n - (past.forecaster.n_values - forecaster.n_values),
        n_shocks=past.forecaster.n_shocks - forecaster.n_shocks,
        forecaster=past.forecaster,
        scores=past.scores,
        ahead=ahead,
        notes=[*table.notes, *rows.notes],
    )
    output.emit(
        arguments,
        summary.text(),
        summary.document(),
        lambda: fan.figure(latest, ahead, columns.target),
        written=[arguments.save, arguments.predictions],
        more=[(arguments.output, lambda path: _write_future(path, ahead))],
    )


def _new(arguments: argparse.Namespace) -> tuple[Forecaster, Columns]:
    lags = 12 if arguments.lags is None else arguments.lags
    seasons = arguments.season or [None]
    return Forecaster(lags, seasons if len(seasons) > 1 else seasons[0]), _columns(arguments)


def _columns(arguments: argparse.Namespace) -> Columns:
    if arguments.target is None:
        raise ValueError("give --target COLUMN")
    return Columns(arguments.target, options.column_list(arguments.features))


def _resumed(arguments: argparse.Namespace, path: Path) -> tuple[Forecaster, Columns]:
    forecaster, stored = load_forecaster(path)
    columns = stored or _columns(arguments)
    if stored is None and forecaster.feature_names:
        columns.features = list(forecaster.feature_names)
    asked = Columns(
        arguments.target or columns.target,
        options.column_list(arguments.features) or columns.features,
    )
    seasons = set(np.atleast_1d(forecaster.season or []))
    differs = {
        "--target or --features": not asked.has_names_of(columns),
        "--lags": arguments.lags not in (None, forecaster.lags),
        "--season": set(arguments.season or seasons) != seasons,
    }
    output.require_none_differs(differs, path)
    return forecaster, columns


@dataclasses.dataclass
class _Rows:
    """A table's rows as (y, X). With features, the last rows that lack a target are the future."""

    table: Table
    columns: Columns
    horizon: int
    n: int = 0
    notes: list[str] = dataclasses.field(default_factory=list)
    _waiting: list[Floats] = dataclasses.field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[Floats, Floats]]:
        for k, chunk in enumerate(self.table.chunks(4 * self.horizon)):
            if k == 0:
                self.columns.opening = checked_opening(chunk, self.columns.opening)
            known = np.flatnonzero(~np.isnan(chunk[:, 0]))
            end = known.max(initial=-1) + 1 if self.columns.features else len(chunk)
            if end:
                for ready in (*self._waiting, chunk[:end]):
                    self.n += len(ready)
                    yield ready[:, 0], ready[:, 1:]
                self._waiting.clear()
            self._waiting.append(chunk[end:])

    def future_features(self) -> Floats | None:
        if not self.columns.features:
            return None
        unknown = np.full((self.horizon, len(self.columns.names)), np.nan)
        features = np.concatenate([*self._waiting, unknown])[: self.horizon, 1:]
        for first in np.flatnonzero(np.isnan(features).any(axis=1))[:1]:
            self.notes.append(
                f"a feature is not known at step {first + 1}, so from there on the forecast does "
                "without. Future features go in last rows whose target is empty"
            )
        return features


def _replay(
    arguments: argparse.Namespace, forecaster: Forecaster, rows: _Rows
) -> tuple[Backtest, Floats]:
    """The last piece of the backtest, and the latest rows of --predictions."""
    pieces = backtest_chunks(forecaster, rows, arguments.horizon, arguments.level, resume=True)
    latest, done = np.empty((0, len(PAST))), 0
    shown = output.wants_progress(arguments)
    has_files = any((arguments.save, arguments.plot, arguments.output, output.json_file(arguments)))
    total = rows.table.estimated_rows() if shown else 0
    with (
        progress_bar(total, shown=shown, unit="row") as advance,
        output.csv_writer(arguments.predictions, PAST, outlive_pipe=has_files) as write,
    ):
        for piece in pieces:
            numbers = done + 1 + np.arange(len(piece.actual))
            fields = numbers, piece.actual, piece.mean[:, 0], piece.low[:, 0], piece.high[:, 0]
            write(*(each[~np.isnan(piece.mean[:, 0])] for each in fields))
            latest = np.vstack([latest, np.column_stack(fields)])[-fan.MOST_ROWS :]
            done += len(numbers)
            advance(len(numbers))
    return piece, latest


def _write_future(path: Path, ahead: Prediction) -> None:
    with output.csv_writer(path, FUTURE) as write:
        write(np.arange(1, len(ahead.mean) + 1), ahead.mean, ahead.low, ahead.high)
