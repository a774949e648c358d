"""Quadrature against a chain's stationary law, adapted to the kernel and the target.

Each axis is cut into panels, and a panel is halved while a Gauss and a Lobatto rule disagree on it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import legendre

from mixfast._chains.base import Coordinate
from mixfast._engines.choice import choose_engine
from mixfast._engines.space import Space
from mixfast._lib.checks import LARGEST, Floats
from mixfast._lib.limits import require_memory
from mixfast._numerics import integrate
from mixfast._numerics.grid import Axis, Grid

# Nodes in a panel: for the coarse rule that steers and checks, and for the rule that is used.
COARSE_ORDER, ORDER = integrate.ORDER, 16
# A kink in the kernel defeats high orders, so rough kernels get many small panels.
ROUGH_ORDER = 4
# The most nodes: where a product with the kernel's matrix takes linear time, and where quadratic.
MOST_NODES, MOST_DIRECT_NODES = 2**19, 2**13
# Normal scores beyond this hold a probability of 1e-15.
FARTHEST_SCORE = 8.0
SCANNED = 2**16

Function = Callable[[Floats], Floats]


@dataclasses.dataclass(frozen=True)
class Panels:
    """Intervals of a parameter: the probability u, or its normal score, which tames tails."""

    chain: Coordinate
    by_score: bool
    edges: Floats

    def locate(self, parameter: Floats) -> tuple[Floats, Floats]:
        """The states at these parameters, and the parameter's density there."""
        u, density = parameter, np.ones_like(parameter)
        if self.by_score:
            from scipy.special import ndtr

            u, density = ndtr(parameter), np.exp(-(parameter**2) / 2) / math.sqrt(2 * math.pi)
        states = self.chain.quantile(np.clip(u, 2.0**-53, 1 - 2.0**-53).ravel())
        return np.clip(states, -LARGEST, LARGEST).reshape(u.shape), density

    def place(self, nodes: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """A rule for [-1, 1] on each panel, one panel a row."""
        half = np.diff(self.edges)[:, None] / 2
        states, density = self.locate(self.edges[:-1, None] + half * (1 + nodes))
        return states, half * weights * density

    def axis(self, order: int) -> Axis:
        states, weights = self.place(*legendre.leggauss(order))
        return Axis(states.ravel(), weights.ravel())

    def divided(self, parts: Floats) -> "Panels":
        """Each panel in this many equal parts."""
        ends = np.concatenate([[0], np.cumsum(parts)])
        return dataclasses.replace(self, edges=np.interp(np.arange(ends[-1] + 1), ends, self.edges))


def grids_for(
    chains: Sequence[Coordinate], target: Function, space: Space, lam: float
) -> tuple[Grid, Grid]:
    """A grid for integrating the target against kernel sections, and a coarser one to check it.

    `target` takes (n, d) points.
    """
    dim = len(chains)
    direct = choose_engine(space).quadratic
    most = round((MOST_DIRECT_NODES if direct else MOST_NODES) ** (1 / dim))
    # An error in the integrals reaches f_lambda multiplied by up to C_K^2 / lam.
    tolerance = 1e-10 * float(np.clip(lam / space.c_k_squared, 1e-3, 1))
    wanted = space.terms.rough_nodes
    most_panels = max(1, most // (8 * ROUGH_ORDER if wanted else ORDER))

    fine, coarse = [], []
    for axis, chain in enumerate(chains):
        if chain.atoms is not None:
            fine.append(Axis(*chain.atoms))
            coarse.append(fine[-1])
            continue
        sections = _sections(chains, target, axis)
        disagreement = functools.partial(_disagreement, sections, space, axis)
        panels = _adapt(chain, sections, disagreement, tolerance, most_panels)
        if wanted:
            n_nodes = min(most, max(wanted, 256 * len(panels.edges)))
            panels = panels.divided(_even_out(panels, n_nodes // (2 * ROUGH_ORDER)))
            coarse.append(panels.axis(ROUGH_ORDER))
            fine.append(panels.divided(np.full(len(panels.edges) - 1, 2)).axis(ROUGH_ORDER))
        else:
            coarse.append(panels.axis(COARSE_ORDER))
            fine.append(panels.axis(ORDER))
    n_nodes = math.prod(len(axis.nodes) for axis in fine)
    require_memory(200 * n_nodes, f"A quadrature of {n_nodes:,} nodes", "Use fewer states")
    return Grid(fine), Grid(coarse)


def _sections(chains: Sequence[Coordinate], target: Function, axis: int) -> Function:
    """The target along one axis, for a few fixed values of the other coordinates."""
    levels = np.array([0.07, 0.31, 0.52, 0.77, 0.96][: 1 if len(chains) == 1 else None])
    bases = np.column_stack([c.quantile(np.roll(levels, 2 * k)) for k, c in enumerate(chains)])

    def sections(states: Floats) -> Floats:
        points = np.repeat(bases, states.size, axis=0)
        points[:, axis] = np.tile(states.ravel(), len(bases))
        return target(points).reshape(len(bases), *states.shape)

    return sections


def _disagreement(sections: Function, space: Space, axis: int, panels: Panels) -> Floats:
    """For each panel, the worst gap between the rules over products like those of the problem."""
    states, weights = panels.place(*integrate.gauss_minus_lobatto())
    values = sections(states)
    size = np.sqrt((np.abs(weights) * values**2).sum(axis=(1, 2)).max() / 2)
    # Kernel sections at the panel's ends and middle, which are Lobatto nodes.
    centres = states.T[[COARSE_ORDER, COARSE_ORDER * 3 // 2, -1], :, None]
    shapes = [np.ones_like(states), *space.terms.profiles(states, centres, axis, space.dim)]
    scaled = values / (size or 1)
    integrands = [scaled**2, *(s**2 for s in shapes), *(s * scaled for s in shapes)]
    gaps = [np.abs((weights * f).sum(axis=-1)).reshape(-1, len(states)) for f in integrands]
    return np.concatenate(gaps).max(axis=0)


def _adapt(
    chain: Coordinate,
    sections: Function,
    disagreement: Callable[[Panels], Floats],
    tolerance: float,
    most: int,
) -> Panels:
    """The better of the parametrisations that suit the chain."""
    # Start fine where nodes are cheap, so that a narrow feature of the target is seen.
    n_edges = 1 + (16 if most >= 256 else 1)
    starts = []
    if np.isfinite(chain.support).all():
        starts.append(Panels(chain, False, np.linspace(0, 1, n_edges)))
    if not chain.is_uniform:
        starts.append(Panels(chain, True, np.linspace(-FARTHEST_SCORE, FARTHEST_SCORE, n_edges)))

    outcomes = []
    for start in starts:
        panels = _with_narrow_features(start, sections) if most >= 256 else start
        while True:
            gaps = disagreement(panels)
            room = most - len(gaps)
            # Halving the worst first spends a short budget well.
            divisible = np.diff(panels.edges) > 1e-14
            needy = divisible & (gaps > max(tolerance, gaps.max(where=divisible, initial=0) / 30))
            if room <= 0 or not needy.any():
                break
            parts = np.ones(len(gaps))
            parts[np.argsort(-gaps * needy)[: min(room, needy.sum())]] = 2
            panels = panels.divided(parts)
        outcomes.append(((max(gaps.max(), tolerance), len(gaps)), panels))
    return min(outcomes, key=lambda outcome: outcome[0])[1]


def _with_narrow_features(panels: Panels, sections: Function) -> Panels:
    """Edges where a fine scan of the target bends far more than usual. Nodes could miss those."""
    # A marginal's quantile can be a thousand times slower than the target.
    n = SCANNED if panels.chain.is_uniform else SCANNED // 8
    places = np.linspace(panels.edges[0], panels.edges[-1], n + 2)
    states, density = panels.locate(places)
    values = sections(states)
    bends = np.abs(np.diff(values, 2)).max(axis=0) * density[1:-1]
    usual = 100 * np.quantile(bends, 0.9) + 1e-9 * np.abs(values).max()
    sharpest = bends.reshape(32, -1).argmax(axis=1) + np.arange(0, n, n // 32)
    marks = places[sharpest[bends[sharpest] > usual, None] + np.arange(3)]
    return dataclasses.replace(panels, edges=np.union1d(panels.edges, marks))


def _even_out(panels: Panels, total: int) -> Floats:
    """Parts for each panel that minimise the sum of mass^2 width, a kink's error in the K-norm."""
    mass = panels.place(*legendre.leggauss(COARSE_ORDER))[1].sum(axis=1)
    share = np.cbrt(mass**2 * np.abs(np.diff(panels.locate(panels.edges)[0])))
    return np.maximum(1, np.rint(total * share / share.sum()))
