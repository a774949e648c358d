"""Quadrature rules as points and weights, and norms under them.

A `Grid` is a tensor product of one-dimensional rules, and a `Cloud` is a sample. Norms are taken in
units of a power of two (`unit_of`), so that squares neither overflow nor underflow.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfast._core.dense import product
from mixfast._lib.checks import Floats


class Axis(NamedTuple):
    """A quadrature rule in one dimension."""

    nodes: Floats
    weights: Floats


class Grid:
    """The tensor product of one-dimensional rules, flattened to `points` and `weights`."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        points = np.empty([*(len(axis.nodes) for axis in axes), len(axes)])
        for k, axis in enumerate(axes):
            points[..., k] = axis.nodes.reshape(-1, *[1] * (len(axes) - 1 - k))
        self.points: Floats = points.reshape(-1, len(axes))
        weights = functools.reduce(np.multiply.outer, [axis.weights for axis in axes])
        self.weights: Floats = weights.ravel()

    def clipped(self, low: Floats, high: Floats) -> "Grid":
        sides = list(zip(self.axes, low.tolist(), high.tolist(), strict=True))
        if all(a <= axis.nodes.min() and axis.nodes.max() <= b for axis, a, b in sides):
            return self
        return Grid([Axis(np.clip(axis.nodes, a, b), axis.weights) for axis, a, b in sides])

    def norm(self, values: Floats) -> float:
        """The L2 norm of a function with these values at the points."""
        return weighted_norm(self.weights, values)


class Cloud(Grid):
    """A rule of (n, d) scattered points, by default with equal weights. It has no axes."""

    def __init__(self, points: Floats, weights: Floats | None = None) -> None:
        self.axes, self.points = (), np.ascontiguousarray(points)
        self.weights = np.full(len(points), 1 / len(points)) if weights is None else weights

    def clipped(self, low: Floats, high: Floats) -> "Cloud":
        return Cloud(np.clip(self.points, low, high), self.weights)


def product_rule(axes: Sequence[Axis]) -> Grid:
    """The product of some rules. It is a `Cloud` if the nodes of one are rows."""
    if all(axis.nodes.ndim == 1 for axis in axes):
        return Grid(axes)
    weights = product_of_rows([axis.weights for axis in axes]).prod(axis=1)
    return Cloud(product_of_rows([axis.nodes for axis in axes]), weights)


def product_of_rows(tables: Sequence[Floats]) -> Floats:
    """Each combination of a row of every table. Those of the last vary fastest."""
    rows = np.indices([len(each) for each in tables]).reshape(len(tables), -1)
    return np.column_stack([table[own] for table, own in zip(tables, rows, strict=True)])


def along_axes(matrices: Sequence[Floats], rows: Floats) -> Floats:
    """Rows, each a flattened tensor, times the Kronecker product of the matrices."""
    if len(matrices) == 1:
        return product(rows, matrices[0])
    n = len(rows)
    for matrix in reversed(matrices):
        rows = product(rows.reshape(-1, len(matrix)), matrix)
        rows = rows.reshape(n, -1, matrix.shape[1]).swapaxes(1, 2)
    return np.ascontiguousarray(rows).reshape(n, -1)


def unit_of(*arrays: Floats | float) -> float:
    """A power of two near the largest magnitude. Dividing by it changes no digit."""
    largest = max([np.maximum.reduce(np.abs(each), None, initial=0) for each in arrays])
    return math.ldexp(1.0, max(math.frexp(largest)[1], -1000))


def weighted_norm(weights: Floats | float, values: Floats) -> float:
    """The root of the weighted sum of squares, for values of any magnitude."""
    unit = unit_of(values)
    scaled = values / unit
    return unit * math.sqrt((weights * scaled * scaled).sum())
