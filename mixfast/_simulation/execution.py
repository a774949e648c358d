"""Doing the runs of some plans, in tasks, on this process's threads or on a user's executor.

The tasks of all plans share one queue. Only the calling process touches a checkpoint: a worker gets
pickled plans with the states to resume from, and returns the task's results.
"""

import contextlib
import itertools
import pickle
import secrets
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, as_completed
from typing import Any, TypeAlias

from mixfast._lib.text import briefly
from mixfast._lib.threads import GracefulPool, Pool, progress_bar
from mixfast._lib.version import __version__
from mixfast._simulation.batch_runs import Case, FinishedRuns
from mixfast._simulation.checkpoint import Checkpoint
from mixfast._simulation.plan import SimulationPlan, require_time_for
from mixfast._simulation.report import ResultCollector
from mixfast._simulation.run import GRACE_SECONDS, RunGroup, Saver
from mixfast._simulation.run_state import NOT_STARTED, RunState
from mixfast._simulation.samples import keep_blocks_mapped
from mixfast._simulation.tasks import Task, tasks_for

# An executor's workers cannot be counted, so the runs are packed into tasks for this many.
ASSUMED_WORKERS = 256
# A resumed call draws at least this many stored samples of each plan again, to compare them. It
# goes on comparing for this long in all.
FEWEST_CHECKED, CHECKING_SECONDS = 2**17, 2.0

# A pool for each call that has submitted tasks. A task that runs in the caller's own process looks
# its pool up here, so that it stops when the call fails or is interrupted.
_CALLERS: dict[str, Pool] = {}


class Simulation:
    """A plan in progress: its checkpoint, the results so far, and the runs that remain."""

    def __init__(self, plan: SimulationPlan, checkpoint: Checkpoint | None) -> None:
        self.plan, self.checkpoint, self.results = plan, checkpoint, ResultCollector(plan)
        self._finished: set[int] = set()
        for index in range(plan.n_runs) if checkpoint else ():
            if checkpoint and (state := checkpoint.finished(index)):
                self.results.add_stored(index, state)
                self._finished.add(index)
        self.n_pending = plan.n_runs - len(self._finished)

    def has_pending(self, runs: range) -> bool:
        return not self._finished.issuperset(runs)

    def pending(self, runs: range, pool: Pool) -> dict[int, RunState]:
        """The state from which each of these runs goes on, unless it is finished."""
        if not self.checkpoint:
            return dict.fromkeys(runs, NOT_STARTED)
        states = {}
        for run in itertools.filterfalse(self._finished.__contains__, runs):
            pool.check_running()
            states[run] = self.checkpoint.resumable(run)
        return states

    def save(self, run: int, state: RunState) -> None:
        assert self.checkpoint is not None
        self.checkpoint.save(run, state)


# For each group of a task, the pending runs of each of its cases.
Pending: TypeAlias = list[dict[int, dict[int, RunState]]]


def execute(simulations: Sequence[Simulation], pool: Pool, executor: Any, progress: bool) -> None:
    """Do and record all pending runs: on a `checked_executor`, or else on the pool's threads."""
    loads = [(each.plan.seconds_per_run, each.n_pending) for each in simulations]
    work = f"Doing {sum(n_runs for _, n_runs in loads):,} runs"
    require_time_for(work, loads, pool.n_threads if executor is None else 0)
    _require_same_samples([each.checkpoint for each in simulations if each.checkpoint])
    n_workers = pool.n_threads if executor is None else ASSUMED_WORKERS
    tasks = [
        task
        for task in tasks_for([each.plan for each in simulations], n_workers)
        if any(simulations[case].has_pending(task.groups[0]) for case in task.cases)
    ]
    n_steps = sum(each.plan.n_steps * each.n_pending for each in simulations)
    with progress_bar(n_steps, shown=progress) as advance:
        if executor is None:
            _on_threads(simulations, tasks, pool, advance)
        else:
            _on_executor(simulations, tasks, executor, advance)


def run_task(
    task: Task,
    plans: Mapping[int, SimulationPlan],
    pending: Pending,
    pool: Pool,
    advance: Callable[[int], None] = lambda steps: None,
    save: Saver | None = None,
) -> list[FinishedRuns]:
    """Do a task's groups in turn. The last arguments are as for `RunGroup.finish`."""
    results = []
    for runs, states in zip(task.groups, pending, strict=True):
        batches = [[Case(k, plans[k], states[k]) for k in batch] for batch in task.batches]
        results += RunGroup(batches, runs, pool).finish(pool, advance, save)
    return results


def _pending(simulations: Sequence[Simulation], task: Task, pool: Pool) -> Pending:
    return [{k: simulations[k].pending(runs, pool) for k in task.cases} for runs in task.groups]


def _record(simulations: Sequence[Simulation], results: list[FinishedRuns], pool: Pool) -> None:
    saving = GracefulPool(pool, GRACE_SECONDS)
    for finished in results:
        saving.check_running()
        simulation = simulations[finished.case]
        simulation.results.add(finished)
        for run, state in zip(finished.runs, finished.states, strict=False):
            saving.check_running()
            simulation.save(run, state)


def _require_same_samples(checkpoints: Sequence[Checkpoint]) -> None:
    """Compare stored runs' samples for a while. They show rare changes that the probes miss."""
    for checkpoint in checkpoints:
        deadline = time.monotonic() + CHECKING_SECONDS / len(checkpoints)
        for n_checked in itertools.accumulate(checkpoint.compare_samples()):
            if n_checked >= FEWEST_CHECKED and time.monotonic() > deadline:
                break


def _on_threads(
    simulations: Sequence[Simulation], tasks: list[Task], pool: Pool, advance: Callable[[int], None]
) -> None:
    plans = {case: each.plan for case, each in enumerate(simulations)}

    def save(case: int, run: int, state: RunState) -> None:
        simulations[case].save(run, state)

    def work(task: Task) -> None:
        # Threads that have no task of their own help with the others'.
        with pool.part(max(1, pool.n_threads // len(tasks))) as own:
            saver = save if simulations[0].checkpoint else None
            results = run_task(task, plans, _pending(simulations, task, own), own, advance, saver)
        _record(simulations, results, pool)

    keep_blocks_mapped()
    pool.each(work, tasks)


def _on_executor(
    simulations: Sequence[Simulation],
    tasks: list[Task],
    executor: Any,
    advance: Callable[[int], None],
) -> None:
    plans = {
        batches: _pickled({case: simulations[case].plan for case in task.cases})
        for batches, task in {task.batches: task for task in tasks}.items()
    }
    caller = secrets.token_hex(8)
    _CALLERS[caller] = pool = Pool(1)
    waiting: set[Future[Any]] = set()
    try:
        for task in tasks:
            pending = _pending(simulations, task, pool)
            arguments = __version__, plans[task.batches], task, pending, caller
            waiting.add(executor.submit(run_on_worker, *arguments))
        for future in as_completed(waiting):
            waiting.remove(future)
            _record(simulations, results := future.result(), pool)
            advance(sum(simulations[each.case].plan.n_steps * len(each.runs) for each in results))
    except Exception:
        if simulations[0].checkpoint:
            _save_started_tasks(simulations, waiting, executor)
        raise
    finally:
        pool.stop()
        for future in waiting:
            future.cancel()
    # After a failure the stopped pool stays registered, to stop a task that starts late.
    del _CALLERS[caller]


def _save_started_tasks(
    simulations: Sequence[Simulation], waiting: set[Future[Any]], executor: Any
) -> None:
    """After a failure, cancel the tasks that have not started, and await and save the others."""
    on_workers = executor.started() if isinstance(executor, DaskExecutor) else set()
    started = [future for future in waiting if future in on_workers or not future.cancel()]
    for future in as_completed(started):
        # The first failure is the one to report.
        with contextlib.suppress(Exception):
            _record(simulations, future.result(), Pool(1))


def _pickled(plans: dict[int, SimulationPlan]) -> bytes:
    # Unlike pickle, cloudpickle can send a lambda, or a function of the main script.
    import cloudpickle

    try:
        return cloudpickle.dumps(plans)
    except Exception as error:
        raise ValueError(f"the problem or the kernel cannot be sent to workers: {error}") from error


def run_on_worker(
    version: str, plans: bytes, task: Task, pending: Pending, caller: str
) -> list[FinishedRuns]:
    """What an executor is given to do: one task, with its pickled plans."""
    if version != __version__:
        raise ValueError(f"a worker has mixfast {__version__}, but the caller has {version}")
    return run_task(task, pickle.loads(plans), pending, _CALLERS.get(caller) or Pool(1))


def checked_executor(executor: Any) -> Any:
    """An object with `submit` for the user's executor or Dask client, or None for local runs."""
    if hasattr(executor, "get_executor"):
        return DaskExecutor(executor.get_executor(pure=False))
    # If Dask has not been imported, this cannot be one of its executors.
    dask = sys.modules.get("distributed.cfexecutor")
    if dask and isinstance(executor, dask.ClientExecutor):
        return DaskExecutor(executor)
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(
            "executor must be a concurrent.futures.Executor or a Dask Client, not "
            + briefly(executor)
        )
    return executor


class DaskExecutor:
    """A `distributed.cfexecutor.ClientExecutor` that can tell which of its tasks have started.

    Dask's futures never enter the running state, so `cancel()` succeeds on a task that has started,
    and discards the result. Only the scheduler knows which tasks those are.
    """

    def __init__(self, executor: Any) -> None:
        self._executor = executor
        self._keys: dict[Future[Any], str] = {}

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        key = f"mixfast-{secrets.token_hex(16)}"
        future = self._executor.submit(function, *arguments, key=key)
        self._keys[future] = key
        return future

    def started(self) -> set[Future[Any]]:
        """The futures whose tasks a worker is executing, or has finished."""
        # Dask offers no public way from an executor to its client.
        client = vars(self._executor)["_client"]
        try:
            # `processing` would list the tasks in a worker's queue too.
            # Asked in this order, a task that ends between the two is in both answers.
            by_worker = [*client.call_stack().values(), *client.has_what().values()]
        except Exception:
            return set()  # With the scheduler gone, no result will come.
        keys = set().union(*by_worker)
        return {future for future, key in self._keys.items() if key in keys}
