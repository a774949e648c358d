"""The options of gradient descent: their checks, and the engine and schedule that they select.

To add an option, give `DescentOptions` a field, and `KernelLearner` and `KernelTD` an argument.
Files store every field. Its default is what a file that lacks it gets.
"""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from mixfast._learning.engines.base import Engine
from mixfast._learning.engines.choice import choose_engine, engine_named, engine_names
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.kernels.custom import as_kernel, kernel_key
from mixfast._learning.losses import SQUARED, Loss, checked_loss, is_squared
from mixfast._learning.schedules import Decay, Power, Schedule, number_or_power
from mixfast._learning.space import Space
from mixfast._learning.stability import require_stable_relative_steps, require_stable_shrinking
from mixfast._lib.arrays import floats
from mixfast._lib.checks import LARGEST, count, real
from mixfast._lib.columns import Names, coordinate_names, in_known_order, row_names
from mixfast._lib.threads import check_threads

Side: TypeAlias = float | tuple[float, ...]
# The defaults of the options that `gamma` stands in for.
RELATIVE_STEPS = {"step": 1.0, "theta": 0.75, "t0": 1.0}
MOST_BATCH = 10**9
# Steps that suit standardised data, for the estimators and `mixfast fit`. The paper's schedule
# shrinks its steps before a short series has been learnt, and lam > 0 pulls predictions towards 0.
STANDARDISED_SCHEDULE = {"lam": 0.0, "theta": 0.5, "step": 0.5, "t0": 500.0}


def length_scale(dim: int) -> float:
    """A length scale that suits standardised data.

    Two such points are about sqrt(2 dim) apart, so their RBF kernel is then about 1 / e.
    """
    return math.sqrt(dim)


def methods() -> list[str]:
    return ["auto", *engine_names()]


@dataclasses.dataclass(frozen=True)
class DescentOptions:
    """The arguments of `KernelLearner`, or with a `discount` of `KernelTD`, checked."""

    kernel: Kernel
    lam: float | Power
    theta: float
    step: float
    t0: float
    domain: tuple[Side, Side] | None
    method: str
    tol: float
    budget: int | None
    average: bool | int
    n_threads: int | None
    gamma: float | Power | None
    loss: Loss = SQUARED
    batch: int = 1
    discount: float | None = None
    intervals: bool = False

    def __post_init__(self) -> None:
        vars(self)["kernel"] = as_kernel(self.kernel)
        if self.method not in methods():
            raise ValueError(f"method must be one of {', '.join(methods())}, not {self.method!r}")
        names = named_coordinates(self.kernel, self.domain)
        vars(self).update(
            lam=number_or_power("lam", self.lam, 0),
            theta=real("theta", self.theta, 0, 1),
            step=real("step", self.step, 0, open_low=True),
            t0=real("t0", self.t0, 1e-50, 1e50),
            domain=None if self.domain is None else _check_domain(self.domain, names),
            tol=real("tol", self.tol, 0, 0.1),
            budget=None if self.budget is None else count("budget", self.budget, 1),
            average=check_average(self.average),
            n_threads=check_threads(self.n_threads),
            gamma=None if self.gamma is None else number_or_power("gamma", self.gamma, 1e-50),
            loss=checked_loss(self.loss),
            batch=count("batch", self.batch, 1, MOST_BATCH),
        )
        vars(self)["intervals"] = _check_intervals(self.intervals, self.average, self.lam)
        if self.discount is not None:
            vars(self)["discount"] = real("discount", self.discount, 0, 1, open_high=True)
            if self.loss._labels != SQUARED._labels:
                raise ValueError(f"{self.loss!r} takes labels, which temporal differences are not")
        if self.gamma is None:
            if self.batch == 1 and is_squared(self.loss):
                require_stable_relative_steps(self.step, self.theta, self.t0)
            return
        if given := [name for name, usual in RELATIVE_STEPS.items() if vars(self)[name] != usual]:
            raise ValueError(
                f"gamma sets the step sizes in place of step, theta and t0, so leave out "
                f"{' and '.join(given)}. For falling steps, use gamma=Power(a, p)"
            )
        require_stable_shrinking(Schedule(Decay.of(self.gamma), Decay.of(self.lam)))

    @property
    def fixed_lam(self) -> float:
        """The lam of the least-squares f_lambda that the learner tends to, or 0 if it does not."""
        return Decay.of(self.lam).fixed if self.is_least_squares else 0.0

    @property
    def is_least_squares(self) -> bool:
        return is_squared(self.loss) and self.discount is None

    @property
    def is_least_mean_squares(self) -> bool:
        """Whether each step is that of least squares for one sample, as in the paper."""
        return self.is_least_squares and self.batch == 1

    @property
    def first_averaged(self) -> int:
        """The number of the iterate with which a mean starts. `average` counts samples."""
        return ((self.average or 1) - 1) // self.batch + 1

    @property
    def dim(self) -> int | None:
        """The input dimension, where the kernel or the domain fixes it."""
        of_kernel = terms_of(self.kernel).dim
        if self.domain is None or isinstance(self.domain[0], float):
            return of_kernel
        if of_kernel not in (None, len(self.domain[0])):
            raise ValueError(
                f"the kernel has {of_kernel} length scales, "
                f"but domain has {len(self.domain[0])} dimensions"
            )
        return len(self.domain[0])

    @property
    def lacks_domain(self) -> bool:
        """Whether the kernel is unbounded, and so needs a domain that was not given."""
        terms = terms_of(self.kernel)
        return self.domain is None and not (
            terms.finite_everywhere if self.gamma else terms.bounded
        )

    def fixed_differences(self, other: "DescentOptions") -> list[str]:
        """The options that differ from `other`'s, among those that shape the stored function."""
        # Intervals read the record of a run with the steps that made it.
        free = ("n_threads",) if self.intervals else ("lam", "theta", "step", "t0", "n_threads")
        return [k for k, value in vars(self).items() if k not in free and value != vars(other)[k]]

    @property
    def engine_key(self) -> Hashable:
        """A key for the options that select the same engine and domain, whatever their steps."""
        kinds = bool(self.average), self.gamma is None
        return kernel_key(self.kernel), self.domain, self.method, self.tol, self.budget, kinds

    def with_domain_of(self, other: "DescentOptions") -> "DescentOptions":
        """A copy with the domain of options that have the same kernel. Nothing needs a check."""
        options = object.__new__(DescentOptions)
        vars(options).update(vars(self), domain=other.domain)
        return options

    def best_case_engine(self, dim: int) -> Engine:
        """The engine that these options select on the most favourable domain, a tiny one.

        So if this raises a ValueError, no domain and no inputs would allow the method or budget.
        """
        terms = terms_of(self.kernel)
        tiny = Space(terms, np.zeros(dim), np.full(dim, 1e-3 * terms.shortest_length), True, 1.0)
        return choose_engine(tiny, self.method, **self._for_engine)

    def engine(self, dim: int, n_outputs: int = 1) -> Engine:
        return choose_engine(self.space(dim), self.method, n_outputs=n_outputs, **self._for_engine)

    def stored_engine(self, dim: int, n_outputs: int, name: str, basis: Any) -> Engine:
        """The engine that a saved model had, even if another would be selected today."""
        engine = engine_named(name)(self.space(dim), n_outputs=n_outputs, **self._for_engine)
        engine.restore_basis(basis)
        return engine

    def schedule(self, space: Space) -> Schedule:
        """gamma_t and lam_t. Relative steps are divided by lam_1 + C_K^2."""
        lam = Decay.of(self.lam)
        if self.gamma is not None:
            return Schedule(Decay.of(self.gamma), lam)
        gamma = Decay(self.step / (lam.first + space.c_k_squared), self.theta, self.t0)
        require_stable_shrinking(schedule := Schedule(gamma, lam))
        return schedule

    @property
    def _for_engine(self) -> dict[str, Any]:
        return {"tol": self.tol, "budget": self.budget, "average": bool(self.average)}

    def space(self, dim: int) -> Space:
        if self.lacks_domain:
            cause = "its step size depends on where the inputs lie"
            if self.gamma:
                cause = "its values can overflow"
            other = ", or an absolute step gamma" if terms_of(self.kernel).finite_everywhere else ""
            if terms_of(self.kernel).largest_diagonal_is_estimated:
                other += ". If K(x, x) has a bound, state it as the kernel's c_k"
            raise ValueError(
                f"{self.kernel!r} is unbounded, so {cause}; pass domain=(low, high){other}"
            )
        if self.domain is None:
            return Space.everywhere(terms_of(self.kernel), dim)
        low, high = (np.full(dim, side) for side in self.domain)
        return Space.on_box(terms_of(self.kernel), low, high)


# The names of the options that are plain values, but for the threads, the rule and the intervals.
OPTION_NAMES = tuple(
    field.name
    for field in dataclasses.fields(DescentOptions)
    if field.name not in ("kernel", "n_threads", "loss", "batch", "discount", "intervals")
)


def check_average(average: Any) -> bool | int:
    if isinstance(average, bool | np.bool_):
        return bool(average)
    try:
        return count("average", average, 1)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "average must be True or False, or the t from which to average, like 1000; not "
            f"{average!r}"
        ) from None


def _check_intervals(intervals: Any, average: bool | int, lam: float | Power) -> bool:
    if not isinstance(intervals, bool | np.bool_):
        raise TypeError(f"intervals must be True or False, not {intervals!r}")
    if intervals and not average:
        raise ValueError("intervals come from the mean of the iterates, so pass average=True too")
    if intervals and Decay.of(lam).theta:
        raise ValueError(f"intervals are for f_lambda, so lam must be a number, not {lam!r}")
    return bool(intervals)


def named_coordinates(kernel: Kernel, domain: Any) -> Names:
    """The names that labelled length scales, or else a labelled domain, give the columns of x."""
    sides = domain if isinstance(domain, tuple | list) else ()
    return next(filter(None, [terms_of(kernel).columns, *map(coordinate_names, sides)]), None)


def _check_domain(domain: Any, names: Names) -> tuple[Side, Side]:
    shape = "domain must be (low, high), each one number or one for each dimension"
    try:
        low, high = domain
        low, high = np.broadcast_arrays(floats("low", low), floats("high", high))
    except (TypeError, ValueError):
        raise ValueError(f"{shape}, not {domain!r}") from None
    if low.ndim > 1 or low.size == 0:
        raise ValueError(f"{shape}, not {domain!r}")
    if names and low.shape == (len(names),):
        low, high = (
            in_known_order("domain", side, row_names(given), names)
            for side, given in zip((low, high), domain, strict=True)
        )
    if not np.all((low >= -LARGEST) & (low < high) & (high <= LARGEST)):
        raise ValueError(f"{shape}, finite and with low < high, not {domain!r}")
    if low.ndim == 0:
        return float(low), float(high)
    return tuple(low.tolist()), tuple(high.tolist())
