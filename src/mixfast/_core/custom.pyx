"""The direct engine for a user's kernel: a compiled one, or else any function of two arrays.

The kernel may fail or misbehave, so a block gets all its values before it changes anything.
"""

from libc.math cimport fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from mixfast cimport embed
from mixfast._core.direct cimport MF_TILE, Direct, term_at
from mixfast._core.engine cimport BLOCK
from mixfast._core.kernel cimport CompiledKernel

import numpy as np

cdef enum:
    # Centres in one call of the kernel.
    CHUNK = 1024

# C_K may have been read off a grid.
cdef double LENIENCE = 1.01


cdef class StatedDiagonal(CompiledKernel):
    cdef double value

    cdef double diagonal(self, const double* x) noexcept nogil:
        return self.value


cdef class Custom(Direct):
    cdef embed.Kernel compiled
    cdef object gram
    cdef double amplitude
    cdef double[::1] triangle

    def __init__(self, setup):
        super().__init__(setup)
        self.gram, self.triangle = setup.gram, np.empty(BLOCK * BLOCK)
        if len(setup.terms) == 1 and isinstance(setup.terms[0].function, embed.Kernel):
            self.compiled, self.amplitude = setup.terms[0].function, setup.terms[0].amplitude

    def _compile(self, terms):
        return StatedDiagonal((), self.dim)

    cdef int fill(self, const double* left, Py_ssize_t n, const double* right, Py_ssize_t m,
                  double* out) except -1 nogil:
        cdef Py_ssize_t i, j, dim = self.dim
        if self.compiled is None:
            with gil:
                np.asarray(<double[:n, :m]> out)[:] = self.gram(
                    np.array(<double[:n, :dim]> <double*> left),
                    np.array(<double[:m, :dim]> <double*> right),
                )
        else:
            for i in range(n):
                for j in range(m):
                    out[i * m + j] = self.amplitude * self.compiled.value(left + i * dim,
                                                                          right + j * dim, dim)
        for i in range(n * m):
            if not fabs(out[i]) <= LENIENCE * self.c_k * self.c_k:
                with gil:
                    raise ValueError(
                        f"the kernel gave {out[i]}, but C_K^2 = sup K(x, x) was taken to be "
                        f"{self.c_k * self.c_k:g}; state it as kernels.Custom(function, c_k=...)"
                    )
        return 0

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* sums) except -1 nogil:
        cdef Py_ssize_t most = min(CHUNK, self.n_terms), first = 0, m, i, j, c
        cdef double* centres = <double*> malloc((1 + most * (self.dim + n)) * sizeof(double))
        cdef double* values = centres + most * self.dim
        cdef const double* term
        if centres == NULL:
            raise MemoryError
        memset(sums, 0, 2 * n * sizeof(double))
        try:
            while first < self.n_terms:
                m = min(most, self.n_terms - first)
                for i in range(m):
                    for j in range(self.dim):
                        centres[i * self.dim + j] = term_at(self, first + i)[j * MF_TILE]
                self.fill(centres, m, x, n, values)
                for i in range(m):
                    term = term_at(self, first + i) + self.dim * MF_TILE
                    for c in range(self.channels):
                        for j in range(n):
                            sums[2 * j + c] += term[c * MF_TILE] * values[i * n + j]
                first += m
        finally:
            free(centres)
        for j in range(n):
            if not fabs(sums[2 * j]) < 1e150:
                raise ValueError("the learner has diverged: its kernel is not positive definite")
        return 0

    cdef int run(self, const double* x, const double* y, Py_ssize_t n) except -1 nogil:
        cdef const double* row
        cdef Py_ssize_t i, j
        cdef double a, b
        self.evaluate(x, n, self.sums)
        self.fill(x, n, x, n, &self.triangle[0])
        for i in range(n):
            row = &self.triangle[i * n]
            a = self.gains[i] * (y[i] - self.scales[i] * self.sums[2 * i])
            b = -self.weights[i] * a
            (<StatedDiagonal> self.kernel).value = row[i]
            self.note_step(x + i * self.dim, y[i], self.gammas[i], self.sums + 2 * i, a, b)
            self.add_term(x + i * self.dim, a, b)
            for j in range(i + 1, n):
                self.sums[2 * j] += a * row[j]
                self.sums[2 * j + 1] += b * row[j]
        return 0

    cdef double single_step(self, const double* x, double y) except? -1 nogil:
        self.fill(x, 1, x, 1, &(<StatedDiagonal> self.kernel).value)
        return Direct.single_step(self, x, y)
