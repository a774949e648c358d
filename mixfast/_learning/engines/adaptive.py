"""The adaptive engine: any kernel, on the direct sum until an index of its terms would be faster.

src/mixfast/_core/learning/adaptive.pyx has the store, and indexes/review.py the rule.
"""

import functools
import math
from typing import Any

import numpy as np

from mixfast._core.learning.adaptive import AdaptiveStore
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines.base import (
    NO_BUDGET,
    PendingWarning,
    Workload,
    kernel_error_warning,
    pair_cost,
    require_no_overflow,
    require_terms,
)
from mixfast._learning.engines.direct import Direct
from mixfast._learning.engines.indexes.base import Index, Request
from mixfast._learning.engines.indexes.box import BoxBasis
from mixfast._learning.engines.indexes.multipole import Multipole
from mixfast._learning.engines.indexes.review import FIRST_REVIEW, SET_UP_SHARE, Reviewer
from mixfast._learning.schedules import Schedule
from mixfast._lib.checks import Floats, count, real
from mixfast._lib.limits import require_memory
from mixfast._lib.threads import Pool
from mixfast._storage.archive import require, require_array

# The inputs from which an index is foreseen, and the share of the direct time that this may take.
_SAMPLE, _FORESIGHT = 8192, 1 / 16
# Nominal seconds of direct sums from which a simulation's time is estimated by its index.
_WORTH_FORESEEING = 3600
# In one or two dimensions, a store with so many terms has an index if it can have any.
_SURELY_INDEXED = 90_000
# A shorter call leaves all checks of a table to its store.
_FEWEST_SCREENED = 256


class Adaptive(Direct):
    """Terms in an `AdaptiveStore`. A fixed function gets no index, unless it is a learner's f_1."""

    name = "adaptive"

    def obstacle(self) -> str:
        return NO_BUDGET if self.budget else ""

    @functools.cached_property
    def _reviewer(self) -> Reviewer:
        return Reviewer(self.space, self.tol)

    def _new_store(self, scaling: Scaling) -> Any:
        new_direct = Direct(self.space, self.tol)._new_store
        return AdaptiveStore(scaling, new_direct, self._reviewer, FIRST_REVIEW)

    def keeps_terms(self) -> bool:
        return not (self.store.plan and self.store.plan.takes_steps)

    def _rough_n_terms(self) -> float:
        return math.inf if self.store.plan else self.store.n_terms

    def start_from_terms(self, centres: Floats, coefficients: Floats, pool: Pool) -> None:
        self.add_terms(centres, coefficients)
        # The norm takes as long as a direct run of twice as many steps.
        if (cost := len(centres) ** 2 * pair_cost(self.space)) > FIRST_REVIEW:
            store, reviewer = self.store, self._reviewer
            reviewer.attempt(
                store, lambda: reviewer.fit(store, store.table(), cost / 2, pool), pool
            )
        if not self.store.plan:
            self._require_time_for_norm(len(centres))
        self.store.norm.start_at(self._norm_of_terms(pool))

    def predict(self, x: Floats, pool: Pool) -> Floats:
        if self.store.log is None:
            return super().predict(x, pool)
        values = self._in_tasks(self.store.predict_served, x, pool)
        refused = np.isnan(values if self.n_outputs == 1 else values[:, 0])
        if self.store.plan.unproven_error and self.store.index.is_in_doubt:
            refused[:] = True
        if refused.any():
            exact = Direct(self.space, n_outputs=self.n_outputs)
            exact.add_terms(*self.terms(), pool)
            exact.require_time_to_predict(refused.sum())
            values[refused] = exact.predict(x[refused], pool)
        return values

    def prepare_for(self, work: Workload, steps: Schedule, pool: Pool) -> None:
        store, plan, pair = self.store, self.store.plan, pair_cost(self.space)
        if plan and plan.takes_steps:
            if work.inputs is not None and work.n >= _FEWEST_SCREENED:
                plan.require_right_for(work.inputs)
        elif plan or work.n * (store.n_terms + work.n) * pair > 8 * FIRST_REVIEW:
            cost = plan.step_cost if plan else self.terms_kept(work, steps).mean() * pair
            reviewer = self._reviewer
            reviewer.attempt(store, lambda: reviewer.tabulate(store, work, cost, pool), pool)

    def stays_quadratic(self, work: Workload, steps: Schedule) -> bool:
        if self.store.plan:
            return self.store.step_cost() > self.store.cost_without_index / 2 > 1e4
        if not super().stays_quadratic(work, steps):
            return False
        if self.space.dim > 2 and self._is_indexed_later(work, steps):
            return False
        is_overdue = self.space.dim <= 2 and self.store.n_terms > _SURELY_INDEXED
        return is_overdue or self._foreseen_index(work, steps) is None

    def require_feasible(self, work: Workload, steps: Schedule) -> None:
        try:
            return super().require_feasible(work, steps)
        except (ValueError, MemoryError):
            if not (plan := self.store.plan or self._foreseen_index(work, steps)):
                raise
        if not plan.takes_steps:
            each = 20 * (self.space.dim + self._n_functions) + plan.bytes_per_term
            n_terms = min(self.store.n_terms + work.n, 4 * self.terms_kept(work, steps)[-1] + 1e6)
            require_memory(
                work.at_once * n_terms * each, str(work), "Use fewer samples or a budget"
            )
        return None

    def step_cost_in(self, work: Workload, steps: Schedule) -> float:
        is_long = self._seconds(work, self.terms_kept(work, steps)) > _WORTH_FORESEEING
        plan = is_long and not self.store.plan and self._foreseen_index(work, steps)
        return plan.step_cost if plan else self.steady_step_cost()

    def _likely_centres(self, work: Workload) -> Floats:
        space = self.space
        known = self.store.table()[:, : space.dim]
        if work.inputs is not None:
            known = np.vstack([known, work.inputs[:: math.ceil(len(work.inputs) / _SAMPLE)]])
        elif work.typical_inputs:
            known = work.typical_inputs(_SAMPLE)
        elif len(known) < _SAMPLE:
            # With nothing known, the inputs are taken to span only a few length scales.
            side = 3 * space.terms.shortest_length
            low = np.maximum(space.low, np.minimum(0, space.high - side))
            high = np.minimum(low + side, space.high)
            known = np.random.default_rng(0).uniform(low, high, (_SAMPLE, space.dim))
        return known[:: math.ceil(len(known) / _SAMPLE)].copy()

    def _is_indexed_later(self, work: Workload, steps: Schedule) -> bool:
        """Whether ten times the steps would get one of the indexes that are quick to foresee."""
        longer = work.tenfold()
        step_cost = self.terms_kept(longer, steps)[-1] * pair_cost(self.space)
        most_set_up = SET_UP_SHARE * (longer.n_seen + longer.n) * step_cost / 2
        centres = self._likely_centres(work)
        request = Request(self.space, self.tol, centres, most_set_up, step_cost / 4, Pool(1))
        plan = BoxBasis.fitted(request) or Multipole.fitted(request)
        # One that is long overdue has been tried, and has failed.
        return plan is not None and self.store.cost_without_index < 8 * plan.step_cost

    def _foreseen_index(self, work: Workload, steps: Schedule) -> Index | None:
        """The index that the work is likely to get, judged by what is known of its inputs."""
        space, terms = self.space, self.terms_kept(work, steps)
        centres = self._likely_centres(work)
        step_cost = terms[-1] * pair_cost(space)
        most_set_up = _FORESIGHT * (work.n_seen + work.n) * step_cost / 2
        request = Request(space, self.tol, centres, most_set_up, step_cost / 4, Pool(1))
        return self._reviewer.foreseen(self.store, request)

    def pending_warning(self, steps: Schedule) -> PendingWarning:
        # An index's error is far below its bound, but for a few pairs of points.
        # It is relative to K(x, x) at the inputs, which seldom passes 2 / gamma in a stable run.
        error = min(self.space.c_k_squared, 2 / steps.gamma(1)) * self.tol / 20
        return kernel_error_warning(error, self.tol, steps, self.name)

    def _check_arrays(self, state: dict[str, Any]) -> None:
        super()._check_arrays(state)
        real("spent", state["spent"], 0)
        real("due", state["due"], 0, open_low=True)
        if (saved := state["index"]) is None:
            return
        plan = self._reviewer.saved_index(saved)
        plan.check_state(saved["store"], self._n_functions)
        n_recent = 0 if plan.takes_steps else plan.period
        require(len(state["terms"]) <= n_recent and state["new_inputs"] is None, "few recent terms")
        if not plan.takes_steps:
            self._check_log(saved)
            require_array(saved["served"], "served", (len(state["terms"]),), np.int64)
            centres = np.vstack(
                [saved["centres"], state["terms"][saved["served"] != 0, : self.space.dim]]
            )
            inside = plan.is_inside(centres)
            require(inside is None or inside.all(), "terms inside the index's box")

    def _check_log(self, saved: dict[str, Any]) -> None:
        space, events = self.space, saved["events"]
        require_array(saved["centres"], "centres", (None, space.dim))
        require_array(saved["amounts"], "amounts", (len(saved["centres"]), self._n_functions))
        for terms in (np.hstack([saved["centres"], saved["amounts"]]), saved["refused"]):
            require_terms(terms, "terms", space, self._n_functions)
        require_array(events, "events", (None, 3))
        require_no_overflow(events)
        counts = np.append(0, events[:, 0])
        is_orderly = (np.diff(counts) >= 0).all() and not (counts % 1).any()
        require(is_orderly and counts[-1] == len(saved["centres"]), "events in order")
        count("longest_log", saved["longest_log"], 2**14)
