"""What tells one simulation from another: plain settings, and code by its values."""

from typing import Any

import numpy as np

from mixfast._chains.finite_chain import FiniteChain
from mixfast._copulas.interface import name_of, user_values
from mixfast._engines import driving as _engines
from mixfast._engines.settings import Settings
from mixfast._learner.model import Model
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._problem.problem import Problem
from mixfast._problem.quadrature import Chain

PROBES = 1024
_LEARNER = ("lam", "theta", "step", "t0", "tol", "budget", "average")


def fingerprint(problem: Problem, settings: Settings, model: Model) -> dict[str, Any]:
    """Values are text, numbers and None, to be compared exactly, or arrays, to rounding."""
    # Multiples of irrational numbers fill the cube, and never change with a library's version.
    turns = np.sqrt([2, 3, 5])[: len(problem._chains)]
    levels = np.modf(np.arange(1.0, PROBES + 1)[:, None] * turns)[0]
    x = np.column_stack([c._quantile(u) for c, u in zip(problem._chains, levels.T, strict=True)])
    setup = model.setup
    inside = np.clip(x, setup.low, setup.high)
    with Pool(1) as pool:
        initial = _engines.predict(model.engine, inside, pool)
    return {
        "the chain": " x ".join(map(_name, problem._chains)),
        "the chain's marginal": x,
        "the copula": np.concatenate(
            [_user_values(each, levels[:64, 0]) for each in problem._chains]
        ),
        "the target": problem._target_at(x),
        "noise": problem.noise,
        "the kernel": setup.gram(inside[:16], inside[:16])
        if setup.is_custom
        else repr(settings.kernel),
        **{name: getattr(settings, name) for name in _LEARNER},
        "C_K": np.array([setup.c_k_squared]),
        "the domain": np.array([setup.low, setup.high]),
        "the engine": model.choice.method,
        "the initial function": initial,
    }


def difference(stored: dict[str, Any], current: dict[str, Any]) -> str:
    for name, now in current.items():
        then = stored[name]
        if not (isinstance(now, np.ndarray) or isinstance(then, np.ndarray)):
            if then != now:
                return f"{name} was {then}, and is now {now}"
        elif not _agree(then, now):
            return f"{name} has other values"
    return ""


def _agree(then: Any, now: Any) -> bool:
    if np.shape(then) != np.shape(now):
        return False
    slack = 1e-13 * np.median(np.abs(now)) if now.dtype.kind == "f" and now.size else 0
    return bool(np.allclose(then, now, rtol=1e-12 * (now.dtype.kind == "f"), atol=slack))


def _name(value: Any) -> str:
    if isinstance(value, FiniteChain):
        return f"FiniteChain({name_of(value.P)})"
    return name_of(value.copula)


def _user_values(chain: Chain, levels: Floats) -> Floats:
    """What a name leaves out: a finite chain's values, and the law of any subclass."""
    if isinstance(chain, FiniteChain):
        return chain.values
    return user_values(chain.copula, levels)
