"""The adaptive engine's store: recent terms, an index of the older ones, and terms that it refuses.

Without an index it is a direct store. With one, each step's term is summed directly at first, and
every few dozen steps those terms move into the index and its `TermLog`. Where the index does not
serve, a value comes from the log, and the term stays in a direct store of its own.

The store counts the nominal time that it spends on direct sums. When that has doubled, it asks for
a review, which may fit a new index. An index may also take the steps itself.
"""

cimport cython
from libc.math cimport fabs, isnan
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from mixfast._core.learning.direct cimport DirectStore, term_at
from mixfast._core.learning.kernel cimport MF_TILE
from mixfast._core.learning.loss cimport mf_steps
from mixfast._core.learning.scaling cimport MF_MOST_FUNCTIONS, MF_MOST_VALUES
from mixfast._core.learning.store cimport BLOCK, Addition, FunctionStore, points_at_once
from mixfast._core.learning.term_log cimport TermLog

import sys

import numpy as np

from mixfast._core.learning.custom import DIVERGED as _DIVERGED


cdef enum:
    LONGEST_PERIOD = 64

# Nominal nanoseconds to fetch a term from the log, and a kernel value from a direct store's cache.
cdef double LOG_COST = 3, CACHED_COST = 0.2


@cython.final
cdef class AdaptiveStore(FunctionStore):
    """new_direct(scaling) gives an empty direct store, and `reviewer` is a `Reviewer`."""

    cdef readonly DirectStore recent, refused
    cdef readonly TermLog log
    # The `Index` in use and its store, or None.
    cdef readonly object plan
    cdef readonly FunctionStore index
    cdef bint index_takes_steps
    # Where the steps go: `recent`, or an index that takes them.
    cdef FunctionStore front
    cdef object new_direct, reviewer
    # Whether the index serves each recent term, and whether it has to flush or has refused some.
    # Points that are only read come after the terms.
    cdef bint is_served[LONGEST_PERIOD + BLOCK]
    cdef Py_ssize_t period
    cdef bint needs_flush, needs_audit
    # Nominal nanoseconds spent on direct sums. A review is due at `due`, or at a log this long.
    cdef public double spent, due
    cdef public Py_ssize_t longest_log
    cdef double[::1] scratch
    # The older terms' sums for the steps in hand. They are added last, wherever a call began.
    cdef double older[MF_MOST_VALUES]

    def __init__(self, scaling, new_direct, reviewer, double due):
        self.recent = self.front = new_direct(scaling)
        super().__init__(self.recent.dim, scaling)
        self.new_direct, self.reviewer, self.due = new_direct, reviewer, due

    cdef inline bint has_log(self) noexcept nogil:
        return self.log is not None

    cdef double cost(self) noexcept nogil:
        if not self.has_log():
            return self.front.cost()
        return (self.index.cost() + self.period * self.recent.pair_cost
                + self.refused.n_terms * (2 * self.recent.pair_cost + LOG_COST))

    cdef double direct_cost(self) noexcept nogil:
        """Nominal nanoseconds for a step without an index."""
        if self.recent.is_cached:
            return CACHED_COST * self.recent.n_terms
        return (self.terms_held() + BLOCK // 2) * self.recent.pair_cost

    # Values.

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.front.evaluate(x, n, values)
        if self.has_log():
            self.add_older(x, n, values, NULL, True)
        return 0

    def predict_served(self, const double[:, ::1] x, double[::1] out):
        """`predict`, but with NaN wherever the index does not serve, as that would take long."""
        cdef double values[MF_MOST_VALUES]
        cdef Py_ssize_t n, first = 0
        with nogil:
            while first < x.shape[0]:
                n = min(points_at_once(self), x.shape[0] - first)
                self.front.evaluate(&x[first, 0], n, values)
                self.add_older(&x[first, 0], n, values, NULL, False)
                self.scaling.predict(values, n, 1, &out[first * self.scaling.functions.n_outputs])
                first += n

    cdef int add_older(self, const double* x, Py_ssize_t n, double* values, bint* is_served,
                       bint uses_log) except -1 nogil:
        """Add all but the recent terms. For steps, `is_served` gets where the index was used."""
        cdef double parts[MF_MOST_VALUES]
        cdef Py_ssize_t places[BLOCK]
        cdef Py_ssize_t i, c, n_refused = 0, k = self.n_functions
        if self.refused.n_terms:
            self.refused.evaluate(x, n, parts)
            for i in range(n * k):
                values[i] += parts[i]
        if is_served:
            self.index.begin_steps(x, n, parts)
        else:
            self.index.evaluate(x, n, parts)
        for i in range(n):
            if is_served:
                is_served[i] = not isnan(parts[i * k])
            if uses_log and isnan(parts[i * k]):
                places[n_refused] = i
                n_refused += 1
                continue
            if fabs(parts[i * k]) > 1e150:
                raise ValueError(_DIVERGED)
            for c in range(k):
                values[i * k + c] += parts[i * k + c]
        if n_refused == 0:
            return 0
        cdef double* points = <double*> malloc(n_refused * self.dim * sizeof(double))
        if points == NULL:
            raise MemoryError
        for i in range(n_refused):
            memcpy(points + i * self.dim, x + places[i] * self.dim, self.dim * sizeof(double))
        memset(parts, 0, n_refused * k * sizeof(double))
        try:
            self.log.add_values(self.recent.kernel, points, n_refused, parts, self.pool)
        finally:
            free(points)
        for i in range(n_refused):
            for c in range(k):
                values[places[i] * k + c] += parts[i * k + c]
        return 0

    # Steps.

    cdef bint is_review_due(self) noexcept nogil:
        return self.spent >= self.due or self.has_log() and self.log.n_terms >= self.longest_log

    cdef int start_block(self) except -1 nogil:
        if self.is_review_due():
            self.settle()
        # Settling may have put the review off.
        if self.is_review_due():
            with gil:
                self.reviewer.review(self, self.pool)
        return 0 if self.has_log() else self.front.start_block()

    cdef Py_ssize_t prepare(self, const double* x, Py_ssize_t n,
                            Py_ssize_t n_known) except -1 nogil:
        self.settle()
        if self.has_log():
            return min(n, self.period - self.recent.n_terms)
        return self.front.prepare(x, n, n_known)

    cdef void share_pool(self) noexcept nogil:
        if self.recent.pool is not self.pool or (self.index is not None
                                                 and self.index.pool is not self.pool):
            with gil:
                self.recent.pool = self.pool
                if self.index is not None:
                    self.index.pool = self.pool

    cdef int settle(self) except -1 nogil:
        """Finish what the last period has left to do. A failure leaves the rest for next time."""
        self.share_pool()
        if self.has_log() and self.recent.n_terms == self.period:
            self.move_recent()
        if self.needs_flush:
            self.flush_or_give_up()
            self.needs_flush = False
        if self.needs_audit:
            with gil:
                self.reviewer.audit_if_in_doubt(self, self.pool)
            self.needs_audit = False
        return 0

    cdef int flush_or_give_up(self) except -1 nogil:
        cdef bint has_failed = True
        try:
            self.index.start_block()
            has_failed = False
        # An `except` clause would need the GIL even if nothing fails.
        finally:
            if has_failed:
                with gil:
                    if (isinstance(sys.exc_info()[1], Exception)
                            and self.reviewer.gives_up(self, self.flush, self.pool)):
                        return 0
        return 0

    def flush(self):
        self.index.start_block()

    cdef int move_recent(self) except -1 nogil:
        cdef Py_ssize_t i, j, n = 0, done = 0, dim = self.dim
        cdef double* x = &self.scratch[0]
        cdef double* coefficients = x + self.period * dim
        cdef double amounts[MF_MOST_FUNCTIONS]
        for i in range(self.period):
            n += self.is_served[i]
        for i in range(self.period):
            if self.is_served[i]:
                for j in range(dim):
                    x[done * dim + j] = term_at(self.recent, i)[j * MF_TILE]
                for j in range(self.n_functions):
                    coefficients[j * n + done] = term_at(self.recent, i)[(dim + j) * MF_TILE]
                done += 1
        self.refused.reserve(self.period - n)
        self.log.reserve(n)
        if n:
            self.index.add_many(x, n, coefficients, self.n_functions)
            self.log.append(x, n, coefficients)
        self.needs_flush = n > 0
        self.needs_audit = n < self.period
        for i in range(self.period if n < self.period else 0):
            if not self.is_served[i]:
                for j in range(dim):
                    x[j] = term_at(self.recent, i)[j * MF_TILE]
                for j in range(self.n_functions):
                    amounts[j] = term_at(self.recent, i)[(dim + j) * MF_TILE]
                self.refused.add(x, amounts)
        self.spent += (self.period * self.refused.n_terms * self.recent.pair_cost
                       + (self.period - n) * self.log.n_terms * (self.recent.pair_cost + LOG_COST))
        self.recent.clear()
        return 0

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        if self.has_log():
            self.log.reserve(0)
            self.index.reserve(1)
        return self.front.reserve(n)

    cdef bint run_fused(self, const double* x, const double* y, const mf_steps* steps,
                        Py_ssize_t n, double* values) noexcept nogil:
        return not self.has_log() and self.front.run_fused(x, y, steps, n, values)

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.front.begin_steps(x, n, values)
        if self.has_log():
            memset(self.older, 0, n * self.n_functions * sizeof(double))
            self.add_older(x, n, self.older, self.is_served + self.recent.n_terms, True)
        return 0

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        cdef Py_ssize_t c
        self.front.evaluate_step(i, x, values)
        for c in range(self.n_functions if self.has_log() else 0):
            values[c] += self.older[i * self.n_functions + c]

    cdef void add_step(self, const Addition* step) noexcept nogil:
        self.front.add_step(step)

    cdef void end_block(self) noexcept nogil:
        if not self.has_log():
            self.front.end_block()
        if self.index is None:
            self.spent += BLOCK * self.direct_cost()

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        self.front.rescale(scale, weight)
        if self.has_log():
            self.refused.rescale(scale, weight)
            self.index.rescale(scale, weight)
            self.log.note(scale, weight)

    cdef void restart_mean(self) noexcept nogil:
        self.front.restart_mean()

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        """For a store without an index."""
        return self.recent.add_many(x, n, coefficients, n_rows)

    cdef Py_ssize_t terms_held(self) noexcept nogil:
        if self.has_log():
            return self.log.n_terms + self.refused.n_terms + self.recent.n_terms
        return self.recent.n_terms

    # For Python.

    @property
    def n_terms(self):
        return self.terms_held()

    @property
    def cost_without_index(self):
        return self.direct_cost()

    @property
    def norm(self):
        """The `RunningNorm` of all the terms."""
        if self.index_takes_steps:
            products = self.index.inner_products()
            self.recent.norm.set_state({"inner_products": products, "peaks": products[::2]})
        return self.recent.norm

    def running_norm(self):
        return self.norm.value()

    def discarded(self):
        return self.recent.discarded()

    def table(self):
        """One row for each term: its centre, then its coefficients. Roughly the oldest first."""
        if not self.has_log():
            return self.front.table()
        # Under drift the refused terms are new, and otherwise they are unlike the coming inputs.
        late = 7 * self.log.n_terms // 8
        return np.vstack([self.log.table(0, late), self.refused.table(), self.log.table(late),
                          self.recent.table()])

    def terms(self):
        """The centres and coefficients of the function that predicts."""
        table = self.table()
        return table[:, :self.dim].copy(), self.scaling.combine(table[:, self.dim:].T)

    def new_index(self, plan, table, pool):
        """A store of this plan that holds a table of terms, and its log if it needs one."""
        cdef FunctionStore index = plan.new_store(self.scaling)
        index.pool, log = pool, TermLog(self.dim, self.scaling)
        log.fill(index, table)
        return index, None if plan.takes_steps else log

    def use(self, plan, FunctionStore index, others, TermLog log):
        """Go on with an index, which holds the terms of its log if any, and with other terms."""
        cdef DirectStore recent = self.new_direct(self.scaling), refused = None
        if log is not None:
            refused = self.new_direct(self.scaling)
            refused.add_terms(others[:, :self.dim].copy(), others[:, self.dim:].T.copy())
            others, self.scratch = others[:0], np.empty(LONGEST_PERIOD * recent.rows)
        recent.set_state(self.recent.get_state() | self.norm.get_state()
                         | {"terms": np.ascontiguousarray(others), "new_inputs": None})
        self.plan, self.index, self.log = plan, index, log
        self.period = min(plan.period, LONGEST_PERIOD) if plan else 0
        self.index_takes_steps = index is not None and log is None
        self.recent, self.refused = recent, refused
        self.front = index if self.index_takes_steps else recent
        self.needs_flush = self.needs_audit = False

    def get_state(self):
        state = self.recent.get_state() | {"spent": self.spent, "due": self.due, "index": None}
        if self.index is not None:
            state["index"] = {
                "name": self.plan.name,
                "plan": self.plan.record(),
                "store": None if self.plan.is_replayed else self.index.get_state(),
            }
        if self.has_log():
            served = [self.is_served[i] for i in range(self.recent.n_terms)]
            state["index"] |= self.log.get_state() | {
                "refused": self.refused.table(),
                "served": np.array(served, np.int64),
                "longest_log": self.longest_log,
            }
        return state

    def set_state(self, state):
        cdef TermLog log = None
        cdef FunctionStore index
        self.spent, self.due, saved = state["spent"], state["due"], state["index"]
        if saved is not None:
            plan = self.reviewer.saved_index(saved)
            index = plan.new_store(self.scaling)
            if not plan.takes_steps:
                log = TermLog(self.dim, self.scaling)
                log.set_state(saved)
            if plan.is_replayed:
                log.replay(index)
            else:
                index.set_state(saved["store"])
            self.use(plan, index, saved.get("refused", state["terms"][:0]), log)
        if self.has_log():
            self.longest_log = saved["longest_log"]
            for i, served in enumerate(saved["served"]):
                self.is_served[i] = served
        self.recent.set_state(state)
