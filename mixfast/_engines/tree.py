"""The tree engine: kernels that separate on a line, exactly, in O(log t) a step."""

import math
from typing import Any

import numpy as np

from mixfast._core.tree import MOST_KERNEL_TERMS, ORDERS, TreeStore
from mixfast._engines.base import require_no_overflow
from mixfast._engines.growing import GrowingEngine, require_known_epochs
from mixfast._engines.space import Space
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import Floats, count

# As in src/simd/tree_sums.h.
FAN, VACANT, MOST_HEIGHT = 16, 1e300, 10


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

    def _new_store(self) -> TreeStore:
        return TreeStore(self.space.terms.compiled(1), self.average, self._functions)

    def _check_arrays(self, state: dict[str, Any]) -> None:
        n_moments = sum(ORDERS[function] for function in self._functions)
        _check_shapes(state, self._channels, n_moments)
        _check_order(state, self.space)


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
