"""Checks that the step sizes do not make gradient descent diverge.

A step of size g = gamma (lam + K(x, x)) multiplies an error by at most max(1, g - 1), so only steps
over 2 can do harm. Where the schedule alone proves divergence, the `require_` functions refuse it
in advance. Otherwise it depends on the inputs, and the compiled `DivergenceGuard` watches each
step. A `GrowthGuard` watches weights, batches, several outputs and temporal differences. A loss
with a bounded derivative needs neither.
"""

import math

import numpy as np

from mixfast._core.learning.guard import DivergenceGuard, GrowthGuard, UserGuard
from mixfast._learning.engines.base import Engine, Workload
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.features.monomials import is_polynomial
from mixfast._learning.schedules import Decay, Power, Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats

# Early relative steps may overshoot, if together they amplify an error by no more than this.
MOST_AMPLIFICATION = 1e4
# The factor by which f may outgrow the outputs if the steps, having a finite sum, cannot undo it.
MOST_PERMANENT_GROWTH = 1e6
# The same if they can, but a trace of it stays in rounding errors or in the mean of the iterates.
MOST_ROUNDED_GROWTH = 1e12
# The factor by which a value function may pass the most that its rewards could add up to.
MOST_VALUE_GROWTH = 100
# Values of t that span the longest feasible run, for approximating sums over it.
_LONG_RUN = np.geomspace(1, 1e12, 500)
# A shorter run is left to the guard, even if a longer one would be sure to diverge.
FEW_STEPS = 100


def require_stable_relative_steps(step: float, theta: float, t0: float) -> None:
    """Refuse relative steps that overshoot for too long. Those that pass can never diverge."""
    if step >= 2 and _amplifies(Decay(step, theta, t0)(_first_times()), MOST_AMPLIFICATION):
        raise ValueError(
            f"step={step:g} with theta={theta:g} and t0={t0:g} makes the iteration diverge: each "
            "step of size 2 or more overshoots and amplifies the error. Use step < 2; to keep "
            "steps large for longer, raise t0; or give the steps as gamma=Power(a, p), which "
            "may overshoot further"
        )


def require_stable_weights(schedule: Schedule, space: Space, n_seen: int, weights: Floats) -> None:
    """Refuse weights with which relative steps overshoot for too long, without a break."""
    t = n_seen + np.arange(1.0, len(weights) + 1)
    sizes = schedule.gamma(t) * (schedule.lam(t) + weights * space.c_k_squared)
    growth = np.cumsum(np.log(np.maximum(sizes - 1, 1)))
    unbroken = growth - np.maximum.accumulate(np.where(sizes > 2, 0, growth))
    # One weight alone amplifies nothing that it has made.
    is_unstable = (unbroken > math.log(MOST_AMPLIFICATION))[1:] & (sizes > 2)[:-1]
    if is_unstable.any():
        row = is_unstable.argmax() + 1
        raise ValueError(
            f"the iteration diverges: up to row {row}, the steps, times the sample weights, "
            f"overshoot again and again. There a weight must be below "
            f"{2 * weights[row] / sizes[row]:.3g}; scale the weights down, or lower step"
        )


def require_stable_shrinking(schedule: Schedule) -> None:
    """Refuse steps whose factor 1 - gamma lam alone makes f grow."""
    gamma, lam = schedule
    if gamma.first * lam.first < 2:
        return
    if _amplifies(gamma(t := _first_times()) * lam(t), MOST_ROUNDED_GROWTH):
        raise ValueError(
            f"gamma * lam is {gamma.first * lam.first:g}, so the iteration diverges: each step "
            "multiplies f by 1 - gamma lam. Lower gamma or lam"
        )


def require_some_stable_step(schedule: Schedule, space: Space, work: Workload) -> None:
    """Refuse a constant step that overshoots at every input, with no lam to shrink the error.

    K(x, x) is constant for the bounded built-in kernels, so for them this is known in advance.
    """
    size, terms = schedule.gamma.first * space.c_k_squared, space.terms
    is_certain = (
        terms.bounded and terms.vectorised and not (schedule.gamma.theta or schedule.lam[0])
    )
    if size >= 2 - 1e-12 and is_certain and work.n_seen + work.n > FEW_STEPS:
        raise ValueError(
            f"gamma={schedule.gamma.first:g} makes the iteration diverge: gamma K(x, x) is "
            f"{size:.4g}, and a step of 2 or more overshoots. "
            f"Use gamma < {2 / space.c_k_squared:.4g}"
        )


def guard_for(schedule: Schedule, engine: Engine, average: bool | int) -> DivergenceGuard:
    """The guard for absolute steps. It raises a ValueError at the step where f diverges."""

    def refusal(t: int, size: float, value: float) -> ValueError:
        gamma = schedule.gamma(t)
        return ValueError(
            f"the iteration diverges because gamma is too large: at step {t:,}, where f(x) is "
            f"{value:.3g}, gamma = {gamma:.4g} gives gamma (lam + K(x, x)) = {size:.4g}, and a "
            f"step over 2 overshoots. Start again with gamma < {2 * gamma / size:.3g}, or with "
            "smaller inputs"
        )

    space = engine.space
    kernel = engine.diagonal_for_guard()
    growth = _most_growth(schedule, engine, average)
    arguments = kernel, space.c_k_squared, growth, not schedule.gamma.theta, refusal
    if kernel is not None or not space.is_unbounded:
        return DivergenceGuard(*arguments)
    guard = UserGuard(*arguments)
    guard.diagonals = space.terms.diagonal
    return guard


def growth_guard(gamma: float | Power | None, discount: float | None) -> GrowthGuard:
    """The guard for a rule that is not the plain one, under these absolute steps if any."""
    cause = (
        "the iteration diverges: within {:,} samples f(x) has reached {:.3g}, where {:.3g} would "
        "be usual. The steps, times any sample weights, overshoot. Make either smaller"
    )
    most_growth = MOST_AMPLIFICATION
    if gamma:
        most_growth = MOST_ROUNDED_GROWTH if Decay.of(gamma).theta else MOST_PERMANENT_GROWTH
    if discount is not None:
        most_growth = MOST_VALUE_GROWTH
        cause = (
            "temporal-difference learning diverges: within {:,} samples f(x) has reached {:.3g}, "
            "but the rewards allow a value of {:.3g} at most. Either the steps overshoot, so make "
            "them smaller; or x_next does not have the same law as x, so learn along paths or "
            "raise lam"
        )
    return GrowthGuard(
        most_growth, 1 / (1 - (discount or 0)), lambda *found: ValueError(cause.format(*found))
    )


def _most_growth(schedule: Schedule, engine: Engine, average: bool | int) -> float:
    """The factor by which f may outgrow the outputs, and still recover."""
    gamma, lam = schedule
    if gamma.theta > 1:
        return MOST_PERMANENT_GROWTH
    if average == 1:
        return MOST_ROUNDED_GROWTH
    if is_polynomial(engine.space.terms):
        # Later steps correct the weights of monomials, but not the rounding of terms that cancel.
        return math.inf if isinstance(engine, Spectral) else MOST_ROUNDED_GROWTH
    # Only lam is sure to shrink what other kernels have gained.
    shrinking = (gamma(t := _LONG_RUN[1:]) * lam(t) * np.diff(_LONG_RUN)).sum()
    return max(math.exp(min(shrinking, 700)), MOST_ROUNDED_GROWTH)


def _first_times() -> Floats:
    return np.arange(1.0, 100_001)


def _amplifies(sizes: Floats, most: float) -> bool:
    """Whether steps of these sizes never stop overshooting, or amplify an error past `most`."""
    return sizes[-1] >= 2 or np.log(sizes[sizes > 2] - 1).sum() > math.log(most)
