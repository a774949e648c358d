"""`tune`: the step sizes, regularisation and averaging with the least expected error at one t.

It is a pattern search on a lattice of four indices, with `expected_error`'s recursion at a coarse
resolution as its objective. `_LatticeSearch.options_at` turns a point into a learner's options.
"""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mixfast._learning.kernels.base import Kernel
from mixfast._learning.kernels.custom import as_kernel
from mixfast._learning.learner import KernelLearner
from mixfast._learning.schedules import Decay, Power, Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import count
from mixfast._lib.warnings import AccuracyWarning
from mixfast._problems.experiment import Experiment
from mixfast._problems.problem import Problem
from mixfast._theory.expectation.expected_error import (
    UNKNOWN,
    ErrorPredictor,
    GradedErrors,
    Resolution,
)
from mixfast._theory.expectation.recursion import StepRule

# The largest first step, times lam plus a typical K(x, x). At 2 nothing is learnt.
LARGEST_STEP = 1.8
# The exponents with which the steps may fall.
EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)
# The share of the run that passes before averaging. None is no averaging.
BURN_INS = (0.0, 0.003, 0.02, 0.08, 0.2, 0.4, 0.65, 0.9, None)
# The values of lam times the sum of the steps.
PENALTIES = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# The search uses few leading modes and long implicit steps. It ignores a gain below this share.
FEW_LEADING, STEP_GROWTH, LEAST_GAIN = 7, 0.35, 0.01


class LatticePoint(NamedTuple):
    """A point of the search. The last three fields are indices into the tables above."""

    # The step half-way through is the largest allowed, over sqrt(2) to this power.
    step_index: int
    exponent: int
    burn_in: int
    penalty: int


def tune(problem: Problem, kernel: Kernel, t: int, **options: Any) -> KernelLearner:
    """Find the learner whose expected ``mse_total`` at t is least.

    It searches constant and falling steps `gamma`, the t from which to `average`, and a constant
    `lam`. It uses the problem's target and noise, so it shows what is attainable. It is no way to
    choose options for data with an unknown target.

    Parameters
    ----------
    problem : Problem
        A problem that `expected_error` covers.
    kernel : Kernel or callable
        The learner's kernel.
    t : int
        The time at which the error counts, from 2 to 1e18. f_t has seen t - 1 samples.
    **options
        Further keyword arguments of the learner, such as `domain`.
        Give `lam` or `average` to fix it.

    Returns
    -------
    KernelLearner
        A new learner. If the kernel or a fast engine needs a domain, it has the chain's range.

    Raises
    ------
    ValueError
        If `expected_error` cannot resolve the best learner that is found.

    Warns
    -----
    AccuracyWarning
        If the expected error of that learner is imprecise.

    Examples
    --------
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(2)), mf.targets.sine, noise=0.5)
    >>> usual = mf.KernelLearner(mf.kernels.RBF(0.3))
    >>> tuned = mf.tune(problem, usual.kernel, 100)
    >>> errors = [mf.expected_error(problem, f, 100).mse_total for f in (tuned, usual)]
    >>> bool(errors[0] < errors[1] / 4)
    True
    """
    t, kernel = count("t", t, 2, 10**18), as_kernel(kernel)
    if chosen := sorted({"gamma", "step", "theta", "t0"} & set(options)):
        raise ValueError(f"tune chooses the step sizes, so leave out {' and '.join(chosen)}")
    experiment = Experiment(problem, KernelLearner(kernel, gamma=1e-50, **options), "tune")
    search = _LatticeSearch(ErrorPredictor(experiment, "tune"), t, options)
    best, graded = search.best()
    graded.require_finite(search.times)
    if caveats := "; ".join(graded.caveats(search.times)):
        if UNKNOWN in graded.grades:
            raise ValueError(f"the best learner's error is {caveats}. Compare learners with sweep")
        warnings.warn(f"the tuned learner's error is {caveats}", AccuracyWarning, stacklevel=2)

    space = experiment.start.space
    domain: dict[str, Any] = {}
    if space.has_domain and (experiment.start.engine.name == "spectral" or _needs_domain(space)):
        box: Any = experiment.options.domain
        domain = {"domain": tuple(np.ravel(side).item() for side in box)}
    return KernelLearner(kernel, **(domain | search.options_at(best)))


def _needs_domain(space: Space) -> bool:
    try:
        return Space.everywhere(space.terms, space.dim).is_unbounded
    except ValueError:  # A user's kernel whose K(x, x) varies, or that is meant for one interval.
        return True


class _LatticeSearch:
    """The search for one t. `fixed` has the options that the user gave."""

    def __init__(self, predictor: ErrorPredictor, t: int, fixed: dict[str, Any]) -> None:
        self._predictor, self._t, self._fixed = predictor, t, fixed
        self.times = np.array([float(t)])
        modes = predictor.modes(64)
        # An unbounded kernel may overshoot at rare inputs.
        typical = (modes.pi @ modes.diagonal**2) / (modes.pi @ modes.diagonal)
        self._largest = LARGEST_STEP / (float(typical) + Decay.of(fixed.get("lam", 0.0)).first)

    def best(self) -> tuple[LatticePoint, GradedErrors]:
        """Search on few cells, and again on more if the best point turns out to need them."""
        error = self._error_on(64)
        # The average and the last iterate want quite different steps, so each has its own start.
        starts = [
            LatticePoint(4, 0, BURN_INS.index(0.2), 0),
            LatticePoint(8, EXPONENTS.index(1), BURN_INS.index(None), 0),
        ]
        best = min((self._local_minimum(each, error) for each in starts), key=error)
        graded = self._predictor.graded_errors(self._rule(best), self.times)
        rough = error(best) / graded.unit**2
        if not 0.9 < rough / graded.errors.total[0] < 1.1:
            finer = self._local_minimum(best, self._error_on(min(graded.resolution.n_cells, 256)))
            if finer != best:
                return finer, self._predictor.graded_errors(self._rule(finer), self.times)
        return best, graded

    def options_at(self, point: LatticePoint) -> dict[str, Any]:
        """The learner's `gamma`, `lam` and `average` at a point, and the fixed options."""
        p, middle = EXPONENTS[point.exponent], self._t / 2
        halfway = self._largest * 2 ** (-point.step_index / 2)
        # The least shift that keeps the first step within the largest.
        ratio = (self._largest / halfway) ** (1 / p) if p else 1
        shift = max(0.0, (middle - ratio) / (ratio - 1)) if ratio > 1 else None
        gamma: Any = _rounded(halfway)
        if shift is not None:
            gamma = Power(_rounded(halfway * (middle + _rounded(shift)) ** p), p, _rounded(shift))
        total = Schedule(Decay.of(gamma), Decay(0)).sum_of_steps(self._t)
        lam = _rounded(min(PENALTIES[point.penalty] / total, 0.1 / Decay.of(gamma).first))
        burn_in = BURN_INS[point.burn_in]
        first = int(_rounded((burn_in or 0) * self._t))
        average = first if first > 1 else burn_in is not None
        return {"gamma": gamma, "lam": lam, "average": average} | self._fixed

    def _rule(self, point: LatticePoint) -> StepRule:
        options = self.options_at(point)
        schedule = Schedule(Decay.of(options["gamma"]), Decay.of(options["lam"]))
        return StepRule(schedule, options["average"] or math.inf)

    def _error_on(self, n_cells: int) -> Callable[[LatticePoint], float]:
        """The objective on so many cells. It is infinite where the iteration diverges."""
        resolution = Resolution(n_cells, FEW_LEADING + n_cells // 64, STEP_GROWTH)
        unit = self._predictor.modes(n_cells).unit

        @functools.cache
        def of_rule(rule: StepRule) -> float:
            total = self._predictor.errors(rule, self.times, resolution).total[0]
            return float(total * unit**2) if total >= 0 else math.inf

        return lambda point: of_rule(self._rule(point))

    def _local_minimum(
        self, point: LatticePoint, error: Callable[[LatticePoint], float]
    ) -> LatticePoint:
        """Repeat each move while it gains, until none does. After divergence, try smaller steps."""
        while True:
            start = point
            for move in _moves():
                while (near := _moved(point, move)) and (
                    error(near) < (1 - LEAST_GAIN) * error(point)
                    or (error(point) == math.inf and move[0] > 0)
                ):
                    point = near
                    # The step size may be many places away.
                    move = (2 * move[0], 0, 0, 0) if abs(move[0]) >= 3 else move
            if point == start:
                return point


def _moves() -> Iterator[tuple[int, ...]]:
    ways = [(3, 0, 0, 0), (1, 0, 0, 0), (0, 0, 1, 0), (0, 1, 0, 0), (0, 0, 0, 2), (0, 0, 0, 1)]
    # Smaller steps need longer before averaging begins, and falling steps can end smaller.
    for way in [*ways, (2, 0, 1, 0), (1, 1, 0, 0), (0, 0, 2, 0)]:
        yield way
        yield tuple(-each for each in way)


def _moved(point: LatticePoint, move: tuple[int, ...]) -> LatticePoint | None:
    near = LatticePoint(*(a + b for a, b in zip(point, move, strict=True)))
    sizes = 160, len(EXPONENTS), len(BURN_INS), len(PENALTIES)
    return near if all(0 <= place < size for place, size in zip(near, sizes, strict=True)) else None


def _rounded(number: float) -> float:
    """The number to three digits, so that the tuned learner prints well."""
    return float(f"{number:.3g}")
