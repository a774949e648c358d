"""The distances of a learner's function from f_lambda and from f_rho."""

import numpy as np

from mixfast._core.engine import Engine
from mixfast._core.spectral import Spectral
from mixfast._engines import driving as _engines
from mixfast._learner.model import Model
from mixfast._lib.threads import Pool
from mixfast._problem.problem import Problem
from mixfast.kernels import Kernel


class Yardstick:
    """Measures copies of one model. All that depends only on the problem is computed once."""

    def __init__(self, problem: Problem, kernel: Kernel, model: Model, pool: Pool) -> None:
        setup = model.setup
        self.solution = problem._solve(kernel, setup.lam, pool) if setup.lam else None
        if self.solution is None:
            grid = problem._grids(problem._setup(kernel, 0.0))[0]
        else:
            grid = self.solution._nystrom.grid
        self._target_values = problem._target_at(grid.points)
        # Only nodes of negligible weight can lie outside the learner's domain.
        self._grid = grid.clipped(setup.low, setup.high)
        if self.solution is not None and model.choice.method == "spectral":
            held = self._grid.expansion(setup, model.choice, self.solution._nystrom.coefficients)
            assert isinstance(held, Spectral)
            self._coordinates = held.coordinates()

    def errors(self, engine: Engine, pool: Pool) -> tuple[float, float, float]:
        """|f - f_lambda| in the K- and rho-norms, and |f - f_rho|_rho. No f_lambda gives 0."""
        values = self._grid.values(engine, pool)
        total = self._grid.norm(values - self._target_values)
        if self.solution is None:
            return 0.0, 0.0, total
        nystrom = self.solution._nystrom
        if isinstance(engine, Spectral):
            squared = np.square(engine.coordinates() - self._coordinates).sum()
        else:
            # By the reproducing property, <f, f_lambda> is the sum of coefficient * f(node).
            cross = (nystrom.coefficients * (nystrom.values - 2 * values)).sum()
            squared = max(_engines.norm(engine, pool) ** 2 + cross, 0)
        return float(np.sqrt(squared)), self._grid.norm(values - nystrom.values), total
