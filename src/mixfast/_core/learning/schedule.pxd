cimport cython
from libc.stdint cimport int64_t

from mixfast._core.learning.scaling cimport Scaling
from mixfast._core.learning.store cimport BLOCK


cdef class CompiledSchedule:
    cdef double gammas[BLOCK]
    cdef double lams[BLOCK]

    cdef void fill(self, int64_t n_seen, Py_ssize_t n) noexcept nogil


@cython.final
cdef class BlockPlan:
    cdef CompiledSchedule schedule
    # The steps before the mean begins. Until then it is the iterate itself.
    cdef int64_t delay

    # The steps in hand: whether they come before the mean, and whether it is one that rescales.
    cdef bint is_before_mean, rescales
    # The scale and weight before each step and after the last, and the last weight's error.
    cdef double scales[BLOCK + 1]
    cdef double weights[BLOCK + 1]
    cdef double weight_error
    # gamma over the scale after each step.
    cdef double gains[BLOCK]

    cdef Py_ssize_t uncut(self, int64_t n_seen, Py_ssize_t n) noexcept nogil
    cdef Py_ssize_t plan_scales(self, Scaling scaling, int64_t n_seen, Py_ssize_t n) noexcept nogil
    cdef void plan_weights(self, Scaling scaling, Py_ssize_t n) noexcept nogil
    cdef void update_factors(self, Scaling scaling, Py_ssize_t n) noexcept nogil
