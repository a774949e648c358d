"""The loop of a simulation: draw samples, learn them, and measure the errors at each t.

A batch is the unit of work for a thread or a worker. It is one run of a plan, or several that share
the cost of making a model and seeds. `run_batch` does them in groups, to bound the memory. The runs
of a `RunGroup` advance in lockstep: each round draws a block of samples for every run, learns them
all, and measures where that is due. A run's bits depend on neither its batch nor its group.

A run with a checkpoint is a batch of its own, and can stop at any time. Its `RunState` is its
model, with its generators at the start of the current block. From that it continues bit for bit.
"""

import bisect
import contextlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfast._learning.model import EXACT_PAUSE, LearnerModel
from mixfast._lib.checks import Floats, count
from mixfast._lib.threads import Pool
from mixfast._simulation.plan import SimulationPlan
from mixfast._simulation.samples import SampleBlock, SampleStream, replayed
from mixfast._storage import archive
from mixfast._storage.archive import require, require_array

# A run is saved this often, unless saving would then take more than a twentieth of the time.
SAVE_SECONDS = 2.0
# The most runs in a group, and the most samples that they draw in all if there are several.
GROUP_RUNS, GROUP_SAMPLES = 64, 2**18
# Limits on two compiled calls that Ctrl-C cannot interrupt: the steps in a `LearnerModel.trace`,
# and the functions times their coordinates squared in a `CoordinateMeter.errors`.
MOST_STEPS, MOST_MEASURING_WORK = 2**16, 2**24


class RangeCount(NamedTuple):
    """How many of a process's inputs lay outside the range of its held-out stretch."""

    n_outside: int = 0
    n_checked: int = 0
    # The position of the last block that was counted. A resumed run sees that block again.
    position: int = -1


class RunState(NamedTuple):
    """How far a run has come. Without a model, it can only start again."""

    # For each t so far, what `ErrorMeter.errors` gave.
    measured: dict[int, Floats]
    # The checksum of each of the first blocks of samples, by position.
    checksums: dict[int, Floats]
    range_count: RangeCount = RangeCount()
    n_seen: int = 0
    model: dict[str, Any] | None = None
    # What `SampleStream.rewind_to` needs to draw the current block again.
    origin: dict[str, Any] | None = None
    # The file that it was read from.
    path: Path | None = None

    def errors_at(self, times: Sequence[int]) -> Floats:
        """The errors and their uncertainties, in the shape (2, 3, len(times))."""
        return np.array([self.measured[t] for t in times]).reshape(-1, 2, 3).transpose(1, 2, 0)

    def record(self) -> dict[str, Any]:
        """The contents of the run's file."""
        times = sorted(self.measured)
        errors, uncertainties = np.ascontiguousarray(self.errors_at(times))
        return {
            "t": np.array(times, np.int64),
            "errors": errors,
            "uncertainties": uncertainties,
            "checksums": np.array([*self.checksums.values()]).reshape(-1, 6),
            "range_count": list(self.range_count),
            "n_seen": self.n_seen,
            "model": self.model,
            "origin": self.origin,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], path: Path) -> "RunState":
        """The inverse of `record`. The model is checked only when the run resumes."""
        require_array(times := record["t"], "t", (None,), np.int64)
        for name in ("errors", "uncertainties"):
            require_array(record[name], name, (3, len(times)))
        errors = np.array([record["errors"], record["uncertainties"]]).transpose(2, 0, 1)
        require_array(record["checksums"], "checksums", (None, 6))
        n_seen, model, origin = count("n_seen", record["n_seen"]), record["model"], record["origin"]
        is_consistent = count("position", origin["position"]) <= n_seen if model else n_seen == 0
        require(is_consistent, "data before the model")
        return cls(
            dict(zip(times.tolist(), errors, strict=True)),
            {int(row[0]): row for row in record["checksums"]},
            RangeCount(*(count("range_count", n, -1) for n in record["range_count"])),
            n_seen,
            model,
            origin if model else None,
            path,
        )


NOT_STARTED = RunState({}, {})


@contextlib.contextmanager
def blaming_run_file(path: Path) -> Iterator[None]:
    """Report any error in the block as damage to a run's file."""
    try:
        with archive.blaming(path):
            yield
    except ValueError as error:
        raise ValueError(f"{error}. Delete it to do that run again") from None


class GroupResult(NamedTuple):
    """What a finished `RunGroup` returns."""

    runs: list[int]
    # In the shape (2, 3, runs, times): what `ErrorMeter.errors` gives, for each run and rising t.
    errors: Floats
    # Summed over the runs.
    range_count: RangeCount
    # The state of each run's last model, if the plan keeps them.
    last_models: list[dict[str, Any]]
    # What a checkpoint is to hold, if the plan has one.
    state: RunState | None


def run_batch(
    plan: SimulationPlan,
    runs: list[int],
    earlier: RunState,
    pool: Pool,
    advance: Callable[[int], None] = lambda steps: None,
    save: Callable[[RunState], None] | None = None,
) -> list[GroupResult]:
    """Do the runs with these numbers. There may be several only if the plan `allows_batches`.

    A single run goes on from its `earlier` state. `save` is given its state every few seconds, and
    before an error or Ctrl-C is raised. `advance` is told of the steps as they are done.
    """
    assert len(runs) == 1 or plan.allows_batches
    results = []
    width = max(1, min(GROUP_RUNS, GROUP_SAMPLES // (plan.n_samples or 1)))
    for start in range(0, len(runs), width):
        part, path = slice(start, start + width), earlier.path if earlier.model else None
        with blaming_run_file(path) if path else contextlib.nullcontext():
            if start == 0:
                model = plan.model_from(earlier.model or plan.first_state)
            else:
                model = model.with_state(plan.first_state)
            group = RunGroup(plan, runs[part], model, earlier)
        results.append(group.finish(pool, advance, save))
    return results


class RunGroup:
    """Runs of one plan in progress, which are all at the same step, and take turns in one model.

    There are two ways to measure, which give the same bits. In general the model stops at each t,
    and the meter evaluates it. On the basis of a `CoordinateMeter`, one `trace` passes many times
    and notes the coordinates at each, and later one call turns those of all runs into errors.
    """

    def __init__(
        self,
        plan: SimulationPlan,
        runs: list[int],
        model: LearnerModel,
        earlier: RunState,
    ) -> None:
        self._plan, self._runs, self._model, self._earlier = plan, runs, model, earlier
        self._checksums = dict(earlier.checksums) if plan.is_checkpointed else None
        checksums = None if self._checksums is None else [self._checksums]
        self._stream = SampleStream(plan.resolved, plan.seed, runs, plan.n_samples, checksums)
        # If there are several runs, the state of each one's model between its turns.
        self._states = [plan.first_state] * len(runs) if len(runs) > 1 else []

        self._coordinate_meter = plan.meter.coordinate_meter
        self._times: list[int] = plan.rising_t.tolist()
        self._errors, self._n_measured = np.empty((2, 3, len(runs), len(self._times))), 0
        # The coordinates that have been noted, by run, at the times from `_n_measured` on.
        self._traced: Floats | None = None

        self._origin, self._range_count = earlier.origin, RangeCount()
        self._at_last_pause: RunState | None = None
        if earlier.origin:
            require(self._model.n_seen == earlier.n_seen, "a model at the stored step")
            self._stream.rewind_to([earlier.origin])
            self._range_count = earlier.range_count
            self._n_measured = n = bisect.bisect_right(self._times, earlier.n_seen)
            self._errors[:, :, 0, :n] = earlier.errors_at(self._times[:n])
            if self._coordinate_meter and not self._coordinate_meter.serves(model):
                self._coordinate_meter = None

    def finish(
        self, pool: Pool, advance: Callable[[int], None], save: Callable[[RunState], None] | None
    ) -> GroupResult:
        """Run to the last t. The arguments are as for `run_batch`."""
        plan, save_due = self._plan, time.monotonic() + SAVE_SECONDS
        advance(self._model.n_seen)
        try:
            with contextlib.closing(self._rounds(pool)) as rounds:
                for n_steps in rounds:
                    advance(n_steps * len(self._runs))
                    if save and (now := time.monotonic()) > save_due:
                        save(self._state(pool))
                        save_due = now + max(SAVE_SECONDS, 20 * (time.monotonic() - now))
        except BaseException as error:
            if save and self._origin:
                with contextlib.suppress(OSError, MemoryError):
                    save(self._state(pool))
            if type(error) is ValueError and plan.prefix:
                raise ValueError(f"{plan.prefix}{error}") from error
            raise
        last_models = (self._states or [self._model.get_state()]) if plan.keeps_models else []
        state = self._state(pool) if plan.is_checkpointed else None
        return GroupResult(self._runs, self._errors, self._range_count, last_models, state)

    def _rounds(self, pool: Pool) -> Generator[int, None, None]:
        """The loop. Each round takes a small part of a second, and yields its number of steps."""
        plan, n_seen, block_end = self._plan, self._model.n_seen, 0
        self._model.expect(int(min(plan.n_steps - n_seen, plan.resolved.distinct_inputs)))
        ahead = pool.n_threads > 1 and not self._model.uses_threads
        source = self._stream.blocks(pool, ahead=ahead)
        if plan.replay > 1:
            source = replayed(source, plan.replay)
        meter, n_runs = self._coordinate_meter, len(self._runs)
        times_at_once = max(1, MOST_MEASURING_WORK // (n_runs * meter.size**2)) if meter else 1
        # A later call may extend a checkpoint's run, with the same bits only from an exact pause.
        last_pause = plan.n_steps // EXACT_PAUSE * EXACT_PAUSE if plan.is_checkpointed else 0
        try:
            for stop in (last_pause, plan.n_steps):
                while n_seen < stop:
                    pool.check_running()
                    if n_seen >= block_end:
                        blocks = self._next_blocks(source, n_seen)
                        block_end = blocks[0].end
                    times = plan.rising_t[self._n_measured : self._n_measured + times_at_once]
                    due = int(times[-1]) - 1  # The step after which these are measured.
                    most = min(stop, due, (n_seen + MOST_STEPS) // EXACT_PAUSE * EXACT_PAUSE)
                    self._learn_some(blocks, n_seen, most, times, pool)
                    before, n_seen = n_seen, self._model.n_seen
                    if n_seen == due:
                        self._measure_up_to(n_seen + 1, pool)
                    yield n_seen - before
                if plan.is_checkpointed:
                    self._at_last_pause = self._at_last_pause or self._snapshot()
        finally:
            source.close()
        # This is needed if there was no step to take.
        self._measure_up_to(n_seen + 1, pool)

    def _next_blocks(self, source: Iterator[SampleBlock], n_seen: int) -> list[SampleBlock]:
        """Draw and check the block that has each run's next sample."""
        plan, drawn = self._plan, next(source)
        # A stream that could not be rewound starts with blocks that were learnt before.
        while drawn.end <= n_seen:
            drawn = next(source)
        by_run = (np.ascontiguousarray(each.swapaxes(0, 1)) for each in drawn[:2])
        blocks = [SampleBlock(x, y, drawn.position, None) for x, y in zip(*by_run, strict=True)]
        if plan.resolved.process and blocks[0].position > self._range_count.position:
            counts = [plan.resolved.stretch.count_outside(block.x) for block in blocks]
            n_outside, n_checked = np.sum([self._range_count[:2], *counts], axis=0).tolist()
            self._range_count = RangeCount(n_outside, n_checked, blocks[0].position)
        for index, block in zip(self._runs, blocks, strict=True):
            try:
                self._model.check_points("a block of the chain", block.x)
            except ValueError as error:
                cause = _beyond_guessed_domain(block) if plan.has_guessed_domain else error
                raise ValueError(f"in run {index}, {cause}") from error
        self._origin = drawn.origins[0] if drawn.origins else None
        return blocks

    def _learn_some(
        self,
        blocks: list[SampleBlock],
        n_seen: int,
        stop: int,
        times: NDArray[np.int64],
        pool: Pool,
    ) -> None:
        """Let each run learn the same number of samples from its block, up to step `stop`."""
        plan, meter = self._plan, self._coordinate_meter
        if meter and self._traced is None:
            self._traced = np.empty((len(blocks), len(times), meter.size))
        part = slice(n_seen - blocks[0].position, stop - blocks[0].position)
        for row, block in enumerate(blocks):
            if self._states:
                self._model = self._model.with_state(self._states[row])
            try:
                if self._traced is not None:
                    self._model.trace(block.x[part], block.y[part], times, self._traced[row])
                elif stop > n_seen:
                    self._model.learn_some(block.x[part], block.y[part], pool)
            except ValueError as error:
                raise ValueError(f"in run {self._runs[row]}, {error}") from error
            if self._states and (plan.keeps_models or self._model.n_seen < plan.n_steps):
                self._states[row] = self._model.get_state()

    def _measure_up_to(self, t: int, pool: Pool) -> None:
        """Measure at the times up to t that are still open. The runs have reached all of them."""
        first, stop = self._n_measured, bisect.bisect_right(self._times, t)
        if stop <= first:
            return
        if self._coordinate_meter and self._traced is not None:
            coordinates = np.ascontiguousarray(self._traced[:, : stop - first])
            errors = self._coordinate_meter.errors(coordinates)
        else:
            # There is one run, or else all are still at f_1.
            errors = self._plan.meter.errors(self._model, pool)[:, :, None, None]
        self._errors[..., first:stop] = errors
        self._n_measured, self._traced = stop, None

    def _state(self, pool: Pool) -> RunState:
        """A single run's state. Past the last exact pause, it has the model of that pause."""
        # The run may have passed times that are traced, but not measured yet.
        self._measure_up_to(self._model.n_seen, pool)
        columns = self._errors[:, :, 0, : self._n_measured].transpose(2, 0, 1)
        return (self._at_last_pause or self._snapshot())._replace(
            measured=self._earlier.measured | dict(zip(self._times, columns, strict=False)),
            checksums=dict(self._checksums or {}),
            range_count=self._range_count,
        )

    def _snapshot(self) -> RunState:
        """A state with only the model and the origin of its samples."""
        if not self._origin:
            return NOT_STARTED
        model = self._model
        return RunState({}, {}, n_seen=model.n_seen, model=model.get_state(), origin=self._origin)


def _beyond_guessed_domain(block: SampleBlock) -> str:
    return (
        f"after step {block.position:,} the process reached [{block.x.min():.4g}, "
        f"{block.x.max():.4g}], which is beyond the domain that was guessed from its held-out "
        "stretch. Give the learner a wider domain=(low, high), or raise held_out"
    )
