"""The two bounds on the error of a descent, as functions of its constants.

`envelope_bound` is the theorem of docs/theory.md, whose tail under phi-mixing rests on Pinelis's
inequality. `published_bound` is the paper's formula as printed, which can be false. Its constants
can overflow, so it works in logarithms.

References
----------
P. Roy and S. Saminger-Platz (2025), Online learning algorithms in Hilbert spaces with beta- and
phi-mixing sequences. Version of 5 March 2025.

I. Pinelis (1994), Optimum bounds for the distributions of martingales in Banach spaces. Annals of
Probability 22, 1679-1706.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from mixfast._core.theory.envelope_recursion import EnvelopeRecursion
from mixfast._dependence.mixing.envelope import Envelope
from mixfast._lib.checks import Floats

# The steps and blocks of a rough envelope bound, and a ratio to the usual one that it stays within.
ROUGH, ROUGH_EXCESS = {"switch_t": 2e4, "n_blocks": 256.0}, 1.2


class GradientNoise(NamedTuple):
    """Bounds on the gradient Y at the minimiser, divided by eta: |Y| <= s and E |Y|^2 <= v^2.

    `cap` bounds the sampling error on every path.
    """

    s: float
    v: float
    cap: float = math.inf


def mixing_sum(mixing: Envelope) -> float:
    """Phi, the sum of D r^t over t >= 1."""
    first = mixing.D * mixing.r
    if first == 0:
        return 0.0
    return first / (1 - mixing.r) if mixing.r < 1 else math.inf


@functools.lru_cache(maxsize=32)
def _recursion(
    theta: float, alpha: float, v: float, cap: float, mixing: Envelope, is_rough: bool
) -> EnvelopeRecursion:
    """The recursion for s = 1. It is cached, as it keeps states that later calls start from."""
    is_beta, sizes = mixing.kind == "beta", ROUGH if is_rough else {}
    return EnvelopeRecursion(theta, alpha, 1.0, v, mixing.D, mixing.r, is_beta, cap, **sizes)


def envelope_bound(
    t: Floats,
    theta: float,
    alpha: float,
    noise: GradientNoise,
    mixing: Envelope,
    delta: float,
    is_rough: bool,
) -> tuple[Floats, Floats, Floats]:
    """Bounds on the factor on |w_1 - w*|, and on the sampling error's RMS and upper quantile."""
    rising, order = np.unique(t, return_inverse=True)
    # The bounds are proportional to s, so s = 1 keeps them from overflowing.
    unit = noise.s or 1.0
    recursion = _recursion(theta, alpha, noise.v / unit, noise.cap / unit, mixing, is_rough)
    Pi, m, H, R = recursion.at(rising)[:, order.reshape(t.shape)]
    quantile = np.minimum(R, np.sqrt(m) / math.sqrt(delta))
    if mixing.kind == "phi" and (Phi := mixing_sum(mixing)) < math.inf:
        quantile = np.minimum(
            quantile, (1 + 4 * Phi) * np.sqrt(2 * H * (1 + math.log(2) - math.log(delta)))
        )
    return Pi, noise.s * np.sqrt(m), noise.s * quantile


def published_bound(
    t: Floats, theta: float, alpha: float, noise: float, mixing: Envelope, delta: float
) -> tuple[Floats, Floats]:
    """The factor on |w_1 - w*|, and the sampling error's upper quantile. `noise` is sigma / eta."""
    with np.errstate(divide="ignore", over="ignore"):
        contraction = np.exp(log_init(t, theta, alpha))
        if not noise:
            return contraction, np.zeros(t.shape)
        factor = log_sampling(t, theta, alpha, mixing_sum(mixing))
        return contraction, np.exp(math.log(noise) + (factor - math.log(delta)) / 2)


def log_init(t: Floats, theta: float, alpha: float) -> Floats:
    """The logarithm of the factor on |w_1 - w*|."""
    if theta == 1:
        return -alpha * np.log(t)
    return -2 * alpha * np.expm1((1 - theta) * np.log(t)) / (1 - theta)


def log_sampling(t: Floats, theta: float, alpha: float, Phi: float) -> Floats:
    """The logarithm of the factor on sigma^2 / (delta eta^2)."""
    log_t = np.log(t)
    if theta < 1:
        return log_psi(log_t, theta, alpha) + math.log1p(4 * Phi)
    if Phi == math.inf:
        return np.full(t.shape, np.inf)
    cross = np.log(4 * Phi) + log_cross_sum(log_t, alpha)
    return np.logaddexp(log_psi(log_t, theta, alpha), cross)


def log_psi(log_t: Floats, theta: float, alpha: float) -> Floats:
    """The logarithm of Lemma D.2's bound.

    That bounds the sum over i < t of i^(-2 theta) times the squared contraction from step i to t.
    """
    if theta < 1:
        p = theta / (1 - theta)
        gap = -2 * math.expm1((theta - 1) * math.log(2))  # 2 - 2^theta
        log_c = np.logaddexp(math.log(8), p * (math.log(theta / gap) - 1) - math.log(theta - 0.5))
        return log_c - p * math.log(alpha) - theta * log_t
    # With lam = c_k^2, rounding can leave alpha just off 1/2.
    if abs(alpha - 0.5) < 1e-15:
        return np.log(4 * log_t) - log_t
    if alpha < 0.5:
        return math.log(4 / (1 - 2 * alpha)) - 2 * alpha * log_t
    return math.log(6 / (2 * alpha - 1)) - log_t


def log_cross_sum(log_t: Floats, alpha: float) -> Floats:
    """The logarithm of Lemma D.3's bound on the sum over i < t of ((i + 1) / t)^alpha / i^2."""
    if alpha == 1:
        return np.log(6 * log_t) - log_t
    return math.log(6 / (1 - alpha)) - alpha * log_t
