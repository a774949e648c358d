"""Checks of probability vectors and transition matrices, in the precision that they came in."""

from typing import Any

import numpy as np

from mixfast._lib.arrays import floats, rounding_of
from mixfast._lib.checks import Floats
from mixfast._lib.columns import Names, column_names, in_state_order, index_names

# How far from 1 the sum of some probabilities may be.
_SUM_TOLERANCE = 1e-9


def probabilities(name: str, values: Any) -> Floats:
    """Numbers that are at least 0 and sum to 1. Those in float32 are rescaled to do so."""
    given, tolerance = floats(name, values), _sum_tolerance(values)
    if not ((given >= 0).all() and abs(given.sum() - 1) <= tolerance):
        raise ValueError(f"{name} must be at least 0 and sum to 1, not {given.tolist()}")
    return given if tolerance == _SUM_TOLERANCE else given / given.sum()


def stochastic_matrix(name: str, values: Any, *, doubly: bool = False) -> Floats:
    """A read-only copy of a square matrix whose rows, and columns if `doubly`, sum to 1.

    The columns of a frame are put in the order of its rows.
    """
    matrix, tolerance = np.array(floats(name, values)), _sum_tolerance(values)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise ValueError(f"{name} must be square, not of shape {matrix.shape}")
    matrix = _by_label(name, matrix, index_names(values), column_names(values), doubly)
    if not (valid := (matrix >= 0) & (matrix <= 1 + tolerance)).all():
        i, j = np.argwhere(~valid)[0]
        raise ValueError(f"entry [{i}, {j}] of {name} is {matrix[i, j]}, not a probability")
    if tolerance > _SUM_TOLERANCE:
        _require_unit_sums(name, matrix, tolerance, doubly)
        matrix = _balanced(matrix) if doubly else matrix / matrix.sum(axis=1, keepdims=True)
    _require_unit_sums(name, matrix, _SUM_TOLERANCE, doubly)
    matrix.flags.writeable = False
    return matrix


def _by_label(name: str, matrix: Floats, rows: Names, columns: Names, is_grid: bool) -> Floats:
    """In a grid, the order of the states has a meaning, and only their numbers can tell it."""
    if rows is None:
        return matrix
    in_state_order(name, matrix, rows, None)
    places = np.arange(len(matrix), dtype=float)
    order = in_state_order(f"the header of {name}", places, columns, rows)
    if is_grid and not np.array_equal(order, places) and rows != tuple(map(str, range(len(rows)))):
        raise ValueError(
            f"the rows and the columns of {name} have their labels in different orders; put both "
            "in order from the lowest cell to the highest, as with matrix.loc[cells, cells]"
        )
    return matrix.take(order.astype(np.intp), axis=1)


def _sum_tolerance(values: Any) -> float:
    return max(_SUM_TOLERANCE, min(16 * rounding_of(values), 2e-3))


def _require_unit_sums(name: str, matrix: Floats, tolerance: float, doubly: bool) -> None:
    lines = {"row": 1, "column": 0} if doubly else {"row": 1}
    for line, axis in lines.items():
        sums = matrix.sum(axis=axis)
        if (wrong := np.abs(sums - 1) > tolerance).any():
            k = np.argmax(wrong)
            raise ValueError(
                f"{line} {k} of {name} sums to {sums[k]:.12g}; every {' and '.join(lines)} must "
                "sum to 1"
            )


def _balanced(matrix: Floats) -> Floats:
    """Rescale the rows and columns of a nearly doubly stochastic matrix, by Newton's method."""
    for _ in range(3):
        rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
        jacobian = np.block([[np.diag(rows), matrix], [matrix.T, np.diag(columns)]])
        changes = np.linalg.lstsq(jacobian, 1 - np.concatenate([rows, columns]), rcond=1e-12)[0]
        matrix = matrix * np.outer(*np.exp(changes).reshape(2, -1))
    return matrix
