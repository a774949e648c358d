cimport cython
from libc.stdint cimport int64_t

from mixfast._core.learning.kernel cimport CompiledKernel
from mixfast._core.learning.scaling cimport mf_functions
from mixfast._core.learning.schedule cimport CompiledSchedule
from mixfast._core.learning.store cimport FunctionStore


# A part of the run in which f is far larger than the outputs: its first step, the largest |f| in it
# so far, and how often that record has doubled.
cdef struct Excursion:
    double start, record, n_doublings


cdef class DivergenceGuard:
    cdef CompiledKernel kernel
    cdef double c_k_squared, most_growth
    cdef bint is_constant
    cdef double largest_y
    cdef public double first_norm
    cdef Excursion excursion
    cdef object refusal

    cdef double diagonal(self, const double* x) noexcept nogil
    cdef bint is_idle(self, CompiledSchedule schedule) noexcept nogil
    cdef Py_ssize_t admit(self, FunctionStore store, CompiledSchedule schedule, int64_t n_seen,
                          const double* x, const double* y, Py_ssize_t n) except -1 nogil
    cdef bint keeps_growing(self, int64_t t, double size, double usual) noexcept nogil


@cython.final
cdef class GrowthGuard:
    cdef double most_growth, per_output
    cdef object refusal
    # The usual size of f, and the largest |f(x)| of the latest samples.
    cdef double usual, latest
    # The samples that had been seen when f was found too large, or 0.
    cdef int64_t excess_at

    cdef void review(self, mf_functions functions, const double* scales, Py_ssize_t batch,
                     const double* values, const double* y, int64_t n_seen,
                     Py_ssize_t n) noexcept nogil
    cdef void note(self, double largest_f, double largest_y, int64_t n_seen) noexcept nogil
    cdef int require_no_excess(self) except -1 nogil
