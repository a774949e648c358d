"""What any copula can do, slowly, from its h and cdf alone."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mixfast._checks import Floats
from mixfast._integrate import integrate
from mixfast.copulas._prob import Prob, flattened

Conditional: TypeAlias = Callable[[Prob, Prob], Prob]


def invert(h: Conditional, u: Prob, p: Prob, probes: int = 256) -> Prob:
    """The least double v with h(u, v) >= p. Searching among bit patterns finds atoms exactly."""
    u, p, shape = flattened(u, p)
    u, p = u.at(np.s_[:, None]), p.at(np.s_[:, None])
    # A call costs the same for one point as for hundreds, so few points get many probes each.
    parts = max(2, probes // max(len(u.p), 1))
    below = np.zeros(len(u.p), np.int64)
    gap = int(np.float64(1).view(np.int64))
    top = gap
    while gap > 1:
        gap = -(-gap // parts)
        candidates = np.minimum(below[:, None] + gap * np.arange(1, parts), top)
        value = h(u, Prob.of(candidates.view(np.float64)).inside())
        short = np.where(p.p <= 0.5, value.p < p.p, value.q > p.q) & (candidates < top)
        below += gap * np.logical_and.accumulate(short, axis=1).sum(axis=1)
    return Prob.of((below + 1).view(np.float64).reshape(shape))


def differentiate(h: Conditional, u: Prob, v: Prob) -> Floats:
    """dh/dv, by a five-point difference in logit v."""
    logit, spacing = v.logit(), 2.0**-10
    lower = h(u, v).p < 0.5
    slope = np.zeros(lower.shape)
    for offset, weight in ((-2, 1), (-1, -8), (1, 8), (2, -1)):
        value = h(u, Prob.from_logit(logit + offset * spacing))
        slope += weight * np.where(lower, value.p, -value.q)
    return np.maximum(slope, 0) / (12 * spacing * v.p * v.q)


def integrate_h(h: Conditional, u: Prob, v: Prob) -> Floats:
    """C(u, v) at flat points as the integral of h: positive terms, so tails keep their digits."""
    top = u.logit()
    bottom = np.minimum(top, -np.abs(v.logit())) - 40
    marks = [bottom, bottom + 25, bottom + 36, v.logit(), -v.logit(), 0 * top, top - 2, top]

    def integrand(rows: NDArray[np.intp], logit: Floats) -> Floats:
        s = Prob.from_logit(logit)
        return h(s.inside(), v.at(rows)).p * s.p * s.q

    return integrate(integrand, np.minimum(np.column_stack(marks), top[:, None]))


def concordance(cdf: Callable[[Prob, Prob], Floats], hinv: Conditional) -> float:
    """4 E C(U, V) - 1, for one copula's C and another's (U, V). Of one copula, it is tau."""
    # In x, with u = sin(x)^2, the powers that occur at both ends are much gentler.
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
