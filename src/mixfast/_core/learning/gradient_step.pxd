cimport cython

from mixfast._core.learning.guard cimport DivergenceGuard
from mixfast._core.learning.loss cimport CompiledLoss, mf_rule
from mixfast._core.learning.samples cimport Samples
from mixfast._core.learning.schedule cimport BlockPlan
from mixfast._core.learning.store cimport BLOCK, FunctionStore
from mixfast._core.learning.sum cimport SumStore


# What `take_known` needs of a step whose shrinking is done.
cdef struct OpenStep:
    double gain, weight
    # The largest |y| of its batch, and the amplification that is yet to be passed on.
    double size, amplification


@cython.final
cdef class GradientRule:
    cdef BlockPlan plan
    cdef CompiledLoss loss
    cdef DivergenceGuard guard
    cdef double c_k_squared
    # The plan and the options, as the C code sees them. `now` also has the samples in hand.
    cdef mf_rule rule, now
    cdef bint has_next_states, is_plain
    # For each sample in hand, the functions' values before its step, and its derivatives.
    cdef double[::1] values, derivatives
    cdef double gains[BLOCK]

    # For a store without a loop of its own: the store, its points, and what it has begun of their
    # values; the point that it evaluated last, with those values; and any open step.
    cdef void* store
    cdef const double* points
    cdef double[::1] begun, latest_values
    cdef Py_ssize_t latest
    cdef OpenStep* open_step

    # The first samples whose next states are known to be the following ones; those states' places
    # among the points, and any others'; and room for the points.
    cdef Py_ssize_t n_on_path
    cdef int following[BLOCK]
    cdef int places[BLOCK]
    cdef double[::1] gathered
    # For each sample in hand, the discounted values at its next state.
    cdef double[::1] discounted

    # For `run_fused_part`: the steps' numbers, and how many the rest of the sum has taken.
    cdef double numbers[BLOCK]
    cdef Py_ssize_t n_taken

    cdef Py_ssize_t most_samples(self, FunctionStore store, Samples samples,
                                 Py_ssize_t n) noexcept nogil
    cdef int take_steps(self, FunctionStore store, Samples samples, double* out,
                        Py_ssize_t n) except -1 nogil
    cdef OpenStep open(self, FunctionStore store, double size, double mean_weight) noexcept nogil
    cdef int take_known(self, FunctionStore store, OpenStep* step, const double* x,
                        double* derivatives, Py_ssize_t n) except -1 nogil
    cdef Py_ssize_t gather_points(self, Samples samples, Py_ssize_t n,
                                  Py_ssize_t dim) noexcept nogil
    cdef int follow(self, FunctionStore store, Py_ssize_t n_points, Py_ssize_t n,
                    bint may_fuse) except -1 nogil
    cdef int take_plain_steps(self, FunctionStore store, Py_ssize_t n) except -1 nogil
    cdef bint run_fused_part(self, SumStore store, Py_ssize_t n) except -1 nogil
    cdef void fill_predictions(self, FunctionStore store, double weight, Py_ssize_t n_iterates,
                               Py_ssize_t n, double* out) noexcept nogil
