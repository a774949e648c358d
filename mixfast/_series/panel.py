"""Several series in one pandas object: taking them apart, and putting results together."""

import datetime
from collections.abc import Iterator
from typing import Any

import numpy as np

from mixfast._lib.columns import is_pandas
from mixfast._times.axis import times_in


def is_wide(y: Any) -> bool:
    """Whether y has a column for each series. Otherwise its index names each row's series."""
    if is_pandas(y) and y.index.nlevels > 1 and (y.ndim == 1 or y.shape[1] == 1):
        return False
    if is_pandas(y) and y.ndim == 2 and y.index.nlevels == 1 and not _has_labels(y):
        if not y.columns.is_unique:
            raise ValueError("two columns of y have the same name")
        return True
    raise TypeError(
        "y must be a pandas DataFrame with a column for each series, or a Series whose index has "
        "levels for the series and the time, as frame.set_index(['store', 'date'])['sales'] has"
    )


def _has_labels(frame: Any) -> bool:
    return len(frame) > 0 and any(isinstance(x, str | datetime.date) for x in frame.iloc[0])


def level_names(index: Any) -> list[Any]:
    return [index.names[k] for k in _naming_levels(index)]


def _naming_levels(index: Any) -> list[int]:
    """All but the level of times, which is the last one if none or several hold times."""
    levels = range(index.nlevels)
    dated = [k for k in levels if times_in(index.levels[k])]
    return [k for k in levels if k != (dated or levels)[-1]]


def groups(long: Any) -> Iterator[tuple[Any, np.ndarray, Any]]:
    """Each series' name, the positions of its rows, and those rows on an index of one level."""
    levels = _naming_levels(long.index)
    if any((long.index.codes[k] < 0).any() for k in levels):
        raise ValueError("some rows have no series name in the index; drop them, or give them one")
    flat = long.droplevel(levels)
    grouped = long.groupby(level=levels if levels[1:] else levels[0], sort=False, observed=True)
    for name, positions in grouped.indices.items():
        yield name, positions, flat.iloc[positions]


def stacked(by_name: dict[Any, Any], level_names: list[str | None]) -> Any:
    """One Series, with the names before the times in its index."""
    import pandas as pd

    whole = pd.concat(by_name)
    n_levels = whole.index.nlevels - 1
    names = level_names if len(level_names) == n_levels else [None] * n_levels
    return whole.rename_axis([*names, whole.index.names[-1]])
