"""The plan of a simulation: its arguments, checked and bound once into one frozen value.

A `Planner` does all the set-up that the runs share. It builds the first model, refuses work that
cannot finish, and solves for f_lambda. The plan is all that a thread or a worker needs for a run.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfast._learning.engines.base import Workload
from mixfast._learning.model import (
    LearnerModel,
    StoredLearner,
    public_class_of,
    reported_settings,
)
from mixfast._lib.arrays import points, require_moderate
from mixfast._lib.checks import Floats, count
from mixfast._lib.limits import require_memory, require_time_to_simulate
from mixfast._lib.text import described, plain
from mixfast._lib.threads import Pool
from mixfast._lib.times import step_times
from mixfast._lib.version import __version__
from mixfast._problems.error_meters import ErrorMeter, ErrorMeters
from mixfast._problems.first_model import FirstModels
from mixfast._problems.held_out import seconds_to_hold_out
from mixfast._problems.problem import resolve_plain_problem
from mixfast._problems.resolved import ResolvedProblem
from mixfast._problems.several_outputs import meter_for
from mixfast._simulation.seeds import RootSeed

TIMES_PER_DECADE = 4
# An executor does not say how many workers it has, so estimates of time grant it this many.
MOST_WORKERS = 1024
# The most observed points times features for which the values come from coordinates.
MOST_OBSERVED_FEATURES = 2**20
# The multiplications for those values between two chances to see Ctrl-C.
OBSERVING_WORK = 2**24
_SHORTEN = "Use a smaller t or fewer runs"


def measurement_times(t: Any) -> NDArray[np.int64]:
    """The times at which to measure. One number is the last, with log-spaced ones before it."""
    if np.ndim(t) == 0:
        last = int(step_times("t", t))
        exponents = np.arange(math.ceil(TIMES_PER_DECADE * math.log10(last)))
        earlier = np.rint(10 ** (exponents / TIMES_PER_DECADE)).astype(np.int64)
        return np.unique(np.append(earlier[earlier < last], last))
    if np.ndim(t) > 1 or len(t) == 0:
        raise ValueError("t must be a whole number, or a flat array of at least one")
    return step_times("each t", t)


class Times(NamedTuple):
    """The times at which to measure: as they were asked for, and sorted without repeats."""

    asked: NDArray[np.int64]
    rising: NDArray[np.int64]

    @classmethod
    def of(cls, t: Any) -> "Times":
        return t if isinstance(t, Times) else cls(t := measurement_times(t), np.unique(t))


@dataclasses.dataclass(frozen=True)
class SimulationRequest:
    """The arguments of `simulate` that say what to compute, with the plain ones checked."""

    problem: Any
    learner: Any
    t: Any
    n_runs: int
    start: Any
    replay: int | None
    keep: bool
    observe: Any
    # In a sweep: what this case's messages start with, and its folder within the checkpoint.
    prefix: str = ""
    subfolder: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.keep, bool | np.bool_):
            raise TypeError(f"keep must be True or False, not {self.keep!r}")
        vars(self).update(
            t=Times.of(self.t),
            n_runs=count("n_runs", self.n_runs, 1),
            replay=None if self.replay is None else count("replay", self.replay, 1),
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SimulationPlan:
    """All that the runs of one simulation share. It is pickled for an executor's workers."""

    # The samples, which do not depend on the learner.
    resolved: ResolvedProblem
    seed: RootSeed
    n_runs: int
    # The length of a buffer that is learnt newest first. 1 learns in order.
    replay: int

    # The learner, and its model at f_1, which is only to be read.
    learner_class: type[StoredLearner]
    first_model: LearnerModel
    # Whether its domain was guessed from a process's held-out stretch.
    has_guessed_domain: bool

    # The measurements. The meter holds f_lambda, since solving again elsewhere could change bits.
    meter: ErrorMeter
    # The times in the order that was asked for, and the same sorted and without repeats.
    t: NDArray[np.int64]
    rising_t: NDArray[np.int64]
    # The points at which the values of f_t are recorded, if any.
    observe: Floats | None

    # Whether a run returns its last model, and whether it returns a state to resume from.
    keeps_models: bool
    is_checkpointed: bool = False
    # A nominal figure for drawing and learning, without the measurements.
    seconds_per_run: float
    prefix: str
    # The result's `settings`, but for the seed, which a checkpoint may replace.
    settings: dict[str, Any]

    @property
    def n_steps(self) -> int:
        return int(self.rising_t[-1]) - 1

    @property
    def n_samples(self) -> int:
        """The samples that a run draws. The last buffer is whole, so t cannot change its order."""
        return -(-self.n_steps // self.replay) * self.replay

    @property
    def n_points(self) -> int:
        """The values that are observed at each t: one for each point and output."""
        return _n_observed(self.resolved, self.observe)

    def model_from(self, state: dict[str, Any]) -> LearnerModel:
        return self.first_model.from_state(self.first_model.options, state)

    def measure(self, model: LearnerModel, pool: Pool) -> Floats:
        """A model's three errors, their uncertainties, and its values at the observed points."""
        errors = self.meter.errors(model, pool).ravel()
        if self.observe is None:
            return errors
        return np.append(errors, model.function.predict(self.observe, pool))

    @property
    def measures_coordinates(self) -> bool:
        meter = self.meter.coordinate_meter
        return meter is not None and self.n_points * meter.basis.size <= MOST_OBSERVED_FEATURES

    def measure_coordinates(self, coordinates: Floats, pool: Pool) -> Floats:
        """`measure` for each row of weights on the first model's basis."""
        assert self.meter.coordinate_meter is not None
        errors = self.meter.coordinate_meter.errors(coordinates, pool)
        rows = np.empty((errors[0, 0].size, 6 + self.n_points))
        rows[:, :6] = errors.reshape(6, -1).T
        if self.observe is not None and self.n_points:
            # These are not kept, since each case of a sweep would hold its own.
            features = self.first_model.copy().features(self.observe)
            weights = coordinates.reshape(len(rows), -1, features.shape[1])
            n = 1 + OBSERVING_WORK // (self.n_points * features.shape[1])
            for part in (slice(start, start + n) for start in range(0, len(rows), n)):
                pool.check_running()
                # Unlike BLAS, this gives a row the same bits whatever the other rows.
                values = np.einsum("rkj,pj->rpk", weights[part], features)
                rows[part, 6:] = values.reshape(-1, self.n_points)
        return rows.reshape(*coordinates.shape[:-1], -1)


class Planner:
    """Makes the plans for one problem and start, which share as much set-up as they can.

    `n_local` runs share this machine at a time; it is 0 if they are done elsewhere.
    """

    def __init__(self, request: SimulationRequest, n_local: int) -> None:
        problem, observe, self._n_local = request.problem, request.observe, n_local
        self.resolved = resolve_plain_problem(problem, request.start)
        if observe is not None:
            rows = [observe] if np.isscalar(observe) else observe
            observe = np.array(points("observe", rows, self.resolved.dim), order="C")
            require_moderate("observe", observe)
        self._observe, self._first_models = observe, FirstModels(self.resolved, observe)
        self.n_points = _n_observed(self.resolved, observe)
        self._settings = {name: described(getattr(problem, name)) for name in ("chain", "target")}
        for name in ("noise", "bound", "autoregressive"):
            self._settings[name] = plain(getattr(problem, name))
        for name in ("response", "paired"):
            if value := getattr(problem, name):
                self._settings[name] = plain(value)

    def checked_workload(self, request: SimulationRequest) -> Workload:
        """The work of a request. It is refused if its samples alone would pass the limits."""
        resolved, n_local, n_runs = self.resolved, self._n_local, request.n_runs
        n_steps, at_once = int(request.t.rising[-1]) - 1, min(n_runs, n_local)
        held, distinct = n_runs if request.keep else at_once, resolved.distinct_inputs
        work = Workload(n_steps, 0, n_runs, held, distinct, typical_inputs=resolved.typical_inputs)
        seconds = 1e-9 * n_steps * resolved.sample_cost * max(1, n_runs / (n_local or MOST_WORKERS))
        require_time_to_simulate(seconds, str(work), _SHORTEN)
        if resolved.process:
            seconds += seconds_to_hold_out(resolved.process)
            task = f"{work}, with the held-out stretch,"
            require_time_to_simulate(seconds, task, "Lower held_out or t, or thin less")
        replay = request.replay or 1
        n_bytes = 40.0 * replay * (resolved.dim + math.prod(resolved.y_shape)) * at_once
        require_memory(n_bytes, f"A buffer of {replay:,} samples", "Lower replay")
        return work

    def plan(
        self,
        request: SimulationRequest,
        work: Workload,
        meters: ErrorMeters,
        seed: RootSeed,
        pool: Pool,
    ) -> SimulationPlan:
        """Do the set-up for a request, whose `checked_workload` is `work`."""
        learner, resolved = request.learner, self.resolved
        model = self._first_models.for_learner(learner, work)
        if resolved.response:
            resolved.response.identifying_values(resolved.target_at(resolved.typical_inputs(64)))
        if self._observe is not None:
            model.check_points("observe", self._observe)
        model.require_feasible(work)
        seconds_per_run = 1e-9 * work.n * (model.step_cost(work) + resolved.sample_cost)
        require_time_for(str(work), [(seconds_per_run, work.n_runs)], self._n_local)
        model.warn_if_due(work, stacklevel=4, prefix=request.prefix)
        # If the runs would soon change engines, they start on the last one.
        model.prepare_for(Workload(work.n // 16, distinct=work.distinct), pool)
        kind = public_class_of(learner)
        own = {
            "learner": kind.__name__,
            **reported_settings(learner),
            "t": work.n + 1,
            "n_runs": request.n_runs,
            "seed": None,
            "start": request.start,
            "replay": request.replay,
            "version": __version__,
        }
        return SimulationPlan(
            resolved=resolved,
            seed=seed,
            n_runs=request.n_runs,
            replay=request.replay or 1,
            learner_class=kind,
            first_model=model,
            has_guessed_domain=bool(resolved.process) and getattr(learner, "domain", ()) is None,
            meter=meter_for(meters, model, pool),
            t=request.t.asked,
            rising_t=request.t.rising,
            observe=self._observe,
            keeps_models=bool(request.keep),
            seconds_per_run=seconds_per_run,
            prefix=request.prefix,
            settings=self._settings | {name: plain(value) for name, value in own.items()},
        )


def _n_observed(resolved: ResolvedProblem, observe: Floats | None) -> int:
    return 0 if observe is None else len(observe) * math.prod(resolved.target_at.shape)


def require_memory_for(requests: Sequence[SimulationRequest], n_points: int) -> None:
    """Refuse requests whose results do not fit in memory together."""
    n_runs = sum(each.n_runs for each in requests)
    n_rows = sum(each.n_runs * len(each.t.asked) for each in requests)
    require_memory(300 * n_runs + 144 * n_rows, f"Holding {n_runs:,} runs", "Use fewer")
    n = n_rows * n_points
    require_memory(24 * n, f"Holding {n:,} observed values", "Use fewer points")


def require_time_for(task: str, loads: Sequence[tuple[float, int]], n_local: int) -> None:
    """Refuse runs that would last too long. A load is (seconds for a run, number of runs)."""
    total = sum(seconds * n_runs for seconds, n_runs in loads)
    longest = max((seconds for seconds, n_runs in loads if n_runs), default=0)
    require_time_to_simulate(max(longest, total / (n_local or MOST_WORKERS)), task, _SHORTEN)
