"""The check that a user's function gives an input the same value in any batch."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from mixfast._lib.checks import Floats

# A function with few distinct values may have had its fractions cut off, and gets more batches.
_BATCH, _MOST_BATCHES = 32, 64
# Single precision rounds differently in batches of different sizes.
_TOLERANCE = 1e-4


def with_float_results(function: Any) -> Any:
    """`np.vectorize` would cast all results to the type of the first, which may be the int 0."""
    if isinstance(function, np.vectorize) and function.otypes is None and not function.signature:
        function = copy.copy(function)
        function.otypes = "d"
    return function


def require_pointwise(
    name: str, evaluate: Callable[[Floats], Floats], points: Floats, values: Floats
) -> None:
    """Refuse unless `evaluate` gives the same `values` to the rows of `points` in other batches."""
    n, is_finite = len(points), np.isfinite(values)
    # Many functions take their type from the first input, so unlike ones are put first in turn.
    firsts = {int(k) for each in (values, points[:, 0]) for k in (each.argmin(), each.argmax())}
    if len(np.unique(values[:: 1 + n // 256])) <= min(n, 256) / 4:
        firsts |= set(range(0, n, 1 + n // _MOST_BATCHES))
    step = 2 + n // _BATCH
    batches = [np.append(k, np.arange(k % step, n, step)[::-1]) for k in sorted(firsts)]
    allowed = _TOLERANCE * (np.abs(values) + np.abs(values[is_finite]).sum() / n) + 1e-12
    for rows in batches:
        try:
            again = evaluate(points[rows])
        except (TypeError, ValueError, IndexError):
            continue  # A batch that it cannot take gives no wrong value.
        with np.errstate(invalid="ignore"):
            differs = is_finite[rows] & ~(np.abs(again - values[rows]) <= allowed[rows])
        if differs.any():
            row = rows[k := np.argmax(differs)]
            raise ValueError(
                f"{name} is {values[row]:.6g} at x = {points[row]} in one batch, and "
                f"{again[k]:.6g} in another. Each value must depend on its own input alone, "
                "with no random draws. With np.vectorize or np.apply_along_axis, return 0.0 for 0"
            )
