cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef extern from "learning/scaling.h" nogil:
    enum:
        MF_MOST_FUNCTIONS
        MF_MOST_VALUES

    ctypedef struct mf_functions:
        int n, n_outputs

    double MF_SUM(double weight, double a, double b)
    double MF_SUM_AMOUNT(double weight, double amount)
    void MF_ADD_RESCALED(mf_functions, double* totals, const double* parts, const double* since)
    void mf_rescale(mf_functions, double* numbers, Py_ssize_t size, double scale, double weight)


@cython.final
cdef class Scaling:
    cdef mf_functions functions
    cdef bint averages
    # Set for a moment, to predict with the last iterate although there is a mean.
    cdef public bint shows_iterate
    # `weight_error` is the rounding error of `weight`, which is a compensated sum.
    cdef double scale, weight, weight_error, smallest_scale
    cdef int64_t n_iterates

    cdef void restart_mean(self) noexcept nogil
    cdef void predict(self, const double* numbers, Py_ssize_t n_records, Py_ssize_t size,
                      double* out) noexcept nogil


@cython.final
cdef class RunningNorm:
    cdef Scaling scaling
    # The inner products <A, A>, <A, B> and <B, B>, summed over the outputs.
    cdef double aa, ab, bb
    # The largest that aa and bb have been, which sets the size of their rounding errors.
    cdef double peak_aa, peak_bb

    cdef void rescale(self, double scale, double weight) noexcept nogil


@cython.final
cdef class SparseRescaler:
    cdef double[:, ::1] vectors
    cdef Py_ssize_t n_outputs
    # The weights in use. The rest are 0.
    cdef Py_ssize_t size
    cdef Py_ssize_t chunk_size
    cdef double sparsity
    # Whether every chunk in which A is not 0 is in the list `live`.
    cdef bint tracking
    cdef int32_t[::1] live
    cdef uint8_t[::1] is_live
    cdef Py_ssize_t n_live
    # The number of weights written since the last rescaling.
    cdef double written

    cdef bint wants_marks(self, double n_weights) noexcept nogil
    cdef void mark(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void mark_chunk(self, Py_ssize_t chunk) noexcept nogil
    cdef void rescale(self, double scale, double weight) noexcept nogil
    cdef void prefetch(self, Py_ssize_t chunk) noexcept nogil
    cdef bint rescale_span(self, Py_ssize_t start, Py_ssize_t n, double scale,
                           double weight) noexcept nogil


cdef inline void add_to_norm(RunningNorm norm, const double* values, const double* amounts,
                             double diagonal) noexcept nogil:
    """Count amounts[c] K(x, .), given the functions' values at x before that, and K(x, x)."""
    cdef Py_ssize_t c, n_outputs = norm.scaling.functions.n_outputs
    cdef double a, b
    for c in range(n_outputs):
        a = amounts[c]
        norm.aa += a * (2 * values[c] + a * diagonal)
        if norm.scaling.averages:
            b = amounts[n_outputs + c]
            norm.ab += a * values[n_outputs + c] + b * (values[c] + a * diagonal)
            norm.bb += b * (2 * values[n_outputs + c] + b * diagonal)
    norm.peak_aa, norm.peak_bb = max(norm.peak_aa, norm.aa), max(norm.peak_bb, norm.bb)


# Lazy rescaling. `rescalings` has a pair for each epoch: the (scale, weight) of the one rescaling
# that brings numbers of that epoch up to date.

cdef inline int64_t open_epoch(double* rescalings, int64_t now, double scale,
                               double weight) noexcept nogil:
    """Record a rescaling, and return the new epoch, for which there must be a row of zeros."""
    cdef int64_t epoch = now
    cdef double* since
    # An epoch whose scale has died away is final, so this loop is short.
    while epoch >= 0 and rescalings[2 * epoch] != 0:
        since = rescalings + 2 * epoch
        since[1] += weight * since[0]
        since[0] = since[0] * scale if fabs(since[0] * scale) > 1e-60 else 0
        epoch -= 1
    rescalings[2 * now + 2] = 1
    return now + 1


cdef inline void bring_up_to_date(const double* rescalings, int64_t now, mf_functions functions,
                                  double* numbers, Py_ssize_t size, int64_t* epoch) noexcept nogil:
    """Rescale a record of the given epoch, which has `size` numbers for each function."""
    if now != 0 and epoch[0] != now:
        mf_rescale(functions, numbers, size, rescalings[2 * epoch[0]], rescalings[2 * epoch[0] + 1])
        epoch[0] = now
