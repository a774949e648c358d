cimport cython

from mixfast._core.learning.gradient_step cimport GradientRule, OpenStep
from mixfast._core.learning.samples cimport Samples
from mixfast._core.learning.store cimport FunctionStore


@cython.final
cdef class OpenBatch:
    cdef GradientRule rule
    # For each sample so far, its point and its weighted derivatives.
    cdef double[:, ::1] x, derivatives
    cdef Py_ssize_t n
    cdef double largest_y, total_weight
    # Once the batch is whole and its step is open: that step, and the samples that it has added.
    cdef OpenStep step
    cdef Py_ssize_t n_added

    cdef int read(self, FunctionStore store, Samples samples, double* out,
                  Py_ssize_t n) except -1 nogil
    cdef void keep(self, Samples samples, Py_ssize_t n) noexcept nogil
    cdef void open_step(self, FunctionStore store) noexcept nogil
    cdef int add(self, FunctionStore store, Py_ssize_t n) except -1 nogil
    cdef void clear(self) noexcept nogil
    cdef void exchange(self, double* record, bint loads) noexcept nogil
