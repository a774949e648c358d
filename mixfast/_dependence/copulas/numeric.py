"""Numerical defaults for a copula's hinv, density, cdf and Kendall's tau.

Each is computed from the conditional distribution function h(u, v) = P(V <= v | U = u), for the
laws that have no formula for it.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mixfast._dependence.copulas.prob import Prob, flattened
from mixfast._lib.checks import Floats
from mixfast._numerics.integrate import integrate

Conditional: TypeAlias = Callable[[Prob, Prob], Prob]


def invert_exactly(h: Conditional, u: Prob, p: Prob) -> Prob:
    """The least double v with h(u, v) >= p, by bisection of bit patterns, which finds atoms."""
    u, p, shape = flattened(u, p)
    rows, top = np.arange(len(u.p)), np.float64(1).view(np.int64)
    # A call costs the same for one point as for hundreds, so it tries every outcome of several
    # bisections. The result does not depend on how many, even where rounding makes h fall.
    most_levels = min(max((1024 // max(len(rows), 1)).bit_length() - 1, 1), 8)
    below, n_bits, in_lower_half = np.zeros(len(rows), np.int64), 62, p.p <= 0.5
    while n_bits:
        levels = min(most_levels, n_bits)
        n_bits -= levels
        candidates = np.minimum(below + (np.arange(1, 2**levels)[:, None] << n_bits), top)
        value = h(u, Prob.of(candidates.view(np.float64)).inside())
        short = np.where(in_lower_half, value.p < p.p, value.q > p.q) & (candidates < top)
        n_short = short.sum(axis=0)
        if np.count_nonzero(short[1:] > short[:-1]):
            n_short[:] = 0
            for level in reversed(range(levels)):
                n_short += short[n_short + (2**level - 1), rows] * 2**level
        below += n_short << n_bits
    return Prob.of((below + 1).view(np.float64).reshape(shape))


def invert_by_secant(h: Conditional, u: Prob, p: Prob) -> Prob:
    """The v with h(u, v) = p, to about 1e-11 in logit v, in few calls of a costly h.

    The Illinois variant of regula falsi runs on logit h, which is nearly linear in logit v. Every
    fourth step bisects.
    """
    u, p, shape = flattened(u, p)
    bracket = np.tile([[-690.0], [37.0]], len(u.p))
    gaps, last_side = np.tile([[-690.0], [37.0]], len(u.p)) - p.logit(), np.full(len(u.p), -1)
    answer, rows = np.clip(p.logit(), -689, 36), np.arange(len(u.p))
    for step in range(1, 200):
        value = h(u.at(rows), Prob.from_logit(answer[rows])).inside()
        gap = np.clip(value.logit(), -690, 37) - p.at(rows).logit()
        side = (gap >= 0).astype(np.intp)
        gaps[1 - side, rows] /= np.where(side == last_side[rows], 2, 1)
        bracket[side, rows], gaps[side, rows], last_side[rows] = answer[rows], gap, side
        rows = rows[(np.abs(gap) > 1e-11) & (np.diff(bracket[:, rows], axis=0)[0] > 1e-11)]
        if len(rows) == 0:
            break
        (low, high), (below, above) = bracket[:, rows], gaps[:, rows]
        secant = np.clip(low + (high - low) * below / (below - above), low, high)
        middle = np.sinh((np.arcsinh(low) + np.arcsinh(high)) / 2)
        answer[rows] = secant if step % 4 else middle
    return Prob.from_logit(answer.reshape(shape))


def differentiate(h: Conditional, u: Prob, v: Prob) -> Floats:
    """dh/dv, by a five-point difference in logit v, or a one-sided one beside a jump or kink."""
    logit, spacing = v.logit(), 2.0**-10
    values = [h(u, Prob.from_logit(logit + offset * spacing)) for offset in range(-2, 3)]
    a, b, c, d = np.diff([np.where(values[2].p < 0.5, each.p, -each.q) for each in values], axis=0)
    left, right = np.abs(b - a), np.abs(d - c)
    one_sided = np.where(left < right, 3 * b - a, 3 * c - d) / 2
    is_kinked = np.maximum(np.abs(left - right), np.abs(c - b) / 10) > 0.03 * (b + c) + 1e-15
    slope = np.where(is_kinked, one_sided, (7 * (b + c) - a - d) / 12)
    return np.maximum(slope, 0) / (spacing * v.p * v.q)


def integrate_h(h: Conditional, u: Prob, v: Prob) -> Floats:
    """C(u, v) at flat arrays, as the integral of h. Nothing cancels, so tails stay accurate."""
    top = u.logit()
    bottom = np.minimum(top, -np.abs(v.logit())) - 40
    breakpoints = [bottom, bottom + 25, bottom + 36, v.logit(), -v.logit(), 0 * top, top - 2, top]

    def integrand(rows: NDArray[np.intp], logit: Floats) -> Floats:
        s = Prob.from_logit(logit)
        return h(s.inside(), v.at(rows)).p * s.p * s.q

    return integrate(integrand, np.minimum(np.column_stack(breakpoints), top[:, None]))


def concordance(cdf: Callable[[Prob, Prob], Floats], hinv: Conditional) -> float:
    """The concordance function 4 E C(U, V) - 1, where `cdf` is C and `hinv` generates (U, V).

    If both belong to one copula, this is its Kendall's tau.
    """
    # Substituting u = sin(x)^2 weakens the power singularities at both ends.
    edges = np.linspace(0, np.pi / 2, 3)[None]

    def point(x: Floats) -> Prob:
        return Prob(np.sin(x) ** 2, np.cos(x) ** 2).inside()

    def outer(_: NDArray[np.intp], x: Floats) -> Floats:
        u = point(x.ravel())

        def inner(rows: NDArray[np.intp], y: Floats) -> Floats:
            return cdf(u.at(rows), hinv(u.at(rows), point(y)).inside()) * np.sin(2 * y)

        means = integrate(inner, np.repeat(edges, x.size, axis=0), absolute=1e-10)
        return means.reshape(x.shape) * np.sin(2 * x)

    return float(np.clip(4 * integrate(outer, edges, absolute=2e-9)[0] - 1, -1, 1))
