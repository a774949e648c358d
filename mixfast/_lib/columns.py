"""The column names of a data frame, so that a later frame is read by name and not by position."""

import warnings
from typing import Any, TypeAlias

from mixfast._lib.archive import require
from mixfast._lib.checks import Floats

Names: TypeAlias = tuple[str, ...] | None


def column_names(table: Any) -> Names:
    """For a table of pandas, Polars or Arrow. None for anything else."""
    for attribute in ("column_names", "columns"):
        # On the type, because pandas makes an attribute of each column.
        if hasattr(type(table), attribute):
            return tuple(map(str, getattr(table, attribute)))
    return None


def row_names(row: Any) -> Names:
    """For one row of a pandas frame. None for anything else."""
    return tuple(map(str, row.index)) if hasattr(row, "iloc") and row.ndim == 1 else None


def stored_names(names: Any, dim: int | None) -> Names:
    """The names in a saved model, checked against its dimension."""
    if names is None:
        return None
    fitting = isinstance(names, list) and len(names) == dim
    require(fitting and all(isinstance(each, str) for each in names), "a name for each column")
    return tuple(names)


def in_known_order(name: str, rows: Floats, given: Names, known: Names, stacklevel: int) -> Floats:
    """`rows`, whose columns are named `given`, with the columns in the order of `known`."""
    if given is None or known is None or given == known or len(known) == 1:
        return rows
    if sorted(given) == sorted(known) and len(set(known)) == len(known):
        return rows.take([given.index(each) for each in known], axis=1)
    trouble = f"{name} has the columns {list(given)}, but {list(known)} were expected"
    remedy = "Rename them, or pass an array to match them by position"
    if any(each in known and each != wanted for each, wanted in zip(given, known, strict=True)):
        raise ValueError(f"{trouble}. {remedy}")
    if tuple(map(str, range(len(known)))) not in (given, known):
        message = f"{trouble}; they are taken in this order. {remedy}"
        warnings.warn(message, UserWarning, stacklevel=stacklevel + 1)
    return rows
