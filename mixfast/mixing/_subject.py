"""The simplest chain that has a given one's mixing coefficients."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mixfast._chains.copula_chain import CopulaChain
from mixfast._chains.finite_chain import FiniteChain
from mixfast._lib.checks import Floats
from mixfast.copulas import FGM, Checkerboard, Copula, Frechet, Independence, Mixture
from mixfast.copulas._base import Product, Rotated
from mixfast.copulas._checkerboard import LARGEST_COMMON

ChainLike: TypeAlias = Copula | CopulaChain | FiniteChain


class Matrix(NamedTuple):
    """A finite chain with a stationary law that is positive everywhere."""

    P: Floats
    law: Floats


class Subject(NamedTuple):
    """Its coefficient at lag t is factor^t times that of `core` at lag stride * t."""

    core: Copula | Matrix
    factor: float = 1.0
    stride: int = 1


def subject_of(chain: Any) -> Subject:
    if isinstance(chain, FiniteChain):
        states = chain._recurrent
        return Subject(Matrix(chain.P[np.ix_(states, states)], chain.stationary[states]))
    copula = chain.copula if isinstance(chain, CopulaChain) else chain
    if not isinstance(copula, Copula):
        raise TypeError(
            f"chain must be a copula, a CopulaChain or a FiniteChain, not {type(chain).__name__}. "
            "For a transition matrix use FiniteChain(P), and for a series mixing.estimate"
        )
    return _reduced(copula._core)


def _reduced(copula: Copula) -> Subject:
    match copula:
        case Rotated(flip_u=True, flip_v=True):
            return _reduced(copula.base)
        case Product(factors=((base, times),)):
            inner = _reduced(base)
            return Subject(inner.core, inner.factor**times, inner.stride * times)
        case Checkerboard():
            return Subject(Matrix(copula.matrix, np.full(m := len(copula.matrix), 1 / m)))
        case Mixture():
            parts = [part for part in copula._parts if not isinstance(part[1], Independence)]
            if len(parts) == len(copula._parts):
                return _reduced(merged) if (merged := _merged(parts)) else Subject(copula)
            # One independent step makes the chain forget everything.
            weights, cores = zip(*parts, strict=True)
            inner = _reduced(Mixture(cores, [w / sum(weights) for w in weights])._core)
            return inner._replace(factor=inner.factor * sum(weights))
    return Subject(copula)


def _merged(parts: Sequence[tuple[float, Any]]) -> Copula | None:
    """A mixture within a family that is closed under mixing, as one member."""
    families = {type(core) for _, core in parts}
    if families == {FGM}:
        return FGM(np.clip(sum(w * core.theta for w, core in parts), -1, 1))._core
    if families == {Frechet}:
        same = min(sum(w * core.a for w, core in parts), 1)
        opposite = min(sum(w * core.b for w, core in parts), 1 - same)
        return Frechet(same, opposite if any(core._rest for _, core in parts) else 1 - same)
    if families == {Checkerboard}:
        sizes = [len(core.matrix) for _, core in parts]
        if (m := math.lcm(*sizes)) <= max(LARGEST_COMMON, *sizes):
            return Checkerboard(sum(w * core._refined(m) for w, core in parts))
    return None
