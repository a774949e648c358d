"""The spectral engine's basis on the box where most inputs have been, for RBF and polynomials."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfast._core.learning.boxed import BoxedStore
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines.base import pair_cost
from mixfast._learning.engines.indexes.base import Index, Request, drifted, hull
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._storage.archive import require, require_array

# Nominal nanoseconds to work out the bases, for each axis.
_SET_UP = 1e6
# The numbers of centres that may be left beyond each side, and the most centres that are sorted.
_LEFT_OUT, _MOST_SORTED = (48, 6, 0), 2**16


@dataclasses.dataclass(frozen=True)
class BoxBasis(Index):
    """The basis of a spectral engine, whose space has the box."""

    engine: Spectral

    name, period = "box", 32

    @classmethod
    def fitted(cls, request: Request) -> Self | None:
        """The cheapest of a few boxes. A wider one has more features, but leaves out less."""
        space, centres, n = request.space, request.centres, len(request.centres)
        if request.most_set_up < _SET_UP * space.dim or not all(t.feature_map for t in space.terms):
            return None
        ordered = np.sort(centres[:: math.ceil(n / _MOST_SORTED)], axis=0)
        whole = hull(centres)
        best, least = None, request.most_step_cost
        for k in (k for k in _LEFT_OUT if 20 * space.dim * k < n):
            k = k * len(ordered) // n
            low, high = drifted(centres, *((ordered[k], ordered[-1 - k]) if k else whole))
            found = cls._on(space, request.tol, *_rounded(low, high, space))
            if found.engine.obstacle() or found.step_cost > least:
                break
            outside = n - found.is_inside(centres).sum()
            # Each later input outside is summed with all the terms, and then adds to each step.
            cost = found.step_cost + 8 * outside * (pair_cost(space) + 1)
            if cost < least and n * found.step_cost < 2 * request.most_set_up:
                best, least = found, cost
        return best

    @classmethod
    def _on(cls, space: Space, tol: float, low: Floats, high: Floats) -> Self:
        return cls(Spectral(dataclasses.replace(space, low=low, high=high, has_domain=True), tol))

    @classmethod
    def from_record(cls, space: Space, tol: float, record: dict[str, Any]) -> Self:
        require_array(record["box"], "box", (2, space.dim))
        low, high = np.ascontiguousarray(record["box"])
        require(((space.low <= low) & (low < high) & (high <= space.high)).all(), "a fitting box")
        found = cls._on(space, tol, low, high)
        found.engine.restore_basis(record["basis"])
        return found

    def record(self) -> dict[str, Any]:
        box = np.array([self.engine.space.low, self.engine.space.high])
        return {"box": box, "basis": self.engine.basis_record()}

    @property
    def step_cost(self) -> float:
        return 100 + 1.3 * self.engine.basis.cost

    def new_store(self, scaling: Scaling) -> BoxedStore:
        return BoxedStore(self.engine.basis, scaling, self.engine.space.low, self.engine.space.high)

    def check_state(self, state: dict[str, Any], n_functions: int) -> None:
        dataclasses.replace(self.engine, average=False, n_outputs=n_functions).check_state(state)

    def is_inside(self, x: Floats) -> NDArray[np.bool_]:
        space, inside = self.engine.space, np.ones(len(x), bool)
        for column, low, high in zip(x.T, space.low, space.high, strict=True):
            inside &= (column >= low) & (column <= high)
        return inside


def _rounded(low: Floats, high: Floats, space: Space) -> tuple[Floats, Floats]:
    """A slightly wider box in the space. Similar sides become equal, and share their features."""
    least = np.maximum(1e-3 * space.terms.shortest_length, 1e-12 * np.abs(low))
    half = 2 ** (np.ceil(16 * np.log2(np.maximum(high - low, least) * 0.505)) / 16)
    middle = (low + high) / 2
    return np.maximum(middle - half, space.low), np.minimum(middle + half, space.high)
