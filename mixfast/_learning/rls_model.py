"""The options and the model of a `KernelRLS`: kernel recursive least squares on a budget.

The compiled `SparseKernelRLS` does the recursion, on a dictionary of centres and on explicit
monomials (features/monomials.py). This module chooses between those, estimates the cost of work,
and checks a saved state.

References
----------
Y. Engel, S. Mannor and R. Meir (2004). The kernel recursive least-squares algorithm. IEEE
Transactions on Signal Processing.
"""

import dataclasses
import math
import warnings
from typing import Any, Self

import numpy as np

from mixfast._core.rls.dictionary import Dictionary
from mixfast._core.rls.kernel_rls import SparseKernelRLS
from mixfast._core.rls.linear_rls import forgetting_period
from mixfast._learning.engines.base import Workload
from mixfast._learning.features.monomials import count_monomials, monomials, non_polynomial_terms
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.kernels.custom import as_kernel
from mixfast._learning.model import LearnerModel
from mixfast._lib.checks import LARGEST, Floats, count, real
from mixfast._lib.columns import Names
from mixfast._lib.limits import require_memory, require_time
from mixfast._lib.threads import Pool
from mixfast._lib.warnings import AccuracyWarning
from mixfast._numerics.quadrature import Grid
from mixfast._storage.archive import require, require_array, stored_names

# Nominal nanoseconds for one step, over the square of the number of centres.
_STEP_COST = 0.5
# The points that are evaluated between two checks for Ctrl-C.
_POINTS_AT_ONCE = 4096
# The `method` of a simulation's result.
RLS_METHOD = "rls"


@dataclasses.dataclass(frozen=True)
class RLSOptions:
    """The arguments of KernelRLS, checked."""

    kernel: Kernel
    alpha: float
    budget: int | None
    forget: float

    def __post_init__(self) -> None:
        vars(self).update(
            kernel=as_kernel(self.kernel),
            alpha=real("alpha", self.alpha, 1e-50, 1e50),
            budget=None if self.budget is None else count("budget", self.budget, 1, 2**31),
            forget=real("forget", self.forget, 1e-3, 1),
        )

    @property
    def dim(self) -> int | None:
        """The input dimension, where the kernel fixes it."""
        return terms_of(self.kernel).dim

    @property
    def most_monomials(self) -> int:
        """The most monomials that are used in place of centres.

        It exceeds the budget, since too few centres would miss whole features of x. A step costs
        their number squared, and with forgetting, cubed.
        """
        return (self.budget or 100) * (10 if self.forget == 1 else 3)


class RLSModel(LearnerModel):
    """The posterior of kernel ridge regression, for outputs of the shape () or (k,).

    The kernel's polynomial terms are held by `n_monomials` features, and its others by centres. By
    default the monomials are used unless they are many. With 0, all terms are held by centres.
    """

    options: RLSOptions

    def __init__(
        self,
        options: RLSOptions,
        dim: int,
        output_shape: tuple[int, ...] = (),
        n_monomials: int | None = None,
    ) -> None:
        self.options, self.dim, self.output_shape = options, dim, output_shape
        self.n_outputs = math.prod(output_shape)
        self.output_names: Names = None
        terms = terms_of(options.kernel)
        if n_monomials is None:
            n_monomials = count_monomials(terms, dim)
            n_monomials = n_monomials if n_monomials <= options.most_monomials else 0
        self.n_monomials = n_monomials
        require_memory(
            16 * n_monomials**2, f"Holding {n_monomials:,} monomials", "Lower the budget"
        )
        rest = non_polynomial_terms(terms) if n_monomials else terms
        self._has_centres = len(rest) > 0
        dictionary = Dictionary(dim, rest.compiled(dim) if rest.vectorised else None, rest.gram)
        self._ridge = SparseKernelRLS(
            dictionary, self.n_outputs, options.alpha, options.budget, options.forget, n_monomials
        )
        if n_monomials:
            self._ridge.set_monomials(*monomials(terms, dim))

    @classmethod
    def new(cls, options: RLSOptions, dim: int, output_shape: tuple[int, ...] = ()) -> Self:
        return cls(options, dim, output_shape)

    @property
    def n_seen(self) -> int:
        return self._ridge.n_seen

    @property
    def n_centres(self) -> int:
        return self._ridge.dictionary.size

    @property
    def method(self) -> str:
        return RLS_METHOD

    @property
    def function(self) -> Self:
        return self

    def fingerprint(self, x: Floats) -> dict[str, Any]:
        return {name: value for name, value in vars(self.options).items() if name != "kernel"}

    def require_feasible(self, work: Workload) -> None:
        size = self._size_after(work)
        request = f"{work} on {size:,} centres"
        advice = "Lower the budget" if self.options.budget else "Set a budget"
        n_bytes = 16 * size * (size + self.dim + 2 * self.n_outputs)
        require_memory(work.at_once * n_bytes, request, advice)
        require_time(1e-9 * work.n_runs * work.n * self.step_cost(work), request, advice)

    def step_cost(self, work: Workload) -> float:
        first, last = self._size_after(Workload(0)), self._size_after(work)
        typical = last if first + work.n > 2 * last else (first + 2 * last) / 3
        # Forgetting restores the penalty once in each period, at a cubic cost.
        passes = 1 + typical / 20 / forgetting_period(self.options.forget)
        return _STEP_COST * typical**2 * passes

    def _size_after(self, work: Workload) -> int:
        """The most monomials and centres that the work can leave."""
        new = min(work.n, work.distinct)
        n_centres = int(min(self.n_centres + new, self.options.budget or math.inf))
        return self.n_monomials + n_centres * self._has_centres

    def check_points(self, name: str, x: Floats) -> None:
        terms_of(self.options.kernel).check_points(name, x)

    @property
    def may_refuse(self) -> bool:
        """Whether `learn` can meet a sample that the kernel's values do not allow."""
        terms = terms_of(self.options.kernel)
        return not (terms.bounded and terms.vectorised)

    def learn(self, x: Floats, y: Floats, weights: Floats) -> Floats:
        """Learn all the samples, and return the prediction made before each."""
        predictions = np.empty((len(x), self.n_outputs))
        targets, done = y.reshape(predictions.shape), 0
        while done < len(x):
            done += self._ridge.learn(x[done:], targets[done:], weights[done:], predictions[done:])
        return predictions.reshape(y.shape)

    def learn_some(self, x: Floats, y: Floats, pool: Pool) -> int:
        was_limited = self.is_limited_by_rounding
        rows = y.reshape(len(y), -1)
        done = self._ridge.learn(x, rows, np.ones(len(y)), np.empty(rows.shape))
        self.warn_of_rounding(was_limited, stacklevel=1)
        return done

    @property
    def is_limited_by_rounding(self) -> bool:
        """Whether some sample's noise variance, alpha / weight, was too small for float64."""
        return self._ridge.n_unresolved > 0

    def warn_of_rounding(self, was_limited: bool, stacklevel: int) -> None:
        """Warn if `is_limited_by_rounding` has just become true."""
        if self.is_limited_by_rounding and not was_limited:
            warnings.warn(
                "alpha / sample_weight is below 2e-13 K(x, x), which is all that float64 resolves, "
                "so the fit is only as close to the data as that value allows. Raise alpha",
                AccuracyWarning,
                stacklevel=stacklevel + 1,
            )

    def posterior(self, x: Floats, with_variances: bool) -> tuple[Floats, Floats]:
        """The means, of shape (n, k), and the variances, which are 0 unless asked for."""
        means, variances, done = np.empty((len(x), self.n_outputs)), np.zeros(len(x)), 0
        while done < len(x):
            wanted = variances[done:] if with_variances else None
            done += self._ridge.predict(x[done:], means[done:], wanted)
        return means, variances

    def predict(self, x: Floats, pool: Pool) -> Floats:
        values = np.empty((len(x), self.n_outputs))
        for start in range(0, len(x), _POINTS_AT_ONCE):
            pool.check_running()
            part = slice(start, start + _POINTS_AT_ONCE)
            values[part] = self.posterior(x[part], False)[0]
        return values.reshape(len(x), *self.output_shape)

    def values_on(self, grid: Grid, pool: Pool) -> Floats:
        return self.predict(grid.points, pool)

    def value_cost(self) -> float:
        return 10.0 + 2 * self.n_centres

    def get_state(self) -> dict[str, Any]:
        shapes = {"dim": self.dim, "output_shape": list(self.output_shape)}
        names = self.output_names and list(self.output_names)
        own = {"n_monomials": self.n_monomials, "output_names": names}
        return shapes | own | self._ridge.get_state()

    def widened(self, dim: int) -> Self:
        """A copy with more inputs, which were 0 in all the samples so far."""
        state, old = self.get_state(), self.n_monomials
        new = old and count_monomials(terms_of(self.options.kernel), dim)
        # The new monomials were 0 too, so their weights still have the prior.
        means = state["scaled_means"]
        size = means.shape[1] + new - old
        require_memory(24 * size**2, f"Holding {new:,} monomials", "Use fewer features")
        kept, factor = np.r_[:old, new:size], np.eye(size)
        rows, columns = np.tril_indices(len(kept))
        factor[kept[rows], kept[columns]] = state["precision_factor"]
        state |= {
            "dim": dim,
            "n_monomials": new,
            "centres": np.pad(state["centres"], [(0, 0), (0, dim - self.dim)]),
            "precision_factor": factor[np.tril_indices(size)],
            "scaled_means": np.insert(means, [old] * (new - old), 0, axis=1),
        }
        return self.from_state(self.options, state)

    @classmethod
    def from_state(cls, options: RLSOptions, state: dict[str, Any]) -> Self:
        dim, shape = count("dim", state["dim"], 1, 10**7), state["output_shape"]
        require(options.dim in (None, dim), "the dimension of the kernel")
        require(isinstance(shape, list) and len(shape) <= 1, "a shape for the outputs")
        output_shape = tuple(count("the number of outputs", each, 1, 10**6) for each in shape)
        n = count("n_monomials", state["n_monomials"])
        require(n in (0, count_monomials(terms_of(options.kernel), dim)), "the kernel's monomials")
        require_sound_ridge(state, options.budget, dim, math.prod(output_shape), n)
        model = cls(options, dim, output_shape, n)
        model.output_names = stored_names(state["output_names"], model.n_outputs)
        model._ridge.set_state(state)
        return model


def require_sound_ridge(
    state: dict[str, Any], budget: int | None, dim: int, n_outputs: int, n_linear: int = 0
) -> None:
    """Check the saved state of a `SparseKernelRLS`, since compiled code trusts every size."""
    for name in ("n_seen", "n_removed"):
        require(type(state[name]) is int, f"{name} to be a whole number")
        count(name, state[name])
    for name in ("least_importance", "total_novelty", "credit"):
        real(name, state[name], 0)
    require_array(state["centres"], "centres", (None, dim))
    n = len(state["centres"])
    require(n <= (budget or n), "no more centres than the budget")
    require(np.abs(state["centres"]).max(initial=0) <= LARGEST, "centres of an allowed size")
    require_array(state["scaled_means"], "scaled_means", (n_outputs, n_linear + n))
    for name in ("diagonals", "inverse_diagonal"):
        require_array(state[name], name, (n,))
        require((state[name] > 0).all(), f"{name} to be positive")
    for name, size in (("gram_factor", n), ("precision_factor", n_linear + n)):
        require_triangle(state[name], name, size)
    for name in ("gram_factor", "precision_factor", "scaled_means"):
        require(np.abs(state[name]).max(initial=0) < 1e200, f"{name} that cannot overflow")


def require_triangle(entries: Any, name: str, size: int) -> None:
    """Check a saved invertible lower triangle, which is packed row by row."""
    require_array(entries, name, (size * (size + 1) // 2,))
    require(entries[np.cumsum(np.arange(1, size + 1)) - 1].all(), f"{name} to be invertible")
