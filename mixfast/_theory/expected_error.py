"""The mean squared error that a simulation would show, without running one.

It is worked out at rising resolutions, until two in a row agree.
"""

import dataclasses
import math
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast._engines.base import Workload
from mixfast._experiment.experiment import Experiment
from mixfast._learner.learner import KernelLearner
from mixfast._learner.stability import require_some_stable_step
from mixfast._lib.checks import Floats
from mixfast._lib.times import checked_times
from mixfast._pickle import PickledByPublicName
from mixfast._problem.problem import Problem
from mixfast._theory.course import Errors, Plan, errors_at
from mixfast._theory.modes import SMALLEST_MODE, Modes, modes_of

# Two resolutions agree if no error differs by more than this share.
AGREEMENT = 0.04
# On cells that the kernel does not join, two resolutions can agree on a wrong value.
LEAST_OVERLAP = 0.9
# The largest share of an error that may rest on the model of a lingering chain.
MOST_MODELLED = 0.15
# Multiplications for one product with the second moments. No resolution starts that needs more.
MOST_WORK = 1.5e7
# Below this share of the outputs' square, a mean squared error is rounding.
ROUNDING = 1e-22
LARGEST_EXPECTED_T = 1e18


class Resolution(NamedTuple):
    n_cells: int
    n_leading: int
    growth: float

    def work(self, modes: Modes) -> float:
        return modes.memory.functions.size * min(self.n_leading, len(modes.mu)) ** 2


RESOLUTIONS = (
    Resolution(64, 10, 0.24),
    Resolution(128, 16, 0.16),
    Resolution(256, 25, 0.11),
    Resolution(512, 38, 0.075),
    Resolution(1024, 56, 0.05),
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Forecast(PickledByPublicName):
    """The mean squared errors that `expected_error` predicts: an approximation, not a bound.

    Attributes
    ----------
    t : ndarray
        As given. The other arrays have its shape.
    mse_k : ndarray, or None unless lam is a constant above 0
        E |f_t - f_lambda|^2 in the K-norm.
    mse_rho : ndarray, or None unless lam is a constant above 0
        The same in the rho-norm, which is L2 of the stationary law.
    reliable : ndarray of bool
        Where the approximation holds. A warning says why it does not.
    mse_total : ndarray
        E |f_t - f_rho|^2 in the rho-norm, where f_rho is the target.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.3)
    >>> expected = mf.expected_error(problem, mf.KernelLearner(mf.kernels.RBF(0.3)), [10, 100])
    >>> expected.mse_k.shape, expected.reliable.tolist()
    ((2,), [True, True])
    """

    t: Floats
    mse_k: Floats | None
    mse_rho: Floats | None
    reliable: NDArray[np.bool_]
    # A pickle from release 0.1.0 has none.
    mse_total: Floats | None = None


def expected_error(problem: Problem, learner: KernelLearner, t: ArrayLike) -> Forecast:
    """Predict the mean squares of `simulate`'s errors, to within 10% where it says `reliable`.

    `mixfast.forecast` is another name for this function.

    Parameters
    ----------
    problem : Problem
        With one chain, and noise of finite variance that is not a Process.
    learner : KernelLearner
        One that has seen no samples, with any schedule or average, but no budget.
    t : int or array_like of int
        From 1 to 1e18. f_t has seen t - 1 samples.

    Returns
    -------
    Forecast

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.3)
    >>> learner = mf.KernelLearner(mf.kernels.RBF(0.3), lam=0.1)
    >>> print(f"{mf.expected_error(problem, learner, 10**6).mse_k:.0e}")
    3e-06
    """
    found, doubts = expected_with_doubts(Experiment(problem, learner, "expected_error"), t)
    for doubt in doubts:
        warnings.warn(f"the expected error may be far off: {doubt}", RuntimeWarning, stacklevel=2)
    return found


def expected_with_doubts(experiment: Experiment, t: ArrayLike) -> tuple[Forecast, list[str]]:
    """The reasons why it may be far off are returned as text, and not given as warnings."""
    times, model = checked_times(t, LARGEST_EXPECTED_T), experiment.start
    require_some_stable_step(model.schedule, model.space, Workload(int(times.max(initial=1))))
    plan = Plan(model.schedule, experiment.options.average or math.inf)
    estimate = Estimator(experiment, "expected_error").estimate(plan, times.ravel())
    estimate.require_finite(times.ravel())
    k, rho, total = (
        (estimate.unit**2 * each).reshape(times.shape)[()] for each in estimate.errors[:3]
    )
    found = Forecast(
        t=times[()],
        mse_k=k if plan.fixed_lam else None,
        mse_rho=rho if plan.fixed_lam else None,
        mse_total=total,
        reliable=estimate.reliable.reshape(times.shape)[()],
    )
    return found, estimate.doubts(times.ravel())


class Estimate(NamedTuple):
    errors: Errors
    unit: float
    resolution: Resolution
    # For each reason to doubt it, where that applies.
    faults: dict[str, NDArray[np.bool_]]

    @property
    def reliable(self) -> NDArray[np.bool_]:
        return ~np.any(list(self.faults.values()), axis=0)

    def require_finite(self, times: Floats) -> None:
        if (infinite := np.isinf(self.errors.total)).any():
            raise ValueError(
                f"the iteration diverges in mean square by t = {times[infinite].min():,.0f}, "
                "because gamma is too large for K(x, x). If that is unbounded and the inputs have "
                "heavy tails, rare ones can do this at any gamma, though most runs converge"
            )

    def doubts(self, times: Floats) -> list[str]:
        found = {reason: times[where] for reason, where in self.faults.items() if where.any()}
        return [
            f"at t = {t.min():,.0f}{f' and {len(t) - 1} more' if len(t) > 1 else ''}, {reason}"
            for reason, t in found.items()
        ]


class Estimator:
    """Expected errors for one problem and kernel. The modes of each resolution are found once."""

    def __init__(self, experiment: Experiment, caller: str) -> None:
        noise = experiment.regression.noise
        if noise.feed and not noise.chain:
            raise ValueError(f"{caller} does not cover noise from a process; simulate it")
        if not math.isfinite(noise.variance):
            raise ValueError(
                f"{caller} needs noise of finite variance: without, no error has a mean square"
            )
        self._experiment, self._caller = experiment, caller
        self._modes: dict[int, Modes] = {}
        self._quadrature = experiment.regression.quadrature(experiment.options.kernel, 0.0)
        self._noise_size = None
        if noise.scale:
            of_scale = dataclasses.replace(experiment.regression, target_at=noise.scale)
            rules = of_scale.quadrature(experiment.options.kernel, 0.0)
            self._noise_size = math.sqrt(noise.variance) * rules.fine.norm(rules.fine_target)

    def modes(self, n_cells: int) -> Modes:
        if n_cells not in self._modes:
            self._modes[n_cells] = modes_of(self._experiment, n_cells, self._caller)
        return self._modes[n_cells]

    def errors(self, plan: Plan, times: Floats, resolution: Resolution) -> Errors:
        return errors_at(self.modes(resolution.n_cells), plan, times, *resolution[1:])

    def estimate(self, plan: Plan, times: Floats) -> Estimate:
        found: Estimate | None = None
        for resolution in RESOLUTIONS:
            modes = self.modes(resolution.n_cells)
            if found and found.resolution != RESOLUTIONS[0] and resolution.work(modes) > MOST_WORK:
                break
            errors = self.errors(plan, times, resolution)
            earlier = found and np.array(found.errors[:3]) * (found.unit / modes.unit) ** 2
            found = Estimate(
                errors, modes.unit, resolution, self._faults(modes, plan, times, errors, earlier)
            )
            incurable = (
                found.faults[LOST_IN_ROUNDING] | modes.cells.may_leak | np.isinf(errors.total)
            )
            if earlier is not None and (found.reliable | incurable).all():
                break
        assert found is not None
        return found

    def _faults(
        self, modes: Modes, plan: Plan, times: Floats, errors: Errors, earlier: Floats | None
    ) -> dict[str, NDArray[np.bool_]]:
        now = np.array(errors[:3])
        with np.errstate(invalid="ignore"):
            agrees = np.abs(now - (np.nan if earlier is None else earlier)) <= AGREEMENT * now
        is_rounding = (errors.total < ROUNDING) & bool(modes.target.any() or modes.first.any())
        if modes.mu[-1] < 1e3 * SMALLEST_MODE * modes.mu[0]:
            memory = np.minimum(
                plan.schedule.sum_of_steps(times), 1 / (plan.schedule.lam(times) + 1e-300)
            )
            is_rounding |= memory * SMALLEST_MODE * modes.mu[0] > 0.1
        return {
            LOST_IN_ROUNDING: is_rounding,
            UNSETTLED: ~agrees.all(axis=0) & ~is_rounding,
            FINE_TARGET: self._between_cells(modes) > AGREEMENT * errors.total + ROUNDING,
            FINE_KERNEL: np.full(len(times), modes.overlap < LEAST_OVERLAP),
            FINE_BOARD: np.full(len(times), modes.cells.may_leak),
            FINE_NOISE: np.full(len(times), self._misses_noise(modes)),
            LINGERING: errors.modelled > MOST_MODELLED,
        }

    def _misses_noise(self, modes: Modes) -> bool:
        """Whether the noise has another variance on the cells than by adaptive quadrature."""
        if self._noise_size is None:
            return False
        true = (self._noise_size / modes.unit) ** 2
        return bool(abs(modes.law @ modes.deviations**2 - true) > AGREEMENT * true)

    def _between_cells(self, modes: Modes) -> float:
        """The mean square of what a smooth curve through the cells misses of the target."""
        if not modes.cells.is_approximate:
            return 0.0
        from scipy.interpolate import CubicSpline

        x, first = np.unique(modes.cells.x, return_index=True)
        curve, grid = (
            CubicSpline(x, modes.target[first], bc_type="not-a-knot"),
            self._quadrature.fine,
        )
        # Far out, a cubic would run away.
        near = np.clip(grid.points[:, 0], 2 * x[0] - x[1], 2 * x[-1] - x[-2])
        return grid.norm(curve(near) - self._quadrature.fine_target / modes.unit) ** 2


LOST_IN_ROUNDING = "the error, or the modes that it depends on, are lost in rounding"
UNSETTLED = (
    "it does not settle as it is refined: the kernel's length scale or the chain's moves may be "
    "too short for its grid of inputs, or the error may fall too steeply"
)
FINE_TARGET = "the target has detail that is too narrow for its grid of inputs"
FINE_KERNEL = "the kernel's length scale is too short for its grid of inputs"
FINE_BOARD = "the checkerboard has too many blocks for its grid of inputs"
FINE_NOISE = "the noise's scale has detail or tails that its grid of inputs misses"
LINGERING = "the steps are not small beside the chain's correlation time, in too many modes"
