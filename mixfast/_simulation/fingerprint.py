"""The fingerprint by which a checkpoint tells one simulation from another.

A fingerprint is a dict of settings. Options are compared as they are, and a user's functions by
their values at fixed probe points. To add a setting, give it a key in `fingerprint`, or in a
model's `fingerprint`, and its wording in `_MESSAGES`. A setting that a checkpoint lacks counts as
None. If None is not what earlier releases did, `_storage/upgrades` must supply the value.
"""

import contextlib
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from mixfast._dependence.chains.marginals import draws_of
from mixfast._dependence.processes.functions import InputFunction
from mixfast._dependence.processes.noise import NoiseModel
from mixfast._lib.checks import Floats
from mixfast._lib.text import plain
from mixfast._lib.threads import Pool
from mixfast._problems.error_meters import ROUGH_NORM_TOL
from mixfast._problems.first_model import space_of
from mixfast._problems.resolved import ResolvedProblem
from mixfast._simulation.plan import SimulationPlan
from mixfast._storage import NOT_RECORDED, AnyOf

N_PROBES = 1024
# The tail probabilities of the probes that lie far out.
_TAILS = 2.0 ** -np.arange(10, 31)

# How a refusal words each setting. "{}" stands for "was ..., and is now ..." or for "has other
# values". A setting that is not listed is called by its key, which is the name of an argument.
_MESSAGES = {
    "chain": "the chain {}",
    "start": "the start {}",
    "marginal": "the chain's marginal {}",
    "marginal_tail": "the tail of the chain's marginal {}",
    "copula": "the copula {}",
    "process": "the process {}",
    "problem_discount": "the problem's discount {}",
    "reward": "the reward {}",
    "reward_tail": "the tail of the reward {}",
    "response": "the response {}",
    "target": "the target {}",
    "target_tail": "the tail of the target {}",
    "target_norm": "the target's norm {}",
    "noise_law": "the noise's law {}",
    "noise_sampler": "an earlier mixfast drew its noise from a wrong law, so its runs are wrong",
    "noise_scale": "the noise's scale {}",
    "noise_scale_tail": "the tail of the noise's scale {}",
    "kernel": "the kernel {}",
    "kernel_tail": "the tail of the kernel {}",
    "loss": "the loss {}",
    "c_k_squared": "C_K {}",
    "domain": "the domain {}",
    "initial_function": "the initial function {}",
    "engine": "the engine {}",
    "first_error": (
        "error_total at t = 1 {}, so the target has changed, or has a narrow feature that an "
        "earlier mixfast missed"
    ),
}


class _Integral(NamedTuple):
    """A setting that comes from a quadrature rule, which another release may choose differently."""

    value: float
    rel_tol: float


def fingerprint(plan: SimulationPlan, pool: Pool) -> dict[str, Any]:
    """A plan's settings. Arrays are to be compared up to rounding, and all else exactly."""
    resolved, model, meter = plan.resolved, plan.first_model, plan.meter
    starts = resolved.starts
    x, far, of_inputs = _of_process(resolved) if resolved.process else _of_chains(resolved)
    space = space_of(resolved, model)
    inside = np.clip(x, space.low, space.high)
    # A built-in kernel is known by its repr, and a user's by two Gram matrices.
    few, is_built_in = inside[:16], space.terms.vectorised
    spread = np.clip(np.vstack([x[:64], far[:: 1 + len(far) // 64]]), space.low, space.high)
    # A value function is known by its reward, since another release may solve for it otherwise.
    given = resolved.reward or resolved.target_at
    of_learner = model.fingerprint(inside)
    return {
        "chain": " x ".join(each.name for each in resolved.sources),
        "start": None if all(each is None for each in starts) else str(plain(starts)),
        **of_inputs,
        "problem_discount": resolved.discount,
        given.name: (values := given(x)),
        f"{given.name}_tail": _far_values(given, far),
        "autoregressive": resolved.autoregressive or None,
        "paired": resolved.paired or None,
        "response": resolved.response and resolved.response.identifying_values(values),
        **_of_noise(resolved.noise, x),
        "noise_scale_tail": _far_values(resolved.noise.scale, far),
        "observe": plan.observe,
        "replay": plan.replay if plan.replay > 1 else None,
        "kernel": repr(model.options.kernel) if is_built_in else space.terms.gram(few, few),
        "kernel_tail": None if is_built_in else space.terms.gram(spread, spread),
        **{k: v if isinstance(v, np.ndarray) else plain(v) for k, v in of_learner.items()},
        "engine": model.method,
        # Integrals show narrow features that lie between the probes.
        "target_norm": _Integral(meter.target_norm, meter.norm_accuracy),
        "first_error": _Integral(meter.errors(model, pool)[0, 2], ROUGH_NORM_TOL),
    }


def record_of_fingerprint(settings: dict[str, Any]) -> dict[str, Any]:
    """A fingerprint as a checkpoint stores it."""
    return {k: float(v.value) if isinstance(v, _Integral) else v for k, v in settings.items()}


def first_difference(stored: dict[str, Any], current: dict[str, Any]) -> str:
    """Words for the first setting in which a stored fingerprint differs, or else ""."""
    for name, now in current.items():
        if change := _change(stored.get(name), now):
            return _MESSAGES.get(name, name + " {}").format(change)
    return ""


def _change(then: Any, now: Any) -> str:
    if isinstance(then, str) and then == NOT_RECORDED:
        return ""
    if isinstance(then, AnyOf):
        return "" if now in then else _change(then[0], now)
    if isinstance(now, _Integral):
        if math.isclose(then, now.value, rel_tol=now.rel_tol):
            return ""
        digits = 1 - math.floor(math.log10(now.rel_tol))
        return f"was {then:.{digits}g}, and is now {now.value:.{digits}g}"
    if isinstance(now, np.ndarray) or isinstance(then, np.ndarray):
        return "" if _arrays_agree(then, now) else "has other values"
    return "" if then == now else f"was {then}, and is now {now}"


def _arrays_agree(then: Any, now: Any) -> bool:
    """Whether they are equal up to rounding, wherever the stored one is not NaN."""
    if np.shape(then) != np.shape(now):
        return False
    if now.dtype.kind != "f" or now.size == 0:
        return bool(np.array_equal(then, now))
    size = np.median(np.abs(np.nan_to_num(now)))
    return bool((np.isnan(then) | np.isclose(then, now, rtol=1e-12, atol=1e-13 * size)).all())


def _of_chains(resolved: ResolvedProblem) -> tuple[Floats, Floats, dict[str, Any]]:
    """Typical probes, probes far out in each coordinate, and the settings of the chains."""
    coordinates = resolved.chains
    # A Kronecker sequence fills the cube evenly, and never changes with a library's version.
    primes = (n for n in itertools.count(2) if all(n % k for k in range(2, n)))
    increments = np.sqrt(list(itertools.islice(primes, len(coordinates))))
    levels = np.modf(np.arange(1.0, N_PROBES + 1)[:, None] * increments)[0]
    x = np.column_stack([c.quantile(u) for c, u in zip(coordinates, levels.T, strict=True)])
    tails = np.concatenate([_TAILS, 1 - _TAILS])
    quantiles = np.column_stack([c.quantile(tails) for c in coordinates]).T
    far = np.tile(x[: len(tails)], (len(coordinates), 1, 1))
    for column, k in enumerate(k for k, c in enumerate(coordinates) for _ in range(c.dim)):
        far[k, :, column] = quantiles[column]
    copulas = np.concatenate([c.identifying_values(levels[:64, 0]) for c in coordinates])
    settings = {"marginal": x, "marginal_tail": quantiles, "copula": copulas}
    return x, far.reshape(-1, resolved.dim), settings


def _of_process(resolved: ResolvedProblem) -> tuple[Floats, Floats, dict[str, Any]]:
    """Typical probes, extreme probes, and the settings of a process, from its held-out stretch."""
    assert resolved.process is not None
    held_out, path = resolved.stretch, resolved.process.identifying_values(resolved.starts[0])
    points = held_out.cloud.points
    x = points[:: len(points) // N_PROBES]
    extent = [held_out.low, held_out.high, points.std(axis=0)]
    far = points[np.append(points.argmin(axis=0)[:N_PROBES], points.argmax(axis=0)[:N_PROBES])]
    return x, far, {"process": np.concatenate([path, x, extent], axis=None)}


def _far_values(function: InputFunction | None, far: Floats) -> Floats | None:
    """Values at the far probes. They are NaN where the function fails, as no run got past there."""
    if function is None:
        return None
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        values = function.any_values(far)
        return np.where(np.isfinite(values), values, np.nan)
    return np.full((len(far), *function.shape), np.nan)


def _of_noise(noise: NoiseModel, x: Floats) -> dict[str, Any]:
    """The settings of the noise. Plain uniform noise has only its half-width."""
    if noise.half_width is not None:
        return {"noise": noise.half_width}
    return {
        "noise": noise.source.name if noise.source else "from a law",
        "noise_law": noise.identifying_values(),
        "noise_sampler": "exact" if _differs_from_rvs(noise.noise.law) else None,
        "noise_scale": np.atleast_1d(noise.factor(x)),
    }


def _differs_from_rvs(law: Any) -> bool:
    """Whether mixfast draws a law otherwise than SciPy's `rvs` does, which gets a few wrong."""
    if not hasattr(law, "dist"):
        return False
    theirs = law.rvs(size=256, random_state=np.random.default_rng(0))
    return not np.allclose(theirs, draws_of(law, 256, np.random.default_rng(0)), atol=1e-14)
