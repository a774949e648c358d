"""Detecting divergence.

With the squared loss, a step of size gamma (lam + K(x, x)) over 2 overshoots, and only such a step
can amplify an error. Later steps may undo any amount of that, as when the steps fall, or after an
outlier in x. So a `DivergenceGuard` examines f just before each overshoot of the plain rule, and
its size alone is no reason to stop.

Temporal differences can diverge under steps of any size, and a batch's overshoot is not known from
its samples one by one. So for the other rules, a `GrowthGuard` looks at the values afterwards.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isnan, sqrt

import numpy as np

# The most that a step may add. Its square stays finite, also at the store's smallest scale.
cdef double LARGEST_ADDITION = 1e130
# An excursion starts where f is FAR times the outputs, and ends where it is NEAR times them.
cdef double FAR = 1e3, NEAR = 10
# So many doublings of its record may be the work of outliers.
cdef double FEW_DOUBLINGS = 8


cdef inline double largest_in(const double* rows, Py_ssize_t n, Py_ssize_t width,
                              Py_ssize_t stride) noexcept nogil:
    """The largest size in n rows. NaN does not count."""
    cdef double front = 0, back = 0
    cdef Py_ssize_t i, c
    for c in range(width):
        for i in range((n + 1) // 2):
            front = max(front, fabs(rows[i * stride + c]))
            back = max(back, fabs(rows[(n - 1 - i) * stride + c]))
    return max(front, back)


cdef class DivergenceGuard:
    """Raises refusal(t, size, value) before a step from which the learner cannot recover.

    That is one that would overflow, or that finds |f_t(x_t)| over `most_growth` times the outputs,
    or f still growing under constant steps. Without a compiled kernel, K(x, x) is `c_k_squared`.
    """

    def __init__(self, CompiledKernel kernel, double c_k_squared, double most_growth,
                 bint is_constant, refusal):
        self.kernel, self.c_k_squared = kernel, c_k_squared
        self.most_growth, self.is_constant, self.refusal = most_growth, is_constant, refusal

    cdef double diagonal(self, const double* x) noexcept nogil:
        return self.c_k_squared if self.kernel is None else self.kernel.diagonal(x)

    cdef bint is_idle(self, CompiledSchedule schedule) noexcept nogil:
        """Whether none of the planned steps can overshoot, whatever the inputs."""
        return schedule.gammas[0] * (schedule.lams[0] + self.c_k_squared) <= 2

    cdef Py_ssize_t admit(self, FunctionStore store, CompiledSchedule schedule, int64_t n_seen,
                          const double* x, const double* y, Py_ssize_t n) except -1 nogil:
        """How many of the n planned steps may be taken before f is examined again: at least one."""
        cdef double values[2]
        cdef double diagonal, size, value, usual, addition
        cdef Py_ssize_t i
        if self.is_idle(schedule):
            return n
        for i in range(n):
            diagonal = self.diagonal(x + i * store.dim)
            size = schedule.gammas[i] * (schedule.lams[i] + diagonal)
            if size > 2:
                if i > 0:
                    return i
                store.evaluate(x, 1, values)
                value = store.scaling.scale * values[0]
                usual = max(self.largest_y, fabs(y[0]), self.first_norm * sqrt(diagonal))
                addition = (fabs(value) + fabs(y[0])) * max(size, schedule.gammas[0])
                if (not addition <= LARGEST_ADDITION or fabs(value) > self.most_growth * usual
                        or self.is_constant and self.keeps_growing(n_seen + 1, fabs(value), usual)):
                    with gil:
                        raise self.refusal(n_seen + 1, size, value)
            self.largest_y = max(self.largest_y, fabs(y[i]))
        return n

    cdef bint keeps_growing(self, int64_t t, double size, double usual) noexcept nogil:
        """Whether f still doubles its record, in an excursion that has lasted half of the run."""
        cdef Excursion* now = &self.excursion
        if size <= NEAR * usual:
            now[0] = Excursion(0, 0, 0)
        elif size > max(FAR * usual, 2 * now.record):
            if now.n_doublings > FEW_DOUBLINGS and t >= 2 * now.start:
                return True
            now[0] = Excursion(now.start or t, size, now.n_doublings + 1)
        return False

    def get_state(self):
        cdef Excursion now = self.excursion
        return {
            "largest_y": self.largest_y,
            "first_norm": self.first_norm,
            "excursion": [now.start, now.record, now.n_doublings],
        }

    def set_state(self, state):
        self.largest_y, self.first_norm = state["largest_y"], state["first_norm"]
        start, record, n_doublings = state["excursion"]
        self.excursion = Excursion(start, record, n_doublings)


cdef class UserGuard(DivergenceGuard):
    """The guard for a user's kernel with no bound on K(x, x), which `diagonals` gives for rows."""

    cdef public object diagonals
    # The planned inputs, and K(x, x) at each.
    cdef const double* planned
    cdef Py_ssize_t dim
    cdef const double[::1] values

    cdef double diagonal(self, const double* x) noexcept nogil:
        return self.values[(x - self.planned) // self.dim]

    cdef Py_ssize_t admit(self, FunctionStore store, CompiledSchedule schedule, int64_t n_seen,
                          const double* x, const double* y, Py_ssize_t n) except -1 nogil:
        self.planned, self.dim = x, store.dim
        with gil:
            self.values = self.diagonals(np.array(<double[:n, :self.dim]> <double*> x))
        return DivergenceGuard.admit(self, store, schedule, n_seen, x, y, n)


@cython.final
cdef class GrowthGuard:
    """Raises an error once some |f(x)| has passed `most_growth` times its usual size.

    That is the most of `per_output` times any |y|, and of the size that it starts at. The error is
    refusal(n_seen, size, usual size).
    """

    def __init__(self, double most_growth, double per_output, refusal):
        self.most_growth, self.per_output, self.refusal = most_growth, per_output, refusal

    def start_at(self, double usual):
        self.usual, self.excess_at = usual, 0

    cdef void review(self, mf_functions functions, const double* scales, Py_ssize_t batch,
                     const double* values, const double* y, int64_t n_seen,
                     Py_ssize_t n) noexcept nogil:
        """Look at the next n samples, given the functions' values and the scale of each batch."""
        cdef Py_ssize_t c, n_outputs = functions.n_outputs
        cdef double size = largest_in(values, n, n_outputs, functions.n)
        # The scale falls, so only an f that may be large needs a closer look.
        if fabs(scales[0]) * size > self.usual:
            size = 0
            for c in range(n // batch):
                size = max(size, fabs(scales[c]) * largest_in(values + c * batch * functions.n,
                                                              batch, n_outputs, functions.n))
        else:
            size *= fabs(scales[0])
        for c in range(n_outputs):
            if isnan(values[(n - 1) * functions.n + c]):
                size = INFINITY
        self.note(size, largest_in(y, n * n_outputs, 1, 1), n_seen + n)

    cdef void note(self, double largest_f, double largest_y, int64_t n_seen) noexcept nogil:
        self.usual, self.latest = max(self.usual, self.per_output * largest_y), largest_f
        if largest_f > min(self.most_growth * self.usual, LARGEST_ADDITION):
            self.excess_at = n_seen

    cdef int require_no_excess(self) except -1 nogil:
        cdef int64_t n_seen = self.excess_at
        if n_seen:
            self.excess_at = 0
            with gil:
                raise self.refusal(n_seen, self.latest, self.usual)
        return 0
