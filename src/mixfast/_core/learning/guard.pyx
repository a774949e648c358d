"""Detecting divergence, for a learner whose step sizes the user has given outright.

With the squared loss, a step of size gamma (lam + K(x, x)) over 2 overshoots, and only such a step
can amplify an error. Later steps may undo any amount of that, as when the steps fall, or after an
outlier in x. So f is examined just before each overshoot, and its size alone is no reason to stop.
"""

from libc.math cimport fabs, sqrt

from mixfast._core.learning.scaling cimport MF_MOST_FUNCTIONS

import numpy as np

# The most that a step may add. Its square stays finite, also at the store's smallest scale.
cdef double LARGEST_ADDITION = 1e130
# An excursion starts where f is FAR times the outputs, and ends where it is NEAR times them.
cdef double FAR = 1e3, NEAR = 10
# So many doublings of its record may be the work of outliers.
cdef double FEW_DOUBLINGS = 8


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
        cdef double values[MF_MOST_FUNCTIONS]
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
