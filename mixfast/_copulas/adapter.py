"""The law of a user's `Copula` subclass. It calls only public methods, and checks their results."""

import functools
import weakref
from typing import Any

import numpy as np

from mixfast._copulas import numeric, vetting
from mixfast._copulas.law import Law
from mixfast._copulas.prob import Prob, flattened
from mixfast._core.step import Step, Supplied
from mixfast._lib.checks import Floats, floats

# Copulas whose cdf and h are known to agree. The key is the id, as they need not be hashable.
_VETTED: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class UserLaw(Law):
    """`own` names the methods that the user's class defines. The rest are numerical."""

    def __init__(self, source: Any, own: frozenset[str]) -> None:
        self.source, self._own, self.name = source, own, type(source).__name__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UserLaw) and bool(self.source == other.source)

    def __hash__(self) -> int:
        return hash(self.source)

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return self._call("cdf", u, v)

    def h(self, u: Prob, v: Prob) -> Prob:
        return Prob.of(self._call("h", u, v))

    def pdf(self, u: Prob, v: Prob) -> Floats:
        return self._call("pdf", u, v) if "pdf" in self._own else super().pdf(u, v)

    def hinv(self, u: Prob, p: Prob) -> Prob:
        return Prob.of(self._call("hinv", u, p)) if "hinv" in self._own else super().hinv(u, p)

    def transposed(self) -> Law:
        return TransposedLaw(self)

    def compile(self) -> Step:
        sampler = self.source.sampler()
        return super().compile() if sampler is None else Supplied(sampler)

    def _call(self, method: str, u: Prob, v: Prob) -> Floats:
        if id(self.source) not in _VETTED:
            cdf, h = (functools.partial(self._call_unvetted, each) for each in ("cdf", "h"))
            vetting.require_copula(cdf, h, self.name)
            _VETTED[id(self.source)] = self.source
        return self._call_unvetted(method, u, v)

    def _call_unvetted(self, method: str, u: Prob, v: Prob) -> Floats:
        u, v, shape = flattened(u, v)
        first, second = (np.minimum(each.p, 1 - 2.0**-53) for each in (u, v))
        name = f"{self.name}.{method}"
        values = floats(f"the result of {name}", getattr(self.source, method)(first, second))
        if values.shape != first.shape:
            raise ValueError(f"{name} returned shape {values.shape} for arrays of {first.shape}")
        top = np.inf if method == "pdf" else 1.0
        if not (valid := (values >= -1e-9) & (values <= top + 1e-9)).all():
            at = np.argmin(valid)
            raise ValueError(
                f"{name}({first[at]}, {second[at]}) is {values[at]}, outside [0, {top:g}]"
            )
        return np.clip(values, 0, top).reshape(shape)


class TransposedLaw(Law):
    """The law of (V, U) for a user's copula, whose dC/dv has to be found numerically."""

    def __init__(self, base: Law) -> None:
        self.base = base

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return self.base.cdf(v, u)

    def h(self, u: Prob, v: Prob) -> Prob:
        slope = numeric.differentiate(lambda v, u: Prob.of(self.base.cdf(v, u)), v, u)
        return Prob.of(np.minimum(slope, 1))

    def pdf(self, u: Prob, v: Prob) -> Floats:
        return self.base.pdf(v, u)

    def transposed(self) -> Law:
        return self.base
