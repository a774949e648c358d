"""The distances of a learner's function from f_lambda and from the target."""

import numpy as np

from mixfast._engines.base import Engine
from mixfast._learner.model import Model
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._problem.distance import REFINEMENT_GAIN, Ruler
from mixfast._problem.nystrom import Minimiser, minimiser
from mixfast._problem.regression import Regression
from mixfast._problem.sampled import Estimate, Stage


class Yardstick:
    """Measures copies of one model. All that depends only on the problem is computed once."""

    def __init__(self, regression: Regression, model: Model, pool: Pool) -> None:
        lam = model.options.lam
        quadrature = regression.quadrature(model.options.kernel, lam)
        self._ruler = Ruler(quadrature, model.space)
        self.target_norm = quadrature.fine.norm(quadrature.fine_target)
        self.minimiser = minimiser(quadrature, lam, pool) if lam else None
        self._limit = self.minimiser and _Limit(self.minimiser, self._ruler, model.engine)

    def errors(self, engine: Engine, pool: Pool) -> Floats:
        """A row of error_k, error_rho and error_total, and a row of their uncertainties.

        Without f_lambda the first two are 0.
        """
        ruler = self._ruler
        on_fine = engine.values_on(ruler.fine, pool)
        on_coarse = engine.values_on(ruler.coarse, pool) if ruler.coarse else None
        in_k = in_rho = Estimate(0.0)
        if self._limit:
            in_k, in_rho = self._limit.distances(engine, on_fine, on_coarse, pool)
        return np.array([in_k, in_rho, ruler.from_target(engine, on_fine, on_coarse, pool)]).T


class _Limit:
    """f_lambda, made ready for measuring distances from it."""

    def __init__(self, found: Minimiser, ruler: Ruler, engine: Engine) -> None:
        assert found.check is not None
        self._found, self._check, self._ruler = found, found.check, ruler
        self._fine = engine.expansion(ruler.fine, found.coefficients, found.values)
        self._sampled: dict[int, Floats] = {}
        if ruler.coarse:
            coarse = found.check.coarse
            self._coarse = engine.expansion(ruler.coarse, coarse.coefficients, coarse.values)

    def distances(
        self, engine: Engine, on_fine: Floats, on_coarse: Floats | None, pool: Pool
    ) -> tuple[Estimate, Estimate]:
        """In the K-norm and in the rho-norm."""
        ruler, check = self._ruler, self._check
        in_k = engine.distance_from(self._fine, on_fine, pool)
        in_rho = ruler.fine.norm(on_fine - self._found.values)
        if on_coarse is None:
            return Estimate(in_k), Estimate(in_rho)

        def limit_at(number: int, stage: Stage) -> Floats:
            if number not in self._sampled:
                self._sampled[number] = self._found.engine_on_box().predict(stage.points, pool)
            return self._sampled[number]

        by_coarse_rule = ruler.quadrature.coarse.norm(on_coarse - check.fine_on_coarse)
        reliable = not ruler.quadrature.is_unreliable or ruler.resolves(on_fine, on_coarse, in_rho)
        cost = check.point_cost
        integral = ruler.checked(in_rho, by_coarse_rule, reliable, engine, limit_at, cost, pool)
        # How far each distance moves if f_lambda is that of the coarse grid.
        shift_k = abs(in_k - engine.distance_from(self._coarse, on_coarse, pool))
        shift_rho = abs(in_rho - ruler.fine.norm(on_fine - check.coarse_on_fine))
        return (
            Estimate(in_k, shift_k / REFINEMENT_GAIN),
            Estimate(integral.value, integral.uncertainty + shift_rho / REFINEMENT_GAIN),
        )
