"""Kernels: immutable values that can be scaled (`2 * k`), added (`k1 + k2`) and called."""

import dataclasses as _dataclasses
import numbers as _numbers
import operator as _operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast._kernels.terms import Term as _Term
from mixfast._kernels.terms import dimension_of as _dimension_of
from mixfast._lib import checks as _checks
from mixfast._lib import limits as _limits
from mixfast._lib.checks import Floats

__all__ = ["RBF", "Custom", "Kernel", "Matern", "Polynomial", "Sobolev"]


class Kernel(ABC):
    """A positive semi-definite function K(x, x')."""

    # Lets `np.float64(2) * kernel` reach __rmul__.
    __array_ufunc__ = None

    @property
    @abstractmethod
    def _terms(self) -> tuple[_Term, ...]: ...

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
        """The Gram matrix of the points X and Y, each (n,) or (n, d). Y defaults to X."""
        left = _checks.points("X", X, _dimension_of(self._terms))
        right = left if Y is None else _checks.points("Y", Y, left.shape[1])
        for name, rows in (("X", left), ("Y", right)):
            _checks.require_moderate(name, rows)
            if any(term.kind == "sobolev" for term in self._terms) and (rows < 0).any():
                row = np.argwhere(rows < 0)[0, 0]
                raise ValueError(f"row {row} of {name} is negative, and Sobolev needs x >= 0")
        _limits.require_memory(
            32 * len(left) * len(right),
            f"A {len(left):,} by {len(right):,} Gram matrix",
            "Compute it in parts",
        )
        first, *others = (term.gram(left, right) for term in self._terms)
        return sum(others, first)

    def __add__(self, other: "Kernel") -> "Kernel":
        return _Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, factor: float) -> "Kernel":
        if not isinstance(factor, _numbers.Real):
            return NotImplemented
        return _Scaled(_checks.real("a kernel's factor", factor, 1e-50, 1e50), self)

    __rmul__ = __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


def _length_scale(value: Any) -> float | tuple[float, ...]:
    # Within this range neither a square nor its inverse overflows.
    if np.ndim(value) == 0:
        return _checks.real("length_scale", value, 1e-100, 1e100)
    if np.ndim(value) > 1 or len(value) == 0:
        raise ValueError("length_scale must be one number, or one for each dimension")
    return tuple(_checks.real("length_scale", each, 1e-100, 1e100) for each in value)


def _radial_term(kind: str, length_scale: Any) -> _Term:
    return _Term(kind, length_scale=tuple(np.atleast_1d(length_scale).tolist()))


@_dataclasses.dataclass(frozen=True, repr=False)
class RBF(Kernel):
    """exp(-r^2 / 2), with r the distance in length scales: one, or one for each dimension."""

    length_scale: Any = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "length_scale", _length_scale(self.length_scale))

    @property
    def _terms(self) -> tuple[_Term, ...]:
        return (_radial_term("rbf", self.length_scale),)


@_dataclasses.dataclass(frozen=True, repr=False)
class Matern(Kernel):
    """The Matern kernel of smoothness `nu` = 0.5, 1.5 or 2.5, as in scikit-learn."""

    length_scale: Any = 1.0
    nu: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "length_scale", _length_scale(self.length_scale))
        object.__setattr__(self, "nu", _checks.real("nu", self.nu))
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu}; RBF is the smooth limit")

    @property
    def _terms(self) -> tuple[_Term, ...]:
        return (_radial_term(f"matern{2 * self.nu:.0f}2", self.length_scale),)


@_dataclasses.dataclass(frozen=True, repr=False)
class Sobolev(Kernel):
    """1 + min(x, x') for x >= 0. In several dimensions, the product over the coordinates."""

    @property
    def _terms(self) -> tuple[_Term, ...]:
        return (_Term("sobolev"),)


@_dataclasses.dataclass(frozen=True, repr=False)
class Polynomial(Kernel):
    """(coef0 + x . x')^degree, for coef0 >= 0."""

    degree: int
    coef0: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", _checks.count("degree", self.degree, 1, 100))
        object.__setattr__(self, "coef0", _checks.real("coef0", self.coef0, 0))

    @property
    def _terms(self) -> tuple[_Term, ...]:
        return (_Term("polynomial", degree=self.degree, coef0=self.coef0),)


@_dataclasses.dataclass(frozen=True, repr=False)
class Custom(Kernel):
    """Your own kernel, on the direct engine. A bare function does too, wherever a kernel is taken.

    Attributes:
        function: Maps arrays of shape (n, d) and (m, d) to their (n, m) Gram matrix. Threads may
            call it at once. A compiled `mixfast.embed.Kernel` runs without the GIL.
        c_k: The square root of sup K(x, x). None reads it off the learner's domain, or without
            one needs K(x, x) to be constant.
    """

    function: Callable[[Floats, Floats], ArrayLike]
    c_k: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.function) or isinstance(self.function, type):
            raise TypeError(
                "kernel must come from mixfast.kernels, like RBF(0.1), or be a function of two "
                f"arrays, not {self.function!r}"
            )
        if self.c_k is not None:
            object.__setattr__(self, "c_k", _checks.real("c_k", self.c_k, 1e-25, 1e25))

    @property
    def _terms(self) -> tuple[_Term, ...]:
        return (_Term("custom", function=self.function, c_k=self.c_k),)


@_dataclasses.dataclass(frozen=True, repr=False)
class _Scaled(Kernel):
    factor: float
    kernel: Kernel

    @property
    def _terms(self) -> tuple[_Term, ...]:
        return tuple(t._replace(amplitude=self.factor * t.amplitude) for t in self.kernel._terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return _operator.mul, (self.kernel, self.factor)

    def __repr__(self) -> str:
        inner = f"({self.kernel!r})" if isinstance(self.kernel, _Sum) else repr(self.kernel)
        return f"{self.factor!r} * {inner}"


@_dataclasses.dataclass(frozen=True, repr=False)
class _Sum(Kernel):
    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        _dimension_of(self._terms)

    @property
    def _terms(self) -> tuple[_Term, ...]:
        return self.left._terms + self.right._terms

    def __reduce__(self) -> tuple[Any, ...]:
        return _operator.add, (self.left, self.right)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"
