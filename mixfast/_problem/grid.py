"""A tensor grid of quadrature nodes, and moving functions between it and an engine."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfast._core.engine import Engine
from mixfast._core.spectral import Spectral
from mixfast._engines import driving as _engines
from mixfast._engines.basis import Product
from mixfast._engines.settings import Setup
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

_MOST_MATRIX_ENTRIES = 2**22


class Axis(NamedTuple):
    nodes: Floats
    weights: Floats


class Grid:
    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        mesh = np.meshgrid(*(axis.nodes for axis in axes), indexing="ij")
        self.points: Floats = np.column_stack([coordinate.ravel() for coordinate in mesh])
        self.weights: Floats = functools.reduce(
            np.multiply.outer, [a.weights for a in axes]
        ).ravel()

    def clipped(self, low: Floats, high: Floats) -> "Grid":
        sides = zip(self.axes, low, high, strict=True)
        return Grid([Axis(np.clip(axis.nodes, a, b), axis.weights) for axis, a, b in sides])

    def norm(self, values: Floats) -> float:
        return float(np.sqrt((self.weights * values * values).sum()))

    def values(self, engine: Engine, pool: Pool) -> Floats:
        """An engine's function at every point."""
        if not (isinstance(engine, Spectral) and self._separates(engine)):
            return _engines.predict(engine, self.points, pool)
        products = engine.basis.products
        parts = np.split(engine.coordinates(), np.cumsum([p.size for p in products])[:-1])
        values = np.zeros(len(self.points))
        for product, part in zip(products, parts, strict=True):
            values += _along_axes(self._matrices(product), part)
        return values

    def expansion(self, setup: Setup, choice: _engines.Choice, coefficients: Floats) -> Engine:
        """An engine that holds the sum of coefficient * K(point, .)."""
        engine = _engines.build(dataclasses.replace(setup, average=False, budget=None), choice)
        if isinstance(engine, Spectral) and self._separates(engine):
            parts = [
                _along_axes([matrix.T for matrix in self._matrices(product)], coefficients)
                for product in engine.basis.products
            ]
            engine.set_initial_coordinates(np.concatenate(parts))
        else:
            _engines.add_terms(engine, self.points, coefficients)
        return engine

    def _separates(self, engine: Spectral) -> bool:
        """Whether features and points are both tensor products, to be treated an axis at a time."""
        return len(self.axes) > 1 and all(
            factor.kind != "monomials" and factor.n_stored * len(axis.nodes) <= _MOST_MATRIX_ENTRIES
            for product in engine.basis.products
            for factor, axis in zip(product.factors, self.axes, strict=False)
        )

    def _matrices(self, product: Product) -> list[Floats]:
        return [f.matrix(axis.nodes) for f, axis in zip(product.factors, self.axes, strict=True)]


def _along_axes(matrices: list[Floats], tensor: Floats) -> Floats:
    """The Kronecker product of the matrices times a flattened tensor."""
    for matrix in matrices:
        # einsum and not BLAS, whose bits depend on its threads.
        tensor = np.einsum("ij,jk->ik", matrix, tensor.reshape(matrix.shape[1], -1)).T.ravel()
    return tensor
