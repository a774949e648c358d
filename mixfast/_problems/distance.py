"""Distances in L2 of the stationary law, each with an estimate of its error.

A distance is taken on the quadrature's fine grid. Unless that grid has converged, the coarse grid
checks it, and if the two disagree, quasi-Monte Carlo decides.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from mixfast._core.dense import distances
from mixfast._learning.engines.base import Evaluable
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._problems.nystrom import Minimiser
from mixfast._problems.quadrature.rule import Quadrature
from mixfast._problems.quadrature.sampled import Measurement, QmcBatch, QuasiMonteCarlo

# If the fine and the coarse grid agree this closely on a norm, the fine grid's value is used.
AGREEMENT = 3e-3
# The relative uncertainty past which a figure is worth a warning.
NOTABLE_UNCERTAINTY = 0.02
# A result on the fine grid is at least this many times closer to the truth than to the coarse one.
REFINEMENT_GAIN = 3
# The rows of `L2Meter.references`. The last two are there only if the coarse grid is used.
TARGET, F_LAMBDA, ZERO, COARSE_F_LAMBDA = range(4)

# For each grid, a function's distance from each reference.
Norms: TypeAlias = Sequence[Sequence[float]]
# The function is asked for only if it has to be evaluated elsewhere.
LazyFunction: TypeAlias = Callable[[], Evaluable]


class Reference(Protocol):
    """A function from which distances are taken, at the batches of the sampled rule."""

    @property
    def cost(self) -> float:
        """Nominal nanoseconds for one point."""

    def values(self, number: int, batch: QmcBatch, pool: Pool) -> Floats: ...


class L2Meter:
    """Measures L2 distances of functions that are defined on the box of `space`."""

    def __init__(self, quadrature: Quadrature, space: Space) -> None:
        self.quadrature, self._space, self._is_bounded = quadrature, space, space.terms.bounded
        grids = [quadrature.fine, quadrature.coarse][: 2 - quadrature.is_converged]
        # Only nodes of negligible weight can lie outside the box.
        self.grids = [grid.clipped(space.low, space.high) for grid in grids]
        self.qmc = QuasiMonteCarlo(quadrature)

    def references(self, found: Minimiser | None) -> list[Floats]:
        """For each grid, the values of the functions from which distances are taken."""
        fine, coarse = self.quadrature.fine_target, self.quadrature.coarse_target
        if len(self.grids) == 1:
            return [np.array([fine, found.values if found else 0 * fine])]
        if not (found and found.check):
            return [np.array([each, 0 * each, 0 * each]) for each in (fine, coarse)]
        return [
            np.array([fine, found.values, 0 * fine, found.check.coarse_on_fine]),
            np.array([coarse, found.check.fine_on_coarse, 0 * coarse]),
        ]

    def norms(self, references: list[Floats], values: list[Floats]) -> Norms:
        """A function's distances from the references, given its values on the grids."""
        return [
            distances(own[None], others, grid.weights).ravel().tolist()
            for own, others, grid in zip(values, references, self.grids, strict=True)
        ]

    def from_target(self, norms: Norms, function: LazyFunction, pool: Pool) -> Measurement:
        """A function's distance from the target."""
        fine, is_unreliable = norms[0][TARGET], self.quadrature.is_unreliable
        if len(norms) == 1:
            return self._with_tail(Measurement(fine), function, pool)
        coarse = norms[1][TARGET]
        if is_unreliable and self.resolves(norms, fine):
            # Only the target is rough, and its effect on the grid is measured once for all.
            lacking = math.hypot(fine, self._target_error) - fine
            uncertainty = max(lacking, abs(fine - coarse) / REFINEMENT_GAIN)
            if uncertainty <= NOTABLE_UNCERTAINTY / 2 * fine:
                return self._with_tail(Measurement(fine, uncertainty), function, pool)
        found = self.checked(fine, coarse, not is_unreliable, function, _Target(), pool)
        return self._with_tail(found, function, pool)

    def resolves(self, norms: Norms, distance: float) -> bool:
        """Whether the grids agree on a function's own norm, far more closely than is needed."""
        return abs(norms[0][ZERO] - norms[1][ZERO]) <= AGREEMENT / 10 * distance

    def lacking_tail(self, found: Floats) -> Floats:
        """What the tails could add to these distances from the target, or NaN if that depends."""
        # This is hypot(found, tail) - found, which is slow and loses digits.
        if not (tail := self.quadrature.tail_norm):
            return 0 * found
        ratio = np.minimum(found, 1e150 * tail) / tail
        lacking = tail / (np.sqrt(ratio * ratio + 1) + ratio)
        return lacking if self._is_bounded else np.where(self._may_follow(found), np.nan, lacking)

    def _may_follow(self, distance: Any) -> Any:
        """Whether a function this near to the target may follow it into the tails."""
        return (self.quadrature.tail_norm > 0.1 * distance) & (not self._is_bounded)

    def checked(
        self,
        on_fine: float,
        on_coarse: float,
        reliable: bool,
        function: LazyFunction,
        other: Reference,
        pool: Pool,
    ) -> Measurement:
        """The distance of the function from `other`, given that distance on each grid.

        Quasi-Monte Carlo is used if the two differ, or if the grids are not `reliable`, since they
        could then agree by chance.
        """
        discrepancy = abs(on_fine - on_coarse)
        if discrepancy <= AGREEMENT * on_fine and reliable:
            return Measurement(on_fine, discrepancy)
        engine = function()

        def difference(number: int, batch: QmcBatch) -> Floats:
            inside = np.clip(batch.points, self._space.low, self._space.high)
            return engine.predict(inside, pool) - other.values(number, batch, pool)

        sampled = self.qmc.norm(difference, engine.value_cost() + other.cost)
        # If sampling confirms the grid's value, that value is the more precise one.
        confirmed = max(discrepancy, abs(on_fine - sampled.value)) <= sampled.uncertainty
        return Measurement(on_fine, sampled.uncertainty) if confirmed else sampled

    @functools.cached_property
    def _target_error(self) -> float:
        """The root of the fine grid's error in the target's mean square."""
        on_grid = self.quadrature.target_norm
        sampled = self.qmc.norm(lambda _, batch: batch.target, 0)
        error = abs(on_grid - sampled.value) + sampled.uncertainty
        return math.sqrt(error) * math.sqrt(on_grid + sampled.value)

    def _with_tail(self, found: Measurement, function: LazyFunction, pool: Pool) -> Measurement:
        """Add the uncertainty from the target's norm in the tails, beyond the grid's ends."""
        tail, fine = self.quadrature.tail_norm, self.grids[0]
        if self._may_follow(found.value):
            # Such a learner can follow the target out there, as the farthest nodes show.
            far = np.argsort(fine.weights)[: 1 + len(fine.weights) // 100]
            targets = self.quadrature.fine_target[far]
            residuals = function().predict(fine.points[far], pool) - targets
            tail *= min(1.0, np.abs(residuals).max() / (np.abs(targets).max() or 1))
        lacking = math.hypot(found.value, tail) - found.value
        return Measurement(found.value, found.uncertainty + lacking)


class _Target:
    cost = 0.0

    def values(self, number: int, batch: QmcBatch, pool: Pool) -> Floats:
        return batch.target
