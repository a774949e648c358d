"""--every: the mean of the rows in each hour, day or other period."""

import argparse
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mixfast._times.ticks import DAY, HOUR, MINUTE, SECOND, TimeFault

# For each unit: its spellings, pandas' rule for it, and about its length.
_UNITS = {
    "second": ("s|secs?|seconds?", "s", SECOND),
    "minute": ("mins?|minutes?", "min", MINUTE),
    "hour": ("h|hours?", "h", HOUR),
    "day": ("d|days?", "D", DAY),
    "week": ("w|weeks?", "W-MON", 7 * DAY),
    "month": ("mo|months?", "MS", 30 * DAY),
    "quarter": ("q|quarters?", "QS", 91 * DAY),
    "year": ("y|years?", "YS", 365 * DAY),
}
_MOST_PERIODS_IN_A_GAP = 10**6


def period_rule(text: str) -> str:
    """The normal form, such as "15 minute"."""
    for unit, (spellings, _, length) in _UNITS.items():
        if found := re.fullmatch(rf"([1-9]\d*)? ?({spellings})", text.strip().lower()):
            n = int(found[1] or 1)
            if n == 1 or DAY % (n * length) == 0:
                return f"{n} {unit}"
    raise argparse.ArgumentTypeError(
        f"{text!r} is not day, week, month, quarter, year, or a part of a day such as 15min or 1h"
    )


def means(blocks: Iterable[np.ndarray], every: str, zone: Any) -> Iterator[np.ndarray]:
    """A record for each period, at its start and with its last row. An empty one has row 0."""
    held = None
    for block in blocks:
        records = block if held is None else np.concatenate([held, block])
        found = _resampled(records, every, zone)
        held = records[records["time"] >= found["time"][-1]]
        yield found[:-1]
    if held is not None:
        yield _resampled(held, every, zone)


def _resampled(records: np.ndarray, every: str, zone: Any) -> np.ndarray:
    import pandas as pd

    n, unit = every.split()
    _, rule, length = _UNITS[unit]
    index = pd.DatetimeIndex(records["time"].astype("M8[us]"))
    index = index.tz_localize("UTC").tz_convert(zone) if zone else index
    for k in np.flatnonzero(np.diff(records["time"]) // length > _MOST_PERIODS_IN_A_GAP * int(n)):
        cause = f"{index[k + 1]} follows {index[k]} by over {_MOST_PERIODS_IN_A_GAP:,} periods"
        advice = "Correct the time if it is mistyped, or give --every a longer period"
        raise TimeFault("far", int(records["time"][k + 1]), cause, advice)
    frame = pd.DataFrame(records["values"], index).assign(row=records["row"])
    origin = "epoch" if length < DAY else "start_day"
    periods = frame.resample(n + rule, closed="left", label="left", origin=origin)
    values = periods.mean().drop(columns="row")
    found = np.zeros(len(values), records.dtype)
    found["time"], found["values"] = values.index.as_unit("us").asi8, values
    found["row"] = periods["row"].last().fillna(0)
    return found
