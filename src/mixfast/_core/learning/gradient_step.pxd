cimport cython

from mixfast._core.learning.guard cimport DivergenceGuard
from mixfast._core.learning.loss cimport Loss, mf_steps
from mixfast._core.learning.schedule cimport BlockPlan
from mixfast._core.learning.store cimport BLOCK, FunctionStore
from mixfast._core.learning.sum cimport SumStore


@cython.final
cdef class GradientRule:
    cdef BlockPlan plan
    cdef Loss loss
    cdef DivergenceGuard guard
    cdef double c_k_squared
    # The plan and the loss, as the stores see them.
    cdef mf_steps steps
    # The values of A, and perhaps B, at each sample in hand, and what the latest step adds to them.
    cdef double values[BLOCK * 2]
    cdef double amounts[2]
    # For `run_fused_part`: the other parts and the samples; the steps' numbers; and the loss's
    # derivative at the steps taken so far.
    cdef void* rest
    cdef const double* x
    cdef const double* y
    cdef double numbers[BLOCK]
    cdef double derivatives[BLOCK]
    cdef Py_ssize_t n_taken

    cdef int take_steps(self, FunctionStore store, const double* x, const double* y, double* out,
                        Py_ssize_t n) except -1 nogil
    cdef bint run_fused_part(self, SumStore store, const double* x, const double* y,
                             Py_ssize_t n) except -1 nogil
    cdef int take_rescaling_step(self, FunctionStore store, const double* x, double y,
                                 double* out) except -1 nogil
