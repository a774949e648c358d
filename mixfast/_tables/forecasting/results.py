"""What forecasting a table gives: for each series its scores, its past and its future."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from mixfast._forecasting.results import BacktestScores, Prediction, RowCounts
from mixfast._forecasting.times.ticks import Times
from mixfast._lib.arrays import regrouped
from mixfast._tables.dates.conversions import TimeStyle
from mixfast._tables.series.panel import SeriesName
from mixfast._tables.series.records import Spool, record_times
from mixfast._tables.table import CHUNK_ROWS

# A row of the past: its number, its time, its value, and the forecast one step before it.
PAST = np.dtype(
    [
        *((name, "i8") for name in ("row", "instant", "clock")),
        *((name, "f8") for name in ("actual", "prediction", "low", "high")),
    ]
)


@dataclasses.dataclass(kw_only=True)
class SeriesForecast:
    """The result for one series. It does not hold the forecaster, so that memory stays small."""

    name: SeriesName
    # The forecaster's repr, and its attributes after these rows.
    forecaster: str
    n_seen: int
    n_values: int
    spacing: str | None
    season: Any
    counts: RowCounts
    scores: BacktestScores
    # The last rows of the past, for a plot.
    latest: np.ndarray
    # How the file's rows were out of order, if they were.
    disorder: str
    has_unfinished_period: bool
    # The model's last time before these rows, and after them.
    resumed_at: Times | None
    last: Times | None
    # The forecast, if there are enough values. If they have times, also those ahead.
    ahead: Prediction | None = None
    future: Times | None = None
    style: TimeStyle | None = None
    # The first step ahead at which a feature is not known, or 0.
    unknown_step: int = 0

    @property
    def label(self) -> str:
        return "/".join(self.name)


@dataclasses.dataclass
class TableForecast:
    """The results for all series, in the natural order of their names."""

    series: list[SeriesForecast]
    # Whether the file has times. Without them, a resumed model may still have its own.
    has_times: bool
    # How to write the times of all series. None if the models have none.
    style: TimeStyle | None
    past_rows: Spool
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def has_names(self) -> bool:
        """Whether the table was split into series by some columns."""
        return bool(self.series[0].name)

    @property
    def counts(self) -> RowCounts:
        by_series = (vars(each.counts).values() for each in self.series)
        return RowCounts(*map(sum, zip(*by_series, strict=True)))

    def future_times(self, series: SeriesForecast) -> list[str] | None:
        return self.style.texts(series.future) if self.style and series.future else None

    def past(self) -> Iterator[tuple[SeriesForecast, np.ndarray, list[str] | None]]:
        """Blocks of `PAST`, each with its series and its times as text, if the past was kept."""
        style = self.style if self.has_times else None
        for key, series in enumerate(self.series):
            for rows in regrouped(self.past_rows.pieces(key), CHUNK_ROWS):
                yield series, rows, style.texts(record_times(rows)) if style else None
