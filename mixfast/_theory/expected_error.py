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

from mixfast._experiment.experiment import Experiment
from mixfast._learner.learner import KernelLearner
from mixfast._learner.schedule import Schedule
from mixfast._lib.checks import Floats
from mixfast._lib.times import checked_times
from mixfast._pickle import PickledByPublicName
from mixfast._problem.problem import Problem
from mixfast._theory.modes import Modes, modes_of

# The exact phase lasts at least this long, and longer for a slow chain while the work allows.
HANDOVER, MOST_EXACT_WORK = 300, 6e7
MOST_COUPLED = 32
# White noise stands in for the chain if a step times its correlation time is below this.
SLOWNESS = 0.1
BLOCK_GROWTH = 1.004


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Forecast(PickledByPublicName):
    """The mean squared errors that `expected_error` predicts: an approximation, not a bound.

    Attributes
    ----------
    t : ndarray
        As given. The other arrays have its shape.
    mse_k : ndarray
        E |f_t - f_lambda|^2 in the K-norm.
    mse_rho : ndarray
        The same in the rho-norm, which is L2 of the stationary law.
    reliable : ndarray of bool
        Where the approximation holds. A warning says why it does not.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.3)
    >>> expected = mf.expected_error(problem, mf.KernelLearner(mf.kernels.RBF(0.3)), [10, 100])
    >>> expected.mse_k.shape, expected.reliable.tolist()
    ((2,), [True, True])
    """

    t: Floats
    mse_k: Floats
    mse_rho: Floats
    reliable: NDArray[np.bool_]


def expected_error(problem: Problem, learner: KernelLearner, t: ArrayLike) -> Forecast:
    """Predict the mean squares of `simulate`'s error_k and error_rho, typically within 15%.

    `mixfast.forecast` is another name for this function.

    Parameters
    ----------
    problem : Problem
        With one chain.
    learner : KernelLearner
        One that has seen no samples, with lam > 0, and no budget or average.
    t : int or array_like of int
        From 1 to 1e18. f_t has seen t - 1 samples.

    Returns
    -------
    Forecast

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.3)
    >>> learner = mf.KernelLearner(mf.kernels.RBF(0.3), lam=0.1)
    >>> print(f"{mf.expected_error(problem, learner, 10**6).mse_k:.0e}")
    3e-06
    """
    found, doubts = expected_with_doubts(Experiment(problem, learner), t)
    for doubt in doubts:
        warnings.warn(f"the expected error may be far off: {doubt}", RuntimeWarning, stacklevel=2)
    return found


def expected_with_doubts(experiment: Experiment, t: ArrayLike) -> tuple[Forecast, list[str]]:
    """The reasons why it may be far off are returned as text, and not given as warnings."""
    times = checked_times(t, 1e18)
    experiment.require_plain_iterate("expected_error")
    schedule, modes = experiment.start.schedule, modes_of(experiment)
    coupled = min(MOST_COUPLED, int((modes.mu > 1e-7 * modes.mu[0]).sum()))
    lag = modes.correlation_time() * (modes.mu[0] + schedule.lam)
    longest = int(np.clip(MOST_EXACT_WORK / (len(modes.P) * coupled**2), HANDOVER, 3000))
    handover = HANDOVER + int((schedule.gamma(np.arange(HANDOVER, longest)) * lag > SLOWNESS).sum())
    handover = int(min(handover, times.max(initial=1)))

    rising, order = np.unique(times, return_inverse=True)
    early = list(_exact_phase(modes, schedule, coupled, handover))
    moments = [early[int(each) - 1] for each in rising[rising <= handover]]
    moments += _late_phase(modes, schedule, early[-1], handover, rising[rising > handover])
    squares = np.reshape(
        [mean**2 + variance for mean, variance in moments], (-1, len(modes.mu) + 1)
    )
    squares = squares[order.reshape(times.shape)]

    # A premature handover does harm until the slowest modes have forgotten it.
    premature = (schedule.gamma(handover) * lag > 3 * SLOWNESS) & (
        schedule.lam * (schedule.sum_of_steps(times) - schedule.sum_of_steps(handover)) < 2
    )
    too_slow = (times > handover) & (premature | (schedule.gamma(times) * lag > SLOWNESS))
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


def _rates_and_noise(modes: Modes, schedule: Schedule) -> tuple[Floats, Floats]:
    """For each mode, and last for the part of f_1 that only shrinks."""
    noise = modes.noise_variance * modes.mu + modes.long_run_variances(modes.gradients)
    return np.append(modes.mu, 0) + schedule.lam, np.append(noise, 0)


def _exact_phase(
    modes: Modes, schedule: Schedule, n: int, last: int
) -> Iterator[tuple[Floats, Floats]]:
    """Each mode's mean and variance at t = 1, ..., last. The first n are followed jointly."""
    rates, noise = _rates_and_noise(modes, schedule)
    mean = np.append(modes.start, np.sqrt(modes.unseen))
    variance, mu = np.zeros_like(mean), np.append(modes.mu, 0)
    p, h, law = modes.features[:, :n], modes.gradients[:, :n], modes.law
    # Moments given the cell that comes next, which mix by the chain run backwards.
    backwards = (modes.P * law[:, None] / law).T.copy()
    first = np.tile(mean[:n], (len(law), 1))
    second = first[:, :, None] * first[:, None, :]
    for gamma in schedule.gamma(np.arange(1, last + 1)):
        yield mean, variance
        # The other modes feel the error of the rest as further noise.
        variance = (1 - gamma * rates) ** 2 * variance + gamma**2 * (
            noise + mu * (mu @ (mean**2 + variance))
        )
        mean = (1 - gamma * rates) * mean

        # With G = kept - gamma p p', the new error is G e - gamma (h + noise p).
        kept = 1 - gamma * schedule.lam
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
    modes: Modes, schedule: Schedule, moments: tuple[Floats, Floats], now: float, rising_t: Floats
) -> Iterator[tuple[Floats, Floats]]:
    rates, noise = _rates_and_noise(modes, schedule)

    def after(n: float) -> tuple[Floats, Floats]:
        """n steps of one size, that of the middle one."""
        gamma = schedule.gamma(now + (n - 1) / 2)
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
