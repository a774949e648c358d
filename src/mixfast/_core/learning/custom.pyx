"""The direct engine's store for a user's kernel, which has no vector function.

The kernel may fail or misbehave, so a block gets all its values before it changes anything.
"""

from libc.math cimport fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from mixfast._core.learning.direct cimport DirectStore, term_at
from mixfast._core.learning.kernel cimport MF_TILE, UserKernel
from mixfast._core.learning.store cimport BLOCK, Addition

import numpy as np

cdef enum:
    # Centres in one call of the kernel.
    CHUNK = 1024

DIVERGED = "the learner has diverged: its kernel is not positive definite"


cdef int evaluate_by_calls(DirectStore store, const double* x, Py_ssize_t n,
                           double* values) except -1 nogil:
    """`evaluate`, from the kernel's Gram matrices."""
    cdef Py_ssize_t most = min(CHUNK, store.n_terms), first = 0, m, i, j, c
    cdef double* centres = <double*> malloc((1 + most * (store.dim + n)) * sizeof(double))
    cdef double* gram = centres + most * store.dim
    cdef const double* term
    cdef Py_ssize_t stride = store.n_functions
    if centres == NULL:
        raise MemoryError
    memset(values, 0, n * store.n_functions * sizeof(double))
    try:
        while first < store.n_terms:
            m = min(most, store.n_terms - first)
            for i in range(m):
                for j in range(store.dim):
                    centres[i * store.dim + j] = term_at(store, first + i)[j * MF_TILE]
            store.kernel.fill(centres, m, x, n, gram)
            for i in range(m):
                term = term_at(store, first + i) + store.dim * MF_TILE
                for c in range(store.n_functions):
                    for j in range(n):
                        values[j * stride + c] += term[c * MF_TILE] * gram[i * n + j]
            first += m
    finally:
        free(centres)
    for j in range(n):
        if not fabs(values[j * stride]) < 1e150:
            raise ValueError(DIVERGED)
    return 0


cdef int require_moderate_terms(DirectStore store) except -1 nogil:
    """Check for divergence, before steps whose values are not known yet."""
    cdef Py_ssize_t i
    for i in range(store.n_terms):
        if not fabs(term_at(store, i)[store.dim * MF_TILE]) < 1e200:
            raise ValueError(DIVERGED)
    return 0


cdef class CustomStore(DirectStore):
    """A `DirectStore` for a `UserKernel`."""

    # The Gram matrix of the block in hand, and its number of points.
    cdef double[::1] block_gram
    cdef Py_ssize_t block_size

    def __init__(self, UserKernel kernel not None, scaling, c_k, tol, pair_cost):
        super().__init__(kernel, scaling, c_k, tol, pair_cost)
        self.block_gram = np.empty(BLOCK * BLOCK)

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        return evaluate_by_calls(self, x, n, values)

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        if self.is_cached:
            require_moderate_terms(self)
            return DirectStore.begin_steps(self, x, n, values)
        self.block_values, self.block_size = values, n
        self.evaluate(x, n, values)
        return self.kernel.fill(x, n, x, n, &self.block_gram[0])

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        # Otherwise each step brings the later values of its block up to date.
        if self.is_cached:
            DirectStore.evaluate_step(self, i, x, values)

    cdef void add_step(self, const Addition* step) noexcept nogil:
        cdef const double* row = &self.block_gram[step.i * self.block_size]
        cdef Py_ssize_t j, c
        if self.is_cached:
            DirectStore.add_step(self, step)
            return
        (<UserKernel> self.kernel).known_diagonal = row[step.i]
        DirectStore.add_step(self, step)
        for c in range(self.n_functions):
            for j in range(step.i + 1, self.block_size):
                self.block_values[j * self.n_functions + c] += step.amounts[c] * row[j]
