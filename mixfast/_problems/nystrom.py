"""f_lambda = (T + lam)^-1 T f_rho by Nyström's method: a sum of kernels at quadrature nodes.

T is the kernel's integral operator, and f_rho is the target. The system is solved by conjugate
gradients, with an engine for the products. A low-rank factor of the kernel's matrix preconditions
it, and where that factor is exact the first step is the solution. At lam = 0 the solution is the
least-squares fit of least K-norm, which is found from such a factor.

References
----------
E. J. Nyström (1930), Über die praktische Auflösung von Integralgleichungen mit Anwendungen auf
Randwertaufgaben. Acta Mathematica 54, 185-204.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mixfast._core.dense import cholesky, dot, dots, gram, product, solve_factored
from mixfast._learning.engines.base import Engine
from mixfast._learning.engines.choice import engine_to_hold
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.engines.structured_sums import KernelProduct
from mixfast._learning.features.monomials import non_polynomial_terms
from mixfast._learning.features.on_grid import GridFeatures
from mixfast._learning.kernels.terms import Terms
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.low_rank import NEGLIGIBLE, PartialCholesky
from mixfast._numerics.quadrature import Grid, unit_of
from mixfast._problems.quadrature.rule import Quadrature

# The relative residual at which conjugate gradients stop, and their most steps on one factor.
RESIDUAL, MOST_ITERATIONS = 1e-14, 2000
# On up to this many nodes, a dense solve takes over after so many steps on the largest factor.
MOST_DENSE_NODES, FEW_ITERATIONS = 4096, 100
# Below this share of the trace, a preconditioner's lam would lose all its digits to rounding.
LEAST_SHIFT = 1e-12
# The ranks of the preconditioners, and the most entries in one.
RANKS, MOST_ENTRIES = (0, 32, 64, 128, 256, 512, 1024), 2**23
# The most nodes times features squared for which a basis's own features are the factor.
MOST_FEATURE_WORK = 3e7
# At lam = 0, an eigenvalue below this share of their sum would leave the fit with few digits.
LEAST_EIGENVALUE = 1e-11
MOST_RANK = 1024


class GridSolution(NamedTuple):
    """The solution on one grid. Each array has an entry for each node."""

    grid: Grid
    target_values: Floats
    coefficients: Floats
    values: Floats


class CoarseCheck(NamedTuple):
    """The solution on the coarse grid, and the values of each solution on the other's grid."""

    coarse: GridSolution
    coarse_on_fine: Floats
    fine_on_coarse: Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Minimiser:
    """f_lambda on a grid, and its distance from the solution on a coarser one."""

    space: Space
    grid: Grid
    target_values: Floats
    coefficients: Floats
    values: Floats
    # The largest difference at any node, and the difference in the K-norm.
    accuracy: float
    accuracy_k: float
    # None for held-out points, and for a solution that was unpickled.
    check: CoarseCheck | None = None

    @property
    def norm(self) -> float:
        """The K-norm of f_lambda."""
        unit = unit_of(self.target_values)
        return unit * math.sqrt(max((self.coefficients / unit * (self.values / unit)).sum(), 0))

    def engine_on_box(self) -> Engine:
        """The fastest engine for f_lambda within the chains' support."""
        engine = engine_to_hold(self.space, len(self.values))
        return engine.for_expansion(self.grid, self.coefficients)

    def engine(self) -> Engine:
        """An engine for f_lambda that is right outside the chains' support too."""
        anywhere = dataclasses.replace(self.space, has_domain=False)
        return dataclasses.replace(self, space=anywhere).engine_on_box()


class LowRank(NamedTuple):
    """A factor F, such that F'F is near the symmetric form of T on a rule, and the matrix F F'."""

    rows: Floats
    gram: Floats


class NystromSystem:
    """The system (K + lam / W) coefficients = target on one grid with the weights W, for any lam.

    It is solved in its symmetric form. `factor` is the best preconditioner that is to be had.
    """

    def __init__(
        self,
        terms: Terms,
        grid: Grid,
        target_values: Floats,
        factor: LowRank | None = None,
    ) -> None:
        self._terms, self._grid, self._target_values = terms, grid, target_values
        self._factor = factor
        self._root, self.unit = np.sqrt(grid.weights), unit_of(target_values)
        self._right = self._root * (target_values / self.unit)
        self._grams: dict[int, Floats] = {}

    def solve(
        self, lam: float, kernel: KernelProduct, pool: Pool, residual: float = RESIDUAL
    ) -> GridSolution:
        """The solution, given the kernel's product from the grid to itself."""
        found = self._by_conjugate_gradients(lam, kernel, pool, residual) if lam else None
        if found is None:
            scaled = (
                self._densely(lam) if lam else least_squares(self._terms, self._grid, self._right)
            )
            found = scaled, kernel.times(self._root * scaled, pool)
        coefficients, values = self.unit * self._root * found[0], self.unit * found[1]
        return GridSolution(self._grid, self._target_values, coefficients, values)

    def unsolved(self, solution: GridSolution, lam: float) -> tuple[float, float]:
        """Bounds on a solution's error in L2 and in the K-norm, if lam is near the rounding of K.

        Two grids can then agree on a wrong solution, but the residual shows it.
        """
        grid, coefficients = self._grid, solution.coefficients
        if not 0 < lam < LEAST_SHIFT * self._trace:
            return 0.0, 0.0
        penalty = lam * coefficients / np.maximum(grid.weights, 1e-300)
        residual = grid.norm(self._target_values - solution.values - penalty)
        return residual, residual / (2 * math.sqrt(lam))

    @functools.cached_property
    def _trace(self) -> float:
        return float((self._grid.weights * self._terms.diagonal(self._grid.points)).sum())

    def _by_conjugate_gradients(
        self, lam: float, kernel: KernelProduct, pool: Pool, tolerance: float
    ) -> tuple[Floats, Floats] | None:
        """The solution and its values, or None if they are not reached."""
        root, residual = self._root, self._right
        solution, values, enough = 0 * root, 0 * root, tolerance**2 * dot(residual, residual)
        if enough == 0:
            return solution, values
        for (rows, matrix), most in self._preconditioners(lam, kernel.cost):
            shift = max(lam, LEAST_SHIFT * matrix.trace())
            if shift > lam and len(root) <= MOST_DENSE_NODES:
                return None
            lower, order = cholesky(matrix, shift)
            direction, squared = None, 1.0
            for _ in range(most):
                # By Woodbury's identity, this is `shift` times the solution for F'F + shift.
                along = solve_factored(lower, order, dots(rows, residual))
                wanted = residual - product(along[None], rows)[0]
                squared, previous = dot(residual, wanted), squared
                direction = wanted if direction is None else wanted + squared / previous * direction
                on_grid = kernel.times(root * direction, pool)
                image = root * on_grid + lam * direction
                if not (curvature := dot(direction, image)) > 0 < squared:
                    break
                solution += (step := squared / curvature) * direction
                values += step * on_grid
                residual = residual - step * image
                if dot(residual, residual) <= enough:
                    return solution, values
        return None

    def _preconditioners(self, lam: float, product_cost: float) -> Iterator[tuple[LowRank, int]]:
        """Factors of rising rank, each with the number of steps that cost twice the next."""
        n = len(self._root)
        last_most = FEW_ITERATIONS if n <= MOST_DENSE_NODES else MOST_ITERATIONS
        if self._factor:
            yield self._factor, last_most
            return
        for rank, higher in zip(RANKS, [*RANKS[1:], math.inf], strict=True):
            rows = self._partial.grow_to(rank) if rank else np.empty((0, n))
            step_cost = 3e4 + product_cost + n * (8 + 0.5 * rank)
            n_steps = 2 * higher * (1e4 + n * (6 + 0.08 * higher)) / step_cost
            is_last = rank >= n or higher * n > MOST_ENTRIES or len(rows) < rank
            # If the factor leaves so little of the trace, each step gains two digits or so.
            is_last = is_last or (rank > 0 and self._partial.trace_beyond(rank) < lam / 3)
            if is_last or n_steps >= 6:
                if rank not in self._grams:
                    self._grams[rank] = gram(rows)
                yield LowRank(rows, self._grams[rank]), last_most if is_last else int(n_steps)
            if is_last:
                return

    @functools.cached_property
    def _partial(self) -> PartialCholesky:
        most = min(RANKS[-1], MOST_ENTRIES // len(self._root))
        return operator_factor(self._terms, self._grid.points, self._grid.weights, most)

    def _densely(self, lam: float) -> Floats:
        """The solution by a whole Cholesky factor, without the pivots that are lost in rounding."""
        if (n := len(self._root)) > MOST_DENSE_NODES:
            raise ValueError(
                f"f_lambda did not converge in {MOST_ITERATIONS} iterations: lam is too small for "
                "this kernel. Raise lam"
            )
        factor = operator_factor(self._terms, self._grid.points, self._grid.weights, n, lam)
        upper = factor.grow_to(n)[:, factor.pivots]
        return solve_factored(upper.T.copy(), factor.pivots, self._right)


class Minimisers:
    """f_lambda on a quadrature, for any lam."""

    def __init__(self, quadrature: Quadrature) -> None:
        self._quadrature, grids = quadrature, (quadrature.fine, quadrature.coarse)
        engine = engine_to_hold(quadrature.space, len(quadrature.fine.points))
        features = [engine.features_on(g) if isinstance(engine, Spectral) else None for g in grids]

        def between(source: int, target: int) -> KernelProduct:
            if (first := features[source]) and (second := features[target]):
                return KernelProduct(
                    lambda c, _: second.values(first.coordinates(c)[None])[0],
                    first.cost + second.cost,
                )
            return engine.product(grids[source], grids[target])

        self._systems = [
            NystromSystem(engine.space.terms, grids[k], target, _factor(features[k], grids[k]))
            for k, target in enumerate([quadrature.fine_target, quadrature.coarse_target])
        ]
        self._products = between(0, 0), between(1, 1)
        self._to_coarse, self._to_fine = between(0, 1), between(1, 0)

    def at(self, lam: float, pool: Pool) -> Minimiser:
        """Solve on both grids, and take their difference for the accuracy."""
        quadrature, space = self._quadrature, self._quadrature.space
        fine, coarse = (self._systems[k].solve(lam, self._products[k], pool) for k in (0, 1))
        check = CoarseCheck(
            coarse,
            self._to_fine.times(coarse.coefficients, pool),
            self._to_coarse.times(fine.coefficients, pool),
        )
        unit = max(system.unit for system in self._systems)
        here, there = fine.values - check.coarse_on_fine, check.fine_on_coarse - coarse.values
        squared = dot(fine.coefficients / unit, here) - dot(coarse.coefficients / unit, there)
        in_k = math.sqrt(unit) * math.sqrt(abs(squared))
        # A peak that both grids miss would add a kernel section of this K-norm.
        c_k = math.sqrt(space.c_k_squared)
        missed = quadrature.missed_integral * c_k / (lam or LEAST_EIGENVALUE * c_k**2)
        unsolved, unsolved_k = self._systems[0].unsolved(fine, lam)
        largest = float(max(np.abs(here).max(), np.abs(there).max(), missed * c_k, unsolved))
        return Minimiser(space, *fine, largest, max(in_k, missed, unsolved_k), check)


def _factor(features: GridFeatures | None, grid: Grid) -> LowRank | None:
    """The features as an exact factor, if they form one small matrix."""
    if not features or features.products:
        return None
    [[matrix]] = features.matrices
    if matrix.size * len(matrix) > MOST_FEATURE_WORK:
        return None
    return LowRank(rows := matrix * np.sqrt(grid.weights), gram(rows))


def require_finite_rank(terms: Terms) -> None:
    """Refuse a built-in kernel of infinite rank. A user's is judged later, by its eigenvalues."""
    if any(term.vector_form for term in non_polynomial_terms(terms)):
        raise ValueError(
            "lam=0 needs finite chains or a kernel of finite rank, such as Linear or Polynomial: "
            "otherwise a minimiser need not exist. Use lam > 0"
        )


def least_squares(terms: Terms, grid: Grid, right: Floats) -> Floats:
    """The pseudo-inverse of the weighted kernel matrix, times `right`."""
    factor = operator_factor(terms, grid.points, grid.weights).grow_to(MOST_RANK)
    _, roots, vectors = np.linalg.svd(factor, full_matrices=False)
    values, parts = roots**2, vectors @ right
    is_complete = len(values) < MOST_RANK and (values > LEAST_EIGENVALUE * values.sum()).all()
    if not non_polynomial_terms(terms):
        # Scaled inputs span the same functions, and show those that rounding hides.
        scaled = operator_factor(terms, _standardised(terms, grid), grid.weights)
        is_complete &= len(scaled.grow_to(MOST_RANK)) <= len(values)
    elif terms.vectorised:
        # The other built-in kernels can take any values at finitely many inputs with K(x, x) > 0.
        missed = (right - parts @ vectors)[terms.diagonal(grid.points) > 0]
        is_complete &= np.linalg.norm(missed) <= 1e-6 * np.linalg.norm(right)
    elif features := [phi(grid.points).copy() for t in terms if (phi := t.feature_function)]:
        # Features at one scale show the functions that rounding hides in K.
        rows = np.hstack(features) * np.sqrt(grid.weights)[:, None]
        sizes = np.abs(rows).max(axis=0)
        is_complete &= np.linalg.matrix_rank(rows / np.where(sizes, sizes, 1)) <= len(values)
    if not is_complete:
        raise ValueError(
            "the minimiser at lam=0 cannot be found: the kernel has eigenvalues that are lost in "
            "rounding, or too many. Use lam > 0, or rescale the inputs"
        )
    return (parts / values) @ vectors


def operator_factor(
    terms: Terms, points: Floats, weights: Floats, most: int = MOST_RANK, lam: float = 0.0
) -> PartialCholesky:
    """A factor of at most `most` rows for the symmetric form of T + lam on this rule."""
    root, numbers = np.sqrt(weights), np.arange(len(points))
    compiled = terms.compiled(points.shape[1]) if terms.vectorised else None

    def entries(rows: Any, columns: Any) -> Floats:
        left, right = (np.ascontiguousarray(points[each]) for each in (rows, columns))
        block = compiled.matrix(left, right) if compiled else terms.gram(left, right)
        block *= root[rows, None]
        block *= root[columns]
        return block + lam * (rows[:, None] == numbers[columns]) if lam else block

    diagonal = weights * terms.diagonal(points) + lam
    return PartialCholesky(entries, diagonal, most, 0 if lam else NEGLIGIBLE)


def _standardised(terms: Terms, grid: Grid) -> Floats:
    """The points at unit scale, and centred too if the kernel has every lower degree."""
    forms = [term.vector_form for term in terms if term.vector_form]
    top = max(forms, key=lambda form: (max(form.degree, 1), form.coef0))
    points = grid.points - (grid.weights @ grid.points if top.coef0 else 0)
    sizes = np.sqrt(grid.weights @ points**2)
    # A constant input is left with its rounding.
    return points / np.where(sizes > 1e-14 * np.abs(grid.points).max(axis=0), sizes, np.inf)
