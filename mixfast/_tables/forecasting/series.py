"""Backtesting one series of a table, and forecasting its future.

The records go to a `BacktestRun` as pandas Series, so the library's rules for times apply as they
do in Python: it places the rows, passes over those that it has learnt, and counts them all.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from mixfast._forecasting.backtest import BacktestPiece, BacktestRun
from mixfast._forecasting.forecaster import Forecaster
from mixfast._forecasting.results import Prediction
from mixfast._forecasting.times.axis import TimeAxis, times_in
from mixfast._forecasting.times.ticks import SECOND, UNKNOWN, Times
from mixfast._forecasting.validation import ValidationOptions
from mixfast._lib.arrays import regrouped
from mixfast._tables.dates.conversions import TimeStyle, index_at, zone_with
from mixfast._tables.dates.formats import NO_ZONE
from mixfast._tables.forecasting.results import PAST, SeriesForecast
from mixfast._tables.series.panel import Panel, SeriesName
from mixfast._tables.series.periods import PeriodMeans
from mixfast._tables.series.records import Records
from mixfast._tables.series.resuming import Overlap, RowHistory
from mixfast._tables.table import chunk_rows

# In a forecaster's metadata: the history of its rows without times, and its state under --every.
_ROWS_KEY, _PERIOD_KEY = "mixfast forecast: rows", "mixfast forecast: last period"
_LATEST_KEPT = 2000
# This many of the latest changes of offset tell which zone a series is in.
_OFFSETS_KEPT = 16


class SeriesRun:
    """One series of a panel, from its forecaster `start`, which is not changed.

    Creating it sorts the series' `records`. Without times, `overlap` has the rows to pass over.
    """

    def __init__(
        self, panel: Panel, name: SeriesName, start: Forecaster, horizon: int, overlap: Overlap
    ) -> None:
        self._panel, self._name, self._start = panel, name, start
        self._horizon, self._overlap, self._n_features = horizon, overlap, len(panel.spec.features)
        self.records = panel.series(name, chunk_rows(max(4 * horizon, self._n_features)))
        self._resumed_at = last_time(start)
        self._history: RowHistory | None = None
        self._periods: PeriodMeans | None = None
        # With features, the last rows that lack a target are the future, and `_end` is the instant
        # of the last row before them.
        self._future: list[Records] = []
        self._end = UNKNOWN
        self._style, self._latest = TimeStyle("day"), np.empty(0, PAST)
        if panel.reading is None:
            self._history = row_history(start, self._n_features)
            return
        self.records.sort("a series")
        self._zone = self._found_zone()
        end = int(self._resumed_at.instants[0]) if self._resumed_at else UNKNOWN
        panel.add_gaps(self.records, start.spacing, end)
        if every := panel.spec.every:
            self._periods = PeriodMeans(every, self._zone, start.metadata.get(_PERIOD_KEY))

    def run(
        self, level: float, validation: ValidationOptions, take_past: Callable[[np.ndarray], None]
    ) -> tuple[SeriesForecast, Forecaster]:
        """The result, and the forecaster after these rows. `take_past` gets blocks of `PAST`."""
        blocks, periods = self.records.blocks(), self._periods
        if periods:
            periods.check_rows(self.records.blocks(), validation)
            blocks = regrouped(periods.means(blocks), self.records.block_rows)
        backtest = BacktestRun(
            self._start, self._horizon, level, None, True, validation, periods is not None
        )
        counts, p = backtest.counts, backtest.forecaster
        for block in self._until_future(blocks):
            new = block[self._overlap.n - counts.old :] if self._history else block
            counts.old += len(block) - len(new)
            if self._history:
                self._history.add(new["values"])
            piece = backtest.add(self._targets(new), new["values"][:, 1:], new["row"])
            take_past(self._past_of(piece))
        take_past(self._past_of(backtest.finish()))

        counts.uncompared += self._overlap.n_uncompared
        if self._history and self._history.n > self._start.n_seen:
            p.metadata[_ROWS_KEY] = self._history.record()
        if periods and periods.last_period:
            p.metadata[_PERIOD_KEY] = periods.record()
            # These rows were passed over before their means were taken.
            counts.old += periods.n_old
            counts.uncompared += periods.n_uncompared
        future = np.concatenate(self._future) if self._future else None
        if future is not None and self._panel.reading:
            counts.repeats += int(np.sum(np.diff(future["instant"], prepend=self._end) == 0))
        last_period = periods.last_period if periods else None
        result = SeriesForecast(
            name=self._name,
            forecaster=repr(p),
            n_seen=p.n_seen,
            n_values=p.n_values,
            spacing=p.spacing,
            season=p.season,
            counts=counts,
            scores=backtest.sums.scores(),
            latest=self._latest,
            disorder=self.records.disorder,
            has_unfinished_period=last_period is not None and not last_period.is_learnt,
            resumed_at=self._resumed_at,
            last=last_time(p),
        )
        if p.n_values >= 2:
            self._add_forecast(result, p, future, level)
        return result, p

    def _found_zone(self) -> Any:
        """The stated zone, or one that has the offsets in the file. None if it has none."""
        if self._panel.spec.zone:
            return ZoneInfo(self._panel.spec.zone)
        offsets: dict[int, int] = {}
        for block in self.records.blocks():
            instants, east = block["instant"], block["east"]
            if east[0] == NO_ZONE:
                break
            changes = np.flatnonzero(np.diff(east))
            shown = np.unique([0, *changes, *changes + 1, len(east) - 1])
            found = zip(instants[shown].tolist(), east[shown].tolist(), strict=True)
            offsets = dict([*offsets.items(), *found][-_OFFSETS_KEPT:])
        if not offsets:
            return None
        likeliest = getattr(self._start.last_time, "tz", None)
        stored = self._panel.table.source.zones.get(self._panel.time_columns[0])
        if likeliest is None and stored and stored[0] not in "+-":
            likeliest = ZoneInfo(stored)
        return zone_with(offsets, likeliest)

    def _until_future(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """The blocks of the past. Rows without a target wait in `_future` until one follows."""
        for block in blocks:
            known = np.flatnonzero(~np.isnan(block["values"][:, 0]))
            end = known.max(initial=-1) + 1 if self._n_features else len(block)
            if end:
                yield from (*self._future, block[:end])
                self._future, self._end = [], block["instant"][end - 1]
            if end < len(block):
                self._future.append(block[end:])

    def _targets(self, records: Records) -> Any:
        """The targets as the forecaster takes them: with an index of times, if there are any."""
        import pandas as pd

        if (reading := self._panel.reading) is None:
            return records["values"][:, 0]
        ticks = np.ascontiguousarray(records["instant"])
        if reading.are_numbers:
            kind = "floats" if (ticks % SECOND).any() else "integers"
            index = TimeAxis(kind, name="time").index(ticks)
        else:
            index = index_at(ticks, self._zone)
        return pd.Series(records["values"][:, 0], index, name=self._panel.spec.target)

    def _past_of(self, piece: BacktestPiece) -> np.ndarray:
        """The piece's rows of the file as `PAST`. It also updates `_latest` and `_style`."""
        (rows, numbers), forecasts = piece
        steps, past = rows.steps, np.empty(len(numbers), PAST)
        past["row"], past["actual"] = numbers, steps.y
        past["instant"], past["clock"] = steps.times
        past["prediction"], past["low"], past["high"] = forecasts[:, 0].T
        if self._panel.reading:
            self._style = self._style.fitting(steps.times.clocks)
        past = past[past["row"] > 0]
        self._latest = np.append(self._latest, past[-_LATEST_KEPT:])[-_LATEST_KEPT:]
        return past

    def _add_forecast(
        self, result: SeriesForecast, p: Forecaster, future: Records | None, level: float
    ) -> None:
        features = np.full((self._horizon, self._n_features), np.nan)
        # This gives the times ahead, by which the future rows are then matched.
        ahead = p.predict(self._horizon, features, level)
        if result.last is not None and (found := times_in(ahead.mean.index)):
            axis, result.future = found
            resolution: Any = "day" if axis.family.startswith("dates") else "number"
            style = TimeStyle(resolution, axis.zone is not None, self._style.tick)
            result.style = style.fitting(result.future.clocks)
        if future is not None:
            steps, rows = self._steps_with_rows(future, result)
            features[steps] = future["values"][rows, 1:]
            ahead = p.predict(self._horizon, features, level)
        for step in np.flatnonzero(np.isnan(features).any(axis=1))[:1]:
            result.unknown_step = int(step) + 1
        mean, low, high = map(np.asarray, (ahead.mean, ahead.low, ahead.high))
        result.ahead = Prediction(mean=mean, low=low, high=high, level=level)

    def _steps_with_rows(self, future: Records, result: SeriesForecast) -> tuple[Any, Any]:
        """The steps ahead that have a future row, and its index. A time may be a little off."""
        if self._panel.reading is None or result.future is None or result.last is None:
            return (np.arange(min(self._horizon, len(future))),) * 2
        wanted, given = result.future.instants, future["instant"]
        tolerance = np.diff(wanted, prepend=result.last.instants).min() // 4
        rows = np.minimum(np.searchsorted(given, wanted - tolerance), len(future) - 1)
        steps = np.flatnonzero(np.abs(given[rows] - wanted) <= tolerance)
        return steps, rows[steps]


def row_history(p: Forecaster, n_features: int) -> RowHistory:
    """The history of a forecaster's rows without times, as far as its metadata have it."""
    record = p.metadata.get(_ROWS_KEY, {})
    if record.get("n") == p.n_seen:
        return RowHistory.from_record(True, record)
    # The rows were learnt in Python, or only their last targets were recorded.
    return RowHistory.starting(True, p.n_seen, p.n_values, record.get("targets", ()), n_features)


def last_time(p: Forecaster) -> Times | None:
    if (time := p.last_time) is None:
        return None
    import pandas as pd

    found = times_in(pd.Index([time], name="time"))
    return found and found[1]
