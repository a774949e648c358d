"""The public base class of kernels, their sums and products, and their form in a saved file.

A kernel is an expression: a tree of `Sum`, `Product` and `Scaled` over `Elementary` leaves. The
tree is what is printed, compared and saved. `terms_of` flattens it into `Terms` for computing.
"""

import dataclasses
import functools
import numbers
import operator
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast._learning.features.feature_maps import PolynomialFeatures
from mixfast._learning.kernels.products import multiply
from mixfast._learning.kernels.terms import KernelFormula, Term, Terms, VectorForm
from mixfast._lib.arrays import points, require_moderate
from mixfast._lib.checks import Floats, real
from mixfast._lib.columns import column_names, in_known_order
from mixfast._lib.limits import require_memory
from mixfast._pickle import PickledByPublicName

# The elementary kernels that a saved file may name. Importing `mixfast.kernels` fills it.
_STORABLE: dict[str, type["Elementary"]] = {}


class Kernel(PickledByPublicName, ABC, home="mixfast.kernels"):
    """The base class of kernels: positive semi-definite functions K(x, x').

    Kernels are immutable. They can be added and multiplied, with each other and with positive
    numbers, and ``k(X, Y)`` gives a Gram matrix. For a kernel of your own, see `Custom` and
    `Features`.

    Examples
    --------
    >>> from mixfast.kernels import RBF, Sobolev
    >>> k = 2 * RBF(0.5) + Sobolev()
    >>> k([0.0, 1.0]).round(3)
    array([[3.   , 1.271],
           [1.271, 4.   ]])
    """

    # Lets `np.float64(2) * kernel` reach __rmul__.
    __array_ufunc__ = None

    @property
    @abstractmethod
    def _terms(self) -> Terms: ...

    @abstractmethod
    def _record(self) -> dict[str, Any]:
        """JSON values from which `kernel_from` makes this kernel again."""

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
        """The Gram matrix of two sets of points.

        Parameters
        ----------
        X : array_like of shape (n,) or (n, d)
            The points of the rows. A flat array has one coordinate for each point.
        Y : array_like of shape (m,) or (m, d), optional
            The points of the columns. By default, X.

        Returns
        -------
        ndarray of shape (n, m)
            The kernel's value at each pair.
        """
        terms = self._terms
        left = points("X", X, terms.dim)
        names = terms.columns or column_names(X)
        left = right = in_known_order("X", left, column_names(X), names)
        if Y is not None:
            right = in_known_order("Y", points("Y", Y, left.shape[1]), column_names(Y), names)
        for name, rows in (("X", left), ("Y", right)):
            require_moderate(name, rows)
            terms.check_points(name, rows)
        require_memory(
            32 * len(left) * len(right),
            f"A {len(left):,} by {len(right):,} Gram matrix",
            "Compute it in parts",
        )
        return terms.gram(left, right)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, numbers.Real):
            return self + Constant(other) if other else self
        if not callable(other):
            return NotImplemented
        return Sum(_as_operand(self), _as_operand(other))

    def __radd__(self, other: float) -> "Kernel":
        if not isinstance(other, numbers.Real):
            return NotImplemented
        return Constant(other) + self if other else self

    def __mul__(self, factor: "Kernel | float") -> "Kernel":
        if callable(factor):
            return Product(_as_operand(self), _as_operand(factor))
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return Scaled(real("a kernel's factor", factor, 1e-50, 1e50), _as_operand(self))

    __rmul__ = __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, vars(self).values()))})"


class Elementary(Kernel, KernelFormula):
    """A kernel that is not made of others. Every new kernel derives from this class.

    A subclass is a frozen dataclass of its parameters. It defines `_gram`, and may override any
    other member of `KernelFormula`. With the class keyword `storable=True`, which is not inherited,
    `save` can write it; its fields must then be JSON values.
    """

    def __init_subclass__(cls, storable: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        if storable:
            _STORABLE[cls.__name__] = cls

    @property
    def _terms(self) -> Terms:
        return Terms((Term(1.0, self),))

    def _record(self) -> dict[str, Any]:
        if _STORABLE.get(type(self).__name__) is not type(self):
            raise ValueError(
                f"{self!r} is code, which a saved model never holds; store this learner with pickle"
            )
        return {"kind": type(self).__name__, **vars(self)}


@dataclasses.dataclass(frozen=True, repr=False)
class Constant(Elementary, storable=True):
    """The kernel with one value everywhere. Added to another, it gives the learner an intercept.

    ``1 + k`` is short for ``Constant(1) + k``.

    Parameters
    ----------
    value : float, default 1.0
        The value, which is positive.

    Examples
    --------
    >>> from mixfast.kernels import RBF
    >>> 2 + RBF(0.5)
    Constant(2.0) + RBF(0.5)
    """

    value: float = 1.0

    # The formula is that of Constant(1), since the value is the term's amplitude.
    _factors = _length_scales = ()
    _rough_nodes = 0
    _vector_form = VectorForm("polynomial", degree=0, coef0=1.0)
    _feature_map = PolynomialFeatures(0, 1.0)

    def __post_init__(self) -> None:
        vars(self)["value"] = real("a constant kernel's value", self.value, 1e-50, 1e50)

    @property
    def _terms(self) -> Terms:
        return Terms((Term(self.value, Constant()),))

    def _gram(self, left: Floats, right: Floats) -> Floats:
        return np.ones((len(left), len(right)))

    def _profiles(self, states: Floats, centres: Floats, axis: int, dim: int) -> list[Floats]:
        return []


@dataclasses.dataclass(frozen=True, repr=False)
class Scaled(Kernel):
    """A positive multiple of a kernel."""

    factor: float
    kernel: Kernel

    @property
    def _terms(self) -> Terms:
        return Terms(tuple(Term(self.factor * a, each) for a, each in self.kernel._terms))

    def _record(self) -> dict[str, Any]:
        return {"kind": "scaled", "factor": self.factor, "kernel": self.kernel._record()}

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.mul, (self.kernel, self.factor)

    def __repr__(self) -> str:
        return f"{self.factor!r} * {_bracketed(self.kernel, Sum, Product)}"


@dataclasses.dataclass(frozen=True, repr=False)
class Sum(Kernel):
    """The sum of two kernels."""

    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        _require_same_coordinates("add", self.left, self.right)

    @functools.cached_property
    def _terms(self) -> Terms:
        return Terms((*self.left._terms, *self.right._terms))

    def _record(self) -> dict[str, Any]:
        return {"kind": "sum", "left": self.left._record(), "right": self.right._record()}

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.add, (self.left, self.right)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@dataclasses.dataclass(frozen=True, repr=False)
class Product(Kernel):
    """The product of two kernels."""

    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        _require_same_coordinates("multiply", self.left, self.right)
        vars(self)["_multiplied"] = multiply(self.left._terms, self.right._terms)

    @property
    def _terms(self) -> Terms:
        return vars(self)["_multiplied"]

    def _record(self) -> dict[str, Any]:
        return {"kind": "product", "left": self.left._record(), "right": self.right._record()}

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.mul, (self.left, self.right)

    def __repr__(self) -> str:
        return f"{_bracketed(self.left, Sum)} * {_bracketed(self.right, Sum, Product, Scaled)}"


def _bracketed(kernel: Kernel, *kinds: type) -> str:
    return f"({kernel!r})" if isinstance(kernel, kinds) else repr(kernel)


def _require_same_coordinates(verb: str, left: Kernel, right: Kernel) -> None:
    first, second = left._terms, right._terms
    if first.dim and second.dim and first.dim != second.dim:
        fewer, more = sorted([first.dim, second.dim])
        raise ValueError(f"cannot {verb} kernels with {fewer} and {more} length scales")
    if len({first.columns, second.columns} - {None}) > 1:
        raise ValueError(
            f"cannot {verb} kernels whose length scales have other labels, or the same in another "
            "order; align them first"
        )


def terms_of(kernel: Kernel) -> Terms:
    """The kernel as a sum of terms, which is the form that other folders work with."""
    return kernel._terms


def record_of(kernel: Kernel) -> dict[str, Any]:
    """The kernel as JSON values, for a saved file."""
    return kernel._record()


def kernel_from(record: dict[str, Any]) -> Kernel:
    """The inverse of `record_of`."""
    fields = dict(record)
    match kind := fields.pop("kind"):
        case "scaled":
            return kernel_from(fields["kernel"]) * fields["factor"]
        case "sum":
            return kernel_from(fields["left"]) + kernel_from(fields["right"])
        case "product":
            return kernel_from(fields["left"]) * kernel_from(fields["right"])
    if kind not in _STORABLE:
        raise ValueError(f"there is no kernel named {kind!r}")
    return _STORABLE[kind](**fields)


def overrides_call(kernel: Kernel) -> bool:
    """Whether a user's subclass defines its own values, so that its terms would be wrong."""
    return type(kernel).__call__ is not Kernel.__call__


def _as_operand(kernel: Any) -> Kernel:
    # Left to its own operators, a scikit-learn kernel would take this one for a number.
    if not isinstance(kernel, Kernel):
        raise TypeError(f"to add or multiply the function {kernel!r}, wrap it in kernels.Custom")
    if overrides_call(kernel):
        raise TypeError(
            f"{type(kernel).__name__} overrides __call__; to add or multiply it, wrap it in "
            "kernels.Custom"
        )
    return kernel
