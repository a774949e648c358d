"""Checks of users' numbers, functions and subclasses, and of optional dependencies.

Each error names the argument and what would do. `arrays` has the checks of arrays.
"""

import contextlib
import copy
import functools
import importlib.util
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.text import briefly

Floats: TypeAlias = NDArray[np.float64]

# The largest input or output. Squares, and coefficients made from them, then stay finite.
LARGEST = 1e100
# The size of a batch in `require_pointwise`, and the most batches that it tries.
_BATCH, _MOST_BATCHES = 32, 64
# Single precision rounds differently in batches of different sizes.
_BATCH_TOLERANCE = 1e-4


def real(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    open_low: bool = False,
    open_high: bool = False,
) -> float:
    """`value` as a finite float between `low` and `high`."""
    number = float(_checked_number(name, value, "a number"))
    above = number > low if open_low else number >= low
    below = number < high if open_high else number <= high
    if not (math.isfinite(number) and above and below):
        left = "(" if open_low or low == -math.inf else "["
        right = ")" if open_high or high == math.inf else "]"
        raise ValueError(
            f"{name} must be a finite number in {left}{low:g}, {high:g}{right}, not {number!r}"
        )
    return number


def count(name: str, value: Any, low: int = 0, high: int = 2**62) -> int:
    """`value` as an int between `low` and `high`. Whole floats such as 1e6 will do."""
    value = _checked_number(name, value, "a whole number")
    is_integral = isinstance(value, (int, numbers.Integral))
    if not is_integral and not float(value).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}")
    number = int(value if is_integral else float(value))
    if number < low:
        raise ValueError(f"{name} must be at least {low}, not {number}")
    if number > high:
        raise ValueError(f"{name} must be at most {high:,}, not {number:,}")
    return number


def _checked_number(name: str, value: Any, kind: str) -> Any:
    # The test for an abstract class is slow, so the usual types come first.
    if isinstance(value, float) or type(value) is int:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, bool | np.timedelta64) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be {kind}, not {briefly(value)}")
    return value


def checked_delta(delta: float) -> float:
    """`delta`, the probability that a bound may fail, as a float in (0, 1)."""
    return real("delta", delta, 0, 1, open_low=True, open_high=True)


@contextlib.contextmanager
def prefixed_errors(prefix: str) -> Iterator[None]:
    """Put `prefix` before the message of a check that fails, to say which of several it was."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if not prefix:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{prefix}{error}") from error


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Raise an ImportError that names the extra to install, if `module` is missing."""
    if importlib.util.find_spec(module) is None:
        raise ImportError(
            f"{purpose} needs {module}, which comes with mixfast's '{extra}' extra. "
            f'In the mixfast repository, run: pip install ".[{extra}]"'
        )


def require_not_overridden(instance: object, methods: Iterable[str], way_out: str) -> None:
    """Refuse a user's subclass that overrides one of `methods`, which mixfast will not call."""
    base = next(kind for kind in type(instance).__mro__ if kind.__module__.startswith("mixfast."))
    for name in methods:
        if getattr(getattr(instance, name), "__func__", None) is not getattr(base, name):
            raise TypeError(
                f"this {type(instance).__name__} overrides {base.__name__}.{name}, but mixfast "
                f"does not call {name} here, so the override would be ignored. {way_out}"
            )


def with_float_results(function: Any) -> Any:
    """`function`, set to return floats if it comes from `np.vectorize`.

    That would cast all results to the type of the first, which may be the int 0.
    """
    if isinstance(function, np.vectorize) and function.otypes is None and not function.signature:
        function = copy.copy(function)
        function.otypes = "d"
    return function


def require_pointwise(
    name: str, evaluate: Callable[[Floats], Floats], points: Floats, values: Floats
) -> None:
    """Refuse unless `evaluate` gives the same `values` to the rows of `points` in other batches."""
    if values.ndim > 1:
        for j, column in enumerate(values.T):
            own = functools.partial(lambda j, x: evaluate(x)[:, j], j)
            require_pointwise(f"output {j} of {name}", own, points, column)
        return
    n, is_finite = len(points), np.isfinite(values)
    # Many functions take their type from the first input, so unlike ones are put first in turn.
    firsts = {int(k) for each in (values, points[:, 0]) for k in (each.argmin(), each.argmax())}
    # A function with few distinct values may have had its fractions cut off: try more batches.
    if len(np.unique(values[:: 1 + n // 256])) <= min(n, 256) / 4:
        firsts |= set(range(0, n, 1 + n // _MOST_BATCHES))
    step = 2 + n // _BATCH
    batches = [np.append(k, np.arange(k % step, n, step)[::-1]) for k in sorted(firsts)]
    allowed = _BATCH_TOLERANCE * (np.abs(values) + np.abs(values[is_finite]).sum() / n) + 1e-12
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
