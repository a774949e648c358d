"""Checks of arguments at the Python edge. Each error names the argument and what would do."""

import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

# The largest input or output. Squares, and coefficients made from them, then stay finite.
LARGEST = 1e100
# How far from 1 the sum of some probabilities may be.
SUM_TOLERANCE = 1e-9


def real(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    open_low: bool = False,
    open_high: bool = False,
) -> float:
    """`value` as a finite float between `low` and `high`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    above = number > low if open_low else number >= low
    below = number < high if open_high else number <= high
    if not (math.isfinite(number) and above and below):
        left = "(" if open_low or low == -math.inf else "["
        right = ")" if open_high or high == math.inf else "]"
        raise ValueError(
            f"{name} must be a finite number in {left}{low:g}, {high:g}{right}, not {number!r}"
        )
    return number


def count(name: str, value: Any, low: int = 0, high: int = 2**62) -> int:
    """`value` as an int between `low` and `high`. Whole floats such as 1e6 will do."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not isinstance(value, numbers.Integral) and not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}")
    number = int(value) if isinstance(value, numbers.Integral) else int(float(value))
    if number < low:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if number > high:
        raise ValueError(f"{name} must be at most {high:,}, not {number:,}")
    return number


def whole_numbers(name: str, values: Any) -> NDArray[np.int64]:
    """`values`, each at least 1, in their own shape."""
    given = np.asarray(values, dtype=object)
    checked = [count(name, each, 1) for each in given.ravel()]
    return np.array(checked, np.int64).reshape(given.shape)


def floats(name: str, values: Any) -> Floats:
    """`values` as a C-contiguous float64 array, copied only if need be. Never write to it."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop or fill them first")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def points(name: str, values: Any, dim: int | None) -> Floats:
    """`values`, of shape (n,) or (n, d), as (n, d). `dim` is the d to insist on, if any."""
    array = floats(name, values)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(
            f"{name} must have shape (n,) or (n, d), not {array.shape}; each point is a row"
        )
    if array.shape == (0,):
        return array.reshape(0, dim or 1)
    rows = array[:, None] if array.ndim == 1 else array
    if dim is not None and rows.shape[1] != dim:
        raise ValueError(
            f"{name} has shape {array.shape}, but points here have {dim} "
            f"coordinate{'s' * (dim > 1)}; pass an array of shape (n, {dim})"
        )
    return rows


def require_moderate(name: str, values: Floats) -> None:
    """Refuse NaN, infinity and magnitudes past LARGEST."""
    if values.size == 0 or (values.min() >= -LARGEST and values.max() <= LARGEST):
        return
    place = tuple(np.argwhere(~(np.abs(values) <= LARGEST))[0])
    value = values[place]
    if np.isfinite(value):
        raise ValueError(f"row {place[0]} of {name} holds {value}, past {LARGEST:g}; rescale it")
    shown = "NaN" if np.isnan(value) else value
    raise ValueError(
        f"row {place[0]} of {name} holds {shown}; drop or fill rows that are not finite"
    )


def stochastic_matrix(name: str, values: Any, *, doubly: bool = False) -> Floats:
    """A read-only copy of a square matrix whose rows, and columns if `doubly`, sum to 1."""
    matrix = np.array(floats(name, values))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise ValueError(f"{name} must be square, not of shape {matrix.shape}")
    if not (valid := (matrix >= 0) & (matrix <= 1 + SUM_TOLERANCE)).all():
        i, j = np.argwhere(~valid)[0]
        raise ValueError(f"entry [{i}, {j}] of {name} is {matrix[i, j]}, not a probability")
    for line, sums in [("row", matrix.sum(axis=1)), ("column", matrix.sum(axis=0))][: 1 + doubly]:
        if (wrong := np.abs(sums - 1) > SUM_TOLERANCE).any():
            k = np.argmax(wrong)
            raise ValueError(
                f"{line} {k} of {name} sums to {sums[k]:.12g}; every row"
                f"{' and column' * doubly} must sum to 1"
            )
    matrix.flags.writeable = False
    return matrix
