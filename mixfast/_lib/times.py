"""The check of the times t at which a bound or an expected error is evaluated."""

import numbers
from typing import Any

import numpy as np

from mixfast._lib.checks import Floats, floats

LARGEST_T = 1e300


def checked_times(t: Any, largest: float = LARGEST_T) -> Floats:
    """A copy of `t` in its own shape. Times are floats, because they may not fit in an int64."""
    if isinstance(t, bool | str) or (isinstance(t, numbers.Integral) and int(t) > largest):
        raise ValueError(f"t must be whole numbers from 1 to {largest:g}")
    times = floats("t", t).reshape(np.shape(t))
    if not (valid := (times >= 1) & (times <= largest) & (times == np.floor(times))).all():
        raise ValueError(
            f"t must be whole numbers from 1 to {largest:g}, not {times.flat[np.argmin(valid)]}"
        )
    return times.copy()
