"""The function space that an engine works in: a kernel's terms, and a box of inputs."""

import dataclasses

import numpy as np

from mixfast._core.learning.kernel import CompiledKernel, UserKernel
from mixfast._learning.kernels.terms import Terms
from mixfast._lib.checks import LARGEST, Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Space:
    """A kernel on a box, where K(x, x) <= `c_k_squared`. With no domain, it holds all inputs."""

    terms: Terms
    low: Floats
    high: Floats
    has_domain: bool
    c_k_squared: float

    @classmethod
    def on_box(cls, terms: Terms, low: Floats, high: Floats) -> "Space":
        return cls(terms, low, high, True, terms.largest_diagonal(low, high))

    @classmethod
    def everywhere(cls, terms: Terms, dim: int) -> "Space":
        low, high = np.full(dim, -LARGEST), np.full(dim, LARGEST)
        if terms.bounded:
            return cls(terms, low, high, False, terms.largest_diagonal(low, high))
        # A user's function is not called so far out. It gets the bound of the linear kernel.
        largest = terms.diagonal(high[None])[0] if terms.vectorised else dim * LARGEST**2
        return cls(terms, low, high, False, float(largest))

    def overlap(self, other: "Space | None") -> "Space":
        """This space on the part of its box that the other shares, if there is such a part."""
        if other is None:
            return self
        low, high = np.maximum(self.low, other.low), np.minimum(self.high, other.high)
        return dataclasses.replace(self, low=low, high=high) if (low < high).all() else self

    def compiled_kernel(self) -> CompiledKernel:
        """The kernel for a store, whether or not it has vector functions."""
        if self.terms.vectorised:
            return self.terms.compiled(self.dim)
        (amplitude, kernel), *others = self.terms
        if others:
            return UserKernel((), self.dim, self._contiguous_gram, None, 1, self.c_k_squared)
        scalar = kernel._scalar_function
        return UserKernel((), self.dim, kernel._raw_gram, scalar, amplitude, self.c_k_squared)

    def _contiguous_gram(self, left: Floats, right: Floats) -> Floats:
        return np.ascontiguousarray(self.terms.gram(left, right), np.float64)

    @property
    def box_key(self) -> tuple[bytes, bytes]:
        """A key that spaces on the same box share."""
        return self.low.tobytes(), self.high.tobytes()

    @property
    def is_unbounded(self) -> bool:
        """Whether K(x, x) is unbounded, so that `c_k_squared` says nothing of the data."""
        return not (self.has_domain or self.terms.bounded)

    @property
    def dim(self) -> int:
        return len(self.low)
