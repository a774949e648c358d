"""The spacing that a pandas index states with its `freq`."""

import dataclasses
import json
from typing import Any

import numpy as np

from mixfast._lib.archive import require
from mixfast._times.inference import likeliest_spacing
from mixfast._times.spacing import Even, Spacing
from mixfast._times.ticks import DAY, Ticks, Times

# Enough steps of an offset to show its seasons.
_SAMPLE = 48


def stated_spacing(index: Any, first: Times) -> Spacing | None:
    """`first` has the index's first time."""
    import pandas as pd

    offset = getattr(index, "freq", None)
    if offset is None or offset.n <= 0 or isinstance(index, pd.PeriodIndex):
        return None
    if isinstance(offset, pd.offsets.Day):
        return Even(offset.n * DAY, int(first.clocks[0] % (offset.n * DAY)), on_clock=True)
    if isinstance(offset, pd.offsets.Tick):
        step = max(offset.nanos // 1000, 1)
        return Even(step, int(first.instants[0] % step))
    options = {key: each for key, each in offset.kwds.items() if key not in ("calendar", "offset")}
    # An offset's short name would lose its holidays, its week and its hours.
    record = [type(offset).__name__, offset.n, options]
    bare = Offset(json.dumps(record, default=lambda each: str(each).removesuffix(":00")), ())
    sample = Times.plain(bare.following(first, np.arange(_SAMPLE)))
    found = likeliest_spacing(sample)
    is_same = "holidays" not in options and (found.steps(sample) == 1).all()
    if is_same and not found.n_astray(sample) and not hasattr(offset, "start"):
        return found
    return dataclasses.replace(bare, periods=found.seasons if found.steps(sample).all() else ())


@dataclasses.dataclass(frozen=True)
class Offset(Spacing):
    """A pandas offset that no other spacing can stand for, such as one with holidays."""

    text: str
    periods: tuple[int, ...]

    @property
    def seasons(self) -> tuple[int, ...]:
        return self.periods

    def steps(self, times: Times) -> Ticks:
        end = times.clocks[-1].view("M8[us]")
        grid = self._range(times, end=end)
        fits = np.isin(times.clocks[1:], grid)
        return np.diff(np.searchsorted(grid, times.clocks)) * fits

    def following(self, last: Times, steps: Ticks) -> Ticks:
        return self._range(last, periods=int(steps.max()) + 1)[steps]

    def _range(self, times: Times, **extent: Any) -> Ticks:
        import pandas as pd

        start = times.clocks[0].view("M8[us]")
        return pd.date_range(start, freq=self._offset(), unit="us", **extent).asi8

    def _offset(self) -> Any:
        import pandas as pd

        name, n, options = json.loads(self.text)
        kind = getattr(pd.offsets, name, None)
        require(isinstance(kind, type) and issubclass(kind, pd.offsets.BaseOffset), "a date offset")
        return kind(n, **options)  # type: ignore[misc]

    def __str__(self) -> str:
        return str(self._offset().freqstr)
