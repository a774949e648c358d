"""Confidence limits for a fitted copula, by inverting a Monte Carlo test.

A parameter value is rejected if series simulated from it would rarely give a fit as low, or as
high, as the observed one. Unlike a bootstrap around the fit, this allows for a bias and a spread
that grow with the dependence, as those of a fit to ranks do.

No simulated series is fitted: its fit lies above the observed one just when the slope of its log
likelihood there, its score, is positive.

References
----------
Carpenter (1999). Test inversion bootstrap confidence intervals. Journal of the Royal Statistical
Society B 61(1), 159-172.
"""

import functools
import math
from statistics import NormalDist

import numpy as np

from mixfast._dependence.chains.copula_chain import CopulaChain
from mixfast._dependence.copulas.copula import Copula, law_of
from mixfast._dependence.copulas.fitting import CopulaFit, consecutive_pairs, pseudo_observations
from mixfast._dependence.copulas.prob import Prob
from mixfast._lib.checks import Floats

# Simulated series are at most this long. For a longer series the limits shrink as 1 / sqrt(n).
MAX_SIMULATED_LENGTH = 5000
# The shares of 1 - confidence that are allowed for misses on the side of stronger and of weaker
# dependence. A fit to ranks has a long tail towards independence, so unequal shares give shorter
# intervals. The remaining quarter allows for the error of the search and of the choice of family.
_STRONG_SHARE, _WEAK_SHARE = 0.5, 0.25
# The step of the differences that give the score, in a family's coordinates.
_STEP = 1e-3
# A search ends when it would move by less than this share of its distance from the fit.
_SEARCH_TOLERANCE, _MAX_ITERATIONS = 0.25, 6
# Series are simulated in batches of about this many values, which fit in cache.
_BATCH = 2**13


def confidence_limits(
    fit: CopulaFit, u: Floats, confidence: float, n_boot: int, rng: np.random.Generator
) -> list[Copula]:
    """The weakest and the strongest member of a family that the ranks u do not reject."""
    tests = [
        _MonteCarloTest(fit, axis, u, confidence, n_boot, rng)
        for axis in range(len(fit.coordinates))
    ]
    low, high = (np.array([test.limit(side) for test in tests]) for side in (-1, 1))
    weakest = np.clip(0, low, high)
    strongest = np.where(np.abs(high) > np.abs(low), high, low)
    return [fit.at(weakest), fit.at(strongest)]


class _MonteCarloTest:
    """The test of one coordinate of a fit, with any other held at its fitted value."""

    def __init__(
        self,
        fit: CopulaFit,
        axis: int,
        u: Floats,
        confidence: float,
        n_boot: int,
        rng: np.random.Generator,
    ) -> None:
        self._fit, self._axis, self._u, self._n_boot = fit, axis, u, n_boot
        self._fitted, self._range = fit.coordinates[axis], fit.family.ranges[axis]
        away, miss = 1 if self._fitted >= 0 else -1, 1 - confidence
        self._tails = {away: miss * _STRONG_SHARE, -away: miss * _WEAK_SHARE}
        self._length = min(len(u), MAX_SIMULATED_LENGTH)
        # Every value is tested on the same random numbers, so the search sees a smooth curve.
        self._seed = int(rng.integers(2**63))
        centre = np.clip(self._fitted, self._range[0] + _STEP, self._range[1] - _STEP)
        self._stencil = [self._member(centre + k * _STEP) for k in (-1, 0, 1)]

    def limit(self, side: int) -> float:
        """The lower limit for side -1, and the upper for 1."""
        mean, deviation, information = self._pilot
        margin = -NormalDist().inv_cdf(self._tails[side]) * deviation - side * mean
        distance = self._search(side, margin, margin / information) if margin > 0 else 0
        return self._fitted + side * distance * math.sqrt(self._length / len(self._u))

    @functools.cached_property
    def _pilot(self) -> tuple[float, float, float]:
        """The score's mean and standard deviation at the fit, and the Fisher information."""
        scores = self._scores(self._fitted, max(20, self._n_boot // 4))
        pairs = consecutive_pairs(self._u)
        below, at, above = (_mean_log_density(each, pairs) for each in self._stencil)
        deviation = float(scores.std(ddof=1))
        # At the end of a range the likelihood need not be concave.
        information = max(float(2 * at - below - above) / _STEP**2, deviation)
        return float(scores.mean()), deviation, information

    def _search(self, side: int, margin: float, distance: float) -> float:
        """The distance from the fit at which `_margin` reaches 0, by the secant method."""
        room = abs(self._range[side > 0] - self._fitted)
        accepted, rejected = (0.0, margin), None
        for _ in range(_MAX_ITERATIONS if room > 0 else 0):
            tried = min(distance, room)
            previous, point = accepted, (tried, self._margin(side, tried))
            if point[1] > 0:
                accepted = point
            else:
                rejected = point
            (near, at_near), (far, at_far) = (accepted, rejected) if rejected else (previous, point)
            root = near + (far - near) * at_near / (at_near - at_far) if at_near > at_far else room
            distance = min(root, room, 2 * far)
            if abs(distance - tried) <= _SEARCH_TOLERANCE * tried:
                break
        return min(distance, room)

    def _margin(self, side: int, distance: float) -> float:
        """The test statistic at this distance from the fit: positive if that value is accepted.

        It is accepted if enough of its series give a fit that lies back beyond the observed one.
        """
        scores = -side * self._scores(self._fitted + side * distance, self._n_boot)
        return _upper_quantile(scores, self._tails[side])

    def _scores(self, value: float, n_series: int) -> Floats:
        """The score at the fit, for each of some series that are simulated from `value`."""
        chain, rng = CopulaChain(self._member(value)), np.random.default_rng(self._seed)
        n, batch, scores = self._length, max(1, _BATCH // self._length), []
        for first in range(0, n_series, batch):
            series = chain.sample(n, n_chains=min(batch, n_series - first), rng=rng, n_threads=1)
            pairs = consecutive_pairs(pseudo_observations(series))
            below, above = (_mean_log_density(each, pairs) for each in self._stencil[::2])
            scores.append((above - below) / (2 * _STEP))
        return np.concatenate(scores)

    def _member(self, value: float) -> Copula:
        coordinates = list(self._fit.coordinates)
        coordinates[self._axis] = float(np.clip(value, *self._range))
        return self._fit.at(coordinates)


def _upper_quantile(values: Floats, tail: float) -> float:
    """A level that one more such value would exceed with probability `tail`."""
    smallest_tail = 1 / (len(values) + 1)
    if tail >= smallest_tail:
        # Weibull's quantile has the stated tail probability on average, for any sample size.
        return float(np.quantile(values, 1 - tail, method="weibull"))
    # The sample is too small to reach so far, so its maximum is extended as for a normal law.
    stretch = NormalDist().inv_cdf(tail) / NormalDist().inv_cdf(smallest_tail)
    return float(values.mean() + stretch * (values.max() - values.mean()))


def _mean_log_density(copula: Copula, pairs: tuple[Prob, Prob]) -> Floats:
    with np.errstate(all="ignore"):
        return law_of(copula).simplified.log_pdf(*pairs).mean(axis=-1)
