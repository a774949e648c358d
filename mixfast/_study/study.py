"""One simulation, checked and planned, with the errors of its runs as they come in."""

import math
import numbers
import secrets
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._engines.base import Workload
from mixfast._experiment.experiment import Experiment
from mixfast._lib.checks import Floats, count
from mixfast._lib.limits import require_memory, require_time_to_simulate
from mixfast._lib.threads import Pool
from mixfast._lib.times import step_times
from mixfast._problem.distance import DOUBTFUL
from mixfast._study.checkpoint import Store
from mixfast._study.fingerprint import fingerprint
from mixfast._study.result import ERRORS, SimulationResult
from mixfast._study.run import RunInputs, record_of

CHECKPOINTS_PER_DECADE = 4
# An executor does not say how many workers it has, so time estimates grant it this many.
MOST_WORKERS = 1024


class Study:
    """`at_once` is how many runs will share this machine's memory; 0 if they run elsewhere."""

    def __init__(
        self,
        experiment: Experiment,
        t: Any,
        *,
        n_runs: int,
        rng: Any,
        folder: Path | None,
        pool: Pool,
        at_once: int,
    ) -> None:
        self._t, n_runs = checkpoints(t), count("n_runs", n_runs, 1)
        regression, start = experiment.regression, experiment.start
        rising, self._order = np.unique(self._t, return_inverse=True)
        n_steps, self._method = int(rising[-1]) - 1, start.engine.name
        require_memory(n_runs * (300 + 144 * len(self._t)), f"Holding {n_runs:,} runs", "Use fewer")
        work = Workload(n_steps, 0, n_runs, min(n_runs, at_once), regression.distinct_inputs)
        start.require_feasible(work)
        step_cost = start.engine.store.step_cost() + regression.sample_cost
        self.seconds_per_run = 1e-9 * n_steps * step_cost
        require_time_for(str(work), [(self, n_runs)], at_once)
        start.warn_if_due(work, stacklevel=3)

        # Any JSON reader can hold 53 bits.
        source = secrets.randbits(53) if rng is None else rng
        entropy = np.random.default_rng(source).integers(2**63, size=4).tolist()
        self.seed = int(source) if isinstance(source, numbers.Integral) else None
        yardstick = experiment.yardstick(pool)
        self.store = None
        if folder is not None:
            marks = fingerprint(experiment)
            marks |= {"the last t": n_steps + 1, "t": rising, "n_runs": n_runs}
            self.store = Store(folder, marks, self.seed, entropy, seeded=rng is not None)
            self.seed, entropy = self.store.seed, self.store.entropy
        self.inputs = RunInputs(
            regression, start.options, start.get_state(), yardstick, rising, entropy
        )

        self._errors, self.pending = np.empty((2, 3, n_runs, len(rising))), []
        for index in range(n_runs):
            errors = self.store.finished(self.inputs, index) if self.store else None
            if errors is None:
                self.pending.append(index)
            else:
                self._errors[:, :, index] = errors

    def record(self, index: int, errors: Floats) -> None:
        self._errors[:, :, index] = errors
        if self.store:
            self.store.save(index, record_of(errors))

    def result(self) -> SimulationResult:
        error_k, error_rho, error_total = np.ascontiguousarray(self._errors[0][:, :, self._order])
        solution = self.inputs.yardstick.minimiser
        if doubts := self._doubts():
            warnings.warn("; ".join(doubts), RuntimeWarning, stacklevel=3)
        return SimulationResult(
            t=self._t,
            error_k=None if solution is None else error_k,
            error_rho=None if solution is None else error_rho,
            error_total=error_total,
            method=self._method,
            seed=self.seed,
        )

    def _doubts(self) -> list[str]:
        """A sentence for each kind of error that the quadrature leaves uncertain."""
        (values, uncertainties), doubts = np.median(self._errors, axis=2), []
        solution, smallest = self.inputs.yardstick.minimiser, values[0].min()
        if solution is not None and solution.accuracy_k > 0.3 * smallest:
            doubts.append(
                f"f_lambda is known only to about {solution.accuracy_k:.0e} in the K-norm, so "
                f"values of error_k near that (the smallest is {smallest:.0e}), and error_rho with "
                "them, reflect the quadrature, not the learner"
            )
        # Below this an error is rounding, on which no two rules agree.
        negligible = 1e-10 * self.inputs.yardstick.target_norm
        for name, value, uncertainty in zip(ERRORS, values, uncertainties, strict=True):
            excess = uncertainty - DOUBTFUL * value
            if excess[worst := np.argmax(excess)] > negligible:
                doubts.append(
                    f"{name} is {value[worst]:.2g} at t = {self.inputs.rising_t[worst]:,}, but the "
                    f"quadrature leaves it uncertain by about {uncertainty[worst]:.0e}"
                )
        if doubts:
            doubts[-1] += (
                ". A longer length scale, a smoother target, lighter tails or fewer input "
                "coordinates would help"
            )
        return doubts


def require_time_for(request: str, runs: Sequence[tuple[Study, int]], at_once: int) -> None:
    """Refuse so many runs of each study if they would last too long, `at_once` at a time."""
    total = sum(study.seconds_per_run * n_runs for study, n_runs in runs)
    longest = max((study.seconds_per_run for study, n_runs in runs if n_runs), default=0)
    seconds = max(longest, total / (at_once or MOST_WORKERS))
    require_time_to_simulate(seconds, request, "Use a smaller t or fewer runs")


def checkpoints(t: Any) -> NDArray[np.int64]:
    if np.ndim(t) == 0:
        last = int(step_times("t", t))
        exponents = np.arange(math.ceil(CHECKPOINTS_PER_DECADE * math.log10(last)))
        earlier = np.rint(10 ** (exponents / CHECKPOINTS_PER_DECADE)).astype(np.int64)
        return np.unique(np.append(earlier[earlier < last], last))
    if np.ndim(t) > 1 or len(t) == 0:
        raise ValueError("t must be a whole number, or a flat array of at least one")
    return step_times("each t", t)
