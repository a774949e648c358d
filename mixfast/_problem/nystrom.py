"""f_lambda = (T + lam)^-1 T f_rho by Nystrom's method: a sum of kernels at quadrature nodes."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from mixfast._engines.base import Engine
from mixfast._engines.choice import engine_to_hold
from mixfast._engines.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.grid import Cloud, Grid
from mixfast._numerics.scaling import unit_of
from mixfast._problem.least_squares import LEAST_EIGENVALUE, least_squares
from mixfast._problem.quadrature import Quadrature
from mixfast._problem.scan import Function

# Up to this many nodes a dense solve beats conjugate gradients.
MOST_DENSE_NODES = 1200
MOST_ITERATIONS = 2000
# On scattered points, up to this many, it does so too once they have taken this many iterations.
MOST_SCATTERED_NODES, FEW_ITERATIONS = 4096, 40


class OnGrid(NamedTuple):
    """The solution on one grid. Each array has an entry for each node."""

    grid: Grid
    target_values: Floats
    coefficients: Floats
    values: Floats


class Check(NamedTuple):
    """The solution on the coarse grid, and the values of each solution on the other's grid."""

    coarse: OnGrid
    coarse_on_fine: Floats
    fine_on_coarse: Floats
    # Nominal nanoseconds to evaluate the fine solution at one point.
    point_cost: float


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
    # A stored solution has none.
    check: Check | None = None

    @property
    def norm(self) -> float:
        unit = unit_of(self.target_values)
        return unit * math.sqrt(max((self.coefficients / unit * (self.values / unit)).sum(), 0))

    def engine_on_box(self) -> Engine:
        """The fastest engine that holds it within the chains' support."""
        return engine_to_hold(self.space, len(self.values)).holding(self.grid, self.coefficients)

    def engine(self) -> Engine:
        """An engine that holds it, and that is right outside the chains' support too."""
        anywhere = dataclasses.replace(self.space, has_domain=False)
        return engine_to_hold(anywhere, len(self.values)).holding(self.grid, self.coefficients)


def minimiser(quadrature: Quadrature, lam: float, pool: Pool) -> Minimiser:
    space = quadrature.space
    engine = engine_to_hold(space, len(quadrature.fine.points))
    fine = solve_on(engine, lam, quadrature.fine, quadrature.fine_target, pool)
    coarse = solve_on(engine, lam, quadrature.coarse, quadrature.coarse_target, pool)
    held = engine.holding(fine.grid, fine.coefficients)
    check = Check(
        coarse,
        engine.holding(coarse.grid, coarse.coefficients).values_on(fine.grid, pool),
        held.values_on(coarse.grid, pool),
        held.value_cost(),
    )

    unit = unit_of(fine.target_values, coarse.target_values)
    here, there = fine.values - check.coarse_on_fine, check.fine_on_coarse - coarse.values
    squared = (fine.coefficients / unit * (here / unit)).sum()
    squared -= (coarse.coefficients / unit * (there / unit)).sum()
    # A peak that both grids miss would add a kernel section of this K-norm.
    c_k = math.sqrt(space.c_k_squared)
    missed = quadrature.missed_integral * c_k / (lam or LEAST_EIGENVALUE * c_k**2)
    largest = float(max(np.abs(here).max(), np.abs(there).max(), missed * c_k))
    return Minimiser(space, *fine, largest, max(unit * math.sqrt(abs(squared)), missed), check)


def solve_on(engine: Engine, lam: float, grid: Grid, target_values: Floats, pool: Pool) -> OnGrid:
    """With W the weights, solve the symmetric form of (K + lam / W) coefficients = target."""
    root, unit = np.sqrt(grid.weights), unit_of(target_values)
    right = root * (target_values / unit)

    def values_of(coefficients: Floats) -> Floats:
        return engine.holding(grid, coefficients).values_on(grid, pool)

    scaled, may_be_dense = None, isinstance(grid, Cloud) and len(root) <= MOST_SCATTERED_NODES
    if lam == 0:
        scaled = least_squares(engine.space.terms, grid, right)
    elif len(root) > MOST_DENSE_NODES:
        most = FEW_ITERATIONS if may_be_dense else MOST_ITERATIONS
        scaled = _conjugate_gradients(lambda z: root * values_of(root * z) + lam * z, right, most)
        if scaled is None and not may_be_dense:
            raise ValueError(
                f"f_lambda did not converge in {MOST_ITERATIONS} iterations: lam is too small for "
                "this kernel. Raise lam"
            )
    if scaled is None:
        matrix = root[:, None] * engine.space.terms.gram(grid.points, grid.points) * root
        matrix[np.diag_indices(len(root))] += lam
        scaled = np.linalg.solve(matrix, right).astype(np.float64)
    return OnGrid(grid, target_values, unit * root * scaled, unit * values_of(root * scaled))


def _conjugate_gradients(times: Function, right: Floats, most: int) -> Floats | None:
    """SciPy's version sums with BLAS, whose idle threads spin against the engines' own."""
    solution, residual, direction = np.zeros_like(right), right, right
    squared = start = (right * right).sum()
    for _ in range(most):
        if squared <= 1e-28 * start:
            return solution
        image = times(direction)
        step = squared / (direction * image).sum()
        solution, residual = solution + step * direction, residual - step * image
        squared, previous = (residual * residual).sum(), squared
        direction = residual + squared / previous * direction
    return None
