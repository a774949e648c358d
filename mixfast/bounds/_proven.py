"""The proven bounds of docs/theory.md, and the search for the time at which one is small enough."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixfast._core.moments import Moments
from mixfast._lib.checks import Floats
from mixfast._lib.times import LARGEST_T
from mixfast.mixing import Envelope


class Noise(NamedTuple):
    """Bounds on the gradient Y at the minimiser, divided by eta: |Y| <= s and E |Y|^2 <= v^2.

    `cap` bounds the sampling error on every path.
    """

    s: float
    v: float
    cap: float = math.inf


def dependence(mixing: Envelope) -> float:
    """The sum of D r^t over t >= 1."""
    total = mixing.D * mixing.r
    if total == 0:
        return 0.0
    return total / (1 - mixing.r) if mixing.r < 1 else math.inf


@functools.lru_cache(maxsize=32)
def _moments(theta: float, alpha: float, v: float, cap: float, mixing: Envelope) -> Moments:
    """The moment recursion. It is cached, because it stores the result of its first 1e7 steps."""
    return Moments(theta, alpha, 1.0, v, mixing.D, mixing.r, mixing.kind == "beta", cap)


def radii(
    t: Floats, theta: float, alpha: float, noise: Noise, mixing: Envelope, delta: float
) -> tuple[Floats, Floats, Floats]:
    """Bound the contraction of |w_1 - w*|, and the sampling error's RMS and 1 - delta quantile."""
    rising, order = np.unique(t, return_inverse=True)
    # The bounds are proportional to s, so s = 1 keeps them from overflowing.
    unit = noise.s or 1.0
    moments = _moments(theta, alpha, noise.v / unit, noise.cap / unit, mixing)
    shrink, m, H, R = moments.at(rising)[:, order.reshape(t.shape)]
    quantile = np.minimum(R, np.sqrt(m / delta))
    if mixing.kind == "phi" and (total := dependence(mixing)) < math.inf:
        quantile = np.minimum(
            quantile, (1 + 4 * total) * np.sqrt(2 * H * (1 + math.log(2 / delta)))
        )
    return shrink, noise.s * np.sqrt(m), noise.s * quantile


def first_t_within(error: float, total: Callable[[Floats], Floats]) -> int:
    """The first t after which `total` stays within `error`. A bound can rise before it falls."""
    grid = np.unique(np.rint(np.append(np.logspace(0, 18, 1801), np.logspace(18, 300, 283))))
    bounds = total(grid)
    if bounds[-1] > error:
        raise ValueError(
            f"the bound is still {bounds[-1]:.3g} at t = {LARGEST_T:g}, above error={error:g}; "
            "raise lam, or lower theta"
        )
    while (above := np.flatnonzero(bounds > error)).size:
        low, high = grid[above[-1] : above[-1] + 2]
        grid = np.unique(np.rint(np.linspace(low, high, 4097)))
        if len(grid) == 2:
            return int(high)
        bounds = total(grid)
    return 1
