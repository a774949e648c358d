"""A kernel as a weighted sum of elementary kernels: the interface that other folders use."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixfast._core.kernel import CompiledKernel
from mixfast._lib.checks import Floats
from mixfast._lib.columns import Names
from mixfast._numerics.feature_maps import FeatureMap

if TYPE_CHECKING:
    from mixfast._kernels.base import Elementary


class VectorForm(NamedTuple):
    """The name of a function in src/simd/kernel_values.h, and the parameters of its mf_term."""

    function: str
    rate: float = 1.0
    stretch: tuple[float, ...] | None = None
    degree: int = 0
    coef0: float = 0.0
    coefficients: tuple[float, ...] = ()


class Term(NamedTuple):
    """The kernel `amplitude * kernel`."""

    amplitude: float
    kernel: "Elementary"

    @property
    def vector_form(self) -> VectorForm | None:
        return self.kernel._vector_form

    @property
    def feature_map(self) -> FeatureMap | None:
        return self.kernel._feature_map

    @property
    def scalar_function(self) -> Any:
        return self.kernel._scalar_function


@dataclasses.dataclass(frozen=True)
class Terms:
    """A sum of terms. Most members combine the `Elementary` members of the same name."""

    terms: tuple[Term, ...]

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __len__(self) -> int:
        return len(self.terms)

    def scaled(self, factor: float) -> "Terms":
        return Terms(tuple(Term(factor * amplitude, kernel) for amplitude, kernel in self))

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
        return min(min(kernel._length_scales) for _, kernel in self)

    @property
    def bounded(self) -> bool:
        return all(kernel._bounded for _, kernel in self)

    @property
    def finite_everywhere(self) -> bool:
        return all(kernel._bounded or kernel._finite_everywhere for _, kernel in self)

    @property
    def vectorised(self) -> bool:
        """Whether every term has a C function."""
        return all(term.vector_form is not None for term in self)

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
        return CompiledKernel([(term.amplitude, term.vector_form) for term in self], dim)
