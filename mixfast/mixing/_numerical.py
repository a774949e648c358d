"""Coefficients from powers of a step on a mesh, with an estimate of the error of each."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from mixfast._copulas.cells import Cells
from mixfast._copulas.law import Law
from mixfast._copulas.mesh import Mesh
from mixfast._copulas.nodes import Nodes
from mixfast._copulas.prob import Prob
from mixfast._copulas.transition import Powers
from mixfast._lib.checks import Floats
from mixfast._numerics.integrate import integrate

ACCURACY = 1e-6
# Refinement aims lower, since an error is only estimated.
AIM = 3e-7
MOST_NODES = 2400


class _Level:
    """One mesh, and the coefficients that it has given so far.

    It adds to `unsure` each lag whose worst start may lie between the mesh and a limit.
    """

    def __init__(self, copula: Law, kind: str, mesh: Mesh, unsure: set[int]) -> None:
        self._kind, self._mesh, self._powers = kind, mesh, Powers(copula.transition(mesh))
        self._found: dict[int, float] = {}
        self._unsure, self._can_hide = unsure, kind == "phi" and any(copula.traits.sticky)

    def __call__(self, lags: Sequence[int]) -> Floats:
        new = sorted(set(lags) - set(self._found))
        for lag, outcome in zip(new, self._powers.outcomes(new), strict=True):
            self._found[lag] = self._mesh.coefficient(self._kind, outcome)
            if self._can_hide and self._mesh.may_peak_beyond(outcome, self._found[lag]):
                self._unsure.add(lag)
        return np.array([self._found[lag] for lag in lags])


def numerical(copula: Law, kind: str, lags: Sequence[int]) -> tuple[Floats, Floats]:
    """Values and errors at rising lags."""
    traits, unsure = copula.traits, set[int]()
    level = functools.partial(_Level, copula, kind, unsure=unsure)
    found = _on_nodes(copula, level, lags) if traits.smooth else None
    values, errors = found or _on_cells(copula, level, lags)
    # Parts whose effects cancel in the limit need not cancel on the way there.
    errors = np.maximum(errors, np.minimum(4 * values, 1 - values) * [t in unsure for t in lags])
    has_formula = traits.known and not traits.boards and copula.depth == 1
    if kind == "beta" and lags[0] == 1 and errors[0] > AIM and has_formula:
        values[0], errors[0] = _first_beta(copula), 1e-7
    falling = np.minimum.accumulate(np.clip(np.nan_to_num(values, nan=1), 0, 1))
    return falling, np.nan_to_num(errors, nan=1).clip(0, 1)


def _on_nodes(
    copula: Law, level: Callable[[Mesh], _Level], lags: Sequence[int]
) -> tuple[Floats, Floats] | None:
    """Each lag takes the first mesh that the next confirms at the powers of two around it."""
    meshes = Nodes.resolving(list(copula.leaves()), copula.traits, MOST_NODES)
    levels = map(level, meshes)
    coarse, fine = next(levels, None), next(levels, None)
    if coarse is None or fine is None:
        return None
    values, errors = np.empty((2, len(lags)))
    pending = list(range(len(lags)))
    while pending:
        below = [1 << lags[k].bit_length() - 1 for k in pending]
        above = [1 << (lags[k] - 1).bit_length() for k in pending]
        probes = fine(below + above).reshape(2, -1)
        gaps = np.abs(coarse(below + above).reshape(2, -1) - probes)
        passed = gaps.max(axis=0) <= AIM
        finer = None if passed.all() else next(levels, None)
        settled = passed | (finer is None)
        done = np.array(pending)[settled]
        values[done] = (coarse if finer or passed.all() else fine)([lags[k] for k in done])
        relative = (gaps / np.maximum(probes, 1e-300)).max(axis=0)[settled]
        errors[done] = np.minimum(gaps.max(axis=0)[settled], 2 * relative * values[done])
        pending = np.array(pending)[~settled].tolist()
        coarse, fine = fine, finer or fine
    return values, errors


def _on_cells(
    copula: Law, level: Callable[[Mesh], _Level], lags: Sequence[int]
) -> tuple[Floats, Floats]:
    """Richardson's extrapolation from three sizes, the largest of about 600, 1200 or 2400."""
    levels = [level(Cells.by_score(halvings, copula.traits)) for halvings in range(3)]
    values, errors = _extrapolated(*(each(lags) for each in levels))
    # Cells that are wider than a step mix too soon, and then all agree on nearly 0.
    earlier = [1 << bit for bit in range(lags[-1].bit_length())]
    spread = np.maximum.accumulate(np.abs(levels[2](earlier) - levels[1](earlier)))
    blur = spread[[lag.bit_length() - 1 for lag in lags]]
    for halvings, hopeless in ((3, np.inf), (4, 30 * AIM)):
        pending = np.flatnonzero((errors > AIM) & (errors < hopeless))
        if len(pending) == 0:
            break
        levels = [*levels[1:], level(Cells.by_score(halvings, copula.traits))]
        again = [lags[k] for k in pending.tolist()]
        values[pending], errors[pending] = _extrapolated(*(each(again) for each in levels))
    unresolved = np.where(values > 0.05, blur, 1) * (blur > 0.03)
    return values, np.maximum(errors, unresolved)


def _extrapolated(coarse: Floats, middle: Floats, fine: Floats) -> tuple[Floats, Floats]:
    """The error falls fourfold with each halving for a density, and twofold for mass on a curve."""
    first, second = middle - coarse, fine - middle
    ratio = first / np.where(second == 0, 1e-300, second)
    quadratic = (ratio > 3) & (ratio < 6)
    # Compare the extrapolations from the two pairs. Large changes may not follow either law yet.
    errors = np.where(
        quadratic,
        np.abs(4 * second - first) / 6 + np.abs(second) * np.clip(3000 * np.abs(second), 0.01, 1),
        np.abs(2 * second - first) * 2 / np.clip(ratio - 1, 0.25, 1) + np.abs(second) / 2,
    )
    return fine + second / np.where(quadratic, 3, 1), errors


def _first_beta(copula: Law) -> float:
    """The integral of max(1 - density, 0), with panels that end at each row's quantiles."""
    levels = Prob.from_logit(np.array([-20.0, -10, -3, 0, 3, 10, 20]))

    def outer(_: NDArray[np.intp], logit: Floats) -> Floats:
        u = Prob.from_logit(logit.ravel())

        def inner(rows: NDArray[np.intp], v: Floats) -> Floats:
            return np.maximum(1 - copula.pdf(u.at(rows), Prob.of(v).inside()), 0)

        marks = [part.hinv(u.at(np.s_[:, None]), levels).p for _, part in copula.parts]
        edges = np.hstack([*marks, np.tile([0, 0.5, 1], (logit.size, 1))])
        return (integrate(inner, edges, absolute=1e-10) * u.p * u.q).reshape(logit.shape)

    return float(integrate(outer, np.array([[-21.0, -6, 0, 6, 21]]), absolute=1e-8)[0])
