"""Calling a user's function of the inputs, with checks."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mixfast._core.arrays import all_within
from mixfast._lib.arrays import floats
from mixfast._lib.checks import LARGEST, Floats


@dataclasses.dataclass(frozen=True)
class InputFunction:
    """It maps n inputs to n values. `name` is what messages call it."""

    function: Callable[[Floats], ArrayLike]
    name: str
    # Whether it takes arrays of shape (n, d), and not (n,).
    takes_rows: bool
    bound: float | None = None

    def any_values(self, points: Floats) -> Floats:
        """At (n, d) points. Only their number is checked."""
        # The function gets a copy, since it may work in place.
        x = points.copy() if self.takes_rows else points[:, 0].copy()
        values = floats(f"the {self.name}'s result", self.function(x))
        if values.shape not in ((len(x),), (len(x), 1)):
            raise ValueError(
                f"{self.name} must return one value for each input: given shape {x.shape}, "
                f"it returned shape {values.shape}"
            )
        return values.reshape(-1)

    def __call__(self, points: Floats) -> Floats:
        values = self.any_values(points)
        limit = LARGEST if self.bound is None else self.bound * (1 + 1e-12)
        if not all_within(values, limit):
            row = np.argmin(np.abs(values) <= limit)
            rule = "finite and within 1e100" if self.bound is None else f"within bound={self.bound}"
            raise ValueError(
                f"{self.name} is {values[row]} at x = {points[row]}, but must be {rule}"
            )
        return values
