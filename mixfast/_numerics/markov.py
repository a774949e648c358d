"""The closed classes, period, powers, stationary law and discounted sums of a stochastic matrix.

No product goes through BLAS, whose bits depend on its number of threads.

References
----------
W. K. Grassmann, M. I. Taksar and D. P. Heyman (1985), Regenerative analysis and steady state
distributions for Markov chains. Operations Research, 1107-1116.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._core.dense import add_product, dot, product
from mixfast._lib.checks import Floats

# A smaller probability of leaving a state may have lost digits to underflow.
_LEAST_EXIT = 1e-280
# The logarithm that stands for a probability of 0, should a state have no way out.
_NO_EXIT = -1e9
# At most this many states are eliminated one at a time, between products of matrices.
_PANEL = 32
# The most multiplications in one product of matrices. Ctrl-C is seen between products.
_WORK_AT_ONCE = 3e9


class NotMixing(ValueError):
    """A chain does not mix in the way that was asked for."""


def closed_classes(matrix: Floats) -> list[NDArray[np.intp]]:
    """The sets of states that reach each other and that the chain never leaves."""
    if matrix.all():
        return [np.arange(len(matrix))]
    from scipy.sparse.csgraph import connected_components

    moves = matrix > 0
    n_classes, labels = connected_components(_graph(moves), connection="strong")
    leaky = labels[(moves & (labels[:, None] != labels)).any(axis=1)]
    return [np.flatnonzero(labels == k) for k in np.setdiff1d(np.arange(n_classes), leaky)]


def _graph(moves: NDArray[np.bool_]) -> Any:
    """A square matrix in sparse form. SciPy's own conversion takes ten times as long."""
    from scipy.sparse import csr_array

    ends = np.broadcast_to(np.arange(len(moves), dtype=np.int32), moves.shape)[moves]
    starts = np.append(0, moves.sum(axis=1).cumsum()).astype(np.int32)
    return csr_array((np.ones(len(ends)), ends, starts), shape=moves.shape)


def period(irreducible: Floats) -> int:
    """The greatest common divisor of the lengths of the chain's cycles."""
    if irreducible.diagonal().any():
        return 1
    from scipy.sparse.csgraph import shortest_path

    steps = shortest_path(_graph(irreducible > 0), unweighted=True, indices=0).astype(np.int64)
    start, end = np.nonzero(irreducible)
    return int(np.gcd.reduce(steps[start] + 1 - steps[end]))


def obstacle_to_mixing(irreducible_or_doubly: Floats) -> str:
    """Why the chain does not mix, or "" if it does. It must have no transient states."""
    if (n := len(closed_classes(irreducible_or_doubly))) > 1:
        return f"it is reducible, with {n} sets of states that never reach each other"
    if (d := period(irreducible_or_doubly)) > 1:
        return f"it is periodic, and visits {d} sets of states in turn"
    return ""


def stationary_law(irreducible: Floats) -> Floats:
    """The stationary distribution, by the GTH elimination of Grassmann, Taksar and Heyman.

    It never subtracts, so every entry has a small relative error, even in a nearly reducible chain.
    """
    law, is_exact = _eliminated(irreducible.copy())
    if not is_exact:
        # With the rarest states first, underflow matters only where it separates likely ones.
        order = np.argsort(law, kind="stable")
        law[order], is_exact = _eliminated(irreducible[np.ix_(order, order)])
    return law if is_exact else _stationary_law_by_logs(irreducible)


def discounted_sums(P: Floats, discount: float, rewards: Floats) -> Floats:
    """The solution of v = rewards + discount P v, which loses no digits as the discount nears 1.

    It is the GTH elimination of the chain that ends with probability 1 - discount at each step.
    """
    n = len(P)
    work, exits, sums = np.zeros((n + 1, n + 1)), np.empty(n), rewards.copy()
    work[:n, :n], work[:n, n] = discount * P, 1 - discount
    _eliminate(work, exits)
    for k in range(1, n):
        sums[k] += dot(work[k, :k], sums[:k])
    sums[-1] /= exits[-1]
    for k in range(n - 2, -1, -1):
        sums[k] = (sums[k] + dot(work[k, k + 1 : n], sums[k + 1 :])) / exits[k]
    return sums


def _eliminated(work: Floats) -> tuple[Floats, bool]:
    """The law, and whether underflow has moved no entry by more than rounding or 1e-300.

    The matrix is overwritten.
    """
    n = len(work)
    law, exits, errors = np.zeros(n), np.ones(n), np.zeros(n)
    _eliminate(work, exits[:-1])
    law[-1] = 1
    # Each state may have lost an inflow of 1e-310, which is the unit of `errors`.
    with np.errstate(over="ignore", invalid="ignore"):
        for k in range(n - 2, -1, -1):
            inflows = work[k + 1 :, k].copy()
            law[k] = dot(law[k + 1 :], inflows)
            errors[k] = dot(errors[k + 1 :], inflows) + 1 / exits[k]
            law /= law.sum()
    return law, bool(exits.min() >= _LEAST_EXIT and (errors <= 1e295 * law + 1e10).all())


def _eliminate(work: Floats, exits: Floats) -> None:
    """Eliminate the first len(exits) states, in Crout's order: only their rows and columns change.

    Each gets its probability of moving to a later state, which divides its column. Halving the
    states leaves nearly all the arithmetic to products of matrices.
    """
    n = len(exits)
    if n > _PANEL:
        half = n // 2
        _eliminate(work, exits[:half])
        _add_product(work[half:n, half:], work[half:n, :half], work[:half, half:])
        _add_product(work[n:, half:n], work[n:, :half], work[:half, half:n])
        _eliminate(work[half:, half:], exits[half:])
        return
    # Compact copies, without the later states that have no move to or from these.
    is_linked = (np.arange(len(work)) < n) | work[:n].any(axis=0) | work[:, :n].any(axis=1)
    linked = np.flatnonzero(is_linked)
    rows, columns = work[:n, linked].copy(), work[linked, :n].T.copy()
    for k in range(n):
        add_product(rows[k : k + 1, k + 1 :], columns[None, :k, k], rows[:k, k + 1 :], 1)
        add_product(columns[k : k + 1, k + 1 :], rows[None, :k, k], columns[:k, k + 1 :], 1)
        exits[k] = max(rows[k, k + 1 :].sum(), 1e-300)
        columns[k, k + 1 :] /= exits[k]
    work[:n, linked] = rows
    work[linked, :n] = columns.T
    work[:n, :n] = np.triu(rows[:, :n]) + np.tril(columns[:, :n].T, -1)


def _add_product(total: Floats, left: Floats, right: Floats) -> None:
    """total += left @ right, without the rows and columns of zeros if those are many."""
    rows, columns = np.flatnonzero(left.any(axis=1)), np.flatnonzero(right.any(axis=0))
    if len(rows) * len(columns) * len(right) > _WORK_AT_ONCE:
        half = len(total) // 2
        _add_product(total[:half], left[:half], right)
        _add_product(total[half:], left[half:], right)
    elif 2 * len(rows) * len(columns) > total.size:
        add_product(total, left, right, 1)
    else:
        total[np.ix_(rows, columns)] += product(left[rows], right[:, columns])


def _stationary_law_by_logs(irreducible: Floats) -> Floats:
    """GTH elimination in logarithms, for likely states that only underflowing ones connect."""
    with np.errstate(divide="ignore"):
        work, n = np.log(irreducible), len(irreducible)
    for k in range(n - 1):
        sources, targets = (
            k + 1 + np.flatnonzero(each > -np.inf) for each in (work[k + 1 :, k], work[k, k + 1 :])
        )
        work[sources, k] -= np.logaddexp.reduce(work[k, targets], initial=_NO_EXIT)
        block = np.ix_(sources, targets)
        work[block] = np.logaddexp(work[block], work[sources, k, None] + work[k, targets])
    logs = np.zeros(n)
    for k in range(n - 2, -1, -1):
        logs[k] = np.logaddexp.reduce(logs[k + 1 :] + work[k + 1 :, k])
        logs[k:] -= logs[k:].max()
    law = np.exp(logs)
    return law / law.sum()


def power(P: Floats, k: int) -> Floats:
    """P^k. Rows are rescaled at each squaring, which would otherwise double their error."""
    if k == 1:
        return P
    half = power(P, k // 2)
    whole = matrix_product(half, half)
    whole = matrix_product(whole, P) if k % 2 else whole
    return whole / whole.sum(axis=1, keepdims=True)


def matrix_product(left: Floats, right: Floats) -> Floats:
    _add_product(total := np.zeros(left.shape), left, right)
    return total
