"""The rate at which a mean squared error falls with t.

The rate is the least-squares slope on log axes. Its interval comes from the delete-one jackknife
over the runs, which are independent, with Student's t quantile.
"""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from mixfast._dependence.copulas.prob import Prob
from mixfast._dependence.copulas.scores import scores_for
from mixfast._lib.checks import Floats
from mixfast._pickle import PickledByPublicName

# By default the fit starts at this share of the last t.
DEFAULT_START = 0.01
# A mean square that has fallen, and whose slope is then above this, has stopped falling.
FLAT_SLOPE = -0.1


@dataclasses.dataclass(frozen=True, repr=False)
class Rate(PickledByPublicName):
    """The least-squares slope of log mean squared error against log t.

    Attributes
    ----------
    slope : float
        -1 means that the mean squared error falls as 1 / t.
    interval : tuple of float
        A confidence interval, by the jackknife over the runs. One run gives two NaNs.
    level : float
        The interval's confidence.
    t_range : tuple of int
        The first and the last t of the fit.
    floor : str
        Empty, unless the error has reached a floor, so that the slope is no rate of convergence.
        Then it says why, and what to fit instead.

    Examples
    --------
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.FiniteChain([[1.0]], values=[1]), abs, noise=1)
    >>> mean = mf.KernelLearner(mf.kernels.Linear(), gamma=mf.Power(1, 1), lam=0)
    >>> rate = mf.simulate(problem, mean, 10**4, n_runs=100, rng=0).rate()
    >>> rate.interval[0] < -1 < rate.interval[1], rate.t_range
    (True, (100, 10000))
    """

    slope: float
    interval: tuple[float, float]
    level: float
    t_range: tuple[int, int]
    floor: str = ""

    def __repr__(self) -> str:
        (low, high), (first, last) = self.interval, self.t_range
        interval = "" if math.isnan(low) else f", {self.level:.0%} in ({low:.3f}, {high:.3f})"
        floor = f"; {self.floor}" if self.floor else ""
        return f"Rate(slope={self.slope:.3f}{interval}, t from {first:,} to {last:,}{floor})"


def with_floor(rate: Rate, t: NDArray[np.int64], errors: Floats, to_limit: Floats | None) -> Rate:
    """The rate, with its `floor` filled in if the error has stopped falling.

    `to_limit` has the distances from f_lambda, if `errors` are those from the target.
    """
    sizes, end = np.hypot.reduce(errors), np.argmax(t == rate.t_range[1])
    reached = f"the error has reached its floor, near {sizes[end] / len(errors) ** 0.5:.2g}"
    if to_limit is not None and np.hypot.reduce(to_limit[:, end]) < sizes[end] / 2:
        advice = (
            ", which is the distance of f_lambda from the target. Fit error_k or error_rho, or "
            "let lam fall to 0"
        )
    elif rate.slope > FLAT_SLOPE and sizes[end] < sizes[t <= t[end]].max() / 2:
        advice = (
            ", as it does under a constant step, a budget, rounding, or a target that the kernel "
            "cannot reach. Fit an earlier range with t_max, or let the step fall"
        )
    else:
        return rate
    return dataclasses.replace(rate, floor=reached + advice)


def fitted_rate(
    t: NDArray[np.int64], errors: Floats, t_min: float | None, t_max: float | None, level: float
) -> Rate:
    """Fit the slope over the times from `t_min` to `t_max`. `errors` has a row for each run."""
    t, columns = np.unique(t, return_index=True)
    chosen = t <= (math.inf if t_max is None else t_max)
    if t_min is None and chosen.sum() >= 2:
        t_min = min(DEFAULT_START * t[chosen][-1], t[chosen][-2])
    chosen &= t >= (t_min or 0)
    if chosen.sum() < 2:
        raise ValueError(
            f"a rate needs errors at two values of t, but the range holds {chosen.sum()}"
        )
    t, errors = t[chosen], errors[:, columns[chosen]]
    if not (largest := errors.max(axis=0)).all():
        raise ValueError(f"the error is 0 at t = {t[np.argmin(largest)]:,}, so it has no rate")

    # Each column is scaled by its largest error, whose square could underflow.
    centred = np.log(t) - np.log(t).mean()
    weights, squares = centred / (centred @ centred), np.square(errors / largest)
    n, total = len(squares), squares.sum(axis=0)
    slope, half = float(weights @ (np.log(total) + 2 * np.log(largest))), math.nan
    if n > 1:
        # Student's t quantile is sqrt(n - 1) times the sinh of this angle.
        angle = scores_for(n - 1).score(Prob.of(np.array((1 + level) / 2))) / math.sqrt(n - 1)
        without_each = np.log(np.maximum(total - squares, 1e-300)) @ weights
        half = float(np.sinh(angle) * (n - 1) * without_each.std())
    return Rate(slope, (slope - half, slope + half), level, (int(t[0]), int(t[-1])))
