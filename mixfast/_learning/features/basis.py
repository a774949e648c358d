"""The spectral engine's basis: the features of each term of the kernel."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mixfast._learning.features.factors import ALIGN, AxisFactor, Factor, factor_from
from mixfast._learning.features.truncated_basis import TruncatedTensor
from mixfast._lib.checks import Floats

# Beside other features, a truncated basis takes samples singly, at so many times the cost.
UNGROUPED = 3


@dataclasses.dataclass(frozen=True)
class TensorFeatures:
    """The features of one kernel term: the tensor product of its factors, less negligible ones."""

    factors: tuple[Factor, ...]
    # The squares of the features that are left out sum to at most this.
    omitted: float

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "TensorFeatures":
        return cls(tuple(map(factor_from, record["factors"])), record["omitted"])

    def record(self) -> dict[str, Any]:
        return {"factors": [factor.record() for factor in self.factors], "omitted": self.omitted}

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
    def axes(self) -> tuple[AxisFactor, ...]:
        """The factor of each axis, or none if the features are not a product over the axes."""
        return tuple(factor for factor in self.factors if isinstance(factor, AxisFactor))

    @cached_property
    def n_active(self) -> int:
        return int((self.rows[:, 4] - self.rows[:, 3]).sum())

    @property
    def cost(self) -> float:
        """Nominal nanoseconds for a step."""
        return 10 + 0.4 * self.n_active

    def to_tensor(self, weights: Floats) -> Floats:
        """The coefficient of every product of the axes' features: here, the weights themselves."""
        return weights

    def from_tensor(self, tensor: Floats) -> Floats:
        return tensor

    @cached_property
    def rows(self) -> NDArray[np.int32]:
        """The ranges of features that a step uses, as mf_row structs of feature_sums.h.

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


Features: TypeAlias = TensorFeatures | TruncatedTensor


@dataclasses.dataclass(frozen=True)
class Basis:
    """The features of a whole kernel: those of its terms, concatenated."""

    products: tuple[Features, ...]

    @classmethod
    def from_record(cls, records: Sequence[dict[str, Any]]) -> "Basis":
        return cls(
            tuple(
                (TruncatedTensor if "top" in r else TensorFeatures).from_record(r) for r in records
            )
        )

    def record(self) -> list[dict[str, Any]]:
        """JSON values from which `from_record` rebuilds this basis exactly."""
        return [product.record() for product in self.products]

    @cached_property
    def size(self) -> int:
        return sum(product.size for product in self.products)

    @cached_property
    def n_active(self) -> int:
        """The number of features that one step uses."""
        return sum(product.n_active for product in self.products)

    @cached_property
    def cost(self) -> float:
        """Nominal nanoseconds for a step."""
        is_mixed = all(self.placed)
        return sum(
            each.cost * (UNGROUPED if is_mixed and isinstance(each, TruncatedTensor) else 1)
            for each in self.products
        )

    @cached_property
    def placed(self) -> tuple[list[tuple[int, TensorFeatures]], list[tuple[int, TruncatedTensor]]]:
        """The tensor products and the truncated bases, each with the start of its weights."""
        starts = itertools.accumulate((each.size for each in self.products), initial=0)
        pairs = list(zip(starts, self.products, strict=False))
        return (
            [(start, each) for start, each in pairs if isinstance(each, TensorFeatures)],
            [(start, each) for start, each in pairs if isinstance(each, TruncatedTensor)],
        )
