"""Weights on a basis for a box, as an index of the adaptive engine: NaN outside the box."""

cimport cython
from libc.math cimport NAN
from libc.stdlib cimport free, malloc

from mixfast._core.learning.spectral cimport SpectralStore


@cython.final
cdef class BoxedStore(SpectralStore):
    """A `SpectralStore` for the box from `low` to `high`."""

    cdef const double[::1] low, high

    def __init__(self, basis, scaling, low, high):
        super().__init__(basis, len(low), scaling)
        self.low, self.high = low, high

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        cdef Py_ssize_t i, j, dim = self.dim
        cdef double* inside = <double*> malloc(n * dim * sizeof(double))
        if inside == NULL:
            raise MemoryError
        for i in range(n):
            for j in range(dim):
                inside[i * dim + j] = min(max(x[i * dim + j], self.low[j]), self.high[j])
        try:
            SpectralStore.evaluate(self, inside, n, values)
            for i in range(n * dim):
                if inside[i] != x[i]:
                    values[i // dim * self.n_functions] = NAN
        finally:
            free(inside)
        return 0

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        return self.evaluate(x, n, values)
