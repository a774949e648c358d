"""Independent runs of a learner on a problem, with its errors at checkpoints."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast import _engines
from mixfast._checks import Floats, count
from mixfast._errors import Yardstick
from mixfast._forewarn import require_feasible
from mixfast._learner import KernelLearner
from mixfast._limits import require_memory
from mixfast._model import Model
from mixfast._problem import Problem
from mixfast._progress import progress_bar
from mixfast._template import prepare_template
from mixfast._threads import Pool, check_threads

CHECKPOINTS_PER_DECADE = 4
# Blocks of data double from the first size to the last. They end at fixed steps, so a run's data
# do not depend on t or the checkpoints.
FIRST_BLOCK, LAST_BLOCK = 2**10, 2**16


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SimulationResult:
    """Errors of f_t, which has seen t - 1 samples. Each has shape (n_runs, len(t)).

    Attributes:
        t: The checkpoints.
        error_k: |f_t - f_lambda| in the K-norm, or None if lam = 0.
        error_rho: |f_t - f_lambda| in the rho-norm, or None if lam = 0.
        error_total: |f_t - f_rho| in the rho-norm.
        method: The engine that ran.
    """

    t: NDArray[np.int64]
    error_k: Floats | None
    error_rho: Floats | None
    error_total: Floats
    method: str


def simulate(
    problem: Problem,
    learner: KernelLearner,
    t: ArrayLike,
    *,
    n_runs: int = 1,
    rng: Any = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> SimulationResult:
    """Run copies of `learner` on independent streams of `problem`'s data.

    Args:
        problem: The chain, the target and the noise. The target may be called from any thread.
        learner: A template that has seen no samples. It is left untouched. Without a domain, the
            runs take the chain's.
        t: The last checkpoint, with log-spaced ones before it, or an array of checkpoints.
        n_runs: The number of runs.
        rng: Whatever `numpy.random.default_rng` takes.
        n_threads: Threads to share the runs. None is the learner's setting. It changes no bit.
        progress: Whether to show a progress bar.
    """
    checkpoints = _checkpoints(t)
    n_runs = count("n_runs", n_runs, 1)
    n_threads = check_threads(n_threads)
    settings, template = prepare_template(problem, learner)
    ascending, order = np.unique(checkpoints, return_inverse=True)
    n_steps = int(ascending[-1]) - 1
    require_memory(n_runs * (64 + 72 * len(checkpoints)), f"Holding {n_runs:,} runs", "Use fewer")
    entropy = np.random.default_rng(rng).integers(2**63, size=4).tolist()
    errors = np.empty((3, n_runs, len(ascending)))

    with Pool(n_threads or settings.n_threads) as pool:
        at_once = min(n_runs, pool.n_threads)
        require_feasible(template.setup, template.engine, n_steps, n_runs=n_runs, at_once=at_once)
        template.warn_if_due(n_steps, stacklevel=2)
        yardstick = Yardstick(problem, settings.kernel, template, pool)

        def run(index: int) -> None:
            # A lone run has the threads to itself.
            own = pool if n_runs == 1 else pool.single()
            model = template.copy()
            model.engine.expect(n_steps)
            data = _blocks(problem, np.random.SeedSequence(entropy, spawn_key=(index,)))
            for column, _ in enumerate(_learn_through(model, data, ascending, own, advance)):
                errors[:, index, column] = yardstick.errors(model.engine, own)

        with progress_bar(n_runs * n_steps, shown=progress) as advance:
            pool.each(run, range(n_runs))

    error_k, error_rho, error_total = np.ascontiguousarray(errors[:, :, order])
    _warn_if_unresolved(yardstick, error_k)
    return SimulationResult(
        t=checkpoints,
        error_k=error_k if settings.lam else None,
        error_rho=error_rho if settings.lam else None,
        error_total=error_total,
        method=template.choice.method,
    )


def _checkpoints(t: Any) -> NDArray[np.int64]:
    if np.ndim(t) == 0:
        last = count("t", t, 1)
        exponents = np.arange(math.ceil(CHECKPOINTS_PER_DECADE * math.log10(last)))
        earlier = np.rint(10 ** (exponents / CHECKPOINTS_PER_DECADE)).astype(np.int64)
        return np.unique(np.append(earlier[earlier < last], last))
    if np.ndim(t) > 1 or len(t) == 0:
        raise ValueError("t must be a whole number, or a flat array of at least one")
    return np.array([count("each t", each, 1) for each in t], np.int64)


def _blocks(problem: Problem, seed: np.random.SeedSequence) -> Iterator[tuple[Floats, Floats]]:
    noise, *sources = map(np.random.default_rng, seed.spawn(1 + len(problem._chains)))
    streams = [chain._stream(rng) for chain, rng in zip(problem._chains, sources, strict=True)]
    size = FIRST_BLOCK
    while True:
        columns = [stream.take(size) for stream in streams]
        x = columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)
        y = problem._target_at(x)
        if problem.noise:
            y = y + noise.uniform(-problem.noise, problem.noise, size)
        yield x, y
        size = min(2 * size, LAST_BLOCK)


def _learn_through(
    model: Model,
    blocks: Iterator[tuple[Floats, Floats]],
    checkpoints: NDArray[np.int64],
    pool: Pool,
    advance: Callable[[int], None],
) -> Iterator[None]:
    """Yields whenever the model is at a checkpoint."""
    x = y = np.empty(0)
    for t in checkpoints.tolist():
        while (wanted := t - 1 - model.engine.n_seen) > 0:
            if len(y) == 0:
                x, y = next(blocks)
                model.check_points("a block of the chain", x)
            done = len(_engines.learn(model.engine, x[:wanted], y[:wanted], pool))
            x, y = x[done:], y[done:]
            advance(done)
        yield


def _warn_if_unresolved(yardstick: Yardstick, error_k: Floats) -> None:
    if yardstick.solution is None:
        return
    floor, smallest = yardstick.solution._accuracy_k, np.median(error_k, axis=0).min()
    if floor > 0.3 * smallest:
        warnings.warn(
            f"f_lambda is known only to about {floor:.0e} in the K-norm, so values of error_k "
            f"near that (the smallest is {smallest:.0e}) reflect the quadrature, not the learner",
            RuntimeWarning,
            stacklevel=3,
        )


SimulationResult.__module__ = "mixfast"
