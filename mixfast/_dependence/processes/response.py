"""Outputs that a user's function draws from the target's values, such as labels and counts."""

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats

# A response's draws may depend on how many it is asked for, so calls end at multiples of this.
STEPS_PER_CALL = 2**12


@dataclasses.dataclass(frozen=True)
class Response:
    """Checked calls of y = draw(values, rng)."""

    draw: Callable[[Floats, np.random.Generator], ArrayLike]

    def __call__(self, values: Floats, rng: np.random.Generator) -> Floats:
        # It gets a copy, since it may work in place.
        y = floats("the response's result", self.draw(values.copy(), rng))
        if y.shape != values.shape:
            raise ValueError(
                "a response must return a y for each value of the target: given shape "
                f"{values.shape}, it returned shape {y.shape}"
            )
        return y

    def identifying_values(self, values: Floats) -> Floats:
        """Draws from a fixed seed, for a checkpoint. They are refused unless it repeats them."""
        try:
            first, second = (self(values, np.random.default_rng(0)).copy() for _ in range(2))
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(
                f"the response failed on values of the target from {values.min():.4g} to "
                f"{values.max():.4g}: {type(error).__name__}: {error}"
            ) from error
        if not np.array_equal(first, second, equal_nan=True):
            raise ValueError(
                "the response gave different draws from one seed, so no run could be repeated or "
                "resumed. It must draw only from the rng that it is given"
            )
        return first
