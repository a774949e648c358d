"""The variation of a function within the cells of a discretised chain.

The expected error and the sharp bound both replace a continuous chain by a finite one, whose states
are the midpoints of cells. An adaptive quadrature gives the mean and the variance, in each cell, of
what the midpoints miss. The mean can be added to the target, and the variance counted as noise.
"""

from typing import NamedTuple

import numpy as np

from mixfast._dependence.chains.base import DiscretisedChain
from mixfast._lib.checks import Floats
from mixfast._numerics.cubics import spline
from mixfast._numerics.quadrature import unit_of
from mixfast._problems.quadrature.panels import COARSE_ORDER
from mixfast._problems.quadrature.rule import Quadrature

# The factor on a diffusing chain's stay in a cell. An end cell of Clayton(5) needs about 3.
DIFFUSION_FACTOR = 5


class CellResidual(NamedTuple):
    """In each cell, the mean and the standard deviation of what the midpoints miss."""

    mean: Floats
    deviation: Floats


def cell_residual(cells: DiscretisedChain, quadrature: Quadrature | None) -> CellResidual:
    """The residual of the function that the quadrature is adapted to, or 0 without one."""
    n, x = len(cells.law), cells.x[:, 0]
    if quadrature is None or not cells.is_approximate:
        return CellResidual(np.zeros(n), np.zeros(n))
    edges = np.cumsum(cells.law)[:-1]
    panels = quadrature.panels[0].with_edges_at_levels(edges)
    panel_midpoints = panels.levels((panels.edges[:-1] + panels.edges[1:]) / 2)
    cell = np.repeat(np.searchsorted(edges, panel_midpoints), COARSE_ORDER)
    nodes, weights = panels.axis(COARSE_ORDER)
    weights = weights / np.bincount(cell, weights)[cell]
    at_midpoints, values = quadrature.target(cells.x), quadrature.target(nodes[:, None])
    unit = unit_of(at_midpoints, values)

    def residual_from(reference: Floats) -> Floats:
        missed = values / unit - reference
        mean = np.bincount(cell, weights * missed, n)
        return np.array([mean, np.sqrt(np.bincount(cell, weights * (missed - mean[cell]) ** 2, n))])

    distinct, first = np.unique(x, return_index=True)
    # Far out, a cubic would run away.
    near = np.clip(nodes, 2 * distinct[0] - distinct[1], 2 * distinct[-1] - distinct[-2])
    from_spline = residual_from(spline(distinct, at_midpoints[first] / unit, near))
    # Cells stand for a smooth curve through their midpoints, except where that oscillates.
    from_steps = residual_from(at_midpoints[cell] / unit)
    better = np.where(from_spline[1] <= from_steps[1], from_spline, from_steps)
    return CellResidual(*(unit * better))


def variance_inflation(cells: DiscretisedChain) -> Floats:
    """For each cell, a generous ratio of the long-run variance of its residual to the variance.

    A stay of n steps repeats a value up to 2 n - 1 times. Where the chain's moves are shorter than
    the cell it diffuses, and then stays for some times the square of what the cells' matrix says.
    A chance of staying that all cells share is an atom of the copula, which the matrix has right.
    """
    leaving = np.maximum(1 - cells.P.diagonal(), 1e-12)
    return (2 / leaving - 1) * (1 + DIFFUSION_FACTOR * (leaving.max() / leaving - 1))
