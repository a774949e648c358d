"""The loops of mixfast/targets.py, where NumPy would take several times as long."""

from libc.math cimport M_PI, exp, floor

from mixfast._core.elementary cimport mf_elementary
from mixfast._core.isa cimport active_isa

import numpy as np


cdef enum:
    # The entries that stay in the first cache between passes. A multiple of the widest vector.
    STRIDE = 512


def row_means(const double[:, :] rows):
    means = np.empty(rows.shape[0])
    cdef double[::1] out = means
    cdef Py_ssize_t i, j
    cdef double total
    with nogil:
        for i in range(rows.shape[0]):
            total = 0
            for j in range(rows.shape[1]):
                total += rows[i, j]
            out[i] = total / rows.shape[1]
    return means


def sine(const double[::1] x, double[::1] out):
    """out = sin(2 pi x)."""
    with nogil:
        mf_elementary(active_isa()).sine(&x[0], x.shape[0], 2 * M_PI, &out[0])


def bump(const double[::1] x, double[::1] out):
    """out = exp(-50 (x - 1/2)^2)."""
    cdef double squares[STRIDE]
    cdef Py_ssize_t i, n, first = 0
    with nogil:
        while first < x.shape[0]:
            n = min(STRIDE, x.shape[0] - first)
            for i in range(n):
                out[first + i] = squares[i] = (x[first + i] - 0.5) * (x[first + i] - 0.5)
            mf_elementary(active_isa()).exp(squares, n, -50, 1)
            # That clips the exponent at -700.
            for i in range(n):
                out[first + i] = squares[i] if out[first + i] < 14 else exp(-50 * out[first + i])
            first += n


def periodic_polynomial(const double[::1] coefficients, const double[::1] x, double[::1] out):
    """A polynomial in x - 1/2 on [0, 1], lowest power first, repeated with the period 1."""
    cdef double offsets[STRIDE]
    cdef double totals[STRIDE]
    cdef double u, coefficient
    cdef Py_ssize_t i, k, n, first = 0
    with nogil:
        while first < x.shape[0]:
            n = min(STRIDE, x.shape[0] - first)
            for i in range(n):
                u = x[first + i]
                offsets[i], totals[i] = (u if 0 <= u <= 1 else u - floor(u)) - 0.5, 0
            for k in reversed(range(1, coefficients.shape[0])):
                coefficient = coefficients[k]
                for i in range(n):
                    totals[i] = (totals[i] + coefficient) * offsets[i]
            for i in range(n):
                out[first + i] = totals[i] + coefficients[0]
            first += n
