"""A learner's checked settings, and what they come to once the input dimension is known."""

import dataclasses
import math
from typing import Any, TypeAlias

import numpy as np

from mixfast._kernels.terms import Term, dimension_of
from mixfast._lib.checks import LARGEST, Floats, count, floats, real
from mixfast._lib.threads import check_threads
from mixfast.kernels import Custom, Kernel

METHODS = ("auto", "direct", "spectral", "tree")
# Early steps may overshoot, as long as together they amplify an error by no more than this.
MOST_AMPLIFICATION = 1e4

Side: TypeAlias = float | tuple[float, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Setup:
    """All that an engine is built from. The defaults suit one that only holds a fixed function."""

    terms: tuple[Term, ...]
    low: Floats
    high: Floats
    has_domain: bool = True
    c_k_squared: float = 1.0
    lam: float = 0.0
    theta: float = 0.0
    step: float = 1.0
    t0: float = 1.0
    tol: float = 1e-15
    budget: int | None = None
    average: bool = False
    largest_y: float = LARGEST

    @property
    def dim(self) -> int:
        return len(self.low)

    @property
    def pair_cost(self) -> float:
        """Nominal nanoseconds for one kernel value on the direct engine."""
        return len(self.terms) * (0.55 + 0.08 * self.dim) * (20 if self.is_custom else 1)

    @property
    def is_custom(self) -> bool:
        return any(term.kind == "custom" for term in self.terms)

    def gram(self, left: Floats, right: Floats) -> Floats:
        first, *others = (term.gram(left, right) for term in self.terms)
        return sum(others, first)

    def gamma(self, t: Any) -> Any:
        return self.step / (self.lam + self.c_k_squared) * (1 + (t - 1) / self.t0) ** -self.theta

    def sum_of_steps(self, n: Any) -> Any:
        """gamma_1 + ... + gamma_n, as an integral."""
        growth, power = np.log1p(n / self.t0), 1 - self.theta
        integral = growth if power == 0 else np.expm1(power * growth) / power
        return self.step / (self.lam + self.c_k_squared) * self.t0 * integral


@dataclasses.dataclass(frozen=True)
class Settings:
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
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if not isinstance(self.average, bool | np.bool_):
            raise TypeError(f"average must be True or False, not {self.average!r}")
        checked = {
            "lam": real("lam", self.lam, 0, 1e50),
            "theta": real("theta", self.theta, 0, 1),
            "step": real("step", self.step, 0, open_low=True),
            "t0": real("t0", self.t0, 1e-50, 1e50),
            "domain": None if self.domain is None else _check_domain(self.domain),
            "tol": real("tol", self.tol, 0, 0.1),
            "budget": None if self.budget is None else count("budget", self.budget, 1),
            "average": bool(self.average),
            "n_threads": check_threads(self.n_threads),
        }
        vars(self).update(checked)
        _require_stable(self.step, self.theta, self.t0)

    @property
    def dim(self) -> int | None:
        """The input dimension, where the kernel or the domain fixes it."""
        of_kernel = dimension_of(self.kernel._terms)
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
        return self.domain is None and not all(term.bounded for term in self.kernel._terms)

    def setup(self, dim: int) -> Setup:
        if self.lacks_domain:
            raise ValueError(
                f"{self.kernel!r} is unbounded, so its step size depends on where the inputs lie; "
                "pass domain=(low, high)"
            )
        terms = self.kernel._terms
        low, high = (np.full(dim, side) for side in self.domain or (-LARGEST, LARGEST))
        c_k_squared = require_valid_box(terms, low, high)
        shared = ("lam", "theta", "step", "t0", "tol", "budget", "average")
        options = {name: getattr(self, name) for name in shared}
        return Setup(terms, low, high, self.domain is not None, c_k_squared, **options)


def as_kernel(kernel: Any) -> Kernel:
    return kernel if isinstance(kernel, Kernel) else Custom(kernel)


def require_valid_box(terms: tuple[Term, ...], low: Floats, high: Floats) -> float:
    """C_K^2 on a box that the kernel can be used on."""
    if any(term.kind == "sobolev" for term in terms) and low.min() < 0:
        raise ValueError(
            f"Sobolev needs a domain with low >= 0, not {low.min():g}; shift the inputs"
        )
    c_k_squared = sum(term.largest_diagonal(low, high) for term in terms)
    if not 1e-50 <= c_k_squared <= 1e50:
        raise ValueError(
            f"the kernel reaches K(x, x) = {c_k_squared:g} on the domain, outside "
            "[1e-50, 1e50]; rescale the inputs or the kernel"
        )
    return c_k_squared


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


def _require_stable(step: float, theta: float, t0: float) -> None:
    """A step of relative size g multiplies an error by at most max(1, g - 1).

    So this check, with inputs kept inside the domain, rules out divergence in advance.
    """
    if step < 2:
        return
    sizes = step * (1 + np.arange(100_000) / t0) ** -theta
    if sizes[-1] >= 2 or np.log(sizes[sizes > 2] - 1).sum() > math.log(MOST_AMPLIFICATION):
        raise ValueError(
            f"step={step:g} with theta={theta:g} and t0={t0:g} makes the iteration diverge: each "
            "step of size 2 or more overshoots and amplifies the error. Use step < 2; to keep "
            "steps large for longer, raise t0"
        )
