"""What a checkpoint compares, to tell one simulation from another.

Options are compared as they are, and a user's functions by their values at fixed points.
"""

from typing import Any

import numpy as np

from mixfast._experiment.experiment import Experiment
from mixfast._learner.options import OPTION_NAMES
from mixfast._lib.threads import Pool

PROBES = 1024
_TAILS = 2.0 ** -np.arange(10, 31)
# The other two are compared once they are resolved, as the domain and the engine.
_COMPARED_AS_GIVEN = [name for name in OPTION_NAMES if name not in ("domain", "method")]


def fingerprint(experiment: Experiment) -> dict[str, Any]:
    """Values are text, numbers and None, to be compared exactly, or arrays, to rounding."""
    regression, options, engine = experiment.regression, experiment.options, experiment.start.engine
    coordinates, space = regression.coordinates, engine.space
    # Multiples of irrational numbers fill the cube, and never change with a library's version.
    turns = np.sqrt([2, 3, 5])[: regression.dim]
    levels = np.modf(np.arange(1.0, PROBES + 1)[:, None] * turns)[0]
    x = np.column_stack([c.quantile(u) for c, u in zip(coordinates, levels.T, strict=True)])
    inside = np.clip(x, space.low, space.high)
    with Pool(1) as pool:
        initial = engine.predict(inside, pool)
    few = inside[:16]
    tails = np.concatenate([_TAILS, 1 - _TAILS])
    return {
        "the chain": " x ".join(each.name for each in coordinates),
        "the chain's marginal": x,
        "the tail of the chain's marginal": np.array([c.quantile(tails) for c in coordinates]),
        "the copula": np.concatenate([c.identifying_values(levels[:64, 0]) for c in coordinates]),
        "the target": regression.target_at(x),
        "noise": regression.noise,
        "the kernel": repr(options.kernel)
        if space.terms.vectorised
        else space.terms.gram(few, few),
        **{name: getattr(options, name) for name in _COMPARED_AS_GIVEN},
        "C_K": np.array([space.c_k_squared]),
        "the domain": np.array([space.low, space.high]),
        "the engine": engine.name,
        "the initial function": initial,
    }


def difference(stored: dict[str, Any], current: dict[str, Any]) -> str:
    for name, now in current.items():
        # Release 0.1.0 stored no tails.
        then = stored.get(name, now) if name.startswith("the tail") else stored[name]
        if not (isinstance(now, np.ndarray) or isinstance(then, np.ndarray)):
            if then != now:
                return f"{name} was {then}, and is now {now}"
        elif not _agree(then, now):
            return f"{name} has other values"
    return ""


def _agree(then: Any, now: Any) -> bool:
    if np.shape(then) != np.shape(now):
        return False
    if now.dtype.kind != "f" or now.size == 0:
        return bool(np.array_equal(then, now))
    return bool(np.allclose(then, now, rtol=1e-12, atol=1e-13 * np.median(np.abs(now))))
