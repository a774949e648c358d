"""The list of indexes, and the fixed rule by which the adaptive engine takes one or changes it.

No decision rests on a clock or on later inputs, so none depends on how the samples are cut into
calls. As in the ski rental problem, an index is fitted only once the direct sums have cost several
times as much as that will. The exception is a table, which a long call fits at its start.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from mixfast._core.learning.adaptive import AdaptiveStore
from mixfast._core.learning.repeats import merged_repeats
from mixfast._core.learning.store import FunctionStore
from mixfast._core.learning.term_log import TermLog
from mixfast._learning.engines.base import NEGLIGIBLE, Workload, pair_cost
from mixfast._learning.engines.direct import Direct
from mixfast._learning.engines.indexes.base import Index, Request
from mixfast._learning.engines.indexes.box import BoxBasis
from mixfast._learning.engines.indexes.multipole import Multipole
from mixfast._learning.engines.indexes.nystrom import Nystrom
from mixfast._learning.engines.indexes.tabulated import Tabulated
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._storage.archive import require

# Fastest first.
INDEXES: list[type[Index]] = [Tabulated, BoxBasis, Nystrom, Multipole]

# Nominal nanoseconds of direct sums before the first review, and the share of those so far that an
# index's set-up may take.
FIRST_REVIEW, SET_UP_SHARE = 2e6, 0.25
# The length at which a log is first examined for terms that it can do without.
LONG_LOG = 2**17
# From this length on, it is asked at each doubling whether a table would do instead.
_TABLE_LOG = 2**14
# The inputs of a call at which a new table is checked.
_FORESEEN = 1024
# The points of an audit, at most and at least; and the kernel values that it should take.
_MOST_AUDITED, _FEWEST_AUDITED, _AUDIT_WORK = 2048, 128, 1e8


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
        pool, plan = pool or Pool(1), store.plan
        if store.spent < store.due:
            assert plan
            # A table may take as long as this index has so far.
            if not self.tabulate(store, Workload(4 * store.n_terms), plan.step_cost, pool):
                self._shorten_log(store, pool)
        elif plan and store.spent < (price := store.n_terms * plan.step_cost / 2):
            store.due = 1.25 * price
        else:
            self.fit(store, store.spent * (2 if plan else SET_UP_SHARE), pool)
            store.due = 2 * store.spent

    def fit(self, store: AdaptiveStore, most_set_up: float, pool: Pool) -> None:
        """Move the terms to a new index, if one would halve the time of a direct step."""
        table = self._compacted(store.table()) if store.plan else store.table()
        if len(table) == 0:
            return
        centres, most_cost = table[:, : self.space.dim].copy(), store.cost_without_index / 2
        request = Request(self.space, self.tol, centres, most_set_up, most_cost, pool)
        if plan := first_fitted(request):
            self._move(store, plan, table, pool)

    def tabulate(self, store: AdaptiveStore, work: Workload, step_cost: float, pool: Pool) -> bool:
        """Move the terms to a table, if the work would repay it, at this cost for a step."""
        most_set_up = SET_UP_SHARE * work.n * step_cost
        if not Tabulated.may_fit(self.space, store.n_terms, most_set_up):
            return False
        if not (plan := self.table_within(most_set_up, step_cost / 2, pool)):
            return False
        points = (terms := store.table())[:, :1].copy()
        if work.inputs is not None:
            # A fault that is found now leaves the work to another index, and is no error.
            points = np.vstack([points, work.inputs[:: 1 + len(work.inputs) // _FORESEEN]])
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

    def audit(self, store: AdaptiveStore, pool: Pool | None) -> None:
        """Called when an index has refused some inputs, which casts doubt on the others."""
        plan, index, log = store.plan, store.index, store.log
        if plan and index and log and not self._agrees(plan, index, log, pool or Pool(1)):
            raise ValueError(
                "the kernel function has a feature too narrow for the adaptive engine to have seen "
                "it in time, so this learner is no longer exact. Start again with method='direct'"
            )

    def saved_index(self, saved: dict[str, Any]) -> Index:
        kinds = {kind.name: kind for kind in INDEXES}
        require(saved["name"] in kinds, "a known index")
        return kinds[saved["name"]].from_record(self.space, self.tol, saved["plan"])

    def _shorten_log(self, store: AdaptiveStore, pool: Pool) -> None:
        """Drop the terms that have decayed and merge repeats, if a sample has many of those."""
        plan, log = store.plan, store.log
        assert plan and log
        middle = log.n_terms // 2
        sample = np.vstack([log.table(middle - 4096, middle), log.table(log.n_terms - 4096)])
        if log.n_terms < LONG_LOG or len(self._compacted(sample)) > 0.75 * len(sample):
            store.longest_log = 2 * log.n_terms
            return
        table = self._compacted(store.table())
        is_few = len(table) * pair_cost(self.space) < plan.step_cost
        if is_few or not self._move(store, plan, table, pool):
            store.use(None, None, table, None)

    def _compacted(self, table: Floats) -> Floats:
        sizes = np.abs(table[:, self.space.dim :]).max(axis=1)
        live = table[sizes > NEGLIGIBLE * min(1, sizes.max(initial=0))]
        return merged_repeats(live, self.space.dim)

    def _move(self, store: AdaptiveStore, plan: Index, table: Floats, pool: Pool) -> bool:
        """Put the terms in an index of this plan, unless that proves wrong."""
        centres = table[:, : self.space.dim].copy()
        is_served = np.ones(len(table), bool)
        if not plan.takes_steps:
            is_served = _serves(plan.new_store(store.scaling), centres, pool)
        index, log = store.new_index(plan, table[is_served], pool)
        # Only a tree that holds the terms can check itself on them.
        if plan.unproven_error and not (passed := _serves(index, centres, pool))[is_served].all():
            index, log = store.new_index(plan, table[is_served := is_served & passed], pool)
            if is_served.mean() < 0.75 or not (log and self._agrees(plan, index, log, pool)):
                return False
        store.use(plan, index, table[~is_served], log)
        store.longest_log = max(2 * len(table), _TABLE_LOG)
        return True

    def _agrees(self, plan: Index, index: FunctionStore, log: TermLog, pool: Pool) -> bool:
        """Whether the index gives the sums of its terms at some of their centres."""
        if not plan.unproven_error or log.n_terms == 0:
            return True
        table, dim = log.table(), self.space.dim
        n = np.clip(_AUDIT_WORK // len(table), _FEWEST_AUDITED, _MOST_AUDITED)
        points = table[np.linspace(0, len(table) - 1, int(n), dtype=int), :dim]
        values = index.values(points)
        for function, coefficients in enumerate(table[:, dim:].T):
            exact = Direct(self.space)
            exact.add_terms(table[:, :dim].copy(), coefficients)
            errors = np.abs(values[:, function] - exact.predict(points, pool))
            is_wrong = errors > 4 * plan.unproven_error * np.abs(coefficients).sum()
            if (is_wrong & ~np.isnan(values[:, 0])).any():
                return False
        return True


def _serves(index: FunctionStore, centres: Floats, pool: Pool) -> Any:
    found, size = [], 256 * (1 + int(1e5 / index.step_cost()))
    for start in range(0, len(centres), size):
        pool.check_running()
        found.append(~np.isnan(index.values(centres[start : start + size])[:, 0]))
    return np.concatenate(found)
