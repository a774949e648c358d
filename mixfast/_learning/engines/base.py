"""The interface of an engine, and what engines share.

An engine is the Python half of a store in src/mixfast/_core/learning. `Engine` wraps any
`FunctionStore`, `TermEngine` a `TermStore`, and `NodeEngine` a `NodeStore`.
"""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from mixfast._core.dense import dot
from mixfast._core.learning.direct import DirectStore
from mixfast._core.learning.kernel import CompiledKernel
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.store import FunctionStore
from mixfast._learning.engines.norms import norm_of_expansion, unit_of
from mixfast._learning.engines.structured_sums import KernelProduct, LineSum, product_by_axes
from mixfast._learning.schedules import Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, real
from mixfast._lib.limits import require_memory
from mixfast._lib.threads import Pool
from mixfast._numerics.quadrature import Grid
from mixfast._storage.archive import require, require_array

# Nanoseconds of work in one task: long enough to repay a thread, short enough for Ctrl-C.
_SHORTEST_TASK = 1e6
_LONGEST_TASK = 3e7
# A warning is due when the deviation may pass both this many times `tol` and this share of max|y|.
NOTABLE_TOLS, NOTABLE_DEVIATION = 100, 1e-6
# A compaction drops what is below this share of the largest number. That number may be an
# outlier's, so it counts as 1 at most.
NEGLIGIBLE = 1e-40
# The `obstacle` of every engine but one, given a budget.
NO_BUDGET = "a budget applies only to the direct engine"


class Evaluable(Protocol):
    """A learnt function, as far as measuring its error needs it."""

    def predict(self, x: Floats, pool: Pool) -> Floats: ...

    def values_on(self, grid: Grid, pool: Pool) -> Floats: ...

    def value_cost(self) -> float:
        """Nominal nanoseconds to predict at one point."""


class Workload(NamedTuple):
    """Work to be costed: `n_runs` runs of `n` more samples each, after `n_seen`."""

    n: int
    n_seen: int = 0
    n_runs: int = 1
    # The runs that share this machine's memory, and the most distinct inputs in one.
    at_once: int = 1
    distinct: float = math.inf
    # The inputs if they are known, or else perhaps a function that gives about n typical ones.
    inputs: Floats | None = None
    typical_inputs: Callable[[int], Floats] | None = None
    is_weighted: bool = False

    def tenfold(self) -> "Workload":
        """The work that ends after ten times as many steps."""
        return self._replace(n=9 * self.n_seen + 10 * self.n)

    def __str__(self) -> str:
        times = f" {self.n_runs:,} times" if self.n_runs > 1 else ""
        return f"Learning {self.n:,} samples{times}"


class PendingWarning(NamedTuple):
    """A warning that is due once the learner has seen `n_seen` samples."""

    n_seen: float = math.inf
    message: str = ""


@dataclasses.dataclass(eq=False)
class Expansion:
    """A fixed sum of coefficient * K(point, .) over a grid, to measure distances from."""

    grid: Grid
    coefficients: Floats
    values: Floats
    # Its weights on each basis that has asked: a resumed run may have an older one.
    coordinates: list[tuple[Any, Floats]] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def in_units(self) -> tuple[float, Floats, float]:
        """A unit for the values; and the coefficients and the squared K-norm, divided by it."""
        coefficients = self.coefficients / (unit := unit_of(self.values))
        return unit, coefficients, dot(coefficients, self.values)


@dataclasses.dataclass(eq=False)
class Engine(ABC):
    """One way to hold a function of a space. It wraps a compiled store, made at its first use.

    A subclass defines the abstract methods, and may override the others for speed or accuracy. The
    defaults of the fields suit an engine that only holds a fixed function.
    """

    # What `method` calls it.
    name: ClassVar[str]
    # Whether a value costs more the more terms there are. Such work is shared among threads.
    quadratic: ClassVar[bool] = False
    # Whether it holds the iterate to the default `tol` or better, whatever `tol` is.
    exact: ClassVar[bool] = False

    space: Space
    tol: float = 1e-15
    budget: int | None = None
    average: bool = False
    # With several, values have a column for each, and coefficients a row.
    n_outputs: int = 1

    @abstractmethod
    def obstacle(self) -> str:
        """The reason why it cannot serve this space with these options, or else ""."""

    @abstractmethod
    def _new_store(self, scaling: Scaling) -> FunctionStore:
        """A store whose functions are all 0."""

    @abstractmethod
    def _check_arrays(self, state: dict[str, Any]) -> None:
        """Check what the store adds to a saved state. Compiled code trusts every size and index."""

    @abstractmethod
    def norm(self, pool: Pool) -> float:
        """The K-norm of the function that predicts. The squares of its outputs' add up."""

    @abstractmethod
    def terms(self, within: Space | None = None) -> tuple[Floats, Floats]:
        """The function that predicts, as centres and coefficients.

        Centres that have to be made up lie `within` that space's box, if they can.
        """

    @functools.cached_property
    def scaling(self) -> Scaling:
        """The factors that the store starts with. The parts of a sum share them."""
        return Scaling(self.average, self.n_outputs)

    @functools.cached_property
    def store(self) -> Any:
        return self._new_store(self.scaling)

    @property
    def parts(self) -> tuple["Engine", ...]:
        """The engines whose functions add up to this one's, with the most general last."""
        return (self,)

    @property
    def is_fused(self) -> bool:
        """Whether the store takes every block in a fused loop, and is far slower otherwise."""
        return False

    def feature_weights(self) -> tuple[Callable[[Floats], Floats], Floats] | None:
        """A finite feature map and the predicting function's weights on it, if it is held so."""
        return None

    def keeps_terms(self) -> bool:
        """Whether `terms` are the learnt ones. Fitted ones cancel each other to many digits."""
        return False

    def empty_copy(self) -> Self:
        """An engine like this one that holds 0."""
        return dataclasses.replace(self)

    def require_feasible(self, work: Workload, steps: Schedule) -> None:  # noqa: B027
        """Refuse work that cannot finish."""

    def stays_quadratic(self, work: Workload, steps: Schedule) -> bool:
        """Whether the time for this work will grow with the square of its terms."""
        return self.quadratic

    def prepare_for(self, work: Workload, steps: Schedule, pool: Pool) -> None:  # noqa: B027
        """Set up at once what the work would come to need."""

    def steady_step_cost(self) -> float:
        """Nominal nanoseconds for a step of a long run, if its work does not grow."""
        return self.store.step_cost()

    def step_cost_in(self, work: Workload, steps: Schedule) -> float:
        """`steady_step_cost`, with whatever the work is likely to set up."""
        return self.steady_step_cost()

    def terms_at_hand_over(self) -> int:
        """The number of terms up to which the direct engine is faster than this one."""
        return 0

    def pending_warning(self, steps: Schedule) -> PendingWarning:
        """The warning, if any, that the engine's approximation will need as the run goes on."""
        return PendingWarning()

    def diagonal_for_guard(self) -> CompiledKernel | None:
        """What tells a divergence guard K(x, x) at the coming inputs, if anything can."""
        return self.space.compiled_kernel() if self.space.terms.vectorised else None

    def basis_record(self) -> Any:
        """JSON values for the features, which a later release might derive differently."""
        return None

    def restore_basis(self, record: Any) -> None:
        """Check a `basis_record` from a file, and use it."""
        require(not self.obstacle(), "a fitting engine")

    def check_state(self, state: dict[str, Any]) -> None:
        """Refuse a store's state from a file unless it is safe to load."""
        require(2.0**-64 <= abs(real("scale", state["scale"])) < 1e30, "a usable scale")
        for name in ("weight", "weight_error"):
            real(name, state[name], -1e30, 1e30)
        self._check_arrays(state)

    def predict(self, x: Floats, pool: Pool) -> Floats:
        return self._in_tasks(self.store.predict, x, pool)

    def _in_tasks(self, predict: Callable[[Floats, Floats], None], x: Floats, pool: Pool) -> Floats:
        values, cost = np.empty((len(x), self.n_outputs)), self.store.step_cost()
        size = max(1, int(min(max(len(x) * cost / 16, _SHORTEST_TASK), _LONGEST_TASK) / cost))

        def predict_from(start: int) -> None:
            pool.check_running()
            predict(x[start : start + size], values[start : start + size].ravel())

        pool.each(predict_from, range(0, len(x), size))
        return values if self.n_outputs > 1 else values.ravel()

    def value_cost(self) -> float:
        return self.store.step_cost()

    def require_time_to_predict(self, n: int) -> None:  # noqa: B027
        """Refuse to predict at n points if that cannot finish."""

    def add_terms(self, centres: Floats, coefficients: Floats, pool: Pool | None = None) -> None:
        """Add a sum of kernels to f, or with rows of coefficients one to each stored function."""
        self.store.expect(len(centres))
        rows, done = np.atleast_2d(coefficients), 0
        while done < len(centres):
            if pool:
                pool.check_running()
            stop = done + int(np.clip(_LONGEST_TASK / self.store.step_cost(), 1, 4096))
            self.store.add_terms(centres[done:stop], np.ascontiguousarray(rows[:, done:stop]))
            done = stop

    def take_over(self, earlier: DirectStore, pool: Pool | None) -> FunctionStore:
        """Take over the functions of the direct engine's store, in a new store."""
        self.store, table, dim = self._new_store(earlier.scaling), earlier.table(), self.space.dim
        self.add_terms(table[:, :dim].copy(), table[:, dim:].T, pool)
        return self.store

    def start_from_terms(self, centres: Floats, coefficients: Floats, pool: Pool) -> None:
        """Make an empty engine hold f_1."""
        self.add_terms(centres, coefficients)

    def start_as_copy(self, other: "Engine") -> bool:
        """Take another engine's function as f_1 if that needs no terms, and say whether it did."""
        return False

    def values_on(self, grid: Grid, pool: Pool) -> Floats:
        """`predict` at the points of a grid, whose structure an engine may exploit."""
        return self.predict(grid.points, pool)

    def for_expansion(self, grid: Grid, coefficients: Floats) -> Self:
        """A new engine like this one for the sum of coefficient * K(point, .) over the grid."""
        engine = self._for_fixed_function()
        engine.add_terms(grid.points, coefficients)
        return engine

    def distance_from(self, other: Expansion, own_values: Floats, pool: Pool) -> float:
        """The distance in the K-norm, given this function's values on the other's grid."""
        # By the reproducing property, <f, other> is the sum of coefficient * f(point).
        own_norm, (unit, coefficients, square) = self.norm(pool), other.in_units
        rest = square - 2 * dot(coefficients, own_values)
        size = max(own_norm, math.sqrt(abs(rest)) * math.sqrt(unit)) or 1
        return size * math.sqrt(max((own_norm / size) ** 2 + rest / size * (unit / size), 0))

    def product(self, source: Grid, target: Grid) -> KernelProduct:
        """The map from coefficients on one grid to their sum's values on another."""
        n, m, line = len(source.points), len(target.points), self._line_sum
        # A spline's own engine rounds less on evenly spaced centres, and 1 / lam magnifies that.
        if line and not line.is_periodic:
            cost = line.cost(n, m)
            return KernelProduct(lambda c, _: line.values(source.points, c, target), cost)
        cost = n * m * pair_cost(self.space)
        if not self.quadratic:
            cost = (n + m) * self.steady_step_cost()
        if found := product_by_axes(self.space.terms, source, target, cost):
            return found

        def times(coefficients: Floats, pool: Pool) -> Floats:
            held = self.for_expansion(source, coefficients)
            return held.predict(target.points, pool) if line else held.values_on(target, pool)

        return KernelProduct(times, 1e5 + cost)

    @functools.cached_property
    def _line_sum(self) -> LineSum | None:
        return LineSum.of(self.space.terms, self.space.dim)

    def _for_fixed_function(self) -> Self:
        engine = self.empty_copy()
        engine.budget, engine.average, engine.n_outputs = None, False, 1
        return engine

    @property
    def _n_functions(self) -> int:
        return self.n_outputs * (1 + self.average)


class TermEngine(Engine):
    """An engine whose store keeps the terms themselves."""

    def terms(self, within: Space | None = None) -> tuple[Floats, Floats]:
        return self.store.terms()

    def keeps_terms(self) -> bool:
        return True

    def norm(self, pool: Pool) -> float:
        running = self.store.running_norm()
        return self._norm_of_terms(pool) if running is None else running

    def values_on(self, grid: Grid, pool: Pool) -> Floats:
        line, n = self._line_sum, len(grid.points)
        if line and line.cost(self._rough_n_terms(), n) < min(n * self.value_cost(), _LONGEST_TASK):
            centres, coefficients = self.store.terms()
            if self.n_outputs > 1:
                return np.column_stack([line.values(centres, row, grid) for row in coefficients])
            return line.values(centres, coefficients, grid)
        return self.predict(grid.points, pool)

    def _rough_n_terms(self) -> float:
        """About how many terms the store lists, or infinity if it may hold others."""
        return math.inf

    def start_from_terms(self, centres: Floats, coefficients: Floats, pool: Pool) -> None:
        self.add_terms(centres, coefficients)
        self.store.norm.start_at(self._norm_of_terms(pool))

    def check_state(self, state: dict[str, Any]) -> None:
        require_array(state["inner_products"], "inner_products", (3,))
        # A direct store estimates peaks that are unknown.
        if not (state["peaks"] is None and self.quadratic):
            require_array(state["peaks"], "peaks", (2,))
        super().check_state(state)

    def _norm_of_terms(self, pool: Pool) -> float:
        return norm_of_expansion(self.space, *self.terms(), lambda x: self.predict(x, pool))


class NodeEngine(TermEngine):
    """An engine that keeps its terms in a tree, whose memory grows with the distinct inputs."""

    exact = True

    def require_feasible(self, work: Workload, steps: Schedule) -> None:
        growth = min(work.n, work.distinct) * self.store.bytes_per_sample()
        n_bytes = work.at_once * min(self.store.bytes_held() + growth, self._most_bytes())
        require_memory(n_bytes, str(work), "Use fewer samples, or set a budget")

    def _rough_n_terms(self) -> float:
        return 1.5 * self.store.bytes_held() / self.store.bytes_per_sample()

    def _most_bytes(self) -> float:
        """A bound on the memory of one run, however long."""
        return math.inf


def pair_cost(space: Space) -> float:
    """Nominal nanoseconds for one kernel value."""
    terms = space.terms
    return terms.n_factors * (0.55 + 0.08 * space.dim) * (1 if terms.vectorised else 20)


def kernel_error_warning(error: float, tol: float, steps: Schedule, name: str) -> PendingWarning:
    """The warning for an engine that gives K to within `error`, due once that could be notable.

    An error in K acts for as long as the iterate remembers: min(sum of steps, 1 / lam).
    """
    notable = max(NOTABLE_TOLS * tol, NOTABLE_DEVIATION)
    if steps.lam(1e18) * notable >= error:
        return PendingWarning()
    n = np.logspace(0, 18, 181)
    due = n[(steps.sum_of_steps(n) * error > notable) & (steps.lam(n) * notable < error)]
    if len(due) == 0:
        return PendingWarning()
    return PendingWarning(
        due[0],
        f"with lam={steps.lam(due[0]):g} and this many steps, the {name} engine's error "
        f"in the kernel may add up to more than {notable:g} of max|y|. A smaller tol or a "
        "larger lam lessens it; the direct engine is free of it.",
    )


def require_terms(terms: Floats, name: str, space: Space, n_functions: int) -> None:
    """Check a saved table with a row for each term: its centre, and then its coefficients."""
    require_array(terms, name, (None, space.dim + n_functions))
    centres = terms[:, : space.dim]
    require(((centres >= space.low) & (centres <= space.high)).all(), "centres inside the domain")
    require_no_overflow(terms)


def require_weights(state: dict[str, Any], n_functions: int, width: int | None) -> None:
    """Check a saved vector of weights for each function."""
    require_array(state["vectors"], "vectors", (n_functions, width))
    require_no_overflow(state["vectors"])


def require_no_overflow(values: Floats) -> None:
    require(np.abs(values).max(initial=0) < 1e200, "coefficients that cannot overflow")


def require_known_epochs(state: dict[str, Any]) -> None:
    """Check that each saved node and leaf has an epoch, whose rescaling is in "folds"."""
    require_array(state["folds"], "folds", (None, 2))
    require_no_overflow(state["folds"])
    for name, rows in (("leaf_epochs", "leaves"), ("node_epochs", "nodes")):
        require_array(state[name], name, (len(state[rows]),), np.int64)
        require(((state[name] >= 0) & (state[name] < len(state["folds"]))).all(), "known epochs")
