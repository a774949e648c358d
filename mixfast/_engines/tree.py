"""The tree engine: kernels that separate on a line, in at most O(log t) a step."""

import functools
import math
from typing import Any

import numpy as np

from mixfast._core.merging import MergingStore
from mixfast._core.tree import MOST_KERNEL_TERMS, ORDERS, TreeStore
from mixfast._engines.base import Notice, Steps, kernel_error_notice, require_no_overflow
from mixfast._engines.growing import GrowingEngine, require_known_epochs
from mixfast._engines.space import Space
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import Floats, count, real
from mixfast._numerics.cell_plan import DEPTHS, LEAST_SPAN, MOST_KEY, NODES, CellPlan
from mixfast._numerics.feature_maps import kernel_error

# As in src/simd/tree_sums.h.
FAN, VACANT, MOST_HEIGHT = 16, 1e300, 10
# A larger tol would make merged terms hardly faster.
COARSEST_TOL = 1e-12


class Tree(GrowingEngine):
    name = "tree"

    def obstacle(self) -> str:
        if self.budget:
            return "a budget applies only to the direct engine"
        if not all(function in ORDERS for function in self._functions):
            return "it takes only Matern and Sobolev kernels"
        if self.space.dim > 1:
            return f"it takes one input dimension, not {self.space.dim}"
        if len(self.space.terms) > MOST_KERNEL_TERMS:
            return f"it takes a sum of at most {MOST_KERNEL_TERMS} kernels"
        return ""

    @property
    def _functions(self) -> list[str]:
        return [form.function if (form := t.vector_form) else "" for t in self.space.terms]

    @functools.cached_property
    def _plan(self) -> CellPlan | None:
        """How dense terms are merged, if they are."""
        term = next(iter(self.space.terms))
        if self._functions not in (["matern32"], ["matern52"]) or not (
            self.tol and term.vector_form
        ):
            return None
        error, order = kernel_error(min(self.tol, COARSEST_TOL)), ORDERS[self._functions[0]]
        return CellPlan.within(error, order, term.vector_form.rate, term.amplitude)

    def _new_store(self) -> TreeStore | MergingStore:
        shared = self.space.terms.compiled(1), self.average, self._functions
        return MergingStore(*shared, self._plan) if self._plan else TreeStore(*shared)

    def _most_bytes(self) -> float:
        if not (plan := self._plan):
            return math.inf
        first, last = plan.keys_of(np.concatenate([self.space.low, self.space.high]))
        if max(-first, last) > MOST_KEY:
            return math.inf
        # A merge holds the old blocks, the new ones and a tree of their terms at once.
        each = (
            2 * plan.block_bytes(self._channels)
            + 4 * plan.least_terms * self.store.bytes_per_sample()
        )
        return (last - first + 1) * each

    def notice(self, steps: Steps) -> Notice:
        tol = min(self.tol, COARSEST_TOL)
        error = self.space.c_k_squared * kernel_error(tol)
        return kernel_error_notice(error, tol, steps, self.name) if self._plan else Notice()

    def terms(self, within: Space | None = None) -> tuple[Floats, Floats]:
        centres, coefficients = self.store.terms()
        if not (cells := self._plan and self.store.cells):
            return centres, coefficients
        space, parts = self.space.overlap(within), [(centres[:, 0], coefficients)]
        for block, key in enumerate(cells.keys):
            channels = cells.coefficients(block)
            shares = self.store.combine(channels[:, 0], channels[:, -1])
            parts.append(cells.plan.as_terms(key, shares, space.low[0], space.high[0]))
        centres, coefficients = map(np.concatenate, zip(*parts, strict=True))
        return centres[:, None], coefficients

    def _check_arrays(self, state: dict[str, Any]) -> None:
        n_moments = sum(ORDERS[function] for function in self._functions)
        _check_shapes(state, self._channels, n_moments)
        _check_order(state, self.space)
        count("next_census", state.get("next_census", 1), 1)
        if state.get("blocks") is not None:
            require(self._plan, "no blocks for this kernel and tol")
            _check_blocks(
                state["blocks"], self._channels, n_moments, self._plan.rate if self._plan else 0
            )


def _check_blocks(blocks: dict[str, Any], channels: int, order: int, rate: float) -> None:
    width, keys = real("width", blocks["width"], 0), blocks["keys"]
    is_usual = 0.99 <= width * rate / LEAST_SPAN <= 2.01 and math.frexp(width)[0] == 0.5
    require(is_usual and type(blocks["depth"]) is int, "blocks of a known size")
    n_cells = 1 << count("depth", blocks["depth"], DEPTHS[0], DEPTHS[-1])
    count("most_folds", blocks["most_folds"], 1)
    require_array(keys, "keys", (None,), np.int64)
    require(len(keys) and keys[0] >= -MOST_KEY and keys[-1] <= MOST_KEY, "blocks in range")
    require((keys[1:] > keys[:-1]).all(), "blocks in order")
    require_array(blocks["folds"], "folds", (None, 2))
    require_array(blocks["moments"], "moments", (len(keys), 2 * n_cells + 2, 1 + channels * order))
    require_array(blocks["cells"], "cells", (len(keys), n_cells, 1 + channels * NODES))
    require_no_overflow(blocks["folds"])
    for records in (blocks["moments"], blocks["cells"]):
        require_no_overflow(records)
        epochs = records[..., 0]
        require(epochs.min() >= 0 and epochs.max() < len(blocks["folds"]), "known epochs")


def _check_shapes(state: dict[str, Any], channels: int, n_moments: int) -> None:
    leaves, nodes, children = state["leaves"], state["nodes"], state["children"]
    rows = 1 + 2 * channels * n_moments
    require_array(leaves, "leaves", (None, 1 + channels, FAN))
    require_array(nodes, "nodes", (None, rows, FAN))
    require_array(children, "children", (len(nodes), FAN), np.int32)
    require_known_epochs(state)
    for values in (leaves[:, 1:], nodes[:, 1:]):
        require_no_overflow(values)
    for block in (leaves, nodes):
        require(not block[:, 1:].any(where=block[:, :1] == VACANT), "nothing in vacant places")
    require(type(state["root"]) is type(state["height"]) is int, "whole numbers for the tree")


def _check_order(state: dict[str, Any], space: Space) -> None:
    """Walk down a level at a time, with the interval that each node or leaf is for."""
    leaves, nodes, children = state["leaves"], state["nodes"], state["children"]
    level, unvisited = np.array([count("root", state["root"])]), len(nodes)
    low, high = space.low, np.nextafter(space.high, math.inf)
    for depth in range(count("height", state["height"], 0, MOST_HEIGHT)):
        unvisited -= len(level)
        require(unvisited >= 0 and level.min() >= 0 and level.max() < len(nodes), "known nodes")
        separators = nodes[level, 0]
        used = (separators != VACANT).sum(axis=1)
        require(used.min() >= (FAN // 2 - 1 if depth else 1) and used.max() < FAN - 1, "full nodes")
        slots = np.arange(FAN) <= used[:, None]
        edges = np.column_stack([low, np.where(separators == VACANT, high[:, None], separators)])
        level, low, high = children[level][slots], edges[:, :-1][slots], edges[:, 1:][slots]
        require((low < high).all() and _vacant_last(separators), "rising separators")
    require(unvisited == 0, "every node in the tree")
    require(np.array_equal(np.sort(level), np.arange(len(leaves))), "every leaf once in the tree")
    centres = leaves[level, 0]
    inside = (centres >= low[:, None]) & (centres < high[:, None])
    ordered = np.sort(centres, axis=1)
    distinct = (np.diff(ordered) > 0) | (ordered[:, 1:] == VACANT)
    require((inside | (centres == VACANT)).all() and distinct.all(), "centres in their own leaves")
    require(_vacant_last(centres) and (centres[:, -1] == VACANT).all(), "room in each leaf")


def _vacant_last(rows: Floats) -> bool:
    return bool((np.diff((rows == VACANT).astype(np.int8)) >= 0).all())
