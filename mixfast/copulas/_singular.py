"""Independence, and the families that put mass on a curve."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mixfast._core import step as _step
from mixfast._core import step_explicit as _step_explicit
from mixfast._lib.checks import Floats
from mixfast.copulas._base import Copula, Family
from mixfast.copulas._mesh import Mesh
from mixfast.copulas._prob import Prob
from mixfast.copulas._traits import RELEASED, TO_ZERO, Traits
from mixfast.copulas._transition import Transition


@dataclasses.dataclass(frozen=True, repr=False)
class Independence(Family):
    """C = u v. Its chain is i.i.d."""

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        return u.p * v.p

    def _h(self, u: Prob, v: Prob) -> Prob:
        return Prob(v.p + 0 * u.p, v.q + 0 * u.p)

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return np.ones_like(u.p + v.p)

    def _tau(self) -> float:
        return 0.0

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        return self

    def _times(self, other: Copula) -> Copula:
        return self

    _after = _times

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits.bounded(1.0)

    def _compile(self) -> _step.Step:
        return _step.Independent()


@dataclasses.dataclass(frozen=True, repr=False)
class Frechet(Family):
    """V = U with probability a, V = 1 - U with probability b, and otherwise independent."""

    a: float
    b: float

    def __post_init__(self) -> None:
        self._check("a", 0, 1)
        self._check("b", 0, 1)
        if self.a + self.b > 1 + 2**-51:
            raise ValueError(f"Frechet needs a + b <= 1, not {self.a} + {self.b}")

    @property
    def _rest(self) -> float:
        # 0.3 + 0.7 means 1.
        return 0.0 if self.a + self.b > 1 - 2**-52 else 1 - self.a - self.b

    @property
    def _full_support(self) -> bool:  # type: ignore[override]
        return self._rest > 0

    @property
    def _core(self) -> Copula:
        return self if self.a or self.b else Independence()

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        opposed = np.maximum(u.minus(v.flipped()), 0)
        return self.a * np.minimum(u.p, v.p) + self.b * opposed + self._rest * u.p * v.p

    def _h(self, u: Prob, v: Prob) -> Prob:
        same, opposite = v.p >= u.p, v.p >= u.q
        return Prob(
            self.a * same + self.b * opposite + self._rest * v.p,
            self.a * ~same + self.b * ~opposite + self._rest * v.q,
        )

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return np.full_like(u.p + v.p, self._rest)

    def _tau(self) -> float:
        return (self.a - self.b) * (self.a + self.b + 2) / 3

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        return self if flip_u == flip_v else Frechet(self.b, self.a)

    def _times(self, other: Copula) -> Copula | None:
        if isinstance(other, Frechet):
            same = min(self.a * other.a + self.b * other.b, 1)
            opposite = self.a * other.b + self.b * other.a
            # Rounding must not let a chain that never mixes begin to.
            return Frechet(same, min(opposite, 1 - same) if self._rest or other._rest else 1 - same)
        return other if self.a == 1 else other.rotate(90) if self.b == 1 else None

    def _after(self, other: Copula) -> Copula | None:
        return other if self.a == 1 else other.rotate(270) if self.b == 1 else None

    @functools.cached_property
    def _traits(self) -> Traits:
        traits = Traits.of((self.a, self.b, self._rest), (self.b, self.a, self._rest))
        return traits._replace(sticky=(False, False), floor=self._rest, atoms=True)

    def _leaves(self) -> Sequence[Copula]:
        return []

    def _transition(self, mesh: Mesh) -> Transition:
        return mesh.atoms(self.a, self.b)

    def _compile(self) -> _step.Step:
        return _step_explicit.Frechet(self.a, self.b, self._rest)


@dataclasses.dataclass(frozen=True, repr=False)
class MarshallOlkin(Family):
    """C = min(u^(1-a) v, u v^(1-b)), for a and b in [0, 1]. V has an atom at U^(a/b)."""

    a: float
    b: float

    # With a = 1 or b = 1, a row ends at its atom.
    _full_support: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._check("a", 0, 1)
        self._check("b", 0, 1)

    @property
    def _core(self) -> Copula:
        if self.a == self.b == 1:
            return Frechet(1, 0)
        return self if min(self.a, self.b) > 1e-25 else Independence()

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        x, y = u.minus_log(), v.minus_log()
        return np.exp(-np.maximum((1 - self.a) * x + y, x + (1 - self.b) * y))

    def _atom(self, u: Prob) -> Prob:
        """Lowered by its rounding error, so that h counts the atom at the v that hinv returns."""
        depth = u.minus_log() * self.a / self.b
        atom, slack = Prob.exp_minus(depth), (self.a != self.b) * 2.0**-51
        return Prob(atom.p * (1 - slack * (1 + depth)), atom.q * (1 - slack)) if slack else u

    def _piece(self, u: Prob, v: Prob, past_atom: np.ndarray) -> Prob:
        x, y = u.minus_log(), v.minus_log()
        before = np.maximum(y, x * self.a / self.b) - self.a * x - np.log1p(-self.a)
        return Prob.exp_minus(np.where(past_atom, (1 - self.b) * y, before))

    def _h(self, u: Prob, v: Prob) -> Prob:
        return self._piece(u, v, v.p >= self._atom(u).p)

    def _h_before(self, u: Prob, v: Prob) -> Prob:
        return self._piece(u, v, v.q < self._atom(u).q)

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        x, y = self.a * u.minus_log(), self.b * v.minus_log()
        return np.where(y <= x, (1 - self.b) * np.exp(y), (1 - self.a) * np.exp(x))

    def _tau(self) -> float:
        return self.a * self.b / (self.a + self.b - self.a * self.b)

    def _transposed(self) -> Copula:
        return MarshallOlkin(self.b, self.a)

    @functools.cached_property
    def _traits(self) -> Traits:
        traits = Traits.of(RELEASED if self.b < 1 else TO_ZERO, (0, self.a, 1 - self.a))
        return traits._replace(floor=1 - max(self.a, self.b), smooth=False, atoms=True)

    def _h_at_ends(self, v: Prob) -> Floats:
        return np.array([v.p ** (1 - self.b), (1 - self.a) * v.p])

    def _compile(self) -> _step.Step:
        return _step_explicit.MarshallOlkin(self.a, self.b)
