"""Checks of arguments at the Python edge. Each error names the argument and what would do."""

import datetime
import math
import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

# The largest input or output. Squares, and coefficients made from them, then stay finite.
LARGEST = 1e100
# How far from 1 the sum of some probabilities may be.
_SUM_TOLERANCE = 1e-9
_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)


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
        value = value[()]
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, numbers.Real):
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
        value = value[()]
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, numbers.Real):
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
    require_unmasked_numbers(name, values)
    given = np.asarray(values, dtype=object)
    checked = [count(name, each, 1) for each in given.ravel()]
    return np.array(checked, np.int64).reshape(given.shape)


def floats(name: str, values: Any) -> Floats:
    """`values` as a C-contiguous float64 array, copied only if need be. Never write to it.

    Every array that a user passes comes through here. A sparse one is made dense.
    """
    array = require_unmasked_numbers(name, values.toarray() if _is_sparse(values) else values)
    try:
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def require_unmasked_numbers(name: str, values: Any) -> NDArray[Any]:
    """`values` as an array, unless a cast to float would silently drop a mask or a unit of time."""
    if _has_masked_entry(values):
        raise ValueError(f"{name} has masked entries; drop or fill them first")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise ValueError(
            f"{name} must be an array of real numbers, but it holds dates or durations; convert "
            "them in a unit of your choice, such as (dates - start) / np.timedelta64(1, 'D')"
        )
    return array


def _has_masked_entry(values: Any) -> bool:
    if not isinstance(values, list | tuple):
        return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)
    nested = any(
        issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in set(map(type, values))
    )
    return nested and any(map(_has_masked_entry, values))


def _is_sparse(values: Any) -> bool:
    # Importing scipy.sparse to ask it would slow every start.
    return hasattr(type(values), "toarray")


def rounding_of(values: Any) -> float:
    """The relative precision in which the user holds these numbers: 1.2e-7 for float32."""
    dtype = values.dtype if _is_sparse(values) else np.asarray(values).dtype
    return float(np.finfo(dtype if dtype.kind == "f" else float).eps)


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
            f"coordinate{'s' if dim > 1 else ''}; pass an array of shape (n, {dim})"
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


def probabilities(name: str, values: Any) -> Floats:
    """Numbers that are at least 0 and sum to 1. Those in float32 are rescaled to do so."""
    given, tolerance = floats(name, values), _sum_tolerance(values)
    if not ((given >= 0).all() and abs(given.sum() - 1) <= tolerance):
        raise ValueError(f"{name} must be at least 0 and sum to 1, not {given.tolist()}")
    return given if tolerance == _SUM_TOLERANCE else given / given.sum()


def stochastic_matrix(name: str, values: Any, *, doubly: bool = False) -> Floats:
    """A read-only copy of a square matrix whose rows, and columns if `doubly`, sum to 1."""
    matrix, tolerance = np.array(floats(name, values)), _sum_tolerance(values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise ValueError(f"{name} must be square, not of shape {matrix.shape}")
    if not (valid := (matrix >= 0) & (matrix <= 1 + tolerance)).all():
        i, j = np.argwhere(~valid)[0]
        raise ValueError(f"entry [{i}, {j}] of {name} is {matrix[i, j]}, not a probability")
    if tolerance > _SUM_TOLERANCE:
        _require_unit_sums(name, matrix, tolerance, doubly)
        matrix = _balanced(matrix) if doubly else matrix / matrix.sum(axis=1, keepdims=True)
    _require_unit_sums(name, matrix, _SUM_TOLERANCE, doubly)
    matrix.flags.writeable = False
    return matrix


def _sum_tolerance(values: Any) -> float:
    return max(_SUM_TOLERANCE, min(16 * rounding_of(values), 2e-3))


def _require_unit_sums(name: str, matrix: Floats, tolerance: float, doubly: bool) -> None:
    lines = {"row": 1, "column": 0} if doubly else {"row": 1}
    for line, axis in lines.items():
        sums = matrix.sum(axis=axis)
        if (wrong := np.abs(sums - 1) > tolerance).any():
            k = np.argmax(wrong)
            raise ValueError(
                f"{line} {k} of {name} sums to {sums[k]:.12g}; every {' and '.join(lines)} must "
                "sum to 1"
            )


def _balanced(matrix: Floats) -> Floats:
    """Rescale the rows and columns of a nearly doubly stochastic matrix, by Newton's method."""
    for _ in range(3):
        rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
        jacobian = np.block([[np.diag(rows), matrix], [matrix.T, np.diag(columns)]])
        changes = np.linalg.lstsq(jacobian, 1 - np.concatenate([rows, columns]), rcond=1e-12)[0]
        matrix = matrix * np.outer(*np.exp(changes).reshape(2, -1))
    return matrix
