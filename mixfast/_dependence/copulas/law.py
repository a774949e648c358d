"""`Law`: the internal form of a copula, with its formulas, its algebra and its sampler.

Only `cdf`, `h` and `transposed` are required. The other methods have numerical defaults, which a
subclass overrides where it knows a closed form. `FamilyLaw` is the base of the parametric families.

The *ends* are the limits u -> 0 and u -> 1. An end *holds* the chain if the next state is at an end
too, as under tail dependence. Otherwise it *releases* the chain into the interior. This decides
whether a chain is phi-mixing, which no finite mesh can show, so each law states it in `Regularity`.

References
----------
Nelsen (2006). An Introduction to Copulas. Springer.
"""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mixfast._core.sampling.step import RotatedStep, Step
from mixfast._core.sampling.step_user import PythonStep
from mixfast._dependence.copulas import numeric
from mixfast._dependence.copulas.prob import Prob, flattened
from mixfast._lib.checks import Floats

# The nominal time of a step by a Python function, in nanoseconds.
PYTHON_STEP_COST = 1e5
# Rows of `Regularity.end_matrix`: the probabilities of going to 0, to 1 and to the interior.
TO_ZERO, TO_ONE, RELEASED = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


class Regularity(NamedTuple):
    """A copula's limits at the ends, and the smoothness and lower bound of its density."""

    # The transition matrix among three states: the end 0, the end 1 and the interior.
    end_matrix: Floats
    # Whether the density is unbounded near 0, and near 1, so that nodes must stay dense there.
    unbounded: tuple[bool, bool]
    min_density: float = 0.0
    # Whether the density is free of jumps and kinks. Mass on the diagonals does not count.
    smooth: bool = True
    # Whether there is a singular component: some mass that lies on a curve.
    singular: bool = False
    # The sizes of any checkerboards in it, whose edges a mesh should follow.
    checkerboard_sizes: frozenset[int] = frozenset()
    # False for a user's copula, whose `end_matrix` is estimated and whose `smooth` is assumed.
    proven: bool = True
    # False if that estimate was still changing, so that an end was assumed to hold the chain.
    converged: bool = True

    @classmethod
    def with_ends(
        cls, from_zero: Sequence[float] = RELEASED, from_one: Sequence[float] = RELEASED
    ) -> "Regularity":
        """The regularity of a smooth density with these rows of `end_matrix`."""
        end_matrix = np.array([from_zero, from_one, RELEASED])
        held = end_matrix[:2, :2] > 0
        touched = held | held.T
        return cls(end_matrix, (bool(touched[0].any()), bool(touched[1].any())))

    @classmethod
    def bounded(cls, min_density: float) -> "Regularity":
        """The regularity of a smooth, bounded density."""
        return cls.with_ends()._replace(min_density=min_density)

    @classmethod
    def estimated(cls, h: Callable[[Prob, Prob], Prob]) -> "Regularity":
        """An estimate from h at two starts far into each tail. If they differ, that end holds."""
        levels = Prob.from_logit(np.linspace(-14.0, 14, 29))
        rows, converged = [], True
        for sign in (-1, 1):
            near, nearer = (h(Prob.from_logit(np.full(29, sign * z)), levels) for z in (24.0, 32.0))
            held = np.array([nearer.p[0], nearer.q[-1]])
            if np.abs(near.p - nearer.p).max() > 1e-4:
                converged, downwards = False, (nearer.p - near.p).sum() > 0
                held = np.array([downwards, not downwards], np.float64)
            held[held < 1e-3] = 0
            rest = 1 - held.sum()
            rows.append([*held / held.sum(), 0] if rest < 1e-3 else [*held, rest])
        return cls.with_ends(*rows)._replace(
            unbounded=(True, True), proven=False, converged=converged
        )

    @classmethod
    def combined(
        cls, parts: Sequence["Regularity"], end_matrix: Floats, min_density: float
    ) -> "Regularity":
        """The regularity of a mixture or a product, which is as rough as any of its parts."""
        return cls(
            end_matrix,
            (any(part.unbounded[0] for part in parts), any(part.unbounded[1] for part in parts)),
            min_density,
            smooth=all(part.smooth for part in parts),
            singular=any(part.singular for part in parts),
            checkerboard_sizes=frozenset().union(*(part.checkerboard_sizes for part in parts)),
            proven=all(part.proven for part in parts),
            converged=all(part.converged for part in parts),
        )

    @property
    def end_points(self) -> Prob:
        """A column of the two values of u that stand for the ends."""
        # A user's formulas may overflow further out.
        return Prob.from_logit(np.array([[-1.0], [1.0]]) * (690 if self.proven else 32))

    def reflected(self, flip_u: bool, flip_v: bool) -> "Regularity":
        end_matrix = self.end_matrix[[flip_u, 1 - flip_u, 2]][:, [flip_v, 1 - flip_v, 2]]
        unbounded = self.unbounded[flip_u], self.unbounded[1 - flip_u]
        if flip_u != flip_v:
            unbounded = any(unbounded), any(unbounded)
        return self._replace(end_matrix=end_matrix, unbounded=unbounded)

    def holds_chain_for(self, lag: int) -> bool:
        """Whether from some end the chain is sure to be at an end after `lag` steps: phi is 1."""
        # With only two ends, a chain that is held for two steps is held for ever.
        return not np.linalg.matrix_power(self.end_matrix, min(lag, 2))[:2, 2].all()


class Law(ABC):
    """The joint distribution of a pair (U, V) with uniform margins.

    Methods take Probs strictly inside the unit square, and check nothing. Call them on
    `simplified`, with floating-point warnings off.
    """

    # The closed range of each parameter that is a number. The public class enforces them.
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    # Whether every conditional distribution reaches v = 1.
    full_support: ClassVar[bool] = False
    # Whether the law is made of other laws: its `parts`, or its `factors`.
    is_mixture: ClassVar[bool] = False
    is_product: ClassVar[bool] = False
    # The instance of a user's class that this law stands for, if any.
    user_copula: Any = None

    # Values.

    @abstractmethod
    def cdf(self, u: Prob, v: Prob) -> Floats: ...

    @abstractmethod
    def h(self, u: Prob, v: Prob) -> Prob:
        """The conditional distribution function, P(V <= v | U = u)."""

    def h_left(self, u: Prob, v: Prob) -> Prob:
        """The left limit of h, P(V < v | U = u)."""
        return self.h(u, v)

    def pdf(self, u: Prob, v: Prob) -> Floats:
        return numeric.differentiate(self.h, u, v)

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        return np.log(self.pdf(u, v))

    def hinv(self, u: Prob, p: Prob) -> Prob:
        return numeric.invert_exactly(self.h, u, p)

    def tau(self) -> float:
        return numeric.concordance(self.cdf, self.hinv)

    def stated_tau(self) -> float:
        """Kendall's tau, from a user's class if this law stands for one, as it may override it."""
        return self.tau() if self.user_copula is None else self.user_copula.tau

    # Algebra.

    @property
    def simplified(self) -> "Law":
        """The same distribution in the form that computes best: Gumbel(1) is independence."""
        return self

    @abstractmethod
    def transposed(self) -> "Law":
        """The law of (V, U)."""

    def closed_reflection(self, flip_u: bool, flip_v: bool) -> "Law | None":
        """The result of `reflect`, if it has a closed form."""
        return None

    def closed_product_before(self, other: "Law") -> "Law | None":
        """The Darsow product self @ other, if it has a closed form."""
        return None

    def closed_product_after(self, other: "Law") -> "Law | None":
        """The Darsow product other @ self, if it has a closed form."""
        return None

    @property
    def parts(self) -> Sequence[tuple[float, "Law"]]:
        """This law as a mixture: pairs of a weight and a law."""
        return [(1.0, self)]

    @property
    def factors(self) -> tuple[tuple["Law", int], ...]:
        """This law as a Darsow product: pairs of a law and its power."""
        return ((self, 1),)

    # What a mesh needs.

    @functools.cached_property
    def regularity(self) -> Regularity:
        return Regularity.estimated(self.h)

    @property
    def diagonal_masses(self) -> tuple[float, float] | None:
        """P(V = U) and P(V = 1 - U), if V is otherwise independent of U: a Frechet copula."""
        return None

    def leaves(self) -> Sequence["Law"]:
        """The components and factors whose densities a mesh has to resolve."""
        return [self]

    def h_at_ends(self, v: Prob) -> Floats:
        """Two rows: the limits of h(u, v) as u goes to 0 and to 1."""
        rows = self.regularity.end_matrix[:2]
        return np.where(rows[:, 2:] > 0, self.h(self.regularity.end_points, v).p, rows[:, :1])

    def h_on_cells(self, edges: Prob) -> Floats:
        """The mean of h(u, v) over each cell of u, with v at each inner edge."""
        inner = edges.at(np.s_[1:-1])
        cdf = np.vstack([0 * inner.p, self.cdf(inner.at(np.s_[:, None]), inner), inner.p])
        return np.diff(cdf, axis=0) / np.diff(edges.p)[:, None]

    # Sampling.

    @property
    def n_steps(self) -> int:
        """The most elementary steps that one draw takes. It exceeds 1 only with a product."""
        return 1

    @functools.cached_property
    def step(self) -> Step:
        """The sampler of the next state, which chains run without the GIL."""
        return self.simplified.make_step()

    def make_step(self) -> Step:
        """A new sampler. The default calls `hinv` in Python, once for a step of all the paths."""
        return self._python_step()

    def _python_step(self, plain_hinv: Callable[[Floats, Floats], Floats] | None = None) -> Step:
        @np.errstate(all="ignore")
        def hinv(u: Floats, not_u: Floats, p: Floats, not_p: Floats) -> Prob:
            return self.hinv(Prob(u, not_u), Prob(p, not_p))

        return PythonStep(hinv, PYTHON_STEP_COST, plain_hinv)


class FamilyLaw(Law):
    """The base of the parametric families: a frozen dataclass of the parameters.

    A family gives `ranges`, `cdf`, `h`, and `pdf` or `log_pdf`. It is taken to be exchangeable
    unless it overrides `transposed`. The rest is optional: `make_step` supplies a compiled hinv in
    place of the numerical one, and `regularity` makes its phi-mixing proven instead of estimated.
    """

    full_support: ClassVar[bool] = True

    def pdf(self, u: Prob, v: Prob) -> Floats:
        return np.exp(self.log_pdf(u, v))

    def hinv(self, u: Prob, p: Prob) -> Prob:
        if isinstance(self.step, PythonStep):
            return super().hinv(u, p)
        u, p, shape = flattened(u, p)
        return Prob(*self.step.inverse(*u, *p).reshape(2, *shape))

    def transposed(self) -> Law:
        return self


def reflect(law: Law, flip_u: bool, flip_v: bool) -> Law:
    """The law with U replaced by 1 - U if `flip_u`, and V by 1 - V if `flip_v`."""
    if not (flip_u or flip_v):
        return law
    return law.closed_reflection(flip_u, flip_v) or RotatedLaw(law, flip_u, flip_v)


@dataclasses.dataclass(frozen=True)
class RotatedLaw(Law):
    """The law of `base` with one or both variables reflected, where no closed form is known."""

    base: Law
    flip_u: bool
    flip_v: bool

    @property
    def full_support(self) -> bool:  # type: ignore[override]
        return self.base.full_support

    @property
    def simplified(self) -> Law:
        base = self.base.simplified
        return self if base is self.base else reflect(base, self.flip_u, self.flip_v).simplified

    def _for_base(self, u: Prob, v: Prob) -> tuple[Prob, Prob]:
        return u.flipped(self.flip_u), v.flipped(self.flip_v)

    def cdf(self, u: Prob, v: Prob) -> Floats:
        u, v, shape = flattened(u, v)
        corner = self.base.cdf(*self._for_base(u, v))
        if self.flip_u and self.flip_v:
            value = corner + u.minus(v.flipped())
        else:
            value = (v.p if self.flip_u else u.p) - corner
        # Where the subtraction has lost digits, integrate h instead.
        cancelled = value < 1e-3 * corner
        value[cancelled] = numeric.integrate_h(self.h, u.at(cancelled), v.at(cancelled))
        return value.reshape(shape)

    def h(self, u: Prob, v: Prob) -> Prob:
        h = self.base.h_left if self.flip_v else self.base.h
        return h(*self._for_base(u, v)).flipped(self.flip_v)

    def pdf(self, u: Prob, v: Prob) -> Floats:
        return self.base.pdf(*self._for_base(u, v))

    def log_pdf(self, u: Prob, v: Prob) -> Floats:
        return self.base.log_pdf(*self._for_base(u, v))

    def hinv(self, u: Prob, p: Prob) -> Prob:
        return self.base.hinv(*self._for_base(u, p)).flipped(self.flip_v)

    def tau(self) -> float:
        tau = self.base.stated_tau()
        return tau if self.flip_u == self.flip_v else -tau

    def closed_reflection(self, flip_u: bool, flip_v: bool) -> Law:
        return reflect(self.base, flip_u != self.flip_u, flip_v != self.flip_v)

    def transposed(self) -> Law:
        return reflect(self.base.transposed(), self.flip_v, self.flip_u)

    @functools.cached_property
    def regularity(self) -> Regularity:
        return self.base.regularity.reflected(self.flip_u, self.flip_v)

    def h_at_ends(self, v: Prob) -> Floats:
        rows = self.base.h_at_ends(v.flipped(self.flip_v))[:: -1 if self.flip_u else 1]
        return 1 - rows if self.flip_v else rows

    def h_on_cells(self, edges: Prob) -> Floats:
        rows = self.base.h_on_cells(edges)[:: -1 if self.flip_u else 1]
        return 1 - rows[:, ::-1] if self.flip_v else rows

    def make_step(self) -> Step:
        return RotatedStep(self.base.step, self.flip_u, self.flip_v)
