"""The plan of a simulation: its arguments, checked and bound once into one frozen value.

`make_plan` does all the set-up that the runs share. It builds the first model, refuses work that
cannot finish, and solves for f_lambda. The plan is all that a thread or a worker needs for a run.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._learning.engines.base import Workload
from mixfast._learning.model import (
    LearnerModel,
    StoredLearner,
    model_class_of,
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
from mixfast._problems.first_model import first_model
from mixfast._problems.held_out import seconds_to_hold_out
from mixfast._problems.resolved import ResolvedProblem
from mixfast._simulation.seeds import RootSeed

TIMES_PER_DECADE = 4
# An executor does not say how many workers it has, so estimates of time grant it this many.
MOST_WORKERS = 1024
# The most observed points times features for which the values come from coordinates.
MOST_OBSERVED_FEATURES = 2**20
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
            t=measurement_times(self.t),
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

    # The learner, and the state of its model at f_1.
    learner_class: type[StoredLearner]
    model_class: type[LearnerModel]
    options: Any
    first_state: dict[str, Any]
    method: str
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

    @functools.cached_property
    def n_steps(self) -> int:
        return int(self.rising_t[-1]) - 1

    @functools.cached_property
    def n_samples(self) -> int:
        """The samples that a run draws. The last buffer is whole, so t cannot change its order."""
        return -(-self.n_steps // self.replay) * self.replay

    @functools.cached_property
    def n_points(self) -> int:
        return 0 if self.observe is None else len(self.observe)

    @functools.cached_property
    def first_model(self) -> LearnerModel:
        """A model at f_1, which is only to be read."""
        return self.model_from(self.first_state)

    def model_from(self, state: dict[str, Any]) -> LearnerModel:
        return self.model_class.from_state(self.options, state)

    def measure(self, model: LearnerModel, pool: Pool) -> Floats:
        """A model's three errors, their uncertainties, and its values at the observed points."""
        errors = self.meter.errors(model, pool).ravel()
        if self.observe is None:
            return errors
        return np.append(errors, model.function.predict(self.observe, pool))

    @property
    def measures_coordinates(self) -> bool:
        meter = self.meter.coordinate_meter
        return meter is not None and self.n_points * meter.size <= MOST_OBSERVED_FEATURES

    def measure_coordinates(self, coordinates: Floats, out: Floats) -> None:
        """`measure` for each run and t, given the weights on the first model's basis."""
        assert self.meter.coordinate_meter is not None
        errors = self.meter.coordinate_meter.errors(coordinates)
        out[..., :6] = errors.reshape(6, *out.shape[:2]).transpose(1, 2, 0)
        if self.n_points:
            # Unlike BLAS, this gives a row the same bits whatever the other rows.
            out[..., 6:] = np.einsum("rtj,pj->rtp", coordinates, self._observed_features)

    @functools.cached_property
    def _observed_features(self) -> Floats:
        assert self.observe is not None
        return self.model_from(self.first_state).features(self.observe)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def checked_workload(
    request: SimulationRequest, resolved: ResolvedProblem, n_local: int
) -> Workload:
    """The work of a request. It is refused if its samples alone would pass the limits.

    `n_local` runs share this machine at a time; it is 0 if they are done elsewhere.
    """
    n_runs, n_steps = request.n_runs, int(request.t.max()) - 1
    at_once = min(n_runs, n_local)
    work = Workload(
        n_steps, 0, n_runs, n_runs if request.keep else at_once, resolved.distinct_inputs
    )
    seconds = 1e-9 * n_steps * resolved.sample_cost * max(1, n_runs / (n_local or MOST_WORKERS))
    require_time_to_simulate(seconds, str(work), _SHORTEN)
    if resolved.process:
        seconds += seconds_to_hold_out(resolved.process)
        task = f"{work}, with the held-out stretch,"
        require_time_to_simulate(seconds, task, "Lower held_out or t, or thin less")
    require_memory(n_runs * (300 + 144 * len(request.t)), f"Holding {n_runs:,} runs", "Use fewer")
    if request.observe is not None:
        n_values = n_runs * len(request.t) * len(_observed_points(request, resolved))
        require_memory(24 * n_values, f"Holding {n_values:,} observed values", "Use fewer points")
    replay = request.replay or 1
    n_bytes = 40.0 * replay * (resolved.dim + 1) * at_once
    require_memory(n_bytes, f"A buffer of {replay:,} samples", "Lower replay")
    return work


def make_plan(
    request: SimulationRequest,
    resolved: ResolvedProblem,
    meters: ErrorMeters,
    work: Workload,
    seed: RootSeed,
    pool: Pool,
    n_local: int,
) -> SimulationPlan:
    """Do the set-up for a request. `resolved` is its problem, and `work` its `checked_workload`."""
    learner = request.learner
    observe = None if request.observe is None else _observed_points(request, resolved)
    model = first_model(resolved, learner, work, observe)
    if observe is not None:
        model.check_points("observe", observe)
    model.require_feasible(work)
    seconds_per_run = 1e-9 * work.n * (model.step_cost(work) + resolved.sample_cost)
    require_time_for(str(work), [(seconds_per_run, work.n_runs)], n_local)
    model.warn_if_due(work, stacklevel=4)
    # If the runs would soon change engines, they start on the last one.
    model.prepare_for(work._replace(n=work.n // 16), pool)
    plan = SimulationPlan(
        resolved=resolved,
        seed=seed,
        n_runs=request.n_runs,
        replay=request.replay or 1,
        learner_class=public_class_of(learner),
        model_class=model_class_of(learner),
        options=model.options,
        first_state=model.get_state(),
        method=model.method,
        has_guessed_domain=bool(resolved.process) and getattr(learner, "domain", ()) is None,
        meter=meters.for_model(model, pool),
        t=request.t,
        rising_t=np.unique(request.t),
        observe=observe,
        keeps_models=bool(request.keep),
        seconds_per_run=seconds_per_run,
        prefix=request.prefix,
        settings=_settings_of(request),
    )
    vars(plan)["first_model"] = model
    return plan


def _observed_points(request: SimulationRequest, resolved: ResolvedProblem) -> Floats:
    observe = request.observe
    rows = points("observe", [observe] if np.isscalar(observe) else observe, resolved.dim)
    require_moderate("observe", rows)
    return np.array(rows, order="C")


def require_time_for(task: str, loads: Sequence[tuple[float, int]], n_local: int) -> None:
    """Refuse runs that would last too long. A load is (seconds for a run, number of runs)."""
    total = sum(seconds * n_runs for seconds, n_runs in loads)
    longest = max((seconds for seconds, n_runs in loads if n_runs), default=0)
    require_time_to_simulate(max(longest, total / (n_local or MOST_WORKERS)), task, _SHORTEN)


def _settings_of(request: SimulationRequest) -> dict[str, Any]:
    problem = request.problem
    given = {
        "chain": described(problem.chain),
        "target": described(problem.target),
        **{name: getattr(problem, name) for name in ("noise", "bound", "autoregressive")},
        "learner": public_class_of(request.learner).__name__,
        **reported_settings(request.learner),
        "t": request.t.max(),
        "n_runs": request.n_runs,
        "seed": None,
        "start": request.start,
        "replay": request.replay,
        "version": __version__,
    }
    return {name: plain(value) for name, value in given.items()}
