"""The range of each column so far, by which a sentinel is told from a real value.

A value is judged by the rows before it alone, so it does not matter how the rows are split.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfast._lib.archive import require
from mixfast._lib.checks import Floats
from mixfast._lib.columns import Names
from mixfast._lib.sentinels import FEWEST_DISTINCT, is_far, is_long, is_usual, sentinel_text

# Rows are measured this many at a time, which keeps a call with one row quick.
_BATCH = 256


class SentinelFault(ValueError):
    """A value that may be a sentinel or real. The command line words its own advice."""

    def __init__(self, column: int, name: str, text: str) -> None:
        super().__init__(
            f"{name} is {text} more than once, far from its other values. If that marks a missing "
            f"value, replace it with NaN. If it is a real value, pass not_missing=[{text}]"
        )
        self.column, self.text = column, text

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


class _Column(NamedTuple):
    """`distinct` has the first distinct values, and `suspects` those that might be sentinels."""

    low: float = np.nan
    high: float = np.nan
    distinct: tuple[float, ...] = ()
    suspects: tuple[float, ...] = ()

    def scanned(self, values: Floats) -> tuple["_Column", np.ndarray]:
        """The column after these values, and the places of those that are far."""
        usual = np.flatnonzero(is_usual(values))
        plain = np.append(np.nan, values)
        plain[usual + 1] = np.nan
        lows, highs = np.fmin(plain, self.low), np.fmax(plain, self.high)
        lows, highs = np.fmin.accumulate(lows), np.fmax.accumulate(highs)
        distinct, varied_from = self.distinct, 0
        while len(distinct) < FEWEST_DISTINCT:
            is_new = ~np.isnan(plain) & ~np.isin(plain, distinct)
            varied_from = int(is_new.argmax()) or len(plain)
            if not is_new.any():
                break
            distinct += (float(plain[varied_from]),)
        found, low, high = values[usual], lows[usual], highs[usual]
        distance = np.nan_to_num(np.maximum(low - found, found - high), nan=np.inf)
        far = usual[is_far(found, distance, high - low, low, usual >= varied_from)]
        suspects = sorted({*self.suspects, *values[far][~is_long(values[far])].tolist()})
        return _Column(float(lows[-1]), float(highs[-1]), distinct, tuple(suspects)), far


@dataclasses.dataclass(frozen=True)
class Ranges:
    """The target is the first column. `waiting` has the rows that are not yet measured."""

    columns: tuple[_Column, ...] = ()
    waiting: tuple[Floats, ...] = ()

    def after(self, values: Floats) -> "Ranges":
        ranges = Ranges(self.columns, (*self.waiting, values))
        return ranges if len(values) * len(ranges.waiting) < _BATCH else Ranges(ranges._measured())

    def sentinels_in(self, values: Floats, names: Names, real: Sequence[float]) -> Any:
        """Which of the next values are sentinels. One that may as well be real is an error."""
        found = is_usual(values)
        if not np.count_nonzero(found):
            return found
        columns = self._measured() or (_Column(),) * values.shape[1]
        for k in np.flatnonzero(found.any(axis=0)).tolist():
            own, found[:, k] = values[:, k], False
            far = columns[k].scanned(own)[1]
            far = far[~np.isin(own[far], real)]
            found[far, k] = is_long(own[far])
            for value, n in zip(*np.unique(own[far], return_counts=True), strict=True):
                if n + (value in columns[k].suspects) > 1 and not is_long(value):
                    name = "y" if k == 0 else f"column {names[k - 1]!r} of X" if names else "X"
                    raise SentinelFault(k, name, sentinel_text(value))
        return found

    def _measured(self) -> tuple[_Column, ...]:
        if not self.waiting:
            return self.columns
        values = np.concatenate(self.waiting)
        columns = self.columns or (_Column(),) * values.shape[1]
        return tuple(each.scanned(own)[0] for each, own in zip(columns, values.T, strict=True))

    def get_state(self) -> list[Any]:
        return [
            [[] if np.isnan(low) else [low, high], list(distinct), list(suspects)]
            for low, high, distinct, suspects in self._measured()
        ]

    @classmethod
    def from_state(cls, state: list[Any], n_features: int) -> "Ranges":
        require(len(state) in (0, 1 + n_features), "a range for each column")
        columns = []
        for each in state:
            ends, distinct, suspects = (tuple(map(float, part)) for part in each)
            low, high = ends or (np.nan, np.nan)
            columns.append(_Column(low, high, distinct, suspects))
        return cls(tuple(columns))
