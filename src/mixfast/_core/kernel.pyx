"""A kernel's terms, laid out for the C code."""

from libc.math cimport pow, sqrt
from libc.stdlib cimport calloc, free

import numpy as np

KINDS = {
    "rbf": MF_RBF,
    "matern12": MF_MATERN12,
    "matern32": MF_MATERN32,
    "matern52": MF_MATERN52,
    "sobolev": MF_SOBOLEV,
    "polynomial": MF_POLYNOMIAL,
}
TWICE_NU = {"matern12": 1, "matern32": 3, "matern52": 5}


cdef class CompiledKernel:
    def __cinit__(self, terms, Py_ssize_t dim):
        cdef mf_term* specs = <mf_term*> calloc(max(len(terms), 1), sizeof(mf_term))
        cdef Py_ssize_t t
        cdef double length
        if specs == NULL:
            raise MemoryError
        self.spec = mf_kernel(specs, len(terms), dim)
        stretches = np.ones((len(terms), dim))
        self.stretches = stretches
        for t, term in enumerate(terms):
            length = term.length_scale[0]
            if len(set(term.length_scale)) > 1:
                length = 1
                stretches[t] /= term.length_scale
                specs[t].stretch = &self.stretches[t, 0]
            specs[t].kind = KINDS[term.kind]
            specs[t].degree = term.degree
            specs[t].coef0 = term.coef0
            specs[t].amplitude = term.amplitude
            if specs[t].kind == MF_RBF:
                specs[t].rate = 0.5 / (length * length)
            else:
                specs[t].rate = sqrt(TWICE_NU.get(term.kind, 1)) / length

    def __dealloc__(self):
        free(<void*> self.spec.terms)

    cdef double diagonal(self, const double* x) noexcept nogil:
        cdef double value, total = 0
        cdef const mf_term* term
        cdef Py_ssize_t t, j
        for t in range(self.spec.n_terms):
            term = self.spec.terms + t
            value = 1
            if term.kind == MF_SOBOLEV:
                for j in range(self.spec.dim):
                    value *= 1 + x[j]
            elif term.kind == MF_POLYNOMIAL:
                value = term.coef0
                for j in range(self.spec.dim):
                    value += x[j] * x[j]
                value = pow(value, term.degree)
            total += term.amplitude * value
        return total
