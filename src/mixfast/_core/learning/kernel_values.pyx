"""A kernel's values at fixed points, outside any store: as a matrix, and as sums on a line."""

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.kernel cimport MF_TILE, CompiledKernel, mf_layout, mf_sums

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


def kernel_matrix(CompiledKernel kernel not None, const double[:, ::1] left,
                  const double[:, :] right):
    """The matrix of K(left[i], right[j]). Each row is contiguous."""
    cdef Py_ssize_t i, j, n = right.shape[0], dim = kernel.spec.dim
    cdef Py_ssize_t n_tiles = n // MF_TILE + 1
    cdef mf_layout layout = mf_layout(kernel.spec, 0, 0)
    cdef double[:, :, ::1] tiles = np.zeros((n_tiles, dim, MF_TILE))
    cdef double[:, ::1] rows = np.empty((left.shape[0], n_tiles * MF_TILE))
    if not left.shape[1] == right.shape[1] == dim:
        raise ValueError("the points must have the kernel's dimension")
    with nogil:
        for i in range(n):
            for j in range(dim):
                tiles[i // MF_TILE, j, i % MF_TILE] = right[i, j]
        for i in range(left.shape[0]):
            mf_sums(active_isa()).fill_row(&layout, &tiles[0, 0, 0], n, &left[i, 0], &rows[i, 0])
    return rows.base[:, :n]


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
