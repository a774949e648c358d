from libc.stdint cimport int64_t

from mixfast._core.learning.gradient_step cimport GradientRule
from mixfast._core.learning.samples cimport Samples
from mixfast._core.learning.store cimport FunctionStore


cdef class Recorder:
    cdef public double[:, ::1] rows
    # The samples before the first that may be kept.
    cdef int64_t skipped
    # The values of n_seen at which the next sample is kept, and the next snapshot is taken.
    cdef public int64_t sample_due, snapshot_due

    cdef Py_ssize_t admit(self, FunctionStore store, int64_t n_seen, Py_ssize_t n) except -1 nogil
    cdef void keep(self, GradientRule rule, FunctionStore store, Samples samples,
                   const double* scales, int64_t n_seen, Py_ssize_t n) noexcept nogil
