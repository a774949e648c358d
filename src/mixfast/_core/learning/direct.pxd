from mixfast._core.learning.kernel cimport MF_TILE, mf_layout
from mixfast._core.learning.store cimport TermStore


cdef class DirectStore(TermStore):
    cdef mf_layout layout
    cdef object storage
    cdef double* tiles
    cdef readonly Py_ssize_t n_terms
    cdef Py_ssize_t capacity, rows
    cdef double pair_cost, c_k, tol
    # Of the recent |y|. The least leaves out zeros, and is 0 until there is another.
    cdef double largest_value, least_value
    # Bounds on the K-norm of what dropping terms has taken from f, and from the sum of iterates.
    cdef double error_bound, sum_error_bound
    # The block in hand: its points, their values, and how many centres those already count.
    cdef const double* block_x
    cdef double* block_values
    cdef Py_ssize_t n_summed

    cdef int grow(self, Py_ssize_t n_terms) except -1
    cdef void clear(self) noexcept nogil


cdef inline double* term_at(DirectStore store, Py_ssize_t index) noexcept nogil:
    """The term's first coordinate. The others, then its coefficients, follow MF_TILE apart."""
    return store.tiles + (index - index % MF_TILE) * store.rows + index % MF_TILE
