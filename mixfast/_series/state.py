"""A stored forecaster's state: its upgrade, and checks of what compiled code trusts in it."""

from typing import Any

import numpy as np

from mixfast._core.expert import LeastSquares
from mixfast._core.mixture import Mixture
from mixfast._core.ridge import Ridge
from mixfast._core.standings import Standings
from mixfast._core.team import Team
from mixfast._learner.rls_model import require_sound_ridge, require_triangle
from mixfast._lib.archive import require

# The entries that mark a missing forecast with NaN, and those that are never negative.
_WITH_NAN = {"paths", "latest"}
_SIZES = {
    *("count", "variance", "step_variance", "n_quiet", "first_step", "noise", "deviation", "unit"),
    *("losses", "widths", "counts", "growths", "recent", "terms", "n_settled"),
    *("turbulence", "recent_noise", "recent_change", "surprise", "largest_step", "presence"),
}


def restore(fresh: Mixture, state: dict[str, Any]) -> None:
    """Check a state of any format version, and give it to a mixture with the same options."""
    _require_sound({"n_negative": 0} | state, fresh)
    fresh.set_state(state if "n_negative" in state else _upgraded(state))


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """A state of format version 1 or 2, in today's form."""
    # They kept no count, but these are values as given, or lie above the lowest of those.
    given = state["baselines"]
    scale = given["series"]["scales"]["0"]
    latest = [each.get("latest", []) for each in given["predictors"].values()]
    was_negative = (np.concatenate([[scale["lowest"], scale["origin"]], *latest]) < 0).any()
    # Their widths could triple at one early miss, so only what many scores bear out is kept.
    standings, normal = state["standings"], Standings(1, 0).get_state()["widths"]
    trust = standings["counts"][:, None] / (standings["counts"][:, None] + 300)
    widths = normal * (standings["widths"] / normal) ** trust
    return state | {"n_negative": int(was_negative), "standings": standings | {"widths": widths}}


def _require_sound(state: dict[str, Any], fresh: Mixture) -> None:
    """`fresh` has learnt nothing. Its state is the pattern."""
    pattern = fresh.get_state()
    probes = fresh.probes.get_state(with_idle=True)["running"]
    pattern["probes"]["running"] = {name: probes[name] for name in state["probes"]["running"]}
    _fit_pattern(pattern, state, fresh)
    _fit_pattern(pattern["baselines"], state["baselines"], fresh.baselines)
    _require_like(pattern, state, "the state")
    time = state["series"]["time"]
    require(time == state["baselines"]["series"]["time"], "the baselines to be at the same row")
    require(state["n_values"] <= time, "no more values than rows")
    require(state["shocks"]["time"] <= time, "no shock after the last row")


def _fit_pattern(pattern: dict[str, Any], state: dict[str, Any], team: Team) -> None:
    """Give the pattern the sizes that vary as a team learns."""
    gap = state["series"]["time"] - state["origin"]
    require(gap >= 0, "no forecast from after the last row")
    pattern["paths"] = np.empty((team.size, min(gap, team.series.capacity)))
    for name, predictor in team.predictors.items():
        if not isinstance(predictor, LeastSquares):
            continue
        own, fresh = state["predictors"][name], pattern["predictors"][name]
        n_linear = fresh["scaled_means"].shape[1]
        if isinstance(ridge := predictor.regression, Ridge):
            require_sound_ridge(own, ridge.budget, fresh["centres"].shape[1], 1, n_linear)
            fresh |= {key: each for key, each in own.items() if np.ndim(fresh.get(key))}
        else:
            require_triangle(own["precision_factor"], "precision_factor", n_linear)


def _require_like(pattern: Any, value: Any, name: str) -> None:
    require(type(value) is type(pattern), f"{name} to be of the type {type(pattern).__name__}")
    if isinstance(pattern, dict):
        require(value.keys() == pattern.keys(), f"{name} to hold {', '.join(pattern)}")
        for key in pattern:
            _require_like(pattern[key], value[key], key)
    elif isinstance(pattern, int):
        require(min(pattern, 0) <= value < 2**61, f"{name} to be a count")
    else:
        numbers = np.asarray(value)
        fits = numbers.dtype == float and numbers.shape == np.shape(pattern)
        require(fits, f"{name} to hold float64 in the shape {np.shape(pattern)}")
        known = numbers[~np.isnan(numbers)] if name in _WITH_NAN else numbers
        require((np.abs(known) < 1e250).all(), f"{name} to be finite")
        require(name not in _SIZES or (known >= 0).all(), f"{name} not to be negative")
