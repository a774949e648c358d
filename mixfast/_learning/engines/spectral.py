"""The spectral engine: weights on a finite basis of features, so that each step costs the same.

It serves RBF kernels on a box, polynomial kernels, and their sums. features/ builds the basis.
"""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.spectral import SpectralStore
from mixfast._learning.engines.base import (
    NO_BUDGET,
    Engine,
    Expansion,
    PendingWarning,
    kernel_error_warning,
    require_weights,
)
from mixfast._learning.engines.direct import break_even_terms
from mixfast._learning.engines.norms import euclidean_norm
from mixfast._learning.engines.rewriting import (
    by_least_squares,
    by_output,
    first_accurate,
    from_truncated_basis,
)
from mixfast._learning.features.basis import Basis
from mixfast._learning.features.eigenfunctions import MOST_REACH
from mixfast._learning.features.feature_maps import (
    MOST_DIMENSIONS,
    MOST_FACTORS,
    Box,
    FeatureMap,
    basis_for,
    kernel_error,
)
from mixfast._learning.features.on_grid import GridFeatures
from mixfast._learning.schedules import Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.quadrature import Grid
from mixfast._storage.archive import require

# Features that one step touches, those of them in tensor products, and those that are stored.
MOST_ACTIVE, MOST_IN_PRODUCTS, MOST_STORED = 2**19, 2**16, 2**22
_MOST_MATRIX_ENTRIES = 2**19


class Spectral(Engine):
    """Weights in a `SpectralStore`. The K-norm of a function is the Euclidean norm of those."""

    name = "spectral"

    def obstacle(self) -> str:
        if obstacle := self._obstacle_to_any_basis():
            return obstacle
        if basis_for(self._maps, self._box, self.tol):
            return self._obstacle_in_size()
        if self.space.dim > MOST_DIMENSIONS:
            return f"it takes RBF in at most {MOST_DIMENSIONS} dimensions, not {self.space.dim}"
        return (
            f"in over {MOST_FACTORS} dimensions it needs a domain that is at most "
            f"{2 * MOST_REACH:g} length scales wide, and far less in many"
        )

    def _obstacle_to_any_basis(self) -> str:
        if self.budget:
            return NO_BUDGET
        if len(self._maps) < len(self.space.terms):
            return "it takes only RBF and polynomial kernels"
        return "" if self.space.has_domain or self._is_exact else "it needs domain=(low, high)"

    @functools.cached_property
    def _is_exact(self) -> bool:
        return all(each.exact for _, each in self._maps)

    def _obstacle_in_size(self) -> str:
        tensors = self.basis.placed[0]
        if (stored := sum(each.size for _, each in tensors)) > MOST_STORED:
            return f"it would store {stored:,} features, over its cap of {MOST_STORED:,}"
        for active, cap in [
            (sum(each.n_active for _, each in tensors), MOST_IN_PRODUCTS),
            (self.basis.n_active, MOST_ACTIVE),
        ]:
            if active > cap:
                return f"it would use {active:,} features a step, over its cap of {cap:,}"
        return ""

    @functools.cached_property
    def _maps(self) -> tuple[tuple[float, FeatureMap], ...]:
        """The amplitude and feature map of each term that has one."""
        return tuple((t.amplitude, each) for t in self.space.terms if (each := t.feature_map))

    @property
    def _box(self) -> Box:
        return Box(tuple(self.space.low.tolist()), tuple(self.space.high.tolist()))

    @functools.cached_property
    def basis(self) -> Basis:
        found = basis_for(self._maps, self._box, self.tol)
        assert found is not None
        return found

    def _new_store(self, scaling: Scaling) -> SpectralStore:
        return SpectralStore(self.basis, self.space.dim, scaling)

    @property
    def is_fused(self) -> bool:
        return not all(self.basis.placed)

    def empty_copy(self) -> Self:
        engine = super().empty_copy()
        engine.basis = self.basis
        return engine

    def steady_step_cost(self) -> float:
        return self._n_functions * self.basis.cost

    def terms_at_hand_over(self) -> int:
        if self.space.dim <= MOST_FACTORS or self._is_exact:
            return 0
        return break_even_terms(self.space, self.steady_step_cost())

    def pending_warning(self, steps: Schedule) -> PendingWarning:
        error = self.space.c_k_squared * kernel_error(self.tol)
        if self._is_exact:
            # Rounding is relative to K(x, x), which seldom passes 2 / gamma in a stable run.
            error = min(self.space.c_k_squared, 2 / steps.gamma(1)) * kernel_error(0)
        return kernel_error_warning(error, self.tol, steps, self.name)

    def basis_record(self) -> Any:
        return self.basis.record()

    def restore_basis(self, record: Any) -> None:
        require(not self._obstacle_to_any_basis(), "a fitting engine")
        self.basis = basis = Basis.from_record(record)
        require(len(basis.products) == len(self._maps), "a basis for each term of the kernel")
        for product, (amplitude, each) in zip(basis.products, self._maps, strict=True):
            each.check(product, amplitude, self._box)
        require(not self._obstacle_in_size(), "a basis within the cap on features")

    def _check_arrays(self, state: dict[str, Any]) -> None:
        require_weights(state, self._n_functions, self.basis.size)

    def norm(self, pool: Pool) -> float:
        return euclidean_norm(self.store.coordinates())

    def features(self, x: Floats) -> Floats:
        """The values of the basis functions, in a row for each point."""
        return self.store.features(x)

    def feature_weights(self) -> tuple[Callable[[Floats], Floats], Floats]:
        return self.features, self._weights

    @property
    def _weights(self) -> Floats:
        """Those of the function that predicts, with a row for each of several outputs."""
        weights = self.store.coordinates()
        return weights if self.n_outputs == 1 else weights.reshape(self.n_outputs, -1)

    def coordinates_of(self, other: Expansion) -> Floats:
        """The weights of a sum of kernels on this basis. They are cached with the sum."""
        for basis, known in other.coordinates:
            if basis is self.basis or basis == self.basis:
                return known
        found = self.for_expansion(other.grid, other.coefficients).store.coordinates()
        other.coordinates.append((self.basis, found))
        return found

    def distance_from(self, other: Expansion, own_values: Floats, pool: Pool) -> float:
        difference = self.store.coordinates()
        difference -= self.coordinates_of(other)
        return euclidean_norm(difference)

    def start_as_copy(self, other: Engine) -> bool:
        """Copy the other's weights and its basis, which may be that of an earlier release."""
        if not isinstance(other, Spectral):
            return False
        if other.basis != self.basis and (other._box, other.tol) != (self._box, self.tol):
            return False
        self.basis = other.basis
        self.store.set_initial_coordinates(other.store.coordinates())
        return True

    def terms(self, within: Space | None = None) -> tuple[Floats, Floats]:
        """A sum of kernels that is fitted to the weights, and checked against them."""
        weights, space = self._weights, self.space.overlap(within)
        ways = [
            lambda: by_output(lambda own: from_truncated_basis(self.basis, space, own), weights),
            lambda: by_least_squares(self.features, self.space, weights),
        ]
        return first_accurate(self, ways)

    def features_on(self, grid: Grid) -> GridFeatures | None:
        """The features at a grid's points, if they take little memory."""
        found = GridFeatures.by_axes(self.basis, grid)
        if found or len(grid.points) * self.basis.size > _MOST_MATRIX_ENTRIES:
            return found
        return GridFeatures([[self.features(grid.points).T.copy()]])

    def values_on(self, grid: Grid, pool: Pool) -> Floats:
        if features := GridFeatures.by_axes(self.basis, grid):
            values = features.values(np.atleast_2d(self._weights))
            return values[0] if self.n_outputs == 1 else values.T.copy()
        return super().values_on(grid, pool)

    def for_expansion(self, grid: Grid, coefficients: Floats) -> Self:
        if features := GridFeatures.by_axes(self.basis, grid):
            return self.for_coordinates(features.coordinates(coefficients))
        return super().for_expansion(grid, coefficients)

    def for_coordinates(self, coordinates: Floats) -> Self:
        """A new engine like this one for the function with these weights."""
        engine = self._for_fixed_function()
        engine.store.set_initial_coordinates(coordinates)
        return engine
