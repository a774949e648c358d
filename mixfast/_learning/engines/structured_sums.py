"""Sums of coefficient * K(centre, x) at all the points of a grid, in less than quadratic time.

On a line, Matern, Sobolev and spline kernels are polynomials in the distance, perhaps with a decay:
src/simd/learning/line_sums.h has that method. Between two tensor grids, a kernel that is a sum of
products over the axes acts on one axis at a time. A Matern kernel is such a sum to within rounding,
since it is a mixture of Gaussians.
"""

import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfast._core.dense import dot
from mixfast._core.learning.kernel_values import LINE_BLOCK, add_line_sums
from mixfast._learning.kernels.builtin import MATERN_POLYNOMIALS
from mixfast._learning.kernels.terms import Term, Terms, VectorForm
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.matern import gaussian_mixture
from mixfast._numerics.quadrature import Grid, along_axes

# Nominal nanoseconds for a point and for a term of a sum on a line.
_POINT_COST, _TERM_COST = 4, 45
# Past exp(-_FAR), a Gaussian counts as 0.
_FAR = 40.0
_MOST_ENTRIES = 2**23

# For each grid, and for whether the kernel is periodic: its rising points and each one's place.
_RISING: weakref.WeakKeyDictionary[Grid, dict[bool, tuple[Floats, NDArray[np.intp] | slice]]]
_RISING = weakref.WeakKeyDictionary()


class KernelProduct(NamedTuple):
    """The map from coefficients on one grid to values on another, and its nominal nanoseconds."""

    times: Callable[[Floats, Pool], Floats]
    cost: float


class LineSum:
    """Sums of a kernel on a line. Only `LineSum.of` knows whether the kernel allows them."""

    def __init__(self, forms: list[tuple[float, VectorForm]]) -> None:
        self.is_periodic = forms[0][1].function == "spline"
        # The Sobolev kernel is 1 + (x + x') / 2 - |x - x'| / 2.
        self._sobolev = sum(amplitude for amplitude, form in forms if form.function == "sobolev")
        self._parts = []
        for amplitude, form in forms:
            if decays := form.nu in MATERN_POLYNOMIALS:
                polynomial = np.array(MATERN_POLYNOMIALS[form.nu])
            elif self.is_periodic:
                polynomial = np.zeros(2 * form.degree + 1)
                polynomial[::2] = form.coefficients
            else:
                polynomial = np.array([0, -0.5])
            self._parts.append((amplitude * polynomial, form.rate, self.is_periodic / 2, decays))

    @classmethod
    def of(cls, terms: Terms, dim: int) -> "LineSum | None":
        forms = [(term.amplitude, form) for term in terms if (form := term.vector_form)]
        names = {form.function for _, form in forms if form.nu not in MATERN_POLYNOMIALS}
        is_allowed = names <= {"sobolev"} or all(form.function == "spline" for _, form in forms)
        return cls(forms) if dim == 1 and len(forms) == len(terms) and is_allowed else None

    def cost(self, n_terms: float, n_points: int) -> float:
        """Nominal nanoseconds for `values`."""
        return len(self._parts) * (_TERM_COST * n_terms + _POINT_COST * n_points)

    def values(self, centres: Floats, coefficients: Floats, grid: Grid) -> Floats:
        """The sum of coefficient * K(centre, .) at the grid's points."""
        known = _RISING.setdefault(grid, {})
        if self.is_periodic not in known:
            known[self.is_periodic] = _rising(self._on_line(grid.points))
        (x, places), at = known[self.is_periodic], self._on_line(centres)
        values, coefficients = np.zeros(len(x)), np.ascontiguousarray(coefficients)
        for part in self._parts:
            add_line_sums(*part, at, coefficients, x, values)
        if self._sobolev:
            values += self._sobolev * (coefficients.sum() * (1 + x / 2) + dot(coefficients, at) / 2)
        return values[places]

    def _on_line(self, points: Floats) -> Floats:
        x = np.ascontiguousarray(points[:, 0])
        return x - np.floor(x) if self.is_periodic else x


def _rising(x: Floats) -> tuple[Floats, NDArray[np.intp] | slice]:
    """x in order, with the last repeated to fill a block, and where each one went."""
    places: NDArray[np.intp] | slice = slice(len(x))
    if (x[1:] < x[:-1]).any():
        order, places = np.argsort(x), np.empty(len(x), np.intp)
        x, places[order] = x[order], np.arange(len(x))
    return np.append(x, np.full(-len(x) % LINE_BLOCK, x[-1])), places


def product_by_axes(terms: Terms, source: Grid, target: Grid, most: float) -> KernelProduct | None:
    """The product between tensor grids, if the kernel allows it and it costs `most` or less."""
    pairs = [(a.nodes, b.nodes) for a, b in zip(source.axes, target.axes, strict=False)]
    entries = sum(len(a) * len(b) for a, b in pairs)
    if len(pairs) < 2 or entries > _MOST_ENTRIES:
        return None
    found = [_separated(term, pairs) for term in terms]
    n_products = sum(len(each[0]) if each else _MOST_ENTRIES for each in found)
    longest = max(len(source.points), len(target.points))
    cost = n_products * sum(5e3 + longest * (1 + 0.05 * len(a)) for a, _ in pairs)
    if n_products * entries > _MOST_ENTRIES or cost > most:
        return None
    products = [
        (weight, matrices_of(k))
        for weights, matrices_of in filter(None, found)
        for k, weight in enumerate(weights)
    ]

    def times(coefficients: Floats, pool: Pool) -> Floats:
        values = np.zeros(len(target.points))
        for weight, matrices in products:
            pool.check_running()
            values += weight * along_axes(matrices, coefficients[None])[0]
        return values

    return KernelProduct(times, cost)


def _separated(
    term: Term, pairs: list[tuple[Floats, Floats]]
) -> tuple[Floats, Callable[[int], list[Floats]]] | None:
    """A term as a sum of products: their weights, and a function for each one's matrices."""
    form = term.vector_form
    if form and (form.function in ("sobolev", "spline") or not term.kernel._factors):
        on_axis = Terms((Term(1.0, term.kernel),)).gram
        return np.array([term.amplitude]), lambda _: [
            on_axis(a[:, None], b[:, None]) for a, b in pairs
        ]
    if not (form and (form.nu or form.function == "rbf")):
        return None
    lengths = np.broadcast_to(term.kernel._length_scales, len(pairs))
    squares = [
        np.minimum(np.abs(a[:, None] - b) / length, 1e100) ** 2
        for (a, b), length in zip(pairs, lengths, strict=True)
    ]
    weights, rates = gaussian_mixture(form.nu) if form.nu else (np.ones(1), np.full(1, 0.5))
    # The Gaussians that are too narrow to reach another point are all alike.
    nearest = min(each.min(where=each > 0, initial=1) for each in squares)
    rates, same = np.unique(np.minimum(rates, _FAR / nearest), return_inverse=True)
    weights = np.asarray(np.bincount(same, weights), np.float64)

    def matrices_of(k: int) -> list[Floats]:
        powers = (rates[k] * each for each in squares)
        return [np.exp(-each, where=each < _FAR, out=np.zeros_like(each)) for each in powers]

    return term.amplitude * weights, matrices_of
