"""The runs in one batch of models: learning their samples, and measuring them at each t.

There are two ways to measure, which give the same errors. In general the batch stops at each t,
and the meter evaluates each model. On the basis of a `CoordinateMeter`, the batch passes many times
and notes the coordinates at each, and later one call turns those of all runs into errors.
"""

import bisect
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfast._learning.batch import LaneBatch, ModelBatch, OneModel, lane_key
from mixfast._learning.model import LearnerModel
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._problems.error_meters import ErrorMeter
from mixfast._simulation.plan import SimulationPlan
from mixfast._simulation.run_state import RangeCount, RunState
from mixfast._simulation.samples import Origin, SampleBlock, failing_row

# The most coordinates that a batch notes before it measures them.
MOST_TRACED = 2**18


class Case(NamedTuple):
    """A plan, and the earlier state of each of its runs in a group that is not finished."""

    number: int
    plan: SimulationPlan
    pending: dict[int, RunState]


class FinishedRuns(NamedTuple):
    """Some runs of one case, at their last t."""

    case: int
    runs: list[int]
    # By run and rising t, what `SimulationPlan.measure` gives. By run, a `RangeCount`.
    measured: Floats
    range_counts: Any
    # The state of each run's last model, if the plan keeps them.
    last_models: list[dict[str, Any]]
    # What a checkpoint is to hold of each, if the plan has one.
    states: list[RunState]


class _Start(NamedTuple):
    """The model from which some runs of a batch's learner go on."""

    n_seen: int
    learner: int
    runs: list[int]
    model: LearnerModel


def batches_for(cases: Sequence[Case], group: range, pool: Pool) -> Iterator["BatchRuns"]:
    """The pending runs of cases that may share a batch. Those that lanes cannot take go alone."""
    key, starts = lane_key(cases[0].plan.first_model), []
    for learner, case in enumerate(cases):
        others = {run: state for run, state in case.pending.items() if state.model or not key}
        if new := [run for run in case.pending if run not in others]:
            starts.append(_Start(0, learner, new, case.plan.first_model))
        for run, state in others.items():
            pool.check_running()
            # A model that an earlier release saved may be on another basis.
            if lane_key(model := state.checked_model(case.plan)) == key is not None:
                starts.append(_Start(state.n_seen, learner, [run], model))
                continue
            model.expect(
                int(min(case.plan.n_steps - state.n_seen, case.plan.resolved.distinct_inputs))
            )
            start = _Start(state.n_seen, 0, [run], model)
            yield BatchRuns(OneModel(model), [case], range(run, run + 1), [start])
    if starts:
        pool.check_running()
        first_models = [case.plan.first_model for case in cases]
        models = LaneBatch(first_models, len(group), min(each.n_seen for each in starts))
        yield BatchRuns(models, cases, group, starts)


class BatchRuns:
    """A batch of models in progress, with a learner for each of the `cases`.

    A run that was saved at a later step than the others joins them there. No copy's bits depend on
    what another holds, so a resumed batch gives the bits of one that was never stopped.
    """

    def __init__(
        self, models: ModelBatch, cases: Sequence[Case], runs: range, starts: list[_Start]
    ) -> None:
        self.models, self._cases, self._runs, plan = models, cases, runs, cases[0].plan
        self._waiting = sorted(starts, key=lambda each: -each.n_seen)
        # For each learner, the runs that this batch does. Only `_n_started` in all are learning.
        self._members: list[list[int]] = [[] for _ in cases]
        self._n_started = 0
        self._range_counts = np.tile(RangeCount(), (len(cases), len(runs), 1))
        for n_seen, learner, own, _ in starts:
            self._members[learner] += own
            if n_seen:
                stored = cases[learner].pending[own[0]]
                self._range_counts[learner, own[0] - runs.start] = stored.range_count

        self._t, self._times = plan.rising_t, plan.rising_t.tolist()
        self._measured = np.empty((len(cases), len(runs), len(self._t), 6 + plan.n_points))
        self._n_measured = bisect.bisect_right(self._times, models.n_seen)
        # The coordinates at the times from `_n_measured` on, if the batch notes them.
        size = n_times = 0
        if isinstance(models, LaneBatch) and all(case.plan.measures_coordinates for case in cases):
            size = plan.meter.coordinate_meter.size  # type: ignore[union-attr]
            most = MOST_TRACED // (len(cases) * len(runs) * max(size, plan.n_points))
            n_times = min(max(most, 1), len(self._t))
        self._traced = np.zeros((len(cases), len(runs), n_times, size))
        self._block = SampleBlock(
            np.empty((0, len(runs), plan.resolved.dim)),
            np.empty((0, len(runs), *plan.resolved.y_shape)),
            0,
            None,
        )
        self._at_last_pause: dict[tuple[int, int], RunState] = {}

    @property
    def is_finished(self) -> bool:
        return self._n_measured == len(self._times)

    def take(self, block: SampleBlock, group: range) -> None:
        """Check the group's next samples, and keep those of this batch's runs."""
        plan, own = self._cases[0].plan, self._runs
        if own != group:
            part = slice(own.start - group.start, own.stop - group.start)
            x, y = (np.ascontiguousarray(each[:, part]) for each in block[:2])
            block = SampleBlock(x, y, block.position, block.origins and block.origins[part])
        if plan.resolved.process:
            n_outside, n_checked = plan.resolved.stretch.count_outside(block.x)
            is_new = self._range_counts[..., 2] < block.position
            added = self._range_counts.copy()
            added[..., 0] += n_outside
            added[..., 1] += n_checked
            added[..., 2] = block.position
            self._range_counts = np.where(is_new[..., None], added, self._range_counts)
        try:
            plan.first_model.check_points("x", block.x.reshape(-1, plan.resolved.dim))
        except ValueError:
            self._refuse_samples(block)
        self._check_outputs(block)
        self._block = block

    def _check_outputs(self, block: SampleBlock) -> None:
        """Refuse the first y that the batch's loss, or its domain for next states, cannot take."""
        plan = self._cases[0].plan
        check = functools.partial(plan.first_model.check_outputs, "y")
        try:
            check(rows := block.y.reshape(-1, *block.y.shape[2:]))
        except ValueError as error:
            step, column = divmod(failing_row(check, rows) or 0, len(self._runs))
            where = f"in run {self._runs[column]} at step {block.position + step + 1:,}"
            cause = re.sub(r"^row \d+ of ", "", str(error))
            raise ValueError(f"{plan.prefix}{where}, {cause}") from error

    def _refuse_samples(self, block: SampleBlock) -> None:
        """Raise the error of the first run that has inputs which its model cannot take."""
        plan = self._cases[0].plan
        for run, x in zip(self._runs, block.x.swapaxes(0, 1).copy(), strict=True):
            try:
                plan.first_model.check_points("a block of the chain", x)
            except ValueError as error:
                cause = _beyond_guessed_domain(block.position, x) if plan.has_guessed_domain else ""
                raise ValueError(f"{plan.prefix}in run {run}, {cause or error}") from error

    def advance(self, stop: int, pool: Pool) -> int:
        """Learn or measure for a small part of a second, up to step `stop`. Returns the steps."""
        models, before = self.models, self.models.n_seen
        while self._waiting and self._waiting[-1].n_seen == before:
            _, learner, runs, model = self._waiting.pop()
            models.set_model(learner, [run - self._runs.start for run in runs], model)
            self._n_started += len(runs)
        first, n_traced = self._n_measured, self._traced.shape[2]
        due = self._times[min(first + max(n_traced, 1), len(self._times)) - 1] - 1
        stop = min(stop, due, self._waiting[-1].n_seen if self._waiting else stop)
        x, y, position, _ = self._block
        part = slice(before - position, stop - position)
        try:
            models.learn_some(
                x[part], y[part], self._t[first : first + n_traced], self._traced, pool
            )
        except ValueError as error:
            # Its copies may be at different steps now, so none is saved.
            (learner, run), self._members = models.failed_copy, []
            prefix = self._cases[learner].plan.prefix
            raise ValueError(f"{prefix}in run {self._runs[run]}, {error}") from error
        # This takes a call of its own, so that the runs which start at that step are counted in.
        if before == due:
            self._measure_up_to(due + 1, pool)
        return (models.n_seen - before) * self._n_started

    def _measure_up_to(self, t: int, pool: Pool) -> None:
        """Measure at the times up to t that are still open. The batch has reached all of them."""
        first, stop = self._n_measured, bisect.bisect_right(self._times, t)
        if stop <= first:
            return
        if self._traced.size:
            by_meter: dict[ErrorMeter, list[int]] = {}
            for learner, case in enumerate(self._cases):
                by_meter.setdefault(case.plan.meter, []).append(learner)
            for learners in by_meter.values():
                coordinates = self._traced[learners, :, : stop - first]
                rows = self._cases[learners[0]].plan.measure_coordinates(coordinates, pool)
                self._measured[learners, :, first:stop] = rows
        else:
            self._measure_models(pool)
        self._n_measured = stop

    def _measure_models(self, pool: Pool) -> None:
        for learner, (case, runs) in enumerate(zip(self._cases, self._members, strict=False)):
            for column in (run - self._runs.start for run in runs):
                pool.check_running()
                try:
                    row = case.plan.measure(self.models.model(learner, column), pool)
                except ValueError as error:
                    raise ValueError(f"{case.plan.prefix}{error}") from error
                self._measured[learner, column, self._n_measured] = row

    def pause(self) -> None:
        """Make the models at the first call of this those that `states` gives from then on."""
        self._at_last_pause = self._at_last_pause or {
            (learner, run): self._snapshot(learner, run)
            for learner, runs in enumerate(self._members)
            for run in runs
        }

    def states(
        self, checksums: dict[int, dict[int, Floats]], pool: Pool
    ) -> Iterator[tuple[int, int, RunState]]:
        """The case, the number and the state of each run, given the checksums of each."""
        # The batch may have passed times that are traced, but not measured yet.
        self._measure_up_to(self.models.n_seen, pool)
        for learner, (case, runs) in enumerate(zip(self._cases, self._members, strict=False)):
            for run in runs:
                yield case.number, run, self._state(learner, run, checksums[run])

    def finished(self, checksums: dict[int, dict[int, Floats]]) -> Iterator[FinishedRuns]:
        """The results. The runs have `checksums` only if they have a checkpoint."""
        for learner, (case, runs) in enumerate(zip(self._cases, self._members, strict=True)):
            columns = [run - self._runs.start for run in runs]
            measured = self._measured[learner, columns]
            states = [self._state(learner, run, checksums[run]) for run in runs if checksums]
            for row, state in enumerate(states):
                measured[row] = state.measured_at(self._times)
            kept = columns if case.plan.keeps_models else []
            models = [self.models.model(learner, column).get_state() for column in kept]
            counts = self._range_counts[learner, columns]
            yield FinishedRuns(case.number, runs, measured, counts, models, states)

    def _state(self, learner: int, run: int, checksums: dict[int, Floats]) -> RunState:
        earlier, column = self._cases[learner].pending[run], run - self._runs.start
        new = slice(bisect.bisect_right(self._times, earlier.n_seen), self._n_measured)
        measured = zip(self._times[new], self._measured[learner, column, new], strict=True)
        return (self._at_last_pause.get((learner, run)) or self._snapshot(learner, run))._replace(
            measured=earlier.measured | dict(measured),
            checksums=dict(checksums),
            range_count=RangeCount(*self._range_counts[learner, column].tolist()),
        )

    def _snapshot(self, learner: int, run: int) -> RunState:
        """A state with a run's latest model, and the origin of its samples."""
        earlier, column = self._cases[learner].pending[run], run - self._runs.start
        if self.models.n_seen <= earlier.n_seen:
            return earlier
        origins: list[Origin] = self._block.origins or []
        model = self.models.model(learner, column).get_state()
        return RunState({}, {}, n_seen=self.models.n_seen, model=model, origin=origins[column])


def _beyond_guessed_domain(position: int, x: Floats) -> str:
    return (
        f"after step {position:,} the process reached [{x.min():.4g}, {x.max():.4g}], which is "
        "beyond the domain that was guessed from its held-out stretch. Give the learner a wider "
        "domain=(low, high), or raise held_out"
    )
