"""Checks of a stored model. Compiled code trusts every size and index in it."""

import math
from typing import Any

import numpy as np

from mixfast._engines import basis as _basis
from mixfast._engines.basis import Basis, Factor, Product
from mixfast._engines.settings import Setup
from mixfast._kernels.terms import Term
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import Floats, count, real

# As in src/simd/tree_sums.h.
FAN, VACANT, MOST_HEIGHT = 16, 1e300, 10
_TREE_ORDERS = {"matern12": 1, "sobolev": 2, "matern32": 2, "matern52": 3}
_MOST_ENTRIES = 64


def check_basis(basis: Basis, setup: Setup) -> None:
    require(len(basis.products) == len(setup.terms), "a basis for each term of the kernel")
    for product, term in zip(basis.products, setup.terms, strict=True):
        if term.kind == "polynomial":
            require(product == _basis.product_for(term, setup), "the kernel's own monomials")
        else:
            _check_rbf(product, term, setup)
    require(basis.size <= _basis.MOST_STORED, "a basis within the cap on features")
    require(basis.n_active <= _basis.MOST_ACTIVE, "a basis within the cap on features")


def _check_rbf(product: Product, term: Term, setup: Setup) -> None:
    real("omitted", product.omitted, 0, 0.1)
    require(
        len(product.factors) == setup.dim <= _basis.MOST_DIMENSIONS, "a factor for each dimension"
    )
    for axis, factor in enumerate(product.factors):
        align = _basis.ALIGN if axis == setup.dim - 1 else 1
        sizes = factor.size, factor.nodes_per_cell, factor.first_cell, factor.n_cells
        require(all(type(each) is int for each in sizes), "whole numbers in the basis")
        require(0 < factor.size <= _MOST_ENTRIES and factor.size % align == 0, "whole vectors")
        own = term.lengths(setup.dim)[axis], term.amplitude if axis == 0 else 1, 1, 0
        given = factor.length, factor.amplitude, factor.dim, factor.degree
        require(given == own, "the basis to be the kernel's")
        _check_reach(factor, align, np.array([setup.low[axis], setup.high[axis]]))


def _check_reach(factor: Factor, align: int, ends: Floats) -> None:
    """The features must cover the domain."""
    offsets = ends - real("origin", factor.origin)
    if factor.kind == "taylor":
        reach = real("reach", factor.reach, 0, 8)
        require(np.abs(offsets).max() / factor.length <= 1e-6 + reach + 1, "a series that reaches")
        require((factor.n_cells, factor.nodes_per_cell) == (1, 1), "one cell for a series")
        return
    require(factor.kind == "window" and factor.nodes_per_cell == align, "a known kind of factor")
    real("spacing", factor.spacing, 0.1, 2)
    count("n_cells", factor.n_cells, 1, _basis.MOST_STORED)
    count("first_cell", factor.first_cell, -(2**40), 2**40)
    first, last = offsets / factor.cell_width - factor.first_cell
    require(first > -0.4995 and last < factor.n_cells - 0.5005, "cells that cover the domain")


def check_engine(state: dict[str, Any], setup: Setup, method: str, basis: Basis | None) -> None:
    channels = 1 + setup.average
    require(type(state["n_seen"]) is int, "n_seen to be a whole number")
    count("n_seen", state["n_seen"])
    require(2.0**-64 <= abs(real("scale", state["scale"])) < 1e30, "a usable scale")
    for name in ("weight", "weight_error"):
        real(name, state[name], -1e30, 1e30)
    if basis is not None:
        require_array(state["vectors"], "vectors", (channels, basis.size))
        _require_moderate(state["vectors"])
        return
    require_array(state["inner_products"], "inner_products", (3,))
    if method == "tree":
        _check_tree(state, setup, channels)
        return
    terms = state["terms"]
    require_array(terms, "terms", (None, setup.dim + channels))
    centres = terms[:, : setup.dim]
    require(((centres >= setup.low) & (centres <= setup.high)).all(), "centres inside the domain")
    _require_moderate(terms)
    for name in ("largest_value", "lost", "lost_from_sum"):
        real(name, state[name], 0)
    if setup.budget:
        require(len(terms) <= setup.budget, "no more terms than the budget")
        require_array(state["novelties"], "novelties", (len(terms),))


def _require_moderate(values: Floats) -> None:
    require(np.abs(values).max(initial=0) < 1e200, "coefficients that cannot overflow")


def _check_tree(state: dict[str, Any], setup: Setup, channels: int) -> None:
    leaves, nodes, children = state["leaves"], state["nodes"], state["children"]
    rows = 1 + 2 * channels * sum(_TREE_ORDERS[term.kind] for term in setup.terms)
    require_array(leaves, "leaves", (None, 1 + channels, FAN))
    require_array(nodes, "nodes", (None, rows, FAN))
    require_array(children, "children", (len(nodes), FAN), np.int32)
    require_array(state["folds"], "folds", (None, 2))
    for values in (leaves[:, 1:], nodes[:, 1:], state["folds"]):
        _require_moderate(values)
    for block in (leaves, nodes):
        require(not block[:, 1:].any(where=block[:, :1] == VACANT), "nothing in vacant places")
    for name, n in (("leaf_epochs", len(leaves)), ("node_epochs", len(nodes))):
        require_array(state[name], name, (n,), np.int64)
        require(((state[name] >= 0) & (state[name] < len(state["folds"]))).all(), "known epochs")
    require(type(state["root"]) is type(state["height"]) is int, "whole numbers for the tree")

    # Walk down a level at a time, with the interval that each node or leaf is for.
    level, unvisited = np.array([count("root", state["root"])]), len(nodes)
    low, high = setup.low, np.nextafter(setup.high, math.inf)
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
