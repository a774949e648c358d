cimport cython

from mixfast._core.learning.kernel cimport CompiledKernel
from mixfast._core.learning.scaling cimport mf_functions
from mixfast._core.learning.store cimport FunctionStore


@cython.final
cdef class TermLog:
    cdef mf_functions functions
    cdef double[:, ::1] centres, amounts, events
    cdef readonly Py_ssize_t n_terms
    cdef Py_ssize_t n_events

    cdef int reserve(self, Py_ssize_t n) except -1 nogil
    cdef void append(self, const double* x, Py_ssize_t n,
                     const double* coefficients) noexcept nogil
    cdef void note(self, double scale, double weight) noexcept nogil
    cdef void fill_coefficients(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t* event,
                                double* since, double* out) noexcept nogil
    cdef int add_values(self, CompiledKernel kernel, const double* x, Py_ssize_t n, double* values,
                        pool) except -1 nogil
    cdef int replay(self, FunctionStore store) except -1
