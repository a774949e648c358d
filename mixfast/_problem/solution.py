"""f_lambda = (T + lam)^-1 T f_rho by Nystrom's method: a sum of kernels at quadrature nodes."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from mixfast._core.engine import Engine
from mixfast._engines import driving as _engines
from mixfast._engines.settings import Setup
from mixfast._lib.checks import Floats, floats, points, require_moderate
from mixfast._lib.limits import require_time
from mixfast._lib.threads import Pool
from mixfast._problem.grid import Grid
from mixfast._problem.quadrature import Function

# Up to this many nodes a dense solve beats conjugate gradients.
MOST_DENSE_NODES = 1200
MOST_ITERATIONS = 2000


@dataclasses.dataclass(frozen=True)
class Nystrom:
    """The solution on one grid."""

    setup: Setup
    grid: Grid
    target_values: Floats
    coefficients: Floats
    values: Floats

    @classmethod
    def solve(cls, setup: Setup, grid: Grid, target: Function, pool: Pool) -> "Nystrom":
        """With W the weights, solve the symmetric form of (K + lam / W) coefficients = target."""
        target_values = target(grid.points)
        root = np.sqrt(grid.weights)
        choice = _engines.choose(setup)

        def values_of(coefficients: Floats) -> Floats:
            return grid.values(grid.expansion(setup, choice, coefficients), pool)

        if len(root) <= MOST_DENSE_NODES:
            gram = setup.gram(grid.points, grid.points)
            matrix = root[:, None] * gram * root + setup.lam * np.eye(len(root))
            scaled = np.linalg.solve(matrix, root * target_values)
        else:
            scaled = _conjugate_gradients(
                lambda z: root * values_of(root * z) + setup.lam * z, root * target_values
            )
        return cls(setup, grid, target_values, root * scaled, values_of(root * scaled))

    def engine(self, choice: _engines.Choice) -> Engine:
        return self.grid.expansion(self.setup, choice, self.coefficients)

    def distances(self, other: "Nystrom", pool: Pool) -> tuple[float, float]:
        """From another solution: the largest at any node, and in the K-norm."""
        choice = _engines.choose(self.setup)
        here = self.values - self.grid.values(other.engine(choice), pool)
        there = other.grid.values(self.engine(choice), pool) - other.values
        squared = (self.coefficients * here).sum() - (other.coefficients * there).sum()
        return max(np.abs(here).max(), np.abs(there).max()), float(np.sqrt(abs(squared)))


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


class Solution:
    """f_lambda, the function that a learner with lam > 0 converges to. See `Problem.solve`.

    Attributes:
        approximation_error: |f_lambda - f_rho| in the rho-norm.
        accuracy: An estimate of the largest error in `predict`, from a coarser quadrature.
    """

    def __init__(self, fine: Nystrom, coarse: Nystrom, pool: Pool) -> None:
        self._nystrom = fine
        self.approximation_error = fine.grid.norm(fine.values - fine.target_values)
        accuracy, self._accuracy_k = fine.distances(coarse, pool)
        self.accuracy = float(accuracy)

    def predict(self, x: ArrayLike) -> Floats:
        """The (n,) values at n points: x is (n,) or (n, d). A number gives a number."""
        array = floats("x", x)
        setup = self._nystrom.setup
        rows = points("x", array.reshape(1) if array.ndim == 0 else array, setup.dim)
        require_moderate("x", rows)
        # Unlike the spectral engine, the other two are right outside the chain's support too.
        anywhere = _engines.choose(dataclasses.replace(setup, has_domain=False))
        engine = self._nystrom.engine(anywhere)
        seconds = 1e-9 * len(rows) * engine.step_cost()
        require_time(seconds, f"Predicting at {len(rows):,} points", "Use fewer points")
        with Pool(None) as pool:
            values = _engines.predict(engine, rows, pool)
        return values[0] if array.ndim == 0 else values

    def norm(self) -> float:
        """The norm in the kernel's Hilbert space."""
        return float(np.sqrt(max((self._nystrom.coefficients * self._nystrom.values).sum(), 0)))

    def __repr__(self) -> str:
        return (
            f"Solution(norm={self.norm():.6g}, approximation_error={self.approximation_error:.6g}, "
            f"accuracy={self.accuracy:.1e})"
        )
