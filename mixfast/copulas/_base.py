"""What all copulas share: argument checks, the edges of the square, rotation and products."""

import dataclasses
import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
from mixfast._core.step import Interpreted, InTurn, Reflected, Step, Supplied
from mixfast._lib.checks import Floats, count, floats, real
from mixfast.copulas import _composition, _numeric
from mixfast.copulas._mesh import Mesh
from mixfast.copulas._prob import Prob, flattened
from mixfast.copulas._traits import Traits
from mixfast.copulas._transition import Powers, Transition

# Whether each rotation replaces U by 1 - U, and V by 1 - V.
_FLIPS = {0: (False, False), 90: (True, False), 180: (True, True), 270: (False, True)}
# The most steps that one draw from a product may take.
MOST_DEPTH = 10**6


class Copula(ABC):
    """The law of a pair (U, V) with uniform margins. Methods broadcast like ufuncs.

    A subclass defines `cdf` and `h` on arrays. The rest then works numerically, and is faster
    and more accurate if it defines `pdf` and `hinv` too.
    """

    def sampler(self) -> embed.Sampler | None:
        """Override this to give chains a compiled `hinv`. See docs/embedding.md."""
        return None

    # Private twins of the methods take Probs strictly inside the square and check nothing.
    # They are called on `_core`, with floating-point warnings off.

    # Whether every row of the density reaches v = 1.
    _full_support: ClassVar[bool] = False

    @abstractmethod
    def cdf(self, u: ArrayLike, v: ArrayLike) -> Floats:
        """P(U <= u, V <= v)."""

    @abstractmethod
    def h(self, u: ArrayLike, v: ArrayLike) -> Floats:
        """P(V <= v | U = u)."""

    def pdf(self, u: ArrayLike, v: ArrayLike) -> Floats:
        """The density. Mass that lies on a curve, as in Frechet and MarshallOlkin, is left out."""
        first, second = _checked(u=u, v=v)
        with np.errstate(all="ignore"):
            return _plain(self._core._pdf(first.inside(), second.inside()), first)

    def hinv(self, u: ArrayLike, p: ArrayLike) -> Floats:
        """The least v with h(u, v) >= p."""
        given, level = _checked(u=u, p=p)
        with np.errstate(all="ignore"):
            v = self._core._hinv(given.inside(), level.inside()).p
        at_end = (level.p == 0) | ((level.p == 1) & self._core._full_support)
        return _plain(np.where(at_end, level.p, v), given)

    @functools.cached_property
    def tau(self) -> float:
        """Kendall's tau."""
        with np.errstate(all="ignore"):
            return float(self._core._tau())

    def rotate(self, degrees: int) -> "Copula":
        """The law of (1 - U, V) for 90, of (1 - U, 1 - V) for 180, and of (U, 1 - V) for 270."""
        flips = _FLIPS.get(real("degrees", degrees) % 360)  # type: ignore[call-overload]
        if flips is None:
            raise ValueError(f"degrees must be a multiple of 90, not {degrees}")
        return self._reflected(*flips) if any(flips) else self

    def __matmul__(self, other: "Copula") -> "Copula":
        """The Darsow product: the copula of one step by this one, and then one by the other."""
        if not isinstance(other, Copula):
            return NotImplemented
        return self._closed_product(other) or Product.of(self._core, other._core)

    def power(self, t: int) -> "Copula":
        """The product of t >= 1 copies: the copula of a chain's states that are t steps apart."""
        t = count("t", t, 1)
        if t == 1:
            return self
        if (square := self._closed_product(self)) is not None:
            closed = square.power(t // 2) @ self if t % 2 else square.power(t // 2)
            if not isinstance(closed, Product):
                return closed
        factors = self._core._factors
        base, times = factors[0] if len(factors) == 1 else (self._core, 1)
        return Product(((base, count("the product's power", times * t)),))

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("tau", "_step", "_traits")}

    @property
    def _core(self) -> "Copula":
        """The same law, as the copula that computes it best: Gumbel(1) is Independence."""
        return self

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        return self._from_subclass("cdf", u, v)

    def _h(self, u: Prob, v: Prob) -> Prob:
        return Prob.of(self._from_subclass("h", u, v))

    def _h_before(self, u: Prob, v: Prob) -> Prob:
        """P(V < v | U = u)."""
        return self._h(u, v)

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        if type(self).pdf is not Copula.pdf:
            return self._from_subclass("pdf", u, v)
        return _numeric.differentiate(self._h, u, v)

    def _log_pdf(self, u: Prob, v: Prob) -> Floats:
        return np.log(self._pdf(u, v))

    def _hinv(self, u: Prob, p: Prob) -> Prob:
        if type(self).hinv is not Copula.hinv:
            return Prob.of(self._from_subclass("hinv", u, p))
        return _numeric.invert(self._h, u, p)

    def _tau(self) -> float:
        return _numeric.concordance(self._cdf, self._hinv)

    def _reflected(self, flip_u: bool, flip_v: bool) -> "Copula":
        return Rotated(self, flip_u, flip_v)

    def _transposed(self) -> "Copula":
        """The law of (V, U)."""
        return Transposed(self)

    def _times(self, other: "Copula") -> "Copula | None":
        """self @ other, if this family knows a closed form."""
        return None

    def _after(self, other: "Copula") -> "Copula | None":
        """other @ self, if this family knows a closed form."""
        return None

    def _closed_product(self, other: "Copula") -> "Copula | None":
        first, second = self._core, other._core
        in_family = self._times(other) if type(self) is type(other) else None
        return in_family or first._times(second) or second._after(first)

    @property
    def _parts(self) -> Sequence[tuple[float, "Copula"]]:
        """As a weighted sum."""
        return [(1.0, self)]

    @property
    def _factors(self) -> tuple[tuple["Copula", int], ...]:
        """As a product of powers."""
        return ((self, 1),)

    @property
    def _depth(self) -> int:
        """The most steps of plain copulas that make one step."""
        return 1

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits.probed(self._h)

    def _leaves(self) -> Sequence["Copula"]:
        """The copulas in it whose densities a mesh has to resolve."""
        return [self]

    def _transition(self, mesh: Mesh) -> Transition:
        return mesh.transition(self)

    def _h_at_ends(self, v: Prob) -> Floats:
        """Two rows: the limits of h(u, v) as u goes to 0 and to 1."""
        ends = self._traits.ends[:2]
        return np.where(ends[:, 2:] > 0, self._h(self._traits.limits, v).p, ends[:, :1])

    def _h_on_cells(self, edges: Prob) -> Floats:
        """The mean of h over each cell, at each inner edge."""
        inner = edges.at(np.s_[1:-1])
        cdf = np.vstack([0 * inner.p, self._cdf(inner.at(np.s_[:, None]), inner), inner.p])
        return np.diff(cdf, axis=0) / np.diff(edges.p)[:, None]

    @functools.cached_property
    def _step(self) -> Step:
        return self._core._compile()

    def _compile(self) -> Step:
        if (sampler := self.sampler()) is not None:
            return Supplied(sampler)

        def hinv(*numbers: float) -> tuple[float, float]:
            pairs = np.array(numbers).reshape(2, 2, 1)
            with np.errstate(all="ignore"):
                v = self._hinv(Prob(*pairs[0]), Prob(*pairs[1]))
            return v.p[0], v.q[0]

        return Interpreted(hinv)

    def _from_subclass(self, method: str, u: Prob, v: Prob) -> Floats:
        if "_vetted" not in vars(self):
            _numeric.require_consistent(
                functools.partial(self._called, "cdf"),
                functools.partial(self._called, "h"),
                type(self).__name__,
            )
            vars(self)["_vetted"] = True
        return self._called(method, u, v)

    def _called(self, method: str, u: Prob, v: Prob) -> Floats:
        u, v, shape = flattened(u, v)
        first, second = (np.minimum(each.p, 1 - 2.0**-53) for each in (u, v))
        name = f"{type(self).__name__}.{method}"
        values = floats(f"the result of {name}", getattr(self, method)(first, second))
        if values.shape != first.shape:
            raise ValueError(f"{name} returned shape {values.shape} for arrays of {first.shape}")
        top = np.inf if method == "pdf" else 1.0
        if not (valid := (values >= -1e-9) & (values <= top + 1e-9)).all():
            at = np.argmin(valid)
            raise ValueError(
                f"{name}({first[at]}, {second[at]}) is {values[at]}, outside [0, {top:g}]"
            )
        return np.clip(values, 0, top).reshape(shape)


class Builtin(Copula):
    """An immutable value, as a frozen dataclass, that defines the private twins."""

    def cdf(self, u: ArrayLike, v: ArrayLike) -> Floats:
        """P(U <= u, V <= v)."""
        first, second = _checked(u=u, v=v)
        with np.errstate(all="ignore"):
            value = self._core._cdf(first.inside(), second.inside())
        lowest = np.maximum(first.minus(second.flipped()), 0)
        highest = np.minimum(first.p, second.p)
        return _plain(np.minimum(np.maximum(value, lowest), highest), first)

    def h(self, u: ArrayLike, v: ArrayLike) -> Floats:
        """P(V <= v | U = u)."""
        given, level = _checked(u=u, v=v)
        with np.errstate(all="ignore"):
            value = self._core._h(given.inside(), level.inside()).p
        return _plain(np.where(level.p * level.q == 0, level.p, np.minimum(value, 1)), given)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parameters

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._parameters))})"

    @property
    def _parameters(self) -> tuple[Any, ...]:
        return tuple(getattr(self, f.name) for f in dataclasses.fields(self))  # type: ignore[arg-type]

    def _check(self, name: str, low: float, high: float, **ends: bool) -> None:
        label = f"{type(self).__name__}'s {name}"
        vars(self)[name] = real(label, getattr(self, name), low, high, **ends)


class Family(Builtin):
    """A copula whose hinv is compiled. It defines _cdf, _h, _pdf or _log_pdf, and _compile.

    It is taken to be exchangeable. With `_traits`, its phi-mixing is proven instead of probed.
    """

    _full_support: ClassVar[bool] = True

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return np.exp(self._log_pdf(u, v))

    def _hinv(self, u: Prob, p: Prob) -> Prob:
        u, p, shape = flattened(u, p)
        return Prob(*self._step.inverse(*u, *p).reshape(2, *shape))

    def _transposed(self) -> Copula:
        return self


@dataclasses.dataclass(frozen=True, repr=False)
class Transposed(Builtin):
    """For a subclass, whose dC/dv has to be found numerically."""

    base: Copula

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        return self.base._cdf(v, u)

    def _h(self, u: Prob, v: Prob) -> Prob:
        slope = _numeric.differentiate(lambda v, u: Prob.of(self.base._cdf(v, u)), v, u)
        return Prob.of(np.minimum(slope, 1))

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return self.base._pdf(v, u)

    def _transposed(self) -> Copula:
        return self.base


@dataclasses.dataclass(frozen=True, repr=False)
class Rotated(Builtin):
    base: Copula
    flip_u: bool
    flip_v: bool

    @property
    def degrees(self) -> int:
        return next(k for k, flips in _FLIPS.items() if flips == (self.flip_u, self.flip_v))

    def __reduce__(self) -> tuple[Any, ...]:
        return Copula.rotate, (self.base, self.degrees)

    def __repr__(self) -> str:
        return f"{self.base!r}.rotate({self.degrees})"

    @property
    def _full_support(self) -> bool:  # type: ignore[override]
        return self.base._full_support

    @property
    def _core(self) -> Copula:
        core = self.base._core
        return self if core is self.base else core._reflected(self.flip_u, self.flip_v)._core

    def _for_base(self, u: Prob, v: Prob) -> tuple[Prob, Prob]:
        return u.flipped(self.flip_u), v.flipped(self.flip_v)

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        u, v, shape = flattened(u, v)
        corner = self.base._cdf(*self._for_base(u, v))
        if self.flip_u and self.flip_v:
            value = corner + u.minus(v.flipped())
        else:
            value = (v.p if self.flip_u else u.p) - corner
        cancelled = value < 1e-3 * corner
        value[cancelled] = _numeric.integrate_h(self._h, u.at(cancelled), v.at(cancelled))
        return value.reshape(shape)

    def _h(self, u: Prob, v: Prob) -> Prob:
        h = self.base._h_before if self.flip_v else self.base._h
        return h(*self._for_base(u, v)).flipped(self.flip_v)

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return self.base._pdf(*self._for_base(u, v))

    def _log_pdf(self, u: Prob, v: Prob) -> Floats:
        return self.base._log_pdf(*self._for_base(u, v))

    def _hinv(self, u: Prob, p: Prob) -> Prob:
        return self.base._hinv(*self._for_base(u, p)).flipped(self.flip_v)

    def _tau(self) -> float:
        return self.base.tau if self.flip_u == self.flip_v else -self.base.tau

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        flips = flip_u != self.flip_u, flip_v != self.flip_v
        return self.base._reflected(*flips) if any(flips) else self.base

    def _transposed(self) -> Copula:
        return self.base._transposed()._reflected(self.flip_v, self.flip_u)

    @functools.cached_property
    def _traits(self) -> Traits:
        return self.base._traits.reflected(self.flip_u, self.flip_v)

    def _h_at_ends(self, v: Prob) -> Floats:
        rows = self.base._h_at_ends(v.flipped(self.flip_v))[:: -1 if self.flip_u else 1]
        return 1 - rows if self.flip_v else rows

    def _h_on_cells(self, edges: Prob) -> Floats:
        rows = self.base._h_on_cells(edges)[:: -1 if self.flip_u else 1]
        return 1 - rows[:, ::-1] if self.flip_v else rows

    def _compile(self) -> Step:
        return Reflected(self.base._step, self.flip_u, self.flip_v)


@dataclasses.dataclass(frozen=True, repr=False)
class Product(Builtin):
    """Steps by each core in turn, each a number of times, where that leaves their families."""

    factors: tuple[tuple[Copula, int], ...]

    @staticmethod
    def of(first: Copula, second: Copula) -> Copula:
        (*before, left), (right, *after) = first._factors, second._factors
        seam = [(left[0], left[1] + right[1])] if left[0] == right[0] else [left, right]
        return Product((*before, *seam, *after))

    def __reduce__(self) -> tuple[Any, ...]:
        if len(self.factors) == 1:
            return Copula.power, self.factors[0]
        return operator.matmul, (_joined(self.factors[:-1]), _joined(self.factors[-1:]))

    def __repr__(self) -> str:
        shown = [f"{core!r}{f'.power({times})' * (times > 1)}" for core, times in self.factors]
        return shown[0] if len(shown) == 1 else f"({' @ '.join(shown)})"

    @property
    def _factors(self) -> tuple[tuple[Copula, int], ...]:
        return self.factors

    @property
    def _depth(self) -> int:
        return sum(core._depth * times for core, times in self.factors)

    @property
    def _full_support(self) -> bool:  # type: ignore[override]
        return self.factors[-1][0]._full_support

    @functools.cached_property
    def _traits(self) -> Traits:
        parts = [(core._traits, times) for core, times in self.factors]
        ends = functools.reduce(np.matmul, (np.linalg.matrix_power(t.ends, n) for t, n in parts))
        floor = 1 - math.prod((1 - traits.floor) ** times for traits, times in parts)
        return Traits.joined([traits for traits, _ in parts], ends, floor)

    def _peeled(self) -> tuple[Copula, list[tuple[Copula, int]], Copula]:
        """The first step, the factors between, and the last step."""
        factors = list(self.factors)
        for end in (0, -1):
            while isinstance(factors[end][0], Product) or factors[end][1] > 1:
                core, times = factors.pop(end)
                rest = [(core, times - 1)] * (times > 1)
                inner = list(core._factors)
                factors = [*inner, *rest, *factors] if end == 0 else [*factors, *rest, *inner]
        return factors[0][0], factors[1:-1], factors[-1][0]

    @functools.cached_property
    def _values(self) -> _composition.TwoSteps | _composition.ManySteps:
        first, between, last = self._peeled()
        if self._depth == 2:
            return _composition.TwoSteps(first, last)
        return _composition.ManySteps(self, first, _joined(between) if between else None, last)

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        return self._values.cdf(u, v)

    def _h(self, u: Prob, v: Prob) -> Prob:
        return Prob.of(np.minimum(self._values.h(u, v), 1))

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return self._values.pdf(u, v)

    def _hinv(self, u: Prob, p: Prob) -> Prob:
        return self._values.hinv(u, p)

    def _tau(self) -> float:
        return _composition.tau_on_mesh(self)

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        if flip_u and flip_v:
            return Product(tuple((c._reflected(True, True), n) for c, n in self.factors))
        first, between, last = self._peeled()
        first, last = first.rotate(90 * flip_u), last.rotate(270 * flip_v)
        return _joined([(first, 1), *between, (last, 1)])

    def _transposed(self) -> Copula:
        return Product(tuple((core._transposed(), times) for core, times in self.factors[::-1]))

    def _leaves(self) -> Sequence[Copula]:
        return [leaf for core, _ in self.factors for leaf in core._leaves()]

    def _transition(self, mesh: Mesh) -> Transition:
        powers = (Powers(core._transition(mesh)).transition(times) for core, times in self.factors)
        return functools.reduce(Transition.then, powers)

    def _compile(self) -> Step:
        if self._depth > MOST_DEPTH:
            raise ValueError(
                f"each draw from this product takes {self._depth:,} steps, over the limit of "
                f"{MOST_DEPTH:,}; use a lower power"
            )
        cores, times = zip(*self.factors, strict=True)
        return InTurn([core._step for core in cores], times)


def _joined(factors: Sequence[tuple[Copula, int]]) -> Copula:
    powers = [core if times == 1 else Product(((core, times),)) for core, times in factors]
    return functools.reduce(Product.of, powers)


def _checked(**arguments: ArrayLike) -> tuple[Prob, Prob]:
    arrays = {name: floats(name, values) for name, values in arguments.items()}
    for name, array in arrays.items():
        if not (valid := (array >= 0) & (array <= 1)).all():
            place = np.unravel_index(np.argmin(valid), array.shape)
            index = f"[{', '.join(map(str, place))}]" if place else ""
            raise ValueError(f"{name}{index} is {array[place]}, but must lie in [0, 1]")
    try:
        first, second = np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = " and ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ValueError(f"the shapes of {shapes} do not broadcast together") from None
    return Prob.of(first), Prob.of(second)


def _plain(values: Floats, like: Prob) -> Floats:
    """A number for numbers, and otherwise an array of its own."""
    return np.array(np.broadcast_to(values, like.p.shape))[()]
