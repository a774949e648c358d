"""The public entry point."""

from typing import Any

from numpy.typing import ArrayLike

from mixfast._learner.learner import KernelLearner
from mixfast._lib.archive import PathLike
from mixfast._lib.threads import Pool, check_threads
from mixfast._problem.problem import Problem
from mixfast._study.checkpoint import claimed
from mixfast._study.execution import checked_executor, execute
from mixfast._study.result import SimulationResult
from mixfast._study.study import Study


def simulate(
    problem: Problem,
    learner: KernelLearner,
    t: ArrayLike,
    *,
    n_runs: int = 1,
    rng: Any = None,
    n_threads: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
    progress: bool = False,
) -> SimulationResult:
    """Run copies of `learner` on independent streams of `problem`'s data.

    Threads, executors and interruptions change no bit of the result.

    Args:
        problem: The chain, the target and the noise. The target may be called from any thread.
        learner: A template that has seen no samples. It is left untouched. Without a domain, the
            runs take the chain's.
        t: The last checkpoint, with log-spaced ones before it, or an array of checkpoints.
        n_runs: The number of runs.
        rng: Whatever `numpy.random.default_rng` takes.
        n_threads: Threads to share the runs. None is the learner's setting.
        executor: A `concurrent.futures.Executor` or a Dask `Client` to do the runs instead.
        checkpoint: A folder for finished runs, and local runs in progress. The same call resumes
            from it, even with rng=None. One with other settings is refused.
        progress: Whether to show a progress bar.
    """
    executor = checked_executor(executor)
    n_threads = check_threads(n_threads) or getattr(learner, "n_threads", None)
    with claimed(checkpoint) as folder, Pool(n_threads) as pool:
        study = Study(
            problem,
            learner,
            t,
            n_runs=n_runs,
            rng=rng,
            folder=folder,
            pool=pool,
            at_once=pool.n_threads if executor is None else 0,
        )
        execute([study], pool, executor, progress)
    return study.result()
