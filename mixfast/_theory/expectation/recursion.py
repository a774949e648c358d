"""The mean squared errors of a learner on cells, from f_1 to a last t.

The moments advance a step at a time at first, and then by implicit steps that grow with t. The
errors at the times in between are interpolated on logarithmic axes.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixfast._core.theory.implicit_steps import ImplicitStep, NotConverged
from mixfast._core.theory.leading_modes import LeadingModes
from mixfast._core.theory.trailing_modes import TrailingModes
from mixfast._learning.schedules import Schedule
from mixfast._lib.checks import Floats
from mixfast._numerics.cubics import monotone_cubic
from mixfast._theory.expectation.modes import Modes

# An implicit step costs about as much as this many single ones, so no shorter one is taken.
SHORTEST_IMPLICIT = 12
# A mean squared error of this many times the outputs' is divergence.
DIVERGED = 1e12


class StepRule(NamedTuple):
    """All that the recursion knows of a learner. Without an average, `average_from` is infinite."""

    schedule: Schedule
    average_from: float

    @property
    def fixed_lam(self) -> float:
        return self.schedule.lam.fixed


class MeanSquares(NamedTuple):
    """The three mean squared errors, in the modes' unit. Without f_lambda the first two are 0."""

    k: Floats
    rho: Floats
    total: Floats
    # The largest share of any of them that rests on the model of repeated inputs.
    modelled: Floats


def errors_at(
    modes: Modes, rule: StepRule, times: Floats, n_leading: int, growth: float
) -> MeanSquares:
    """The errors at these times, by implicit steps that are `growth` times the time before them.

    They are infinite after divergence, and NaN after an implicit step that failed.
    """
    with np.errstate(all="ignore"):
        recursion = _MomentRecursion(modes, rule, min(n_leading, len(modes.mu)))
        reached = recursion.up_to(times.max(initial=1), growth)
        known, rows = map(np.array, zip(*reached, strict=True))
    is_finite = np.isfinite(rows).all(axis=1)
    values = np.tile(rows[-1], (len(times), 1))
    inside = times <= known[is_finite][-1]
    values[inside] = _interpolated(known[is_finite], rows[is_finite], times[inside])
    return MeanSquares(*values.T)


def _interpolated(known: Floats, rows: Floats, times: Floats) -> Floats:
    places = np.searchsorted(known, times)
    values, between = rows[places], known[places] != times
    if between.any():
        # Steps of 1 at a large t can have the same logarithm.
        logs, first = np.unique(np.log(known), return_index=True)
        columns, wanted = np.log(np.maximum(rows[first], 1e-300)).T, np.log(times[between])
        curves = [monotone_cubic(logs, each, wanted) for each in columns]
        values[between] = np.exp(curves).T * rows.any(axis=0)
    return values


class _MomentRecursion:
    """The moments of all modes, of which the first n lead, as they advance from t = 1."""

    def __init__(self, modes: Modes, rule: StepRule, n: int) -> None:
        self._modes, self._rule = modes, rule
        f_lambda = modes.f_rho * modes.mu / (modes.mu + rule.fixed_lam)
        self._leading = LeadingModes(modes, n, f_lambda)
        self._trailing = TrailingModes(modes, n, f_lambda)
        # Each mode's mean, its mean square, and the part of that which rests on repeated inputs.
        self._moments = np.zeros((3, len(modes.mu)))
        bias = f_lambda - modes.f_rho
        self._weights = np.array([bias, 1 / modes.mu, np.ones(len(modes.mu))]).T
        self._floor = bias @ bias + modes.unlearnable
        # The part of f_1 outside the modes only shrinks. These are its factor, and the sum of that.
        self._shrunk = self._sum_shrunk = 1.0
        self._sum_of_steps = self._sum_of_squares = 0.0

    def up_to(self, last: float, growth: float) -> Iterator[tuple[float, Floats]]:
        """Each t that is reached, with the fields of `MeanSquares` there."""
        # Python's integers, since single steps are taken after `average_from`, however large it is.
        t, origin, average_from = 1, 0, self._rule.average_from
        while True:
            if t == average_from:
                self._leading.start_averaging()
                self._trailing.start_averaging()
                self._sum_shrunk, origin = self._shrunk, t - 1
            errors = self._errors(t - origin, t >= average_from)
            if not errors[2] < DIVERGED or errors[2] < -1e-12:
                yield float(t), np.full(4, np.nan if errors[2] < 0 else np.inf)
                return
            yield float(t), np.maximum(errors, 0)
            if t >= last:
                return
            n = int(growth * (t - origin))
            n = n if n >= SHORTEST_IMPLICIT else 1
            if t < average_from:
                n = int(min(n, average_from - t))
            try:
                self._advance(ImplicitStep(self._rule.schedule, t, n))
            except NotConverged:
                yield float(t + n), np.full(4, np.nan)
                return
            t += n

    def _advance(self, step: ImplicitStep) -> None:
        leading, trailing = self._leading, self._trailing
        leading.prepare(step, trailing.offset())
        trailing.prepare(step, leading.squared_residuals)
        self._advance_scalars(step)
        if step.n == 1:
            leading.step()
            trailing.step()
            return
        trailing.advance_means(step)
        # The trailing variance changes slowly, so its value at the step's start will do.
        leading.advance(step, trailing.offset())
        trailing.advance_rest(step, leading.squared_residuals)

    def _advance_scalars(self, step: ImplicitStep) -> None:
        n, gamma, lam = step.n, step.mean["gamma"], step.mean["lam"]
        kept = 1 - gamma * lam
        factor = math.exp(n * math.log1p(-gamma * lam)) if kept > 0 else np.power(kept, n)
        summed = n if n * gamma * lam < 1e-6 else kept * (1 - factor) / (gamma * lam)
        self._sum_shrunk += self._shrunk * summed
        self._shrunk *= factor
        self._sum_of_steps += n * gamma
        self._sum_of_squares += n * gamma**2

    def _errors(self, count: int, is_averaging: bool) -> Floats:
        """The fields of `MeanSquares` now, for the last iterate or the average of so many."""
        typical_step = self._sum_of_squares / (self._sum_of_steps or 1)
        self._leading.write_moments(count, self._moments)
        self._trailing.write_moments(count, typical_step, self._moments)
        (with_bias, _, _), (_, k, rho), (_, modelled_k, modelled) = (
            self._moments @ self._weights
        ).tolist()
        total = rho + 2 * with_bias + self._floor
        shrunk = self._sum_shrunk / count if is_averaging else self._shrunk
        k += self._modes.f_1_outside * shrunk * shrunk
        if not self._rule.fixed_lam:
            k = rho = 0
        pairs = (modelled_k, k), (modelled, rho), (modelled, total)
        share = max((part / whole for part, whole in pairs if whole > 0), default=0)
        return np.array([k, rho, total, share])
