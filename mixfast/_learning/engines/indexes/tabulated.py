"""A tabulated factor, for a smooth kernel on an interval. A step never calls the kernel.

The features of a low-rank factor are interpolated at Chebyshev nodes on equal panels. Later
features are smaller and need fewer digits, so each strip of them has its own degree.

The store keeps no terms, so what it has learnt with a wrong kernel cannot be put right. Hence the
fit compares the table with the kernel at closely spaced points of the whole interval, and a check
that fails later is an error.
"""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev

from mixfast._core import dense
from mixfast._core.learning.repeats import crowded_inputs
from mixfast._core.learning.rows import STRIP, FeatureTable, TableStore
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines.base import pair_cost, require_weights
from mixfast._learning.engines.indexes.base import Index, Request
from mixfast._learning.engines.indexes.low_rank import (
    LEAST_TOL,
    Factor,
    gram_function,
    largest_rank,
)
from mixfast._learning.features.feature_maps import kernel_error
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, count
from mixfast._lib.threads import Pool
from mixfast._storage.archive import require, require_array

MOST_RANK, MOST_PANELS = 768, 512
# A user's kernel is compared at so many points. A built-in one has no hidden detail.
SCANNED, _SCANNED_IF_BUILT_IN = 2**14, 2**10
# The nodes of a panel, and the degree that panels are made narrow enough for.
_NODES, _DEGREE = 16, 10
# The strips, over all panels, that stay in a core's cache.
_STRIPS_IN_CACHE = 512
_ANGLES = np.pi * (np.arange(_NODES, 0, -1) - 0.5) / _NODES
# The least error, over K(x, x), for which a Chebyshev coefficient can be told from rounding.
_ROUNDING = 4e-15
# Points in one call of the kernel. Only the diagonal is sure to show a fault, so calls are small.
_GROUP = 32
# An error in one value of K, over `tol`, that stops a run. The fit allows a twentieth of this.
_FAULT = 10
# The inputs of a call at which a new table is checked.
_FORESEEN = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Tabulated(Index):
    """A factor, and the table of its features."""

    name = "tabulated"
    takes_steps = True

    space: Space
    tol: float
    factor: Factor
    table: FeatureTable

    @staticmethod
    def may_fit(space: Space, n_centres: int, most_set_up: float, rank: int = 1) -> bool:
        """Whether the space is an interval, and the set-up is affordable at this rank."""
        if space.dim > 1 or not space.has_domain:
            return False
        n_values = (_n_scanned(space) + n_centres) * _GROUP + 30 * rank * rank
        return 2e6 + n_values * (pair_cost(space) + 0.07 * rank) <= most_set_up

    @classmethod
    def fitted(cls, request: Request) -> Self | None:
        space = request.space
        if request.tol < LEAST_TOL:
            return None

        def is_affordable(rank: int) -> bool:
            is_fast = _cost(rank) <= request.most_step_cost
            return is_fast and cls.may_fit(space, len(request.centres), request.most_set_up, rank)

        most_rank = largest_rank(is_affordable, MOST_RANK)
        if not (most_rank and (n_panels := _panels_needed(space, request.tol))):
            return None
        # A prime number of them, so that no period of the kernel divides their spacing.
        shares = (1 - np.cos(np.linspace(0, np.pi, 1021 if n_panels <= 64 else 3067))) / 2
        factor = Factor.fitted(request, _points(space, shares), most_rank)
        if not (factor and (table := _tabulate(request, factor, n_panels))):
            return None
        index = cls(space, request.tol, factor, table)
        # In an order that spreads each group over the interval, and changes its distances.
        scan = np.random.default_rng(0).permutation(np.linspace(0, 1, _n_scanned(space)))
        points = np.vstack([_points(space, scan), request.centres])
        return index if index.is_right_at(points, request.pool) else None

    @classmethod
    def from_record(cls, space: Space, tol: float, record: dict[str, Any]) -> Self:
        require(space.dim == 1 and space.has_domain and tol >= LEAST_TOL, "a table on an interval")
        factor, degrees = Factor.from_record(space, record), record["degrees"]
        require_array(degrees, "degrees", (-(-factor.rank // STRIP),), np.int64)
        require(((degrees >= 0) & (degrees < _NODES)).all(), "a table's degrees")
        require_array(table := record["table"], "table", (None, int((degrees + 1).sum()), STRIP))
        require(len(table) > 0, "a table with panels")
        return cls(space, tol, factor, FeatureTable(table, degrees, space.low[0], space.high[0]))

    def record(self) -> dict[str, Any]:
        table = self.table
        return self.factor.record() | {"table": table.coefficients, "degrees": table.degrees}

    @property
    def step_cost(self) -> float:
        return _cost(self.factor.rank)

    def new_store(self, scaling: Scaling) -> TableStore:
        return _Store(self, scaling)

    def check_state(self, state: dict[str, Any], n_functions: int) -> None:
        require_weights(state, n_functions, STRIP * len(self.table.degrees))
        require(type(state["n_steps"]) is int, "n_steps to be a whole number")
        count("n_steps", state["n_steps"], 0, 2**60)

    @functools.cached_property
    def landmarks(self) -> tuple[Floats, Floats]:
        """The first few pivots, one of which is near any point, and their rows."""
        points = self.factor.pivots[: 2 + self.factor.rank // 12]
        return points, self.table.rows(points)

    def errors(self, x: Floats) -> Floats:
        """The table's errors in K, between each point and its group, and then the landmarks."""
        (marks, mark_rows), rows, size = self.landmarks, self.table.rows(x), min(len(x), _GROUP)
        errors = np.zeros((len(x), size + len(marks)))
        for start in range(0, len(x), size):
            part = slice(start, start + size)
            out = errors[part, : len(x[part])]
            out[:] = self.factor.gram(x[part], x[part])
            dense.add_product(out, rows[part], rows[part].T, -1)
        errors[:, size:] = self.factor.gram(marks, x).T
        dense.add_product(errors[:, size:], rows, mark_rows.T, -1)
        return np.abs(errors, out=errors)

    def telling_inputs(self, x: Floats) -> tuple[Floats, Floats]:
        """Of a call's inputs: an even sample, and some from each cluster that it might miss."""
        return x[:: 1 + len(x) // _FORESEEN], crowded_inputs(
            x, self.space.low[0], self.space.high[0]
        )

    def require_right_for(self, x: Floats) -> None:
        """Check a later call's clusters. The store checks an even sample as it goes."""
        if not self.space.terms.vectorised and len(clusters := self.telling_inputs(x)[1]):
            self.require_right_at(clusters)

    def is_right_at(self, x: Floats, pool: Pool) -> bool:
        for start in range(0, len(x), 512):
            pool.check_running()
            if not self.errors(x[start : start + 512]).max() <= self.tol * self.factor.size / 2:
                return False
        return True

    def require_right_at(self, x: Floats) -> None:
        errors = self.errors(x)
        if not errors.max() <= _FAULT * self.tol * self.factor.size:
            worst = x[errors.sum(axis=1).argmax(), 0]
            raise ValueError(
                f"the kernel is not smooth and positive semi-definite near x = {worst}, as it was "
                f"at {SCANNED:,} points across the domain: its table is off by {errors.max():.2g}. "
                "Recent steps may be wrong, so start again with method='direct'"
            )


class _Store(TableStore):
    def __init__(self, index: Tabulated, scaling: Scaling) -> None:
        self._index, self._checks = index, not index.space.terms.vectorised
        check = index.require_right_at if self._checks else None
        super().__init__(index.table, scaling, index.step_cost, check)

    def rows(self, x: Floats) -> Floats:
        """The table's rows, or the factor's own where the landmarks show the table to be wrong."""
        index, factor = self._index, self._index.factor
        rows, (marks, mark_rows) = index.table.rows(x), index.landmarks
        if self._checks:
            errors = np.abs(factor.gram(marks, x) - dense.product(rows, mark_rows.T).T)
            if (wrong := errors.max(axis=0) > index.tol * factor.size).any():
                rows[wrong, : factor.rank] = factor.features(factor.gram(factor.pivots, x[wrong])).T
        return rows

    def weights_of(self, centres: Floats, coefficients: Floats) -> Floats:
        return dense.product(coefficients, self._index.table.rows(centres))

    def table(self) -> Floats:
        factor = self._index.factor
        coefficients = self.weights[:, : factor.rank].T.copy()
        dense.solve_lower(factor.lower.T[::-1, ::-1], coefficients[::-1])
        return np.hstack([factor.pivots, coefficients])

    def inner_products(self) -> Floats:
        weights = self.weights.reshape(-1, self.scaling.n_outputs * self.weights.shape[1])
        a, b = weights[0], weights[-1] * (len(weights) > 1)
        return np.array([dense.dot(a, a), dense.dot(a, b), dense.dot(b, b)])


def _n_scanned(space: Space) -> int:
    return _SCANNED_IF_BUILT_IN if space.terms.vectorised else SCANNED


def _cost(rank: int) -> float:
    return 15 + 0.7 * rank


def _points(space: Space, shares: Floats) -> Floats:
    """The points at these shares of the way through the domain."""
    return (space.low + shares.reshape(-1, 1) * (space.high - space.low)).clip(
        space.low, space.high
    )


@functools.cache
def _transforms() -> tuple[Floats, Floats, Floats]:
    """Matrices from values to Chebyshev coefficients, from those to slopes, and to powers."""
    to_series = np.cos(np.outer(np.arange(_NODES), _ANGLES)) * 2 / _NODES
    to_series[0] /= 2
    to_slopes = np.arange(_NODES) * np.sin(np.outer(_ANGLES, np.arange(_NODES)))
    to_powers = np.zeros((_NODES, _NODES))
    for k, unit in enumerate(np.eye(_NODES)):
        to_powers[: k + 1, k] = chebyshev.cheb2poly(unit)
    return to_series, to_slopes / np.sin(_ANGLES)[:, None], to_powers


def _nodes(space: Space, n_panels: int) -> Floats:
    """The first node of each panel, then the second of each, and so on."""
    return _points(space, (np.arange(n_panels) + (1 + np.cos(_ANGLES[:, None])) / 2) / n_panels)


def _series(space: Space, nodes: Floats, values: Floats) -> Floats:
    """Chebyshev coefficients of shape (degrees, panels, functions), from a row for each node."""
    to_series, to_slopes, _ = _transforms()
    n_panels, values = len(nodes) // _NODES, values.reshape(_NODES, -1)
    # The mean is taken out, so that rounding is relative to the variation within a panel.
    series = dense.product(to_series, values - values[0])
    # Far from the origin, rounding moves a node by enough to matter.
    places = (nodes - space.low).reshape(_NODES, -1) * (n_panels / (space.high - space.low))
    moved = 2 * (places - np.arange(n_panels)) - 1 - np.cos(_ANGLES[:, None])
    slopes = dense.product(to_slopes, series).reshape(_NODES, n_panels, -1)
    dense.add_product(series, to_series, (slopes * moved[..., None]).reshape(_NODES, -1), -1)
    series[0] += values[0]
    return series.reshape(_NODES, n_panels, -1)


def _allowed_error(tol: float) -> float:
    return max(kernel_error(tol), _ROUNDING)


def _panels_needed(space: Space, tol: float) -> int:
    """The panels on which a few functions K(z, .) are polynomials, or 0 if they have kinks."""
    centres = _points(space, np.array([k * (5**0.5 - 1) / 2 % 1 for k in range(1, 7)]))
    gram, n_panels = gram_function(space), 2
    while n_panels <= MOST_PANELS:
        values = gram(nodes := _nodes(space, n_panels), centres)
        tail = np.abs(_series(space, nodes, values)[_DEGREE + 1 :]).max(axis=(1, 2))
        # A level tail that is within `tol` is the kernel's own rounding.
        size, is_level = np.abs(values).max(), tail[0] < 2 * tail[-2:].max()
        if tail.max() <= size * (tol / 8 if is_level else _allowed_error(tol)):
            return n_panels
        n_panels *= 2
    return 0


def _tabulate(request: Request, factor: Factor, n_panels: int) -> FeatureTable | None:
    """The table of the factor's features, on at least so many panels."""
    space, n_strips = request.space, -(-factor.rank // STRIP)
    # Narrower panels have lower degrees, which is faster while the table stays in the cache.
    n_panels = max(n_panels, _STRIPS_IN_CACHE // n_strips)
    while n_panels <= MOST_PANELS:
        nodes = _nodes(space, n_panels)
        rows = np.zeros((len(nodes), n_strips * STRIP))
        for start in range(0, len(nodes), 512):
            request.pool.check_running()
            values = factor.gram(factor.pivots, nodes[start : start + 512])
            rows[start : start + 512, : factor.rank] = factor.features(values).T
        series = _series(space, nodes, rows).reshape(_NODES, n_panels, n_strips, STRIP)
        # About the most that each degree of each strip adds to K.
        sizes = np.abs(series).max(axis=1)
        sizes = np.sqrt(np.square(sizes * sizes[:2].sum(axis=0) / factor.size).sum(axis=2))
        if (noise := sizes[-2:].max(axis=0)).max() <= request.tol / 8:
            is_needed = sizes > np.maximum(_allowed_error(request.tol), 2 * noise)
            degrees = (is_needed * np.arange(_NODES)[:, None]).max(axis=0)
            strips = [_powers(series[: d + 1, :, s]) for s, d in enumerate(degrees)]
            table = np.concatenate(strips).transpose(1, 0, 2)
            return FeatureTable(table, degrees, space.low[0], space.high[0])
        n_panels *= 2
    return None


def _powers(series: Floats) -> Floats:
    """The coefficients of powers, highest first, from Chebyshev's along the first axis."""
    n = len(series)
    return dense.product(_transforms()[2][:n, :n], series.reshape(n, -1))[::-1].reshape(
        series.shape
    )
