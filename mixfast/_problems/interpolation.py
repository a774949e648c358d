"""Norms on held-out points, from a function's values at a few of them.

A partial Cholesky factor of the kernel's matrix picks some points. Where it leaves little of the
trace, a learnt function is close to its kernel interpolant at those. The interpolant's mean square
on each batch of the points is a quadratic form in its coordinates, which is tabulated once. Further
points estimate the interpolant's error, so that the caller can go back to all the points.
"""

import math
from typing import NamedTuple

import numpy as np

from mixfast._core.dense import distances, dots, gram, product, solve_lower
from mixfast._learning.engines.base import Expansion
from mixfast._learning.kernels.terms import Terms
from mixfast._lib.checks import Floats
from mixfast._numerics.low_rank import PartialCholesky
from mixfast._numerics.quadrature import Cloud, unit_of
from mixfast._problems.nystrom import LowRank, operator_factor

# Ranks, each with the largest share of the trace that it may leave on N_TRIED of the points.
STAGES, N_TRIED = ((64, 2e-2), (256, 1e-9)), 1024
N_CHECKS = 48
# An interpolant stands for a function if it is within this share of the distance that is measured.
# That distance then changes by far less, and its standard error is thousands of times more.
TOLERANCE = 1e-6
# A mean square that is this small beside its terms would be left with too few digits.
LEAST_SHARE = 1e-8


class Interpolants(NamedTuple):
    """Some functions' interpolants, by rows."""

    # In an orthonormal basis of the kernel's space.
    coordinates: Floats
    # An estimate of each one's distance from its function, in L2.
    errors: Floats


class Interpolation:
    """Kernel interpolation on a cloud, which consists of `n_batches` consecutive batches."""

    def __init__(self, factor: PartialCholesky, cloud: Cloud, n_batches: int) -> None:
        rows, n = factor.rows, len(cloud.points)
        grams = np.array([gram(part) for part in np.split(rows, n_batches, axis=1)])
        self.kernel_matrix = LowRank(rows, grams.sum(axis=0))
        self.batch_grams, self.remaining = grams, float(factor.remaining.sum())

        # Where the factor leaves more of the diagonal, errors are larger, so checks are likelier.
        shares = np.cumsum(odds := factor.remaining + 1e-14 * factor.diagonal.mean())
        checks = np.searchsorted(shares, (np.arange(N_CHECKS) + 0.5) / N_CHECKS * shares[-1])
        self._chosen = np.append(factor.pivots, checks)
        self.points = cloud.points[self._chosen]
        inverse = np.eye(len(rows)) / np.sqrt(n)
        solve_lower(rows[:, factor.pivots].T, inverse)
        left, right = np.tril_indices(len(rows))
        pairs = (grams[:, left, right] * np.where(left == right, 1, 2)).T.copy()
        self.tables = _Tables(
            inverse.T.copy(),
            np.sqrt(n) * rows[:, checks],
            shares[-1] / (odds[checks] * n * N_CHECKS),
            np.sqrt(self.kernel_matrix.gram.diagonal())[:, None],
            left,
            right,
            pairs,
        )

    @classmethod
    def of(cls, terms: Terms, cloud: Cloud, n_batches: int) -> "Interpolation | None":
        """The interpolation, if the kernel has a low enough rank on these points."""
        few, most = Cloud(cloud.points[:: max(1, len(cloud.points) // N_TRIED)]), STAGES[-1][0]
        trial = operator_factor(terms, few.points, few.weights, most)
        for rank, share in STAGES:
            trial.grow_to(rank)
            if not trial.remaining.sum() < share * trial.diagonal.sum():
                return None
        factor = operator_factor(terms, cloud.points, cloud.weights, most)
        factor.grow_to(most)
        return cls(factor, cloud, n_batches)

    def inner_products(self, values: Floats) -> Floats:
        """Each batch's part of the mean of these values times each feature: (batches, rank)."""
        n_batches = len(self.batch_grams)
        features = np.split(self.kernel_matrix.rows, n_batches, axis=1)
        parts = np.split(values / np.sqrt(len(values)), n_batches)
        return np.array([dots(*each) for each in zip(features, parts, strict=True)])

    def at_pivots(self, other: Expansion, on_cloud: Floats) -> "Projected":
        """The projection of a sum of kernels at every k-th point of the cloud, given its values."""
        rows, values = self.kernel_matrix.rows, on_cloud[self._chosen]
        spread = np.zeros(len(on_cloud))
        spread[:: len(spread) // len(other.values)] = other.coefficients
        coordinates = dots(rows, spread) * math.sqrt(len(spread))
        coefficients = dots(self.tables.to_coordinates, coordinates)
        expansion = Expansion(Cloud(self.points[: len(rows)]), coefficients, values[: len(rows)])
        gain = len(other.values) * other.grid.norm(other.coefficients)
        return Projected(expansion, gain, self.tables.interpolants(values[None]).errors[0])


class Projected(NamedTuple):
    """A sum of kernels at the pivots, in place of one at many points.

    If a function's interpolant is off by e in L2, its squared distances from the two differ in the
    K-norm by at most `gain` (2 e + `error`).
    """

    expansion: Expansion
    gain: float
    error: float


class _Tables(NamedTuple):
    """What measuring needs of an `Interpolation`. It is far smaller than the factor."""

    # From the values at the pivots to the coordinates, and from those to the values at the checks.
    to_coordinates: Floats
    at_checks: Floats
    check_weights: Floats
    feature_norms: Floats
    # The pairs of coordinates, and what each pair's product adds to each batch's sum of squares.
    left: np.ndarray
    right: np.ndarray
    by_pair: Floats

    def interpolants(self, values: Floats) -> Interpolants:
        """The interpolants of functions, given a row of each one's values at the `points`."""
        coordinates = product(values[:, :-N_CHECKS], self.to_coordinates)
        missed = values[:, -N_CHECKS:] - product(coordinates, self.at_checks)
        errors = distances(missed, np.zeros((1, N_CHECKS)), self.check_weights)
        return Interpolants(coordinates, errors[0, :, 0])


class InterpolatedFunctions:
    """Some fixed functions on the cloud, from which to measure distances."""

    def __init__(self, interpolation: Interpolation, values: Floats) -> None:
        self.points, self.tables = interpolation.points, interpolation.tables
        self.unit = unit_of(values)
        values, n_batches = values / self.unit, len(interpolation.batch_grams)
        self._linear = np.hstack([-2 * interpolation.inner_products(each).T for each in values])
        squares = np.square(values).reshape(len(values), n_batches, -1)
        self._constant = squares.sum(axis=2) / values.shape[1]
        self._norms = np.sqrt(self._constant.sum(axis=1))
        self.cost = 3.0 * len(self.tables.left)

    def squared_distances(self, coordinates: Floats) -> Floats:
        """Each batch's part of the squared distances, in `unit`s: (rows, functions, batches).

        They are NaN where too much would be lost to rounding.
        """
        tables, w = self.tables, coordinates / self.unit
        squares = product(w, self._linear).reshape(len(w), *self._constant.shape) + self._constant
        pairs = w.take(tables.left, axis=1) * w.take(tables.right, axis=1)
        squares += product(pairs, tables.by_pair)[:, None]
        sizes = product(np.abs(w), tables.feature_norms) + self._norms
        squares[~(squares.sum(axis=2) > LEAST_SHARE * sizes**2 + 1e-280)] = np.nan
        return squares
