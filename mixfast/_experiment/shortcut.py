"""Measuring a function on a small basis from its weights alone, with no values on a grid."""

import dataclasses
import functools
from typing import Any

import numpy as np

from mixfast._core.gauge import Gauge, in_own_basis
from mixfast._engines.base import Evaluable, Expansion
from mixfast._engines.spectral import Spectral
from mixfast._lib.checks import Floats
from mixfast._numerics.basis import Basis
from mixfast._problem.distance import Ruler

# Nodes times features squared: the work of setting one up, which takes some milliseconds.
MOST_WORK = 2e7


@dataclasses.dataclass(frozen=True, eq=False)
class Shortcut:
    basis: Basis
    # The arguments of its `Gauge`.
    parts: tuple[Floats, Floats | None, float]

    def serves(self, function: Evaluable) -> bool:
        """A resumed run may have an older basis."""
        return isinstance(function, Spectral) and function.basis == self.basis

    @functools.cached_property
    def gauge(self) -> Gauge:
        return Gauge(*self.parts)

    def __getstate__(self) -> dict[str, Any]:
        return {"basis": self.basis, "parts": self.parts}


def shortcut_for(function: Evaluable, ruler: Ruler, limit: Expansion | None) -> Shortcut | None:
    """None unless the fine grid alone settles every error, and the basis is small."""
    quadrature, grid = ruler.quadrature, ruler.fine
    if ruler.coarse or not isinstance(function, Spectral):
        return None
    if len(grid.points) * function.basis.size**2 > MOST_WORK:
        return None
    if quadrature.tail_norm and not function.space.terms.bounded:
        return None
    target = quadrature.fine_target
    rows = [function.store.features(grid.points).T, limit.values if limit else 0 * target, target]
    images = in_own_basis(np.ascontiguousarray(np.vstack(rows) * np.sqrt(grid.weights)))
    weights = function.coordinates_of(limit) if limit else None
    return Shortcut(function.basis, (images, weights, quadrature.tail_norm))
