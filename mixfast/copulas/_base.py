"""What all copulas share: argument checks, the edges of the square, and rotation."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mixfast._checks import Floats, floats, real
from mixfast._step import Interpreted, Reflected, Step
from mixfast.copulas import _numeric
from mixfast.copulas._prob import Prob, flattened

# Whether each rotation replaces U by 1 - U, and V by 1 - V.
_FLIPS = {0: (False, False), 90: (True, False), 180: (True, True), 270: (False, True)}


class Copula(ABC):
    """The law of a pair (U, V) with uniform margins. Methods broadcast like ufuncs.

    A subclass defines `cdf` and `h` on arrays. The rest then works numerically, and is faster
    and more accurate if it defines `pdf` and `hinv` too.
    """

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

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("tau", "_step")}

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

    @functools.cached_property
    def _step(self) -> Step:
        return self._core._compile()

    def _compile(self) -> Step:
        def hinv(*numbers: float) -> tuple[float, float]:
            pairs = np.array(numbers).reshape(2, 2, 1)
            with np.errstate(all="ignore"):
                v = self._hinv(Prob(*pairs[0]), Prob(*pairs[1]))
            return v.p[0], v.q[0]

        return Interpreted(hinv)

    def _from_subclass(self, method: str, u: Prob, v: Prob) -> Floats:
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
    """A copula whose hinv is compiled. It defines _cdf, _h, _pdf or _log_pdf, and _compile."""

    _full_support: ClassVar[bool] = True

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return np.exp(self._log_pdf(u, v))

    def _hinv(self, u: Prob, p: Prob) -> Prob:
        u, p, shape = flattened(u, p)
        return Prob(*self._step.inverse(*u, *p).reshape(2, *shape))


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

    def _compile(self) -> Step:
        return Reflected(self.base._step, self.flip_u, self.flip_v)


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
