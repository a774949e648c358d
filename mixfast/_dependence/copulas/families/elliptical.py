"""The Gaussian and Student t copulas.

The formulas work on the normal and t scores that `scores` tabulates. Given the score of U, that of
V is a linear function of a *shock*, which is normal, or t with one more degree of freedom.

References
----------
Joe (2014). Dependence Modeling with Copulas. Chapman & Hall/CRC.
"""

import dataclasses
import functools
import math
from typing import ClassVar

import numpy as np

from mixfast._core.sampling import step as steps
from mixfast._core.sampling import step_elliptical
from mixfast._core.sampling.logarithms import asinh, log_cosh
from mixfast._core.sampling.quadrant import Quadrants
from mixfast._dependence.copulas.copula import BuiltinCopula, evaluate_cdf
from mixfast._dependence.copulas.families.singular import FrechetLaw, IndependenceLaw
from mixfast._dependence.copulas.law import TO_ONE, TO_ZERO, FamilyLaw, Law, Regularity
from mixfast._dependence.copulas.mesh import mean_h
from mixfast._dependence.copulas.prob import Prob, flattened
from mixfast._dependence.copulas.scores import scores_for
from mixfast._lib.checks import LARGEST, Floats

_quadrants_for = functools.lru_cache(maxsize=128)(Quadrants)


@dataclasses.dataclass(frozen=True)
class EllipticalLaw(FamilyLaw):
    rho: float

    @property
    def _spread(self) -> float:
        return math.sqrt((1 - self.rho) * (1 + self.rho))

    @property
    def simplified(self) -> Law:
        return self if abs(self.rho) < 1 else FrechetLaw(max(self.rho, 0), max(-self.rho, 0))

    def tau(self) -> float:
        return 2 / math.pi * math.asin(self.rho)

    def closed_reflection(self, flip_u: bool, flip_v: bool) -> Law:
        return self if flip_u == flip_v else dataclasses.replace(self, rho=-self.rho)

    def h_on_cells(self, edges: Prob) -> Floats:
        """The means of h by quadrature, and from the costly cdf only where h is steep."""
        levels = edges.at(np.s_[1:-1])
        means = mean_h(self, edges, levels)
        is_steep = np.abs(np.diff(means, axis=0)) > 0.02
        near = np.pad(is_steep, [(1, 0), (0, 0)]) | np.pad(is_steep, [(0, 1), (0, 0)])
        i, j = np.nonzero(near)
        low, high = (evaluate_cdf(self, edges.p[k], levels.p[j]) for k in (i, i + 1))
        means[i, j] = (high - low) / np.diff(edges.p)[i]
        return means

    def _cdf(self, u: Prob, v: Prob, df: float) -> Floats:
        """C is max(u + v - 1, 0), plus the smaller of the lower left and upper right quadrants."""
        u, v, shape = flattened(u, v)
        x, y = map(scores_for(df).score, (u, v))
        excess, tail = u.minus(v.flipped()), np.minimum(np.minimum(*u), np.minimum(*v))
        smaller = _quadrants_for(df)(self.rho, x, y, tail, np.abs(excess))
        return (np.maximum(excess, 0) + smaller).reshape(shape)


@dataclasses.dataclass(frozen=True)
class GaussianLaw(EllipticalLaw):
    ranges: ClassVar = {"rho": (-1, 1)}

    @property
    def simplified(self) -> Law:
        return super().simplified if self.rho else IndependenceLaw()

    def _score_and_shock(self, u: Prob, v: Prob) -> tuple[Floats, Floats]:
        x, y = map(scores_for(math.inf).score, (u, v))
        return y, (y - self.rho * x) / self._spread

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return self._cdf(u, v, math.inf)

    def h(self, u: Prob, v: Prob) -> Prob:
        return scores_for(math.inf).probability(self._score_and_shock(u, v)[1])

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        y, shock = self._score_and_shock(u, v)
        return (y - shock) * (y + shock) / 2 - math.log(self._spread)

    def closed_product_before(self, other: Law) -> Law | None:
        return GaussianLaw(self.rho * other.rho) if isinstance(other, GaussianLaw) else None

    @functools.cached_property
    def regularity(self) -> Regularity:
        rows = (TO_ZERO, TO_ONE) if self.rho > 0 else (TO_ONE, TO_ZERO)
        return Regularity.with_ends(*rows)

    def make_step(self) -> steps.Step:
        return step_elliptical.GaussianStep(self.rho, scores_for(math.inf), scores_for(math.inf))


@dataclasses.dataclass(frozen=True, repr=False)
class Gaussian(BuiltinCopula, law=GaussianLaw):
    """The copula of a bivariate normal distribution.

    Parameters
    ----------
    rho : float
        The correlation, in [-1, 1].

    Examples
    --------
    >>> from mixfast.copulas import Gaussian
    >>> print(f"{Gaussian(0.5).tau:.4f}")
    0.3333
    """

    rho: float


@dataclasses.dataclass(frozen=True)
class StudentTLaw(EllipticalLaw):
    df: float

    ranges: ClassVar = {"rho": (-1, 1), "df": (1e-6, LARGEST)}

    def _angle(self, u: Prob) -> Floats:
        return scores_for(self.df).score(u) / math.sqrt(self.df)

    def _shock_angle(self, a: Floats, b: Floats, log_ratio: Floats) -> Floats:
        """asinh((sinh b / cosh a - rho tanh a) / spread), with a huge factor added as its log.

        `log_ratio` is log(cosh b / cosh a).
        """
        log_factor = np.maximum(log_ratio - 100, 0)
        sine = (np.tanh(b) * np.exp(log_ratio - log_factor) - self.rho * np.tanh(a)) / self._spread
        return asinh(sine) + np.sign(b) * log_factor

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return self._cdf(u, v, self.df)

    def h(self, u: Prob, v: Prob) -> Prob:
        a, b = self._angle(u), self._angle(v)
        shock = self._shock_angle(a, b, log_cosh(b) - log_cosh(a))
        return scores_for(self.df + 1).probability(shock * math.sqrt(self.df + 1))

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        a, b = self._angle(u), self._angle(v)
        of_b = log_cosh(b)
        log_ratio = of_b - log_cosh(a)
        of_shock = log_cosh(self._shock_angle(a, b, log_ratio))
        # An angle's density is its density at 0 over cosh^df.
        of_v, of_next = (
            scores_for(df).log_density(np.zeros(())) + math.log(df) / 2
            for df in (self.df, self.df + 1)
        )
        constant = of_next - of_v - math.log(self._spread)
        return constant + log_ratio + self.df * of_b - (self.df + 2) * of_shock

    @functools.cached_property
    def regularity(self) -> Regularity:
        # Far out, the next t score is this one times a random factor, which may be negative.
        score = math.atanh(self.rho) * math.sqrt(self.df + 1)
        same, opposite = map(float, scores_for(self.df + 1).probability(np.array(score)))
        return Regularity.with_ends((same, opposite, 0), (opposite, same, 0))

    def make_step(self) -> steps.Step:
        return step_elliptical.StudentTStep(self.rho, scores_for(self.df), scores_for(self.df + 1))


@dataclasses.dataclass(frozen=True, repr=False)
class StudentT(BuiltinCopula, law=StudentTLaw):
    """The copula of a bivariate Student t distribution. It has dependence in both tails.

    Parameters
    ----------
    rho : float
        The correlation parameter, in [-1, 1].
    df : float
        The degrees of freedom, at least 1e-6.

    Examples
    --------
    >>> from mixfast.copulas import StudentT
    >>> print(f"{StudentT(0.5, 4).h(0.1, 0.1):.4f}")
    0.2339
    """

    rho: float
    df: float
