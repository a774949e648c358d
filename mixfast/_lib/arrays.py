"""Checks of users' arrays (numbers, points, probabilities, transition matrices), and their chunks.

Each error names the argument, the first bad row and the remedy.
"""

import datetime
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import LARGEST, Floats, count
from mixfast._lib.columns import Names, column_names, in_state_order, index_names, row_names
from mixfast._lib.limits import require_memory

_DOUBLE = np.dtype(np.float64)
_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)
# How Polars and Arrow spell those types, also inside a list or a struct.
_TIME_TYPE = re.compile(r"(^|[(<]|: )(date|time|duration)\w*([^\w:']|$)", re.IGNORECASE)
# How far from 1 the sum of some probabilities may be.
_SUM_TOLERANCE = 1e-9


def whole_numbers(name: str, values: Any) -> NDArray[np.int64]:
    """`values` as integers that are each at least 1, in their own shape."""
    require_unmasked_numbers(name, values)
    given = np.asarray(values, dtype=object)
    checked = [count(name, each, 1) for each in given.ravel()]
    return np.array(checked, np.int64).reshape(given.shape)


def floats(name: str, values: Any) -> Floats:
    """`values` as a C-contiguous float64 array, copied only if need be. Never write to it.

    Every array that a user passes comes through here. A sparse one is made dense.
    """
    if type(values) is np.ndarray and values.dtype is _DOUBLE and values.flags.carray:
        return values
    if _is_sparse(values):
        require_memory(8 * math.prod(values.shape), f"Making {name} dense", "Pass fewer rows")
        values = values.toarray()
    array = require_unmasked_numbers(name, values)
    try:
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def require_unmasked_numbers(name: str, values: Any) -> NDArray[Any]:
    """`values` as an array, unless a cast to float would silently drop a mask or a unit of time."""
    _require_nothing_hidden(name, values)
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    kinds = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise _holds_times(name)
    return array


def _require_nothing_hidden(name: str, values: Any) -> None:
    """Refuse what is gone once `values` is one array: masks, the types of its parts, and labels."""
    if isinstance(values, list | tuple):
        kinds = set(map(type, values))
        if all(issubclass(kind, int | float | np.generic) for kind in kinds):
            return
        # Many rows are checked together, which is several times faster.
        if all(issubclass(kind, list | tuple) for kind in kinds):
            _require_nothing_hidden(name, list(itertools.chain.from_iterable(values)))
            return
        if kinds == {np.ndarray}:
            values = list({each.dtype: each for each in values}.values())
        for each in values:
            _require_nothing_hidden(name, each)
        if any(hasattr(kind, "iloc") for kind in kinds):
            _require_one_order(name, values)
    elif isinstance(values, np.ndarray):
        if values.dtype.kind in "mM":
            raise _holds_times(name)
        if type(values) is not np.ndarray and np.ma.is_masked(values):
            raise ValueError(f"{name} has masked entries; drop or fill them first")
    elif hasattr(type(values), "schema"):
        # A table of Polars turns its times into numbers as soon as another column holds numbers.
        types = values.dtypes if hasattr(values, "dtypes") else values.schema.types
        for column, each in zip(column_names(values) or (), types, strict=False):
            if _TIME_TYPE.search(str(each)):
                raise _holds_times(name, f" in the column {column!r}")
    elif _TIME_TYPE.search(str(values.dtype) if hasattr(type(values), "to_arrow") else ""):
        raise _holds_times(name)


def _require_one_order(name: str, rows: Sequence[Any]) -> None:
    labels = {names for each in rows if (names := row_names(each) or column_names(each))}
    if len(set(map(frozenset, labels))) < len(labels):
        raise ValueError(
            f"the items of {name} have the same labels in different orders; align them first, as "
            "pd.DataFrame does for a list of rows"
        )


def _holds_times(name: str, place: str = "") -> ValueError:
    return ValueError(
        f"{name} must be an array of real numbers, but it holds dates or durations{place}; convert "
        "them in a unit of your choice, such as (dates - start) / np.timedelta64(1, 'D')"
    )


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
    """A read-only copy of a square matrix whose rows, and columns if `doubly`, sum to 1.

    The columns of a frame are put in the order of its rows.
    """
    matrix, tolerance = np.array(floats(name, values)), _sum_tolerance(values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise ValueError(f"{name} must be square, not of shape {matrix.shape}")
    matrix = _by_label(name, matrix, index_names(values), column_names(values), doubly)
    if not (valid := (matrix >= 0) & (matrix <= 1 + tolerance)).all():
        i, j = np.argwhere(~valid)[0]
        raise ValueError(f"entry [{i}, {j}] of {name} is {matrix[i, j]}, not a probability")
    if tolerance > _SUM_TOLERANCE:
        _require_unit_sums(name, matrix, tolerance, doubly)
        matrix = _balanced(matrix) if doubly else matrix / matrix.sum(axis=1, keepdims=True)
    _require_unit_sums(name, matrix, _SUM_TOLERANCE, doubly)
    matrix.flags.writeable = False
    return matrix


def _by_label(name: str, matrix: Floats, rows: Names, columns: Names, is_grid: bool) -> Floats:
    """`matrix`, with its columns in the order of its rows' labels.

    In a grid, the order of the states has a meaning, and only their numbers can tell it.
    """
    if rows is None:
        return matrix
    in_state_order(name, matrix, rows, None)
    places = np.arange(len(matrix), dtype=float)
    order = in_state_order(f"the header of {name}", places, columns, rows)
    if is_grid and not np.array_equal(order, places) and rows != tuple(map(str, range(len(rows)))):
        raise ValueError(
            f"the rows and the columns of {name} have their labels in different orders; put both "
            "in order from the lowest cell to the highest, as with matrix.loc[cells, cells]"
        )
    return matrix.take(order.astype(np.intp), axis=1)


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


def regrouped(
    parts: Iterable[NDArray[Any]], size: int, *, gives_empty: bool = False
) -> Iterator[NDArray[Any]]:
    """The rows of `parts` in contiguous chunks of `size`, so that no rounding depends on the parts.

    A chunk may be a view of a part. With `gives_empty`, a part that completes no chunk gives an
    empty one, so that the caller need not wait for long.
    """

    def joined() -> NDArray[Any]:
        return np.concatenate(waiting) if len(waiting) > 1 else np.ascontiguousarray(waiting[0])

    waiting: list[NDArray[Any]] = []
    n = 0
    for part in parts:
        if len(part):
            waiting.append(part)
        if (n := n + len(part)) >= size:
            rows = joined()
            n %= size
            yield from (rows[start : start + size] for start in range(0, len(rows) - n, size))
            waiting = [rows[-n:]] if n else []
        elif gives_empty:
            yield part[:0]
    if n:
        yield joined()
