"""Weights on features as a sum of kernels, for a learner that starts from another's function."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from mixfast._core.spectral import SpectralStore
from mixfast._engines.base import Engine
from mixfast._engines.direct import Direct
from mixfast._engines.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.basis import Basis
from mixfast._numerics.eigenaxis import EigenAxis
from mixfast._numerics.staircase import Staircase

# Least squares is a dense problem of about this size squared.
MOST_DENSE_FEATURES = 2500
_MOST_PROBES = 2000

# Centres and coefficients.
Sum: TypeAlias = tuple[Floats, Floats]


def confirmed(engine: Engine, ways: Sequence[Callable[[], Sum | None]]) -> Sum:
    """The first sum that has the engine's values, with the true kernel."""
    with Pool(1) as pool:
        if engine.norm(pool) == 0:
            return np.empty((0, engine.space.dim)), np.empty(0)
        for centres, coefficients in filter(None, (way() for way in ways)):
            rewritten = Direct(engine.space)
            rewritten.add_terms(centres, coefficients)
            ends = np.random.default_rng(0).integers(len(centres), size=(2, _MOST_PROBES))
            largest = np.argsort(np.abs(coefficients))[-100:]
            between = centres[ends[1]] + 0.3 * (centres[ends[1] - 1] - centres[ends[1]])
            probes = np.vstack([centres[ends[0]], centres[largest], between])
            wanted, got = engine.predict(probes, pool), rewritten.predict(probes, pool)
            if np.abs(got - wanted).max() <= max(100 * engine.tol, 1e-10) * np.abs(wanted).max():
                return centres, coefficients
    raise ValueError(
        f"initial is a {engine.name} learner whose function cannot be rewritten as a sum of "
        f"kernels to within its tol. Give the new learner the same domain and tol, and the "
        f"{engine.name} engine"
    )


def by_least_squares(store: SpectralStore, space: Space, weights: Floats) -> Sum | None:
    if len(weights) > MOST_DENSE_FEATURES:
        return None
    # Chebyshev's density, from a fixed seed: it keeps the problem well posed in any dimension.
    angles = np.random.default_rng(0).uniform(0, np.pi, (3 * len(weights) + 64, space.dim))
    if space.dim == 1:
        angles = np.linspace(0, np.pi, len(angles))[:, None]
    low, high = (-1.0, 1.0) if space.is_unbounded else (space.low, space.high)
    centres = np.clip(low + (high - low) * (1 - np.cos(angles)) / 2, space.low, space.high)
    features = store.features(centres)
    return centres, np.linalg.lstsq(features.T, weights, rcond=1e-14)[0].astype(np.float64)


def from_staircase(basis: Basis, space: Space, weights: Floats) -> Sum | None:
    """With a centre for each feature, on a sparse grid.

    On a staircase, a Kronecker product of triangular matrices can be inverted an axis at a time.
    """
    staircase, *others = basis.products
    if others or not isinstance(staircase, Staircase):
        return None
    used, factors = staircase.places
    levels = sum(np.take(a.levels, f) for a, f in zip(staircase.axes, factors.T, strict=True))
    used, factors = used[levels <= staircase.top], factors[levels <= staircase.top]
    nodes, lowers, uppers = zip(*map(_factored, staircase.axes), strict=True)
    lines = [
        np.unique(np.delete(factors, axis, axis=1), axis=0, return_inverse=True)[1].ravel()
        for axis in range(space.dim)
    ]
    coefficients = weights[used] / np.sqrt(staircase.amplitude)
    for inverses in (lowers, uppers):
        for line, own, inverse in zip(lines, factors.T, inverses, strict=True):
            table = np.zeros((line.max() + 1, len(inverse)))
            table[line, own] = coefficients
            coefficients = np.einsum("ij,lj->li", inverse, table)[line, own]
    centres = np.column_stack([each[own] for each, own in zip(nodes, factors.T, strict=True)])
    return np.clip(centres, space.low, space.high), coefficients


def _factored(axis: EigenAxis) -> tuple[Floats, Floats, Floats]:
    """Leja's nodes, and the inverse triangular factors of the features' values there."""
    from scipy import linalg

    candidates = axis.origin + axis.half * np.cos(np.linspace(0, np.pi, 513))
    places, upper, lower = linalg.lu(axis.matrix(candidates), p_indices=True)
    size = axis.n_stored
    return (
        candidates[np.argsort(places)[:size]],
        linalg.solve_triangular(lower.T, np.eye(size), lower=True),
        linalg.solve_triangular(upper[:size].T, np.eye(size)),
    )
