from libc.stdint cimport int64_t

from mixfast._core.kernel cimport CompiledKernel

cdef enum:
    # Steps are planned in blocks that end at multiples of this.
    BLOCK = 256
    SERIES_TERMS = 7


cdef class Engine:
    cdef readonly int64_t n_seen
    cdef readonly Py_ssize_t dim
    cdef int channels
    cdef double scale, weight, weight_error, smallest_scale
    cdef double lam, eta, theta, t0, first_gamma, largest_y
    cdef double series[SERIES_TERMS]
    cdef double[::1] low, high, point
    cdef object pool

    cdef double gammas[BLOCK]
    cdef double gains[BLOCK]
    cdef double scales[BLOCK + 1]
    cdef double weights[BLOCK + 1]
    cdef double planned_error
    cdef double sums[2 * BLOCK]

    cdef double cost(self) noexcept nogil
    cdef int reserve(self, Py_ssize_t n) except -1 nogil
    cdef int evaluate(self, const double* x, Py_ssize_t n, double* sums) except -1 nogil
    cdef int run(self, const double* x, const double* y, Py_ssize_t n) except -1 nogil
    cdef void add_term(self, const double* x, double a, double b) noexcept nogil
    cdef void fold(self, double scale, double weight) noexcept nogil
    cdef void note_step(self, const double* x, double y, double gamma, const double* sums,
                        double a, double b) noexcept nogil
    cdef void end_block(self) noexcept nogil

    cdef void fill_gammas(self, Py_ssize_t n) noexcept nogil
    cdef Py_ssize_t plan(self, Py_ssize_t n) noexcept nogil
    cdef double single_step(self, const double* x, double y) except? -1 nogil
    cdef Py_ssize_t advance(self, const double* x, const double* y, double* out,
                            Py_ssize_t n) except -1 nogil
    cdef double value(self, const double* sums) noexcept nogil
    cdef int fill_predictions(self, const double* x, Py_ssize_t n, double* out) except -1 nogil


cdef class TermEngine(Engine):
    cdef CompiledKernel kernel
    cdef double aa, ab, bb
