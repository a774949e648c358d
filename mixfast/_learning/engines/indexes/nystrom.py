"""A Nystroem index, for a kernel of low rank on inputs of any dimension.

A function is held as its interpolant on the pivots Z of a factor. So a value needs only K(x, Z),
and a batch of terms two triangular solves. A point is served if the factor reproduces K between it
and the points of its batch, itself included. Freivalds' test settles that for a whole batch, by
multiplying the residual by one random vector.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from mixfast._core import dense
from mixfast._core.learning.rows import PivotStore
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines.base import pair_cost, require_weights
from mixfast._learning.engines.indexes.base import Index, Request
from mixfast._learning.engines.indexes.low_rank import Factor, largest_rank
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats

MOST_RANK = 2560
_CANDIDATES_PER_PIVOT = 4
# Up to this dimension, pivots are first sought in a whole box.
_MOST_BOX_DIMENSIONS = 3
# The latest centres are kept out of the fit, and this share of them must be served.
_FRESH, _LEAST_SERVED = 256, 0.98
_BATCH = 64
# Solving for a whole batch is so many times faster than for each of its points.
_BATCH_SOLVE_GAIN = 8
# Random signs, of unequal sizes so that two equal points cannot cancel.
_PROBE = np.random.default_rng(0).permutation(np.linspace(0.75, 1.25, 256) * np.tile([1, -1], 128))


@dataclasses.dataclass(frozen=True, eq=False)
class Nystrom(Index):
    """A factor, whose pivots are the centres of all functions."""

    name = "nystrom"

    space: Space
    tol: float
    factor: Factor

    @classmethod
    def fitted(cls, request: Request) -> Self | None:
        space, n_fresh = request.space, min(_FRESH, len(request.centres) // 4)

        def is_affordable(rank: int) -> bool:
            pairs = (_n_candidates(rank) + n_fresh) * (rank + _BATCH)
            set_up = 1e6 + pairs * (pair_cost(space) + 0.04 * rank)
            return set_up <= request.most_set_up and _cost(space, rank) <= request.most_step_cost

        if not (n_fresh and (most_rank := largest_rank(is_affordable, MOST_RANK))):
            return None
        for candidates in _candidate_sets(space, request.centres[:-n_fresh], most_rank):
            if factor := Factor.fitted(request, candidates, min(most_rank, len(candidates))):
                index, fresh = cls(space, request.tol, factor), request.centres[-n_fresh:]
                if index.serves(fresh, factor.gram(fresh, factor.pivots)).mean() >= _LEAST_SERVED:
                    return index
        return None

    @classmethod
    def from_record(cls, space: Space, tol: float, record: dict[str, Any]) -> Self:
        return cls(space, tol, Factor.from_record(space, record))

    def record(self) -> dict[str, Any]:
        return self.factor.record()

    @property
    def step_cost(self) -> float:
        return _cost(self.space, self.factor.rank)

    def new_store(self, scaling: Scaling) -> PivotStore:
        return _Store(self, scaling)

    def check_state(self, state: dict[str, Any], n_functions: int) -> None:
        require_weights(state, n_functions, self.factor.rank)

    def serves(self, x: Floats, rows: Floats) -> Any:
        """Whether each point is served, given K(x, Z)."""
        size = int(np.clip(self.factor.rank // 2, _BATCH, len(_PROBE)))
        parts = (slice(start, start + size) for start in range(0, len(x), size))
        return np.concatenate([self._serves_batch(x[part], rows[part]) for part in parts])

    def _serves_batch(self, x: Floats, rows: Floats) -> Any:
        factor, probe, allowed = self.factor, _PROBE[: len(x)], self.tol * self.factor.size
        gram = np.array(factor.gram(x, x), order="C")

        def reproduced(at_pivots: Floats) -> Floats:
            return dense.dots(rows, factor.interpolant(at_pivots))

        test = dense.dots(gram, probe) - reproduced(dense.product(probe[None], rows)[0])
        # The point that fails worst gets its row of the residual, and is taken out of the test.
        residual, is_left = np.zeros_like(gram), np.ones(len(x), bool)
        while not abs(test[worst := np.abs(test).argmax()]) < allowed / 2:
            if (~is_left).sum() > len(x) // _BATCH_SOLVE_GAIN:
                features, residual = factor.features(rows.T), gram
                dense.add_product(residual, features.T, features, -1)
                break
            residual[worst], is_left[worst] = gram[:, worst] - reproduced(rows[worst]), False
            test = np.where(is_left, test - probe[worst] * residual[worst], 0)
        if is_left.all():
            return is_left
        is_served = np.abs(residual.diagonal()) <= allowed
        # Between such points, only a kernel that is not definite can have a larger residual.
        is_wrong = (np.abs(residual) > 2 * allowed) & is_served & is_served[:, None]
        return is_served & ~is_wrong.any(axis=0) & ~is_wrong.any(axis=1)


class _Store(PivotStore):
    def __init__(self, index: Nystrom, scaling: Scaling) -> None:
        # A pivot need not be an input, so values there may pass C_K^2.
        kernel = dataclasses.replace(index.space, c_k_squared=1e300).compiled_kernel()
        factor, allowed = index.factor, index.tol * index.factor.size
        super().__init__(scaling, index.step_cost, kernel, factor.pivots, factor.lower, allowed)
        self._index, self._latest = index, (b"", np.empty(0))

    def rows(self, x: Floats) -> Floats:
        rows = self._values_at_pivots(x)
        is_served = self._index.serves(x, rows)
        return rows if is_served.all() else np.where(is_served[:, None], rows, np.nan)

    def weights_of(self, centres: Floats, coefficients: Floats) -> Floats:
        values = dense.product(coefficients, self._values_at_pivots(centres))
        return np.array([self._index.factor.interpolant(each) for each in values])

    def _values_at_pivots(self, x: Floats) -> Floats:
        """K(x, Z). The latest is kept, since terms are added where values have just been found."""
        factor, (key, rows) = self._index.factor, self._latest
        if key != x.tobytes():
            rows = np.ascontiguousarray(factor.gram(x, factor.pivots))
            self._latest = x.tobytes(), rows
        return rows


def _cost(space: Space, rank: int) -> float:
    return 800 + (rank + _BATCH) * (pair_cost(space) + 1) + 0.5 * rank * rank / _BATCH


def _n_candidates(most_rank: int) -> int:
    return max(512, _CANDIDATES_PER_PIVOT * most_rank)


def _candidate_sets(space: Space, centres: Floats, most_rank: int) -> Iterator[Floats]:
    """Sets of points to choose pivots from, those that would serve more inputs first."""
    rng, n = np.random.default_rng(0), _n_candidates(most_rank)
    some = centres[rng.permutation(len(centres))[:n]]
    low, high = centres.min(axis=0), centres.max(axis=0)
    boxes = [(space.low, space.high)] if space.has_domain else []
    if not boxes or (high - low < 0.9 * (space.high - space.low)).any():
        boxes.append((low, high))
    for low, high in boxes if space.dim <= _MOST_BOX_DIMENSIONS else []:
        # Pivots crowd towards the faces and the corners, as Chebyshev's nodes do.
        shares = (0.5 - 0.55 * np.cos(rng.uniform(0, np.pi, (n - n // 4, space.dim)))).clip(0, 1)
        yield np.vstack([(low + shares * (high - low)).clip(low, high), some[: n // 4]])
    yield some
