"""The closed classes, period and stationary distribution of a stochastic matrix."""

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats


class NotMixing(ValueError):
    """A chain does not mix in the way that was asked for."""


def closed_classes(matrix: Floats) -> list[NDArray[np.intp]]:
    """The sets of states that reach each other and that the chain never leaves."""
    if matrix.all():
        return [np.arange(len(matrix))]
    from scipy.sparse.csgraph import connected_components

    n_classes, labels = connected_components(matrix > 0, connection="strong")
    leaky = labels[((matrix > 0) & (labels[:, None] != labels)).any(axis=1)]
    return [np.flatnonzero(labels == k) for k in np.setdiff1d(np.arange(n_classes), leaky)]


def period(irreducible: Floats) -> int:
    if irreducible.diagonal().any():
        return 1
    from scipy.sparse.csgraph import shortest_path

    steps = shortest_path(irreducible > 0, unweighted=True, indices=0).astype(np.int64)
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
    """The stationary distribution, by the elimination of Grassmann, Taksar and Heyman.

    It never subtracts, so every entry has a small relative error, even in a nearly reducible chain.
    """
    work, n = irreducible.copy(), len(irreducible)
    for k in range(n - 1):
        work[k, k + 1 :] += work[k, :k] @ work[:k, k + 1 :]
        work[k + 1 :, k] += work[k + 1 :, :k] @ work[:k, k]
        work[k + 1 :, k] /= max(work[k, k + 1 :].sum(), 1e-300)
    law = np.zeros(n)
    law[-1] = 1
    for k in range(n - 2, -1, -1):
        law[k] = law[k + 1 :] @ work[k + 1 :, k]
        law /= law.sum()
    return law


def power(P: Floats, k: int) -> Floats:
    """P^k. Rows are rescaled at each squaring, which would otherwise double their error."""
    if k == 1:
        return P
    half = power(P, k // 2)
    product = half @ half @ P if k % 2 else half @ half
    return product / product.sum(axis=1, keepdims=True)
