from libc.stdint cimport int64_t

from mixfast._core.learning.gradient_step cimport GradientRule
from mixfast._core.learning.guard cimport DivergenceGuard, GrowthGuard
from mixfast._core.learning.open_batch cimport OpenBatch
from mixfast._core.learning.recorder cimport Recorder
from mixfast._core.learning.samples cimport Samples
from mixfast._core.learning.schedule cimport BlockPlan
from mixfast._core.learning.store cimport FunctionStore


cdef class Descent:
    cdef readonly FunctionStore store
    cdef readonly int64_t n_seen
    cdef public GrowthGuard growth
    # None without confidence intervals.
    cdef public Recorder recorder
    cdef BlockPlan plan
    cdef GradientRule rule
    cdef DivergenceGuard guard
    # None if every step has one sample and a compiled loss.
    cdef OpenBatch open_batch
    cdef Py_ssize_t batch, n_outputs
    # Rough nanoseconds of rescaling for each step.
    cdef double rescaling_cost
    cdef double[::1] low, high, point
    # Makes the store that takes over once this one holds `most_terms`. It may be None.
    cdef object next_store
    cdef Py_ssize_t most_terms

    cdef Py_ssize_t advance(self, Samples samples, double* out, Py_ssize_t n) except -1 nogil
    cdef Py_ssize_t collect(self, Samples samples, double* out, Py_ssize_t n) except -1 nogil
    cdef int finish_open_step(self) except -1 nogil
    cdef int start_block_if_due(self, int64_t n_added) except -1 nogil
    cdef void move_to(self, int64_t n_seen) noexcept nogil
    cdef bint read_point(self, x, double* out)
