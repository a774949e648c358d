"""The mean squared error that a simulation would show, without running one.

The first steps are large, and slow modes remember their randomness, so they are followed exactly:
first and second moments given the chain's cell. After that each mode is a scalar recursion, driven
by white noise with the long-run variance of its gradient.
"""

import dataclasses
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast._engines.settings import Setup
from mixfast._experiment.template import prepare_template, require_plain_iterate
from mixfast._learner.learner import KernelLearner
from mixfast._lib.checks import Floats
from mixfast._lib.times import checked_times
from mixfast._problem.problem import Problem
from mixfast._theory.modes import Modes, modes_of

# The exact phase lasts at least this long, and longer for a slow chain while the work allows.
HANDOVER, MOST_EXACT_WORK = 300, 6e7
MOST_COUPLED = 32
# White noise stands in for the chain if a step times its correlation time is below this.
SLOWNESS = 0.1
BLOCK_GROWTH = 1.004


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Forecast:
    """An approximation, not a bound. The arrays have the shape of t.

    Attributes:
        t: As given.
        mse_k: E |f_t - f_lambda|^2 in the K-norm.
        mse_rho: The same in the rho-norm.
        reliable: Where the approximation holds. A warning says why it does not.
    """

    t: Floats
    mse_k: Floats
    mse_rho: Floats
    reliable: NDArray[np.bool_]


def forecast(problem: Problem, learner: KernelLearner, t: ArrayLike) -> Forecast:
    """The mean squares of `simulate`'s error_k and error_rho at each t, typically within 15%.

    The problem has one chain. The learner is a template with lam > 0, and no budget or average.
    """
    found, doubts = forecast_with_doubts(problem, learner, t)
    for doubt in doubts:
        warnings.warn(f"the forecast may be far off: {doubt}", RuntimeWarning, stacklevel=2)
    return found


def forecast_with_doubts(
    problem: Problem, learner: KernelLearner, t: ArrayLike
) -> tuple[Forecast, list[str]]:
    times = checked_times(t, 1e18)
    settings, template = prepare_template(problem, learner)
    require_plain_iterate(problem, settings, "forecast")
    setup, modes = template.setup, modes_of(problem, template)
    coupled = min(MOST_COUPLED, int((modes.mu > 1e-7 * modes.mu[0]).sum()))
    lag = modes.correlation_time() * (modes.mu[0] + setup.lam)
    longest = int(np.clip(MOST_EXACT_WORK / (len(modes.P) * coupled**2), HANDOVER, 3000))
    handover = HANDOVER + int((setup.gamma(np.arange(HANDOVER, longest)) * lag > SLOWNESS).sum())
    handover = int(min(handover, times.max(initial=1)))

    rising, order = np.unique(times, return_inverse=True)
    early = list(_exact_phase(modes, setup, coupled, handover))
    moments = [early[int(each) - 1] for each in rising[rising <= handover]]
    moments += _late_phase(modes, setup, early[-1], handover, rising[rising > handover])
    squares = np.reshape(
        [mean**2 + variance for mean, variance in moments], (-1, len(modes.mu) + 1)
    )
    squares = squares[order.reshape(times.shape)]

    # A premature handover does harm until the slowest modes have forgotten it.
    premature = (setup.gamma(handover) * lag > 3 * SLOWNESS) & (
        setup.lam * (setup.sum_of_steps(times) - setup.sum_of_steps(handover)) < 2
    )
    too_slow = (times > handover) & (premature | (setup.gamma(times) * lag > SLOWNESS))
    too_short = not modes.resolved or modes.mu[coupled:].sum() > 0.25 * modes.mu.sum()
    doubts = []
    if too_short:
        doubts.append("the kernel's length scale, or the target's, is too short for its cells")
    if too_slow.any():
        doubts.append(
            f"at t = {times[too_slow].max():,.0f} the steps are, or lately were, not small beside "
            f"the chain's correlation time of about {modes.correlation_time():.3g}"
        )
    found = Forecast(
        t=times[()],
        mse_k=squares.sum(axis=-1),
        mse_rho=squares[..., :-1] @ modes.mu,
        reliable=~(too_slow | too_short),
    )
    return found, doubts


def _rates_and_noise(modes: Modes, setup: Setup) -> tuple[Floats, Floats]:
    """For each mode, and last for the part of f_1 that only shrinks."""
    noise = modes.noise_variance * modes.mu + modes.long_run_variances(modes.gradients)
    return np.append(modes.mu, 0) + setup.lam, np.append(noise, 0)


def _exact_phase(modes: Modes, setup: Setup, n: int, last: int) -> Iterator[tuple[Floats, Floats]]:
    """Each mode's mean and variance at t = 1, ..., last. The first n are followed jointly."""
    rates, noise = _rates_and_noise(modes, setup)
    mean = np.append(modes.start, np.sqrt(modes.unseen))
    variance, mu = np.zeros_like(mean), np.append(modes.mu, 0)
    p, h, law = modes.features[:, :n], modes.gradients[:, :n], modes.law
    # Moments given the cell that comes next, which mix by the chain run backwards.
    backwards = (modes.P * law[:, None] / law).T.copy()
    first = np.tile(mean[:n], (len(law), 1))
    second = first[:, :, None] * first[:, None, :]
    for gamma in setup.gamma(np.arange(1, last + 1)):
        yield mean, variance
        # The other modes feel the error of the rest as further noise.
        variance = (1 - gamma * rates) ** 2 * variance + gamma**2 * (
            noise + mu * (mu @ (mean**2 + variance))
        )
        mean = (1 - gamma * rates) * mean

        # With G = kept - gamma p p', the new error is G e - gamma (h + noise p).
        kept = 1 - gamma * setup.lam
        along = np.matmul(second, p[:, :, None])[:, :, 0]
        spread = (along * p).sum(axis=1, keepdims=True) + modes.noise_variance
        moved = kept * first - gamma * p * (first * p).sum(axis=1, keepdims=True)
        with_p, with_h = (
            gamma * (gamma * spread / 2 * p - kept * along),
            gamma * (gamma / 2 * h - moved),
        )
        second *= kept**2
        second += np.stack([p, h, with_p, with_h], 2) @ np.stack([with_p, with_h, p, h], 1)
        second = (backwards @ second.reshape(len(law), -1)).reshape(second.shape)
        first = backwards @ (moved - gamma * h)
        mean[:n] = law @ first
        variance[:n] = np.maximum(law @ second.diagonal(0, 1, 2) - mean[:n] ** 2, 0)


def _late_phase(
    modes: Modes, setup: Setup, moments: tuple[Floats, Floats], now: float, rising_t: Floats
) -> Iterator[tuple[Floats, Floats]]:
    rates, noise = _rates_and_noise(modes, setup)

    def after(n: float) -> tuple[Floats, Floats]:
        """n steps of one size, that of the middle one."""
        gamma = setup.gamma(now + (n - 1) / 2)
        size = gamma * rates
        decay = n * np.log1p(-np.minimum(np.minimum(size, np.abs(2 - size)), 1 - 1e-16))
        level = gamma * noise / (rates * np.abs(2 - size))
        return moments[0] * np.exp(decay), moments[1] * np.exp(2 * decay) - level * np.expm1(
            2 * decay
        )

    for t in rising_t:
        while now + (n := np.ceil(now * (BLOCK_GROWTH - 1))) <= t:
            moments, now = after(n), now + n
        yield after(t - now)


Forecast.__module__ = "mixfast"
