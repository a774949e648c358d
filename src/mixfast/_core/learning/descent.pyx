"""The compiled learner's main loop, which joins the other modules of this folder.

`Descent` cuts the samples into blocks. For each, `advance` has a `BlockPlan` (schedule.pyx) work
out the steps, lets a `DivergenceGuard` (guard.pyx) refuse any that diverge, and has a
`GradientRule` (gradient_step.pyx) take them, with a `Loss` (loss.pyx), on a `FunctionStore`
(store.pyx).
"""

cimport numpy as cnp
from libc.math cimport fabs

from mixfast._core.learning.schedule cimport CompiledSchedule
from mixfast._core.learning.store cimport BLOCK

import numpy as np

from mixfast._core.learning.loss import SquaredLoss

cnp.import_array()


# Nanoseconds of work between two chances to see Ctrl-C.
cdef double SLICE = 3e7


cdef inline bint is_plain_vector(x, Py_ssize_t size):
    # A memoryview would cost as much as the rest of learn_one.
    return (cnp.PyArray_CheckExact(x) and cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE
            and cnp.PyArray_NDIM(x) == 1 and cnp.PyArray_DIM(x, 0) == size
            and cnp.PyArray_ISBEHAVED_RO(x))


cdef inline bint is_hand_over_due(Descent descent) noexcept nogil:
    """Truncation can keep the terms few. A long run then repays a move at a quarter of them."""
    cdef bint is_long = descent.n_seen >= 16 * descent.most_terms
    return descent.store.terms_held() * (4 if is_long else 1) >= descent.most_terms


cdef class Descent:
    """A learner for one output, with the squared loss unless another is given.

    A store that averages does so from the iterate number `mean_from` on. Only `learn_one` checks
    its input, against the box [low, high] and `largest_y`.
    """

    def __init__(self, FunctionStore store not None, CompiledSchedule schedule not None,
                 double c_k_squared, low, high, double largest_y, int64_t mean_from,
                 DivergenceGuard guard, loss=None):
        self.plan, self.guard = BlockPlan(schedule, mean_from), guard
        self.rule = GradientRule(self.plan, loss or SquaredLoss(), c_k_squared, guard)
        self.low, self.high, self.largest_y = np.array(low), np.array(high), largest_y
        self.point = np.empty(store.dim)
        self._use(store)

    def _use(self, FunctionStore store not None):
        cdef CompiledSchedule schedule = self.plan.schedule
        if store.scaling.functions.n_outputs != 1:
            raise ValueError("the rule learns one output")
        # Rescalings are most frequent at the start: once in log(1 / smallest_scale) / (gamma lam).
        schedule.fill(0, 1)
        self.rescaling_cost = store.rescale_cost * schedule.gammas[0] * schedule.lams[0]
        self.store, self.next_store = store, None

    def set_next_store(self, next_store, Py_ssize_t most_terms):
        """Plan to go on with next_store(store, pool), once this store holds `most_terms`."""
        self.next_store, self.most_terms = next_store, most_terms

    def hand_over(self, pool):
        """Go on with the next store at once."""
        cdef FunctionStore store = self.next_store(self.store, pool)
        store.pool = self.store.pool
        self._use(store)

    cdef Py_ssize_t advance(self, const double* x, const double* y, double* out,
                            Py_ssize_t n) except -1 nogil:
        """Learn at least one of n samples, and return how many. A failure changes nothing."""
        if self.n_seen % BLOCK == 0:
            if self.next_store is not None and is_hand_over_due(self):
                with gil:
                    self.hand_over(self.store.pool)
            self.store.start_block()
        n = self.store.prepare(x, self.plan.uncut(self.n_seen, n), n)
        self.store.reserve(n)
        n = self.plan.plan_scales(self.store.scaling, self.n_seen, n)
        if self.guard is not None:
            n = self.guard.admit(self.store, self.plan.schedule, self.n_seen, x, y, n)
        self.plan.plan_weights(self.store.scaling, n)
        self.rule.take_steps(self.store, x, y, out, n)
        self.move_to(self.n_seen + n)
        if self.plan.is_before_mean:
            self.store.restart_mean()
        if self.n_seen % BLOCK == 0:
            self.store.end_block()
        return n

    cdef void move_to(self, int64_t n_seen) noexcept nogil:
        self.n_seen, self.store.scaling.n_iterates = n_seen, max(1, n_seen + 1 - self.plan.delay)

    def learn(self, const double[:, ::1] x, const double[::1] y, double[::1] out, pool=None):
        """Learn from the first samples for some hundredths of a second. Returns how many."""
        cdef Py_ssize_t n, done = 0
        cdef double cost, spent = 0
        self.store.pool = pool
        try:
            with nogil:
                while done < y.shape[0] and spent < SLICE:
                    cost = self.store.cost() + self.rescaling_cost
                    n = min(y.shape[0] - done, 1 + <Py_ssize_t> (2 * SLICE / cost))
                    n = self.advance(&x[done, 0], &y[done], &out[done], n)
                    done += n
                    spent += n * cost
        finally:
            self.store.pool = None
        return done

    def learn_one(self, x, y, double warning_due):
        """Take one step and return the prediction before it, if Python need not be involved.

        Otherwise return None: at step `warning_due`, or unless x and y are valid plain floats.
        """
        cdef double target, prediction
        cdef Py_ssize_t j, dim = self.store.dim
        if not isinstance(y, float) or self.n_seen + 1 >= warning_due:
            return None
        if dim == 1 and isinstance(x, float):
            self.point[0] = x
        elif is_plain_vector(x, dim):
            for j in range(dim):
                self.point[j] = (<double*> cnp.PyArray_GETPTR1(x, j))[0]
        else:
            return None
        target = y
        if not fabs(target) <= self.largest_y:
            return None
        for j in range(dim):
            if not self.low[j] <= self.point[j] <= self.high[j]:
                return None
        with nogil:
            self.advance(&self.point[0], &target, &prediction, 1)
        return prediction

    def get_state(self):
        state = {"n_seen": self.n_seen} | self.store.get_state()
        if self.guard is not None:
            state |= self.guard.get_state()
        return state

    def set_state(self, state):
        self.move_to(state["n_seen"])
        if self.guard is not None:
            self.guard.set_state(state)
        self.store.set_state(state)
