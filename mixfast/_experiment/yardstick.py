"""The distances of a learner's function from f_lambda and from the target."""

from mixfast._engines.base import Engine
from mixfast._learner.model import Model
from mixfast._lib.threads import Pool
from mixfast._problem.regression import Regression


class Yardstick:
    """Measures copies of one model. All that depends only on the problem is computed once."""

    def __init__(self, regression: Regression, model: Model, pool: Pool) -> None:
        kernel, lam = model.options.kernel, model.options.lam
        self.minimiser = found = regression.minimiser(kernel, lam, pool) if lam else None
        grid = found.grid if found else regression.grid(kernel)
        self._target_values = regression.target_at(grid.points)
        # Only nodes of negligible weight can lie outside the learner's domain.
        self._grid = grid.clipped(model.space.low, model.space.high)
        self._limit = None
        if found is not None:
            self._limit = model.engine.expansion(self._grid, found.coefficients, found.values)

    def errors(self, engine: Engine, pool: Pool) -> tuple[float, float, float]:
        """|f - f_lambda| in the K- and rho-norms, or 0 if lam = 0; and |f - f_rho|_rho."""
        values = engine.values_on(self._grid, pool)
        total = self._grid.norm(values - self._target_values)
        if self._limit is None:
            return 0.0, 0.0, total
        in_k = engine.distance_from(self._limit, values, pool)
        return in_k, self._grid.norm(values - self._limit.values), total
