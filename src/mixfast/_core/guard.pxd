from libc.stdint cimport int64_t

from mixfast._core.kernel cimport CompiledKernel
from mixfast._core.schedule cimport Schedule
from mixfast._core.store cimport Store


cdef class Guard:
    cdef CompiledKernel kernel
    cdef double c_k_squared, most_growth
    cdef public double largest_y, first_norm
    cdef object refusal

    cdef double diagonal(self, const double* x) noexcept nogil
    cdef Py_ssize_t admit(self, Store store, Schedule schedule, int64_t n_seen, const double* x,
                          const double* y, Py_ssize_t n) except -1 nogil
