"""Stops a learner with absolute steps before it diverges.

A step of size gamma (lam + K(x, x)) over 2 overshoots, and only such a step can amplify an error.
Some do no harm, as with a linear kernel and normal inputs. So f is looked at just before each one.
"""

from libc.math cimport fabs, sqrt

# One step of this size leaves too few digits, whatever follows.
cdef double LARGEST_STEP = 1e12


cdef class Guard:
    """It raises refusal(t, size, value) once |f_t(x_t)| passes `most_growth` times the data.

    Without a compiled kernel, K(x, x) is taken to be `c_k_squared`.
    """

    def __init__(self, CompiledKernel kernel, double c_k_squared, double most_growth, refusal):
        self.kernel, self.c_k_squared = kernel, c_k_squared
        self.most_growth, self.refusal = most_growth, refusal

    cdef double diagonal(self, const double* x) noexcept nogil:
        return self.c_k_squared if self.kernel is None else self.kernel.diagonal(x)

    cdef Py_ssize_t admit(self, Store store, Schedule schedule, int64_t n_seen, const double* x,
                          const double* y, Py_ssize_t n) except -1 nogil:
        """How many of the n planned steps may be taken without another look: at least one."""
        cdef double sums[2]
        cdef double diagonal, size, value, usual
        cdef Py_ssize_t i
        if schedule.gammas[0] * (schedule.lams[0] + self.c_k_squared) <= 2:
            return n
        for i in range(n):
            diagonal = self.diagonal(x + i * store.dim)
            size = schedule.gammas[i] * (schedule.lams[i] + diagonal)
            if size > 2:
                if i > 0:
                    return i
                store.evaluate(x, 1, sums)
                value = store.scale * sums[0]
                usual = max(self.largest_y, fabs(y[0]), self.first_norm * sqrt(diagonal))
                if not (fabs(value) <= self.most_growth * usual and size <= LARGEST_STEP):
                    with gil:
                        raise self.refusal(n_seen + 1, size, value)
            self.largest_y = max(self.largest_y, fabs(y[i]))
        return n
