"""The Hessian of the expected loss, from some samples, by the Nystroem method.

It is a matrix on the span of K(z, .) for some landmarks z, and one rate on the rest of the space.
A mode's rate is its eigenvalue: a step of size gamma removes gamma times that share of its error.
"""

import numpy as np

from mixfast._learning.intervals.record import Samples, some_of
from mixfast._learning.kernels.terms import Terms
from mixfast._lib.checks import Floats
from mixfast._numerics.low_rank import PartialCholesky

_CANDIDATES, _RANKS = 1024, (48, 96, 192, 384)
_TINY = 1e-300


class Hessian:
    """The mean of curvature K(x, .) K(x, .)^T over the samples, for each column of `curvatures`.

    It has enough landmarks to leave only a `negligible` rate outside, if a few hundred can.
    """

    def __init__(
        self, kernel: Terms, samples: Samples, curvatures: Floats, negligible: float
    ) -> None:
        from scipy.linalg import solve_triangular

        x, self._kernel = some_of(samples.x, _CANDIDATES), kernel
        factor = PartialCholesky(
            lambda i, j: kernel.gram(x[i], x[j]), kernel.diagonal(x), _RANKS[-1], 1e-10
        )
        for rank in _RANKS:
            rows, pivots = factor.grow_to(rank), factor.pivots[:rank]
            rest = self._rest(x, rows, pivots) if len(rows) == rank else 0
            self.rest_rates = rest * (1 - samples.discount) * curvatures.mean(axis=0)
            if self.rest_rates.max() <= negligible:
                break
        self.landmarks = x[pivots]
        self._whitening = solve_triangular(rows[:, pivots], np.eye(len(pivots)))
        features = self.features(samples.points)
        self.at_samples, right = features[: len(samples.x)], samples.for_loss(features)
        self._matrices = np.array([self.at_samples.T * c @ right for c in curvatures.T]) / len(
            right
        )

    def features(self, x: Floats) -> Floats:
        """An orthonormal basis of the span, in a row for each point."""
        return self.coordinates(self._kernel.gram(x, self.landmarks))

    def coordinates(self, values: Floats) -> Floats:
        """Those of functions' projections, given a row of each one's values at the landmarks."""
        return values @ self._whitening

    def solve(self, coordinates: Floats, lam: float) -> Floats:
        """Apply (H + lam)^-1 to some rows for each output."""
        shifted = self._matrices + lam * np.eye(len(self.landmarks))
        return np.linalg.solve(shifted, coordinates.swapaxes(1, 2)).swapaxes(1, 2)

    def slow_part(self, x: Floats, rate: float) -> Floats:
        """The squared norm of what K(x, .) has in modes slower than the rate, for each output."""
        features = self.features(x)
        slow = rate * self.solve(features[None], rate)
        return (slow**2 - features**2).sum(axis=2) + self._kernel.diagonal(x)

    def _rest(self, x: Floats, rows: Floats, pivots: np.ndarray) -> float:
        """The sum of squares of the kernel's eigenvalues outside the span, over their sum."""
        others = some_of(np.setdiff1d(np.arange(len(x)), pivots), 256)
        if len(others) < 2:
            return 0
        left = self._kernel.gram(x[others], x[others]) - rows[:, others].T @ rows[:, others]
        squares = 2 * np.square(np.triu(left, 1)).sum() / (len(left) - 1)
        return float(squares / max(np.trace(left), _TINY))
