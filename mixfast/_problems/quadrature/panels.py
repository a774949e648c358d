"""One axis of a quadrature rule, cut into panels that are bisected where the error is largest.

A panel's error is estimated by the difference between a Gauss-Legendre and a Gauss-Lobatto rule on
it. `Panels` are intervals of probability, so the weights are those of the stationary law. A
`Transect` holds what must be integrated along the axis, and adapts panels to that.
"""

import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from mixfast._dependence.chains.base import ChainSource
from mixfast._dependence.copulas.prob import Prob
from mixfast._dependence.copulas.scores import scores_for
from mixfast._learning.space import Space
from mixfast._lib.checks import LARGEST, Floats
from mixfast._numerics import integrate
from mixfast._numerics.quadrature import Axis, unit_of, weighted_norm
from mixfast._problems.quadrature.scan import Function, NarrowFeatures, bisected, missed_features

# Nodes in a panel of the Gauss rule whose error is estimated, which is also the coarse grid's.
COARSE_ORDER = integrate.ORDER
# Normal scores beyond the first hold a probability of 1e-15, and beyond the second of 1e-12.
FARTHEST_SCORE, TAIL_SCORE = 8.0, 7.0
# The most scans for narrow features, and the relative size of one that is not worth a panel.
MOST_SCANS, NEGLIGIBLE_FEATURE = 4, 1e-11
# The relative size of the features that may be left when no more can be followed.
TOLERATED_FEATURES = 1e-4
# With this many panels to spend, an axis starts fine and is scanned for narrow features.
AMPLE_PANELS = 256
# Past this many panels, a tail is resolved only to `StoppingRule.tail_tolerance`.
HEAVY_TAIL_PANELS = 512

Scans = dict[tuple[bytes, int], NarrowFeatures]

_gauss = functools.cache(legendre.leggauss)


@dataclasses.dataclass(frozen=True)
class Panels:
    """Intervals of a parameter: the probability u, or its normal score, which tames tails."""

    chain: ChainSource
    by_score: bool
    edges: Floats

    def __len__(self) -> int:
        return len(self.edges) - 1

    def levels(self, parameter: Floats) -> Floats:
        """The probabilities u at these parameters."""
        return scores_for(math.inf).probability(parameter).p if self.by_score else parameter

    def locate(self, parameter: Floats) -> tuple[Floats, Floats | float]:
        """The states at these parameters, and the parameter's density there."""
        u = np.minimum(np.maximum(self.levels(parameter), 2.0**-53), 1 - 2.0**-53)
        density = np.exp(-(parameter**2) / 2) / math.sqrt(2 * math.pi) if self.by_score else 1.0
        if self.chain.is_uniform:
            return u, density
        return self.chain.quantile(u.ravel()).clip(-LARGEST, LARGEST).reshape(u.shape), density

    def place(
        self, nodes: Floats, weights: Floats, which: slice | NDArray[np.bool_] = np.s_[:]
    ) -> tuple[Floats, Floats]:
        """The states and weights of a rule for [-1, 1], moved to each panel, one panel a row."""
        starts = self.edges[:-1][which, None]
        half = (self.edges[1:][which, None] - starts) / 2
        states, density = self.locate(starts + half * (1 + nodes))
        return states, half * weights * density

    def axis(self, order: int) -> Axis:
        """The composite Gauss rule with so many nodes in each panel."""
        states, weights = self.place(*_gauss(order))
        return Axis(states.ravel(), weights.ravel())

    def masses(self) -> Floats:
        return self.place(*_gauss(COARSE_ORDER))[1].sum(axis=1)

    def widths(self) -> Floats:
        """The panels' widths in the chain's own units."""
        return np.abs(np.diff(self.locate(self.edges)[0]))

    def divided(self, parts: Floats | NDArray[np.intp] | int) -> "Panels":
        """Each panel in this many equal parts."""
        ends = np.concatenate([[0], np.cumsum(np.broadcast_to(parts, len(self)))])
        return dataclasses.replace(self, edges=np.interp(np.arange(ends[-1] + 1), ends, self.edges))

    def with_edges_at_levels(self, levels: Floats) -> "Panels":
        if not len(levels):
            return self
        if self.by_score:
            levels = scores_for(math.inf).score(Prob.of(levels).inside())
        return dataclasses.replace(self, edges=np.union1d(self.edges, levels))


class StoppingRule(NamedTuple):
    """Panels are bisected until no error passes the tolerance, or there are `most_panels`."""

    tolerance: float
    tail_tolerance: float
    most_panels: int


class AdaptedPanels(NamedTuple):
    """Panels, and an estimate of the relative error on each."""

    panels: Panels
    errors: Floats


@dataclasses.dataclass(frozen=True)
class Transect:
    """The integrands along one axis: the kernel, and the target on some parallel lines."""

    chain: ChainSource
    space: Space
    axis: int
    # The target on each line. For states of any shape, it adds a first axis for the lines.
    sections: Function
    # Probability levels at which the target is known to be sharp.
    breakpoints: Floats
    # The points against which a rule with ample panels is checked.
    n_scanned: int
    # The scans of these sections so far, by their nodes and number of points.
    scans: Scans
    # What `_panel_errors` has found, which refinements to other tolerances ask for again.
    _measured: dict[Hashable, Floats] = dataclasses.field(default_factory=dict, init=False)

    def adapted(self, stop: StoppingRule) -> AdaptedPanels:
        """Panels that are refined until a scan finds no feature beyond their estimated errors."""
        found, breakpoints = self._best_refined(stop, self.breakpoints), self.breakpoints
        n_scans = MOST_SCANS if stop.most_panels >= AMPLE_PANELS else 0
        for number in range(1, n_scans + 1):
            # The last scan only measures what is left.
            room = stop.most_panels // 4 - len(breakpoints) if number < n_scans else 0
            levels, size = self._missed(found, room)
            if len(levels):
                breakpoints = np.append(breakpoints, levels)
                found = self._best_refined(stop, breakpoints)
                continue
            if size > max(TOLERATED_FEATURES, found.errors.sum()):
                raise ValueError(
                    "the target or the noise's scale has more narrow features than the quadrature "
                    "can follow; make them fewer or wider"
                )
            return AdaptedPanels(found.panels, found.errors + size / len(found.errors))
        return found

    def _missed(self, found: AdaptedPanels, most: int) -> tuple[Floats, float]:
        """The levels of the largest features that the panels miss, and the size of them all."""
        if not self.n_scanned:
            return np.empty(0), 0.0
        panels = found.panels
        # Each panel's last node is the next one's first.
        inner = np.sort(integrate.gauss_minus_lobatto()[0])[:-1]
        places = panels.edges[:-1, None] + np.diff(panels.edges)[:, None] * (1 + inner) / 2
        places = np.append(places, panels.edges[-1])
        nodes, levels = panels.locate(places)[0], panels.levels(places).clip(2.0**-53, 1 - 2.0**-53)
        if (key := (nodes.tobytes(), self.n_scanned)) not in self.scans:
            self.scans[key] = missed_features(self.sections, nodes, levels, self.n_scanned)
        states, after, sizes = self.scans[key]
        # A feature within the estimated error is nothing new.
        panel = after // len(inner)
        is_new = np.bincount(panel, sizes)[panel] > 10 * found.errors.max() + NEGLIGIBLE_FEATURE
        chosen = np.flatnonzero(is_new)[np.argsort(-sizes[is_new], kind="stable")[: max(most, 0)]]
        states, after = states[chosen], after[chosen]
        if len(chosen) and not self.chain.is_uniform:
            states = bisected(self.chain.quantile, states, levels[after], levels[after + 1], 30)
        return states, float(sizes[is_new].sum())

    def _best_refined(self, stop: StoppingRule, breakpoints: Floats) -> AdaptedPanels:
        """The better of the parametrisations that suit the chain, with edges at these levels."""
        is_ample = stop.most_panels >= AMPLE_PANELS
        n = 16 if is_ample else 1

        def refined(by_score: bool, low: float, high: float) -> AdaptedPanels:
            even = Panels(self.chain, by_score, low + (high - low) / n * np.arange(n + 1))
            return self._refined(even.with_edges_at_levels(breakpoints), stop)

        if self.chain.is_uniform:
            return refined(False, 0, 1)
        candidates = [refined(True, -FARTHEST_SCORE, FARTHEST_SCORE)]
        # Scores spend most of a very small budget on the tails.
        is_short_of_panels = not is_ample and candidates[0].errors.max() > 1e-4
        if is_short_of_panels or np.isfinite(self.chain.support).all():
            candidates.insert(0, refined(False, 0, 1))
        return min(
            candidates, key=lambda each: (max(each.errors.max(), stop.tolerance), len(each.errors))
        )

    @functools.cached_property
    def tail_norm(self) -> float:
        """The target's norm over the last 1e-12 of each tail: a measure of what lies beyond."""
        scores = np.array([-FARTHEST_SCORE, -TAIL_SCORE, TAIL_SCORE, FARTHEST_SCORE])
        states, weights = Panels(self.chain, True, scores).place(*_gauss(4))
        values = self.sections(states[::2])
        if all(map(math.isfinite, self.chain.support)):
            # At a bounded end only a singularity counts: the learner follows a finite limit.
            values = values - np.abs(values).min(axis=-1, keepdims=True) * np.sign(values)
        return max(weighted_norm(weights[::2], each) for each in values)

    def _refined(self, panels: Panels, stop: StoppingRule) -> AdaptedPanels:
        """Bisect the worst panels, until the stopping rule is met."""
        measured = self._panel_errors(panels, np.ones(len(panels), bool))
        while True:
            of_kernel, of_product, of_square, *norms = measured
            size = max(weighted_norm(1.0, each) for each in norms) or 1
            errors = np.maximum(of_kernel, np.maximum(of_product / size, (of_square / size) ** 2))
            if errors.max() <= stop.tolerance:
                return AdaptedPanels(panels, errors)
            divisible = np.diff(panels.edges) > 1e-14
            if panels.by_score and len(panels) > HEAVY_TAIL_PANELS:
                # A panel that closes in on a jump is far narrower than those of a tail.
                widths = panels.widths()
                divisible &= (errors > stop.tail_tolerance) | (widths < np.median(widths) / 100)
            # Bisecting the worst first spends a short budget well.
            worst = errors.max(where=divisible, initial=0)
            is_due = divisible & (errors > max(stop.tolerance, worst / 30))
            room = stop.most_panels - len(panels)
            if room <= 0 or not is_due.any():
                return AdaptedPanels(panels, errors)
            parts = np.ones(len(panels), np.intp)
            parts[np.argsort(-errors * is_due)[: min(room, is_due.sum())]] = 2
            panels, is_new = panels.divided(parts), np.repeat(parts > 1, parts)
            measured = np.repeat(measured, parts, axis=1)
            measured[:, is_new] = self._panel_errors(panels, is_new)

    def _panel_errors(self, panels: Panels, which: NDArray[np.bool_]) -> Floats:
        key = panels.by_score, panels.edges[:-1][which].tobytes(), panels.edges[1:][which].tobytes()
        if key not in self._measured:
            self._measured[key] = self._new_panel_errors(panels, which)
        return self._measured[key]

    def _new_panel_errors(self, panels: Panels, which: NDArray[np.bool_]) -> Floats:
        """A column for each panel, of its worst errors on products like those that are integrated.

        The rows are for the kernel, its product with the target, and the target's square (as a
        root). The norm of each section on the panel follows.
        """
        states, weights = panels.place(*integrate.gauss_minus_lobatto(), which)
        values = self.sections(states)
        values = values / (unit := unit_of(values))
        # Kernel sections at the panel's ends and middle, which are Lobatto nodes.
        centres = states.T[[COARSE_ORDER, COARSE_ORDER * 3 // 2, -1], :, None]
        profiles = self.space.terms.profiles(states, centres, self.axis, self.space.dim)
        shapes = np.array([np.ones(states.shape), *profiles])
        weighted, squares = weights * shapes, values * values
        found = np.empty((3 + len(values), len(states)))
        found[0] = np.abs(np.einsum("spn,spn->sp", weighted, shapes)).max(axis=0)
        found[1] = np.abs(np.einsum("spn,vpn->svp", weighted, values)).max(axis=(0, 1))
        found[2] = np.abs(np.einsum("pn,vpn->vp", weights, squares)).max(axis=0)
        found[3:] = np.einsum("pn,vpn->vp", np.abs(weights), squares) / 2
        np.sqrt(found[2:], out=found[2:])
        found[1:] *= unit
        return found
