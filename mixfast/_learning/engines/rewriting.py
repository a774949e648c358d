"""Rewriting weights on features as a sum of kernels, to start a learner from another's function.

Each kind of basis has a way to fit the sum, which returns None where it does not apply.
`first_accurate` tests the candidates against the engine's own values. `interpolated` thins a sum
down to a budget.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mixfast._learning.engines.base import Engine
from mixfast._learning.engines.direct import Direct
from mixfast._learning.features.basis import Basis
from mixfast._learning.features.eigenfunctions import EigenAxis
from mixfast._learning.features.factors import Window
from mixfast._learning.features.truncated_basis import TruncatedTensor
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

# Least squares is a dense problem of about this size squared.
MOST_DENSE_FEATURES = 2500
MOST_CLUSTER_NODES = 2**23
_MOST_PROBES, _MOST_CANDIDATES = 2000, 4000

# Centres and coefficients. Several outputs have a row of those each.
KernelSum: TypeAlias = tuple[Floats, Floats]


def first_accurate(
    engine: Engine,
    ways: Sequence[Callable[[], KernelSum | None]],
    empty_engine: Callable[[], Engine] | None = None,
) -> KernelSum:
    """The first of these sums that reproduces the engine's values.

    It is evaluated with the true kernel, unless there is a faster `empty_engine` to hold it.
    """
    with Pool(1) as pool:
        if engine.norm(pool) == 0:
            return no_terms(engine)
        for centres, coefficients in filter(None, (way() for way in ways)):
            if len(centres) == 0:
                continue
            rewritten = empty_engine() if empty_engine else Direct(engine.space)
            rewritten = dataclasses.replace(rewritten, n_outputs=engine.n_outputs)
            rewritten.add_terms(centres, coefficients)
            ends = np.random.default_rng(0).integers(len(centres), size=(2, _MOST_PROBES))
            largest = np.argsort(np.abs(np.atleast_2d(coefficients)).max(axis=0))[-100:]
            between = centres[ends[1]] + 0.3 * (centres[ends[1] - 1] - centres[ends[1]])
            probes = np.vstack([centres[ends[0]], centres[largest], between])
            wanted, got = engine.predict(probes, pool), rewritten.predict(probes, pool)
            if np.abs(got - wanted).max() <= max(100 * engine.tol, 1e-10) * np.abs(wanted).max():
                return centres, coefficients
    raise ValueError(
        f"initial is a {engine.name} learner whose function cannot be rewritten as a sum of "
        f"kernels to within its tol. Leave the new learner's domain, tol and method as the old "
        "one has them, with no budget"
    )


def no_terms(engine: Engine) -> KernelSum:
    rows = () if engine.n_outputs == 1 else (engine.n_outputs,)
    return np.empty((0, engine.space.dim)), np.empty((*rows, 0))


def by_output(fit: Callable[[Floats], KernelSum | None], weights: Floats) -> KernelSum | None:
    """Apply a fit whose centres do not depend on the weights to those, or to each row of them."""
    if weights.ndim == 1:
        return fit(weights)
    found = [each for row in weights if (each := fit(row))]
    return (found[0][0], np.array([each[1] for each in found])) if found else None


def interpolated(engine: Engine, candidates: Floats, most: int) -> tuple[Floats, Floats, float]:
    """The engine's function on at most `most` centres, and the K-norm of what they miss."""
    from scipy import linalg

    with Pool(1) as pool:
        values, norm = engine.predict(candidates, pool), engine.norm(pool)
    # A sample without replacement, in which a centre's chance goes by the function's size there.
    sizes = np.abs(values).reshape(len(values), -1).max(axis=1)
    ranks = sizes / np.random.default_rng(0).exponential(size=len(values))
    tried = np.argsort(-ranks)[: min(8 * most, _MOST_CANDIDATES)]
    gram = engine.space.terms.gram(candidates[tried], candidates[tried])
    factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-9 * gram.max(), lower=1)
    size = min(rank, most)
    chosen, lower = tried[order[:size] - 1], factor[:size, :size]
    along = linalg.solve_triangular(lower, values[chosen], lower=True)
    coefficients = linalg.solve_triangular(lower, along, lower=True, trans="T")
    missed = norm * math.sqrt(max(1 - np.square(along / norm).sum(), 0) + 1e-9)
    return candidates[chosen], coefficients.T, missed


def by_least_squares(
    features: Callable[[Floats], Floats], space: Space, weights: Floats
) -> KernelSum | None:
    """A sum for any small basis, on about three centres for each feature."""
    if (size := weights.shape[-1]) > MOST_DENSE_FEATURES:
        return None
    # Chebyshev's density, from a fixed seed: it keeps the problem well posed in any dimension.
    angles = np.random.default_rng(0).uniform(0, np.pi, (3 * size + 64, space.dim))
    if space.dim == 1:
        angles = np.linspace(0, np.pi, len(angles))[:, None]
    low, high = (-1.0, 1.0) if space.is_unbounded else (space.low, space.high)
    centres = np.clip(low + (high - low) * (1 - np.cos(angles)) / 2, space.low, space.high)
    found = np.linalg.lstsq(features(centres).T, weights.T, rcond=1e-14)[0]
    return centres, found.T.astype(np.float64, order="C")


def from_truncated_basis(basis: Basis, space: Space, weights: Floats) -> KernelSum | None:
    """A sum for a single truncated tensor basis, with a centre for each feature on a sparse grid.

    On a downward closed set of indices, a Kronecker product of triangular matrices can be inverted
    an axis at a time.
    """
    truncated, *others = basis.products
    if others or not isinstance(truncated, TruncatedTensor):
        return None
    used, factors = truncated.places
    levels = sum(np.take(a.levels, f) for a, f in zip(truncated.axes, factors.T, strict=True))
    used, factors = used[levels <= truncated.top], factors[levels <= truncated.top]
    nodes, lowers, uppers = zip(*map(_factored, truncated.axes, space.low, space.high), strict=True)
    lines = [
        np.unique(np.delete(factors, axis, axis=1), axis=0, return_inverse=True)[1].ravel()
        for axis in range(space.dim)
    ]
    coefficients = weights[used] / np.sqrt(truncated.amplitude)
    for inverses in (lowers, uppers):
        for line, own, inverse in zip(lines, factors.T, inverses, strict=True):
            table = np.zeros((line.max() + 1, len(inverse)))
            table[line, own] = coefficients
            coefficients = np.einsum("ij,lj->li", inverse, table)[line, own]
    centres = np.column_stack([each[own] for each, own in zip(nodes, factors.T, strict=True)])
    return np.clip(centres, space.low, space.high), coefficients


def _factored(axis: EigenAxis, low: float, high: float) -> tuple[Floats, Floats, Floats]:
    """Leja points on an axis, and the inverse LU factors of the features' values there."""
    from scipy import linalg

    candidates = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, 513))) / 2
    places, upper, lower = linalg.lu(axis.matrix(candidates), p_indices=True)
    size = axis.n_stored
    return (
        candidates[np.argsort(places)[:size]],
        linalg.solve_triangular(lower.T, np.eye(size), lower=True),
        linalg.solve_triangular(upper[:size].T, np.eye(size)),
    )


def from_tiles(
    windows: Sequence[Window], space: Space, keys: NDArray[np.int64], tiles: Floats
) -> KernelSum | None:
    """A sum for tiles, with centres on a grid over each cluster, fitted an axis at a time."""
    from scipy import sparse, spatial

    side, dim = windows[-1].size, space.dim
    pairs = spatial.KDTree(keys).query_pairs(1.5, output_type="ndarray")
    touching = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(keys),) * 2)
    labels = sparse.csgraph.connected_components(touching, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    centres, coefficients = [], []
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        first = keys[members].min(axis=0)
        shape = side * (keys[members].max(axis=0) + 1 - first)
        if shape.prod(dtype=float) > MOST_CLUSTER_NODES:
            return None
        table, axes = np.zeros(shape), []
        for corner, tile in zip(side * (keys[members] - first), tiles[members], strict=True):
            table[tuple(slice(at, at + side) for at in corner)] = tile.reshape((side,) * dim)
        for axis, window in enumerate(windows):
            numbers = side * first[axis] + np.arange(shape[axis]) - (window.size - 1) / 2
            nodes, ends = numbers * window.node_distance, (space.low[axis], space.high[axis])
            own, fitted = _deconvolved(window, nodes, ends, table.reshape(len(nodes), -1))
            table = fitted.T
            axes.append(own)
        centres.append(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, dim))
        coefficients.append(table.ravel())
    return np.vstack(centres), np.concatenate(coefficients)


def _deconvolved(
    window: Window, nodes: Floats, ends: tuple[float, float], weights: Floats
) -> KernelSum:
    """Centres between the ends, and for each column of weights their coefficients."""
    from scipy import sparse
    from scipy.sparse import linalg

    # Centres go a window beyond the weights, and their bumps half a window further.
    beyond = window.node_distance * np.arange(1, 3 * window.size // 2 + 1)
    nodes = np.concatenate([nodes[0] - beyond[::-1], nodes, nodes[-1] + beyond])
    weights, inner = np.pad(weights, [(len(beyond),) * 2, (0, 0)]), window.size // 2
    # They lie closer than the nodes and, as for polynomials, crowd towards an end.
    crowded = window.length * np.linspace(0, 2, 15) ** 2
    even = np.linspace(nodes[0], nodes[-1], len(nodes) * 5 // 4)
    centres = np.concatenate([even, ends[0] + crowded, ends[1] - crowded])
    centres = np.unique(centres.clip(*ends).clip(nodes[inner], nodes[-1 - inner]))
    near = np.searchsorted(nodes, centres)[:, None] + np.arange(-window.size, window.size)
    columns, places = np.nonzero((near >= 0) & (near < len(nodes)))
    rows = near[columns, places]
    height = np.sqrt(window.amplitude * window.spacing * np.sqrt(2 / np.pi))
    values = height * np.exp(-(((nodes[rows] - centres[columns]) / window.length) ** 2))
    bumps = sparse.csc_array((values, (rows, columns)), shape=(len(nodes), len(centres)))
    gram = bumps.T @ bumps + 1e-13 * window.amplitude * sparse.eye_array(len(centres))
    return centres, linalg.splu(gram.tocsc(), permc_spec="NATURAL").solve(bumps.T @ weights)
