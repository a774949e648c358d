"""The time steps t at which an error is measured or bounded: their checks, and a search."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats, count

LARGEST_T = 1e300
# np.geomspace gives 7.999999999999999 for 8. A time this close to a whole number stands for it.
ROUNDING = 1e-13


def checked_times(t: Any, largest: float = LARGEST_T) -> Floats:
    """A copy of `t` in its own shape. Times are floats, because they may not fit in an int64."""
    if isinstance(t, bool | str) or (isinstance(t, numbers.Integral) and int(t) > largest):
        raise ValueError(f"t must be whole numbers from 1 to {largest:g}")
    times = _snapped(floats("t", t).reshape(np.shape(t)))
    if not (valid := (times >= 1) & (times <= largest) & (times == np.floor(times))).all():
        raise ValueError(
            f"t must be whole numbers from 1 to {largest:g}, not {times.flat[np.argmin(valid)]}"
        )
    return times


def step_times(name: str, t: Any) -> NDArray[np.int64]:
    """`t` as integers in its own shape, for a run that takes every step up to it."""
    if type(t) is np.ndarray and t.dtype == np.int64 and t.size and 1 <= t.min() <= t.max() < 2**53:
        return t.copy()
    if isinstance(t, np.ndarray | np.generic):
        floats(name, t)  # Refuses masked entries and dates.
    given = np.asarray(t, dtype=object)
    checked = [
        count(name, _snapped(each) if isinstance(each, float) else each, 1) for each in given.flat
    ]
    return np.array(checked, np.int64).reshape(given.shape)


def first_t_within(error: float, total: Callable[[Floats], Floats], uneven: int = 0) -> int:
    """The first t after which `total` stays within `error`.

    A bound can rise before it falls. Up to t = `uneven` it may do so at any step.
    """
    parts = np.arange(1, uneven + 2), np.logspace(0, 18, 1801), np.logspace(18, 300, 283)
    grid = np.unique(np.rint(np.concatenate(parts)))
    bounds = total(grid)
    if bounds[-1] > error:
        raise ValueError(
            f"the bound is still {bounds[-1]:.3g} at t = {LARGEST_T:g}, above error={error:g}; "
            "raise lam, or lower theta"
        )
    while (above := np.flatnonzero(bounds > error)).size:
        low, high = grid[above[-1] : above[-1] + 2]
        grid = np.unique(np.rint(np.linspace(low, high, 513)))
        if len(grid) == 2:
            return int(high)
        bounds = total(grid)
    return 1


def _snapped(times: Floats | float) -> Floats:
    """`times`, with each that is within rounding of a whole number replaced by that number."""
    nearest = np.rint(times)
    return np.where(np.isclose(times, nearest, rtol=ROUNDING, atol=0), nearest, times)
