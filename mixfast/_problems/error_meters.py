"""Error meters, which measure a model's distance from f_lambda and from the target.

A meter is built once for a problem and a first model, and solves for f_lambda then. After that it
measures that model's copies at any step, from any thread. `ErrorMeters` picks the kind:

- `QuadratureMeter` integrates against the known stationary law of up to three chains.
- `HeldOutMeter` averages over held-out points, for a process or more chains.

For a model on a small fixed basis, the quadrature reduces to a triangular matrix. A
`CoordinateMeter` holds that matrix, and needs no values of the function at all.
"""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np

from mixfast._core.learning.error_meter import CoordinateErrors, orthonormal_coordinates
from mixfast._learning.engines.base import Expansion
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.features.basis import Basis
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.kernels.custom import Custom
from mixfast._learning.model import LearnerModel
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.quadrature import Cloud
from mixfast._problems.coverage import Coverage
from mixfast._problems.distance import NOTABLE_UNCERTAINTY, REFINEMENT_GAIN, L2Meter
from mixfast._problems.first_model import space_of
from mixfast._problems.held_out import COSTLY, sampled_minimiser
from mixfast._problems.nystrom import Minimiser, minimiser
from mixfast._problems.problem import approximation_error
from mixfast._problems.quadrature.rule import SCAN_POINTS
from mixfast._problems.quadrature.sampled import Measurement, QmcBatch
from mixfast._problems.resolved import ResolvedProblem

# The relative difference that two quadrature rules may find in the norm of one target, if they
# have converged and if they have not.
CONVERGED_NORM_TOL, ROUGH_NORM_TOL = 1e-5, 0.02
# The most nodes times features squared for a `CoordinateMeter`: some milliseconds of set-up.
MOST_SETUP_WORK = 2e7


class ErrorMeter(ABC):
    """Measures the errors of models that learn one problem."""

    # The rho-norm of the target, and its relative accuracy.
    target_norm: float
    norm_accuracy: float = CONVERGED_NORM_TOL
    # f_lambda, if the learner converges to one.
    minimiser: Minimiser | None = None
    # A faster way to the same errors, for models on its basis.
    coordinate_meter: "CoordinateMeter | None" = None
    # Whether the uncertainties are standard errors.
    is_sampled: bool
    # For warnings: the meter's name, the relative uncertainty that earns one, and the remedy.
    name: str
    most_uncertainty: float
    remedy: str

    @abstractmethod
    def errors(self, model: LearnerModel, pool: Pool) -> Floats:
        """A row of error_k, error_rho and error_total, and a row of their uncertainties.

        Without f_lambda the first two columns are 0.
        """

    def coverage(self) -> Coverage | None:
        """The check that a run meets no feature of the target that the meter's points have missed.

        It is None if those points are all the inputs that can occur.
        """
        return self._coverage

    @property
    @abstractmethod
    def _coverage(self) -> Coverage | None: ...


class ErrorMeters:
    """The meters of one problem, for the length of one call."""

    def __init__(self, resolved: ResolvedProblem) -> None:
        self._resolved = resolved
        self._meters: dict[Hashable, ErrorMeter] = {}

    def for_model(self, model: LearnerModel, pool: Pool) -> ErrorMeter:
        """The meter for a first model. Models with one kernel, box, lam and basis share theirs."""
        box = model.space and (model.space.low.tobytes(), model.space.high.tobytes())
        key = _key_of(model.options.kernel), box, model.basis, model.fixed_lam
        if (meter := self._meters.get(key)) is None:
            kind = HeldOutMeter if self._resolved.is_sampled else QuadratureMeter
            meter = self._meters[key] = kind(self._resolved, model, pool)
        return meter


def _key_of(kernel: Kernel) -> Hashable:
    """A user's function is known by its identity, since it need have no hash and no equality."""
    return tuple(
        (amplitude, (id(each.function), each.c_k) if isinstance(each, Custom) else each)
        for amplitude, each in terms_of(kernel)
    )


class HeldOutMeter(ErrorMeter):
    """Estimates errors by Monte Carlo, on the problem's held-out points."""

    is_sampled, most_uncertainty = True, 0.5

    def __init__(self, resolved: ResolvedProblem, model: LearnerModel, pool: Pool) -> None:
        self._held_out = held_out = resolved.held_out
        self.name = held_out.name
        self.remedy = f"{held_out.remedy}. error_total does not rest on f_lambda"
        self._targets = resolved.target_at(held_out.cloud.points)
        space = resolved.space(model.options.kernel)
        held_out.check_tails(space, self._targets)
        self.target_norm = held_out.cloud.norm(self._targets)
        if lam := model.fixed_lam:
            self._f_lambda = sampled_minimiser(held_out, self._targets, space, lam, pool)
            self.minimiser = found = self._f_lambda.found
            self._expansion = Expansion(found.grid, found.coefficients, found.values)

    @functools.cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self._held_out.cloud, self._targets)

    def errors(self, model: LearnerModel, pool: Pool) -> Floats:
        function, held_out = model.function, self._held_out
        # A costly function is evaluated at fewer points, but at all those that f_lambda rests on.
        stride = held_out.sparse_stride if function.value_cost() > COSTLY else 1
        stride = min(stride, self._f_lambda.stride) if self.minimiser else stride
        values = function.values_on(Cloud(held_out.cloud.points[::stride]), pool)
        in_k = in_rho = Measurement(0.0)
        if self.minimiser:
            f_lambda = self._f_lambda
            at_centres = values[:: f_lambda.stride // stride]
            distance = model.distance_from(self._expansion, at_centres, pool)
            in_k = Measurement(distance, self.minimiser.accuracy_k)
            value, spread = held_out.norm(values - f_lambda.on_points[::stride])
            in_rho = Measurement(value, math.hypot(spread, f_lambda.accuracy_rho))
        return np.array([in_k, in_rho, held_out.norm(values - self._targets[::stride])]).T


class QuadratureMeter(ErrorMeter):
    """Integrates errors on a fine grid. If that has not converged, a coarse one checks them."""

    is_sampled, name, most_uncertainty = False, "the quadrature", NOTABLE_UNCERTAINTY
    remedy = (
        "A longer length scale, a smoother target, lighter tails or fewer input coordinates "
        "would help"
    )

    def __init__(
        self,
        resolved: ResolvedProblem,
        model: LearnerModel,
        pool: Pool,
        n_scanned: int = SCAN_POINTS,
    ) -> None:
        quadrature = resolved.quadrature(model.options.kernel, model.fixed_lam, n_scanned)
        self.quadrature, self._l2 = quadrature, L2Meter(quadrature, space_of(resolved, model))
        self.target_norm = quadrature.fine.norm(quadrature.fine_target)
        self.norm_accuracy = CONVERGED_NORM_TOL if quadrature.is_converged else ROUGH_NORM_TOL
        self._f_lambda: _GriddedMinimiser | None = None
        if model.fixed_lam:
            self.minimiser = minimiser(quadrature, model.fixed_lam, pool)
            self._f_lambda = _GriddedMinimiser(self.minimiser, self._l2)
        self.coordinate_meter = self._coordinate_meter_for(model)

    @functools.cached_property
    def _coverage(self) -> Coverage | None:
        quadrature = self.quadrature
        if not quadrature.panels:
            return None
        further = self._l2.qmc.target_values() if quadrature.peaks else None
        return Coverage(quadrature.fine, quadrature.fine_target, further)

    def approximation_error(self, pool: Pool) -> Measurement:
        """The distance of f_lambda from the target."""
        assert self.minimiser is not None
        return approximation_error(self.minimiser, self.quadrature, pool)

    def errors(self, model: LearnerModel, pool: Pool) -> Floats:
        if self.coordinate_meter and self.coordinate_meter.serves(model):
            return self.coordinate_meter.errors(model.coordinates())
        l2, function = self._l2, model.function
        on_fine = function.values_on(l2.fine, pool)
        on_coarse = function.values_on(l2.coarse, pool) if l2.coarse else None
        in_k = in_rho = Measurement(0.0)
        if self._f_lambda:
            in_k, in_rho = self._f_lambda.distances(model, on_fine, on_coarse, pool)
        return np.array([in_k, in_rho, l2.from_target(function, on_fine, on_coarse, pool)]).T

    def _coordinate_meter_for(self, model: LearnerModel) -> "CoordinateMeter | None":
        """A meter for the model's basis, if that is small and the fine grid alone is enough."""
        engine, quadrature, grid = model.function, self.quadrature, self._l2.fine
        if self._l2.coarse or not isinstance(engine, Spectral):
            return None
        if len(grid.points) * engine.basis.size**2 > MOST_SETUP_WORK:
            return None
        if quadrature.tail_norm and not engine.space.terms.bounded:
            return None
        target, f_lambda = quadrature.fine_target, self._f_lambda and self._f_lambda.on_fine
        features = engine.features(grid.points).T
        rows = np.vstack([features, f_lambda.values if f_lambda else 0 * target, target])
        factor = orthonormal_coordinates(np.ascontiguousarray(rows * np.sqrt(grid.weights)))
        coordinates = engine.coordinates_of(f_lambda) if f_lambda else None
        return CoordinateMeter(engine.basis, factor, coordinates, quadrature.tail_norm)


@dataclasses.dataclass(frozen=True, eq=False)
class CoordinateMeter:
    """Gives a `QuadratureMeter`'s errors from the coordinates of functions on one basis."""

    basis: Basis
    # The triangular factor, in L2, of the features, f_lambda and the target.
    factor: Floats
    # The coordinates of f_lambda, if there is one.
    f_lambda: Floats | None
    # The norm of the target beyond the last nodes.
    tail_norm: float

    @functools.cached_property
    def size(self) -> int:
        return self.basis.size

    def serves(self, model: LearnerModel) -> bool:
        """Whether the model is on this basis. One that an earlier release saved may not be."""
        return model.basis == self.basis

    def errors(self, coordinates: Floats) -> Floats:
        """What `ErrorMeter.errors` gives, in the shape (2, 3, ...), for (..., n) coordinates."""
        *shape, n = coordinates.shape
        return self._compiled.errors(coordinates.reshape(-1, n)).reshape(2, 3, *shape)

    @functools.cached_property
    def _compiled(self) -> CoordinateErrors:
        return CoordinateErrors(self.factor, self.f_lambda, self.tail_norm)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


class _GriddedMinimiser:
    """f_lambda on the fine and the coarse grid, for measuring distances from it."""

    def __init__(self, found: Minimiser, l2: L2Meter) -> None:
        assert found.check is not None
        self._found, self._check, self._l2 = found, found.check, l2
        self.on_fine = Expansion(l2.fine, found.coefficients, found.values)
        if l2.coarse:
            coarse = found.check.coarse
            self._on_coarse = Expansion(l2.coarse, coarse.coefficients, coarse.values)
        # Its values at each batch of the sampled rule, which is used where the grids disagree.
        self._sampled: dict[int, Floats] = {}

    def distances(
        self, model: LearnerModel, on_fine: Floats, on_coarse: Floats | None, pool: Pool
    ) -> tuple[Measurement, Measurement]:
        """The model's distances in the K-norm and the rho-norm, given its values on the grids."""
        l2, check = self._l2, self._check
        in_k = model.distance_from(self.on_fine, on_fine, pool)
        in_rho = l2.fine.norm(on_fine - self._found.values)
        if on_coarse is None:
            return Measurement(in_k), Measurement(in_rho)

        def f_lambda_at(number: int, batch: QmcBatch) -> Floats:
            if number not in self._sampled:
                self._sampled[number] = self._found.engine_on_box().predict(batch.points, pool)
            return self._sampled[number]

        by_coarse_rule = l2.quadrature.coarse.norm(on_coarse - check.fine_on_coarse)
        reliable = not l2.quadrature.is_unreliable or l2.resolves(on_fine, on_coarse, in_rho)
        function, cost = model.function, check.point_cost
        integral = l2.checked(in_rho, by_coarse_rule, reliable, function, f_lambda_at, cost, pool)
        # How far each distance moves if f_lambda is that of the coarse grid.
        shift_k = abs(in_k - model.distance_from(self._on_coarse, on_coarse, pool))
        shift_rho = abs(in_rho - l2.fine.norm(on_fine - check.coarse_on_fine))
        return (
            Measurement(in_k, shift_k / REFINEMENT_GAIN),
            Measurement(integral.value, integral.uncertainty + shift_rho / REFINEMENT_GAIN),
        )
