"""Gathering the runs' errors into a `SimulationResult`, with checks that they can be trusted."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats
from mixfast._lib.warnings import AccuracyWarning
from mixfast._problems.error_meters import ErrorMeter
from mixfast._problems.value_function import ValueFunction
from mixfast._simulation.batch_runs import FinishedRuns
from mixfast._simulation.plan import SimulationPlan
from mixfast._simulation.result import ERRORS, SimulationResult
from mixfast._simulation.run_state import RunState
from mixfast._storage.stored_model import wrapping

# The share of the runs' inputs that may lie where a process's held-out stretch never went.
MOST_OUTSIDE = 0.05


class ResultCollector:
    """The errors and the kept learners of a plan's runs, which may arrive in any order."""

    def __init__(self, plan: SimulationPlan) -> None:
        self._plan = plan
        # As in the `FinishedRuns` of all the runs.
        self._measured = np.empty((plan.n_runs, len(plan.rising_t), 6 + plan.n_points))
        self._range_counts = np.empty((plan.n_runs, 3), np.int64)
        self._learners: list[Any] = [None] * plan.n_runs

    def add(self, finished: FinishedRuns) -> None:
        runs = np.array(finished.runs, np.intp)
        self._measured[runs], self._range_counts[runs] = finished.measured, finished.range_counts
        for index, state in zip(finished.runs, finished.last_models, strict=False):
            self._learners[index] = wrapping(self._plan.learner_class, self._plan.model_from(state))

    def add_stored(self, index: int, state: RunState) -> None:
        """Take a run that an earlier call finished."""
        self._measured[index] = state.measured_at(self._plan.rising_t.tolist())
        self._range_counts[index] = state.range_count

    def result(self) -> SimulationResult:
        """The result, once all runs have been added. It warns of errors that are uncertain."""
        plan, meter = self._plan, self._plan.meter
        if plan.resolved.process:
            self._require_inputs_in_range()
        if caveats := _caveats(meter, self._measured[..., :6], plan.rising_t):
            message = f"{plan.prefix}{'; '.join(caveats)}. {meter.remedy}"
            warnings.warn(message, AccuracyWarning, stacklevel=4)
        self._warn_if_target_is_rough()
        as_asked = np.searchsorted(plan.rising_t, plan.t)
        names = ("error_total",) if meter.accuracy_k is None else ERRORS

        def columns(first: int) -> dict[str, Floats]:
            return {
                k: self._measured[..., first + ERRORS.index(k)].take(as_asked, 1) for k in names
            }

        errors, observed = columns(0), None
        if plan.observe is not None:
            shape = plan.n_runs, len(plan.t), len(plan.observe), *plan.resolved.target_at.shape
            observed = self._measured[..., 6:].take(as_asked, 1).reshape(shape)
        return SimulationResult(
            t=plan.t.copy(),
            error_k=errors.get("error_k"),
            error_rho=errors.get("error_rho"),
            error_total=errors["error_total"],
            method=plan.first_model.method,
            seed=plan.seed.number,
            settings=plan.settings | {"seed": plan.seed.number},
            standard_errors=columns(3) if meter.is_sampled else None,
            learners=self._learners if plan.keeps_models else None,
            observed=observed,
        )

    def _warn_if_target_is_rough(self) -> None:
        target = self._plan.resolved.target_at.function
        if not isinstance(target, ValueFunction):
            return
        smallest = np.median(self._measured[..., 2], axis=0).min()
        if target.accuracy > max(0.1 * smallest, 1e-10 * self._plan.meter.target_norm):
            warnings.warn(
                f"{self._plan.prefix}error_total falls to {smallest:.2g}, but the value function "
                f"is known only to about {target.accuracy:.0e}. A smoother reward, a lower "
                "discount or a chain that mixes faster would help",
                AccuracyWarning,
                stacklevel=5,
            )

    def _require_inputs_in_range(self) -> None:
        n_outside, n_checked = self._range_counts[:, :2].sum(axis=0).tolist()
        if n_outside > MOST_OUTSIDE * n_checked + 10:
            raise ValueError(
                f"{self._plan.prefix}{n_outside / n_checked:.0%} of the runs' inputs lie beyond "
                "the range of the held-out stretch, so errors cannot be measured on it. The "
                "process has several regimes, or mixes too slowly; raise held_out, or give a start"
            )


def _caveats(meter: ErrorMeter, measured: Floats, times: NDArray[np.int64]) -> list[str]:
    """A clause for each kind of error that the meter leaves uncertain in a typical run."""
    accuracy_k = 0 if meter.is_sampled else meter.accuracy_k or 0
    # Below this an error is rounding, on which no two rules agree.
    negligible, caveats = 1e-10 * meter.target_norm, []
    if measured[..., 3:].max() <= negligible and accuracy_k <= 0.3 * measured[..., 0].min():
        return []
    values, uncertainties = np.median(measured, axis=0).T.reshape(2, 3, -1)
    if accuracy_k > 0.3 * (smallest := values[0].min()):
        caveats.append(
            f"f_lambda is known only to about {accuracy_k:.0e} in the K-norm, so "
            f"values of error_k near that (the smallest is {smallest:.0e}), and error_rho with "
            "them, reflect the quadrature, not the learner"
        )
    excess = uncertainties - meter.most_uncertainty * values
    for kind in np.flatnonzero(excess.max(axis=1) > negligible):
        worst = excess[kind].argmax()
        caveats.append(
            f"{ERRORS[kind]} is {values[kind, worst]:.2g} at t = {times[worst]:,}, but "
            f"{meter.name} leaves it uncertain by about {uncertainties[kind, worst]:.0e}"
        )
    return caveats
