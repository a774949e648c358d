"""Doing the pending runs of studies, on this process's threads or on an executor."""

import contextlib
import functools
import pickle
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from mixfast._lib.checks import Floats
from mixfast._lib.progress import progress_bar
from mixfast._lib.threads import Pool
from mixfast._lib.version import __version__
from mixfast._study.run import Plan, Run
from mixfast._study.study import Study

Task = tuple[Study, int]

# The pool of each call that has tasks out. Those that run in this very process stop with it.
_CALLERS: dict[str, Pool] = {}


def checked_executor(executor: Any) -> Any:
    """A Dask client has an executor of the standard kind."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}"
        )
    return executor


def execute(studies: Sequence[Study], pool: Pool, executor: Any, progress: bool) -> None:
    tasks = [(study, index) for study in studies for index in study.pending]
    with progress_bar(sum(study.plan.n_steps for study, _ in tasks), shown=progress) as advance:
        if executor is not None:
            _on_executor(tasks, executor, advance)
            return

        def run(task: Task) -> None:
            study, index = task
            store = study.store
            started = store.resumed(study.plan, index) if store else Run(study.plan, index)
            advance(started.n_seen)
            save = functools.partial(store.save, index) if store else None
            # A lone run has the threads to itself.
            own = pool if len(tasks) == 1 else pool.single()
            study.record(index, started.finish(own, advance, save))

        pool.each(run, tasks)


def _on_executor(tasks: list[Task], executor: Any, advance: Callable[[int], None]) -> None:
    from concurrent.futures import as_completed

    parcels = {study: _parcel(study.plan) for study in dict.fromkeys(study for study, _ in tasks)}
    caller, waiting = secrets.token_hex(8), {}
    _CALLERS[caller] = pool = Pool(1)
    try:
        for study, index in tasks:
            future = executor.submit(work, __version__, parcels[study], index, caller)
            waiting[future] = study, index
        for future in as_completed(list(waiting)):
            study, index = waiting.pop(future)
            study.record(index, future.result())
            advance(study.plan.n_steps)
    except Exception:
        # Runs that are under way are work that a checkpoint can keep.
        started = [future for future in waiting if not future.cancel()]
        for future in as_completed(each for each in started if waiting[each][0].store):
            with contextlib.suppress(Exception):
                waiting[future][0].record(waiting[future][1], future.result())
        raise
    finally:
        pool.stop()
        for future in waiting:
            future.cancel()
    # After a failure the stopped pool stays, for any task that is just about to begin.
    del _CALLERS[caller]


def _parcel(plan: Plan) -> bytes:
    # Unlike pickle, it can send a lambda, or a function of the main script.
    import cloudpickle

    try:
        return cloudpickle.dumps(plan)
    except Exception as error:
        raise ValueError(f"the problem or the kernel cannot be sent to workers: {error}") from error


def work(version: str, parcel: bytes, index: int, caller: str) -> Floats:
    """What a worker runs."""
    if version != __version__:
        raise ValueError(f"a worker has mixfast {__version__}, but the caller has {version}")
    return Run(pickle.loads(parcel), index).finish(_CALLERS.get(caller) or Pool(1))
