"""A problem as the rest of mixfast sees it: coordinates, a checked target, and integrals."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mixfast._chains.base import Coordinate
from mixfast._engines.space import Space
from mixfast._kernels.base import terms_of
from mixfast._lib.arrays import floats
from mixfast._lib.checks import LARGEST, Floats
from mixfast._problem.quadrature import Quadrature, quadrature_for
from mixfast.kernels import Kernel


@dataclasses.dataclass(frozen=True, eq=False)
class Regression:
    coordinates: tuple[Coordinate, ...]
    target: Callable[[Floats], ArrayLike]
    # Whether the target takes arrays of shape (n, d), and not (n,).
    takes_rows: bool
    noise: float
    bound: float | None

    @property
    def dim(self) -> int:
        return len(self.coordinates)

    @property
    def noise_variance(self) -> float:
        return self.noise**2 / 3

    @property
    def distinct_inputs(self) -> float:
        return math.prod(each.n_values for each in self.coordinates)

    @property
    def sample_cost(self) -> float:
        """Nominal nanoseconds to draw one input."""
        return sum(each.draw_cost for each in self.coordinates)

    def box(self) -> tuple[Floats, Floats]:
        """The supports. An infinite end is cut where a step passes it with probability 1e-16."""
        ends = np.array([2.0**-53, 1 - 2.0**-53])
        supports = np.array([each.support for each in self.coordinates])
        cuts = np.array([each.quantile(ends) for each in self.coordinates])
        low, high = np.clip(np.where(np.isfinite(supports), supports, cuts), -LARGEST, LARGEST).T
        # A chain with one value still needs a box around it.
        high = np.where(high > low, high, low + 1e-9 * (1 + np.abs(low)))
        return np.ascontiguousarray(low), np.ascontiguousarray(high)

    def target_at(self, points: Floats) -> Floats:
        """The checked target at (n, d) points."""
        # The target gets a copy, since it may work in place.
        x = points.copy() if self.takes_rows else points[:, 0].copy()
        values = floats("the target's result", self.target(x))
        if values.shape not in ((len(x),), (len(x), 1)):
            raise ValueError(
                f"target must return one value for each input: given shape {x.shape}, "
                f"it returned shape {values.shape}"
            )
        values = values.reshape(-1)
        limit = LARGEST if self.bound is None else self.bound * (1 + 1e-12)
        if not (values.min() >= -limit and values.max() <= limit):
            row = np.argmin(np.abs(values) <= limit)
            rule = "finite and within 1e100" if self.bound is None else f"within bound={self.bound}"
            raise ValueError(f"target is {values[row]} at x = {points[row]}, but must be {rule}")
        return values

    def quadrature(self, kernel: Kernel, lam: float) -> Quadrature:
        """Rules for the target and the functions of this kernel, fine enough to find f_lambda."""
        return quadrature_for(self.coordinates, self.target_at, self._space(kernel), lam)

    def _space(self, kernel: Kernel) -> Space:
        terms = terms_of(kernel)
        if terms.dim not in (None, self.dim):
            raise ValueError(
                f"the kernel has {terms.dim} length scales, but the problem has {self.dim} input "
                "coordinates"
            )
        return Space.on_box(terms, *self.box())
