"""The tiled engine: an RBF kernel with no domain, on weights that grow with the region visited.

src/mixfast/_core/learning/tiled.pyx has the method. In a state, "plots" has a row for each grid
cell (its key, whether it has tiles, and its scan cost), "terms" the explicit terms, and "retired"
the absorbed ones, or None if they are not listed. "next_census" is the size at the next compaction.
"""

import functools
import math
from typing import Any, Self

import numpy as np

from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.tiled import MOST_KEY, TiledStore
from mixfast._learning.engines.base import (
    NEGLIGIBLE,
    NO_BUDGET,
    Engine,
    Expansion,
    PendingWarning,
    kernel_error_warning,
    require_no_overflow,
    require_terms,
)
from mixfast._learning.engines.direct import break_even_terms
from mixfast._learning.engines.norms import unit_of
from mixfast._learning.engines.rewriting import KernelSum, by_output, first_accurate, from_tiles
from mixfast._learning.features.factors import ALIGN, Window, factor_from
from mixfast._learning.features.feature_maps import TILE_SIDES, GaussianFeatures, kernel_error
from mixfast._learning.schedules import Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, count, real
from mixfast._lib.threads import Pool
from mixfast._storage.archive import require, require_array

MOST_DIMENSIONS = 2


class Tiled(Engine):
    """Weights on tiles, and some explicit terms, in a `TiledStore`."""

    name = "tiled"

    def obstacle(self) -> str:
        if self.budget:
            return NO_BUDGET
        if len(self.space.terms) > 1 or not isinstance(self._term.feature_map, GaussianFeatures):
            return "it takes only a single RBF kernel"
        if self.space.dim > MOST_DIMENSIONS:
            return f"it takes at most {MOST_DIMENSIONS} dimensions, not {self.space.dim}"
        return ""

    @property
    def _term(self) -> Any:
        return next(iter(self.space.terms))

    @functools.cached_property
    def windows(self) -> tuple[Window, ...]:
        return self._term.feature_map.windows(self._term.amplitude, self.space.dim, self.tol)

    @property
    def _area(self) -> int:
        return self.windows[-1].size ** self.space.dim

    def _new_store(self, scaling: Scaling) -> TiledStore:
        compact = functools.partial(_compacted, dim=self.space.dim, area=self._area)
        return TiledStore(self.windows, scaling, self.steady_step_cost(), compact)

    @property
    def is_fused(self) -> bool:
        return True

    def empty_copy(self) -> Self:
        engine = super().empty_copy()
        engine.windows = self.windows
        return engine

    def steady_step_cost(self) -> float:
        return self._n_functions * (25 + 0.2 * math.prod(window.size for window in self.windows))

    def terms_at_hand_over(self) -> int:
        # At first most terms are explicit, and those cost more.
        return break_even_terms(self.space, 100 + self.steady_step_cost())

    def pending_warning(self, steps: Schedule) -> PendingWarning:
        error = self.space.c_k_squared * kernel_error(self.tol)
        return kernel_error_warning(error, self.tol, steps, self.name)

    def basis_record(self) -> Any:
        return [window.record() for window in self.windows]

    def restore_basis(self, record: Any) -> None:
        super().restore_basis(record)
        windows = [factor_from(each) for each in record]
        require(len(windows) == self.space.dim, "a window for each dimension")
        for given, own in zip(windows, self.windows, strict=True):
            fixed = "kind", "origin", "length", "amplitude", "nodes_per_cell", "dim", "degree"
            require(
                all(getattr(given, k) == getattr(own, k) for k in fixed), "the kernel's windows"
            )
            require(type(given.size) is type(given.nodes_per_cell) is int, "whole numbers of nodes")
            count("a window's size", given.size, ALIGN, windows[-1].size)
            real("spacing", given.spacing, 0.1, 2)
        require(windows[-1].size in TILE_SIDES, "a known side of a tile")
        self.windows = tuple(each for each in windows if isinstance(each, Window))

    def _check_arrays(self, state: dict[str, Any]) -> None:
        cells, keys, dim = state["plots"], state["tile_keys"], self.space.dim
        require_array(cells, "plots", (None, 4), np.int64)
        require_array(keys, "tile_keys", (None, 2), np.int64)
        require_array(state["vectors"], "vectors", (self._n_functions, len(keys) * self._area))
        for each, most in [
            (cells[:, :2], 2**50),
            (keys, MOST_KEY),
            (cells[cells[:, 2] != 0, :2], MOST_KEY),
        ]:
            require(
                ((each >= -most) & (each <= most)).all() and not each[:, dim:].any(),
                "keys in range",
            )
            require(len(np.unique(each, axis=0)) == len(each), "no key twice")
        require(((cells[:, 2:] >= 0) & (cells[:, 2:] <= [1, 2**20])).all(), "flags and scan costs")
        require(cells[:, 2].sum() <= len(keys), "the tiles of each cell that has them")
        for name in _term_lists(state):
            require_terms(state[name], name, self.space, self._n_functions)
        require_no_overflow(state["vectors"])
        count("next_census", state["next_census"], 1, 2**62)

    def _predicting(self) -> dict[str, Any]:
        """The state of a store that holds only the function that predicts."""
        state, dim = self.store.get_state(), self.space.dim
        for name in _term_lists(state):
            coefficients = self.store.scaling.combine(state[name][:, dim:].T)
            state[name] = np.column_stack([state[name][:, :dim], coefficients.T])
        vectors = np.atleast_2d(self.store.scaling.combine(state["vectors"]))
        return state | {"scale": 1.0, "vectors": vectors}

    def _split(self, terms: Floats) -> KernelSum:
        """The centres and the coefficients in a table of `_predicting`."""
        centres, coefficients = np.hsplit(terms, [self.space.dim])
        return centres.copy(), (coefficients.T if self.n_outputs > 1 else coefficients[:, 0]).copy()

    def norm(self, pool: Pool) -> float:
        """The norm by <f, f> = <g, g> + the sum of c (g(x) + f(x)).

        Here g is the function of the tiles, and c K(x, .) are the explicit terms.
        """
        state = self._predicting()
        centres, coefficients = self._split(state["terms"])
        values = self.store.on_tiles(centres) + self.predict(centres, pool).T
        unit = unit_of(state["vectors"], values)
        square = (
            np.square(state["vectors"] / unit).sum() + (coefficients / unit * (values / unit)).sum()
        )
        return unit * math.sqrt(max(square, 0))

    def distance_from(self, other: Expansion, own_values: Floats, pool: Pool) -> float:
        difference = self._for_fixed_function()
        difference.store.set_state(self._predicting() | {"retired": None})
        difference.add_terms(other.grid.points, -other.coefficients, pool=pool)
        return difference.norm(pool)

    def start_as_copy(self, other: Engine) -> bool:
        """Copy the other's tiles and terms, if its box fits and its windows are accurate enough."""
        if not isinstance(other, Tiled) or (other.windows != self.windows and other.tol > self.tol):
            return False
        if (other.space.low < self.space.low).any() or (other.space.high > self.space.high).any():
            return False
        self.windows = other.windows
        state = other._predicting() | {"weight": 1.0, "weight_error": 0.0}
        if self.average:
            more = (0, self.n_outputs)
            state["vectors"] = np.pad(state["vectors"], [more, (0, 0)])
            state |= {name: np.pad(state[name], [(0, 0), more]) for name in _term_lists(state)}
        self.store.set_state(state)
        return True

    def keeps_terms(self) -> bool:
        return self.store.get_state()["retired"] is not None

    def terms(self, within: Space | None = None) -> tuple[Floats, Floats]:
        """The explicit terms, and the absorbed ones or else a sum that is fitted to the tiles."""
        state = self._predicting()
        keys, explicit = state["tile_keys"][:, : self.space.dim], self._split(state["terms"])
        if state["retired"] is not None or len(keys) == 0:
            return self._split(np.vstack([state[name] for name in _term_lists(state)]))

        def with_fitted_tiles() -> KernelSum | None:
            space = self.space.overlap(within)
            fitted = by_output(
                lambda own: from_tiles(self.windows, space, keys, own.reshape(len(keys), -1)),
                state["vectors"] if self.n_outputs > 1 else state["vectors"][0],
            )
            return fitted and (
                np.vstack([explicit[0], fitted[0]]),
                np.concatenate([explicit[1], fitted[1]], axis=-1),
            )

        return first_accurate(self, [with_fitted_tiles])


def _term_lists(state: dict[str, Any]) -> list[str]:
    """The keys of the state's tables of terms."""
    return ["terms"] if state["retired"] is None else ["terms", "retired"]


def _compacted(state: dict[str, Any], dim: int, area: int) -> dict[str, Any] | None:
    """The state without what has decayed, or None if nothing has."""
    tiles = state["vectors"].reshape(len(state["vectors"]), -1, area)
    of_tiles = np.maximum(tiles.max(axis=(0, 2)), -tiles.min(axis=(0, 2)))
    sizes = {name: np.abs(state[name][:, dim:]).max(axis=1) for name in _term_lists(state)}
    least = NEGLIGIBLE * min(1, max(each.max(initial=0) for each in (of_tiles, *sizes.values())))
    changed = {name: state[name][each > least] for name, each in sizes.items()}
    is_live = of_tiles > least
    if is_live.all() and all(len(changed[name]) == len(state[name]) for name in sizes):
        return None

    keys, cells = state["tile_keys"][is_live], state["plots"]
    live, places = (each[:, 0] + 1j * each[:, 1] for each in (keys, cells))
    has_tiles = cells[:, 2] == 1
    for corner in [0, 1, 1j, 1 + 1j][: 2 * dim]:
        has_tiles &= np.isin(places + corner, live)
    vectors = tiles[:, is_live].reshape(len(tiles), -1)
    return state | changed | {"plots": cells[has_tiles], "tile_keys": keys, "vectors": vectors}
