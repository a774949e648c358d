from libc.stdint cimport int64_t

from mixfast._core.rls.triangles cimport mf_samples, mf_system


cdef class Posterior:
    cdef Py_ssize_t size, n_outputs
    # R, and a row z for each output.
    cdef double[::1] factor
    cdef double[:, ::1] scaled_means
    # inv(R') times the features that were last evaluated, and the outputs' means there.
    cdef double[::1] projection, means
    cdef double[:, ::1] scratch
    cdef double[::1] shrink_scratch

    cdef int grow(self, Py_ssize_t capacity) except -1
    cdef double evaluate(self, const double* features) noexcept nogil
    cdef void observe(self, const double* y, double noise) noexcept nogil
    cdef mf_system system(self) noexcept nogil
    cdef void learn(self, const mf_samples* samples, double* means) noexcept nogil
    cdef void append(self, double feature) noexcept nogil
    cdef void weights(self, Py_ssize_t output, double* out) noexcept nogil
    cdef void rotate_and_drop(self, Py_ssize_t first, const double* cosines,
                              const double* sines) noexcept nogil
    cdef void forget(self, double kept) noexcept nogil


cdef class LinearRLS:
    cdef Posterior posterior
    cdef Py_ssize_t n_linear
    cdef readonly int64_t n_seen
    # The number of steps between two passes of `Posterior.forget`.
    cdef int64_t period
    cdef double forget
    # The posterior mean of each output's weights, if `is_solved`.
    cdef double[:, ::1] weights
    cdef bint is_solved

    cdef int grow(self, Py_ssize_t n_more) except -1
    cdef double deferred_discount(self) noexcept nogil
    cdef double evaluate(self, const double* linear, const double* x) except? -1 nogil
    cdef void observe(self, const double* x, const double* y, double noise) noexcept nogil
    cdef void finish_step(self) noexcept nogil
    cdef void discount(self, double kept) noexcept nogil
    cdef void solve(self) noexcept nogil
    cdef double mean_at(self, const double* linear, const double* x) noexcept nogil
