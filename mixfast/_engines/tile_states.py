"""The state of a tiled store: checking one, and making one smaller."""

from typing import Any

import numpy as np

from mixfast._core.tiled import MOST_KEY
from mixfast._engines.base import require_no_overflow, require_terms
from mixfast._engines.space import Space
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import count

# What is below this share of the largest number has faded away. That number may be an outlier's, so
# it counts as 1 at most.
FADED = 1e-40


def term_lists(state: dict[str, Any]) -> list[str]:
    return ["terms"] if state["retired"] is None else ["terms", "retired"]


def check_arrays(state: dict[str, Any], space: Space, channels: int, area: int) -> None:
    plots, keys, dim = state["plots"], state["tile_keys"], space.dim
    require_array(plots, "plots", (None, 4), np.int64)
    require_array(keys, "tile_keys", (None, 2), np.int64)
    require_array(state["vectors"], "vectors", (channels, len(keys) * area))
    for each, most in [
        (plots[:, :2], 2**50),
        (keys, MOST_KEY),
        (plots[plots[:, 2] != 0, :2], MOST_KEY),
    ]:
        require(
            ((each >= -most) & (each <= most)).all() and not each[:, dim:].any(),
            "keys in range",
        )
        require(len(np.unique(each, axis=0)) == len(each), "no key twice")
    require(((plots[:, 2:] >= 0) & (plots[:, 2:] <= [1, 2**20])).all(), "flags and debts")
    require(plots[:, 2].sum() <= len(keys), "the tiles of each plot that has them")
    for name in term_lists(state):
        require_terms(state[name], name, space, channels)
    require_no_overflow(state["vectors"])
    count("next_census", state["next_census"], 1, 2**62)


def tidied(state: dict[str, Any], dim: int, area: int) -> dict[str, Any] | None:
    """The state without what has faded, or None if nothing has."""
    tiles = state["vectors"].reshape(len(state["vectors"]), -1, area)
    of_tiles = np.maximum(tiles.max(axis=(0, 2)), -tiles.min(axis=(0, 2)))
    sizes = {name: np.abs(state[name][:, dim:]).max(axis=1) for name in term_lists(state)}
    least = FADED * min(1, max(each.max(initial=0) for each in (of_tiles, *sizes.values())))
    changed = {name: state[name][each > least] for name, each in sizes.items()}
    is_live = of_tiles > least
    if is_live.all() and all(len(changed[name]) == len(state[name]) for name in sizes):
        return None

    keys, plots = state["tile_keys"][is_live], state["plots"]
    live, places = (each[:, 0] + 1j * each[:, 1] for each in (keys, plots))
    has_tiles = plots[:, 2] == 1
    for corner in [0, 1, 1j, 1 + 1j][: 2 * dim]:
        has_tiles &= np.isin(places + corner, live)
    vectors = tiles[:, is_live].reshape(len(tiles), -1)
    return state | changed | {"plots": plots[has_tiles], "tile_keys": keys, "vectors": vectors}
