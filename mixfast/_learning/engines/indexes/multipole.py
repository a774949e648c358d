"""The multipole tree as an index, for any kernel in up to three dimensions.

src/mixfast/_core/learning/cell_tree.pyx has the method. Here its box is chosen, and its cost is
estimated from a few samples of the kernel.
"""

import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev

from mixfast._core.learning.interactions import InteractionFitter
from mixfast._core.learning.multipole import MultipoleStore
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines.base import pair_cost
from mixfast._learning.engines.indexes.base import Index, Request, hull
from mixfast._learning.engines.indexes.undefined import is_defined
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, real
from mixfast._numerics.quadrature import along_axes
from mixfast._storage.archive import require, require_array

# Below this tol, the rounding of the kernel's values would pass for roughness.
FINEST_TOL = 1e-13
# In three dimensions, more digits need grids so large that the tree hardly gains.
_FINEST = {1: FINEST_TOL, 2: FINEST_TOL, 3: 1e-7}
# By dimension: nominal nanoseconds for a step's polynomials, and the terms that it sums directly.
_WORK = {1: (1500, 300), 2: (3000, 2000), 3: (30_000, 20_000)}
# Nominal nanoseconds to make a tree, and by dimension to move a term into it.
_FIRST_MOVE, _MOVE = 1e6, {1: 200, 2: 2000, 3: 10_000}
# As in chebyshev_sums.h.
_MOST_DEGREE = 24
_DIAGONAL_NODES = [1, 5, 14, 25]
# In length scales: the widest cells whose nodes are sure to show a kink where they touch.
_WIDEST_TOUCHING = 16


@dataclasses.dataclass(frozen=True)
class Multipole(Index):
    """A tree on a box, which gives the kernel to within `error`."""

    space: Space
    tol: float
    # Rows for the low and high corners, and for each axis's length scale.
    box: Floats
    error: float
    # The Chebyshev coefficients of a user's K(x, x) on the box, if it is smooth there.
    diagonal: Floats | None

    name, is_replayed = "multipole", True

    @classmethod
    def fitted(cls, request: Request) -> Self | None:
        space, centres = request.space, request.centres
        if space.dim not in _WORK or request.tol < _FINEST[space.dim]:
            return None
        moving = _FIRST_MOVE + _MOVE[space.dim] * len(centres)
        if moving > request.most_set_up:
            return None
        if _step_cost(space) > request.most_step_cost or not (box := _box_for(space, centres)):
            return None
        some = centres[:: math.ceil(len(centres) / 256)]
        diagonals = space.terms.diagonal(some)
        # Errors add up over the steps. On a line, a further digit costs next to nothing.
        error = max(request.tol / (8 if space.dim == 1 else 2), FINEST_TOL) * (
            min(diagonals.max(), space.c_k_squared) or space.c_k_squared
        )
        found = cls(space, request.tol, np.array([*box, _lengths(space, some, *box)]), error, None)
        if found._set_up(some) + moving > request.most_set_up:
            return None
        return dataclasses.replace(found, diagonal=found._smooth_diagonal(some, diagonals))

    def _smooth_diagonal(self, centres: Floats, diagonals: Floats) -> Floats | None:
        """The polynomial of the least degree that gives a user's K(x, x) at most of the centres."""
        (low, high, _), dim = self.box, self.space.dim
        u = (2 * centres - low - high) / (high - low)
        for size in [] if self.space.terms.vectorised else _DIAGONAL_NODES[: 5 - dim]:
            # Irregular nodes, since a narrow feature tends to lie at a round number.
            nodes = np.cos(np.pi * (np.arange(size) + 0.4783) / size)
            grid = np.stack(np.meshgrid(*[nodes] * dim, indexing="ij"), axis=-1).reshape(-1, dim)
            values = self.space.terms.diagonal(low + (1 + grid) / 2 * (high - low))
            transform = np.linalg.inv(chebyshev.chebvander(nodes, size - 1)).astype(np.float64)
            series = along_axes([transform.T] * dim, values[None]).reshape((size,) * dim)
            series[np.indices(series.shape).sum(axis=0) > _MOST_DEGREE] = 0
            products = functools.reduce(_row_products, chebyshev.chebvander(u.T, size - 1))
            fitted = (products * series.ravel()).sum(axis=1)
            if (np.abs(fitted - diagonals) <= self.error).mean() > 0.9:
                return series
        return None

    def _set_up(self, centres: Floats) -> float:
        """Nominal nanoseconds to fit the first levels, or infinity if small cells are rough."""
        (low, high, lengths), dim, cost = self.box, self.space.dim, pair_cost(self.space)
        fitter = self._new_fitter()
        spread = np.subtract(*np.quantile(centres, [0.95, 0.05], axis=0))
        widths = np.minimum(lengths * (spread / lengths).max(), high - low) + (high - low) / 2**30
        # Powers of two make the cells' points exact.
        widths = 2 ** np.floor(np.log2(widths))
        start = np.clip(np.median(centres, axis=0), low, high - widths)
        start = np.maximum(np.floor(start / widths * 16) * widths / 16, low)
        large, *small = (
            fitter.grid_size(start + half, start + 5 * half, half)
            for half in (widths / 16, widths / 2**8, widths / 2**12)
        )
        if not any(small):
            return math.inf
        return 4 * (4**dim - 2**dim) * (large or 10 * max(small)) * (cost + 4 * dim)

    @classmethod
    def from_record(cls, space: Space, tol: float, record: dict[str, Any]) -> Self:
        require_array(box := record["box"], "box", (3, space.dim))
        require(space.dim in _WORK and (box[0] < box[1]).all() and (box[2] > 0).all(), "a box")
        require(tol >= FINEST_TOL, "a tol that a tree can reach")
        require(np.abs(box).max() < 1e200, "a moderate box")
        if (diagonal := record["diagonal"]) is not None:
            require_array(diagonal, "diagonal", (None,) * space.dim)
        return cls(
            space, tol, box, real("error", record["error"], 0, tol * space.c_k_squared), diagonal
        )

    def record(self) -> dict[str, Any]:
        return {"box": self.box, "error": self.error, "diagonal": self.diagonal}

    @property
    def step_cost(self) -> float:
        return _step_cost(self.space)

    def step_cost_at(self, store: MultipoleStore, x: Floats) -> float:
        return _WORK[self.space.dim][0] + store.n_summed(x) * pair_cost(self.space)

    @property
    def bytes_per_term(self) -> float:
        """A kernel that is not stationary may have kinks along the axes, which take far more."""
        return 100 * self.space.dim ** (1 if self.space.terms.bounded else 3)

    @property
    def unproven_error(self) -> float:
        return 0 if self.space.terms.vectorised else self.error

    def new_store(self, scaling: Scaling) -> MultipoleStore:
        low, high, lengths = self.box
        return MultipoleStore(self._new_fitter(), scaling, low, high, lengths, self.diagonal)

    def _new_fitter(self) -> InteractionFitter:
        space, (low, high, _) = self.space, self.box
        # The bounded built-in kernels are the stationary ones.
        is_stationary = space.terms.vectorised and space.terms.bounded
        # A factor such as Linear can vanish just where two cells touch, and so hide another's kink.
        may_hide = not space.terms.bounded and space.terms.n_factors > len(space.terms)
        return InteractionFitter(
            space.compiled_kernel(),
            self.error,
            self.tol,
            pair_cost(space),
            is_stationary,
            _WIDEST_TOUCHING * space.terms.shortest_length if may_hide else math.inf,
            low,
            high,
        )

    def check_state(self, state: dict[str, Any], n_functions: int) -> None:
        require(state is None, "no state for a tree")


def _row_products(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _step_cost(space: Space) -> float:
    polynomials, terms = _WORK[space.dim]
    return polynomials + terms * pair_cost(space)


def _box_for(space: Space, centres: Floats) -> tuple[Floats, Floats] | None:
    """A box with ample room around the centres, but only where the kernel can be called."""
    first, last = hull(_without_outliers(centres))
    spread = np.maximum(last - first, 1e-6 * (last - first).max() + 1e-12 * np.abs(first) + 1e-100)
    # Corners with few bits keep the cells' points exact. Each factor of two in room adds a level.
    unit = 2 ** np.ceil(np.log2(spread * (256 if space.has_domain else 1)))
    low = (np.floor(first / unit) - 1) * unit
    roomy = np.maximum(low, space.low), np.minimum(low + 4 * unit, space.high)
    if space.terms.vectorised:
        grain = 2 ** np.floor(np.log2(roomy[1] - roomy[0]) - 6)
        return np.floor(roomy[0] / grain) * grain, np.ceil(roomy[1] / grain) * grain
    if space.has_domain:
        return roomy
    for box in (roomy, (first, roomy[1]), (first, first + spread)):
        if _is_defined_on(space, *box):
            return box
    return None


def _without_outliers(centres: Floats) -> Floats:
    """Leave out a few centres that are so distant that the others would seem to be one point."""
    low, high = np.quantile(centres[:: math.ceil(len(centres) / 1024)], [0.05, 0.95], axis=0)
    room = np.where(high > low, 1e6 * (high - low), np.inf)
    is_near = ((centres >= low - room) & (centres <= high + room)).all(axis=1)
    return centres[is_near] if 0.995 < is_near.mean() < 1 else centres


def _is_defined_on(space: Space, low: Floats, high: Floats) -> bool:
    shares = np.random.default_rng(0).uniform(-0.5, 1.5, (64, space.dim)).clip(0, 1)
    x = low + shares * (high - low)
    return is_defined(space, lambda: space.compiled_kernel().matrix(x, x), None)


def _lengths(space: Space, centres: Floats, low: Floats, high: Floats) -> Floats:
    """For each axis, how far to go from a typical centre for one distance in the kernel's space."""
    middle, width = np.median(centres, axis=0), high - low
    steps = (
        np.where(middle < (low + high) / 2, width, -width) * 2 ** -np.arange(1, 40, 0.25)[:, None]
    )
    squares = []
    for axis in np.eye(space.dim):
        gram = space.terms.gram(*[np.vstack([middle, middle + steps * axis])] * 2)
        squares.append(np.maximum.accumulate((gram[0, 0] + gram.diagonal() - 2 * gram[0])[:0:-1]))
    level = min(each[-1] for each in squares) / 10
    if not all(each[0] < level for each in squares):
        return width
    return np.array([abs(steps[-1 - np.argmax(s >= level), j]) for j, s in enumerate(squares)])
