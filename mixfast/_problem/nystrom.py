"""f_lambda = (T + lam)^-1 T f_rho by Nystrom's method: a sum of kernels at quadrature nodes."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixfast._engines.base import Engine
from mixfast._engines.choice import choose_engine
from mixfast._engines.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.grid import Grid

# Up to this many nodes a dense solve beats conjugate gradients.
MOST_DENSE_NODES = 1200
MOST_ITERATIONS = 2000

Function = Callable[[Floats], Floats]


class OnGrid(NamedTuple):
    """The solution on one grid. Each array has an entry for each node."""

    grid: Grid
    target_values: Floats
    coefficients: Floats
    values: Floats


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

    @property
    def norm(self) -> float:
        return float(np.sqrt(max((self.coefficients * self.values).sum(), 0)))

    @property
    def approximation_error(self) -> float:
        return self.grid.norm(self.values - self.target_values)

    def engine(self) -> Engine:
        """An engine that holds it, and that is right outside the chains' support too."""
        anywhere = choose_engine(dataclasses.replace(self.space, has_domain=False))
        return anywhere.holding(self.grid, self.coefficients)


def minimiser(
    space: Space, lam: float, grids: tuple[Grid, Grid], target: Function, pool: Pool
) -> Minimiser:
    engine = choose_engine(space)
    fine, coarse = (_solve(engine, lam, grid, target, pool) for grid in grids)

    def values(solution: OnGrid, grid: Grid) -> Floats:
        return engine.holding(solution.grid, solution.coefficients).values_on(grid, pool)

    here, there = fine.values - values(coarse, fine.grid), values(fine, coarse.grid) - coarse.values
    squared = (fine.coefficients * here).sum() - (coarse.coefficients * there).sum()
    largest = max(np.abs(here).max(), np.abs(there).max())
    return Minimiser(space, *fine, float(largest), float(np.sqrt(abs(squared))))


def _solve(engine: Engine, lam: float, grid: Grid, target: Function, pool: Pool) -> OnGrid:
    """With W the weights, solve the symmetric form of (K + lam / W) coefficients = target."""
    target_values, root = target(grid.points), np.sqrt(grid.weights)

    def values_of(coefficients: Floats) -> Floats:
        return engine.holding(grid, coefficients).values_on(grid, pool)

    if len(root) <= MOST_DENSE_NODES:
        gram = engine.space.terms.gram(grid.points, grid.points)
        matrix = root[:, None] * gram * root + lam * np.eye(len(root))
        scaled = np.linalg.solve(matrix, root * target_values)
    else:
        scaled = _conjugate_gradients(
            lambda z: root * values_of(root * z) + lam * z, root * target_values
        )
    return OnGrid(grid, target_values, root * scaled, values_of(root * scaled))


def _conjugate_gradients(times: Function, right: Floats) -> Floats:
    """SciPy's version sums with BLAS, whose idle threads spin against the engines' own."""
    solution, residual, direction = np.zeros_like(right), right, right
    squared = start = (right * right).sum()
    for _ in range(MOST_ITERATIONS):
        if squared <= 1e-28 * start:
            return solution
        image = times(direction)
        step = squared / (direction * image).sum()
        solution, residual = solution + step * direction, residual - step * image
        squared, previous = (residual * residual).sum(), squared
        direction = residual + squared / previous * direction
    raise ValueError(
        f"f_lambda did not converge in {MOST_ITERATIONS} iterations: lam is too small for this "
        "kernel. Raise lam"
    )
