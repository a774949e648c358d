"""Features p with K(x, x') = p(x) . p(x') on a box, to within a stated error.

In z = x / length, the RBF kernel is a product over the axes, and each axis takes the shorter of:

- Taylor: exp(-(z - z')^2 / 2) = sum_j p_j(z) p_j(z') with p_j = exp(-z^2 / 2) z^j / sqrt(j!).
  The error is a Poisson tail, so this suits a box of a few length scales.
- Window: the kernel is proportional to the integral of exp(-(z - s)^2 - (z' - s)^2) over s. The
  trapezoid rule with spacing h has the error 2 exp(-pi^2 / (2 h^2)), and only the few nodes
  around z matter. So a step costs the same however short the length scale.

A polynomial kernel is a finite sum over monomials already.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._engines.settings import Setup
from mixfast._kernels.terms import Term
from mixfast._lib.checks import Floats

MOST_DIMENSIONS = 3
# Features that one step touches, and features in all.
MOST_ACTIVE = 2**16
MOST_STORED = 2**22
# MF_ALIGN of src/simd/feature_sums.h.
ALIGN = 4


@dataclasses.dataclass(frozen=True)
class Factor:
    """The features of one axis, or the monomials of all; see src/simd/feature_sums.h."""

    kind: str
    size: int
    origin: float
    length: float
    amplitude: float = 1.0
    # Taylor: the largest |z|.
    reach: float = 0.0
    # Window: the nodes' distance in x, and the cells whose points share a window.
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
        return self.size + (self.n_cells - 1) * self.nodes_per_cell

    @property
    def cell_width(self) -> float:
        return self.node_distance * self.nodes_per_cell

    @property
    def spacing(self) -> float:
        return self.node_distance / self.length

    @property
    def _nodes(self) -> Floats:
        return (np.arange(self.size) - (self.size - 1) / 2) * self.spacing

    @cached_property
    def _monomials(self) -> list[tuple[int, ...]]:
        """Each as the axes that it multiplies, lowest degree first."""
        choices = itertools.combinations_with_replacement
        return [axes for n in range(self.degree + 1) for axes in choices(range(self.dim), n)]

    @cached_property
    def parents(self) -> NDArray[np.int32]:
        index = {axes: j for j, axes in enumerate(self._monomials)}
        table = np.zeros((self.size, 2), np.int32)
        for j, axes in enumerate(self._monomials[1:], 1):
            table[j] = index[axes[:-1]], axes[-1]
        return table

    @cached_property
    def constants(self) -> Floats:
        squares = np.zeros(self.size)
        if self.kind == "taylor":
            squares[:] = [1 / math.factorial(j) for j in range(self.size)]
        elif self.kind == "window":
            squares[:] = self.spacing * math.sqrt(2 / math.pi) * np.exp(-2 * self._nodes**2)
        else:
            for j, axes in enumerate(self._monomials):
                repeats = math.prod(map(math.factorial, Counter(axes).values()))
                ways = math.perm(self.degree, len(axes)) // repeats
                powers = self.coef0 ** (self.degree - len(axes)) * self.length ** (2 * len(axes))
                squares[j] = ways * powers
        return math.sqrt(self.amplitude) * np.sqrt(squares)

    @cached_property
    def padded_constants(self) -> Floats:
        """The compiled code reads whole vectors."""
        return np.pad(self.constants, (0, -self.size % ALIGN))

    def largest_squares(self) -> Floats:
        """For an RBF axis of amplitude 1, sup p_j(x)^2 for each entry j."""
        if self.kind == "window":
            gap = np.maximum(np.abs(self._nodes) - self.nodes_per_cell * self.spacing / 2, 0)
            return self.spacing * math.sqrt(2 / math.pi) * np.exp(-2 * gap**2)
        return np.array([_poisson(min(self.reach**2, j), j) for j in range(self.size)])

    def matrix(self, x: Floats) -> Floats:
        """For an RBF axis, all stored features at each x."""
        entries = np.arange(self.size)
        offset = (x - self.origin)[:, None]
        if self.kind == "taylor":
            z = offset / self.length
            return np.exp(-z * z / 2) * z**entries * self.constants
        cell = np.rint(offset / self.cell_width)
        z = (offset - cell * self.cell_width) / self.length
        columns = (cell.astype(int) - self.first_cell) * self.nodes_per_cell + entries
        matrix = np.zeros((len(x), self.n_stored))
        np.put_along_axis(matrix, columns, np.exp(z * (2 * self._nodes - z)) * self.constants, 1)
        return matrix


@dataclasses.dataclass(frozen=True)
class Product:
    """One kernel term: the tensor product of its factors, without its faint corners."""

    factors: tuple[Factor, ...]
    # The squares of the features that are left out sum to at most this.
    omitted: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(factor.n_stored for factor in self.factors)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @cached_property
    def rows(self) -> NDArray[np.int32]:
        """The table of mf_row in src/simd/feature_sums.h."""
        if len(self.factors) == 1:
            return np.array([[0, 0, 0, 0, self.factors[0].size]], np.int32)
        *leading, last = (factor.largest_squares() for factor in self.factors)
        middle = leading[1] if len(leading) == 2 else np.ones(1)
        energy = np.einsum("i,j,k->ijk", leading[0], middle, last.reshape(-1, ALIGN).sum(axis=1))
        ascending = np.sort(energy, axis=None)
        kept = energy >= ascending[np.searchsorted(np.cumsum(ascending), self.omitted)]
        i, j = np.nonzero(kept.any(axis=2))
        first = kept[i, j].argmax(axis=1)
        end = kept.shape[2] - kept[i, j, ::-1].argmax(axis=1)
        place = i * self.strides[0] + j * self.strides[1]
        return np.column_stack([place, i, j, ALIGN * first, ALIGN * end]).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class Basis:
    products: tuple[Product, ...]

    @property
    def size(self) -> int:
        return sum(product.size for product in self.products)

    @property
    def n_active(self) -> int:
        return sum(int((p.rows[:, 4] - p.rows[:, 3]).sum()) for p in self.products)

    def describe(self) -> list[dict[str, Any]]:
        """Plain values from which `from_description` makes this very basis."""
        return [dataclasses.asdict(product) for product in self.products]

    @classmethod
    def from_description(cls, products: Sequence[dict[str, Any]]) -> "Basis":
        return cls(
            tuple(Product(tuple(Factor(**f) for f in p["factors"]), p["omitted"]) for p in products)
        )


def kernel_error(tol: float) -> float:
    """The error in K / C_K^2 that each axis, and the omitted corners, may add."""
    return max(tol / 20, 1e-16)


def derive_basis(setup: Setup) -> Basis | str:
    """The basis for a set-up, or the reason why it has none."""
    if not all(term.smooth for term in setup.terms):
        return "it takes only RBF and polynomial kernels"
    if setup.dim > MOST_DIMENSIONS and any(term.kind == "rbf" for term in setup.terms):
        return f"it takes RBF in at most {MOST_DIMENSIONS} dimensions, not {setup.dim}"
    if not setup.has_domain:
        return "it needs domain=(low, high)"
    basis = Basis(tuple(product_for(term, setup) for term in setup.terms))
    if basis.size > MOST_STORED:
        return f"it would store {basis.size:,} features, over its cap of {MOST_STORED:,}"
    if basis.n_active > MOST_ACTIVE:
        return f"it would use {basis.n_active:,} features a step, over its cap of {MOST_ACTIVE:,}"
    return basis


def product_for(term: Term, setup: Setup) -> Product:
    if term.kind == "polynomial":
        size = _round_up(math.comb(setup.dim + term.degree, term.degree), ALIGN)
        length = float(np.abs([setup.low, setup.high]).max())
        powers = {"dim": setup.dim, "degree": term.degree, "coef0": term.coef0}
        return Product((Factor("monomials", size, 0.0, length, term.amplitude, **powers),), 0.0)  # type: ignore[arg-type]

    error = kernel_error(setup.tol)
    # Without a window a step passes over the weights once, not twice. In a plane that repays more.
    factors = _axes(term, setup, error, 1.25 if setup.dim == 2 else 1)
    moving = any(factor.kind == "window" for factor in factors)
    if moving:
        factors = _axes(term, setup, error, 1)
    factors[0] = dataclasses.replace(factors[0], amplitude=term.amplitude)
    # A feature outside one point's window may be large at another point, so it counts unsquared.
    return Product(tuple(factors), (error / 2) ** 2 if moving else error)


def _axes(term: Term, setup: Setup, error: float, allowance: float) -> list[Factor]:
    """For each axis, Taylor's series if it is at most `allowance` times as long as the window."""
    factors = []
    for axis, length in enumerate(term.lengths(setup.dim).tolist()):
        low, high = float(setup.low[axis]), float(setup.high[axis])
        align = ALIGN if axis == setup.dim - 1 else 1
        window = _window(low, high, length, error, align)
        longest = int(allowance * window.size)
        factors.append(_taylor(low, high, length, error, align, longest) or window)
    return factors


def _window(low: float, high: float, length: float, error: float, align: int) -> Factor:
    # With `margin` nodes from any point to the first node outside its window, this spacing
    # makes the trapezoid and truncation errors alike: together 3 exp(-pi margin / sqrt(2)).
    margin = math.sqrt(2) / math.pi * math.log(3 / error)
    size = _round_up(math.ceil(2 * margin) + align - 1, align)
    margin = (size + 1 - align) / 2
    mantissa, exponent = math.frexp(length * math.sqrt(math.pi / (math.sqrt(2) * margin)))
    # A short mantissa and this origin make a point's offset from its cell exact.
    node_distance = math.ldexp(round(mantissa * 4096), exponent - 12)
    origin = (low + high) / 2 if min(abs(low), abs(high)) > high - low else 0.0
    # The slack covers a point at the edge that rounds to the other cell.
    first = math.ceil((low - origin) / (align * node_distance) - 0.501)
    last = math.floor((high - origin) / (align * node_distance) + 0.501)
    return Factor(
        "window",
        size,
        origin,
        length,
        node_distance=node_distance,
        nodes_per_cell=align,
        first_cell=first,
        n_cells=last - first + 1,
    )


def _taylor(
    low: float, high: float, length: float, error: float, align: int, longest: int
) -> Factor | None:
    reach = (high - low) / 2 / length
    if reach > math.sqrt(longest):
        return None
    for size in range(align, longest + 1, align):
        if sum(_poisson(reach**2, j) for j in range(size, size + 100)) <= error:
            return Factor("taylor", size, (low + high) / 2, length, reach=reach)
    return None


def _poisson(mean: float, j: int) -> float:
    return math.exp(-mean) * mean**j / math.factorial(j)


def _round_up(n: int, multiple: int) -> int:
    return -(-n // multiple) * multiple
