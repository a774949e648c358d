"""A chain's stationary law, from either of SciPy's two kinds of distribution."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mixfast._lib.checks import Floats


class Marginal(NamedTuple):
    quantile: Callable[[Floats], Floats]
    cdf: Callable[[Floats], Floats]
    survival: Callable[[Floats], Floats]
    support: tuple[float, float]


UNIFORM = Marginal(np.asarray, np.asarray, lambda x: 1 - x, (0.0, 1.0))


def marginal_of(law: Any) -> Marginal:
    if law is None:
        return UNIFORM
    # By name, since SciPy does not export the newer base class.
    ancestors = {kind.__name__ for kind in type(getattr(law, "dist", law)).__mro__}
    if ancestors & {"rv_discrete", "DiscreteDistribution"}:
        raise ValueError(
            "marginal must be continuous: a discrete one lumps states together, which breaks "
            "the Markov property"
        )
    names = ("ppf", "cdf", "sf") if hasattr(law, "ppf") else ("icdf", "cdf", "ccdf")
    if isinstance(law, type) or not all(hasattr(law, name) for name in (*names, "support")):
        raise TypeError(
            f"marginal must be a continuous law such as scipy.stats.norm(0, 1), not {law!r}"
        )
    if getattr(law, "numargs", 0):
        raise TypeError(f"marginal lacks its parameters; write {law.name}({law.shapes})")
    quantile, cdf, survival = (getattr(law, name) for name in names)
    with np.errstate(all="ignore"):
        median = quantile(0.5)
    if np.ndim(median) > 0:
        raise ValueError("marginal must be one law, but its parameters are arrays")
    if not np.isfinite(median):
        raise ValueError(f"marginal has invalid parameters: its median is {median}")
    low, high = law.support()
    return Marginal(quantile, cdf, survival, (float(low), float(high)))
