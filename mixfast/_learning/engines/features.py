"""The features engine: weights on the features of `kernels.Features`. Each step costs the same."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixfast._core.dense import product
from mixfast._core.learning.kernel import CompiledKernel
from mixfast._core.learning.rows import FeatureStore
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines.base import NO_BUDGET, Engine, Expansion, require_weights
from mixfast._learning.engines.norms import euclidean_norm
from mixfast._learning.engines.rewriting import by_least_squares, no_terms
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool


class FeatureWeights(Engine):
    """Weights in a `FeatureStore`. The K-norm of a function is the Euclidean norm of those."""

    name = "features"
    exact = True

    def obstacle(self) -> str:
        if self.budget:
            return NO_BUDGET
        is_served = all(term.feature_function for term in self.space.terms)
        return "" if is_served else "it takes only Features kernels"

    def _new_store(self, scaling: Scaling) -> FeatureStore:
        return _Store(self.space, scaling)

    def _check_arrays(self, state: dict[str, Any]) -> None:
        require_weights(state, self._n_functions, None)

    def diagonal_for_guard(self) -> CompiledKernel:
        return self.store.diagonal

    def norm(self, pool: Pool) -> float:
        return euclidean_norm(self._weights)

    @property
    def _weights(self) -> Floats:
        """Those of the function that predicts. There are none before the first term."""
        return self.store.scaling.combine(self.store.weights)

    def feature_weights(self) -> tuple[Callable[[Floats], Floats], Floats]:
        return self.store.rows, self._weights

    def distance_from(self, other: Expansion, own_values: Floats, pool: Pool) -> float:
        key = self.space.terms
        theirs = next((known for each, known in other.coordinates if each is key), None)
        if theirs is None:
            theirs = self.for_expansion(other.grid, other.coefficients)._weights
            other.coordinates.append((key, theirs))
        return euclidean_norm(theirs - own if len(own := self._weights) else theirs)

    def start_as_copy(self, other: Engine) -> bool:
        if not isinstance(other, FeatureWeights):
            return False
        self.store.require_width(other._weights.shape[-1])
        self.store.weights[: self.n_outputs] = other._weights
        return True

    def terms(self, within: Space | None = None) -> tuple[Floats, Floats]:
        """A sum of kernels that is fitted to the weights, and checked against them."""
        weights, space = self._weights, self.space.overlap(within)
        if not weights.any():
            return no_terms(self)
        if not (space.has_domain or (within and within.has_domain)):
            # Nothing says where the inputs lie, so they are taken to be standardised.
            space = Space.on_box(space.terms, np.full(space.dim, -3.0), np.full(space.dim, 3.0))
        space = dataclasses.replace(space, has_domain=True)
        if found := by_least_squares(self.store.rows, space, weights):
            missed = product(np.atleast_2d(found[1]), self.store.rows(found[0])) - weights
            if euclidean_norm(missed) <= max(100 * self.tol, 1e-10) * euclidean_norm(weights):
                return found
        raise ValueError(
            "initial is a features learner whose function cannot be rewritten as a sum of kernels "
            "to within its tol. Give the new learner the old one's method, and no budget"
        )


class _Store(FeatureStore):
    def __init__(self, space: Space, scaling: Scaling) -> None:
        super().__init__(space.dim, scaling, space.c_k_squared)
        self._parts = [
            (math.sqrt(term.amplitude), function)
            for term in space.terms
            if (function := term.feature_function)
        ]

    def rows(self, x: Floats, finite: bool = True) -> Floats:
        if len(self._parts) == 1 and self._parts[0][0] == 1:
            return self._parts[0][1](x, finite)
        return np.hstack([root * function(x, finite) for root, function in self._parts])
