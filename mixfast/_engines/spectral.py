"""The spectral engine: weights on a finite basis of features. Each step costs the same."""

import functools
from typing import Any, Self

import numpy as np

from mixfast._core.spectral import SpectralStore
from mixfast._engines.base import Engine, Expansion, Notice, Steps, require_no_overflow
from mixfast._engines.direct import Direct
from mixfast._engines.norms import euclidean_norm
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.basis import Basis, Product
from mixfast._numerics.feature_maps import FeatureMap, kernel_error
from mixfast._numerics.grid import Grid, along_axes

# Features that one step touches, and features in all.
MOST_ACTIVE = 2**16
MOST_STORED = 2**22
# A warning is due when the deviation may pass both this many times `tol` and this share of max|y|.
NOTABLE_TOLS, NOTABLE_DEVIATION = 100, 1e-6
# Rewriting weights as terms is a dense least-squares problem of about this size squared.
MOST_FEATURES_TO_REWRITE = 2500
_MOST_MATRIX_ENTRIES = 2**22


class Spectral(Engine):
    name = "spectral"

    def obstacle(self) -> str:
        return self._obstacle_to_any_basis() or self._obstacle_in_size()

    def _obstacle_to_any_basis(self) -> str:
        if self.budget:
            return "a budget applies only to the direct engine"
        if len(self._maps) < len(self.space.terms):
            return "it takes only RBF and polynomial kernels"
        for _, each in self._maps:
            if obstacle := each.obstacle(self.space.dim):
                return obstacle
        return "" if self.space.has_domain or self._is_exact else "it needs domain=(low, high)"

    @property
    def _is_exact(self) -> bool:
        return all(each.exact for _, each in self._maps)

    def _obstacle_in_size(self) -> str:
        if (stored := self.basis.size) > MOST_STORED:
            return f"it would store {stored:,} features, over its cap of {MOST_STORED:,}"
        if (active := self.basis.n_active) > MOST_ACTIVE:
            return f"it would use {active:,} features a step, over its cap of {MOST_ACTIVE:,}"
        return ""

    @functools.cached_property
    def _maps(self) -> list[tuple[float, FeatureMap]]:
        """The amplitude and feature map of each term that has one."""
        return [(t.amplitude, each) for t in self.space.terms if (each := t.feature_map)]

    @functools.cached_property
    def basis(self) -> Basis:
        box = self.space.low, self.space.high
        return Basis(tuple(each.product(size, *box, self.tol) for size, each in self._maps))

    def _new_store(self) -> SpectralStore:
        return SpectralStore(self.basis, self.space.dim, self.average)

    def emptied(self) -> Self:
        engine = super().emptied()
        engine.basis = self.basis
        return engine

    def notice(self, steps: Steps) -> Notice:
        """An error in K acts for as long as the iterate remembers: min(sum of steps, 1 / lam)."""
        notable = max(NOTABLE_TOLS * self.tol, NOTABLE_DEVIATION)
        error, n = self.space.c_k_squared * kernel_error(self.tol), np.logspace(0, 18, 181)
        if self._is_exact:
            # Rounding is relative to K(x, x), which seldom passes 2 / gamma in a stable run.
            error = np.minimum(self.space.c_k_squared, 2 / steps.gamma(1)) * kernel_error(0)
        due = n[(steps.sum_of_steps(n) * error > notable) & (steps.lam(n) * notable < error)]
        if len(due) == 0:
            return Notice()
        return Notice(
            due[0],
            f"with lam={steps.lam(due[0]):g} and this many steps, the spectral engine's error "
            f"in the kernel may add up to more than {notable:g} of max|y|. A smaller tol or a "
            "larger lam lessens it; the direct engine is free of it.",
        )

    def basis_record(self) -> Any:
        return self.basis.record()

    def restore_basis(self, record: Any) -> None:
        require(not self._obstacle_to_any_basis(), "a fitting engine")
        self.basis = basis = Basis.from_record(record)
        require(len(basis.products) == len(self._maps), "a basis for each term of the kernel")
        for product, (amplitude, each) in zip(basis.products, self._maps, strict=True):
            each.check(product, amplitude, self.space.low, self.space.high)
        require(not self._obstacle_in_size(), "a basis within the cap on features")

    def _check_arrays(self, state: dict[str, Any]) -> None:
        require_array(state["vectors"], "vectors", (self._channels, self.basis.size))
        require_no_overflow(state["vectors"])

    def norm(self, pool: Pool) -> float:
        return euclidean_norm(self.store.coordinates())

    def expansion(self, grid: Grid, coefficients: Floats, values: Floats) -> Expansion:
        return Expansion(coefficients, values, self.holding(grid, coefficients).store.coordinates())

    def distance_from(self, other: Expansion, own_values: Floats, pool: Pool) -> float:
        return euclidean_norm(self.store.coordinates() - other.coordinates)

    def start_as_copy(self, other: Engine) -> bool:
        if not (isinstance(other, Spectral) and other.basis == self.basis):
            return False
        self.store.set_initial_coordinates(other.store.coordinates())
        return True

    def terms(self) -> tuple[Floats, Floats]:
        """A sum of kernels that is fitted to the weights, and checked against them."""
        refusal = ValueError(
            "initial is a spectral learner whose function cannot be rewritten as a sum of kernels "
            "to within its tol. Give the new learner the same domain and tol, and the spectral "
            "engine"
        )
        space, weights = self.space, self.store.coordinates()
        if not weights.any():
            return np.empty((0, space.dim)), np.empty(0)
        if len(weights) > MOST_FEATURES_TO_REWRITE:
            raise refusal
        # Chebyshev's density, from a fixed seed: it keeps the problem well posed in any dimension.
        angles = np.random.default_rng(0).uniform(0, np.pi, (3 * len(weights) + 64, space.dim))
        if space.dim == 1:
            angles = np.linspace(0, np.pi, len(angles))[:, None]
        low, high = (-1.0, 1.0) if space.is_unbounded else (space.low, space.high)
        spread = low + (high - low) * (1 - np.cos(angles)) / 2
        centres = np.clip(spread, space.low, space.high)
        features = self.store.features(centres)
        coefficients = np.linalg.lstsq(features.T, weights, rcond=1e-14)[0].astype(np.float64)
        # The terms use the true kernel, so judge them by it.
        rewritten = Direct(space)
        rewritten.add_terms(centres, coefficients)
        with Pool(1) as pool:
            wanted, got = self.predict(centres, pool), rewritten.predict(centres, pool)
        if np.abs(got - wanted).max() > max(100 * self.tol, 1e-10) * np.abs(wanted).max():
            raise refusal
        return centres, coefficients

    def values_on(self, grid: Grid, pool: Pool) -> Floats:
        if not self._separates(grid):
            return super().values_on(grid, pool)
        products = self.basis.products
        parts = np.split(self.store.coordinates(), np.cumsum([p.size for p in products])[:-1])
        values = np.zeros(len(grid.points))
        for product, part in zip(products, parts, strict=True):
            values += along_axes(_matrices(product, grid), part)
        return values

    def holding(self, grid: Grid, coefficients: Floats) -> Self:
        if not self._separates(grid):
            return super().holding(grid, coefficients)
        parts = [
            along_axes([matrix.T for matrix in _matrices(product, grid)], coefficients)
            for product in self.basis.products
        ]
        engine = self._for_fixed_function()
        engine.store.set_initial_coordinates(np.concatenate(parts))
        return engine

    def _separates(self, grid: Grid) -> bool:
        """Whether features and points are both tensor products, to be treated an axis at a time."""
        products = self.basis.products
        if len(grid.axes) < 2 or not all(product.axes for product in products):
            return False
        return all(
            factor.n_stored * len(axis.nodes) <= _MOST_MATRIX_ENTRIES
            for product in products
            for factor, axis in zip(product.axes, grid.axes, strict=True)
        )


def _matrices(product: Product, grid: Grid) -> list[Floats]:
    return [f.matrix(axis.nodes) for f, axis in zip(product.axes, grid.axes, strict=True)]
