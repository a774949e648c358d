"""Base classes for Cython code that embeds mixfast. embed.pxd documents their methods."""

from libc.math cimport NAN

import numpy as np

from mixfast._lib.checks import points


cdef class Kernel:
    cdef double value(self, const double* x, const double* y, Py_ssize_t dim) noexcept nogil:
        return NAN

    def __call__(self, X, Y):
        """The Gram matrix."""
        cdef const double[:, ::1] left = points("X", X, None)
        cdef const double[:, ::1] right = points("Y", Y, left.shape[1])
        cdef double[:, ::1] gram = np.empty((left.shape[0], right.shape[0]))
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(left.shape[0]):
                for j in range(right.shape[0]):
                    gram[i, j] = self.value(&left[i, 0], &right[j, 0], left.shape[1])
        return np.asarray(gram)


cdef class Sampler:
    cdef double hinv(self, double u, double p) noexcept nogil:
        return NAN


cdef class Learner:
    cdef int update(self, const double* x, const double* y, Py_ssize_t n,
                    double* out) except -1 nogil:
        raise TypeError("get a Learner from KernelLearner.handle(dim)")

    cdef int predict(self, const double* x, Py_ssize_t n, double* out) except -1 nogil:
        raise TypeError("get a Learner from KernelLearner.handle(dim)")


cdef class Chain:
    cdef int sample(self, Py_ssize_t n, double* out) except -1 nogil:
        raise TypeError("get a Chain from a chain's handle(rng)")
