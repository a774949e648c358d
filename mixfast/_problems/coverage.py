"""A check of a simulation's samples against the points on which its errors are measured.

A long run may meet a feature of the target that is too narrow for those points, and its errors
would then be too small. So a target value far outside the usual range is examined: the probability
of the feature around it is estimated, and the simulation is refused if the feature matters.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from mixfast._core.arrays import first_row_outside
from mixfast._dependence.processes.functions import InputFunction
from mixfast._lib.checks import Floats
from mixfast._numerics.quadrature import Grid
from mixfast._problems.quadrature.scan import interpolation_error

# With one input, the target's usual range is from this quantile of its values to the opposite.
RARE = 1e-4
# The root mean square that a feature may add unnoticed, relative to the target's own spread: on a
# grid, and on held-out points.
ON_GRID, IF_SAMPLED = 1e-3, 1e-2
# A feature's extent is probed at these distances, as shares of the range of the points.
_OFFSETS = 2.0 ** np.arange(-45, 0.1, 0.25)


class Coverage:
    """What a rule knows of the target: its values at the nodes, and perhaps at further points."""

    def __init__(self, rule: Grid, values: Floats, further: Floats | None = None) -> None:
        self._rule, self._values = rule, values
        usual = values if further is None else np.append(values, further)
        if len(rule.axes) == 1:
            order = np.argsort(values)
            ends = np.searchsorted(np.cumsum(rule.weights[order])[:-1], [RARE, 1 - RARE])
            usual = values[order[ends]]
        low, high = float(usual.min()), float(usual.max())
        # Values within `reach` of `centre` need no closer look.
        self.centre = (low + high) / 2 if low > 0 or high < 0 else 0.0
        self.reach = max(high - self.centre, self.centre - low) + (high - low) / 2
        mean = (rule.weights * values).sum()
        spread = max(rule.norm(values - mean), 1e-2 * abs(mean))
        self._tolerated = spread * (ON_GRID if rule.axes else IF_SAMPLED)
        if not rule.axes:
            # A run gets nearer to a singularity than the points do. That is only sampling error.
            of_one_point = np.sqrt(rule.weights) * np.abs(values - mean)
            self._tolerated = max(self._tolerated, 3 * of_one_point.max())
        self.reach += self._tolerated

    def require_covered(self, target: InputFunction, points: Floats, values: Floats) -> None:
        """Refuse if the most surprising of these samples lies on a narrow feature that matters."""
        rows = np.flatnonzero(np.abs(values - self.centre) > self.reach)
        expected = np.full(len(rows), self.centre)
        excess = np.abs(values[rows] - expected)
        if len(self._rule.axes) == 1 and len(nodes := self._rule.axes[0].nodes) > 2:
            x = points[rows, 0]
            expected = np.interp(x, nodes, self._values)
            allowed = self._interpolation_error[np.searchsorted(nodes[1:-1], x)]
            excess = np.abs(values[rows] - expected) - allowed
        if not len(rows) or excess.max() <= self.reach / 4:
            return
        worst = excess.argmax()
        point, value = points[rows[worst]], values[rows[worst]]
        mass = self._mass_around(target, point, value, excess[worst] / 2)
        if math.sqrt(mass) * excess[worst] > self._tolerated:
            hint = "" if self._rule.axes else "; for a process, a larger held_out may help"
            raise ValueError(
                f"it is {value:.4g} at x = {point}, on a feature of probability about {mass:.0e} "
                "that lies between the points where errors are measured, so they would be too "
                f"small. Make the feature wider, or leave it out{hint}"
            )

    @functools.cached_property
    def _interpolation_error(self) -> Floats:
        return interpolation_error(self._rule.axes[0].nodes, self._values)

    def _mass_around(self, target: InputFunction, point: Floats, value: float, by: float) -> float:
        """The probability of the box in which the target stays near `value`; 0 unless narrow."""
        mass, is_narrow = 1.0, False
        for k, x in enumerate(point):
            rule = self._rule
            nodes, weights = (
                rule.axes[k] if rule.axes else (np.sort(rule.points[:, k]), rule.weights)
            )
            if (atom := weights[nodes == x].sum()) > 0:
                mass *= atom
                continue
            ends = [
                _feature_edge(target, point, k, stop, value, by) for stop in (nodes[0], nodes[-1])
            ]
            levels = np.cumsum(weights) - weights / 2
            mass *= abs(np.diff(np.interp(ends, nodes, levels))[0])
            quartiles = np.interp([0.25, 0.75], levels, nodes)
            is_narrow |= abs(ends[1] - ends[0]) < (quartiles[1] - quartiles[0]) / 2
        return mass if is_narrow else 0.0


def _feature_edge(
    target: InputFunction, point: Floats, axis: int, stop: float, value: float, by: float
) -> float:
    """How far towards `stop` one coordinate can go, before the target has moved `by` so much."""
    probes = np.tile(point, (len(_OFFSETS), 1))
    probes[:, axis] += _OFFSETS * (stop - point[axis])
    with np.errstate(all="ignore"):
        is_near = np.abs(target.any_values(probes) - value) <= by
    n_near = int(np.argmin(np.append(is_near, False)))
    return float(probes[n_near - 1, axis] if n_near else point[axis])


@dataclasses.dataclass(frozen=True, kw_only=True)
class CoveredTarget(InputFunction):
    """The target as a run calls it: `function`, with each batch checked by all the `coverages`."""

    function: InputFunction
    # Those of each output.
    coverages: Sequence[Sequence[Coverage]]

    def __call__(self, points: Floats) -> Floats:
        target = self.function
        values = target.pointwise_values(points)
        if first_row_outside(rows := values.reshape(len(points), -1), *self._usual_range) >= 0:
            target.require_within_limit(points, values)
            for k, own in enumerate(self.coverages):
                output = target.output(k) if target.shape else target
                for each in own:
                    each.require_covered(output, points, rows[:, k])
        return values

    @functools.cached_property
    def _usual_range(self) -> tuple[Floats, Floats]:
        """The ends of the values that pass all checks, so that one look at them is enough."""
        limit = self.function.limit
        lows = [max([-limit, *(c.centre - c.reach for c in own)]) for own in self.coverages]
        highs = [min([limit, *(c.centre + c.reach for c in own)]) for own in self.coverages]
        return np.array(lows), np.array(highs)
