"""Learning every series of a table, on all cores."""

import argparse
import dataclasses
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mixfast._cli.data.table import chunk_rows, warn
from mixfast._cli.dates.style import Style
from mixfast._cli.forecasting.fan import MOST_PANELS
from mixfast._cli.forecasting.faults import explained
from mixfast._cli.forecasting.feed import DatedFeed, Feed
from mixfast._cli.forecasting.gather import Gathered
from mixfast._cli.forecasting.models import Models, Name, label
from mixfast._cli.forecasting.replay import Outcome, Replay
from mixfast._cli.forecasting.spool import Spool
from mixfast._lib.limits import require_memory
from mixfast._lib.threads import Pool
from mixfast._series.cautions import DataWarning
from mixfast._series.forecaster_set import BYTES_PER_SERIES
from mixfast._times.ticks import TimeFault, counted


class Job:
    """`past` gains each series' one-step forecasts, under its place in `names`."""

    def __init__(
        self, arguments: argparse.Namespace, models: Models, gathered: Gathered, past: Spool
    ) -> None:
        self._arguments, self._models, self.gathered, self.past = arguments, models, gathered, past
        self.names = sorted({*gathered.keys, *models.members}, key=_natural)
        self.outcomes: list[Outcome] = []
        self.is_resumed = arguments.resume is not None
        self._check_times()
        if not self.names:
            raise ValueError(f"{gathered.table.file} has no rows")
        if arguments.save is not None:
            request = f"Saving {len(self.names):,} series"
            require_memory(2 * BYTES_PER_SERIES * len(self.names), request, "Split the file")

    def run(self, pool: Pool, advance: Callable[[int], None]) -> None:
        found: dict[int, Outcome] = {}

        def learn(place: int) -> None:
            def record(past: np.ndarray) -> None:
                if self._arguments.predictions is not None:
                    self.past.add(place, past[~np.isnan(past["prediction"])])
                advance(len(past))
                pool.check_running()

            found[place] = self._learn(self.names[place], record)
            if place >= MOST_PANELS:
                found[place].latest = found[place].latest[:0].copy()

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)
            pool.each(learn, range(len(self.names)))
        self.outcomes = [found[place] for place in range(len(self.names))]
        if not any(each.ahead for each in self.outcomes):
            most = max(each.n_values for each in self.outcomes)
            rows = (
                "its longest series" if self.gathered.by else counted(self.gathered.n_rows, "row")
            )
            raise ValueError(
                f"column {self._models.settings.target!r} of {self.gathered.table.file} has "
                f"{counted(most, 'value')} in {rows}; a forecast needs at least 2"
            )

    @property
    def style(self) -> Style | None:
        """One for all series. None if they have no times."""
        styles = [each.style for each in self.outcomes if each.style]
        if not styles:
            return None
        style, reading = min(styles, key=lambda each: each.tick), self.gathered.reading
        if reading is None or self._models.settings.every:
            return style
        return dataclasses.replace(style, grain=reading.spelling.grain)

    def _check_times(self) -> None:
        gathered, members = self.gathered, self._models.members
        are_dated = {p.last_time is not None for p in members.values() if p.n_seen}
        if gathered.reading and False in are_dated:
            warn(
                "the model has learnt rows without times, so all rows of "
                f"{gathered.table.file} are taken as new"
            )
        if True in are_dated and not gathered.reading and self._arguments.time is None:
            raise ValueError(
                f"the model has times, but none were found in {gathered.table.file}. Name them "
                "with --time, or pass --time none if these rows are the very next steps"
            )

    def _learn(self, name: Name, record: Callable[[np.ndarray], None]) -> Outcome:
        gathered, arguments, start = self.gathered, self._arguments, self._models.start_of(name)
        n_features = len(self._models.settings.features)
        own = (
            gathered,
            gathered.keys.get(name, -1),
            chunk_rows(max(4 * arguments.horizon, n_features)),
        )
        prefix = f"series {label(name)!r}: " if name else ""
        feed = DatedFeed(*own, start) if gathered.reading else Feed(*own)
        try:
            replay = Replay(feed, start, n_features, record)
            outcome, p = replay.run(name, arguments.horizon, arguments.level)
        except TimeFault as fault:
            assert isinstance(feed, DatedFeed)
            raise ValueError(prefix + explained(fault, gathered, feed)) from None
        except ValueError as error:
            raise ValueError(f"{prefix}{error}") from None
        if arguments.save is not None:
            self._models.members[name] = p
        return outcome


def _natural(name: Name) -> list[Any]:
    """Store 2 comes before store 10."""
    padded = [re.sub(r"\d+", lambda digits: digits[0].zfill(24), each.casefold()) for each in name]
    return [padded, name]
