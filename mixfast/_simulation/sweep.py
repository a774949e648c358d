"""`sweep`, which does several simulations from one queue and one seed."""

import hashlib
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from mixfast._lib.checks import prefixed_errors
from mixfast._lib.limits import require_memory
from mixfast._lib.text import briefly
from mixfast._lib.threads import check_threads
from mixfast._simulation.grid import checked_grid
from mixfast._simulation.plan import SimulationRequest, Times
from mixfast._simulation.simulate import simulate_all
from mixfast._simulation.sweep_result import Sweep, label_of
from mixfast._storage.archive import PathLike

# What one case may set for itself.
OWN_OPTIONS = ("t", "n_runs", "start", "replay")
# About what a case's objects, plan and result take, however short its runs are.
BYTES_PER_CASE = 10_000


class _Case(NamedTuple):
    label: Hashable
    # What the user gave or made, not yet checked.
    given: Any
    # What its messages start with, and its folder within a checkpoint.
    prefix: str
    subfolder: str


def sweep(
    cases: Mapping[Any, tuple[Any, ...]] | Callable[..., tuple[Any, ...]],
    t: ArrayLike,
    *,
    grid: Mapping[str, Any] | None = None,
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
) -> Sweep:
    """Simulate several pairs of a problem and a learner: those in a dict, or those on a grid.

    All cases are checked before any starts, and their runs share one queue. They share the seed
    too, which makes comparisons less noisy: each result is what `simulate` gives for that seed, to
    within the learner's `tol`. Cases with equal problems draw their samples only once.

    Parameters
    ----------
    cases : mapping or callable
        A case is `(problem, learner)`. A third entry is a dict with the case's own `t`, `n_runs`,
        `start` or `replay`. Give a mapping from labels to cases, or with `grid` a function that
        takes a keyword for each axis and returns a case.
    grid : mapping, optional
        From the name of each axis to a list of its values. Every combination is a case, and the
        last axis varies fastest. A dict in place of a list labels the values with its keys.
    t, n_runs, rng, start, replay, keep, observe, executor, progress
        As for `simulate`.
    n_threads : int, optional
        Threads to share the runs; by default one for each core.
    checkpoint : str or path-like, optional
        As for `simulate`. The cases of a mapping are known by their order, so add new ones at the
        end. Those of a grid are known by their values, so any axis may grow.

    Returns
    -------
    Sweep
        A mapping from each label to its `SimulationResult`.

    Examples
    --------
    >>> import mixfast as mf
    >>> def make(thin, gamma):
    ...     chain = mf.CopulaChain(mf.copulas.Gaussian(0.99)).thin(thin)
    ...     learner = mf.KernelLearner(mf.kernels.RBF(0.2), gamma=gamma, lam=0)
    ...     return mf.Problem(chain, mf.targets.sine), learner
    >>> grid = {"thin": [1, 100], "gamma": [0.1, 0.5]}
    >>> results = mf.sweep(make, 100, grid=grid, n_runs=20, rng=0)
    >>> results
    Sweep(4 results: thin=[1, 100], gamma=[0.1, 0.5])
    >>> thinned, whole = results[100, 0.5], results[1, 0.5]
    >>> bool(thinned.error_total[:, -1].mean() < whole.error_total[:, -1].mean())
    True
    >>> list(mf.sweep({"slow": make(1, 0.1), "fast": make(100, 0.5)}, 100))
    ['slow', 'fast']
    """
    # Checked once, since that costs more than all the rest of a request.
    times = t if t is None else Times.of(t)
    shared = {"t": times, "n_runs": n_runs, "start": start, "replay": replay, "keep": keep}
    shared["observe"] = observe
    requests = {}
    for case in _listed(cases) if grid is None else _on_grid(cases, grid, checkpoint is not None):
        with prefixed_errors(case.prefix):
            place = {"prefix": case.prefix, "subfolder": case.subfolder}
            requests[case.label] = _request_for(case.given, shared | place)
    n_threads = check_threads(n_threads)
    results = simulate_all(list(requests.values()), rng, n_threads, executor, checkpoint, progress)
    return Sweep(dict(zip(requests, results, strict=True)), grid or ())


def _listed(cases: Any) -> Iterator[_Case]:
    if callable(cases):
        raise TypeError('a function that makes cases needs a grid, such as grid={"lam": [0.1, 1]}')
    if not isinstance(cases, Mapping) or not cases:
        raise TypeError('cases must be a dict such as {"label": (problem, learner)}, and not empty')
    for number, (label, case) in enumerate(cases.items()):
        yield _Case(label, case, f"at {label}: ", f"point-{number:04}")


def _on_grid(make: Any, grid: Any, needs_folders: bool) -> Iterator[_Case]:
    if not callable(make):
        raise TypeError(
            "with a grid, the first argument must be a function that takes a keyword for each axis "
            f"and returns (problem, learner), not {briefly(make)}"
        )
    axes, arguments = checked_grid(grid)
    n = math.prod(map(len, arguments))
    require_memory(n * BYTES_PER_CASE, f"A grid of {n:,} cases", "Use fewer values")
    entries = [
        [(axis.keys[k], value, axis.caption(k), axis.plain[k]) for k, value in enumerate(values)]
        for axis, values in zip(axes, arguments, strict=True)
    ]
    for point in itertools.product(*entries):
        keys, values, captions, plain = zip(*point, strict=True)
        with prefixed_errors(prefix := f"at {', '.join(captions)}: "):
            try:
                case = make(**dict(zip(grid, values, strict=True)))
            except Exception as error:
                # Only a TypeError or a ValueError gets the prefix.
                error.add_note(f"{prefix}the case could not be made")
                raise
        subfolder = ""
        if needs_folders:
            text = ascii(sorted(zip(grid, plain, strict=True)))
            subfolder = f"point-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        yield _Case(label_of(keys), case, prefix, subfolder)


def _request_for(case: Any, shared: dict[str, Any]) -> SimulationRequest:
    match case:
        case (problem, learner):
            return SimulationRequest(problem, learner, **shared)
        case (problem, learner, Mapping() as own) if set(own) <= set(OWN_OPTIONS):
            return SimulationRequest(problem, learner, **shared | dict(own))
    raise TypeError(
        "a case must be (problem, learner), or have a third entry that is a dict with some of "
        f"{', '.join(OWN_OPTIONS)}; it is {briefly(case)}"
    )
