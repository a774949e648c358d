"""The model of a `KernelLearner` or a `KernelTD`: online regularised gradient descent in an RKHS.

A `DescentModel` joins five parts. The engine (engines/) holds the function, the schedule
(schedules.py) gives gamma_t and lam_t, the compiled `Descent` applies the update rule with a loss
(losses.py), and a guard (stability.py) stops a run that diverges.

References
----------
S. Smale and Y. Yao (2006). Online learning algorithms. Foundations of Computational Mathematics
6(2), 145-170.

P. Roy and S. Saminger-Platz (2025). Online learning algorithms in Hilbert spaces with beta- and
phi-mixing sequences.
"""

import functools
import math
import warnings
from typing import Any, Self

import numpy as np

from mixfast._core.arrays import first_row_outside, joined_columns
from mixfast._core.learning.descent import Descent
from mixfast._core.learning.direct import MOST_CACHED
from mixfast._core.learning.repeats import count_distinct
from mixfast._core.learning.scaling import MOST_OUTPUTS
from mixfast._core.learning.schedule import DecayingSchedule
from mixfast._learning.engines.adaptive import Adaptive
from mixfast._learning.engines.base import (
    Engine,
    Expansion,
    PendingWarning,
    Workload,
)
from mixfast._learning.engines.choice import (
    as_direct,
    engine_names,
    why_quadratic,
)
from mixfast._learning.engines.direct import CACHED_PAIR_COST, Direct
from mixfast._learning.engines.rewriting import interpolated
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.features.basis import Basis
from mixfast._learning.intervals.record import GROWING_SIZE, RunRecord
from mixfast._learning.journal import Call, Journal
from mixfast._learning.losses import (
    FaultyDerivative,
    compiled_loss,
    follows_units_of_y,
    is_users,
    loss_fingerprint,
    require_labels,
)
from mixfast._learning.model import LearnerModel
from mixfast._learning.options import OPTION_NAMES, DescentOptions
from mixfast._learning.rule_state import check_guards, check_open_batch
from mixfast._learning.schedules import Decay
from mixfast._learning.space import Space
from mixfast._learning.stability import (
    growth_guard,
    guard_for,
    require_some_stable_step,
    require_stable_weights,
)
from mixfast._lib.arrays import require_moderate
from mixfast._lib.checks import LARGEST, Floats, count
from mixfast._lib.columns import Names
from mixfast._lib.limits import require_memory
from mixfast._lib.threads import Pool
from mixfast._lib.warnings import AccuracyWarning, SpeedWarning
from mixfast._storage.archive import require, stored_names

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
        self,
        options: DescentOptions,
        engine: Engine,
        next_engine: Engine | None = None,
        output_shape: tuple[int, ...] = (),
    ) -> None:
        self.options, self.space, self.dim = options, engine.space, engine.space.dim
        self.output_shape = output_shape
        self.output_names: Names = None
        self._engine, self._next_engine = engine, next_engine
        self.schedule = options.schedule(self.space)
        # Estimates of cost and error count samples. Temporal differences drop no old terms.
        self._steps = self._dropping = self.schedule.by_samples(options.batch)
        if options.discount is not None:
            self._dropping = self._steps._replace(lam=Decay(0))
        is_plain = options.is_least_mean_squares and engine.n_outputs == 1
        self._guard = None
        self._journal: Journal | None = None
        if options.gamma and is_plain:
            self._guard = guard_for(self.schedule, self.final_engine, options.average)
        self.descent = Descent(
            engine.store,
            DecayingSchedule(*self.schedule),
            compiled_loss(options.loss),
            self.space.c_k_squared,
            self.space.low,
            self.space.high,
            options.first_averaged,
            options.batch,
            options.discount,
            self._guard,
        )
        if options.discount is not None or (not is_plain and self._may_overshoot(1)):
            self._watch_growth(0)
        self.record = (
            RunRecord(options, self.space, engine.n_outputs) if options.intervals else None
        )
        self.descent.recorder = self.record
        self._plan_hand_over()

    @classmethod
    def new(
        cls,
        options: DescentOptions,
        dim: int,
        output_shape: tuple[int, ...] = (),
        n_terms: float = 0,
    ) -> Self:
        """A model that holds 0, on the engine that suits an f_1 of `n_terms` terms."""
        if (n_outputs := math.prod(output_shape)) > MOST_OUTPUTS:
            raise ValueError(
                f"a learner takes at most {MOST_OUTPUTS} outputs, not {n_outputs:,}; share them "
                "among several learners"
            )
        engine = options.engine(dim, n_outputs)
        if options.method == "auto" and n_terms < engine.terms_at_hand_over():
            return cls(options, as_direct(engine), engine, output_shape)
        return cls(options, engine, None, output_shape)

    @classmethod
    def from_terms(cls, options: DescentOptions, centres: Floats, coefficients: Floats) -> Self:
        """A model whose f_1 is the sum of coefficient * K(centre, .). An output has a row."""
        model = cls.new(options, centres.shape[1], coefficients.shape[:-1], len(centres))
        model.check_points("initial's centres", centres)
        with Pool(options.n_threads) as pool:
            model.engine.start_from_terms(centres, coefficients, pool)
        model._tell_guards_first_norm()
        return model

    @classmethod
    def from_function_of(cls, options: DescentOptions, source: "DescentModel") -> Self:
        """A model whose f_1 is the function that `source` predicts with."""
        if options.dim not in (None, source.dim):
            raise ValueError(
                f"initial has inputs of dimension {source.dim}, "
                f"but this learner's have dimension {options.dim}"
            )
        engine = options.engine(source.dim, source.engine.n_outputs)
        if engine.start_as_copy(source.engine):
            model = cls(options, engine, None, source.output_shape)
            model._tell_guards_first_norm()
            return model
        (centres, coefficients), shape = source.engine.terms(engine.space), source.output_shape
        if not options.budget or len(centres) <= options.budget or source.engine.keeps_terms():
            return cls.from_terms(options, centres, coefficients.reshape(*shape, len(centres)))
        # Fitted terms cancel each other, so the budget must not drop them one by one.
        centres, coefficients, missed = interpolated(source.engine, centres, options.budget)
        coefficients = coefficients.reshape(*shape, len(centres))
        state = cls.from_terms(options, centres, coefficients).get_state()
        for name in ("lost", "lost_from_sum"):
            state["engine"][name] += missed
        return cls.from_state(options, state)

    @classmethod
    def from_state(cls, options: DescentOptions, state: dict[str, Any]) -> Self:
        dim, method = count("dim", state["dim"], 1, 10**7), state["method"]
        require(options.dim in (None, dim), "the dimension of the kernel and the domain")
        require(method in engine_names() and options.method in ("auto", method), "a fitting engine")
        shape = tuple(count("outputs", k, 1, MOST_OUTPUTS) for k in state.get("output_shape", ()))
        require(len(shape) <= 1, "one axis of outputs")
        engine = options.stored_engine(dim, math.prod(shape), method, state["basis"])
        require(type(state["engine"]["n_seen"]) is int, "n_seen to be a whole number")
        count("n_seen", state["engine"]["n_seen"])
        engine.check_state(state["engine"])
        selected = options.engine(dim, engine.n_outputs) if state.get("provisional") else None
        require(not selected or method == Direct.name, "a fitting engine")
        model = cls(options, engine, None if isinstance(selected, Direct) else selected, shape)
        check_guards(state["engine"], model._guard is not None)
        check_open_batch(state["engine"], options.batch, engine)
        if model.record:
            model.record.check_state(state["engine"]["record"], state["engine"]["n_seen"], engine)
        model.set_descent_state(state["engine"])
        model.output_names = stored_names(state.get("output_names"), engine.n_outputs)
        if model.n_seen >= model.pending_warning.n_seen:
            model.pending_warning = PendingWarning()
        return model

    def set_descent_state(self, state: dict[str, Any]) -> None:
        """Give the compiled learner a state. Its store must be new, or on a fixed basis."""
        if "usual_size" in state:
            self._watch_growth(0)
        self.descent.set_state({"usual_size": 0} | state)

    def get_state(self) -> dict[str, Any]:
        # The basis is stored, not derived again, so that a later release continues the same run.
        # A "provisional" engine is one that a next engine is to take over from.
        state = {
            "dim": self.dim,
            "method": self.engine.name,
            "basis": self.engine.basis_record(),
            "engine": self.descent.get_state(),
        }
        if self.output_shape:
            names = self.output_names and list(self.output_names)
            state |= {"output_shape": list(self.output_shape), "output_names": names}
        return state | ({"provisional": True} if self._next_engine else {})

    def copy(self) -> Self:
        # Reading `engine` clears a next engine that has taken over, so it comes first.
        engine = self.engine.empty_copy()
        next_engine = self._next_engine and self._next_engine.empty_copy()
        model = type(self)(self.options, engine, next_engine, self.output_shape)
        model.set_descent_state(self.descent.get_state())
        model.pending_warning, model.output_names = self.pending_warning, self.output_names
        return model

    def with_steps_of(self, options: DescentOptions) -> Self:
        """Like this model, which holds 0, but with other steps. It may share this one's store."""
        engine, next_engine = self._engine, self._next_engine and self._next_engine.empty_copy()
        # `prepare_for` may give such a store an index, depending on the steps.
        if isinstance(engine.parts[-1], Adaptive):
            engine = engine.empty_copy()
        options = options.with_domain_of(self.options)
        return type(self)(options, engine, next_engine, self.output_shape)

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
            # These are None for the plain rule, as in a checkpoint that lacks them.
            "loss": loss_fingerprint(self.options.loss, self.engine.n_outputs),
            "batch": self.options.batch if self.options.batch > 1 else None,
            "discount": self.options.discount,
            "intervals": self.options.intervals or None,
            "c_k_squared": np.array([self.space.c_k_squared]),
            "domain": np.array([self.space.low, self.space.high]),
            "initial_function": values,
        }

    def workload(self, x: Floats, is_weighted: bool = False) -> Workload:
        """The work of learning at these inputs."""
        work = Workload(len(x), self.n_seen, inputs=x, is_weighted=is_weighted)
        # Only the direct engine gains from repeats, and a faster one would notice the count.
        if len(x) > MOST_CACHED and self.final_engine.quadratic:
            return work._replace(distinct=count_distinct(x, MOST_CACHED))
        return work

    def require_feasible(self, work: Workload) -> None:
        if self.options.gamma and self.options.is_least_mean_squares and not work.is_weighted:
            require_some_stable_step(self.schedule, self.space, work)
        if (batch := self.options.batch) > 1:
            n_held = min(batch, work.n_seen + work.n) * work.at_once
            n_bytes = 20.0 * n_held * (self.dim + self.engine.n_outputs)
            require_memory(n_bytes, f"A batch of {batch:,} samples", "Lower batch")
        # A short run does not set up a next engine, not even to ask it.
        stays = self._next_engine and work.n < LONG_DIRECT_RUN and not self._changes_engine_in(work)
        engine = self.engine if stays and work.n_runs == 1 else self.final_engine
        if self.record:
            # The snapshots take the memory of several more runs.
            work = work._replace(at_once=work.at_once * (1 + GROWING_SIZE))
        engine.require_feasible(work, self._dropping)

    def step_cost(self, work: Workload) -> float:
        engine = self.final_engine if self._changes_engine_in(work) else self.engine
        if isinstance(engine, Direct) and not engine.budget and work.distinct <= MOST_CACHED:
            return 30 + CACHED_PAIR_COST * work.distinct
        return engine.step_cost_in(work, self._dropping)

    def warn_if_due(self, work: Workload, stacklevel: int, prefix: str = "") -> None:
        if work.n_seen + work.n < self.pending_warning.n_seen:
            return
        engine = self.final_engine
        if not (self.pending_warning.message or engine.stays_quadratic(work, self._dropping)):
            # The speed is judged again later, unless a warning of inaccuracy comes first.
            inaccuracy = engine.pending_warning(self._steps)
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
        self.engine.prepare_for(work, self._dropping, pool)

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

    def check_outputs(self, name: str, y: Floats) -> None:
        rows = y.reshape(len(y), -1)
        if self.options.discount is not None:
            most = np.full(self.engine.n_outputs, LARGEST)
            box = np.append(-most, self.space.low), np.append(most, self.space.high)
            if first_row_outside(rows, *box) < 0:
                return
        outputs, x_next = self.outputs_and_next_states(rows)
        require_labels(self.options.loss, name, outputs)
        if x_next is not None:
            self.check_points(f"the next states of {name}", x_next)

    def outputs_and_next_states(self, y: Floats) -> tuple[Floats, Floats | None]:
        """The two parts of the last axis of a y for `learn_some`, each contiguous."""
        if self.options.discount is None:
            return y, None
        rows, split = y.reshape(-1, y.shape[-1]), y.shape[-1] - self.dim
        outputs = joined_columns([rows[:, :split]]).reshape(*y.shape[:-1], split)
        return outputs, joined_columns([rows[:, split:]]).reshape(*y.shape[:-1], self.dim)

    def learn(
        self,
        x: Floats,
        y: Floats,
        pool: Pool,
        weights: Floats | None = None,
        x_next: Floats | None = None,
    ) -> Floats:
        """Learn all the samples, and return the prediction made before each, in the shape of y.

        If f may diverge or the loss may fail, a call that raises an error is undone.
        """
        call, before = Call(x, y.reshape(len(y), -1), weights, x_next), self.n_seen
        is_heavy = weights is not None and self._may_overshoot(weights.max())
        is_relative = not self.options.gamma and self.options.is_least_mean_squares
        if weights is not None and is_heavy and is_relative:
            require_stable_weights(self.schedule, self.space, before, weights)
        if not (is_heavy or self.descent.growth or is_users(self.options.loss)):
            return self._learn(call, pool).reshape(y.shape)
        journal, self._journal = self._journal, None
        if not journal or journal.n_seen != before:
            journal = Journal(self.get_state(), before)
        try:
            predictions = self._learn_watched(call, pool)
        except Exception as error:
            row = self.n_seen - before
            self._go_back(journal, pool)
            if isinstance(error, FaultyDerivative):
                raise ValueError(f"in the step from row {row}, {error}") from None
            raise
        self._journal = journal if journal.add(call) else None
        return predictions.reshape(y.shape)

    def _learn(self, call: Call, pool: Pool, is_watched: bool = False) -> Floats:
        (x, y, weights, x_next), predictions, done = call, np.empty(call.y.shape), 0
        self.prepare_for(Workload(len(y), self.n_seen, inputs=x), pool)
        while done < len(y):
            pool.check_running()
            if done and self.n_seen >= self.pending_warning.n_seen:
                self.warn_if_due(self.workload(x[done:]), stacklevel=5 + is_watched)
            done += self.descent.learn(x, y, predictions, pool, weights, x_next, done)
        return predictions

    def _learn_watched(self, call: Call, pool: Pool) -> Floats:
        """`_learn`, with a guard if the weights call for one."""
        growth = self.descent.growth
        is_heavy = call.weights is not None and self._may_overshoot(call.weights.max())
        if not self.n_seen if growth else is_heavy:
            # Neither f_1, nor what earlier outputs have made of f, is a sign of divergence.
            values = self.engine.predict(call.x[:256], pool)
            self._watch_growth(max(self._bound_on_f(pool), np.abs(values).max()))
        return self._learn(call, pool, is_watched=True)

    def _go_back(self, journal: Journal, pool: Pool) -> None:
        """Return to the end of the journal. Handles hold the compiled learner, so that stays."""
        earlier = self.from_state(self.options, journal.state)
        self._engine = earlier.engine.empty_copy()
        self._next_engine = earlier._next_engine
        self.descent.use(self._engine.store)
        self._plan_hand_over()
        self.descent.growth = None
        self.set_descent_state(journal.state["engine"])
        for call in journal.calls:
            self._learn_watched(call, pool)

    def finish_step(self, pool: Pool) -> None:
        """Add the rest of a batch whose step was interrupted, so that f can be read."""
        self.descent.finish_step(pool)

    def learn_some(self, x: Floats, y: Floats, pool: Pool) -> int:
        outputs, x_next = self.outputs_and_next_states(y.reshape(len(y), -1))
        return self.descent.learn(x, outputs, np.empty(outputs.shape), pool, None, x_next)

    def _may_overshoot(self, weight: float) -> bool:
        """Whether a coming step with this sample weight could start a divergence."""
        if self.options.loss._is_bounded:
            return False
        gamma, lam = (each(self.n_seen // self.options.batch + 1) for each in self.schedule)
        return gamma * (lam + weight * self.options.loss.curvature * self.space.c_k_squared) > 2

    def _watch_growth(self, usual: float) -> None:
        """Give the compiled learner a `GrowthGuard` if it has none, and the usual size of f."""
        options = self.options
        if not follows_units_of_y(options.loss):
            c_k_squared = 1 if self.space.is_unbounded else self.space.c_k_squared
            step = max(1, self.schedule.gamma.first * c_k_squared)
            usual = max(usual, step / (1 - (options.discount or 0)))
        self.descent.growth = self.descent.growth or growth_guard(options.gamma, options.discount)
        self.descent.growth.start_at(usual)

    def _plan_hand_over(self) -> None:
        if engine := self._next_engine:
            self.descent.set_next_store(engine.take_over, engine.terms_at_hand_over())

    @property
    def fixed_lam(self) -> float:
        return self.options.fixed_lam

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
        return could and engine.terms_kept(work, self._dropping)[-1] >= most

    def _tell_guards_first_norm(self) -> None:
        """Keep the guards from taking a large f_1 for a sign of divergence."""
        with Pool(self.options.n_threads) as pool:
            if self._guard:
                self._guard.first_norm = self.engine.norm(pool)
            if self.descent.growth:
                self._watch_growth(self._bound_on_f(pool))

    def _bound_on_f(self, pool: Pool) -> float:
        """A bound on |f(x)|. If K(x, x) has none, it is for inputs at which that is 1."""
        c_k = 1 if self.space.is_unbounded else math.sqrt(self.space.c_k_squared)
        return c_k * self.engine.norm(pool)

    @functools.cached_property
    def pending_warning(self) -> PendingWarning:
        engine = self.final_engine
        if self.options.method == "auto" and engine.quadratic and not engine.budget:
            # The message is left empty, because it depends on the work that makes it due.
            return PendingWarning(LONG_DIRECT_RUN)
        return engine.pending_warning(self._steps)

    def _why_slow(self, work: Workload) -> str:
        engine = self.final_engine.parts[-1]
        assert isinstance(engine, Direct)
        return (
            "this long run sums its terms directly, so its time grows with the square of the "
            f"steps. {engine.estimate(work, self._dropping)}. {why_quadratic(engine)}; or pass "
            "method='direct' to silence this."
        )
