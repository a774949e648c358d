"""Measuring a function on a small basis from its weights alone, with no values on a grid."""

import dataclasses
import functools
from typing import Any

import numpy as np

from mixfast._core.gauge import Gauge
from mixfast._engines.base import Evaluable, Expansion
from mixfast._engines.spectral import Spectral
from mixfast._lib.checks import Floats
from mixfast._numerics.basis import Basis
from mixfast._numerics.scaling import weighted_norm
from mixfast._problem.distance import Ruler

# Nodes times features squared: the work of setting one up, which takes some milliseconds.
MOST_WORK = 1e7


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
    images = _in_own_basis(np.vstack(rows) * np.sqrt(grid.weights))
    weights = function.coordinates_of(limit) if limit else None
    return Shortcut(function.basis, (images, weights, quadrature.tail_norm))


def _in_own_basis(rows: Floats) -> Floats:
    """Modified Gram-Schmidt. Unlike LAPACK's, its bits do not depend on the number of threads."""
    images = np.zeros((len(rows), len(rows)))
    for j, row in enumerate(rows):
        images[j, j] = size = weighted_norm(1.0, row)
        if size > 1e-290:
            direction, later = row / size, rows[j + 1 :]
            images[j + 1 :, j] = np.einsum("in,n->i", later, direction)
            later -= images[j + 1 :, j, None] * direction
    return images
