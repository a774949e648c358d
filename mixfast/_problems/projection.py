"""Distances in L2 on a grid, for functions on a fixed basis, without their values on the grid.

On each axis, the features get a basis that is orthonormal under the rule's weights. A function of
the features then has an image, which is its coordinates in the products of those bases. Any other
function is an image, plus a remainder that is orthogonal to all images. So a distance is a short
Euclidean norm, and it loses no digits to cancellation.
"""

import itertools

import numpy as np

from mixfast._core.dense import distances, orthonormal_rows
from mixfast._learning.features.on_grid import GridFeatures
from mixfast._lib.checks import Floats
from mixfast._numerics.quadrature import Grid, along_axes

# The most nodes times features squared on an axis: some tens of milliseconds of set-up.
MOST_SETUP_WORK = 1e8


class Projection:
    """The images of the functions of one basis, on one grid."""

    def __init__(self, features: GridFeatures, grid: Grid) -> None:
        self.features, self._root = features, np.sqrt(grid.weights)
        roots = [np.sqrt(axis.weights) for axis in grid.axes] if features.products else [self._root]
        self._bases, images = [], []
        for root, on_axis in zip(roots, zip(*features.matrices, strict=True), strict=True):
            basis, found = orthonormal_rows(np.concatenate(on_axis) * root)
            ends = itertools.pairwise(itertools.accumulate(map(len, on_axis), initial=0))
            self._bases.append(basis)
            images.append([found[start:stop] for start, stop in ends])
        by_product = [list(each) for each in zip(*images, strict=True)]
        self.images = GridFeatures(by_product, features.products)

    @classmethod
    def of(cls, features: GridFeatures | None, grid: Grid) -> "Projection | None":
        """The projection, if there are features and it is quick to make."""
        if features is None:
            return None
        for on_axis in zip(*features.matrices, strict=True):
            n_features, n_nodes = sum(map(len, on_axis)), on_axis[0].shape[1]
            if n_features * n_nodes * min(n_features, n_nodes) > MOST_SETUP_WORK:
                return None
        found = cls(features, grid)
        return found if all(map(len, found._bases)) else None

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """For rows of values on the grid: their images, and the norms of their remainders."""
        weighted = values * self._root
        images = along_axes([basis.T for basis in self._bases], weighted)
        return images, distances(weighted, along_axes(self._bases, images))[:, :, 0].diagonal()


class ProjectedFunctions:
    """Some fixed functions on a grid, from which to measure distances."""

    def __init__(self, projection: Projection, values: Floats) -> None:
        self._images_of = projection.images
        self._images, self._remainders = projection.split(values)
        self.cost = projection.images.cost

    def distances(self, coordinates: Floats) -> Floats:
        """For each fixed function, its distance from the function of each row of coordinates."""
        images = self._images_of.values(coordinates)
        return distances(images, self._images, remainders=self._remainders)[:, :, 0]
