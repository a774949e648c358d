"""The errors of many functions at once, from their weights on a small basis."""

from libc.math cimport fabs, frexp, hypot, ldexp, sqrt

import numpy as np


cdef double norm_of(const double* values, Py_ssize_t n) noexcept nogil:
    cdef double largest = 0, total = 0, per_unit
    cdef Py_ssize_t i
    cdef int exponent
    for i in range(n):
        largest = max(largest, fabs(values[i]))
    frexp(largest, &exponent)
    per_unit = ldexp(1, -max(exponent, -1000))
    for i in range(n):
        total += (values[i] * per_unit) * (values[i] * per_unit)
    return sqrt(total) / per_unit


cdef class Gauge:
    """Each row of `images` is a function in an orthonormal basis of L2, in which row j ends at j.

    They are the features, then f_lambda, then the target. `limit` has f_lambda's weights, or is
    None. `tail` is the target's norm beyond the quadrature.
    """

    cdef const double[:, ::1] images
    cdef const double[::1] limit
    cdef double tail

    def __init__(self, images, limit, double tail):
        self.images, self.limit, self.tail = images, limit, tail

    def errors(self, const double[:, ::1] weights):
        """For each row of weights, what `Yardstick.errors` gives, along the last axis."""
        cdef Py_ssize_t t, i, j, size = weights.shape[1], n = size + 2
        cdef double[:, :, ::1] errors = np.zeros((2, 3, weights.shape[0]))
        cdef double[:, ::1] scratch = np.empty((2, n))
        cdef double* image = &scratch[0, 0]
        cdef double* gap = &scratch[1, 0]
        cdef const double* row
        cdef double weight
        for t in range(weights.shape[0]):
            for i in range(n):
                image[i] = 0
            for j in range(size):
                row, weight = &self.images[j, 0], weights[t, j]
                for i in range(j + 1):
                    image[i] += weight * row[i]
            for j in range(self.limit is None, 2):
                for i in range(n):
                    gap[i] = image[i] - self.images[size + j, i]
                errors[0, 1 + j, t] = norm_of(gap, n)
            errors[1, 2, t] = hypot(errors[0, 2, t], self.tail) - errors[0, 2, t]
            if self.limit is not None:
                for j in range(size):
                    gap[j] = weights[t, j] - self.limit[j]
                errors[0, 0, t] = norm_of(gap, size)
        return errors.base
