"""The options of a learner: their names, defaults and checks."""

import dataclasses
from typing import Any, TypeAlias

import numpy as np

from mixfast._engines.base import Engine
from mixfast._engines.choice import choose_engine, engine_named, engine_names
from mixfast._engines.space import Space
from mixfast._kernels.base import terms_of
from mixfast._kernels.custom import as_kernel
from mixfast._learner.schedule import Schedule, require_stable
from mixfast._lib.arrays import floats
from mixfast._lib.checks import LARGEST, count, real
from mixfast._lib.threads import check_threads
from mixfast.kernels import Kernel

Side: TypeAlias = float | tuple[float, ...]


def methods() -> list[str]:
    return ["auto", *engine_names()]


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of KernelLearner, checked. A `Model` resolves them for an input dimension."""

    kernel: Kernel
    lam: float
    theta: float
    step: float
    t0: float
    domain: tuple[Side, Side] | None
    method: str
    tol: float
    budget: int | None
    average: bool
    n_threads: int | None

    def __post_init__(self) -> None:
        vars(self)["kernel"] = as_kernel(self.kernel)
        if self.method not in methods():
            raise ValueError(f"method must be one of {', '.join(methods())}, not {self.method!r}")
        if not isinstance(self.average, bool | np.bool_):
            raise TypeError(f"average must be True or False, not {self.average!r}")
        vars(self).update(
            lam=real("lam", self.lam, 0, 1e50),
            theta=real("theta", self.theta, 0, 1),
            step=real("step", self.step, 0, open_low=True),
            t0=real("t0", self.t0, 1e-50, 1e50),
            domain=None if self.domain is None else _check_domain(self.domain),
            tol=real("tol", self.tol, 0, 0.1),
            budget=None if self.budget is None else count("budget", self.budget, 1),
            average=bool(self.average),
            n_threads=check_threads(self.n_threads),
        )
        require_stable(self.step, self.theta, self.t0)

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
        return self.domain is None and not terms_of(self.kernel).bounded

    def fixed_differences(self, other: "Options") -> list[str]:
        """The options that differ from `other`'s, among those that shape the stored function."""
        free = ("lam", "theta", "step", "t0", "n_threads")
        return [k for k, value in vars(self).items() if k not in free and value != vars(other)[k]]

    def engine(self, dim: int) -> Engine:
        """The engine that these options select."""
        return choose_engine(self._space(dim), self.method, **self._for_engine)

    def stored_engine(self, dim: int, name: str, basis: Any) -> Engine:
        """The engine that a saved model had, even if another would be selected today."""
        engine = engine_named(name)(self._space(dim), **self._for_engine)
        engine.restore_basis(basis)
        return engine

    def schedule(self, space: Space) -> Schedule:
        return Schedule(self.step / (self.lam + space.c_k_squared), self.theta, self.t0, self.lam)

    @property
    def _for_engine(self) -> dict[str, Any]:
        return {"tol": self.tol, "budget": self.budget, "average": self.average}

    def _space(self, dim: int) -> Space:
        if self.lacks_domain:
            raise ValueError(
                f"{self.kernel!r} is unbounded, so its step size depends on where the inputs lie; "
                "pass domain=(low, high)"
            )
        if self.domain is None:
            return Space.everywhere(terms_of(self.kernel), dim)
        low, high = (np.full(dim, side) for side in self.domain)
        return Space.on_box(terms_of(self.kernel), low, high)


# All but the kernel and the threads, which callers treat apart.
OPTION_NAMES = tuple(field.name for field in dataclasses.fields(Options))[1:-1]


def _check_domain(domain: Any) -> tuple[Side, Side]:
    shape = "domain must be (low, high), each one number or one for each dimension"
    try:
        low, high = domain
        low, high = np.broadcast_arrays(floats("low", low), floats("high", high))
    except (TypeError, ValueError):
        raise ValueError(f"{shape}, not {domain!r}") from None
    if low.ndim > 1 or low.size == 0:
        raise ValueError(f"{shape}, not {domain!r}")
    if not np.all((low >= -LARGEST) & (low < high) & (high <= LARGEST)):
        raise ValueError(f"{shape}, finite and with low < high, not {domain!r}")
    if low.ndim == 0:
        return float(low), float(high)
    return tuple(low.tolist()), tuple(high.tolist())
