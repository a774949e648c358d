"""Checks that the methods of a user's copula describe one distribution."""

from collections.abc import Callable

import numpy as np

from mixfast._copulas.prob import Prob
from mixfast._lib.checks import Floats


def require_copula(
    cdf: Callable[[Prob, Prob], Floats], h: Callable[[Prob, Prob], Floats], name: str
) -> None:
    """A quick check that cdf is the integral of h in u, and that the margins are uniform."""
    levels, ends = Prob.of(np.array([0.23, 0.52, 0.81])), np.array([1e-9, 0.37, 0.64, 1 - 1e-9])
    middles = np.linspace(ends[:-1], ends[1:], 401)[1::2, :, None]
    integrals = h(Prob.of(middles), levels).mean(axis=0) * np.diff(ends)[:, None]
    if np.abs(integrals - np.diff(cdf(Prob.of(ends[:, None]), levels), axis=0)).max() > 0.01:
        raise ValueError(
            f"{name}.h(u, v) must be P(V <= v | U = u), the derivative of {name}.cdf(u, v) in u"
        )
    if np.abs(integrals.sum(axis=0) - levels.p).max() > 0.01:
        raise ValueError(f"{name} is not a copula: its margins are not uniform")
