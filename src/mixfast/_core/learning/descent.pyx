"""The compiled learner's main loop, which joins the other modules of this folder.

`Descent` cuts the samples into blocks. For each, `advance` has a `BlockPlan` (schedule.pyx) work
out the steps, and has a `GradientRule` (gradient_step.pyx) take them, with a `CompiledLoss`
(loss.pyx), on a `FunctionStore` (store.pyx). The guards of guard.pyx stop a run that diverges. A
batch that no block holds waits in an `OpenBatch` (open_batch.pyx). A `Recorder` (recorder.pyx)
keeps what confidence intervals need.

The plan counts steps, and the store counts added terms. With batches, neither is `n_seen`.
"""

cimport numpy as cnp
from libc.math cimport fabs

from mixfast._core.learning.loss cimport CompiledLoss, is_label
from mixfast._core.learning.samples cimport samples_from
from mixfast._core.learning.schedule cimport CompiledSchedule
from mixfast._core.learning.store cimport BLOCK, check_running, points_at_once

import numpy as np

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


cdef inline Py_ssize_t samples_in_slice(Descent descent) noexcept nogil:
    return 1 + <Py_ssize_t> (2 * SLICE / (descent.store.cost() + descent.rescaling_cost))


cdef class Descent:
    """A learner whose steps take `batch` samples. With a `discount`, those have next states.

    A store that averages does so from the iterate number `mean_from` on. Only `learn_one` checks
    its input, against the box [low, high] and the loss's labels. A `guard` needs the plain rule.
    """

    def __init__(self, FunctionStore store not None, CompiledSchedule schedule not None,
                 CompiledLoss loss not None, double c_k_squared, low, high, int64_t mean_from=1,
                 Py_ssize_t batch=1, discount=None, DivergenceGuard guard=None):
        self.plan, self.guard = BlockPlan(schedule, mean_from), guard
        self.rule = GradientRule(self.plan, store, loss, batch, discount, c_k_squared, guard)
        self.batch, self.n_outputs = batch, store.scaling.functions.n_outputs
        if batch > 1 or loss.function is not None:
            self.open_batch = OpenBatch(self.rule, store.dim)
        self.low, self.high, self.point = np.array(low), np.array(high), np.empty(2 * store.dim)
        self.use(store)

    def use(self, FunctionStore store not None):
        """Go on with this store, and with no next one."""
        cdef CompiledSchedule schedule = self.plan.schedule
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
        self.use(store)

    cdef Py_ssize_t advance(self, Samples samples, double* out, Py_ssize_t n) except -1 nogil:
        """Learn at least one of n samples, and return how many. A failure changes nothing.

        The exception is one among the additions of an open step, which the next call finishes.
        """
        cdef Py_ssize_t n_given = n, n_steps, batch = self.batch
        cdef int64_t step = self.n_seen if batch == 1 else self.n_seen // batch
        if self.growth is not None:
            self.growth.require_no_excess()
        n = min(n, BLOCK - self.n_seen % BLOCK)
        if self.open_batch is not None:
            self.finish_open_step()
        if self.recorder is not None:
            n = self.recorder.admit(self.store, self.n_seen, n)
        if self.open_batch is not None:
            if self.open_batch.n or n < batch or self.rule.loss.function is not None:
                return self.collect(samples, out, n)
        self.start_block_if_due(self.n_seen)
        n = self.rule.most_samples(self.store, samples, batch * self.plan.uncut(step, n // batch))
        n = self.store.prepare(samples.x, n, n_given)
        if n < batch:
            return self.collect(samples, out, n)
        self.store.reserve(n)
        n_steps = self.plan.plan_scales(self.store.scaling, step, n // batch)
        if self.plan.rescales and batch > 1:
            return self.collect(samples, out, batch)
        if self.guard is not None:
            n_steps = self.guard.admit(self.store, self.plan.schedule, step, samples.x, samples.y,
                                       n_steps)
        self.plan.plan_weights(self.store.scaling, n_steps)
        n = n_steps * batch
        self.rule.take_steps(self.store, samples, out, n)
        if self.growth is not None:
            self.growth.review(self.store.scaling.functions, self.plan.scales, batch,
                               &self.rule.values[0], samples.y, self.n_seen, n)
        if self.recorder is not None:
            self.recorder.keep(self.rule, self.store, samples, self.plan.scales, self.n_seen, n)
        self.move_to(self.n_seen + n)
        if self.plan.is_before_mean:
            self.store.restart_mean()
        if self.n_seen % BLOCK == 0:
            self.store.end_block()
        return n

    cdef Py_ssize_t collect(self, Samples samples, double* out, Py_ssize_t n) except -1 nogil:
        """`advance` through the open batch."""
        n = min(n, self.batch - self.open_batch.n, points_at_once(self.store))
        self.open_batch.read(self.store, samples, out, n)
        self.store.reserve(1)
        self.open_batch.keep(samples, n)
        if self.growth is not None:
            self.growth.review(self.store.scaling.functions, &self.store.scaling.scale, n,
                               &self.rule.values[0], samples.y, self.n_seen, n)
        if self.recorder is not None:
            self.recorder.keep(self.rule, self.store, samples, &self.store.scaling.scale,
                               self.n_seen, n)
        if self.open_batch.n < self.batch:
            self.n_seen += n
            return n
        self.plan.plan_scales(self.store.scaling, self.n_seen // self.batch, 1)
        self.plan.plan_weights(self.store.scaling, 1)
        self.open_batch.open_step(self.store)
        self.move_to(self.n_seen + n)
        if self.plan.is_before_mean:
            self.store.restart_mean()
        self.finish_open_step()
        return n

    cdef int finish_open_step(self) except -1 nogil:
        cdef Py_ssize_t n, left
        cdef int64_t n_added
        cdef double spent = 0
        while self.open_batch.n == self.batch:
            left = self.batch - self.open_batch.n_added
            n_added = self.n_seen - left
            self.start_block_if_due(n_added)
            n = min(left, BLOCK - n_added % BLOCK, self.store.rule_points(), samples_in_slice(self))
            n = self.store.prepare(&self.open_batch.x[self.open_batch.n_added, 0], n, left)
            self.store.reserve(n)
            self.open_batch.add(self.store, n)
            if (n_added + n) % BLOCK == 0:
                self.store.end_block()
            spent += n * self.store.cost()
            if spent > SLICE and n < left:
                with gil:
                    spent = check_running(self.store.pool)
        return 0

    cdef int start_block_if_due(self, int64_t n_added) except -1 nogil:
        if n_added % BLOCK:
            return 0
        if self.next_store is not None and is_hand_over_due(self):
            with gil:
                self.hand_over(self.store.pool)
        return self.store.start_block()

    cdef void move_to(self, int64_t n_seen) noexcept nogil:
        self.n_seen = n_seen
        self.store.scaling.n_iterates = max(1, n_seen // self.batch + 1 - self.plan.delay)

    def learn(self, const double[:, ::1] x, const double[:, ::1] y, double[:, ::1] out, pool=None,
              const double[::1] weights=None, const double[:, ::1] x_next=None,
              Py_ssize_t first=0):
        """Learn from sample `first` on, for some hundredths of a second. Returns how many."""
        cdef Py_ssize_t n, done = first
        cdef double cost, spent = 0
        if y.shape[0] == 0:
            return 0
        if y.shape[1] != self.n_outputs or (x_next is not None) != self.rule.has_next_states:
            raise ValueError("the samples do not suit the learner's rule")
        cdef Samples samples = Samples(&x[0, 0], &y[0, 0], NULL, NULL)
        if x_next is not None:
            samples.x_next = &x_next[0, 0]
        if weights is not None:
            samples.weights = &weights[0]
        self.store.pool = pool
        try:
            with nogil:
                while done < y.shape[0] and spent < SLICE:
                    cost = self.store.cost() + self.rescaling_cost
                    n = self.advance(samples_from(samples, done, x.shape[1], self.n_outputs),
                                     &out[done, 0], min(y.shape[0] - done, samples_in_slice(self)))
                    done += n
                    spent += n * cost
                if self.growth is not None:
                    self.growth.require_no_excess()
        finally:
            self.store.pool = None
        return done - first

    def finish_step(self, pool):
        """`finish_open_step`, for a caller that only reads f."""
        if self.open_batch is None:
            return
        self.store.pool = pool
        try:
            with nogil:
                self.finish_open_step()
        finally:
            self.store.pool = None

    def learn_one(self, x, y, double warning_due, x_next=None):
        """Take one step and return the prediction before it, if Python need not be involved.

        Otherwise return None: at step `warning_due`, if f has diverged, or unless the sample is
        valid plain floats.
        """
        cdef double target, prediction
        cdef double values[2]
        cdef Samples sample = Samples(&self.point[0], &target, NULL, NULL)
        if not isinstance(y, float) or self.n_outputs > 1 or self.n_seen + 1 >= warning_due:
            return None
        target = y
        if not (is_label(self.rule.loss, target) and self.read_point(x, &self.point[0])):
            return None
        if self.rule.has_next_states:
            sample.x_next = &self.point[self.store.dim]
            if not self.read_point(x_next, &self.point[self.store.dim]):
                return None
        if self.growth is not None:
            with nogil:
                self.store.evaluate(sample.x, 1, values)
            values[0] *= self.store.scaling.scale
            if not fabs(values[0]) <= self.growth.most_growth * self.growth.usual:
                return None
        with nogil:
            self.advance(sample, &prediction, 1)
        return prediction

    cdef bint read_point(self, x, double* out):
        """Copy a float or a plain vector, and say whether it is one, and lies in the box."""
        cdef Py_ssize_t j, dim = self.store.dim
        if dim == 1 and isinstance(x, float):
            out[0] = x
        elif is_plain_vector(x, dim):
            for j in range(dim):
                out[j] = (<double*> cnp.PyArray_GETPTR1(x, j))[0]
        else:
            return False
        for j in range(dim):
            if not self.low[j] <= out[j] <= self.high[j]:
                return False
        return True

    def get_state(self):
        state = {"n_seen": self.n_seen} | self.store.get_state()
        if self.guard is not None:
            state |= self.guard.get_state()
        if self.growth is not None:
            state["usual_size"] = self.growth.usual
        if self.open_batch is not None:
            state["open_batch"] = self.open_batch.get_state()
        if self.recorder is not None:
            state["record"] = self.recorder.get_state()
        return state

    def set_state(self, state):
        self.move_to(state["n_seen"])
        if self.guard is not None:
            self.guard.set_state(state)
        if self.growth is not None:
            self.growth.start_at(state["usual_size"])
        if self.open_batch is not None:
            self.open_batch.set_state(state["open_batch"])
        if self.recorder is not None:
            self.recorder.set_state(state["record"])
        self.store.set_state(state)
