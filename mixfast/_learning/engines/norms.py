"""The K-norm of a kernel expansion, also where its terms cancel or their squares underflow.

The reproducing property gives it cheaply. If that would lose too many digits, a pivoted Cholesky
factor of the Gram matrix is tried, and the result with the smaller estimated error is used.
"""

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.warnings import AccuracyWarning

_EPSILON = float(np.finfo(float).eps)
# Relative errors of a norm: one that needs no second method, and one that needs a warning.
_ACCURATE, _INACCURATE = 1e-9, 1e-6
_MOST_PIVOTS = 500
_MOST_FACTOR_ENTRIES = 2**25


class _NormEstimate(NamedTuple):
    """A norm and its absolute error, which comes first so that `min` picks the better one."""

    error: float
    norm: float


def unit_of(*arrays: Floats) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact."""
    largest = max(float(np.abs(each).max(initial=0)) for each in arrays)
    return math.ldexp(1, math.frexp(largest)[1])


def euclidean_norm(values: Floats) -> float:
    values = values.ravel()
    # Not BLAS, whose bits depend on its threads.
    if 1e-200 < (square := np.einsum("i,i", values, values)) < 1e200:
        return math.sqrt(square)
    unit = unit_of(values)
    return unit * math.sqrt(np.square(values / unit).sum())


def norm_of_expansion(
    space: Space, centres: Floats, coefficients: Floats, evaluate: Callable[[Floats], Floats]
) -> float:
    """The norm of f, the sum of coefficient * K(centre, .). `evaluate` gives f's values."""
    if coefficients.ndim > 1:
        values = evaluate(np.unique(centres, axis=0)).T
        return math.hypot(
            *(
                norm_of_expansion(space, centres, row, lambda _, own=own: own)  # type: ignore[misc]
                for row, own in zip(coefficients, values, strict=True)
            )
        )
    if not coefficients.any():
        return 0.0
    if space.is_unbounded:
        space = dataclasses.replace(space, c_k_squared=space.terms.diagonal(centres).max() or 1.0)
    unit = unit_of(coefficients)
    # Each value of f has a rounding error of about C_K times this.
    rounding = _EPSILON * math.sqrt(space.c_k_squared) * euclidean_norm(coefficients / unit)
    centres, places = np.unique(centres, axis=0, return_inverse=True)
    merged = np.asarray(np.bincount(places.ravel(), coefficients / unit), np.float64)
    values = evaluate(centres) / unit

    best = _by_reproducing(space, merged, values, rounding)
    if best.error > _ACCURATE * best.norm:
        best = min(best, _by_interpolating(space, centres, values, rounding))
    if best.error > max(_INACCURATE * best.norm, 1e3 * rounding):
        warnings.warn(
            f"the terms of this function nearly cancel, so its norm {unit * best.norm:.6g} may be "
            f"off by {unit * best.error:.1g}. Its predictions are not affected",
            AccuracyWarning,
            stacklevel=5,
        )
    return unit * best.norm


def _by_reproducing(
    space: Space, coefficients: Floats, values: Floats, rounding: float
) -> _NormEstimate:
    """The norm by <f, f> = sum of coefficient * f(centre). Cancellation costs twice its digits."""
    norm = math.sqrt(max((coefficients * values).sum(), 0))
    error_of_square = rounding * math.sqrt(space.c_k_squared) * euclidean_norm(coefficients)
    return _NormEstimate(math.hypot(norm, math.sqrt(error_of_square)) - norm, norm)


def _by_interpolating(
    space: Space, centres: Floats, values: Floats, rounding: float
) -> _NormEstimate:
    """The norm from f at a few centres that span the rest, found by a pivoted Cholesky factor.

    Terms cancel by many digits only if the kernel has a low rank, and then this is accurate.
    """
    most = min(len(centres), _MOST_PIVOTS, _MOST_FACTOR_ENTRIES // len(centres))
    factor, coordinates = np.zeros((most, len(centres))), np.zeros(most)
    residuals = space.terms.diagonal(centres)
    floor, least_pivot = 256 * _EPSILON * residuals.max(), space.c_k_squared
    for k in range(most):
        if residuals[pivot := residuals.argmax()] <= floor:
            break
        least_pivot, earlier = residuals[pivot], factor[:k, pivot]
        column = space.terms.gram(centres[pivot : pivot + 1], centres)[0]
        factor[k] = (column - np.einsum("k,kn", earlier, factor[:k])) / math.sqrt(least_pivot)
        coordinates[k] = (values[pivot] - (earlier * coordinates[:k]).sum()) / factor[k, pivot]
        residuals = residuals - factor[k] ** 2
    if residuals.max() > floor:
        return _NormEstimate(math.inf, math.nan)
    error = rounding * math.sqrt(space.c_k_squared / least_pivot)
    return _NormEstimate(error, euclidean_norm(coordinates))
