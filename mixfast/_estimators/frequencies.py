"""A table as a multiset of rows, in which a weight is a frequency.

Neither the order of the rows nor a split of one's weight among repeats changes the result. So a
shuffled fit has the meaning of `sample_weight` that scikit-learn asks for.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats

# Larger frequencies are scaled down to about so many steps in all, or so many for each row.
_MOST_STEPS, _MOST_STEPS_PER_ROW = 100_000, 4


def unit_steps(
    rows: Floats, targets: NDArray[Any], weights: Floats | None
) -> tuple[NDArray[np.intp], Floats | None]:
    """The row and the weight of each step of a pass. A heavy row takes several, so none overshoots.

    The weights are at most 1, and None if they all are 1.
    """
    order = np.arange(len(rows)) if weights is None else np.flatnonzero(weights)
    if not len(order):
        raise ValueError("the weight of every row is zero, so there is nothing to fit")
    order, starts = _grouped(rows, targets.reshape(len(rows), -1).astype(np.float64), order)
    totals = np.add.reduceat(np.ones(len(order)) if weights is None else weights[order], starts)
    # Weights that sum to 1, as in boosting, would otherwise leave the function near 0.
    n_steps = np.clip(
        totals.sum(), len(totals), max(_MOST_STEPS, _MOST_STEPS_PER_ROW * len(totals))
    )
    totals *= n_steps / totals.sum()
    # The slack keeps the rounding of a sum from adding a step.
    counts = np.ceil(totals * (1 - 1e-9)).astype(np.intp)
    shares = totals.repeat(counts) / counts.repeat(counts)
    return order[starts].repeat(counts), None if (shares == 1).all() else shares


def _grouped(rows: Floats, targets: Floats, chosen: NDArray[np.intp]) -> tuple[Any, Any]:
    """The chosen rows in an order that their values fix, and the start of each run of equals."""
    # One key sorts many times faster than all the columns. BLAS might round equal rows differently.
    direction = np.random.default_rng(0).uniform(1, 2, rows.shape[1] + targets.shape[1])
    keys = np.einsum("ij,j->i", rows, direction[: rows.shape[1]])
    keys += np.einsum("ij,j->i", targets, direction[rows.shape[1] :])
    order = chosen[np.argsort(keys[chosen])]
    is_repeat = np.diff(keys[order], prepend=np.nan) == 0

    def differ(places: Any) -> Any:
        this, last = order[places], order[places - 1]
        return (rows[this] != rows[last]).any(axis=1) | (targets[this] != targets[last]).any(axis=1)

    if differ(np.flatnonzero(is_repeat)).any():
        # A huge column has swamped the others in the key.
        order = chosen[np.lexsort(np.hstack([rows, targets])[chosen].T)]
        is_repeat[1:] = ~differ(np.arange(1, len(order)))
    return order, np.flatnonzero(~is_repeat)
