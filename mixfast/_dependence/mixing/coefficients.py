"""The beta- and phi-mixing coefficients of a Markov chain, by the most exact method that applies.

For a Markov chain, both come from the total variation distance between the law after t steps and
the stationary law: beta is its mean over the start, and phi its essential supremum.

`reduce_chain` first strips what only scales the coefficients, such as a power or an independent
component. `coefficients` then uses matrix powers for a finite chain, a formula if `_closed_form`
has one for the family, and otherwise a mesh.

References
----------
Longla and Peligrad (2012). Some aspects of modeling dependence in copula-based Markov chains.
Journal of Multivariate Analysis 111, 234-240.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast._core.sampling.logarithms import log_one_minus_exp
from mixfast._dependence.chains.base import MarkovChain, require_own_draws
from mixfast._dependence.chains.copula_chain import CopulaChain
from mixfast._dependence.chains.finite_chain import FiniteChain
from mixfast._dependence.copulas.copula import Copula, law_of
from mixfast._dependence.copulas.families.algebraic import FGMLaw
from mixfast._dependence.copulas.families.checkerboard import MAX_COMMON_SIZE, CheckerboardLaw
from mixfast._dependence.copulas.families.elliptical import GaussianLaw
from mixfast._dependence.copulas.families.mixture import MixtureLaw
from mixfast._dependence.copulas.families.singular import (
    FrechetLaw,
    IndependenceLaw,
    MarshallOlkinLaw,
)
from mixfast._dependence.copulas.law import Law, RotatedLaw
from mixfast._dependence.copulas.product import ProductLaw
from mixfast._dependence.mixing.numerical import ACCURACY, coefficients_on_mesh
from mixfast._lib.arrays import whole_numbers
from mixfast._lib.checks import Floats
from mixfast._lib.warnings import AccuracyWarning
from mixfast._numerics import markov
from mixfast._numerics.integrate import integrate

ChainLike: TypeAlias = Copula | CopulaChain | FiniteChain
# A coefficient whose error may be this large is refused, since it says nothing.
MAX_ERROR = 0.5


class MatrixChain(NamedTuple):
    """A transition matrix, with a stationary law that is positive everywhere."""

    P: Floats
    stationary: Floats


class ReducedChain(NamedTuple):
    """A chain whose coefficient at lag t is factor^t times that of `base` at lag stride * t."""

    base: Law | MatrixChain
    factor: float = 1.0
    stride: int = 1


def beta(chain: ChainLike, lags: ArrayLike) -> Floats:
    """The beta-mixing coefficients of a stationary Markov chain.

    beta_t is the total variation distance between the distribution after t steps and the
    stationary one, averaged over a stationary start. Each value is within 1e-6, or else an
    AccuracyWarning gives the estimated error.

    Parameters
    ----------
    chain : Copula, CopulaChain or FiniteChain
        A copula stands for its chain. The marginal does not matter.
    lags : array_like of int
        Whole numbers from 1 up, in any shape and order.

    Returns
    -------
    ndarray or float
        In the shape of `lags`.

    Raises
    ------
    ValueError
        If the error could reach 0.5, or a finite chain has several stationary laws.

    References
    ----------
    Bradley (2005). Basic properties of strong mixing conditions. A survey and some open questions.
    Probability Surveys 2, 107-144.

    Examples
    --------
    >>> from mixfast import copulas, mixing
    >>> print(mixing.beta(copulas.Frank(5), [1, 2, 10]).round(4))
    [0.2882 0.1664 0.0048]
    """
    return _at_lags(chain, "beta", lags)


def phi(chain: ChainLike, lags: ArrayLike) -> Floats:
    """The phi-mixing coefficients of a stationary Markov chain.

    phi_t is the same distance as in `beta`, but from the worst start: the essential supremum in
    place of the mean. It is exactly 1 at every lag if a start far enough into a tail keeps the
    chain in the tails, as under the Gaussian, t, positive Clayton, Gumbel and Joe copulas. Each
    value is within 1e-6, or else an AccuracyWarning gives the estimated error.

    Parameters
    ----------
    chain : Copula, CopulaChain or FiniteChain
        A copula stands for its chain. The marginal does not matter.
    lags : array_like of int
        Whole numbers from 1 up, in any shape and order.

    Returns
    -------
    ndarray or float
        In the shape of `lags`.

    Raises
    ------
    ValueError
        If the error could reach 0.5, or a finite chain has several stationary laws.

    References
    ----------
    Bradley (2005). Basic properties of strong mixing conditions. A survey and some open questions.
    Probability Surveys 2, 107-144.

    Examples
    --------
    >>> from mixfast import copulas, mixing
    >>> print(mixing.phi(copulas.Frank(5), [1, 2, 10]).round(4))
    [0.4835 0.3012 0.0088]
    >>> print(mixing.phi(copulas.Gaussian(0.5), 100))
    1.0
    """
    return _at_lags(chain, "phi", lags)


def coefficients(
    base: Law | MatrixChain, kind: str, lags: Sequence[int], coarse_only: bool = False
) -> tuple[Floats, Floats]:
    """The coefficients and their estimated errors, at increasing lags.

    `kind` is "beta" or "phi". With `coarse_only`, a mesh of cells is not refined.
    """
    with np.errstate(all="ignore"):
        if isinstance(base, MatrixChain):
            return matrix_coefficients(base, kind, lags), np.full(len(lags), 1e-14)
        if (values := _closed_form(base, kind, np.array(lags, np.float64))) is not None:
            return values, 1e-12 * values
        values, errors = np.ones(len(lags)), np.zeros(len(lags))
        # phi is exactly 1 at the lags for which an end holds the chain.
        n_held = sum(map(base.regularity.holds_chain_for, lags)) if kind == "phi" else 0
        if n_held < len(lags):
            values[n_held:], errors[n_held:] = coefficients_on_mesh(
                base, kind, lags[n_held:], coarse_only
            )
        return values, errors


def _at_lags(chain: ChainLike, kind: str, lags: ArrayLike) -> Floats:
    """The coefficients at a user's lags, with a warning or an error if they are inaccurate."""
    reduced, wanted = reduce_chain(chain), whole_numbers("each lag", lags)
    if wanted.size == 0:
        return np.empty(wanted.shape)
    sorted_lags, order = np.unique(wanted, return_inverse=True)
    found = coefficients(reduced.base, kind, [reduced.stride * lag for lag in sorted_lags.tolist()])
    values, errors = (reduced.factor**sorted_lags * each for each in found)
    if errors.max() >= MAX_ERROR:
        raise ValueError(
            f"{kind} at lag {sorted_lags[np.argmax(errors >= MAX_ERROR)]:,} cannot be computed: "
            "the density is too sharp for the finest mesh. Ask for shorter lags, or use a copula "
            "with weaker dependence"
        )
    if errors.max() > ACCURACY:
        warnings.warn(
            f"{kind} is accurate only to about {errors.max():.0e} (at lag "
            f"{sorted_lags[errors.argmax()]}): the density is too rough or too sharp, or the worst "
            f"start too far out, for the mesh to reach {ACCURACY:g}",
            AccuracyWarning,
            stacklevel=3,
        )
    if kind == "phi" and isinstance(reduced.base, Law) and not reduced.base.regularity.converged:
        warnings.warn(
            "phi is known only as an upper bound: it depends on the limits at u = 0 and 1, and "
            "this copula is still changing 1e-14 away",
            AccuracyWarning,
            stacklevel=3,
        )
    return np.minimum(values, 1)[order].reshape(wanted.shape)[()]


def reduce_chain(chain: Any) -> ReducedChain:
    """The simplest chain from which the coefficients of a user's chain or copula follow."""
    if isinstance(chain, MarkovChain):
        require_own_draws(chain)
    if isinstance(chain, FiniteChain):
        states = chain._recurrent
        return ReducedChain(MatrixChain(chain.P[np.ix_(states, states)], chain.stationary[states]))
    copula = chain.copula if isinstance(chain, CopulaChain) else chain
    if not isinstance(copula, Copula):
        raise TypeError(
            f"chain must be a copula, a CopulaChain or a FiniteChain, not {type(chain).__name__}. "
            "For a transition matrix use FiniteChain(P), and for a series mixing.estimate"
        )
    return _reduce_law(law_of(copula).simplified)


def _reduce_law(copula: Law) -> ReducedChain:
    match copula:
        case RotatedLaw(flip_u=True, flip_v=True):
            return _reduce_law(copula.base)
        case ProductLaw(factors=((base, times),)):
            inner = _reduce_law(base)
            return ReducedChain(inner.base, inner.factor**times, inner.stride * times)
        case CheckerboardLaw():
            return ReducedChain(MatrixChain(copula.matrix, np.full(m := len(copula.matrix), 1 / m)))
        case MixtureLaw():
            parts = [part for part in copula.parts if not isinstance(part[1], IndependenceLaw)]
            if len(parts) == len(copula.parts):
                return _reduce_law(merged) if (merged := _merged(parts)) else ReducedChain(copula)
            # After one independent step the chain is stationary, so only the other paths count.
            weights, laws = zip(*parts, strict=True)
            inner = _reduce_law(MixtureLaw(laws, [w / sum(weights) for w in weights]).simplified)
            return inner._replace(factor=inner.factor * sum(weights))
    return ReducedChain(copula)


def _merged(parts: Sequence[tuple[float, Any]]) -> Law | None:
    """A mixture as one member of its components' family, if that family is convex."""
    families = {type(law) for _, law in parts}
    if families == {FGMLaw}:
        return FGMLaw(float(np.clip(sum(w * law.theta for w, law in parts), -1, 1))).simplified
    if families == {FrechetLaw}:
        same = min(sum(w * law.a for w, law in parts), 1)
        opposite = min(sum(w * law.b for w, law in parts), 1 - same)
        return FrechetLaw(same, opposite if any(law.rest for _, law in parts) else 1 - same)
    if families == {CheckerboardLaw}:
        sizes = [len(law.matrix) for _, law in parts]
        if (m := math.lcm(*sizes)) <= max(MAX_COMMON_SIZE, *sizes):
            return CheckerboardLaw(np.asarray(sum(w * law.refined(m) for w, law in parts)))
    return None


def matrix_coefficients(chain: MatrixChain, kind: str, lags: Sequence[int]) -> Floats:
    """The coefficients of a finite chain, at increasing lags.

    They come from powers of P minus its limit, which keep their relative accuracy as they decay.
    """
    mixes = not markov.obstacle_to_mixing(chain.P)
    square = chain.P / chain.P.sum(axis=1, keepdims=True)
    deviations = [square - chain.stationary]
    for _ in range(max(lags).bit_length() - 1):
        # Until the rows are near their limit, squaring P itself is safer: it never subtracts.
        if mixes and np.abs(last := deviations[-1]).sum(axis=1).max() < 0.5:
            deviation = last @ last if last.any() else last
        else:
            square = square @ square
            square /= square.sum(axis=1, keepdims=True)
            deviation = square - chain.stationary
        deviations.append(deviation)

    values, current, reached = np.zeros(len(lags)), None, 0
    for k, lag in enumerate(lags):
        for bit in range((lag - reached).bit_length()):
            if (lag - reached) >> bit & 1:
                current = deviations[bit] if current is None else current @ deviations[bit]
        assert current is not None
        distances, reached = np.abs(current).sum(axis=1) / 2, lag
        values[k] = chain.stationary @ distances if kind == "beta" else distances.max()
        if values[k] == 0:
            break
    return values


def _closed_form(copula: Law, kind: str, t: Floats) -> Floats | None:
    """The coefficients at the lags t, if the family has a formula for them."""
    match copula:
        case IndependenceLaw():
            return np.zeros(len(t))
        case FGMLaw(theta=theta):
            return 3 * (abs(theta) / 3) ** t / (8 if kind == "beta" else 4)
        case FrechetLaw(a=a, b=b):
            return (a + b if copula.rest else 1.0) ** t
        case GaussianLaw(rho=rho) if kind == "beta":
            return _gaussian_beta(t * math.log(abs(rho)))
        case MarshallOlkinLaw(a=a, b=b) if kind == "beta":
            return _marshall_olkin_half(a, b, t) + _marshall_olkin_half(b, a, t)
        case MarshallOlkinLaw(a=a, b=b):
            return np.maximum(a**t, b**t * np.exp(-np.exp(_log_slope(-_log_k(b, a, t)))))
    return None


def _gaussian_beta(log_r: Floats) -> Floats:
    """beta of a bivariate normal law, from the log of its absolute correlation r."""
    from scipy.special import erf

    # The first term of the series in r. Below 1e-6 it is more exact than the integral.
    values = np.exp(log_r) / math.pi
    log_r = log_r[strong := values > 1e-6, None]
    r, offset = np.exp(log_r), -log_one_minus_exp(-2 * log_r) / np.exp(log_r)

    def integrand(rows: NDArray[np.intp], x: Floats) -> Floats:
        k = rows[:, 0]
        inner = -np.expm1(log_r[k]) * (x * x / (1 + r[k]) + offset[k])
        outer = x * x + offset[k]
        return np.exp(-x * x / 2) * (erf(np.sqrt(outer / 2)) - erf(np.sqrt(inner / 2)))

    edges = np.tile([0.0, 2, 4, 9], (len(r), 1))
    values[strong] = math.sqrt(2 / math.pi) * integrate(integrand, edges, absolute=1e-15)
    return values


def _log_abs_expm1(x: Floats | float) -> Floats:
    return np.maximum(x, 0) + log_one_minus_exp(np.abs(x))


def _log_slope(log_k: Floats) -> Floats:
    """log(log(k) / (k - 1))."""
    return np.where(log_k == 0, 0, np.log(np.abs(log_k)) - _log_abs_expm1(log_k))


def _log_k(a: float, b: float, t: Floats) -> Floats:
    """log k, where k = (1 - a) (1 + q + ... + q^(t - 1)), with q = a / b."""
    log_q = math.log(a / b)
    log_sum = _log_abs_expm1(t * log_q) - _log_abs_expm1(log_q) if log_q else np.log(t)
    return np.maximum(np.log1p(-a) + log_sum, -1e30)


def _marshall_olkin_half(a: float, b: float, t: Floats) -> Floats:
    """The share of beta_t from one side of the singular curve. Swap a and b for the other.

    It is a^t (Q + k^(-(Q + 1) / (k - 1))) / ((Q + 1) (Q + k)), with Q = (a / b)^t.
    """
    log_q, log_k = t * math.log(a / b), _log_k(a, b, t)
    log_next = np.logaddexp(log_q, 0)
    top = np.logaddexp(log_q, -np.exp(log_next + _log_slope(log_k)))
    return np.exp(t * math.log(a) + top - log_next - np.logaddexp(log_q, log_k))
