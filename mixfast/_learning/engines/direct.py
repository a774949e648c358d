"""The direct engine: the kernel expansion itself. It serves any kernel, in quadratic time."""

import math
from typing import Any

import numpy as np

from mixfast._core.learning.budget import BudgetStore, CustomBudgetStore
from mixfast._core.learning.custom import CustomStore
from mixfast._core.learning.direct import MOST_CACHED, MOST_WAIT, DirectStore
from mixfast._core.learning.kernel import UserKernel
from mixfast._core.learning.scaling import Scaling
from mixfast._learning.engines.base import TermEngine, Workload, pair_cost, require_terms
from mixfast._learning.schedules import Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, count, real
from mixfast._lib.limits import duration, require_memory, require_time
from mixfast._lib.threads import Pool
from mixfast._storage.archive import require, require_array

# Another engine takes over when a direct step costs this many of its own. Rewriting the terms then
# adds a quarter to the time so far.
HANDOVER_RATIO = 4
# Nominal nanoseconds for a kernel value that is read from the Gram matrix of repeated inputs.
CACHED_PAIR_COST = 0.2
# A run that repeats its inputs or forgets, and so never holds this many terms, is not called slow.
_FEW_TERMS = 10_000


def break_even_terms(space: Space, step_cost: float) -> int:
    """The number of terms at which an engine with this cost for a step should take over."""
    return round(HANDOVER_RATIO * step_cost / pair_cost(space))


class Direct(TermEngine):
    """Terms in a `DirectStore`, or its subclass for a budget or for a user's kernel."""

    name = "direct"
    quadratic = True

    def obstacle(self) -> str:
        return ""

    def _new_store(self, scaling: Scaling) -> DirectStore:
        kernel = self.space.compiled_kernel()
        shared = scaling, math.sqrt(self.space.c_k_squared), self.tol, pair_cost(self.space)
        if isinstance(kernel, UserKernel) and self.budget:
            return CustomBudgetStore(kernel, *shared, self.budget)
        if isinstance(kernel, UserKernel):
            return CustomStore(kernel, *shared)
        if self.budget:
            return BudgetStore(kernel, *shared, self.budget)
        return DirectStore(kernel, *shared)

    def start_from_terms(self, centres: Floats, coefficients: Floats, pool: Pool) -> None:
        self._require_time_for_norm(len(centres))
        super().start_from_terms(centres, coefficients, pool)

    def _require_time_for_norm(self, n_terms: int) -> None:
        pairs = n_terms * min(n_terms, self.budget or n_terms)
        require_time(1e-9 * pairs * pair_cost(self.space), "The norm of initial", "Set a budget")

    def _rough_n_terms(self) -> float:
        return self.store.n_terms

    def require_time_to_predict(self, n: int) -> None:
        seconds = 1e-9 * n * self.value_cost()
        require_time(seconds, f"Predicting at {n:,} points", "Use fewer points")

    def require_feasible(self, work: Workload, steps: Schedule) -> None:
        # A call that is nowhere near the limits should not pay for the estimate.
        terms = np.array([self.store.n_terms + work.n], dtype=float)
        if work.n_runs * work.n * terms[0] > 1e6:
            terms = self.terms_kept(work, steps)
        way_out = "Lower the budget" if self.budget else "Set a budget"
        require_time(self._seconds(work, terms), str(work), way_out)
        n_bytes = work.at_once * terms[-1] * 20 * (self.space.dim + self._n_functions)
        if self._saves_gram:
            n_bytes += work.at_once * 16 * terms[-1] ** 2
        require_memory(n_bytes, str(work), way_out)

    @property
    def _saves_gram(self) -> bool:
        return bool(self.budget) and not self.space.terms.vectorised

    def stays_quadratic(self, work: Workload, steps: Schedule) -> bool:
        return self.terms_kept(work, steps)[-1] >= _FEW_TERMS

    def estimate(self, work: Workload, steps: Schedule) -> str:
        """A sentence on the time for this work, and for ten times the steps."""
        longer = work.tenfold()
        now, later = (duration(self._seconds(w, self.terms_kept(w, steps))) for w in (work, longer))
        until = f"{longer.n_seen + longer.n:,} steps"
        if work.n < work.n_seen:
            return f"Going on to {until} will take about {later} of one core"
        return f"{work} will take about {now} of one core, and going on to {until} {later}"

    def _seconds(self, work: Workload, terms: Floats) -> float:
        """Nominal seconds for the work, given the number of terms over its course."""
        cost = pair_cost(self.space) * (3 if self.budget else 1)
        if not self.budget and work.distinct <= MOST_CACHED:
            cost = CACHED_PAIR_COST
        return 1e-9 * work.n_runs * work.n * terms.sum() / len(terms) * cost

    def terms_kept(self, work: Workload, steps: Schedule) -> Floats:
        """The number of stored terms at evenly spaced times over the work."""
        done = np.linspace(0, work.n, 33)
        terms = self.store.n_terms + done
        if self.budget:
            return np.minimum(terms, self.budget)
        terms, now = np.minimum(terms, self.store.n_terms + work.distinct), work.n_seen + done
        if self.average or steps.lam(1) == 0 or self.tol == 0:
            return terms
        # A term is forgotten once lam times the sum of the later steps has passed `age`.
        lam = steps.lam(now + 1)
        age = math.log(10 / self.tol) + np.log(lam + self.space.c_k_squared) - np.log(lam)
        rate = lam * (steps.sum_of_steps(now + 1) - steps.sum_of_steps(now))
        return np.minimum(terms, 256 + age / np.maximum(rate, 1e-200))

    def _check_arrays(self, state: dict[str, Any]) -> None:
        require_terms(terms := state["terms"], "terms", self.space, self._n_functions)
        for name in ("largest_value", "least_value", "lost", "lost_from_sum"):
            real(name, state[name], 0)
        count("merge_wait", state["merge_wait"], 0, MOST_WAIT)
        if state["new_inputs"] is not None:
            count("new_inputs", state["new_inputs"], 0, len(terms))
            require(not self.budget and len(terms) < 2 * MOST_CACHED, "few terms that repeat")
        if self._saves_gram:
            require_array(state["gram"], "gram", (len(terms), len(terms)))
        if self.budget:
            require(len(terms) <= self.budget, "no more terms than the budget")
            require_array(state["novelties"], "novelties", (len(terms),))
