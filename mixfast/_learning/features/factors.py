"""Factors: short feature vectors of a point, whose tensor products form a basis.

An RBF kernel has a `Taylor` or a `Window` factor for each axis, and a polynomial kernel has one of
`Monomials`. src/simd/learning/feature_sums.h gives the formula by which C evaluates each kind.

References
----------
Cotter, A., Keshet, J. and Srebro, N. (2011). Explicit approximations of the Gaussian kernel.
arXiv:1109.4603. These are the Taylor features.
"""

import dataclasses
import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats, count, real
from mixfast._storage.archive import require

# MF_ALIGN of src/simd/learning/feature_sums.h.
ALIGN = 4


@dataclasses.dataclass(frozen=True)
class Factor(ABC):
    """A map from a point to `size` features.

    Every subclass has all the fields, used or not, because the C struct and the saved record do.
    """

    kind: ClassVar[str]

    size: int
    origin: float
    length: float
    amplitude: float = 1.0
    # Taylor: the largest distance from the origin, in length scales.
    reach: float = 0.0
    # Window: the axis is cut into cells, and all points of a cell use the same window of nodes.
    node_distance: float = 1.0
    nodes_per_cell: int = 1
    first_cell: int = 0
    n_cells: int = 1
    # Monomials.
    dim: int = 1
    degree: int = 0
    coef0: float = 0.0

    @property
    def n_stored(self) -> int:
        """The number of weights along this factor, of which one x uses `size`."""
        return self.size + (self.n_cells - 1) * self.nodes_per_cell

    @property
    def cell_width(self) -> float:
        return self.node_distance * self.nodes_per_cell

    @property
    def spacing(self) -> float:
        return self.node_distance / self.length

    @cached_property
    def parents(self) -> NDArray[np.int32]:
        """A placeholder for the compiled code. Only `Monomials` has a real table."""
        return np.zeros((1, 2), np.int32)

    @cached_property
    def constants(self) -> Floats:
        return math.sqrt(self.amplitude) * np.sqrt(self._squared_constants())

    @cached_property
    def padded_constants(self) -> Floats:
        """The constants, padded with zeros because the compiled code reads whole SIMD vectors."""
        return np.pad(self.constants, (0, -self.size % ALIGN))

    def record(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            **{each.name: getattr(self, each.name) for each in dataclasses.fields(self)},
        }

    @abstractmethod
    def _squared_constants(self) -> Floats: ...


class AxisFactor(Factor):
    """The features of an RBF kernel along one axis."""

    @abstractmethod
    def largest_squares(self) -> Floats:
        """For each entry, the supremum of its square over x, at amplitude 1."""

    @abstractmethod
    def matrix(self, x: Floats) -> Floats:
        """All stored features, with a row for each x."""

    @abstractmethod
    def check_covers(self, offsets: Floats, align: int) -> None:
        """Validate a loaded factor, given the domain's two ends as offsets from `origin`."""


class Taylor(AxisFactor):
    """RBF features from a truncated Taylor series.

    exp(-(z - z')^2 / 2) = sum_j p_j(z) p_j(z'), with p_j = exp(-z^2 / 2) z^j / sqrt(j!).
    The truncation error is a Poisson tail, so this suits a box of a few length scales.
    """

    kind = "taylor"

    def _squared_constants(self) -> Floats:
        return np.array([1 / math.factorial(j) for j in range(self.size)])

    def largest_squares(self) -> Floats:
        return np.array([poisson(min(self.reach**2, j), j) for j in range(self.size)])

    def matrix(self, x: Floats) -> Floats:
        z = (x - self.origin)[:, None] / self.length
        return np.exp(-z * z / 2) * z ** np.arange(self.size) * self.constants

    def check_covers(self, offsets: Floats, align: int) -> None:
        reach = real("reach", self.reach, 0, 8)
        require(np.abs(offsets).max() / self.length <= 1e-6 + reach + 1, "a series that reaches")
        require((self.n_cells, self.nodes_per_cell) == (1, 1), "one cell for a series")


class Window(AxisFactor):
    """RBF features from Gaussian bumps at evenly spaced nodes.

    The kernel is proportional to the integral of exp(-(z - s)^2 - (z' - s)^2) over s.

    The trapezoid rule with spacing h has the error 2 exp(-pi^2 / (2 h^2)), and only the few nodes
    around z matter. So a step costs the same however short the length scale.
    """

    kind = "window"

    @property
    def _nodes(self) -> Floats:
        return (np.arange(self.size) - (self.size - 1) / 2) * self.spacing

    def _squared_constants(self) -> Floats:
        return self.spacing * math.sqrt(2 / math.pi) * np.exp(-2 * self._nodes**2)

    def largest_squares(self) -> Floats:
        gap = np.maximum(np.abs(self._nodes) - self.nodes_per_cell * self.spacing / 2, 0)
        return self.spacing * math.sqrt(2 / math.pi) * np.exp(-2 * gap**2)

    def matrix(self, x: Floats) -> Floats:
        offset = (x - self.origin)[:, None]
        cell = np.rint(offset / self.cell_width)
        z = (offset - cell * self.cell_width) / self.length
        columns = (cell.astype(int) - self.first_cell) * self.nodes_per_cell + np.arange(self.size)
        matrix = np.zeros((len(x), self.n_stored))
        np.put_along_axis(matrix, columns, np.exp(z * (2 * self._nodes - z)) * self.constants, 1)
        return matrix

    def check_covers(self, offsets: Floats, align: int) -> None:
        require(self.nodes_per_cell == align, "windows that move by whole vectors")
        real("spacing", self.spacing, 0.1, 2)
        count("n_cells", self.n_cells, 1, 2**31)
        count("first_cell", self.first_cell, -(2**40), 2**40)
        first, last = offsets / self.cell_width - self.first_cell
        require(first > -0.4995 and last < self.n_cells - 0.5005, "cells that cover the domain")


class Monomials(Factor):
    """The terms of (coef0 + x . x')^degree, for all axes at once."""

    kind = "monomials"

    @cached_property
    def _monomials(self) -> list[tuple[int, ...]]:
        """Each monomial as the tuple of the axes that it multiplies, lowest degree first."""
        choices = itertools.combinations_with_replacement
        return [axes for n in range(self.degree + 1) for axes in choices(range(self.dim), n)]

    @cached_property
    def parents(self) -> NDArray[np.int32]:
        """For each monomial, an earlier one and the axis to multiply it by."""
        index = {axes: j for j, axes in enumerate(self._monomials)}
        table = np.zeros((self.size, 2), np.int32)
        for j, axes in enumerate(self._monomials[1:], 1):
            table[j] = index[axes[:-1]], axes[-1]
        return table

    def _squared_constants(self) -> Floats:
        squares = np.zeros(self.size)
        for j, axes in enumerate(self._monomials):
            repeats = math.prod(map(math.factorial, Counter(axes).values()))
            ways = math.perm(self.degree, len(axes)) // repeats
            powers = self.coef0 ** (self.degree - len(axes)) * self.length ** (2 * len(axes))
            squares[j] = ways * powers
        return squares


_KINDS: dict[str, type[Factor]] = {"taylor": Taylor, "window": Window, "monomials": Monomials}


def factor_from(record: dict[str, Any]) -> Factor:
    """The factor that wrote this record."""
    fields = dict(record)
    require(fields["kind"] in _KINDS, "a known kind of factor")
    return _KINDS[fields.pop("kind")](**fields)


def poisson(mean: float, j: int) -> float:
    """The probability of j under a Poisson law."""
    return math.exp(-mean) * mean**j / math.factorial(j)
