"""The loop of a simulation: draw samples for a group of runs, and let some cases learn them.

The cases have one problem and one seed, so their samples are drawn once. Their models are in
batches (batch_runs.py), which all finish a piece of the samples before the next is drawn. A lone
run of a lone case is the smallest group. With a checkpoint, a group can be saved at any time.
"""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeAlias

from mixfast._learning.model import EXACT_PAUSE
from mixfast._lib.checks import Floats
from mixfast._lib.threads import GracefulPool, Pool, Stopped
from mixfast._problems.coverage import CoveredTarget
from mixfast._problems.resolved import ResolvedProblem
from mixfast._simulation.batch_runs import Case, FinishedRuns, batches_for
from mixfast._simulation.plan import SimulationPlan
from mixfast._simulation.run_state import RunState, blaming_run_file
from mixfast._simulation.samples import SampleBlock, SampleStream, replayed

# A group is saved this often, unless saving would then take more than a twentieth of the time.
SAVE_SECONDS = 2.0
# How long a thread goes on saving once its call is interrupted.
GRACE_SECONDS = 0.3

# Saves a state, given the numbers of its case and its run.
Saver: TypeAlias = Callable[[int, int, RunState], None]


class RunGroup:
    """The pending ones of some runs, for each of some cases. Each list of cases shares a batch."""

    def __init__(self, batches: Sequence[Sequence[Case]], runs: range, pool: Pool) -> None:
        cases = [case for batch in batches for case in batch if case.pending]
        self._runs, self._plan = runs, cases[0].plan
        self._batches = [each for batch in batches for each in batches_for(batch, runs, pool)]
        self._resolved = _with_coverage([case.plan for case in cases])
        self._checksums: dict[int, dict[int, Floats]] = {}
        self._stored = []
        if self._plan.is_checkpointed:
            self._checksums = {run: {} for run in runs}
            self._stored = [each for case in cases for each in case.pending.items()]
        for run, state in self._stored:
            self._checksums[run] |= state.checksums
        self._stream = self._stream_of(runs, list(self._checksums.values()) or None)
        self._rewind()

    def _stream_of(
        self, runs: Sequence[int], checksums: list[dict[int, Floats]] | None = None
    ) -> SampleStream:
        plan = self._plan
        return SampleStream(self._resolved, plan.seed, runs, plan.n_samples, checksums)

    def _rewind(self) -> None:
        """Take the samples to the earliest block that is needed, if all runs were saved in it."""
        positions = [state.origin["position"] if state.origin else 0 for _, state in self._stored]
        if not (first := min(positions, default=0)):
            return
        at_first = [each for each, at in zip(self._stored, positions, strict=True) if at == first]
        origins = {}
        for run, state in dict(at_first).items():
            assert state.origin is not None
            origins[run] = state.origin
            with blaming_run_file(state.path):
                self._stream_of([run]).rewind_to([state.origin])
        if origins.keys() == dict(self._stored).keys():
            # Nothing learns the samples of a finished run, so any origin will do for it.
            self._stream.rewind_to([origins.get(each, origins[run]) for each in self._runs])

    def finish(
        self,
        pool: Pool,
        advance: Callable[[int], None] = lambda steps: None,
        save: Saver | None = None,
    ) -> list[FinishedRuns]:
        """Run to the last t. `advance` is told of the steps as they are done.

        `save` is given the states every few seconds, and before an error or Ctrl-C is raised.
        """
        save_due, saving = time.monotonic() + SAVE_SECONDS, GracefulPool(pool, GRACE_SECONDS)
        advance(sum(state.n_seen for _, state in self._stored))
        try:
            with contextlib.closing(self._rounds(pool)) as rounds:
                for n_steps in rounds:
                    advance(n_steps)
                    if save and (now := time.monotonic()) > save_due:
                        self._save(save, saving)
                        save_due = now + max(SAVE_SECONDS, 20 * (time.monotonic() - now))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                pool.stop()
            if save:
                with contextlib.suppress(OSError, MemoryError, Stopped):
                    self._save(save, saving)
            raise
        return [runs for batch in self._batches for runs in batch.finished(self._checksums)]

    def _save(self, save: Saver, pool: Pool) -> None:
        for batch in self._batches:
            for case, run, state in batch.states(self._checksums, pool):
                pool.check_running()
                save(case, run, state)

    def _rounds(self, pool: Pool) -> Generator[int, None, None]:
        """The loop. Each round takes a small part of a second, and yields its number of steps."""
        plan, batches = self._plan, self._batches
        n_seen, block_end = min(batch.models.n_seen for batch in batches), 0
        ahead = pool.n_threads > 1 and not any(batch.models.uses_threads for batch in batches)
        source = self._stream.blocks(pool, ahead=ahead)
        if plan.replay > 1:
            source = replayed(source, plan.replay)
        # A later call may extend a checkpoint's run, with the same bits only from an exact pause.
        last_pause = plan.n_steps // EXACT_PAUSE * EXACT_PAUSE if plan.is_checkpointed else 0
        with contextlib.closing(source):
            for stop in (last_pause, plan.n_steps):
                while n_seen < stop:
                    pool.check_running()
                    if n_seen >= block_end:
                        block_end = self._take_next(source).end
                    n_seen = max(n_seen, min(block_end, stop))
                    for batch in batches:
                        while batch.models.n_seen < n_seen:
                            pool.check_running()
                            yield batch.advance(n_seen, pool)
                for batch in batches if plan.is_checkpointed else ():
                    pool.check_running()
                    batch.pause()
        for batch in batches:
            while not batch.is_finished:
                pool.check_running()
                yield batch.advance(plan.n_steps, pool)

    def _take_next(self, source: Iterator[SampleBlock]) -> SampleBlock:
        try:
            block = next(source)
        except ValueError as error:
            if not self._plan.prefix:
                raise
            raise ValueError(f"{self._plan.prefix}{error}") from error
        for batch in self._batches:
            batch.take(block, self._runs)
        return block


def _with_coverage(plans: Sequence[SimulationPlan]) -> ResolvedProblem:
    """The plans' problem. Its target refuses values which show that a meter missed a feature."""
    resolved, target = plans[0].resolved, plans[0].resolved.target_at
    by_output = zip(*dict.fromkeys(plan.meter.coverages() for plan in plans), strict=True)
    coverages = [list(filter(None, dict.fromkeys(each))) for each in by_output]
    if not any(coverages):
        return resolved
    covered = CoveredTarget(
        function=target, name=target.name, takes_rows=True, shape=target.shape, coverages=coverages
    )
    return resolved.with_target(covered)
