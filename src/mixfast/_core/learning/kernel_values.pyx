"""Sums of a kernel's terms at rising points of a line, outside any store."""

from mixfast._core.isa cimport active_isa

import numpy as np


cdef extern from "learning/line_sums.h" nogil:
    enum:
        MF_LINE_BLOCK
        MF_LINE_COEFFICIENTS

    ctypedef struct mf_line_kernel:
        const double* coefficients
        int size, decays
        double rate, middle

    ctypedef struct mf_line_ops:
        void add_sums(const mf_line_kernel*, const double* centres, const double* coefficients,
                      Py_ssize_t n, const double* x, Py_ssize_t n_blocks, double* values,
                      double* scratch) noexcept nogil

    const mf_line_ops* mf_line_sums(int isa)


LINE_BLOCK = MF_LINE_BLOCK


def add_line_sums(const double[::1] polynomial, double rate, double middle, bint decays,
                  const double[::1] centres, const double[::1] coefficients, const double[::1] x,
                  double[::1] values):
    """Add a sum of the kernel of line_sums.h to `values`, at rising x in whole `LINE_BLOCK`s."""
    cdef Py_ssize_t n = centres.shape[0], n_blocks = x.shape[0] // MF_LINE_BLOCK
    cdef int size = <int> polynomial.shape[0]
    cdef double[::1] scratch = np.zeros((2 * size + 1) * (n_blocks + 1))
    cdef mf_line_kernel kernel
    if not (0 < size <= (3 if decays else MF_LINE_COEFFICIENTS) and coefficients.shape[0] == n
            and values.shape[0] == x.shape[0] == n_blocks * MF_LINE_BLOCK > 0):
        raise ValueError("the arrays' shapes do not match")
    kernel = mf_line_kernel(&polynomial[0], size, decays, rate, middle)
    if n:
        with nogil:
            mf_line_sums(active_isa()).add_sums(&kernel, &centres[0], &coefficients[0], n, &x[0],
                                                n_blocks, &values[0], &scratch[0])
