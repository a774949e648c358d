"""The model of a `KernelLearner`: online regularised gradient descent in an RKHS.

A `DescentModel` joins four parts. The engine (engines/) holds the function, the schedule
(schedules.py) gives gamma_t and lam_t, the compiled `Descent` applies the update rule, and under
absolute step sizes a guard (stability.py) stops a run that diverges.

References
----------
S. Smale and Y. Yao (2006). Online learning algorithms. Foundations of Computational Mathematics
6(2), 145-170.

P. Roy and S. Saminger-Platz (2025). Online learning algorithms in Hilbert spaces with beta- and
phi-mixing sequences.
"""

import functools
import warnings
from typing import Any, Self

import numpy as np

from mixfast._core.arrays import first_row_outside
from mixfast._core.learning.descent import Descent
from mixfast._core.learning.direct import MOST_CACHED
from mixfast._core.learning.repeats import count_distinct
from mixfast._core.learning.schedule import DecayingSchedule
from mixfast._learning.engines.adaptive import Adaptive
from mixfast._learning.engines.base import Engine, Expansion, PendingWarning, Workload
from mixfast._learning.engines.choice import (
    as_direct,
    engine_names,
    why_quadratic,
)
from mixfast._learning.engines.direct import CACHED_PAIR_COST, Direct
from mixfast._learning.engines.rewriting import interpolated
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.features.basis import Basis
from mixfast._learning.model import LearnerModel
from mixfast._learning.options import OPTION_NAMES, DescentOptions
from mixfast._learning.space import Space
from mixfast._learning.stability import guard_for, require_some_stable_step
from mixfast._lib.arrays import require_moderate
from mixfast._lib.checks import LARGEST, Floats, count, real
from mixfast._lib.threads import Pool
from mixfast._lib.warnings import AccuracyWarning, SpeedWarning
from mixfast._storage.archive import require

# After this many steps, a learner that method="auto" has left on the direct engine warns.
LONG_DIRECT_RUN = 50_000


class DescentModel(LearnerModel):
    """The iterate f_t of gradient descent, and all that the next step needs.

    A short run should not pay for a large basis. So a model may start on the direct engine, with
    a `next_engine` that takes the function over once it has many terms.
    """

    options: DescentOptions
    space: Space

    def __init__(
        self, options: DescentOptions, engine: Engine, next_engine: Engine | None = None
    ) -> None:
        self.options, self.space, self.dim = options, engine.space, engine.space.dim
        self._engine, self._next_engine = engine, next_engine
        self.schedule = options.schedule(self.space)
        self._guard = None
        if options.gamma:
            self._guard = guard_for(self.schedule, self.final_engine, options.average)
        self.descent = Descent(
            engine.store,
            DecayingSchedule(*self.schedule),
            self.space.c_k_squared,
            self.space.low,
            self.space.high,
            LARGEST,
            options.average or 1,
            self._guard,
        )
        if next_engine:
            self.descent.set_next_store(next_engine.take_over, next_engine.terms_at_hand_over())

    @classmethod
    def new(cls, options: DescentOptions, dim: int, n_terms: float = 0) -> Self:
        """A model that holds 0, on the engine that suits an f_1 of `n_terms` terms."""
        engine = options.engine(dim)
        if options.method == "auto" and n_terms < engine.terms_at_hand_over():
            return cls(options, as_direct(engine), engine)
        return cls(options, engine)

    @classmethod
    def from_terms(cls, options: DescentOptions, centres: Floats, coefficients: Floats) -> Self:
        """A model whose f_1 is the sum of coefficient * K(centre, .)."""
        model = cls.new(options, centres.shape[1], len(centres))
        model.check_points("initial's centres", centres)
        with Pool(options.n_threads) as pool:
            model.engine.start_from_terms(centres, coefficients, pool)
        model._tell_guard_first_norm()
        return model

    @classmethod
    def from_function_of(cls, options: DescentOptions, source: "DescentModel") -> Self:
        """A model whose f_1 is the function that `source` predicts with."""
        if options.dim not in (None, source.dim):
            raise ValueError(
                f"initial has inputs of dimension {source.dim}, "
                f"but this learner's have dimension {options.dim}"
            )
        engine = options.engine(source.dim)
        if engine.start_as_copy(source.engine):
            model = cls(options, engine)
            model._tell_guard_first_norm()
            return model
        centres, coefficients = source.engine.terms(engine.space)
        if not options.budget or len(centres) <= options.budget or source.engine.keeps_terms():
            return cls.from_terms(options, centres, coefficients)
        # Fitted terms cancel each other, so the budget must not drop them one by one.
        centres, coefficients, missed = interpolated(source.engine, centres, options.budget)
        state = cls.from_terms(options, centres, coefficients).get_state()
        for name in ("lost", "lost_from_sum"):
            state["engine"][name] += missed
        return cls.from_state(options, state)

    @classmethod
    def from_state(cls, options: DescentOptions, state: dict[str, Any]) -> Self:
        dim, method = count("dim", state["dim"], 1, 10**7), state["method"]
        require(options.dim in (None, dim), "the dimension of the kernel and the domain")
        require(method in engine_names() and options.method in ("auto", method), "a fitting engine")
        engine = options.stored_engine(dim, method, state["basis"])
        require(type(state["engine"]["n_seen"]) is int, "n_seen to be a whole number")
        count("n_seen", state["engine"]["n_seen"])
        if options.gamma:
            for name in ("largest_y", "first_norm"):
                real(name, state["engine"][name], 0)
            for each in state["engine"]["excursion"]:
                real("excursion", each, 0)
        engine.check_state(state["engine"])
        selected = options.engine(dim) if state.get("provisional") else None
        require(not selected or method == Direct.name, "a fitting engine")
        model = cls(options, engine, None if isinstance(selected, Direct) else selected)
        model.descent.set_state(state["engine"])
        if model.n_seen >= model.pending_warning.n_seen:
            model.pending_warning = PendingWarning()
        return model

    def get_state(self) -> dict[str, Any]:
        # The basis is stored, not derived again, so that a later release continues the same run.
        # A "provisional" engine is one that a next engine is to take over from.
        return {
            "dim": self.dim,
            "method": self.engine.name,
            "basis": self.engine.basis_record(),
            "engine": self.descent.get_state(),
        } | ({"provisional": True} if self._next_engine else {})

    def copy(self) -> Self:
        # Reading `engine` clears a next engine that has taken over, so it comes first.
        engine = self.engine.empty_copy()
        next_engine = self._next_engine and self._next_engine.empty_copy()
        model = type(self)(self.options, engine, next_engine)
        model.descent.set_state(self.descent.get_state())
        model.pending_warning = self.pending_warning
        return model

    def with_steps_of(self, options: DescentOptions) -> Self:
        """Like this model, which holds 0, but with other steps. It may share this one's store."""
        engine, next_engine = self._engine, self._next_engine and self._next_engine.empty_copy()
        # `prepare_for` may give such a store an index, depending on the steps.
        if isinstance(engine.parts[-1], Adaptive):
            engine = engine.empty_copy()
        return type(self)(options.with_domain_of(self.options), engine, next_engine)

    @property
    def engine(self) -> Engine:
        """The engine that holds the function at present."""
        # The compiled loop changes stores by itself.
        if self._next_engine and self.descent.store is not self._engine.store:
            self._engine, self._next_engine = self._next_engine, None
        return self._engine

    @property
    def final_engine(self) -> Engine:
        """The engine that a long run ends on."""
        return self._next_engine or self._engine

    @property
    def n_seen(self) -> int:
        return self.descent.n_seen

    @property
    def method(self) -> str:
        return self.final_engine.name

    @property
    def function(self) -> Engine:
        return self.engine

    def fingerprint(self, x: Floats) -> dict[str, Any]:
        with Pool(1) as pool:
            values = self.engine.predict(x, pool)
        # The domain and the method are compared by what they have been resolved to.
        given = [name for name in OPTION_NAMES if name not in ("domain", "method")]
        return {name: getattr(self.options, name) for name in given} | {
            "c_k_squared": np.array([self.space.c_k_squared]),
            "domain": np.array([self.space.low, self.space.high]),
            "initial_function": values,
        }

    def workload(self, x: Floats) -> Workload:
        """The work of learning at these inputs."""
        work = Workload(len(x), self.n_seen, inputs=x)
        # Only the direct engine gains from repeats, and a faster one would notice the count.
        if len(x) > MOST_CACHED and self.final_engine.quadratic:
            return work._replace(distinct=count_distinct(x, MOST_CACHED))
        return work

    def require_feasible(self, work: Workload) -> None:
        require_some_stable_step(self.schedule, self.space, work)
        # A short run does not set up a next engine, not even to ask it.
        stays = self._next_engine and work.n < LONG_DIRECT_RUN and not self._changes_engine_in(work)
        engine = self.engine if stays and work.n_runs == 1 else self.final_engine
        engine.require_feasible(work, self.schedule)

    def step_cost(self, work: Workload) -> float:
        engine = self.final_engine if self._changes_engine_in(work) else self.engine
        if isinstance(engine, Direct) and not engine.budget and work.distinct <= MOST_CACHED:
            return 30 + CACHED_PAIR_COST * work.distinct
        return engine.step_cost_in(work, self.schedule)

    def warn_if_due(self, work: Workload, stacklevel: int, prefix: str = "") -> None:
        if work.n_seen + work.n < self.pending_warning.n_seen:
            return
        engine = self.final_engine
        if not (self.pending_warning.message or engine.stays_quadratic(work, self.schedule)):
            # The speed is judged again later, unless a warning of inaccuracy comes first.
            inaccuracy = engine.pending_warning(self.schedule)
            if work.n_seen + work.n < inaccuracy.n_seen:
                # Work on few inputs cannot turn slow, and counting them again would take time.
                settled = work.n_seen + work.n if work.distinct <= MOST_CACHED else 0
                again = PendingWarning(max(2 * work.n_seen, LONG_DIRECT_RUN, settled))
                self.pending_warning = min(again, inaccuracy)
                return
            self.pending_warning = inaccuracy
        message, self.pending_warning = self.pending_warning.message, PendingWarning()
        category = AccuracyWarning if message else SpeedWarning
        warnings.warn(
            prefix + (message or self._why_slow(work)), category, stacklevel=stacklevel + 1
        )

    def prepare_for(self, work: Workload, pool: Pool) -> None:
        if self._changes_engine_in(work):
            self.descent.hand_over(pool)
        self.engine.prepare_for(work, self.schedule, pool)

    def expect(self, n: int) -> None:
        self.engine.store.expect(n)

    @property
    def uses_threads(self) -> bool:
        return self.final_engine.quadratic

    def check_points(self, name: str, x: Floats) -> None:
        low, high = self.space.low, self.space.high
        row = first_row_outside(x, low, high)
        if row < 0:
            return
        require_moderate(name, x[: row + 1])
        axis = int(np.argmax((x[row] < low) | (x[row] > high)))
        column = f" in column {axis}" if len(low) > 1 else ""
        raise ValueError(
            f"row {row} of {name} holds {x[row, axis]}{column}, outside the domain "
            f"[{low[axis]}, {high[axis]}]; widen the domain or clip the inputs"
        )

    def learn(self, x: Floats, y: Floats, pool: Pool) -> Floats:
        """Learn all the samples, and return the prediction made before each."""
        predictions, done = np.empty(len(y)), 0
        self.prepare_for(Workload(len(y), self.n_seen, inputs=x), pool)
        while done < len(y):
            pool.check_running()
            if done and self.n_seen >= self.pending_warning.n_seen:
                self.warn_if_due(self.workload(x[done:]), stacklevel=4)
            done += self.descent.learn(x[done:], y[done:], predictions[done:], pool)
        return predictions

    def learn_some(self, x: Floats, y: Floats, pool: Pool) -> int:
        return self.descent.learn(x, y, np.empty(len(y)), pool)

    @property
    def fixed_lam(self) -> float:
        return self.schedule.lam.fixed

    def distance_from(self, other: Expansion, own_values: Floats, pool: Pool) -> float:
        return self.engine.distance_from(other, own_values, pool)

    @property
    def basis(self) -> Basis | None:
        return engine.basis if isinstance(engine := self.engine, Spectral) else None

    def coordinates(self) -> Floats:
        return self.engine.store.coordinates()

    def features(self, x: Floats) -> Floats:
        return self.engine.store.features(x)

    def _changes_engine_in(self, work: Workload) -> bool:
        """Whether the work leaves so many terms that the next engine takes over."""
        engine, next_engine = self.engine, self._next_engine
        if not (next_engine and isinstance(engine, Direct)):
            return False
        most = next_engine.terms_at_hand_over()
        could = engine.store.n_terms + work.n >= most
        # As `terms_held` of the direct store counts repeats.
        work = work._replace(distinct=4 * work.distinct + MOST_CACHED)
        return could and engine.terms_kept(work, self.schedule)[-1] >= most

    def _tell_guard_first_norm(self) -> None:
        """Keep the guard from taking a large f_1 for a sign of divergence."""
        if self._guard:
            with Pool(self.options.n_threads) as pool:
                self._guard.first_norm = self.engine.norm(pool)

    @functools.cached_property
    def pending_warning(self) -> PendingWarning:
        engine = self.final_engine
        if self.options.method == "auto" and engine.quadratic and not engine.budget:
            # The message is left empty, because it depends on the work that makes it due.
            return PendingWarning(LONG_DIRECT_RUN)
        return engine.pending_warning(self.schedule)

    def _why_slow(self, work: Workload) -> str:
        engine = self.final_engine.parts[-1]
        assert isinstance(engine, Direct)
        return (
            "this long run sums its terms directly, so its time grows with the square of the "
            f"steps. {engine.estimate(work, self.schedule)}. {why_quadratic(engine)}; or pass "
            "method='direct' to silence this."
        )
