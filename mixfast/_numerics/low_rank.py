"""A partial Cholesky factor of a large positive semi-definite matrix, from some of its columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixfast._lib.checks import Floats

# Columns that are tried at once, and the share of the trace that may be left.
BLOCK, NEGLIGIBLE = 48, 1e-14


def partial_cholesky(rows_at: Callable[[Any], Floats], diagonal: Floats, most: int) -> Floats:
    """F, of at most `most` rows, with F'F near the matrix. `rows_at(indices)` gives its rows."""
    from scipy.linalg import lapack, solve_triangular

    factor, rank, left = np.empty((most, len(diagonal))), 0, diagonal.copy()
    floor = NEGLIGIBLE * diagonal.sum()
    while rank < most and (shares := np.cumsum(left))[-1] > floor:
        # Evenly through what is left, as the largest entries would all be neighbours.
        levels = (np.arange(BLOCK) + (0.5 + rank * 0.618034) % 1) / BLOCK
        tried = np.unique(np.append(np.searchsorted(shares, levels * shares[-1]), left.argmax()))
        rows = rows_at(tried) - factor[:rank, tried].T @ factor[:rank]
        # A pivot far below the largest would magnify the rounding in the other rows.
        least = max(1e-4 * left.max(), 4e-16 * diagonal.max())
        triangle, order, found, _ = lapack.dpstrf(rows[:, tried], tol=least, lower=1)
        if (found := min(found, most - rank)) == 0 or left.max() <= least:
            break
        new = solve_triangular(triangle[:found, :found], rows[order[:found] - 1], lower=True)
        factor[rank : rank + found], rank = new, rank + found
        left = np.maximum(left - np.einsum("ij,ij->j", new, new), 0)
    return factor[:rank]
