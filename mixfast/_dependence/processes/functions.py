"""Checked calls of a user's function of the inputs: a target, a noise scale or a g.

Such a function gets its inputs in batches of any size, so each value must depend on its own input
alone. `x - x.mean()` does not, and neither does a `np.vectorize` that takes its type from the first
result. Either would give wrong results silently, so the first batches are evaluated again in parts.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mixfast._core.arrays import all_within
from mixfast._lib.arrays import floats
from mixfast._lib.checks import LARGEST, Floats, require_pointwise, with_float_results

# Once a batch of this many inputs has passed the check, larger ones are trusted.
_MAX_CHECKED_BATCH = 2**9


@dataclasses.dataclass(frozen=True)
class InputFunction:
    """A user's map from n inputs to n values or rows of them. Messages call it `name`."""

    function: Callable[[Floats], ArrayLike]
    name: str
    # Whether it takes arrays of shape (n, d), and not (n,).
    takes_rows: bool
    bound: float | None = None
    # The shape of the result for one input: () or (k,).
    shape: tuple[int, ...] = ()
    # For each dtype of result, the size up to which batches are trusted: twice the last checked.
    _checked_sizes: dict[object, int] = dataclasses.field(
        default_factory=dict, init=False, compare=False
    )

    def any_values(self, points: Floats) -> Floats:
        """The values at points of shape (n, d), with only their number checked."""
        return self._values_in(self._result(points), points)

    def pointwise_values(self, points: Floats) -> Floats:
        """The values, refused if they depend on the batch. They need not be finite."""
        result = self._result(points)
        values, kind = self._values_in(result, points), getattr(result, "dtype", None)
        is_new = self._checked_sizes.get(kind, 1) < min(len(points), _MAX_CHECKED_BATCH)
        if is_new and not self._is_built_in:
            values = values.copy()  # The function may use its array again.
            require_pointwise(f"the {self.name}", self.any_values, points, values)
            self._checked_sizes[kind] = 2 * len(points)
        return values

    def __call__(self, points: Floats) -> Floats:
        """The values, refused if they depend on the batch, are not finite, or exceed `bound`."""
        values = self.pointwise_values(points)
        self.require_within_limit(points, values)
        return values

    @property
    def limit(self) -> float:
        return LARGEST if self.bound is None else self.bound * (1 + 1e-12)

    def require_within_limit(self, points: Floats, values: Floats) -> None:
        if not all_within(values.ravel(), self.limit):
            row = np.argwhere(~(np.abs(values) <= self.limit))[0, 0]
            rule = "finite and within 1e100" if self.bound is None else f"within bound={self.bound}"
            raise ValueError(
                f"{self.name} is {values[row]} at x = {points[row]}, but must be {rule}"
            )

    def with_shape_at(self, points: Floats) -> "InputFunction":
        """The function with the `shape` that it has at these points. One column counts as none."""
        with np.errstate(all="ignore"):
            shape = np.shape(self._result(points))
        has_rows = len(shape) == 2 and shape[0] == len(points) and shape[1] > 1
        return dataclasses.replace(self, shape=shape[1:]) if has_rows else self

    def shapes_for(self, n: int) -> list[tuple[int, ...]]:
        """The shapes that its result for n inputs may have."""
        return [(n, *self.shape)] if self.shape else [(n,), (n, 1)]

    def output(self, k: int) -> "InputFunction":
        """Column k of a function that gives rows."""
        column = functools.partial(self._column, k)
        return InputFunction(column, f"{self.name}'s output {k}", True, self.bound)

    def _column(self, k: int, points: Floats) -> Floats:
        return self.any_values(points)[:, k].copy()

    def calls_per_point(self, points: Floats) -> float:
        """The number of Python calls that one more point takes: 0 for a vectorised function.

        This tells whether a function is slow. A timing would too, but would vary from run to run,
        and so would the results that depend on it.
        """
        # A profiler that is running could not be put back after the count.
        if sys.getprofile() is not None:
            return 0.0
        self._result(points)  # A first call may import or compile.
        for_half, for_all = self._count_calls(points[::2]), self._count_calls(points)
        return (for_all - for_half) / (len(points) // 2)

    def _count_calls(self, points: Floats) -> int:
        events: list[str] = []
        sys.setprofile(lambda _frame, event, _arg: events.append(event))
        try:
            self._result(points)
        finally:
            sys.setprofile(None)
        return events.count("call") + events.count("c_call")

    @functools.cached_property
    def _callable(self) -> Callable[[Floats], ArrayLike]:
        return with_float_results(self.function)

    @functools.cached_property
    def _is_built_in(self) -> bool:
        return getattr(self.function, "__globals__", {}).get("__name__") == "mixfast.targets"

    def _result(self, points: Floats) -> ArrayLike:
        x = points if self.takes_rows else points[:, 0]
        # A user's function gets a copy, since it may work in place.
        return self._callable(x if self._is_built_in else x.copy())

    def _values_in(self, result: ArrayLike, points: Floats) -> Floats:
        values, n = floats(f"the {self.name}'s result", result), len(points)
        if values.shape not in self.shapes_for(n):
            wanted = f"a row of {self.shape[0]} values" if self.shape else "one value"
            raise ValueError(
                f"{self.name} must return {wanted} for each input: given shape "
                f"{points.shape if self.takes_rows else (n,)}, it returned shape {values.shape}"
            )
        return values.reshape(n, *self.shape)
