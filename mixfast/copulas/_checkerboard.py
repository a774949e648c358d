"""Copulas that are constant on the cells of a grid."""

import functools
import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast._core import step as _step
from mixfast._core import step_explicit as _step_explicit
from mixfast._lib.checks import Floats, stochastic_matrix
from mixfast.copulas._base import Copula, Family
from mixfast.copulas._prob import Prob
from mixfast.copulas._traits import Traits

# Boards of different sizes are combined on a common one up to this size.
LARGEST_COMMON = 2048


class Checkerboard(Family):
    """From cell i of m equal ones, V is uniform on cell j with probability matrix[i, j].

    The rows and the columns of the matrix must each sum to 1.
    """

    _full_support: ClassVar[bool] = False

    def __init__(self, doubly_stochastic_matrix: ArrayLike) -> None:
        self._matrix = stochastic_matrix(
            "the checkerboard's matrix", doubly_stochastic_matrix, doubly=True
        )

    @property
    def matrix(self) -> Floats:
        return self._matrix

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Checkerboard) and np.array_equal(self.matrix, other.matrix)

    def __hash__(self) -> int:
        return hash(self.matrix.tobytes())

    def __repr__(self) -> str:
        m = len(self.matrix)
        return f"Checkerboard({self.matrix.tolist() if m <= 12 else f'<{m} by {m}>'})"

    @property
    def _parameters(self) -> tuple[Any, ...]:
        return (self.matrix,)

    @functools.cached_property
    def _sums(self) -> tuple[Floats, Floats, Floats]:
        """For each cell: its row before it, its row after it, and the corner that it ends."""
        before = np.pad(np.cumsum(self.matrix, axis=1), ((0, 0), (1, 0)))
        after = np.pad(np.cumsum(self.matrix[:, :0:-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
        return before, after, np.pad(np.cumsum(before, axis=0), ((1, 0), (0, 0)))

    def _cell(self, u: Prob) -> tuple[NDArray[np.intp], Prob]:
        """The cell, and the share of it on each side of u."""
        m = len(self.matrix)
        cell = np.minimum(u.p * m, m - 1).astype(np.intp)
        return cell, Prob(u.p * m - cell, np.maximum(u.q * m - (m - 1 - cell), 0))

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        (i, across), (j, along), corners = self._cell(u), self._cell(v), self._sums[2]
        full_rows = corners[i, j] * along.q + corners[i, j + 1] * along.p
        return (full_rows + across.p * self._h(u, v).p) / len(self.matrix)

    def _h(self, u: Prob, v: Prob) -> Prob:
        i, (j, share), (before, after, _) = self._cell(u)[0], self._cell(v), self._sums
        mass = self.matrix[i, j]
        return Prob(before[i, j] + mass * share.p, after[i, j] + mass * share.q)

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return len(self.matrix) * self.matrix[self._cell(u)[0], self._cell(v)[0]]

    def _tau(self) -> float:
        corners = self._sums[2]
        means = corners[:-1, :-1] + corners[:-1, 1:] + corners[1:, :-1] + corners[1:, 1:]
        return float((self.matrix * means).sum() / self.matrix.size - 1)

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        return Checkerboard(self.matrix[:: -1 if flip_u else 1, :: -1 if flip_v else 1])

    def _transposed(self) -> Copula:
        return Checkerboard(self.matrix.T)

    def _refined(self, m: int) -> Floats:
        """The matrix of the same copula on m cells, a multiple of its own."""
        parts = m // len(self.matrix)
        return np.kron(self.matrix, np.full((parts, parts), 1 / parts))

    def _times(self, other: Copula) -> Copula | None:
        if not isinstance(other, Checkerboard):
            return None
        m = math.lcm(len(self.matrix), len(other.matrix))
        if m > max(LARGEST_COMMON, len(self.matrix), len(other.matrix)):
            return None
        product = self._refined(m) @ other._refined(m)
        # Repeated squaring would double the error in the sums each time.
        product /= product.sum(axis=0)
        return Checkerboard(product / product.sum(axis=1, keepdims=True))

    @functools.cached_property
    def _traits(self) -> Traits:
        traits = Traits.bounded(len(self.matrix) * float(self.matrix.min()))
        return traits._replace(smooth=False, boards=frozenset([len(self.matrix)]))

    def _compile(self) -> _step.Step:
        return _step_explicit.Checkerboard(self.matrix)
