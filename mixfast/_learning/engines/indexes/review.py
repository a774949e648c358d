"""The list of indexes, and the fixed rule by which the adaptive engine takes one or changes it.

No decision rests on a clock or on later inputs, so none depends on how the samples are cut into
calls. As in the ski rental problem, an index is fitted only once the direct sums have cost several
times as much as that will. The exception is a table, which a long call fits at its start.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._core.learning.adaptive import AdaptiveStore
from mixfast._core.learning.repeats import merged_repeats
from mixfast._core.learning.store import FunctionStore
from mixfast._core.learning.term_log import TermLog
from mixfast._learning.engines.base import NEGLIGIBLE, Workload, pair_cost
from mixfast._learning.engines.indexes.base import Index, Request
from mixfast._learning.engines.indexes.box import BoxBasis
from mixfast._learning.engines.indexes.multipole import Multipole
from mixfast._learning.engines.indexes.nystrom import Nystrom
from mixfast._learning.engines.indexes.tabulated import Tabulated
from mixfast._learning.engines.indexes.undefined import is_defined, is_undefined
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._storage.archive import require

# Fastest first.
INDEXES: list[type[Index]] = [Tabulated, BoxBasis, Nystrom, Multipole]

# Nominal nanoseconds of direct sums before the first review, and the share of those so far that an
# index's set-up may take.
FIRST_REVIEW, SET_UP_SHARE = 2e6, 0.25
# Set aside for the many small calls of a user's function, whose values may be cheaper than nominal.
_CALLS = 1.5e7
# The length at which a log is first examined for terms that it can do without.
LONG_LOG = 2**17
# A log is reviewed whenever it has doubled, from twice this length on.
_SHORTEST_LOG = 2**13
# An index of no more terms than this is not judged slow, since little time is at stake.
_FEW_TERMS = 2**12
# The most kernel values for checking every pair of an index's terms.
_FULL_AUDIT = 1e9
# The `due` of a store whose kernel has misled an index, or allows none.
_NEVER = 1e300


def first_fitted(request: Request) -> Index | None:
    found = next(filter(None, (kind.fitted(request) for kind in INDEXES)), None)
    if isinstance(found, Nystrom):
        # It may be affordable just before a faster basis is, and would then be kept for good.
        faster = request._replace(most_set_up=math.inf, most_step_cost=found.step_cost)
        return BoxBasis.fitted(faster) or found
    return found


@dataclasses.dataclass(frozen=True)
class Reviewer:
    """Decides on the index of an `AdaptiveStore`. A call that fails changes nothing."""

    space: Space
    tol: float
    _tables: list[tuple[float, Tabulated]] = dataclasses.field(default_factory=list)

    def review(self, store: AdaptiveStore, pool: Pool | None) -> None:
        self.attempt(store, lambda: self._review(store, pool or Pool(1)), pool)

    def attempt(
        self, store: AdaptiveStore, action: Callable[[], object], pool: Pool | None
    ) -> None:
        """Run an action that fits an index, or do without one if the kernel allows none."""
        if not is_defined(self.space, action, pool):
            _end_indexes(store)

    def gives_up(
        self, store: AdaptiveStore, failed: Callable[[], object], pool: Pool | None
    ) -> bool:
        """Do without an index, if an action of its own has failed where the kernel is undefined."""
        if is_hopeless := is_undefined(self.space, failed, pool):
            _end_indexes(store)
        return is_hopeless

    def _review(self, store: AdaptiveStore, pool: Pool) -> None:
        plan = store.plan
        if store.spent < store.due:
            latest = store.log.table(store.log.n_terms - _SHORTEST_LOG)[:, : self.space.dim]
            if self._is_slow(plan, store.index, latest, 0, store.n_terms):
                # A tree gains nothing if the kernel stays rough between distant cells.
                store.spent = max(store.spent, store.n_terms**2 * pair_cost(self.space) / 2)
                store.use(None, None, store.table(), None)
                store.due = 4 * store.spent
            # A table may take as long as this index has so far.
            elif not self.tabulate(store, Workload(4 * store.n_terms), plan.step_cost, pool):
                self._shorten_log(store, pool)
        elif plan and store.spent < (price := store.n_terms * plan.step_cost / 2):
            store.due = 1.25 * price
        else:
            if plan:
                self._refit(store, pool)
            else:
                self.fit(store, store.table(), self._set_up_for(store.spent), pool)
            wait = self._stake(store, store.n_terms) if store.plan else store.spent
            store.due = max(store.due, store.spent + wait)

    def fit(self, store: AdaptiveStore, table: Floats, most_set_up: float, pool: Pool) -> bool:
        """Move a table of the terms to a new index, if one would halve a direct step's time."""
        if len(table) == 0 or most_set_up <= 0:
            return False
        step_cost = store.cost_without_index * (len(table) / store.n_terms)
        centres = table[:, : self.space.dim].copy()
        plan = first_fitted(
            Request(self.space, self.tol, centres, most_set_up, step_cost / 2, pool)
        )
        return plan is not None and self._move(store, plan, table, pool)

    def _refit(self, store: AdaptiveStore, pool: Pool) -> None:
        """Replace an index that refuses many inputs, or drop it if direct sums are faster."""
        table = self._compacted(store.table())
        if self.fit(store, table, 2 * self._stake(store, len(table)), pool):
            return
        assert store.refused is not None
        centres = table[:, : self.space.dim]
        if not len(table) or self._is_slow(
            store.plan, store.index, centres, store.refused.n_terms, len(table)
        ):
            store.use(None, None, table, None)

    def _is_slow(self, plan: Index, index: Any, x: Floats, n_refused: int, n_terms: int) -> bool:
        """Whether steps at points like x would be faster with direct sums over so many terms."""
        pair = pair_cost(self.space)
        some = x[:: 1 + len(x) // 64].copy()
        # A refused input costs a term in each step, and a pass over the log.
        cost = plan.step_cost_at(index, some) + n_refused * (2 * pair + 3)
        return n_terms + n_refused > _FEW_TERMS and cost > 0.75 * n_terms * pair

    def _set_up_for(self, direct_time: float) -> float:
        """The most that an index may take to set up, in place of direct sums that take so long."""
        return SET_UP_SHARE * direct_time - _CALLS * (not self.space.terms.vectorised)

    def _stake(self, store: AdaptiveStore, n_terms: int) -> float:
        """The time of the direct sums so far, without those of terms that have decayed."""
        return min(store.spent, max(n_terms**2 * pair_cost(self.space), FIRST_REVIEW))

    def tabulate(self, store: AdaptiveStore, work: Workload, step_cost: float, pool: Pool) -> bool:
        """Move the terms to a table, if the work would repay it, at this cost for a step."""
        most_set_up = self._set_up_for(work.n * step_cost)
        if not Tabulated.may_fit(self.space, store.n_terms, most_set_up):
            return False
        if not (plan := self.table_within(most_set_up, step_cost / 2, pool)):
            return False
        points = (terms := store.table())[:, :1].copy()
        if work.inputs is not None:
            # A fault that is found now leaves the work to another index, and is no error.
            points = np.vstack([points, *plan.telling_inputs(work.inputs)])
        return plan.is_right_at(points, pool) and self._move(store, plan, terms, pool)

    def table_within(self, most_set_up: float, most_cost: float, pool: Pool) -> Tabulated | None:
        """A table that has seen no inputs. One is kept, so that foreseeing it costs nothing."""
        for least_set_up, plan in self._tables:
            if least_set_up <= most_set_up and plan.step_cost <= most_cost:
                return plan
        centres = np.empty((0, self.space.dim))
        found = Tabulated.fitted(
            Request(self.space, self.tol, centres, most_set_up, most_cost, pool)
        )
        self._tables[:] = [(most_set_up, found)] if found else []
        return found

    def foreseen(self, store: AdaptiveStore, request: Request) -> Index | None:
        """The index that the store would get, if any."""
        if store.due >= _NEVER:
            return None
        found: list[Index | None] = []

        def fit() -> None:
            table = self.table_within(request.most_set_up, request.most_step_cost, request.pool)
            found.append(table or first_fitted(request))

        return found[0] if is_defined(self.space, fit, request.pool) else None

    def audit_if_in_doubt(self, store: AdaptiveStore, pool: Pool | None) -> None:
        """Give up an index that has proved wrong between two points, if no step has met that."""
        if not (store.plan.unproven_error and store.index.is_in_doubt):
            return
        if store.n_terms**2 > _FULL_AUDIT or not self._is_exact(store, pool):
            raise ValueError(
                "the kernel function has a feature too narrow for the adaptive engine to have seen "
                "it in time, so this learner may not be exact. Start again with method='direct'"
            )
        _end_indexes(store)

    def saved_index(self, saved: dict[str, Any]) -> Index:
        kinds = {kind.name: kind for kind in INDEXES}
        require(saved["name"] in kinds, "a known index")
        return kinds[saved["name"]].from_record(self.space, self.tol, saved["plan"])

    def _shorten_log(self, store: AdaptiveStore, pool: Pool) -> None:
        """Drop the terms that have decayed and merge repeats, if a sample has many of those."""
        plan, log = store.plan, store.log
        assert plan and log
        if log.n_terms < LONG_LOG or not self._may_shrink(log):
            store.longest_log = 2 * log.n_terms
            return
        table = self._compacted(store.table())
        is_few = len(table) * pair_cost(self.space) < plan.step_cost
        if is_few or not self._move(store, plan, table, pool):
            store.use(None, None, table, None)

    def _may_shrink(self, log: TermLog) -> bool:
        middle = log.n_terms // 2
        sample = np.vstack([log.table(middle - 4096, middle), log.table(log.n_terms - 4096)])
        return len(self._compacted(sample)) < 0.75 * len(sample)

    def _compacted(self, table: Floats) -> Floats:
        sizes = np.abs(table[:, self.space.dim :]).max(axis=1)
        live = table[sizes > NEGLIGIBLE * min(1, sizes.max(initial=0))]
        return merged_repeats(live, self.space.dim)

    def _move(self, store: AdaptiveStore, plan: Index, table: Floats, pool: Pool) -> bool:
        """Put the terms in an index of this plan, unless that proves wrong."""
        centres = table[:, : self.space.dim].copy()
        is_served = np.ones(len(table), bool) if plan.takes_steps else plan.is_inside(centres)
        if is_served is None:
            is_served = _serves(plan.new_store(store.scaling), centres, pool)
        index, log = store.new_index(plan, table[is_served], pool)
        if log and self._is_slow(plan, index, centres, (~is_served).sum(), len(table)):
            return False
        if plan.unproven_error:
            # Only a tree that holds the terms can check itself on them.
            if not (passed := _serves(index, centres, pool))[is_served].all():
                index, log = store.new_index(plan, table[is_served := is_served & passed], pool)
                _serves(index, centres, pool)
            if index.is_in_doubt:
                store.due = _NEVER
                return False
            if self._is_slow(plan, index, centres, (~is_served).sum(), len(table)):
                return False
        store.use(plan, index, table[~is_served], log)
        store.longest_log = 2 * max(len(table), _SHORTEST_LOG)
        if plan.takes_steps:
            # It refuses no input, so a review that was due has nothing left to decide.
            store.due = max(store.due, 2 * store.spent)
        return True

    def _is_exact(self, store: AdaptiveStore, pool: Pool | None) -> bool:
        """Whether the index gives the sums of its terms at all their centres."""
        table, dim = store.log.table(), self.space.dim
        centres, kernel = table[:, :dim].copy(), self.space.compiled_kernel()
        errors = np.abs(store.index.values(centres) - store.log.values(kernel, centres, pool))
        allowed = 4 * store.plan.unproven_error * np.abs(table[:, dim:]).sum(axis=0)
        # A centre that is refused only now may have been wrong before.
        return bool((errors <= allowed).all())


def _end_indexes(store: AdaptiveStore) -> None:
    store.use(None, None, store.table(), None)
    store.due = _NEVER


def _serves(index: FunctionStore, centres: Floats, pool: Pool) -> NDArray[np.bool_]:
    found, size = [], 256 * (1 + int(1e5 / index.step_cost()))
    for start in range(0, len(centres), size):
        pool.check_running()
        found.append(~np.isnan(index.values(centres[start : start + size])[:, 0]))
    return np.concatenate(found)
