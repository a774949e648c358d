"""A kernel as a weighted sum of elementary kernels: the form that the rest of mixfast uses.

`KernelFormula` lists all that may be asked of one elementary kernel, with a default for each
question. `Terms` answers the same questions for a sum. So a new property of kernels is a member of
each of the two and of `ProductFormula`, and a new kernel changes nothing here.
"""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mixfast._core.learning.kernel import CompiledKernel
from mixfast._learning.features.feature_maps import FeatureMap
from mixfast._lib.checks import Floats
from mixfast._lib.columns import Names
from mixfast._numerics.matern import matern_table


class VectorForm(NamedTuple):
    """A kernel in vectorised C: its function in kernel_values.h, and that function's parameters."""

    function: str
    rate: float = 1.0
    stretch: tuple[float, ...] | None = None
    degree: int = 0
    coef0: float = 0.0
    coefficients: tuple[float, ...] = ()
    # Of any Matern kernel. The function "matern" gets its table from this, once it is compiled.
    nu: float = 0.0
    # Of the function "product".
    factors: tuple["VectorForm", ...] = ()

    def with_table(self) -> "VectorForm":
        if self.function != "matern":
            return self
        least, rows = matern_table(self.nu)
        return self._replace(coef0=least, degree=len(rows), coefficients=rows.ravel())  # type: ignore[arg-type]


class KernelFormula(ABC):
    """The mathematics of an elementary kernel. Points have the shape (n, d).

    Only `_gram` is required. The kernel then runs on the adaptive engine, and is taken to have
    K(x, x) = 1. The other members correct those defaults, or open faster engines.
    """

    @abstractmethod
    def _gram(self, left: Floats, right: Floats) -> Floats:
        """The matrix of K(left[i], right[j])."""

    @property
    def _bounded(self) -> bool:
        """Whether K(x, x) is bounded over all x. If not, the learner needs a domain."""
        return True

    @property
    def _finite_everywhere(self) -> bool:
        """Whether it is finite at every input, so that absolute steps need no domain."""
        return False

    @property
    def _key(self) -> Hashable:
        """A key that equal kernels share."""
        return self

    @property
    def _factors(self) -> tuple["KernelFormula", ...]:
        """The kernels whose product this is. The constant 1 has none."""
        return (self,)

    def _times(self, other: "KernelFormula") -> "Terms | None":
        """The product with another kernel, if that is a sum of elementary kernels."""
        return None

    def _raw_gram(self, left: Floats, right: Floats) -> Floats:
        """`_gram` in a contiguous array, for compiled code that checks the values itself."""
        return np.ascontiguousarray(self._gram(left, right), np.float64)

    def _diagonal(self, x: Floats) -> Floats:
        """K(x, x) at each point."""
        return np.ones(len(x))

    def _largest_diagonal(self, low: Floats, high: Floats) -> float:
        """sup K(x, x) over a box: by default, at the corner farthest from the origin.

        A box that the kernel cannot be used on raises a ValueError.
        """
        if type(self)._diagonal is KernelFormula._diagonal:
            return 1.0
        corner = np.maximum(np.abs(low), np.abs(high))[None]
        with np.errstate(over="ignore"):
            return float(self._diagonal(corner)[0])

    @property
    def _largest_diagonal_is_estimated(self) -> bool:
        """Whether `_largest_diagonal` comes from trial points, so that an input may exceed it."""
        return False

    def _check_points(self, name: str, x: Floats) -> None:  # noqa: B027
        """Raise a ValueError for points where the kernel is not defined."""

    @property
    def _length_scales(self) -> tuple[float, ...]:
        """The kernel's length scales: one for all coordinates, one for each, or none."""
        return (1.0,)

    @property
    def _columns(self) -> Names:
        """The names of the coordinates, if the kernel's parameters came with labels."""
        return None

    @property
    def _vector_form(self) -> VectorForm | None:
        """The kernel's C function, if it has one. The tree engine needs one."""
        return None

    @property
    def _feature_map(self) -> FeatureMap | None:
        """A finite feature map of the kernel, if it has one. The spectral engine needs one."""
        return None

    @property
    def _feature_function(self) -> Callable[..., Floats] | None:
        """A user's map from n > 0 points to their features, if the kernel is given by one.

        Its result is finite and C-contiguous, with the same number of columns at every call. It may
        be the user's own array: never write to it, and copy it to keep it past the next call. A
        caller that checks the values itself may pass `finite=False`.
        """
        return None

    @property
    def _scalar_function(self) -> Any:
        """An `embed.Kernel` that gives the values without the GIL, if there is one."""
        return None

    @property
    def _rough_nodes(self) -> int:
        """The quadrature nodes that a kink at x = x' needs in one dimension; 0 if it has none."""
        return 1024

    def _profiles(self, states: Floats, centres: Floats, axis: int, dim: int) -> list[Floats]:
        """Functions like K(centre, .) along one axis, which a quadrature rule must resolve."""
        lengths = self._length_scales
        z = np.minimum(np.abs(states - centres) / lengths[axis if len(lengths) > 1 else 0], 30)
        return list(np.exp(-0.5 * z * z))


class Term(NamedTuple):
    """The kernel `amplitude * kernel`."""

    amplitude: float
    kernel: KernelFormula

    @property
    def vector_form(self) -> VectorForm | None:
        return self.kernel._vector_form

    @property
    def feature_map(self) -> FeatureMap | None:
        return self.kernel._feature_map

    @property
    def feature_function(self) -> Callable[..., Floats] | None:
        """The rows of features, without the amplitude."""
        return self.kernel._feature_function


@dataclasses.dataclass(frozen=True)
class Terms:
    """A sum of terms. Most members combine the `KernelFormula` members of the same name."""

    terms: tuple[Term, ...]

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __len__(self) -> int:
        return len(self.terms)

    def is_same_function(self, other: "Terms") -> bool:
        """Whether the terms have the same values. Unlike ==, it equates RBF(0.1) and RBF([0.1])."""
        first, second = (
            [(term.amplitude, term.vector_form or term.kernel) for term in terms]
            for terms in (self, other)
        )
        return first == second

    @property
    def dim(self) -> int | None:
        """The input dimension, where length scales for each coordinate fix it."""
        most = max(len(kernel._length_scales) for _, kernel in self)
        return most if most > 1 else None

    @property
    def columns(self) -> Names:
        return next((kernel._columns for _, kernel in self if kernel._columns), None)

    @property
    def shortest_length(self) -> float:
        return min((each for _, kernel in self for each in kernel._length_scales), default=1.0)

    @property
    def bounded(self) -> bool:
        return all(kernel._bounded for _, kernel in self)

    @property
    def finite_everywhere(self) -> bool:
        return all(kernel._bounded or kernel._finite_everywhere for _, kernel in self)

    @functools.cached_property
    def vectorised(self) -> bool:
        """Whether every term has a C function."""
        return all(term.vector_form is not None for term in self)

    @functools.cached_property
    def n_factors(self) -> int:
        """The number of elementary kernels that one value takes."""
        return sum(len(kernel._factors) or 1 for _, kernel in self)

    @property
    def rough_nodes(self) -> int:
        return max(kernel._rough_nodes for _, kernel in self)

    @property
    def largest_diagonal_is_estimated(self) -> bool:
        return any(kernel._largest_diagonal_is_estimated for _, kernel in self)

    def gram(self, left: Floats, right: Floats) -> Floats:
        first, *others = (amplitude * kernel._gram(left, right) for amplitude, kernel in self)
        return sum(others, first)

    def diagonal(self, x: Floats) -> Floats:
        return np.sum([amplitude * kernel._diagonal(x) for amplitude, kernel in self], axis=0)

    def largest_diagonal(self, low: Floats, high: Floats) -> float:
        """C_K^2 = sup K(x, x) on a box. Raises a ValueError if the kernel cannot be used there."""
        largest = sum(amplitude * kernel._largest_diagonal(low, high) for amplitude, kernel in self)
        if not 1e-50 <= largest <= 1e50:
            raise ValueError(
                f"the kernel reaches K(x, x) = {largest:g} on the domain, outside "
                "[1e-50, 1e50]; rescale the inputs or the kernel"
            )
        return largest

    def check_points(self, name: str, x: Floats) -> None:
        for _, kernel in self:
            kernel._check_points(name, x)

    def profiles(self, states: Floats, centres: Floats, axis: int, dim: int) -> list[Floats]:
        return [each for _, k in self for each in k._profiles(states, centres, axis, dim)]

    def compiled(self, dim: int) -> CompiledKernel:
        """The kernel for compiled code. The terms must be `vectorised`."""
        listed = []
        for term in self:
            form = term.vector_form
            assert form is not None
            listed += [(term.amplitude, each.with_table()) for each in (form, *form.factors)]
        return CompiledKernel(listed, dim)
