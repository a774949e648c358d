"""The errors of a model with several outputs: the root of the sum of each output's squared error.

Each output has a meter of its own, with its own f_lambda and a quadrature that suits its target.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfast._learning.engines.base import Engine, Evaluable, Expansion
from mixfast._learning.model import LearnerModel
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.quadrature import Grid
from mixfast._problems.coverage import Coverage
from mixfast._problems.error_meters import CoordinateMeter, ErrorMeter, ErrorMeters, OutputMeter


def meter_for(meters: ErrorMeters, model: LearnerModel, pool: Pool) -> ErrorMeter:
    """The meter for a first model with any number of outputs."""
    if not meters.resolved.target_at.shape:
        return meters.for_model(model, pool)
    parts = tuple(each.for_model(model, pool) for each in meters.of_outputs)
    return meters.shared(parts, lambda: _CombinedMeter(parts))


class _CombinedMeter(ErrorMeter):
    def __init__(self, parts: Sequence[OutputMeter]) -> None:
        self._parts, first = parts, parts[0]
        self.is_sampled, self.name, self.remedy = first.is_sampled, first.name, first.remedy
        self.most_uncertainty = first.most_uncertainty
        self.target_norm = math.hypot(*(each.target_norm for each in parts))
        self.norm_accuracy = max(each.norm_accuracy for each in parts)
        self._f_lambda = None
        if first.minimiser:
            # The outputs' sums of kernels, end to end. Only inner products are taken with it.
            sums = [(each.expansion.coefficients, each.expansion.values) for each in parts]
            self._f_lambda = Expansion(first.expansion.grid, *np.hstack(sums))
            self.accuracy_k = math.hypot(*(each.accuracy_k or 0 for each in parts))
        if by_coordinates := [each.coordinate_meter for each in parts if each.coordinate_meter]:
            self.coordinate_meter = _CombinedCoordinateMeter(by_coordinates)

    def coverages(self) -> tuple[Coverage | None, ...]:
        return tuple(each for part in self._parts for each in part.coverages())

    def _by_evaluating(self, model: LearnerModel, pool: Pool) -> Floats:
        evaluated, distance = _Evaluated(model.function), 0.0
        outputs = [_Output(evaluated, k) for k in range(len(self._parts))]
        if self._f_lambda:
            # An engine knows only the norm of all its outputs, so error_k is found for all at once.
            pairs = zip(outputs, self._parts, strict=True)
            values = [f.values_on(part.expansion.grid, pool) for f, part in pairs]
            engine: Any = model.function
            distance = Engine.distance_from(engine, self._f_lambda, np.concatenate(values), pool)
        pairs = zip(outputs, self._parts, strict=True)
        each = (part.from_values(f, lambda *_: distance, pool) for f, part in pairs)
        errors = functools.reduce(np.hypot, each)
        errors[0, 0] = distance
        return errors


class _Evaluated:
    """A function of several outputs, which is evaluated once on points that their meters share."""

    def __init__(self, function: Evaluable) -> None:
        self.function, self._known = function, list[tuple[Floats, Floats]]()

    def at(self, points: Floats, evaluate: Callable[[], Floats]) -> Floats:
        for known, values in self._known:
            if known is points or np.array_equal(known, points):
                return values
        self._known.append((points, values := evaluate()))
        return values


class _Output(NamedTuple):
    """One output, as an `Evaluable`."""

    whole: _Evaluated
    k: int

    def predict(self, x: Floats, pool: Pool) -> Floats:
        return self.whole.at(x, lambda: self.whole.function.predict(x, pool))[:, self.k].copy()

    def values_on(self, grid: Grid, pool: Pool) -> Floats:
        values = self.whole.at(grid.points, lambda: self.whole.function.values_on(grid, pool))
        return values[:, self.k].copy()

    def value_cost(self) -> float:
        return self.whole.function.value_cost()


class _CombinedCoordinateMeter(CoordinateMeter):
    """For coordinates that are those of each output in turn."""

    def __init__(self, parts: Sequence[CoordinateMeter]) -> None:
        self._parts, self.basis, self.size = parts, parts[0].basis, len(parts) * parts[0].size

    def errors(self, coordinates: Floats, pool: Pool | None = None) -> Floats:
        pairs = zip(self._parts, np.split(coordinates, len(self._parts), axis=-1), strict=True)
        return functools.reduce(np.hypot, (part.errors(own, pool) for part, own in pairs))
