"""`simulate`, and the steps from requests to results that it shares with `sweep`."""

from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from mixfast._learning.learner import KernelLearner
from mixfast._learning.rls import KernelRLS
from mixfast._learning.temporal_difference import KernelTD
from mixfast._lib.checks import prefixed_errors
from mixfast._lib.threads import Pool, check_threads
from mixfast._problems.equality import key_of
from mixfast._problems.error_meters import ErrorMeters
from mixfast._problems.problem import Problem
from mixfast._simulation.checkpoint import Checkpoint, locked
from mixfast._simulation.execution import Simulation, checked_executor, execute
from mixfast._simulation.fingerprint import fingerprint
from mixfast._simulation.plan import Planner, SimulationRequest, require_memory_for
from mixfast._simulation.report import ResultCollector
from mixfast._simulation.result import SimulationResult
from mixfast._simulation.seeds import RootSeed
from mixfast._storage.archive import PathLike


def simulate(
    problem: Problem,
    learner: KernelLearner | KernelRLS | KernelTD,
    t: ArrayLike,
    *,
    n_runs: int = 1,
    rng: Any = None,
    start: Any = None,
    replay: int | None = None,
    keep: bool = False,
    observe: ArrayLike | None = None,
    n_threads: int | None = None,
    executor: Any = None,
    checkpoint: PathLike | None = None,
    progress: bool = False,
) -> SimulationResult:
    """Run copies of a learner on independent streams of a problem's samples, and measure errors.

    For a given seed the result has the same bits whatever the threads, executor or interruptions.

    Parameters
    ----------
    problem : Problem
        The source of the samples. Its target may be called from any thread.
    learner : KernelLearner, KernelRLS or KernelTD
        A learner that has seen no samples. It is left untouched. If it has no domain, the runs
        take the range of the inputs.
    t : int or array_like of int
        The times at which to measure. One number is the last, with log-spaced ones before it.
    n_runs : int, default 1
        The number of runs.
    rng : optional
        A seed, or whatever else `numpy.random.default_rng` takes.
    start : optional
        The state just before the first input, as for the `sample` method of the chain or process.
        A list of chains takes one for each. By default, chains start from their stationary law.
    replay : int, optional
        Gather the samples in buffers of this length, and learn each buffer newest first. This
        is reverse experience replay, which removes much of the bias that dependence causes.
    keep : bool, default False
        Whether to return each run's last learner, in the result's `learners`.
    observe : array_like of shape (p,) or (p, d), optional
        Points at which to record f_t, for each run and t, in the result's `observed`.
    n_threads : int, optional
        Threads to share the runs. By default, the learner's setting.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Workers that do the runs in place of this process's threads.
    checkpoint : str or path-like, optional
        A folder for finished runs, and for local runs in progress. The same call resumes from
        it, even with rng=None, and so does one with more runs or a larger t. A call with other
        settings is refused.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    SimulationResult
        The errors of each run at each t.

    Warns
    -----
    AccuracyWarning
        If the quadrature or the held-out points leave an error uncertain.
    SpeedWarning
        Before long runs for which "auto" has no faster way than to sum all the terms.

    See Also
    --------
    sweep : Simulate several pairs of a problem and a learner.
    expected_error : Approximate the mean squared errors without a simulation.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.3)
    >>> learner = mf.KernelLearner(mf.kernels.RBF(0.3), lam=0.1)
    >>> result = mf.simulate(problem, learner, [1, 100, 100_000], n_runs=8, rng=0)
    >>> result.error_k.mean(axis=0).round(1)
    array([0.6, 0.1, 0. ])
    """
    request = SimulationRequest(problem, learner, t, n_runs, start, replay, keep, observe)
    n_threads = check_threads(n_threads) or getattr(learner, "n_threads", None)
    return simulate_all([request], rng, n_threads, executor, checkpoint, progress)[0]


def simulate_all(
    requests: Sequence[SimulationRequest],
    rng: Any,
    n_threads: int | None,
    executor: Any,
    checkpoint: PathLike | None,
    progress: bool,
) -> list[SimulationResult]:
    """Check all the requests, plan each, and then do their runs from one queue and one seed."""
    executor = checked_executor(executor)
    with locked(checkpoint) as folder, Pool(n_threads) as pool:
        n_local = pool.n_threads if executor is None else 0
        # Requests with equal problems share its samples and its held-out stretch. Planning draws
        # that, which can be slow, so the limits of all requests are checked first.
        planners: dict[Hashable, Planner] = {}
        checked = []
        for request, key in zip(requests, _problem_keys(requests), strict=True):
            with prefixed_errors(request.prefix):
                planner = planners[key] = planners.get(key) or Planner(request, n_local)
                checked.append((request, planner, planner.checked_workload(request)))
        require_memory_for(requests, max(each.n_points for each in planners.values()))

        order = list(range(len(requests)))
        if folder:
            # Stored cases are planned first, so that new ones take their seed.
            order.sort(key=lambda k: not (folder / requests[k].subfolder).exists())
        seed, planned = RootSeed.of(rng), {}
        meters = ErrorMeters.for_each(each.resolved for each in planners.values())
        for k in order:
            request, planner, work = checked[k]
            with prefixed_errors(request.prefix):
                plan = planner.plan(request, work, meters[planner.resolved], seed, pool)
                stored = None
                if folder:
                    stored = Checkpoint(folder / request.subfolder, plan, fingerprint(plan, pool))
                    plan, seed = stored.plan, stored.plan.seed
                planned[k] = Simulation(plan, stored)
        del meters  # The runs need none of the solvers that these hold.
        # The order of the cases affects rounding, so it must not depend on what is stored.
        simulations = [planned[k] for k in sorted(planned)]
        execute(simulations, pool, executor, progress)
    # A comprehension would add a frame between the user and a warning, in Python 3.11 only.
    return list(map(ResultCollector.result, (each.results for each in simulations)))


def _problem_keys(requests: Sequence[SimulationRequest]) -> list[Hashable]:
    """For each request, a key that it shares with those of an equal problem and start."""
    pairs = {(id(each.problem), id(each.start)): (each.problem, each.start) for each in requests}
    keys = {ids: key_of(pair) if len(pairs) > 1 else ids for ids, pair in pairs.items()}
    return [keys[id(each.problem), id(each.start)] for each in requests]
