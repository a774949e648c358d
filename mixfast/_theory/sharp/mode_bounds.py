"""Bounds on each mode of the error at any time: docs/proof.md, parts 3 to 6.

`Corrector` solves the chain's Poisson equation, which splits the error into a constant, a
martingale and a remainder. `BlockRecursion` carries bounds on the three over a block of steps, and
on their sums for an average. `ModeBounds` starts it from the exact moments at t0.

References
----------
A. Benveniste, M. Métivier and P. Priouret (1990), Adaptive Algorithms and Stochastic
Approximations. Springer.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfast._core.theory.block_recursion import BlockRecursion
from mixfast._lib.checks import Floats
from mixfast._theory.sharp.finite_model import ExactMoments, FiniteModel, Unresolved

# The largest norm of the Poisson equation's inverse, which is about the chain's correlation time.
LONGEST_MEMORY = 1e9
# From each time on, the ratio of a block's end to its start.
GROWTHS = ((0, 1.02), (1e13, 1.25), (1e20, 4.0))
# The least such ratio for an estimate from the leading terms only.
LEADING_GROWTH = 1.5


def _product_bound(B: Floats, pi: Floats) -> Floats:
    """⟦B⟧ for a matrix function B of the state. If x bounds e, then ⟦B⟧ (1, x) bounds B (1, e)."""
    return np.column_stack([np.sqrt(pi @ B[:, :, 0] ** 2), np.abs(B[:, :, 1:]).max(axis=0)])


class Corrector:
    """F = P G_hat, where G_hat solves the Poisson equation, and the constants of (4) and (5)."""

    def __init__(self, model: FiniteModel) -> None:
        P, pi, k = model.P, model.pi, model.k
        equation = np.eye(len(pi)) - P + pi
        if np.linalg.svd(equation, compute_uv=False)[-1] * LONGEST_MEMORY < 1:
            raise Unresolved(f"the chain remembers its state for over {LONGEST_MEMORY:.0e} steps")
        G = np.dstack([model.Y, k[:, :, None] * k[:, None] - np.diag(model.mu)])
        G_hat = np.tensordot(np.linalg.inv(equation), G, 1)
        self.F = F = np.tensordot(P, G_hat, 1)
        # The factor outweighs the rounding in this difference.
        V = np.sqrt(np.maximum((1 + 1e-13) * np.tensordot(P, G_hat**2, 1) - F**2, 0))
        FY, Fk = (np.einsum("zji,zi->zj", F[:, :, 1:], each) for each in (model.Y, k))
        H = np.dstack([FY, Fk[:, :, None] * k[:, None] + model.lam * F[:, :, 1:]])
        self.of_F, self.of_V, self.of_H = (_product_bound(each, pi) for each in (F, V, H))
        # The two parts of the noise's term in (4): sigma sqrt(mu), and sigma kappa.
        weights = pi * model.noise_variance
        self.sigma_k, self.sigma_kappa = np.sqrt(weights @ k**2), np.sqrt(weights @ Fk**2)
        # The long-run variance of k k', by which two discretisations compare their memory.
        self.memory = float(np.einsum("z,zji,zji", pi, V[:, :, 1:], V[:, :, 1:]))


class Decomposition(NamedTuple):
    """The theorem's three parts of each mode, in a row for each time.

    They are a constant of size at most c, a centred part of variance at most p, and a remainder
    with a root mean square of at most r.
    """

    c: Floats
    p: Floats
    r: Floats


class ModeBounds:
    """Exact moments up to `t0`, and blocks after it. No result depends on the other times asked."""

    def __init__(
        self,
        exact: ExactMoments,
        corrector: Corrector,
        average_from: float,
        t0: int,
        leading_only: bool = False,
    ) -> None:
        self._exact, self._corrector, self._average_from = exact, corrector, average_from
        self._blocks = BlockRecursion(
            exact.model, corrector, exact.gamma, average_from, leading_only
        )
        self._t0, self._least_growth = t0, LEADING_GROWTH if leading_only else 1
        # The starts of the blocks so far, and the states there as `BlockRecursion` has them.
        self._starts, self._states = [float(t0)], np.empty((0, 8, len(exact.model.a)))

    def at(self, t: Floats) -> Decomposition:
        """The bounds for the last iterate or the average, whichever predicts, at flat times."""
        is_average = t > self._average_from
        # Sums are over the times before their own.
        ends = t + is_average
        self._exact.advance_to(int(min(ends.max(initial=1), self._t0)))
        found, is_late = np.empty((3, len(t), len(self._exact.model.a))), ends > self._t0
        found[:, ~is_late] = self._early(t[~is_late].astype(np.intp), is_average[~is_late, None])
        if is_late.any():
            found[:, is_late] = self._late(ends[is_late], is_average[is_late, None])
        # Late sums have already been divided by their time.
        count = (ends - self._average_from) / np.where(is_late, ends, 1)
        n = np.where(is_average, count, 1)[:, None]
        return Decomposition(found[0] / n, found[1] / n / n, found[2] / n)

    def _early(self, t: NDArray[np.intp], is_average: NDArray[np.bool_]) -> Floats:
        """c, p and r from the exact moments, or for an average their sums."""
        means, variances = self._exact.by_time(t.max(initial=1))
        is_summed = np.arange(1, len(means) + 1)[:, None] >= self._average_from
        sum_c, sum_r = (np.cumsum(is_summed * each, axis=0) for each in (means, np.sqrt(variances)))
        c, p, zero = np.abs(means[t - 1]), variances[t - 1], np.zeros_like(means[t - 1])
        return np.where(is_average, [np.abs(sum_c[t - 1]), zero, sum_r[t - 1]], [c, p, zero])

    def _late(self, ends: Floats, is_average: NDArray[np.bool_]) -> Floats:
        """c, p and r or their sums, by a last short block from the kept state before each time."""
        starts = self._starts_before(ends.max())
        before = np.searchsorted(starts, ends) - 1
        new = np.empty((len(ends), *self._states.shape[1:]))
        self._blocks.advance(starts[before], self._states[before], ends, new)
        return np.where(is_average, new[:, 3:6].swapaxes(0, 1), new[:, :3].swapaxes(0, 1))

    def _starts_before(self, last: float) -> Floats:
        """The starts of at least the blocks that start before `last`. Their states are kept."""
        n = len(self._states)
        while (end := self._end_of_block(self._starts[-1])) < last:
            self._starts.append(end)
        starts = np.array(self._starts)
        if len(starts) > n:
            known, n = (self._states, n) if n else (self._first_state()[None], 1)
            states = np.pad(known, [(0, len(starts) - n), (0, 0), (0, 0)])
            self._blocks.advance(starts[n - 1 : -1], states[n - 1 : -1], starts[n:], states[n:])
            self._states = states
        return starts

    def _end_of_block(self, t: float) -> float:
        growth = max(self._least_growth, *(each for start, each in GROWTHS if t >= start))
        end = max(t + 1, float(math.floor(growth * t)))
        return min(end, float(self._average_from)) if t < self._average_from else end

    def _first_state(self) -> Floats:
        assert self._exact.t == self._t0
        mean, p = self._exact.corrected(self._corrector.F)
        sums = self._early(np.array([self._t0 - 1]), np.array([[True]]))[:, 0] / self._t0
        zero = np.zeros_like(p)
        return np.array([np.abs(mean), p, zero, *sums, zero, zero])
