"""A basis's features at the points of a grid, as one matrix or as a matrix for each axis."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from mixfast._core.dense import dots
from mixfast._learning.features.basis import Basis, Features
from mixfast._lib.checks import Floats
from mixfast._numerics.quadrature import Axis, Grid, along_axes

_MOST_ENTRIES = 2**22


@dataclasses.dataclass(frozen=True, eq=False)
class GridFeatures:
    """The linear map from coordinates on a basis to values on a grid.

    `matrices` has, for each of the `products` and each axis, a row for each feature of that axis.
    Without products there is just one matrix, with a row for each feature of the whole basis.
    """

    matrices: list[list[Floats]]
    products: tuple[Features, ...] = ()

    @classmethod
    def by_axes(cls, basis: Basis, grid: Grid) -> "GridFeatures | None":
        """The features an axis at a time, if they and the points are both tensor products."""
        if len(grid.axes) < 2 or not all(product.axes for product in basis.products):
            return None
        paired: list[list[tuple[Any, Axis]]]
        paired = [list(zip(product.axes, grid.axes, strict=True)) for product in basis.products]
        for pairs in paired:
            sizes = [factor.n_stored * len(axis.nodes) for factor, axis in pairs]
            if max(*sizes, math.prod(factor.n_stored for factor, _ in pairs)) > _MOST_ENTRIES:
                return None
        matrices = [[f.matrix(axis.nodes).T.copy() for f, axis in pairs] for pairs in paired]
        return cls(matrices, basis.products)

    @property
    def cost(self) -> float:
        """Nominal nanoseconds for the values of one function."""
        return sum(
            2e3 + 0.1 * math.prod(max(m.shape) for m in each) * sum(min(m.shape) for m in each)
            for each in self.matrices
        )

    def values(self, coordinates: Floats) -> Floats:
        """A row of values for each row of coordinates."""
        if not self.products:
            return along_axes(self.matrices[0], coordinates)
        ends = itertools.pairwise(itertools.accumulate((p.size for p in self.products), initial=0))
        first, *others = (
            along_axes(matrices, product.to_tensor(coordinates[:, start:stop]))
            for matrices, product, (start, stop) in zip(
                self.matrices, self.products, ends, strict=True
            )
        )
        return sum(others, first)

    def coordinates(self, coefficients: Floats) -> Floats:
        """The coordinates of the sum of coefficient * K(point, .) over the grid."""
        if not self.products:
            return dots(self.matrices[0][0], coefficients)
        return np.concatenate(
            [
                product.from_tensor(along_axes([m.T for m in matrices], coefficients[None])[0])
                for matrices, product in zip(self.matrices, self.products, strict=True)
            ]
        )
