"""Fast, tabulated distribution and quantile functions of the normal and Student t laws.

Two piecewise polynomials map a score s >= 0 to its cumulative hazard, -log P(|score| > s), and
back. On that scale the far tails keep their relative accuracy. The compiled samplers read the same
tables as the formulas do.

A normal score is the usual one. The score of a t variable T is sqrt(df) times its angle, which is
asinh(T / sqrt(df)). Unlike T this never overflows, its density is proportional to cosh(angle)^-df,
and it tends to the normal score as df grows.
"""

import functools
import math

import numpy as np
from numpy.polynomial import chebyshev, legendre

from mixfast._core.sampling.logarithms import log_cosh
from mixfast._core.sampling.step_elliptical import (
    PANELS_PER_OCTAVE,
    TERMS_PER_PANEL,
    PiecewisePolynomial,
)
from mixfast._dependence.copulas.prob import Prob
from mixfast._lib.checks import Floats

# Beyond this cumulative hazard, a tail probability is 0 in double precision.
_MAX_HAZARD = 750.0
_NODES = chebyshev.chebpts1(TERMS_PER_PANEL)


class ScoreTables:
    """The law of the score for `df` degrees of freedom. An infinite `df` gives the normal law."""

    def __init__(self, df: float) -> None:
        self.df = df
        unit = min(1.0, math.sqrt(df)) / 2
        # The mass beyond this score is negligible even beside the smallest tail probability.
        end = 42 + 1.1 * _MAX_HAZARD / math.sqrt(df)
        scores = _panel_nodes(unit, end)
        log_tails = self._log_masses_beyond(np.append(0, scores))
        self._log_total = float(log_tails[0]) + math.log(2)
        hazards = log_tails[0] - log_tails[1:]
        self.hazard_at_score = _interpolant(hazards, unit, end)

        # Invert the first table by linear interpolation and Newton's method.
        wanted = _panel_nodes(unit**2, _MAX_HAZARD)
        found = np.interp(wanted, np.append(0, hazards), np.append(0, scores))
        for _ in range(3):
            hazard = self.hazard_at_score(found)
            found -= (hazard - wanted) / (2 * np.exp(self.log_density(found) + hazard))
        self.score_at_hazard = _interpolant(found, unit**2, _MAX_HAZARD)

    def log_density(self, score: Floats) -> Floats:
        return self._log_shape(score) - self._log_total

    def score(self, u: Prob) -> Floats:
        """The quantile function."""
        hazard = -np.log(2 * np.minimum(u.p, u.q))
        return np.sign(u.p - u.q) * self.score_at_hazard(hazard.ravel()).reshape(hazard.shape)

    def probability(self, score: Floats) -> Prob:
        """The distribution function."""
        hazard = self.hazard_at_score(np.abs(score).ravel()).reshape(score.shape)
        tail = Prob.of(np.exp(-hazard) / 2)
        return Prob.where(score < 0, tail, tail.flipped())

    def _log_shape(self, score: Floats) -> Floats:
        if self.df == math.inf:
            return -score * score / 2
        return -self.df * log_cosh(score / math.sqrt(self.df))

    def _log_masses_beyond(self, scores: Floats) -> Floats:
        """The log of the unnormalised mass beyond each of some increasing scores."""
        nodes, weights = _gauss_rule()
        half = np.diff(scores, append=2 * scores[-1] - scores[-2])[:, None] / 2
        at_start = self._log_shape(scores)
        ratios = np.exp(self._log_shape(scores[:, None] + half * (1 + nodes)) - at_start[:, None])
        pieces = at_start + np.log((ratios * weights * half).sum(axis=1))
        return np.logaddexp.accumulate(pieces[::-1])[::-1]


@functools.lru_cache(maxsize=128)
def scores_for(df: float) -> ScoreTables:
    return ScoreTables(df)


@functools.cache
def _gauss_rule() -> tuple[Floats, Floats]:
    return legendre.leggauss(20)


def _panel_nodes(unit: float, end: float) -> Floats:
    """Chebyshev nodes of each panel up to the one that holds `end`, in rising order."""
    panels = np.arange(PANELS_PER_OCTAVE * (2 + int(math.log2(1 + end / unit))) + 1)
    octave, part = np.divmod(panels, PANELS_PER_OCTAVE)
    edges = 2.0**octave * (1 + part / PANELS_PER_OCTAVE)
    edges = edges[: np.searchsorted(edges, 1 + end / unit, side="right") + 1]
    nodes = edges[:-1, None] - 1 + np.diff(edges)[:, None] * (1 + _NODES) / 2
    return unit * nodes.ravel()


def _interpolant(values: Floats, unit: float, end: float) -> PiecewisePolynomial:
    """The piecewise polynomial with these values at the `_panel_nodes`."""
    panels = values.reshape(-1, TERMS_PER_PANEL)
    # The monomial basis is ill-conditioned, so each panel's middle value is subtracted first.
    level = panels[:, TERMS_PER_PANEL // 2, None]
    rows = np.linalg.solve(np.vander(_NODES, increasing=True), (panels - level).T).T
    rows[:, :1] += level
    return PiecewisePolynomial(np.ascontiguousarray(rows), unit, end)
