"""The sizes of the blocks and cells in which a Matern kernel's terms are merged.

src/mixfast/_core/cells.pyx has the method.
"""

import dataclasses
import functools
import math
from typing import ClassVar, Self

import numpy as np
from numpy.polynomial import polynomial

from mixfast._lib.checks import Floats
from mixfast._lib.limits import require_memory

# MF_NODES of src/simd/cell_sums.h.
NODES = 8
# A block spans from this many decay lengths to twice as many.
LEAST_SPAN = 8
DEPTHS = range(9, 21)
# Farther out, a node's own rounding would pass the error that is allowed.
MOST_KEY = 2**16
# By order, the error in the kernel within a cell, over its width to the power 2 order - 1.
_ERRORS = {2: 2.4e-4, 3: 1.3e-6}


@dataclasses.dataclass(frozen=True)
class CellPlan:
    """For the kernel amplitude * exp(-d) * (1 + d + ...), with `order` powers of d = rate * r."""

    order: int
    rate: float
    amplitude: float
    # A power of two, so that a point's place in its block is exact.
    width: float
    depth: int

    nodes: ClassVar[Floats] = np.cos(np.pi * (np.arange(NODES)[::-1] + 0.5) / NODES)

    @classmethod
    def within(cls, error: float, order: int, rate: float, amplitude: float) -> Self:
        width = 2.0 ** math.ceil(math.log2(LEAST_SPAN / rate))
        widest_cell = (error / _ERRORS[order]) ** (1 / (2 * order - 1))
        depth = math.ceil(math.log2(width * rate / widest_cell))
        return cls(order, rate, amplitude, width, max(depth, DEPTHS[0]))

    def resized(self, width: float, depth: int) -> Self:
        return dataclasses.replace(self, width=width, depth=depth)

    @property
    def span(self) -> float:
        return self.width * self.rate

    @property
    def n_cells(self) -> int:
        return 1 << self.depth

    @property
    def least_terms(self) -> int:
        """A block with this many terms is dense."""
        return max(self.n_cells // 2, 4096)

    @functools.cached_property
    def lagrange(self) -> Floats:
        """A column for each node's polynomial, lowest power first."""
        others = [np.delete(self.nodes, k) for k in range(NODES)]
        scales = [np.prod(node - rest) for node, rest in zip(self.nodes, others, strict=True)]
        return np.column_stack([polynomial.polyfromroots(rest) for rest in others]) / scales

    @functools.cached_property
    def series(self) -> Floats:
        """The kernel in powers of the distance in half cells, to rounding."""
        powers = np.arange(NODES + 1)
        decay = [(-1) ** k / math.factorial(k) for k in powers.tolist()]
        in_lengths = np.convolve(decay, [1, 1, 1 / 3][: self.order])[: NODES + 1]
        cell = self.span / self.n_cells
        n_terms = 1 + np.flatnonzero(np.abs(in_lengths) * cell**powers > 1e-17)[-1]
        return (in_lengths * (cell / 2) ** powers)[:n_terms]

    def block_bytes(self, channels: int) -> int:
        return 8 * self.n_cells * (3 + channels * (2 * self.order + NODES))

    def require_room(self, n_blocks: int, channels: int) -> None:
        request = "Holding the region that the inputs have visited"
        n_bytes = n_blocks * self.block_bytes(channels)
        require_memory(n_bytes, request, "Use a longer length scale or a budget")

    def keys_of(self, x: Floats) -> Floats:
        return np.floor(x / self.width)

    def dense_blocks(self, landmarks: Floats, n_terms: int) -> tuple[Floats, float]:
        """Their keys and about how many terms they hold, given an even sample of the centres."""
        keys, counts = np.unique(self.keys_of(landmarks), return_counts=True)
        held = counts * (n_terms / len(landmarks))
        is_dense = (held >= self.least_terms) & (np.abs(keys) <= MOST_KEY)
        return keys[is_dense], float(held[is_dense].sum())

    def as_terms(
        self, key: float, shares: Floats, low: float, high: float
    ) -> tuple[Floats, Floats]:
        """A block's centres and coefficients, given each cell's row of coefficients.

        A cell that `low` or `high` cuts gets new nodes between them, if its terms lay there.
        """
        used = np.flatnonzero(shares.any(axis=1))
        half, shares = self.width / self.n_cells / 2, shares[used]
        middles = key * self.width + (2 * used + 1) * half
        centres = middles[:, None] + half * self.nodes
        for cell in np.flatnonzero((centres[:, 0] < low) | (centres[:, -1] > high)):
            first, last = np.clip((np.array([low, high]) - middles[cell]) / half, -1, 1)
            inside = np.clip(
                middles[cell] + half * np.interp(self.nodes, [-1, 1], [first, last]), low, high
            )
            weights = polynomial.polyval((inside - middles[cell]) / half, self.lagrange)
            moved = np.linalg.lstsq(weights, shares[cell], rcond=1e-9)[0]
            if np.abs(weights @ moved - shares[cell]).max() <= 1e-7 * np.abs(shares[cell]).max():
                centres[cell], shares[cell] = inside, moved
        return centres.ravel(), shares.ravel()
