"""The Archimedean copulas of Clayton, Frank, Gumbel and Joe.

Powers are taken in logarithms, so that no theta overflows.

References
----------
Nelsen (2006). An Introduction to Copulas. Springer.
Joe (2014). Dependence Modeling with Copulas. Chapman & Hall/CRC.
"""

import dataclasses
import functools
import math
from typing import ClassVar

import numpy as np

from mixfast._core.sampling import step as steps
from mixfast._core.sampling import step_archimedean
from mixfast._core.sampling.logarithms import expm1, log1p, log_one_minus_exp, softplus
from mixfast._dependence.copulas.copula import BuiltinCopula
from mixfast._dependence.copulas.families.singular import FrechetLaw, IndependenceLaw
from mixfast._dependence.copulas.law import RELEASED, TO_ONE, TO_ZERO, FamilyLaw, Law, Regularity
from mixfast._dependence.copulas.prob import Prob
from mixfast._lib.checks import LARGEST, Floats
from mixfast._numerics.integrate import integrate

# A theta below this changes no digit of any result but tau.
_NEGLIGIBLE = 1e-25


def _log_ratio(u: Prob, v: Prob) -> Floats:
    """log(u / v). A large theta multiplies it, so it must be accurate for u near v."""
    change = u.minus(v) / v.p
    return np.where(np.abs(change) < 0.5, log1p(change), v.minus_log() - u.minus_log())


@dataclasses.dataclass(frozen=True)
class ClaytonLaw(FamilyLaw):
    theta: float

    ranges: ClassVar = {"theta": (-1, LARGEST)}

    @property
    def full_support(self) -> bool:  # type: ignore[override]
        return self.theta > 0

    @property
    def simplified(self) -> Law:
        if self.theta == -1:
            return FrechetLaw(0, 1)
        return self if abs(self.theta) > _NEGLIGIBLE else IndependenceLaw()

    def _excess(self, u: Prob, v: Prob, log_ratio: Floats | None = None) -> Floats:
        """log(1 + u^theta (v^-theta - 1)), or -inf where there is no mass."""
        b = self.theta * v.minus_log()
        if self.theta > 0:
            log_ratio = _log_ratio(u, v) if log_ratio is None else log_ratio
            return softplus(self.theta * log_ratio + log_one_minus_exp(b))
        a = self.theta * u.minus_log()
        r = np.exp(-a) * expm1(b)
        total = np.minimum(np.exp(a), np.exp(b)) + np.maximum(expm1(a), expm1(b))
        return np.where(r > -0.5, log1p(r), np.log(np.maximum(total, 0)) - a)

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return u.p * np.exp(-self._excess(u, v) / self.theta)

    def h(self, u: Prob, v: Prob) -> Prob:
        return Prob.exp_minus((1 + self.theta) / self.theta * self._excess(u, v))

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        theta, log_ratio = self.theta, _log_ratio(u, v)
        excess = self._excess(u, v, log_ratio)
        rest = v.minus_log() + theta * log_ratio - (2 + 1 / theta) * excess
        return np.where(excess > -np.inf, math.log1p(theta) + rest, -np.inf)

    def tau(self) -> float:
        return self.theta / (self.theta + 2)

    @functools.cached_property
    def regularity(self) -> Regularity:
        if self.theta > 0:
            return Regularity.with_ends(TO_ZERO)
        return Regularity.with_ends(TO_ONE)._replace(smooth=False)

    def make_step(self) -> steps.Step:
        return step_archimedean.ClaytonStep(self.theta)


@dataclasses.dataclass(frozen=True, repr=False)
class Clayton(BuiltinCopula, law=ClaytonLaw):
    """The Clayton copula, ``C = max(u^-theta + v^-theta - 1, 0)^(-1/theta)``.

    For theta > 0 it has lower tail dependence.

    Parameters
    ----------
    theta : float
        At least -1. 0 is independence.

    Examples
    --------
    >>> from mixfast.copulas import Clayton
    >>> print(f"{Clayton(2).tau:.4f}")
    0.5000
    """

    theta: float


@dataclasses.dataclass(frozen=True)
class FrankLaw(FamilyLaw):
    theta: float

    ranges: ClassVar = {"theta": (-LARGEST, LARGEST)}

    @property
    def simplified(self) -> Law:
        return self if abs(self.theta) > _NEGLIGIBLE else IndependenceLaw()

    def _log_term(self, x: Floats | float) -> Floats:
        """log(1 - exp(-|theta| x)), a term of the generator, even if theta x underflows."""
        size = abs(self.theta)
        scaled = size * x
        if np.any(is_tiny := scaled < 1e-17):
            return np.where(is_tiny, np.log(size) + np.log(x), log_one_minus_exp(scaled))
        return log_one_minus_exp(scaled)

    def _logit_h(self, u: Prob, v: Prob) -> Floats:
        gap = v.minus(u.flipped(self.theta < 0))
        return abs(self.theta) * gap + self._log_term(v.p) - self._log_term(v.q)

    def cdf(self, u: Prob, v: Prob) -> Floats:
        size = abs(self.theta)
        if self.theta > 0:
            # By symmetry, condition on the smaller argument, where nothing cancels.
            u, v = Prob.where(u.p < v.p, u, v), Prob.where(u.p < v.p, v, u)
            rest = size * u.p - softplus(-self._logit_h(u, v))
        else:
            rest = size * u.minus(v.flipped()) + self._log_term(v.p) - self._log_term(1.0)
        exponent = self._log_term(u.p) + rest
        return np.where(exponent < -40, np.exp(exponent - np.log(size)), softplus(exponent) / size)

    def h(self, u: Prob, v: Prob) -> Prob:
        return Prob.from_logit(self._logit_h(u, v))

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        size, of_p, of_q = abs(self.theta), self._log_term(v.p), self._log_term(v.q)
        logit = np.abs(size * v.minus(u.flipped(self.theta < 0)) + of_p - of_q)
        constant = math.log(size) + self._log_term(1.0)
        return constant - of_p - of_q - logit - 2 * softplus(-logit)

    def tau(self) -> float:
        theta, size = self.theta, abs(self.theta)
        if size < 0.1:
            return theta / 9 - theta**3 / 900 + theta**5 / 52920 - theta**7 / 2721600
        edges = np.array([[1e-300, min(size, 50)]])
        debye = integrate(lambda _, x: x / np.expm1(x), edges, relative=1e-15)[0] / size
        return math.copysign(1 - 4 * (1 - debye) / size, theta)

    def closed_reflection(self, flip_u: bool, flip_v: bool) -> Law:
        return self if flip_u == flip_v else FrankLaw(-self.theta)

    @functools.cached_property
    def regularity(self) -> Regularity:
        size = abs(self.theta)
        return Regularity.bounded(size * math.exp(-size) / -math.expm1(-size))

    def make_step(self) -> steps.Step:
        return step_archimedean.FrankStep(self.theta)


@dataclasses.dataclass(frozen=True, repr=False)
class Frank(BuiltinCopula, law=FrankLaw):
    """The Frank copula, which has a bounded density and no tail dependence.

    ``C = -log(1 + expm1(-theta u) expm1(-theta v) / expm1(-theta)) / theta``.

    Parameters
    ----------
    theta : float
        Its sign is that of the dependence. 0 is independence.

    Examples
    --------
    >>> from mixfast.copulas import Frank
    >>> print(f"{Frank(5).tau:.4f}")
    0.4567
    """

    theta: float


@dataclasses.dataclass(frozen=True)
class GumbelLaw(FamilyLaw):
    theta: float

    ranges: ClassVar = {"theta": (1, LARGEST)}

    @property
    def simplified(self) -> Law:
        return self if self.theta > 1 else IndependenceLaw()

    def _log_power(self, u: Prob, v: Prob) -> Floats:
        """theta log(log v / log u)."""
        x = u.minus_log()
        change = _log_ratio(u, v) / x
        return self.theta * np.where(np.abs(change) < 0.5, log1p(change), np.log(v.minus_log() / x))

    def _log_exponent(self, u: Prob, v: Prob) -> Floats:
        """log(log C / log u)."""
        return softplus(self._log_power(u, v)) / self.theta

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return np.exp(-u.minus_log() * np.exp(self._log_exponent(u, v)))

    def h(self, u: Prob, v: Prob) -> Prob:
        z = self._log_exponent(u, v)
        return Prob.exp_minus(u.minus_log() * expm1(z) + (self.theta - 1) * z)

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        x, log_power, excess = u.minus_log(), self._log_power(u, v), self.theta - 1
        z, swapped = softplus(log_power) / self.theta, softplus(-log_power) / self.theta
        powers = v.minus_log() - x * expm1(z) - excess * (z + swapped)
        return powers + softplus(math.log(excess) - np.log(x) - z)

    def tau(self) -> float:
        return (self.theta - 1) / self.theta

    @functools.cached_property
    def regularity(self) -> Regularity:
        return Regularity.with_ends(TO_ZERO, TO_ONE)

    def make_step(self) -> steps.Step:
        return step_archimedean.GumbelStep(self.theta)


@dataclasses.dataclass(frozen=True, repr=False)
class Gumbel(BuiltinCopula, law=GumbelLaw):
    """The Gumbel copula, ``C = exp(-((-log u)^theta + (-log v)^theta)^(1/theta))``.

    This copula has upper tail dependence.

    Parameters
    ----------
    theta : float
        At least 1, which is independence.

    Examples
    --------
    >>> from mixfast.copulas import Gumbel
    >>> print(f"{Gumbel(4).tau:.4f}")
    0.7500
    """

    theta: float


@dataclasses.dataclass(frozen=True)
class JoeLaw(FamilyLaw):
    theta: float

    ranges: ClassVar = {"theta": (1, LARGEST)}

    @property
    def simplified(self) -> Law:
        return self if self.theta > 1 else IndependenceLaw()

    def _exponent(self, u: Prob) -> Floats:
        """-log((1 - u)^theta)."""
        return self.theta * u.flipped().minus_log()

    def _log_inner(self, u: Prob, v: Prob) -> Floats:
        """log((1 - C)^theta)."""
        a, b = self._exponent(u), self._exponent(v)
        product = expm1(-a) * expm1(-b)
        far = softplus(log_one_minus_exp(np.minimum(a, b)) - np.abs(a - b)) - np.minimum(a, b)
        return np.where(product < 0.5, log1p(-product), far)

    def _excess(self, u: Prob, v: Prob) -> Floats:
        """theta log((1 - C) / (1 - u))."""
        log_ratio = self.theta * _log_ratio(v.flipped(), u.flipped())
        return softplus(log_ratio + log_one_minus_exp(self._exponent(u)))

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return -expm1(self._log_inner(u, v) / self.theta)

    def h(self, u: Prob, v: Prob) -> Prob:
        share = (self.theta - 1) / self.theta
        return Prob.exp_minus(share * self._excess(u, v) - log_one_minus_exp(self._exponent(v)))

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        theta, inner = self.theta, self._log_inner(u, v)
        powers = (1 - theta) / theta * (self._excess(u, v) + self._excess(v, u)) - inner / theta
        return powers + np.log(theta - 1 + np.exp(inner))

    def tau(self) -> float:
        from scipy.special import digamma, zeta

        d = 2 / self.theta - 1
        if abs(d) < 0.1:
            slope = (zeta(np.arange(2, 16), 2) * (-d) ** np.arange(14)).sum()
        else:
            slope = (digamma(2 + d) - digamma(2)) / d
        return float(1 - 2 / self.theta * slope)

    @functools.cached_property
    def regularity(self) -> Regularity:
        return Regularity.with_ends(RELEASED, TO_ONE)

    def make_step(self) -> steps.Step:
        return step_archimedean.JoeStep(self.theta)


@dataclasses.dataclass(frozen=True, repr=False)
class Joe(BuiltinCopula, law=JoeLaw):
    """The Joe copula, ``C = 1 - (1 - (1 - (1-u)^theta) (1 - (1-v)^theta))^(1/theta)``.

    This copula has upper tail dependence.

    Parameters
    ----------
    theta : float
        At least 1, which is independence.

    Examples
    --------
    >>> from mixfast.copulas import Joe
    >>> print(f"{Joe(2).tau:.4f}")
    0.3551
    """

    theta: float
