"""Thin factors of large matrices."""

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


def row_space(matrix: Floats, most: int, relative: float) -> Floats | None:
    """Fewer than `most` orthonormal rows, whose span has each row to a share of its largest entry.

    None if they were not found. Random combinations suggest them, and then every entry is checked.
    """
    scaled = matrix / np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-300)
    mixtures = np.random.default_rng(0).random((most, len(matrix))) - 0.5
    columns, triangle = np.linalg.qr((mixtures @ scaled).T)
    # Each diagonal entry is what the earlier combinations miss of a new one.
    rank = int(np.flatnonzero(np.abs(triangle.diagonal()) > relative).max(initial=0)) + 4
    if rank >= most:
        return None
    basis = np.ascontiguousarray(columns[:, :rank].T)
    return basis if np.abs(scaled @ basis.T @ basis - scaled).max() <= relative else None
