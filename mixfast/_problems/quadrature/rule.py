"""A fine and a coarse tensor grid for the chains' law, adapted to the kernel and the target."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Sequence

import numpy as np

from mixfast._dependence.chains.base import ChainSource
from mixfast._dependence.processes.functions import InputFunction
from mixfast._learning.engines.choice import choose_engine
from mixfast._learning.engines.tiled import Tiled
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.limits import require_memory
from mixfast._numerics.quadrature import Axis, Grid, product_rule, unit_of
from mixfast._problems.quadrature.panels import COARSE_ORDER, Panels, Scans, StoppingRule, Transect
from mixfast._problems.quadrature.scan import Function, Peak, PeakScan

# Nodes in a panel. A kink in the kernel defeats high orders, so rough kernels get small panels.
ORDER, ROUGH_ORDER = 16, 4
# The most nodes: where a product with the kernel's matrix takes linear time, and where quadratic.
MOST_NODES, MOST_DIRECT_NODES = 2**19, 2**13
# Relative differences between rules. Below the first, norms on the fine grid need no further check.
# Above the second, the grids are so far off that they could agree on a norm by chance.
CONVERGED, UNRELIABLE = 1e-6, 1e-3
# The points of a scan for narrow features: with one input, and on each line through several.
SCAN_POINTS, SECTION_SCAN_POINTS = 400_000, 30_000
# The largest share of the target's mean square that may lie in the last 1e-12 of the tails.
MOST_IN_TAIL = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Quadrature:
    """A grid for integrating the target against kernel sections, and a coarser one to check it."""

    chains: Sequence[ChainSource]
    # A function of (n, d) points.
    target: Function
    space: Space
    # Only for several inputs.
    scan: PeakScan | None
    n_scanned: int
    # The panels of each continuous axis.
    panels: list[Panels]
    fine: Grid
    coarse: Grid
    # The largest sum of the panels' estimated errors along an axis.
    axis_error: float
    # The target's norm over the far ends of the marginals.
    tail_norm: float

    @property
    def peaks(self) -> list[Peak]:
        return self.scan.peaks if self.scan else []

    @functools.cached_property
    def fine_target(self) -> Floats:
        return self.target(self.fine.points)

    @functools.cached_property
    def target_norm(self) -> float:
        return self.fine.norm(self.fine_target)

    @functools.cached_property
    def coarse_target(self) -> Floats:
        return self.target(self.coarse.points)

    @functools.cached_property
    def is_converged(self) -> bool:
        """Whether the fine grid is known to resolve the target and each function of the kernel."""
        if all(chain.atoms is not None for chain in self.chains):
            return True
        terms, on_line = self.space.terms, len(self.chains) == 1
        # The panels' errors say little about a user's kernel, or a rough one on few nodes.
        is_estimate_sound = terms.vectorised and (on_line or not terms.rough_nodes)
        if not is_estimate_sound or self.peaks or self.axis_error > CONVERGED:
            return False
        return on_line or self._target_difference <= CONVERGED

    @functools.cached_property
    def is_unreliable(self) -> bool:
        """Whether the grids are so far off that their agreement on a norm would mean little."""
        if self.is_converged:
            return False
        return bool(self.peaks) or max(self._target_difference, self.axis_error / 30) > UNRELIABLE

    @property
    def missed_integral(self) -> float:
        """About how much of the target's integral lies in peaks between the nodes."""
        return sum(peak.missed_by(self.fine, self.fine_target) for peak in self.peaks)

    def transect(self, axis: int) -> Transect:
        return _transect(self.chains, self.target, self.space, axis, self.peaks, self.n_scanned, {})

    @functools.cached_property
    def _target_difference(self) -> float:
        """How far the two grids differ on a few integrals of the target, relative to its size."""
        unit, moments = unit_of(self.fine_target, self.coarse_target), []
        middle, high = self.chains[0].quantile(np.array([0.5, 0.99]))
        for grid, target in [(self.fine, self.fine_target), (self.coarse, self.coarse_target)]:
            # Symmetric grids get the mean of an odd target right by luck, but not a tilted mean.
            tilt = np.tanh((grid.points[:, 0] - middle) / (4 * (high - middle) or 1))
            scaled = target / unit
            moments.append([(grid.weights * scaled * each).sum() for each in (scaled, 1, tilt)])
        size = math.sqrt(max(moments[0][0], moments[1][0])) or 1
        return float((np.abs(np.subtract(moments[0], moments[1])) / [size**2, size, size]).max())


class Quadratures:
    """The quadratures of one target and space. They share all that does not depend on lam.

    With `most_nodes` = 0, the grids have as many as the space's engine can afford. With
    `n_scanned` = 0, the target must be known to have no narrow features. `scans` keeps the scans of
    a target of one input, so that a rule with the same nodes need not repeat them.
    """

    def __init__(
        self,
        chains: Sequence[ChainSource],
        target: InputFunction,
        space: Space,
        most_nodes: int,
        n_scanned: int,
        scans: Scans,
    ) -> None:
        self._chains, self._target, self._space = chains, target, space
        engine = choose_engine(space)
        # The tiled engine serves heavy tails, where refinement would use up any number of nodes.
        is_slow = engine.quadratic or any(isinstance(part, Tiled) for part in engine.parts)
        most_nodes = most_nodes or (MOST_DIRECT_NODES if is_slow else MOST_NODES)
        self._most = round(most_nodes ** (1 / len(chains)))
        self._is_rough = space.terms.rough_nodes > 0
        self._most_panels = max(1, self._most // (8 * ROUGH_ORDER if self._is_rough else ORDER))
        self._scan, self._n_scanned = None, n_scanned
        if len(chains) > 1 and n_scanned and any(chain.atoms is None for chain in chains):
            self._scan, self._n_scanned = PeakScan(chains, target), SECTION_SCAN_POINTS
        peaks = self._scan.peaks[: self._most_panels // 4] if self._scan else []
        self._transects = [
            _transect(chains, target, space, k, peaks, self._n_scanned, scans)
            for k, chain in enumerate(chains)
            if chain.atoms is None
        ]
        self._by_damping: dict[float, Quadrature] = {}
        self._by_panels: dict[Hashable, Quadrature] = {}

    def for_lam(self, lam: float) -> Quadrature:
        """Grids that are fine enough for f_lambda. Where two lam get the same, so is the object."""
        # An error in the integrals reaches f_lambda multiplied by up to C_K^2 / lam.
        damping = min(max(lam / self._space.c_k_squared, 1e-3), 1)
        if damping not in self._by_damping:
            # A tail need be no more accurate than a rough kernel lets the rest be.
            in_tail = 2e-5 if self._is_rough else 1e-10
            stop = StoppingRule(1e-10 * damping, in_tail * damping, self._most_panels)
            self._by_damping[damping] = self._adapted(stop)
        return self._by_damping[damping]

    def _adapted(self, stop: StoppingRule) -> Quadrature:
        found = [transect.adapted(stop) for transect in self._transects]
        axis_error = max((each.errors.sum() for each in found), default=0.0)
        adapted = used = [each.panels for each in found]
        if self._is_rough:
            used = [_for_rough_kernel(each, self._space, stop, self._most) for each in adapted]
        key = axis_error, *((each.by_score, each.edges.tobytes()) for each in (*adapted, *used))
        if key not in self._by_panels:
            tail_norm = max((each.tail_norm for each in self._transects), default=0.0)
            given = self._chains, self._target, self._space, self._scan, self._n_scanned
            made = Quadrature(*given, adapted, *self._grids(used), axis_error, tail_norm)
            if tail_norm > math.sqrt(MOST_IN_TAIL) * made.target_norm:
                raise ValueError(
                    f"the mean square of the {self._target.name} is infinite, or rests on inputs "
                    "rarer than 1e-12, so errors cannot be measured. Clip it, or use lighter tails"
                )
            self._by_panels[key] = made
        return self._by_panels[key]

    def _grids(self, used: list[Panels]) -> tuple[Grid, Grid]:
        """The fine and the coarse grid, given the panels of each continuous axis."""
        pairs, remaining = [], iter(used)
        for chain in self._chains:
            if chain.atoms is not None:
                pairs.append((Axis(*chain.atoms),) * 2)
            elif self._is_rough:
                panels = next(remaining)
                pairs.append((panels.divided(2).axis(ROUGH_ORDER), panels.axis(ROUGH_ORDER)))
            else:
                panels = next(remaining)
                pairs.append((panels.axis(ORDER), panels.axis(COARSE_ORDER)))
        fine, coarse = zip(*pairs, strict=True)
        n_nodes = math.prod(len(axis.nodes) for axis in fine)
        require_memory(200 * n_nodes, f"A quadrature of {n_nodes:,} nodes", "Use fewer states")
        return product_rule(fine), product_rule(coarse)


def _transect(
    chains: Sequence[ChainSource],
    target: Function,
    space: Space,
    axis: int,
    peaks: list[Peak],
    n_scanned: int,
    scans: Scans,
) -> Transect:
    """The target along one axis, on lines through each peak and through a few fixed points."""
    breakpoints = np.array([peak.levels[axis] for peak in peaks])
    if len(chains) == 1:

        def whole(states: Floats) -> Floats:
            return target(states.reshape(-1, 1)).reshape(1, *states.shape)

        return Transect(chains[0], space, 0, whole, breakpoints, n_scanned, scans)
    levels = np.array([0.07, 0.31, 0.52, 0.77, 0.96])
    fixed = np.column_stack([c.quantile(np.roll(levels, 2 * k)) for k, c in enumerate(chains)])
    bases = np.vstack([fixed, *(peak.point for peak in peaks)])

    def sections(states: Floats) -> Floats:
        points = np.repeat(bases, states.size, axis=0)
        points[:, axis] = np.tile(states.ravel(), len(bases))
        return target(points).reshape(len(bases), *states.shape)

    return Transect(chains[axis], space, axis, sections, breakpoints, n_scanned, {})


def _for_rough_kernel(panels: Panels, space: Space, stop: StoppingRule, most: int) -> Panels:
    """Divide panels so as to minimise the sum of mass^2 width, a kink's error in the K-norm."""
    masses, widths = panels.masses(), panels.widths()
    n_weighty = len(panels.edges)
    if panels.by_score and n_weighty > 64:
        # A heavy tail has many panels that hold next to nothing, and they add no nodes.
        n_weighty = min(n_weighty, round(4 / (masses**2).sum()))
    n_parts = min(most, max(space.terms.rough_nodes, 256 * n_weighty)) // (2 * ROUGH_ORDER)
    share = np.cbrt(masses**2 * widths)
    parts = np.maximum(1, np.rint(n_parts * share / share.sum()))
    if panels.by_score and space.dim == 1:
        # That share gives a tail too few. There a part that spans z length scales is off by about
        # z^2 / 500 of its mass, and by a third at most.
        spans, excess = widths / space.terms.shortest_length, masses / stop.tail_tolerance
        needed = np.minimum(np.cbrt(spans) ** 2 * np.cbrt(excess / 500), excess / 3)
        if (ample := np.maximum(parts, np.ceil(needed))).sum() * 2 * ROUGH_ORDER <= most:
            parts = ample
    return panels.divided(parts)
