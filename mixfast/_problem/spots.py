"""Small, sharp features of a target of several inputs, which lines through the box would miss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfast._chains.base import Coordinate
from mixfast._lib.checks import Floats
from mixfast._numerics.grid import Axis, Grid
from mixfast._problem.panels import Function

SCANNED = 2**15
MOST_SPOTS = 8
# A marginal is scanned at even normal scores up to this one.
FARTHEST_SCORE = 4.0


class Spot(NamedTuple):
    """A point of the scan, with the probability of its cell and the target's second difference."""

    levels: Floats
    point: Floats
    value: float
    mass: float
    bend: float

    def missed_by(self, grid: Grid, values: Floats) -> float:
        """About how much of the target's integral lies in a peak here that no node shows."""
        near = values.reshape([len(axis.nodes) for axis in grid.axes])
        places = (np.searchsorted(a.nodes, x) for a, x in zip(grid.axes, self.point, strict=True))
        near = near[tuple(slice(max(place - 2, 0), place + 2) for place in places)]
        excess = max(self.value - near.max(), near.min() - self.value)
        return float(excess * self.mass) if excess > max(np.ptp(near), self.bend / 4) else 0.0


def sharp_spots(chains: Sequence[Coordinate], target: Function) -> list[Spot]:
    """Where a scan of the target on an even grid bends far more than usual, sharpest first."""
    continuous = [k for k, chain in enumerate(chains) if chain.atoms is None]
    if len(chains) == 1 or not continuous:
        return []
    side = round(SCANNED ** (1 / len(chains)))
    levels = [_levels(chain, side) for chain in chains]
    scan = Grid([Axis(c.quantile(u), np.gradient(u)) for c, u in zip(chains, levels, strict=True)])
    shape = (side,) * len(chains)
    values, masses = target(scan.points).reshape(shape), scan.weights.reshape(shape)
    bends = np.zeros(shape)
    for axis in continuous:
        inner = np.moveaxis(bends, axis, 0)[1:-1]
        np.maximum(inner, np.abs(np.diff(np.moveaxis(values, axis, 0), 2, axis=0)), out=inner)
    weighted = bends * (masses / masses.max())
    # A prime stride samples every row and column.
    usual = 100 * np.quantile(weighted.ravel()[::7], 0.9) + 1e-9 * np.abs(values).max()

    spots: list[Spot] = []
    while len(spots) < MOST_SPOTS and weighted.max() > usual:
        centre = np.unravel_index(weighted.argmax(), shape)
        # At the rim of a plateau, take the side that stands out.
        near = tuple(slice(max(int(k) - 1, 0), k + 2) for k in centre)
        heights = np.abs(values[near] - np.median(values.ravel()[::7]))
        offset = np.unravel_index(heights.argmax(), heights.shape)
        at = tuple(part.start + k for part, k in zip(near, offset, strict=True))
        level = np.array([u[k] for u, k in zip(levels, at, strict=True)])
        point = scan.points[np.ravel_multi_index(at, shape)]
        spots.append(Spot(level, point, values[at], masses[at], float(bends[centre])))
        weighted[tuple(slice(max(int(k) - side // 8, 0), k + side // 8 + 1) for k in centre)] = 0
    return spots


def _levels(chain: Coordinate, n: int) -> Floats:
    if chain.is_uniform or chain.atoms is not None:
        return (np.arange(n) + 0.5) / n
    scores = np.linspace(-FARTHEST_SCORE, FARTHEST_SCORE, n)
    return np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in scores])
