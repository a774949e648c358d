"""The tree engine: Matern and Sobolev kernels on a line, in at most O(log t) a step.

`Tree` keeps every term in the exact tree of src/mixfast/_core/learning/tree.pyx. For one Matern
kernel of order 1.5 or 2.5 it also merges dense terms into blocks of cells: merging.pyx there has
the method, and `CellPlan` here works out the sizes. In a state, "next_census" and "most_folds" are
the numbers of terms and of rescalings at which the next compaction is due.
"""

import dataclasses
import functools
import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.polynomial import polynomial

from mixfast._core.learning.merging import MergingStore
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.tree import MOST_KERNEL_TERMS, ORDERS, TreeStore
from mixfast._learning.engines.base import (
    NO_BUDGET,
    NodeEngine,
    PendingWarning,
    kernel_error_warning,
    require_known_epochs,
    require_no_overflow,
)
from mixfast._learning.features.feature_maps import kernel_error
from mixfast._learning.schedules import Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, count, real
from mixfast._lib.limits import require_memory
from mixfast._storage.archive import require, require_array

# As in tree_sums.h and cell_sums.h of src/simd/learning.
FAN, VACANT, MOST_HEIGHT, NODES = 16, 1e300, 10, 8
# A larger tol would make merged terms hardly faster.
COARSEST_TOL = 1e-12
# A block spans from this many decay lengths to twice as many.
LEAST_SPAN = 8
DEPTHS = range(9, 21)
# Farther out, a node's own rounding would pass the error that is allowed.
MOST_KEY = 2**16
# By order, the error in the kernel within a cell, over its width to the power 2 order - 1.
_ERRORS = {2: 2.4e-4, 3: 1.3e-6}


@dataclasses.dataclass(frozen=True)
class CellPlan:
    """The sizes of the blocks and cells in which dense terms are merged.

    The kernel is amplitude * exp(-d) * (1 + d + ...), with `order` powers of d = rate * distance. A
    block of this `width` is halved `depth` times.
    """

    order: int
    rate: float
    amplitude: float
    # A power of two, so that a point's place in its block is exact.
    width: float
    depth: int

    nodes: ClassVar[Floats] = np.cos(np.pi * (np.arange(NODES)[::-1] + 0.5) / NODES)

    @classmethod
    def within(cls, error: float, order: int, rate: float, amplitude: float) -> Self:
        """The plan with the widest cells that give the kernel to within `error`."""
        width = 2.0 ** math.ceil(math.log2(LEAST_SPAN / rate))
        widest_cell = (error / _ERRORS[order]) ** (1 / (2 * order - 1))
        depth = math.ceil(math.log2(width * rate / widest_cell))
        return cls(order, rate, amplitude, width, max(depth, DEPTHS[0]))

    def resized(self, width: float, depth: int) -> Self:
        return dataclasses.replace(self, width=width, depth=depth)

    @property
    def span(self) -> float:
        return self.width * self.rate

    @property
    def n_cells(self) -> int:
        return 1 << self.depth

    @property
    def least_terms(self) -> int:
        """The number of terms from which a block counts as dense."""
        return max(self.n_cells // 2, 4096)

    @functools.cached_property
    def lagrange(self) -> Floats:
        """A column for each node's polynomial, lowest power first."""
        others = [np.delete(self.nodes, k) for k in range(NODES)]
        scales = [np.prod(node - rest) for node, rest in zip(self.nodes, others, strict=True)]
        return np.column_stack([polynomial.polyfromroots(rest) for rest in others]) / scales

    @functools.cached_property
    def series(self) -> Floats:
        """The kernel in powers of the distance in half cells, to rounding."""
        powers = np.arange(NODES + 1)
        decay = [(-1) ** k / math.factorial(k) for k in powers.tolist()]
        in_lengths = np.convolve(decay, [1, 1, 1 / 3][: self.order])[: NODES + 1]
        cell = self.span / self.n_cells
        n_terms = 1 + np.flatnonzero(np.abs(in_lengths) * cell**powers > 1e-17)[-1]
        return (in_lengths * (cell / 2) ** powers)[:n_terms]

    def block_bytes(self, n_functions: int) -> int:
        return 8 * self.n_cells * (3 + n_functions * (2 * self.order + NODES))

    def require_room(self, n_blocks: int, n_functions: int) -> None:
        request = "Holding the region that the inputs have visited"
        n_bytes = n_blocks * self.block_bytes(n_functions)
        require_memory(n_bytes, request, "Use a longer length scale or a budget")

    def keys_of(self, x: Floats) -> Floats:
        """The block of each x."""
        return np.floor(x / self.width)

    def dense_blocks(self, centres: Floats, n_terms: int) -> tuple[Floats, float]:
        """The dense blocks' keys and about how many terms they hold, from a sample of centres."""
        keys, counts = np.unique(self.keys_of(centres), return_counts=True)
        held = counts * (n_terms / len(centres))
        is_dense = (held >= self.least_terms) & (np.abs(keys) <= MOST_KEY)
        return keys[is_dense], float(held[is_dense].sum())

    def as_terms(
        self, key: float, shares: Floats, low: float, high: float
    ) -> tuple[Floats, Floats]:
        """A block's centres and coefficients, given each cell's row of coefficients.

        A cell that `low` or `high` cuts gets new nodes between them, if its terms lay there.
        """
        used = np.flatnonzero(shares.any(axis=1))
        half, shares = self.width / self.n_cells / 2, shares[used]
        middles = key * self.width + (2 * used + 1) * half
        centres = middles[:, None] + half * self.nodes
        for cell in np.flatnonzero((centres[:, 0] < low) | (centres[:, -1] > high)):
            first, last = np.clip((np.array([low, high]) - middles[cell]) / half, -1, 1)
            inside = np.clip(
                middles[cell] + half * np.interp(self.nodes, [-1, 1], [first, last]), low, high
            )
            weights = polynomial.polyval((inside - middles[cell]) / half, self.lagrange)
            moved = np.linalg.lstsq(weights, shares[cell], rcond=1e-9)[0]
            if np.abs(weights @ moved - shares[cell]).max() <= 1e-7 * np.abs(shares[cell]).max():
                centres[cell], shares[cell] = inside, moved
        return centres.ravel(), shares.ravel()


class Tree(NodeEngine):
    """Terms in a `TreeStore`, or in a `MergingStore` if the kernel allows a `CellPlan`."""

    name = "tree"

    def obstacle(self) -> str:
        if self.budget:
            return NO_BUDGET
        if not all(function in ORDERS for function in self._function_names):
            return "it takes only Matern and Sobolev kernels"
        if self.space.dim > 1:
            return f"it takes one input dimension, not {self.space.dim}"
        if len(self.space.terms) > MOST_KERNEL_TERMS:
            return f"it takes a sum of at most {MOST_KERNEL_TERMS} kernels"
        return ""

    @property
    def _function_names(self) -> list[str]:
        """The name of each term's vector function, or ""."""
        return [form.function if (form := t.vector_form) else "" for t in self.space.terms]

    @functools.cached_property
    def _plan(self) -> CellPlan | None:
        """How dense terms are merged, or None if they are not."""
        term, *others = self.space.terms
        form = term.vector_form
        if others or not (self.tol and form and form.function in ("matern32", "matern52")):
            return None
        error = kernel_error(min(self.tol, COARSEST_TOL))
        return CellPlan.within(error, ORDERS[form.function], form.rate, term.amplitude)

    def _new_store(self, scaling: Scaling) -> TreeStore | MergingStore:
        shared = self.space.terms.compiled(1), scaling, self._function_names
        return MergingStore(*shared, self._plan) if self._plan else TreeStore(*shared)

    def _rough_n_terms(self) -> float:
        return math.inf if self._plan and self.store.blocks else super()._rough_n_terms()

    def _most_bytes(self) -> float:
        if not (plan := self._plan):
            return math.inf
        first, last = plan.keys_of(np.concatenate([self.space.low, self.space.high]))
        if max(-first, last) > MOST_KEY:
            return math.inf
        # A merge holds the old blocks, the new ones and a tree of their terms at once.
        each = (
            2 * plan.block_bytes(self._n_functions)
            + 4 * plan.least_terms * self.store.bytes_per_sample()
        )
        return (last - first + 1) * each

    def pending_warning(self, steps: Schedule) -> PendingWarning:
        tol = min(self.tol, COARSEST_TOL)
        error = self.space.c_k_squared * kernel_error(tol) if self._plan else 0
        return kernel_error_warning(error, tol, steps, self.name)

    def terms(self, within: Space | None = None) -> tuple[Floats, Floats]:
        centres, coefficients = self.store.terms()
        if not (blocks := self._plan and self.store.blocks):
            return centres, coefficients
        space, parts = self.space.overlap(within), [(centres[:, 0], coefficients)]
        for block, key in enumerate(blocks.keys):
            shares = self.store.scaling.combine(blocks.coefficients(block).swapaxes(0, 1))
            parts.append(blocks.plan.as_terms(key, shares, space.low[0], space.high[0]))
        centres, coefficients = map(np.concatenate, zip(*parts, strict=True))
        return centres[:, None], coefficients

    def _check_arrays(self, state: dict[str, Any]) -> None:
        n_moments = sum(ORDERS[function] for function in self._function_names)
        _check_shapes(state, self._n_functions, n_moments)
        _check_order(state, self.space)
        if not self._plan:
            require(state.get("blocks") is None, "no blocks for this kernel and tol")
            return
        count("next_census", state["next_census"], 1)
        if state["blocks"] is not None:
            _check_blocks(state["blocks"], self._n_functions, n_moments, self._plan.rate)


def _check_blocks(blocks: dict[str, Any], n_functions: int, order: int, rate: float) -> None:
    width, keys = real("width", blocks["width"], 0), blocks["keys"]
    is_usual = 0.99 <= width * rate / LEAST_SPAN <= 2.01 and math.frexp(width)[0] == 0.5
    require(is_usual and type(blocks["depth"]) is int, "blocks of a known size")
    n_cells = 1 << count("depth", blocks["depth"], DEPTHS[0], DEPTHS[-1])
    count("most_folds", blocks["most_folds"], 1)
    require_array(keys, "keys", (None,), np.int64)
    require(len(keys) and keys[0] >= -MOST_KEY and keys[-1] <= MOST_KEY, "blocks in range")
    require((keys[1:] > keys[:-1]).all(), "blocks in order")
    require_array(blocks["folds"], "folds", (None, 2))
    require_array(
        blocks["moments"], "moments", (len(keys), 2 * n_cells + 2, 1 + n_functions * order)
    )
    require_array(blocks["cells"], "cells", (len(keys), n_cells, 1 + n_functions * NODES))
    require_no_overflow(blocks["folds"])
    for records in (blocks["moments"], blocks["cells"]):
        require_no_overflow(records)
        epochs = records[..., 0]
        require(epochs.min() >= 0 and epochs.max() < len(blocks["folds"]), "known epochs")


def _check_shapes(state: dict[str, Any], n_functions: int, n_moments: int) -> None:
    leaves, nodes, children = state["leaves"], state["nodes"], state["children"]
    rows = 1 + 2 * n_functions * n_moments
    require_array(leaves, "leaves", (None, 1 + n_functions, FAN))
    require_array(nodes, "nodes", (None, rows, FAN))
    require_array(children, "children", (len(nodes), FAN), np.int32)
    require_known_epochs(state)
    for values in (leaves[:, 1:], nodes[:, 1:]):
        require_no_overflow(values)
    for block in (leaves, nodes):
        require(not block[:, 1:].any(where=block[:, :1] == VACANT), "nothing in vacant places")
    require(type(state["root"]) is type(state["height"]) is int, "whole numbers for the tree")


def _check_order(state: dict[str, Any], space: Space) -> None:
    """Check that the links form a search tree, by walking down it a level at a time."""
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
