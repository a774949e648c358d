"""--every: the mean of the rows in each hour, day or other period."""

import argparse
import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mixfast import Forecaster
from mixfast._cli.dates.zones import index_at
from mixfast._lib.checks import Floats
from mixfast._times.ticks import DAY, HOUR, MINUTE, SECOND, Ticks, TimeFault

# For each unit: its spellings, pandas' rule for it, and about its length.
_UNITS = {
    "second": ("s|secs?|seconds?", "s", SECOND),
    "minute": ("mins?|minutes?", "min", MINUTE),
    "hour": ("h|hours?", "h", HOUR),
    "day": ("d|days?", "D", DAY),
    "workday": ("work(ing )?days?", "B", DAY),
    "week": ("w|weeks?", "W-MON", 7 * DAY),
    "month": ("mo|months?", "MS", 30 * DAY),
    "quarter": ("q|quarters?", "QS", 91 * DAY),
    "year": ("y|years?", "YS", 365 * DAY),
}
KEY = "mixfast forecast: last period"
_MOST_IN_A_GAP = 10**6
_FEWEST_SLACKS, _SLACKS_KEPT = 5, 100


def period_rule(text: str) -> str:
    """The normal form, such as "15 minute"."""
    for unit, (spellings, _, length) in _UNITS.items():
        if found := re.fullmatch(rf"([1-9]\d*)? ?({spellings})", text.strip().lower()):
            n = int(found[1] or 1)
            if n == 1 or DAY % (n * length) == 0:
                return f"{n} {unit}"
    raise argparse.ArgumentTypeError(
        f"{text!r} is not day, workday, week, month, quarter, year, or a part of a day such as "
        "15min or 1h"
    )


@dataclasses.dataclass(frozen=True)
class Remainder:
    """What the next file needs to know of the last period that had a value.

    `last` is that value's time. `sums` and `counts` are by column, if the period was unfinished.
    `slack` is how long before its end a finished period may have its last value.
    """

    last: int
    slack: int
    sums: list[float] | None = None
    counts: list[float] | None = None


class Periods:
    """After a pass through `means`, the other attributes describe it."""

    def __init__(self, every: str, zone: Any, earlier: Remainder | None) -> None:
        n, unit = every.split()
        self._rule, self._length = n + _UNITS[unit][1], int(n) * _UNITS[unit][2]
        self._zone, self._earlier = zone, earlier
        self.remainder, self.n_old = earlier, 0

    def means(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """A record for each period, at its start and with its last row. An empty one has row 0.

        An unfinished period has no target. It and the later ones are kept only for their features.
        """
        held, slacks = None, np.empty(0, np.int64)
        for block in self._new(blocks):
            records = block if held is None else np.concatenate([held, block])
            found, ends, _ = self._resampled(records)
            valued = np.flatnonzero(~np.isnan(found["values"][:, 0]))
            cut = valued[-1] if len(valued) else 0
            held = records[records["time"] >= found["time"][cut]]
            slacks = np.append(slacks, _slacks(records, ends[valued[:-1]]))[-_SLACKS_KEPT:]
            yield found[:cut]
        if held is not None:
            yield self._closing(held, slacks)

    def _new(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The rows after the earlier ones. An empty row first reopens an unfinished period."""
        earlier, n_old = self._earlier, 0
        reopens = earlier is not None and earlier.sums is not None
        for block in blocks:
            new = block if earlier is None else block[block["time"] > earlier.last]
            n_old += len(block) - len(new)
            if earlier and reopens and len(new):
                new, reopens = np.append(np.zeros(1, new.dtype), new), False
                new["time"][0], new["values"][0] = earlier.last, np.nan
            if len(new):
                yield new
        self.n_old = n_old

    def _closing(self, held: np.ndarray, slacks: Ticks) -> np.ndarray:
        found, ends, _ = self._resampled(held)
        if not np.isnan(found["values"][0, 0]):
            last = int(held["time"][~np.isnan(held["values"][:, 0])].max(initial=held["time"][0]))
            slack = self._earlier.slack if self._earlier else 0
            if len(slacks) >= (_FEWEST_SLACKS if slack else 1):
                slack = int(np.quantile(slacks, 0.9, method="higher"))
            self.remainder = Remainder(last, slack)
            if ends[0] - last > slack:
                sums, counts = self._resampled(held[held["time"] <= last])[2]
                self.remainder = Remainder(last, slack, sums[0].tolist(), counts[0].tolist())
                found["values"][0, 0] = np.nan
        has_features = held["values"].shape[1] > 1
        return found if has_features else found[:1][~np.isnan(found["values"][:1, 0])]

    def _resampled(self, records: np.ndarray) -> tuple[np.ndarray, Ticks, tuple[Floats, Floats]]:
        """The periods' records, their ends, and their sums and counts."""
        import pandas as pd

        index = index_at(records["time"], self._zone)
        for k in np.flatnonzero(np.diff(records["time"]) // self._length > _MOST_IN_A_GAP):
            cause = f"{index[k + 1]} follows {index[k]} by over {_MOST_IN_A_GAP:,} periods"
            advice = "Correct the time if it is mistyped, or give --every a longer period"
            raise TimeFault("far", int(records["time"][k + 1]), cause, advice)
        frame = pd.DataFrame(records["values"], index).assign(row=records["row"])
        origin = "epoch" if self._length < DAY else "start_day"
        periods = frame.resample(self._rule, closed="left", label="left", origin=origin)
        rows = periods["row"].last().fillna(0)
        sums, counts = (np.array(each, float)[:, :-1] for each in (periods.sum(), periods.count()))
        if self._earlier and self._earlier.sums and records["time"][0] == self._earlier.last:
            sums[0] += self._earlier.sums
            counts[0] += self._earlier.counts
        found = np.zeros(len(rows), records.dtype)
        found["time"], found["row"] = rows.index.as_unit("us").asi8, rows
        found["values"] = sums / np.where(counts > 0, counts, np.nan)
        end = pd.date_range(rows.index[-1], periods=2, freq=self._rule).as_unit("us").asi8[1]
        return found, np.append(found["time"][1:], end), (sums, counts)


def stored_remainder(p: Forecaster) -> Remainder | None:
    return Remainder(**p.metadata[KEY]) if KEY in p.metadata else None


def _slacks(records: np.ndarray, ends: Ticks) -> Ticks:
    times = records["time"][~np.isnan(records["values"][:, 0])]
    places = np.searchsorted(times, ends) - 1
    return ends[places >= 0] - times[places[places >= 0]]
