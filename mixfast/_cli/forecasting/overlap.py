"""Without times, rows that a model has already learnt are known by their values."""

from collections.abc import Iterable

import numpy as np

from mixfast import Forecaster
from mixfast._lib.checks import Floats

KEY = "mixfast forecast: latest values"
_KEPT = 32
# Values that change less often than this may well come again by chance.
_FEWEST_CHANGES = 8


def latest_values(p: Forecaster) -> Floats:
    return np.array(p.metadata.get(KEY, []), np.float64).reshape(-1)


def remember(p: Forecaster, values: Floats) -> None:
    if len(values):
        latest = np.append(latest_values(p), values[-_KEPT:])[-_KEPT:].tolist()
        p.metadata[KEY] = [None if np.isnan(each) else each for each in latest]


def overlap(latest: Floats, blocks: Iterable[Floats]) -> tuple[int, bool]:
    """The number of first rows that surely end with `latest`, and whether others may do so."""
    # Infinity stands before the file's first row. It matches any value, as a gap in `latest` does.
    values, n_rows, n_sure, end, longest = np.full(len(latest), np.inf), 0, 0, 0, 0
    for block in blocks if np.isfinite(latest).any() else ():
        values, fits = np.append(values[-len(latest) :], block), np.full(len(block), True)
        for k in np.flatnonzero(~np.isnan(latest)):
            own = values[k + 1 : k + 1 + len(block)]
            fits &= (own == latest[k]) | np.isinf(own)
        for stop in n_rows + 1 + np.flatnonzero(fits)[: 2 * _KEPT]:
            shared = latest[-stop:][~np.isnan(latest[-stop:])]
            longest = max(longest, stop if len(shared) else 0)
            if np.count_nonzero(np.diff(shared)) >= _FEWEST_CHANGES:
                n_sure, end = n_sure + 1, int(stop)
        n_rows += len(block)
    if n_sure == 1:
        return end, False
    return 0, bool(longest >= min(max(n_rows, 1), _FEWEST_CHANGES))
