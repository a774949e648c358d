"""The law of a user's `Copula` subclass, and the checks that its methods agree with each other.

`UserLaw` calls only the public methods, and checks every result's shape and range. The first call
of a method also compares it with `h` at a few points, so that a slip in a formula is reported and
does not turn into wrong draws.
"""

import warnings
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from mixfast._core.sampling.step import Step
from mixfast._core.sampling.step_user import UserSamplerStep
from mixfast._dependence.copulas import numeric
from mixfast._dependence.copulas.law import Law
from mixfast._dependence.copulas.prob import Prob
from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats
from mixfast._lib.warnings import AccuracyWarning
from mixfast._numerics.integrate import integrate

# call(name, u, v) gives the values of the user's method of that name.
_MethodCall: TypeAlias = Callable[[str, Prob, Prob], Floats]

# Limits on the mismatch between two of the user's methods.
_WARN_ABOVE, _REFUSE_ABOVE = 1e-4, 0.01
_BELOW_ONE = 1 - 2.0**-53
_LEVELS = np.array([0.23, 0.52, 0.81])
# Irregular values of u and v, so that no point lies on a diagonal or on a checkerboard's edge.
_STARTS = Prob.of(np.array([[0.0713], [0.2931], [0.4517], [0.6389], [0.9137]]))
_TARGETS = Prob.of(np.array([0.1129, 0.3371, 0.5273, 0.7691, 0.8819]))
# The checks that each copula has passed. The key has its id, as a copula need not be hashable.
_PASSED: weakref.WeakValueDictionary[tuple[int, str], Any] = weakref.WeakValueDictionary()


class UserLaw(Law):
    """The law that a user's copula defines.

    `overridden` names the methods that its class defines, and `parent` is the law of the built-in
    family that it derives from, if any. The other methods are the parent's if the class keeps the
    parent's cdf and h, and are otherwise numerical.
    """

    def __init__(
        self, user_copula: Any, overridden: frozenset[str], parent: Law | None = None
    ) -> None:
        self.user_copula, self._overridden = user_copula, overridden
        self.name = type(user_copula).__name__
        self._has_parent = parent is not None
        self._inherited = parent.simplified if parent and not overridden & {"cdf", "h"} else None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, UserLaw):
            return False
        # A family's == compares only its own parameters, and a subclass may have more.
        if self._has_parent or other._has_parent:
            return self.user_copula is other.user_copula
        return bool(self.user_copula == other.user_copula)

    def __hash__(self) -> int:
        return hash(self.user_copula)

    def cdf(self, u: Prob, v: Prob) -> Floats:
        return self._call("cdf", u, v)

    def h(self, u: Prob, v: Prob) -> Prob:
        return Prob.of(self._call("h", u, v))

    def pdf(self, u: Prob, v: Prob) -> Floats:
        if "pdf" in self._overridden:
            return self._call("pdf", u, v)
        return self._inherited.pdf(u, v) if self._inherited else super().pdf(u, v)

    def hinv(self, u: Prob, p: Prob) -> Prob:
        if "hinv" in self._overridden:
            return Prob.of(self._call("hinv", u, p))
        return self._inherited.hinv(u, p) if self._inherited else super().hinv(u, p)

    def transposed(self) -> Law:
        return TransposedLaw(self)

    def make_step(self) -> Step:
        if (sampler := self.user_copula.sampler()) is not None:
            return UserSamplerStep(sampler)
        if "hinv" not in self._overridden:
            return self._inherited.step if self._inherited else super().make_step()
        name = f"the result of {self.name}.hinv"

        @np.errstate(all="ignore")
        def plain_hinv(u: Floats, p: Floats) -> Floats:
            return floats(name, self.user_copula.hinv(u, p))

        with np.errstate(all="ignore"):
            self._require_consistent("hinv")
        return self._python_step(plain_hinv)

    def _call(self, method: str, u: Prob, v: Prob) -> Floats:
        self._require_consistent(method)
        return self._evaluate(method, u, v)

    def _require_consistent(self, method: str) -> None:
        """Before a method's first use, check it against h, and h against the cdf."""
        for check in ("h", "h" if method == "cdf" else method):
            if (id(self.user_copula), check) not in _PASSED:
                # Marked first, since the user's method may call an inherited one.
                _PASSED[id(self.user_copula), check] = self.user_copula
                try:
                    _CHECKS[check](self._evaluate, self.name)
                except BaseException:
                    del _PASSED[id(self.user_copula), check]
                    raise

    def _evaluate(self, method: str, u: Prob, v: Prob) -> Floats:
        # A chain may call this at every step, so it makes few calls to NumPy.
        first, second = np.minimum(u.p, _BELOW_ONE), np.minimum(v.p, _BELOW_ONE)
        if first.shape != second.shape:
            first, second = first + np.zeros_like(second), second + np.zeros_like(first)
        shape, first, second = first.shape, first.ravel(), second.ravel()
        name = f"{self.name}.{method}"
        values = floats(f"the result of {name}", getattr(self.user_copula, method)(first, second))
        if values.shape != first.shape:
            raise ValueError(f"{name} returned shape {values.shape} for arrays of {first.shape}")
        top = np.inf if method == "pdf" else 1.0
        clipped = np.minimum(np.maximum(values, 0.0), top)
        if np.count_nonzero(clipped != values):
            valid = (values >= -1e-9) & (values <= top + 1e-9)
            if not valid[at := np.argmin(valid)]:
                raise ValueError(
                    f"{name}({first[at]}, {second[at]}) is {values[at]}, outside [0, {top:g}]"
                )
        return clipped.reshape(shape)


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


def _check_h(call: _MethodCall, name: str) -> None:
    """Check that cdf is the integral of h in u, and that the margins are uniform."""
    ends = np.array([1e-9, 0.37, 0.64, 1 - 1e-9])
    panels, levels = np.repeat(np.column_stack([ends[:-1], ends[1:]]), 3, 0), np.tile(_LEVELS, 3)
    integrals = integrate(
        lambda rows, u: call("h", Prob.of(u), Prob.of(levels[rows])), panels, absolute=1e-6
    ).reshape(3, 3)
    rises = np.diff(call("cdf", Prob.of(ends[:, None]), Prob.of(_LEVELS)), axis=0)
    _require_small(
        np.abs(integrals - rises).max(),
        f"{name}.h(u, v) must be P(V <= v | U = u), the derivative of {name}.cdf(u, v) in u",
    )
    _require_small(
        np.abs(integrals.sum(axis=0) - _LEVELS).max(),
        f"{name} is not a copula: its margins are not uniform",
    )


def _check_pdf(call: _MethodCall, name: str) -> None:
    slopes = numeric.differentiate(lambda u, v: Prob.of(call("h", u, v)), _STARTS, _TARGETS)
    mismatches = np.abs(call("pdf", _STARTS, _TARGETS) - slopes) / (1 + slopes)
    # A finite difference can be wrong beside a kink or a narrow peak, so the worst few are ignored.
    _require_small(
        np.quantile(mismatches, 0.8),
        f"{name}.pdf(u, v) must be the derivative of {name}.h(u, v) in v",
    )


def _check_hinv(call: _MethodCall, name: str) -> None:
    """Check that h passes p at hinv(u, p), perhaps by a jump."""
    v = call("hinv", _STARTS, _TARGETS)
    below, above = (
        call("h", _STARTS, Prob.of(np.clip(v + shift, 0, 1)).inside()) for shift in (-1e-6, 1e-6)
    )
    mismatches = np.maximum(below - _TARGETS.p, _TARGETS.p - above)
    _require_small(
        np.where((v > 1e-6) & (v < 1 - 1e-6), mismatches, 0).max(),
        f"{name}.hinv(u, p) must be the least v with {name}.h(u, v) >= p",
    )


def _require_small(mismatch: float, requirement: str) -> None:
    message = f"{requirement} (off by {mismatch:.1g})"
    if mismatch > _REFUSE_ABOVE:
        raise ValueError(message)
    if mismatch > _WARN_ABOVE:
        warnings.warn(message, AccuracyWarning, stacklevel=2)


_CHECKS = {"h": _check_h, "pdf": _check_pdf, "hinv": _check_hinv}
