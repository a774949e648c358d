"""Error meters, which measure a model's distance from f_lambda and from the target.

A meter is built once for a problem and a first model, and solves for f_lambda then. After that it
measures that model's copies at any step, from any thread. `ErrorMeters` picks the kind:

- `QuadratureMeter` integrates against the known stationary law of up to three chains.
- `HeldOutMeter` averages over held-out points, for a process or more chains.

Each is for one output. several_outputs.py combines them.

For a model on a fixed basis, a `CoordinateMeter` measures many functions at once, from their
coordinates. Where it can, it uses a `Projection` or an `Interpolation` in place of their values.
"""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from mixfast._core.dense import distances, product
from mixfast._learning.engines.base import Evaluable, Expansion
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.kernels.custom import kernel_key
from mixfast._learning.model import LearnerModel
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._problems.coverage import Coverage
from mixfast._problems.distance import (
    COARSE_F_LAMBDA,
    F_LAMBDA,
    NOTABLE_UNCERTAINTY,
    REFINEMENT_GAIN,
    TARGET,
    L2Meter,
    LazyFunction,
    Norms,
)
from mixfast._problems.first_model import space_of
from mixfast._problems.held_out import (
    COSTLY,
    SampledMinimisers,
    by_batch_means,
    sampled_distances,
)
from mixfast._problems.interpolation import TOLERANCE, InterpolatedFunctions
from mixfast._problems.nystrom import Minimiser, Minimisers
from mixfast._problems.problem import approximation_error
from mixfast._problems.projection import ProjectedFunctions, Projection
from mixfast._problems.quadrature.rule import SCAN_POINTS
from mixfast._problems.quadrature.sampled import Measurement, QmcBatch
from mixfast._problems.resolved import ResolvedProblem

# The relative difference that two quadrature rules may find in the norm of one target, if they
# have converged and if they have not.
CONVERGED_NORM_TOL, ROUGH_NORM_TOL = 1e-5, 0.02
# The most features, and nominal nanoseconds a step, for which batches of runs gain anything.
MOST_COORDINATES, MOST_STEP_COST = 2**16, 1000
# Nominal nanoseconds of work in a `CoordinateMeter` between two checks for Ctrl-C.
CHUNK_COST = 3e6
# The large pieces of set-up that are kept for further values of lam. One may pass 100 MB.
MOST_RECENT = 3

Made = TypeVar("Made")
# A function's distance in the K-norm from an expansion, given its values on the expansion's grid.
KernelDistance: TypeAlias = Callable[[Expansion, Floats, Pool], float]


class ErrorMeters:
    """The meters of one problem, for the length of one call, and the set-up that they share.

    What is shared does not depend on what was asked for before, and so nor do a meter's bits.
    """

    def __init__(self, resolved: ResolvedProblem, n_scanned: int = SCAN_POINTS) -> None:
        self.resolved, self.n_scanned = resolved, n_scanned
        self._made: dict[Hashable, Any] = {}
        self._recent: dict[Hashable, Any] = {}

    @classmethod
    def for_each(cls, problems: Iterable[ResolvedProblem]) -> dict[ResolvedProblem, Self]:
        """The meters of several problems, under one bound on the set-up that is kept."""
        found, recent = {each: cls(each) for each in problems}, dict[Hashable, Any]()
        for meters in found.values():
            meters._recent = recent
        return found

    @functools.cached_property
    def of_outputs(self) -> list[Self]:
        """For a target with several outputs, the meters of each."""
        found = [type(self)(each, self.n_scanned) for each in self.resolved.outputs()]
        for meters in found:
            meters._recent = self._recent
        return found

    def lam_for(self, model: LearnerModel) -> float:
        """The lam of the target's f_lambda if the model is known to tend to that, and else 0."""
        return 0.0 if self.resolved.kind_without_f_lambda else model.fixed_lam

    def for_model(self, model: LearnerModel, pool: Pool) -> "OutputMeter":
        """The meter for a first model. Models with one kernel, box, lam and basis share theirs."""
        kind = HeldOutMeter if self.resolved.is_sampled else QuadratureMeter
        key = kernel_key(model.options.kernel), _box_of(model), model.basis, self.lam_for(model)
        return self.shared((kind, key), lambda: kind(self, model, pool))

    def shared(self, key: Hashable, make: Callable[[], Made]) -> Made:
        if (found := self._made.get(key, self)) is self:
            found = self._made[key] = make()
        return found

    def recent(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Like `shared`, for what is so large that only the last few are kept."""
        kept = self._recent
        if not (found := kept.pop(key, None)) and len(kept) >= MOST_RECENT:
            del kept[next(iter(kept))]
        kept[key] = found = found or make()
        return found


def _box_of(model: LearnerModel) -> Hashable:
    return model.space and model.space.box_key


class ErrorMeter(ABC):
    """Measures the errors of models that learn one problem."""

    # The rho-norm of the target, and its relative accuracy.
    target_norm: float
    norm_accuracy: float = CONVERGED_NORM_TOL
    # The accuracy of f_lambda in the K-norm, if the learner converges to one.
    accuracy_k: float | None = None
    # A faster way to the same errors, for models on its basis.
    coordinate_meter: "CoordinateMeter | None" = None
    # Whether the uncertainties are standard errors.
    is_sampled: bool
    # For warnings: the meter's name, the relative uncertainty that earns one, and the remedy.
    name: str
    most_uncertainty: float
    remedy: str

    def errors(self, model: LearnerModel, pool: Pool) -> Floats:
        """A row of error_k, error_rho and error_total, and a row of their uncertainties.

        Without f_lambda the first two columns are 0.
        """
        if self.coordinate_meter and self.coordinate_meter.serves(model):
            return self.coordinate_meter.errors(model.coordinates(), pool)
        return self._by_evaluating(model, pool)

    @abstractmethod
    def _by_evaluating(self, model: LearnerModel, pool: Pool) -> Floats: ...

    @abstractmethod
    def coverages(self) -> tuple[Coverage | None, ...]:
        """For each output, the check that a run meets no feature that the meter's points missed.

        It is None if those points are all the inputs that can occur.
        """


class OutputMeter(ErrorMeter):
    """The meter of one output."""

    # f_lambda, if the learner converges to one, and the same to measure distances from.
    minimiser: Minimiser | None = None
    expansion: Expansion
    _coverage: Coverage | None

    @abstractmethod
    def from_values(self, function: Evaluable, in_k: KernelDistance, pool: Pool) -> Floats:
        """`errors`, by evaluating the function."""

    def _by_evaluating(self, model: LearnerModel, pool: Pool) -> Floats:
        return self.from_values(model.function, model.distance_from, pool)

    def coverages(self) -> tuple[Coverage | None, ...]:
        return (self._coverage,)

    def _add_coordinate_meter(
        self, model: LearnerModel, shortcut: Callable[[Self, Spectral], "_Shortcut | None"]
    ) -> None:
        engine = model.function
        if not isinstance(engine, Spectral):
            return
        if engine.basis.size <= MOST_COORDINATES and engine.basis.cost <= MOST_STEP_COST:
            # A copy, since a cycle of references would delay the release of the arrays.
            plain = copy.copy(self)
            self.coordinate_meter = CoordinateMeter(plain, engine, shortcut(plain, engine))


class _Shortcut(Protocol):
    """A way from coordinates to errors that does not evaluate a function at every point."""

    # Nominal nanoseconds for one row.
    cost: float

    def errors(self, rows: Floats, pool: Pool) -> Floats:
        """The errors in the shape (2, 3, rows). A row that it cannot serve has NaN."""


class CoordinateMeter:
    """Gives a meter's errors from the coordinates of functions on one basis."""

    def __init__(self, meter: OutputMeter, engine: Spectral, shortcut: _Shortcut | None) -> None:
        self._meter, self._engine, self._shortcut = meter, engine.empty_copy(), shortcut
        self.basis, self.size = engine.basis, engine.basis.size
        self._at_once = 1 + int(CHUNK_COST / (shortcut.cost + self.size)) if shortcut else 1

    def serves(self, model: LearnerModel) -> bool:
        """Whether the model is on this basis. One that an earlier release saved may not be."""
        return model.basis == self.basis

    def errors(self, coordinates: Floats, pool: Pool | None = None) -> Floats:
        """What `ErrorMeter.errors` gives, in the shape (2, 3, ...), for (..., size) coordinates.

        A row's bits do not depend on the other rows. A thread that is given its pool stops soon
        after that does.
        """
        rows, pool = np.ascontiguousarray(coordinates).reshape(-1, self.size), pool or Pool(1)
        errors = np.empty((2, 3, len(rows)))
        for start in range(0, len(rows), self._at_once):
            part = slice(start, start + self._at_once)
            errors[..., part] = self._errors_of(rows[part], pool)
        return errors.reshape(2, 3, *coordinates.shape[:-1])

    def _errors_of(self, rows: Floats, pool: Pool) -> Floats:
        pool.check_running()
        errors = self._shortcut.errors(rows, pool) if self._shortcut else np.full((2, 3, 1), np.nan)
        if np.isnan(errors).any():
            for k in np.flatnonzero(np.isnan(errors).any(axis=(0, 1))):
                pool.check_running()
                function = self._engine.for_coordinates(rows[k])
                errors[..., k] = self._meter.from_values(function, function.distance_from, pool)
        return errors


class HeldOutMeter(OutputMeter):
    """Estimates errors by Monte Carlo, on the problem's held-out points."""

    is_sampled, most_uncertainty = True, 0.5

    def __init__(self, meters: ErrorMeters, model: LearnerModel, pool: Pool) -> None:
        resolved, kernel = meters.resolved, model.options.kernel
        self._held_out = held_out = resolved.held_out
        self.name = held_out.name
        self.remedy = f"{held_out.remedy}. error_total does not rest on f_lambda"
        targets = meters.shared("targets", lambda: resolved.target_at(held_out.cloud.points))
        minimisers = meters.recent(
            (resolved, kernel_key(kernel)),
            lambda: SampledMinimisers(held_out, targets, resolved.space(kernel)),
        )
        self.target_norm = held_out.cloud.norm(targets)
        # The values of f_lambda, if there is one, and of the target; and the same by their stride.
        references, self._stride = [targets], held_out.sparse_stride
        if lam := meters.lam_for(model):
            self.minimiser, on_points, self._accuracy_rho, self._stride = minimisers.at(lam, pool)
            found, references = self.minimiser, [on_points, targets]
            self.accuracy_k = found.accuracy_k
            self.expansion = Expansion(found.grid, found.coefficients, found.values)
        self._references = {
            stride: np.array([each[::stride] for each in references])
            for stride in (1, held_out.sparse_stride)
        }
        self.interpolated = None
        if interpolation := minimisers.interpolation:
            self.interpolated = InterpolatedFunctions(interpolation, self._references[1])
            if self.minimiser:
                self._at_pivots = interpolation.at_pivots(self.expansion, on_points)
        self._coverage = meters.shared(Coverage, lambda: Coverage(held_out.cloud, targets))
        self._add_coordinate_meter(model, _ByInterpolation.of)

    def from_values(self, function: Evaluable, in_k: KernelDistance, pool: Pool) -> Floats:
        if self.interpolated:
            values = function.predict(self.interpolated.points, pool)
            errors, missed = self.from_interpolants(values[None])
            if self.minimiser:
                expansion, gain, lacking = self._at_pivots
                errors[0, 0] = distance = in_k(expansion, values[: len(expansion.values)], pool)
                is_close = math.sqrt(gain) * math.sqrt(missed[0] + lacking) <= (
                    math.sqrt(TOLERANCE) * distance
                )
                errors[0, 0] = distance if is_close else np.nan
            if not np.isnan(errors).any():
                return errors[..., 0]
        # A costly function is evaluated at fewer points, but at all those that f_lambda rests on.
        stride = self._stride if function.value_cost() > COSTLY else 1
        values = function.values_on(self._held_out.every(stride), pool)
        errors = self._laid_out(sampled_distances(values, self._references[stride])[..., None])
        if self.minimiser:
            at_centres = np.ascontiguousarray(values[:: self._stride // stride])
            errors[0, 0] = in_k(self.expansion, at_centres, pool)
        return errors[..., 0]

    def from_interpolants(self, values: Floats) -> tuple[Floats, Floats]:
        """The errors but error_k, and the interpolants' own, from rows of values at few points.

        The errors are NaN where interpolating is not accurate enough.
        """
        assert self.interpolated
        coordinates, missed = self.interpolated.tables.interpolants(values)
        with np.errstate(all="ignore"):
            squares = self.interpolated.squared_distances(coordinates)
            in_l2 = by_batch_means(squares).swapaxes(1, 2) * self.interpolated.unit
        in_l2[:, ~(missed <= TOLERANCE * in_l2[0])] = np.nan
        return self._laid_out(in_l2), missed

    def _laid_out(self, in_l2: Floats) -> Floats:
        """Errors that lack error_k, from the distances in L2 and their standard errors."""
        errors = np.zeros((2, 3, in_l2.shape[2]))
        errors[:, -in_l2.shape[1] :] = in_l2
        if self.minimiser:
            errors[1, 0] = self.minimiser.accuracy_k
            errors[1, 1] = np.hypot(errors[1, 1], self._accuracy_rho)
        return errors


class _ByInterpolation:
    """The shortcut on held-out points: the coordinates give the values at a few of them."""

    def __init__(self, meter: HeldOutMeter, engine: Spectral, on: InterpolatedFunctions) -> None:
        self._meter, features = meter, engine.features(on.points)
        # On a wide box, most features are 0 at all the points.
        self._used = np.flatnonzero(features.any(axis=0))
        self._features = features[:, self._used].T.copy()
        self._f_lambda = engine.coordinates_of(meter.expansion)[None] if meter.minimiser else None
        self.cost = on.cost + 0.1 * self._features.size

    @classmethod
    def of(cls, meter: HeldOutMeter, engine: Spectral) -> Self | None:
        return cls(meter, engine, meter.interpolated) if meter.interpolated else None

    def errors(self, rows: Floats, pool: Pool) -> Floats:
        values = product(rows.take(self._used, axis=1), self._features)
        errors = self._meter.from_interpolants(values)[0]
        if self._f_lambda is not None:
            errors[0, 0] = distances(rows, self._f_lambda)[0, :, 0]
        return errors


class QuadratureMeter(OutputMeter):
    """Integrates errors on a fine grid. If that has not converged, a coarse one checks them."""

    is_sampled, name, most_uncertainty = False, "the quadrature", NOTABLE_UNCERTAINTY
    remedy = (
        "A longer length scale, a smoother target, lighter tails or fewer input coordinates "
        "would help"
    )

    def __init__(self, meters: ErrorMeters, model: LearnerModel, pool: Pool) -> None:
        resolved, kernel, lam = meters.resolved, model.options.kernel, meters.lam_for(model)
        self.quadrature = quadrature = meters.shared(
            kernel_key(kernel), lambda: resolved.quadratures(kernel, meters.n_scanned)
        ).for_lam(lam)
        self.l2 = l2 = meters.shared(
            (quadrature, _box_of(model)), lambda: L2Meter(quadrature, space_of(resolved, model))
        )
        self.target_norm = quadrature.target_norm
        self.norm_accuracy = CONVERGED_NORM_TOL if quadrature.is_converged else ROUGH_NORM_TOL
        # f_lambda as it was solved on each grid that is used.
        self.expansions: list[Expansion] = []
        if lam:
            found = meters.recent(quadrature, lambda: Minimisers(quadrature)).at(lam, pool)
            assert found.check is not None
            self.minimiser, self._sampled = found, _SampledMinimiser(found)
            self.accuracy_k, coarse = found.accuracy_k, found.check.coarse
            solved = (found.coefficients, found.values), (coarse.coefficients, coarse.values)
            self.expansions = [Expansion(grid, *solved[k]) for k, grid in enumerate(l2.grids)]
            self.expansion = self.expansions[0]
        self.references = l2.references(self.minimiser)
        self._coverage = meters.shared((Coverage, quadrature), self._new_coverage)

        def shortcut(meter: QuadratureMeter, engine: Spectral) -> _Shortcut | None:
            projections = meters.recent(
                (l2, engine.basis),
                lambda: [Projection.of(engine.features_on(grid), grid) for grid in l2.grids],
            )
            made = [each for each in projections if each]
            return _ByProjection(meter, engine, made) if len(made) == len(l2.grids) else None

        self._add_coordinate_meter(model, shortcut)

    def _new_coverage(self) -> Coverage | None:
        quadrature = self.quadrature
        if not quadrature.panels:
            return None
        further = self.l2.qmc.target_values() if quadrature.peaks else None
        return Coverage(quadrature.fine, quadrature.fine_target, further)

    def approximation_error(self, pool: Pool) -> Measurement:
        """The distance of f_lambda from the target."""
        assert self.minimiser is not None
        return approximation_error(self.minimiser, self.quadrature, pool)

    def from_values(self, function: Evaluable, in_k: KernelDistance, pool: Pool) -> Floats:
        values = [function.values_on(grid, pool) for grid in self.l2.grids]
        found = [in_k(*each, pool) for each in zip(self.expansions, values, strict=False)]
        return self.from_norms(
            self.l2.norms(self.references, values), found, lambda: function, pool
        )

    def from_norms(
        self, norms: Norms, in_k: Sequence[float], function: LazyFunction, pool: Pool
    ) -> Floats:
        """`errors`, given a function's distances from the `references` and the `expansions`."""
        l2, total = self.l2, self.l2.from_target(norms, function, pool)
        if not self.minimiser:
            return np.array([[0, 0, total.value], [0, 0, total.uncertainty]])
        in_rho = norms[0][F_LAMBDA]
        if len(norms) == 1:
            return np.array([[in_k[0], in_rho, total.value], [0, 0, total.uncertainty]])
        reliable = not self.quadrature.is_unreliable or l2.resolves(norms, in_rho)
        integral = l2.checked(in_rho, norms[1][F_LAMBDA], reliable, function, self._sampled, pool)
        # How far each distance moves if f_lambda is that of the coarse grid.
        shift_k = abs(in_k[0] - in_k[1]) / REFINEMENT_GAIN
        shift_rho = abs(in_rho - norms[0][COARSE_F_LAMBDA]) / REFINEMENT_GAIN
        return np.array(
            [
                [in_k[0], integral.value, total.value],
                [shift_k, integral.uncertainty + shift_rho, total.uncertainty],
            ]
        )


class _SampledMinimiser:
    """f_lambda at the batches of the sampled rule, which is used where the grids disagree."""

    def __init__(self, found: Minimiser) -> None:
        self._found, self._values = found, dict[int, Floats]()

    @functools.cached_property
    def cost(self) -> float:
        return self._found.engine_on_box().value_cost()

    def values(self, number: int, batch: QmcBatch, pool: Pool) -> Floats:
        if number not in self._values:
            self._values[number] = self._found.engine_on_box().predict(batch.points, pool)
        return self._values[number]


class _ByProjection:
    """The shortcut on a quadrature: each distance is a short Euclidean norm."""

    def __init__(
        self, meter: QuadratureMeter, engine: Spectral, projections: Sequence[Projection]
    ) -> None:
        self._meter, self._engine = meter, engine.empty_copy()
        self._on_grids = list(map(ProjectedFunctions, projections, meter.references))
        pairs = zip(projections, meter.expansions, strict=False)
        coordinates = [each.features.coordinates(other.coefficients) for each, other in pairs]
        self._f_lambda = np.array(coordinates).reshape(-1, engine.basis.size)
        self.cost = sum(each.cost for each in self._on_grids)

    def errors(self, rows: Floats, pool: Pool) -> Floats:
        meter, errors = self._meter, np.zeros((2, 3, len(rows)))
        norms = [each.distances(rows) for each in self._on_grids]
        in_k = distances(rows, self._f_lambda)[..., 0]
        if len(norms) > 1:
            by_row = zip(*(each.T.tolist() for each in (in_k, *norms)), rows, strict=True)
            for k, (own_k, fine, coarse, row) in enumerate(by_row):
                function = functools.partial(self._engine.for_coordinates, row)
                errors[..., k] = meter.from_norms([fine, coarse], own_k, function, pool)
            return errors
        if meter.minimiser:
            errors[0, 0], errors[0, 1] = in_k[0], norms[0][F_LAMBDA]
        errors[0, 2] = total = norms[0][TARGET]
        errors[1, 2] = meter.l2.lacking_tail(total)
        return errors
