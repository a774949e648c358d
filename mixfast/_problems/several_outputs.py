"""The errors of a model with several outputs: the root of the sum of each output's squared error.

Each output has a meter of its own, with its own f_lambda and a quadrature that suits its target.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mixfast._learning.engines.base import Evaluable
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
        if first.minimiser:
            self.accuracy_k = math.hypot(*(each.accuracy_k or 0 for each in parts))
        if by_coordinates := [each.coordinate_meter for each in parts if each.coordinate_meter]:
            self.coordinate_meter = _CombinedCoordinateMeter(by_coordinates)

    def coverages(self) -> tuple[Coverage | None, ...]:
        return tuple(each for part in self._parts for each in part.coverages())

    def _by_evaluating(self, model: LearnerModel, pool: Pool) -> Floats:
        raise NotImplementedError


class _CombinedCoordinateMeter(CoordinateMeter):
    """For coordinates that are those of each output in turn."""

    def __init__(self, parts: Sequence[CoordinateMeter]) -> None:
        self._parts, self.basis, self.size = parts, parts[0].basis, len(parts) * parts[0].size

    def errors(self, coordinates: Floats, pool: Pool | None = None) -> Floats:
        pairs = zip(self._parts, np.split(coordinates, len(self._parts), axis=-1), strict=True)
        return functools.reduce(np.hypot, (part.errors(own, pool) for part, own in pairs))
