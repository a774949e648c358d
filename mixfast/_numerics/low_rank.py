"""Low-rank approximations: a pivoted Cholesky factor, and a randomised row space.

References
----------
H. Harbrecht, M. Peters and R. Schneider (2012), On the low-rank approximation by the pivoted
Cholesky decomposition. Applied Numerical Mathematics 62, 428-440.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixfast._core.dense import add_product, cholesky, dot, solve_lower
from mixfast._lib.checks import Floats

# Columns that are tried at once, and the share of the trace that may remain.
BLOCK, NEGLIGIBLE = 48, 1e-14


class PartialCholesky:
    """A factor F, such that F'F is near a positive semi-definite matrix. It grows on demand.

    `entries(rows, columns)` gives a block of the matrix. Pivots are taken a block at a time, until
    the factor has `most` rows, or only a `negligible` share of the trace remains.
    """

    def __init__(
        self,
        entries: Callable[[Any, Any], Floats],
        diagonal: Floats,
        most: int,
        negligible: float = NEGLIGIBLE,
    ) -> None:
        self._entries, self._floor = entries, negligible * diagonal.sum()
        self.diagonal, self.remaining = diagonal, diagonal.copy()
        # Rows that lie a power of two apart would contend for the same places in the cache.
        self._room = np.empty((min(most, len(diagonal)), len(diagonal) + 24))[:, : len(diagonal)]
        self.pivots = np.empty(0, np.intp)

    @property
    def rows(self) -> Floats:
        """The factor so far. Its columns at the `pivots` form an upper triangle."""
        return self._room[: len(self.pivots)]

    def grow_to(self, rank: int) -> Floats:
        """Up to `rank` rows of the factor. They do not depend on how it grew before."""
        while len(self.pivots) < min(rank, len(self._room)) and self._add_block():
            pass
        return self.rows[:rank]

    def trace_beyond(self, rank: int) -> float:
        """What so many rows of the factor leave of the matrix's trace."""
        return float(self.diagonal.sum()) - sum(dot(row, row) for row in self.grow_to(rank))

    def _add_block(self) -> bool:
        earlier, remaining = self.rows, self.remaining
        rank, shares = len(earlier), np.cumsum(remaining)
        # A pivot far below the largest would magnify the rounding in the other rows.
        least = max(1e-4 * remaining.max(), 4e-16 * self.diagonal.max())
        if shares[-1] <= self._floor or remaining.max() <= least:
            return False
        # Evenly through the remaining diagonal, as the largest entries would all be neighbours.
        levels = (np.arange(BLOCK) + (0.5 + rank * 0.618034) % 1) / BLOCK
        tried = np.unique(
            np.append(np.searchsorted(shares, levels * shares[-1]), remaining.argmax())
        )
        block, known = np.array(self._entries(tried, tried), order="C"), earlier[:, tried]
        add_product(block, known.T, known, -1)
        triangle, order = cholesky(block, 0, least)
        found = len(order := order[: len(self._room) - rank])
        if found == 0:
            return False
        new = self._room[rank : rank + found]
        new[:] = self._entries(tried[order], slice(None))
        add_product(new, known[:, order].T, earlier, -1)
        solve_lower(triangle[:found, :found], new)
        self.remaining = np.maximum(remaining - np.einsum("ij,ij->j", new, new), 0)
        self.remaining[tried[order]] = 0
        self.pivots = np.append(self.pivots, tried[order])
        return True


def row_space(matrix: Floats, most: int, relative: float) -> Floats | None:
    """An orthonormal basis of fewer than `most` rows for the matrix's rows, or else None.

    Random combinations of the rows give the basis. Each row is then checked to lie in its span,
    to within `relative` times its largest entry.
    """
    scaled = matrix / np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-300)
    combinations = np.random.default_rng(0).random((most, len(matrix))) - 0.5
    columns, triangle = np.linalg.qr((combinations @ scaled).T)
    # Each diagonal entry is what the earlier combinations miss of a new one.
    rank = int(np.flatnonzero(np.abs(triangle.diagonal()) > relative).max(initial=0)) + 4
    if rank >= most:
        return None
    basis = np.ascontiguousarray(columns[:, :rank].T)
    return basis if np.abs(scaled @ basis.T @ basis - scaled).max() <= relative else None
