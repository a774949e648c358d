from libc.stdint cimport int64_t

from mixfast._core.learning.gradient_step cimport GradientRule
from mixfast._core.learning.guard cimport DivergenceGuard
from mixfast._core.learning.schedule cimport BlockPlan
from mixfast._core.learning.store cimport FunctionStore


cdef class Descent:
    cdef readonly FunctionStore store
    cdef readonly int64_t n_seen
    cdef BlockPlan plan
    cdef GradientRule rule
    cdef DivergenceGuard guard
    # Rough nanoseconds of rescaling for each step.
    cdef double rescaling_cost
    cdef double largest_y
    cdef double[::1] low, high, point
    # Makes the store that takes over once this one holds `most_terms`. It may be None.
    cdef object next_store
    cdef Py_ssize_t most_terms

    cdef Py_ssize_t advance(self, const double* x, const double* y, double* out,
                            Py_ssize_t n) except -1 nogil
    cdef void move_to(self, int64_t n_seen) noexcept nogil
