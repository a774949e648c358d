"""Families that need only arithmetic and square roots, arranged so that terms do not cancel."""

import dataclasses
import functools
import math

import numpy as np

from mixfast._core import step as _step
from mixfast._core import step_explicit as _step_explicit
from mixfast._lib.checks import Floats
from mixfast.copulas._archimedean import Clayton
from mixfast.copulas._base import Copula, Family
from mixfast.copulas._prob import Prob
from mixfast.copulas._singular import Independence
from mixfast.copulas._traits import Traits


def _damped(theta: float, u: Prob, v: Prob) -> Floats:
    """1 - theta (1 - u) (1 - v)."""
    return u.p + u.q * v.p + (1 - theta) * u.q * v.q


@dataclasses.dataclass(frozen=True, repr=False)
class FGM(Family):
    """Farlie, Gumbel and Morgenstern's C = u v (1 + theta (1 - u) (1 - v)), for |theta| <= 1."""

    theta: float

    def __post_init__(self) -> None:
        self._check("theta", -1, 1)

    @property
    def _core(self) -> Copula:
        return self if self.theta else Independence()

    def _edge(self, u: Prob) -> Floats:
        """The density at v = 0."""
        return (1 + self.theta) * u.q + (1 - self.theta) * u.p

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        return u.p * v.p * _damped(-self.theta, u, v)

    def _h(self, u: Prob, v: Prob) -> Prob:
        return Prob(v.p * (v.p + v.q * self._edge(u)), v.q * (v.q + v.p * self._edge(u.flipped())))

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return v.q * self._edge(u) + v.p * self._edge(u.flipped())

    def _tau(self) -> float:
        return 2 * self.theta / 9

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        return self if flip_u == flip_v else FGM(-self.theta)

    def _times(self, other: Copula) -> Copula | None:
        return FGM(self.theta * other.theta / 3) if isinstance(other, FGM) else None

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits.bounded(1 - abs(self.theta))

    def _compile(self) -> _step.Step:
        return _step_explicit.FGM(self.theta)


@dataclasses.dataclass(frozen=True, repr=False)
class AliMikhailHaq(Family):
    """C = u v / (1 - theta (1 - u) (1 - v)), for |theta| <= 1."""

    theta: float

    def __post_init__(self) -> None:
        self._check("theta", -1, 1)

    @property
    def _core(self) -> Copula:
        if self.theta == 1:
            return Clayton(1)
        return self if self.theta else Independence()

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        return u.p / _damped(self.theta, u, v) * v.p

    def _h(self, u: Prob, v: Prob) -> Prob:
        rest, squared = 1 - self.theta, _damped(self.theta, u, v) ** 2
        beyond = v.p * (rest * u.q + (1 + self.theta) * u.p) + v.q * (u.p + rest * u.q) ** 2
        return Prob(v.p * ((v.p + rest * v.q) / squared), v.q * (beyond / squared))

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        rest = 1 - self.theta
        top = rest * (rest * u.q * v.q + u.p * v.q + u.q * v.p) + (1 + self.theta) * u.p * v.p
        return top / _damped(self.theta, u, v) ** 3

    def _tau(self) -> float:
        theta = self.theta
        if abs(theta) < 0.5:
            return 4 / 3 * sum(theta**j / (j * (j + 1) * (j + 2)) for j in range(1, 50))
        return 1 - 2 * (theta + (1 - theta) ** 2 * math.log1p(-theta)) / (3 * theta**2)

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits.bounded(1 - abs(self.theta))

    def _compile(self) -> _step.Step:
        return _step_explicit.AliMikhailHaq(self.theta)


@dataclasses.dataclass(frozen=True, repr=False)
class Plackett(Family):
    """The four quadrants around any point have the odds ratio theta > 0. 1 is independence."""

    theta: float

    def __post_init__(self) -> None:
        self._check("theta", 1e-50, 1e50)

    @property
    def _core(self) -> Copula:
        return Independence() if self.theta == 1 else self

    def _tilt_and_root(self, u: Prob, v: Prob) -> tuple[Floats, Floats]:
        tilt = u.flipped().minus(v) + self.theta * u.minus(v)
        return tilt, np.hypot(tilt, 2 * math.sqrt(self.theta) * np.sqrt(v.p * v.q))

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        theta, root = self.theta, self._tilt_and_root(u, v)[1]
        s = u.flipped().minus(v) + theta * (u.p + v.p)
        return np.where(s > 0, 2 * theta / (s + root) * u.p * v.p, (root - s) / (2 - 2 * theta))

    def _h(self, u: Prob, v: Prob) -> Prob:
        tilt, root = self._tilt_and_root(u, v)
        tail = Prob.of(2 * self.theta / root / (root + np.abs(tilt)) * v.p * v.q)
        return Prob.where(tilt > 0, tail, tail.flipped())

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        top = u.p * v.p + u.q * v.q + self.theta * (u.p * v.q + u.q * v.p)
        return self.theta * top / self._tilt_and_root(u, v)[1] ** 3

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        return self if flip_u == flip_v else Plackett(min(max(1 / self.theta, 1e-50), 1e50))

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits.bounded(min(self.theta, 1 / self.theta))

    def _compile(self) -> _step.Step:
        return _step_explicit.Plackett(self.theta)
