"""The spectral engine's basis: for each term of the kernel, a tensor product of feature vectors."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._numerics.factors import ALIGN, AxisFactor, Factor, factor_from


@dataclasses.dataclass(frozen=True)
class Product:
    """The features of one kernel term: the tensor product of its factors, less negligible ones."""

    factors: tuple[Factor, ...]
    # The squares of the features that are left out sum to at most this.
    omitted: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(factor.n_stored for factor in self.factors)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @property
    def axes(self) -> list[AxisFactor]:
        """The factor of each axis, or none if the features are not a product over the axes."""
        return [factor for factor in self.factors if isinstance(factor, AxisFactor)]

    @cached_property
    def rows(self) -> NDArray[np.int32]:
        """The ranges of features that a step uses, as mf_row structs (src/simd/feature_sums.h).

        The smallest features are left out, until their squares would sum to `omitted`.
        """
        if len(self.factors) == 1:
            return np.array([[0, 0, 0, 0, self.factors[0].size]], np.int32)
        *leading, last = (factor.largest_squares() for factor in self.axes)
        middle = leading[1] if len(leading) == 2 else np.ones(1)
        energy = np.einsum("i,j,k->ijk", leading[0], middle, last.reshape(-1, ALIGN).sum(axis=1))
        ascending = np.sort(energy, axis=None)
        kept = energy >= ascending[np.searchsorted(np.cumsum(ascending), self.omitted)]
        i, j = np.nonzero(kept.any(axis=2))
        first = kept[i, j].argmax(axis=1)
        end = kept.shape[2] - kept[i, j, ::-1].argmax(axis=1)
        place = i * self.strides[0] + j * self.strides[1]
        return np.column_stack([place, i, j, ALIGN * first, ALIGN * end]).astype(np.int32)


@dataclasses.dataclass(frozen=True)
class Basis:
    """The features of a whole kernel: those of its terms, concatenated."""

    products: tuple[Product, ...]

    @property
    def size(self) -> int:
        return sum(product.size for product in self.products)

    @property
    def n_active(self) -> int:
        """The number of features that one step uses."""
        return sum(int((p.rows[:, 4] - p.rows[:, 3]).sum()) for p in self.products)

    def record(self) -> list[dict[str, Any]]:
        """JSON values from which `from_record` rebuilds this basis exactly."""
        return [
            {"factors": [factor.record() for factor in product.factors], "omitted": product.omitted}
            for product in self.products
        ]

    @classmethod
    def from_record(cls, products: Sequence[dict[str, Any]]) -> "Basis":
        return cls(
            tuple(Product(tuple(map(factor_from, p["factors"])), p["omitted"]) for p in products)
        )
