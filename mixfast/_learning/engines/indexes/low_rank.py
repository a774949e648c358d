"""A low-rank factor of a kernel, by the pivoted Cholesky method.

With pivots Z and K(Z, Z) = L L', the features phi(x) = inv(L) K(Z, x) give the Nystroem
approximation phi(x) . phi(y). If K is positive semi-definite, so is the residual. Its entry at
(x, y) is then at most the geometric mean of those at (x, x) and (y, y).
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from mixfast._core import dense
from mixfast._learning.engines.indexes.base import Request
from mixfast._learning.features.feature_maps import kernel_error
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, real
from mixfast._storage.archive import require, require_array

# Below this `tol`, the rounding of a factor cannot be told from a wrong value.
LEAST_TOL = 1e-13
# A round of pivots takes those whose residuals are at least this share of the largest.
_PIVOT_SHARE = 0.1
# The least residual, over K(x, x), that can be told from rounding.
_ROUNDING = 5e-15


def gram_function(space: Space) -> Callable[[Floats, Floats], Floats]:
    """The kernel's Gram function. It lets a value pass C_K^2, since no input may ever meet it."""
    return space.compiled_kernel().matrix if space.terms.vectorised else space.terms.gram


def largest_rank(is_affordable: Callable[[int], bool], most: int) -> int:
    """About the largest rank up to `most` that is affordable, or 0."""
    while most and not is_affordable(most):
        most = most * 7 // 8
    return most


@dataclasses.dataclass(frozen=True, eq=False)
class Factor:
    """The pivots and L. Errors in K are measured in units of `size`, the largest K(x, x)."""

    gram: Callable[[Floats, Floats], Floats]
    pivots: Floats
    lower: Floats
    size: float

    @classmethod
    def fitted(cls, request: Request, candidates: Floats, most_rank: int) -> Self | None:
        """A factor that reproduces K on the candidates, unless it seems to need too large a rank.

        Pivots are taken in rounds, so that a round is a few calls of the kernel and one product.
        """
        gram, residuals = gram_function(request.space), request.space.terms.diagonal(candidates)
        size = min(float(residuals.max()), request.space.c_k_squared)
        if request.tol < LEAST_TOL or not size > 1e-100:
            return None
        goal = max(kernel_error(request.tol) / 3, _ROUNDING) * size
        features, order = np.empty((most_rank, len(candidates))), np.empty(0, np.intp)
        history: list[tuple[int, float]] = []
        # Residuals below 0 show the level of the rounding, or a kernel that is not definite.
        while (largest := residuals.max()) > max(goal, -2 * residuals.min()):
            request.pool.check_running()
            history.append((rank := len(order), math.log(largest / goal)))
            if rank == most_rank or _is_hopeless(history, most_rank):
                return None
            tried = _largest_in_classes(residuals, min(max(rank // 2, 32), 160))
            block, known = gram(candidates[tried], candidates[tried]), features[:rank, tried]
            dense.add_product(block := np.array(block, order="C"), known.T, known, -1)
            lower, best = dense.cholesky(block, 0, max(goal / 2, _PIVOT_SHARE * largest))
            if not len(best := best[: most_rank - rank]):
                break
            new = features[rank : rank + len(best)]
            new[:] = gram(candidates[tried[best]], candidates)
            dense.add_product(new, known[:, best].T, features[:rank], -1)
            dense.solve_lower(lower := lower[: len(best), : len(best)], new)
            new[:, tried[best]] = lower.T
            residuals = residuals - np.einsum("kn,kn->n", new, new)
            order = np.append(order, tried[best])
        if not len(order) or np.abs(residuals).max() > request.tol * size / 2:
            return None
        return cls(gram, candidates[order], np.tril(features[: len(order), order].T).copy(), size)

    @classmethod
    def from_record(cls, space: Space, record: dict[str, Any]) -> Self:
        pivots, lower = record["pivots"], record["lower"]
        require_array(pivots, "pivots", (None, space.dim))
        require_array(lower, "lower", (len(pivots),) * 2)
        require(((pivots >= space.low) & (pivots <= space.high)).all(), "pivots inside the domain")
        require(len(pivots) > 0 and (lower.diagonal() > 0).all(), "a Cholesky factor")
        size = real("size", record["size"], 0, space.c_k_squared)
        return cls(gram_function(space), np.array(pivots, order="C"), lower.copy(), size)

    def record(self) -> dict[str, Any]:
        return {"pivots": self.pivots, "lower": self.lower, "size": self.size}

    @property
    def rank(self) -> int:
        return len(self.pivots)

    def features(self, values: Floats) -> Floats:
        """phi(x) in a column for each column K(Z, x) of `values`."""
        dense.solve_lower(self.lower, columns := np.array(values, order="C"))
        return columns

    def interpolant(self, values: Floats) -> Floats:
        """The coefficients on the pivots of the function that has these values there."""
        return dense.solve_factored(self.lower, np.arange(self.rank), np.ascontiguousarray(values))


def _largest_in_classes(residuals: Floats, n_classes: int) -> Any:
    """The place of the largest residual among those with each remainder modulo `n_classes`."""
    n_classes = min(n_classes, len(residuals))
    padded = np.append(residuals, np.full(-len(residuals) % n_classes, -np.inf))
    return padded.reshape(-1, n_classes).argmax(axis=0) * n_classes + np.arange(n_classes)


def _is_hopeless(history: list[tuple[int, float]], most_rank: int) -> bool:
    """Whether the residual, at its latest rate of decay, would meet the goal far too late.

    The history has ranks, and the logarithm of the residual over the goal at each.
    """
    rank, left = history[-1]
    if rank < max(most_rank / 8, 32):
        return False
    earlier, before = next(each for each in reversed(history) if 2 * each[0] <= rank)
    # The decay is slow until the pivots cover the inputs, so an early guess must be lenient.
    slack = 3 if left > 0.8 * history[0][1] else 1
    return (rank - earlier) * left > (before - left) * slack * (most_rank - rank)
