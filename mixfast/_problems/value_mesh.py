"""The value function of a copula chain, by Ulam's method with Richardson extrapolation.

A step stays at u with some probability, goes to 1 - u with another, and otherwise spreads out. So
V is explicit in the reward and in W, the mean of V after a step that spreads. Only W is tabulated.
It is smooth even if the reward jumps, and its means on cells are right to second order.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from mixfast._dependence.chains.copula_chain import CopulaChainSource
from mixfast._dependence.copulas.copula import law_of
from mixfast._dependence.copulas.law import Law
from mixfast._dependence.copulas.mesh import MAX_SCORE, CellMesh, checkerboard_breaks, mean_h
from mixfast._dependence.copulas.scores import scores_for
from mixfast._dependence.processes.functions import InputFunction
from mixfast._lib.checks import Floats
from mixfast._lib.limits import require_memory
from mixfast._numerics import markov
from mixfast._numerics.cubics import spline
from mixfast._numerics.integrate import integrate
from mixfast._numerics.quadrature import weighted_norm
from mixfast._problems.quadrature.panels import FARTHEST_SCORE, TAIL_SCORE, Panels

# Errors in L2, relative to V's norm: by the number of halvings of the cells, one that ends them.
# More than the last is refused.
ENOUGH = (0, 0, 1e-6, 1e-5, 1e-3)


class _Table(NamedTuple):
    """A function of the normal score: a spline between two `breaks`, and linear in the tails."""

    knots: Floats
    values: Floats
    breaks: Floats

    def __call__(self, scores: Floats) -> Floats:
        inside, found = scores.clip(self.knots[0], self.knots[-1]), np.empty(len(scores))
        of_knots, parts = np.searchsorted(self.breaks, self.knots), self.breaks.searchsorted(inside)
        for part in np.flatnonzero(np.bincount(parts)):
            own, here = of_knots == part, parts == part
            found[here] = spline(self.knots[own], self.values[own], inside[here])
        # The outermost cells are noisy, so each slope is taken over many.
        ends, inward = self.knots[[0, -1]], np.array([0.25, -0.25])
        slopes = (np.interp(ends + inward, self.knots, self.values) - self.values[[0, -1]]) / inward
        return found + (scores - inside) * slopes[(scores > 0).astype(np.intp)]


class MeshValues:
    """V at any inputs. `accuracy` estimates its error in L2, from the change with finer cells."""

    accuracy: float
    _table: _Table

    def __init__(self, chain: CopulaChainSource, reward: InputFunction, discount: float) -> None:
        self._chain, self._reward, self._discount = chain, reward, discount
        law = law_of(chain.chain.copula).simplified
        self._same, self._opposite = _on_cells(law, CellMesh(np.array([0.5])))[1]
        gain = discount / (1 - discount * (self._same + self._opposite))
        coarse: _Table | None = None
        table: _Table | None = None
        for halvings, enough in enumerate(ENOUGH):
            cells = _cells(law, halvings)
            (fine, in_ends, size), earlier = self._solved(law, cells), table
            if coarse:
                table = fine._replace(values=(4 * fine.values - coarse(fine.knots)) / 3)
            coarse = fine
            if table and earlier:
                change = weighted_norm(cells.masses[1:-1], table.values - earlier(table.knots))
                # Beyond the last edge, the mean score is about 1 / edge further out.
                missed = in_ends - table(np.array([-1, 1]) * (TAIL_SCORE + 1 / TAIL_SCORE))
                in_tails = 3 * weighted_norm(cells.masses[[0, -1]], missed)
                self._table, self.accuracy = table, gain * math.hypot(change, in_tails)
                if gain * change <= max(enough * size, gain * in_tails):
                    break
        if not self.accuracy <= ENOUGH[-1] * size:
            cause = (
                "it grows too fast in the marginal's tails. Clip the reward, or use lighter tails"
                if in_tails > change
                else "the chain moves too little in a step, or keeps the reward's jumps. Thin the "
                "chain, lower the discount, or smooth the reward"
            )
            raise ValueError(
                f"the value function can be found only to {self.accuracy / size:.0e} of its size, "
                f"so errors cannot be measured from it: {cause}"
            )

    def __call__(self, points: Floats) -> Floats:
        u = self._chain.levels(points[:, 0])
        scores = scores_for(math.inf).score(u.inside()).clip(-FARTHEST_SCORE, FARTHEST_SCORE)
        stays, turns = 1 - self._discount * self._same, self._discount * self._opposite
        values = stays * (self._reward(points) + self._discount * self._table(scores))
        if turns:
            opposite = self._chain.quantile(u.q.clip(2.0**-53, 1 - 2.0**-53))[:, None]
            values += turns * (self._reward(opposite) + self._discount * self._table(-scores))
        return values / ((stays - turns) * (stays + turns))

    def _solved(self, law: Law, cells: CellMesh) -> tuple[_Table, Floats, float]:
        """W on the inner cells and on the two outer ones, and the norm of V."""
        task = f"Finding the value function on {len(cells.masses):,} cells"
        require_memory(70 * len(cells.masses) ** 2, task, "Use a smoother reward")
        inner = scores_for(math.inf).score(cells.levels)
        edges = np.concatenate([[-FARTHEST_SCORE], inner, [FARTHEST_SCORE]])
        matrix = _on_cells(law, cells)[0]
        values = markov.discounted_sums(matrix, self._discount, self._mean_rewards(edges))
        spread = (matrix * values).sum(axis=1) - self._same * values - self._opposite * values[::-1]
        # W jumps at a checkerboard's edges.
        jumps = checkerboard_breaks(law.regularity.checkerboard_sizes)
        breaks = inner[np.isin(np.minimum(*cells.levels), jumps)]
        table = _Table((inner[1:] + inner[:-1]) / 2, spread[1:-1], breaks)
        return table, spread[[0, -1]], weighted_norm(cells.masses, values)

    def _mean_rewards(self, edges: Floats) -> Floats:
        panels, ends = Panels(self._chain, True, edges), np.column_stack([edges[:-1], edges[1:]])

        def weighted(_: object, scores: Floats) -> Floats:
            states, density = panels.locate(scores)
            return self._reward(states.reshape(-1, 1)).reshape(scores.shape) * density

        least = 1e-14 * np.abs(weighted(None, edges)).max()
        return integrate(weighted, ends, absolute=least) / panels.masses()


def _cells(law: Law, halvings: int) -> CellMesh:
    """Cells by normal score, with wider ones far into the tails, where a reward may be large."""
    scores = np.linspace(-TAIL_SCORE, -MAX_SCORE, 12 << halvings, endpoint=False)
    inner = CellMesh.by_score(halvings, law.regularity).levels.p
    return CellMesh(np.append(scores_for(math.inf).probability(scores).p, inner[inner <= 0.5]))


def _on_cells(law: Law, cells: CellMesh) -> tuple[Floats, Floats]:
    """A law's matrix, and its masses on the two diagonals.

    `Mesh.transition` multiplies with BLAS, whose bits depend on its number of threads.
    """
    if law.is_mixture:
        parts = [[weight * each for each in _on_cells(part, cells)] for weight, part in law.parts]
        matrix, masses = (functools.reduce(np.add, each) for each in zip(*parts, strict=True))
        return matrix, masses
    if law.is_product:
        matrices, diagonals = [], np.eye(2)
        for factor, times in law.factors:
            matrix, masses = _on_cells(factor, cells)
            matrices.append(markov.power(matrix, times))
            diagonals = diagonals @ np.linalg.matrix_power([masses, masses[::-1]], times)
        return functools.reduce(markov.matrix_product, matrices), diagonals[0]
    with np.errstate(all="ignore"):
        matrix = cells.matrix(step := cells.transition(law))
        # Far out, differences of the cdf have no digits left, but those of h do.
        n_far = int((scores_for(math.inf).score(cells.levels) < 1e-9 - MAX_SCORE).sum())
        if n_far and law.diagonal_masses is None:
            for rows in (np.arange(n_far), np.arange(len(matrix) - n_far, len(matrix))):
                cdf = mean_h(law, cells.edges.at(np.append(rows, rows[-1] + 1)), cells.levels)
                matrix[rows] = np.diff(cdf, prepend=0, append=1)
    return matrix, np.array(step.conditionals[:2])
