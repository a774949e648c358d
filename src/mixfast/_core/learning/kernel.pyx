"""Kernels for compiled code.

A `CompiledKernel` has its terms laid out for the vector functions of
src/simd/learning/kernel_values.h. A `UserKernel` has no such terms, and only fills Gram matrices.
"""

cimport numpy as cnp
from libc.math cimport fabs, isfinite
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from mixfast._core.arrays cimport copy_of
from mixfast._core.isa cimport active_isa
from mixfast._core.per_step cimport mf_per_step

import numpy as np

cnp.import_array()


cdef enum:
    # The columns of a Gram matrix that are filled at a time.
    COLUMNS = 8 * MF_TILE

# Values may pass C_K^2 by this factor, because C_K may have been read off a grid.
DIAGONAL_SLACK = 1.01
cdef double SLACK = DIAGONAL_SLACK


cdef int kind_of(str function) except -1:
    """The place in MF_KERNELS of the vector function with this name."""
    cdef const mf_sum_ops* ops = mf_sums(active_isa())
    cdef int kind = 0
    while ops.names[kind] != NULL:
        if ops.names[kind].decode("ascii") == function:
            return kind
        kind += 1
    raise ValueError(f"there is no vector function named {function!r}")


cdef class CompiledKernel:
    """A sum of terms, each given as a pair of an amplitude and a `VectorForm`."""

    def __cinit__(self, terms, Py_ssize_t dim, *args):
        cdef mf_term* specs = <mf_term*> calloc(max(len(terms), 1), sizeof(mf_term))
        cdef Py_ssize_t t
        if specs == NULL:
            raise MemoryError
        self.spec = mf_kernel(specs, len(terms), dim)
        stretches = np.ones((len(terms), dim))
        longest = max([len(form.coefficients) for _, form in terms] + [1])
        coefficients = np.zeros((len(terms), longest))
        self.stretches, self.coefficients = stretches, coefficients
        for t, (amplitude, form) in enumerate(terms):
            specs[t] = mf_term(kind_of(form.function), form.degree, form.coef0, amplitude,
                               form.rate, NULL, &self.coefficients[t, 0])
            coefficients[t, :len(form.coefficients)] = form.coefficients
            if form.stretch is not None:
                stretches[t] = form.stretch
                specs[t].stretch = &self.stretches[t, 0]

    def __dealloc__(self):
        free(<void*> self.spec.terms)

    cdef double diagonal(self, const double* x) noexcept nogil:
        return mf_sums(active_isa()).diagonal(&self.spec, x)

    cdef int fill(self, const double* left, Py_ssize_t n, const double* right, Py_ssize_t m,
                  double* out) except -1 nogil:
        """Write the matrix of K(left[i], right[j]). Threads may call this at once."""
        cdef mf_layout layout = mf_layout(self.spec, 0, 0)
        cdef Py_ssize_t i, j, size, first = 0, dim = self.spec.dim
        cdef double row[COLUMNS]
        cdef double* tiles = <double*> calloc(min(COLUMNS, m + MF_TILE) * dim, sizeof(double))
        if tiles == NULL:
            raise MemoryError
        while first < m:
            size = min(COLUMNS, m - first)
            for i in range(size):
                for j in range(dim):
                    tiles[(i & -MF_TILE) * dim + j * MF_TILE + (i & MF_TILE - 1)] = (
                        right[(first + i) * dim + j]
                    )
            for i in range(n):
                mf_sums(active_isa()).fill_row(&layout, tiles, size, left + i * dim, row)
                memcpy(out + i * m + first, row, size * sizeof(double))
            first += size
        free(tiles)
        return 0

    def matrix(self, const double[:, ::1] left, const double[:, ::1] right):
        """The matrix of K(left[i], right[j])."""
        cdef double[:, ::1] out = np.empty((left.shape[0], right.shape[0]))
        if not left.shape[1] == right.shape[1] == self.spec.dim:
            raise ValueError("the points must have the kernel's dimension")
        if left.shape[0] and right.shape[0]:
            with nogil:
                self.fill(&left[0, 0], left.shape[0], &right[0, 0], right.shape[0], &out[0, 0])
        return out.base


cdef class UserKernel(CompiledKernel):
    """`amplitude` times gram(X, Y), or times `compiled` if that is given. `terms` must be empty.

    `gram` must return a contiguous array of doubles in the right shape.
    """

    def __init__(self, terms, dim, gram, compiled, double amplitude, double c_k_squared):
        self.gram, self.compiled, self.amplitude = gram, compiled, amplitude
        self.c_k_squared = c_k_squared

    cdef double diagonal(self, const double* x) noexcept nogil:
        return self.known_diagonal

    cdef int fill(self, const double* left, Py_ssize_t n, const double* right, Py_ssize_t m,
                  double* out) except -1 nogil:
        """Also check the values against C_K."""
        cdef Py_ssize_t i, j, dim = self.spec.dim
        cdef double most = SLACK * self.c_k_squared
        cdef const double* values
        if n * m == 0:
            return 0
        if self.compiled is None:
            with gil:
                gram = self.gram(copy_of(left, n, dim), copy_of(right, m, dim))
                values = <const double*> cnp.PyArray_DATA(gram)
                for i in range(n * m):
                    out[i] = self.amplitude * values[i]
                del gram
        else:
            for i in range(n):
                for j in range(m):
                    out[i * m + j] = self.amplitude * self.compiled.value(left + i * dim,
                                                                          right + j * dim, dim)
        if mf_per_step(active_isa()).within(out, n * m, -most, most):
            return 0
        i = 0
        while fabs(out[i]) <= most:
            i += 1
        with gil:
            if self.compiled is None and not isfinite(out[i]):
                x, y = copy_of(left + i // m * dim, 1, dim), copy_of(right + i % m * dim, 1, dim)
                raise ValueError(f"the kernel function is {out[i]} at {x[0]} and {y[0]}")
            raise ValueError(
                f"the kernel gave {out[i]}, but C_K^2 = sup K(x, x) was taken to be "
                f"{self.c_k_squared:g}; state it as kernels.Custom(function, c_k=...)"
            )
