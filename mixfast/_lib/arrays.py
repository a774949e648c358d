"""Checks of users' arrays. Each error names the argument, the first bad row and the remedy."""

import datetime
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import LARGEST, Floats, count
from mixfast._lib.columns import column_names, row_names
from mixfast._lib.limits import require_memory

_DOUBLE = np.dtype(np.float64)
_TIMES = (np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta)
# How Polars and Arrow spell those types, also inside a list or a struct.
_TIME_TYPE = re.compile(r"(^|[(<]|: )(date|time|duration)\w*([^\w:']|$)", re.IGNORECASE)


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
