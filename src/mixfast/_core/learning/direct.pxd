from mixfast._core.learning.kernel cimport MF_TILE, mf_layout
from mixfast._core.learning.repeats cimport GramCache
from mixfast._core.learning.store cimport BLOCK, TermStore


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
    # The blocks until repeats are next merged, which is 0 while many are found; and scratch for it.
    cdef Py_ssize_t merge_wait
    cdef Py_ssize_t[::1] slots
    # Whether steps use the centres' Gram matrix. Then `places` has each step's term, and `n_new`
    # counts the terms that this block has added.
    cdef readonly bint is_cached
    cdef GramCache cache
    cdef Py_ssize_t places[BLOCK]
    cdef Py_ssize_t n_new

    cdef int grow(self, Py_ssize_t n_terms) except -1
    cdef int find_places(self, const double* x, Py_ssize_t n) except -1 nogil
    cdef void merge_if_due(self) noexcept nogil
    cdef void truncate(self) noexcept nogil
    cdef void clear(self) noexcept nogil


cdef inline double* term_at(DirectStore store, Py_ssize_t index) noexcept nogil:
    """The term's first coordinate. The others, then its coefficients, follow MF_TILE apart."""
    return store.tiles + (index - index % MF_TILE) * store.rows + index % MF_TILE


cdef inline void add_row_sums(DirectStore store, const double* row, double* values) noexcept nogil:
    """Add the functions' values at a point, given its kernel with whole tiles of centres."""
    cdef double parts[8]
    cdef const double* coefficients
    cdef Py_ssize_t c, tile, group, k
    for c in range(store.n_functions):
        for k in range(8):
            parts[k] = 0
        for tile in range((store.n_terms + MF_TILE - 1) // MF_TILE):
            coefficients = store.tiles + (tile * store.rows + store.dim + c) * MF_TILE
            for group in range(MF_TILE // 8):
                for k in range(8):
                    parts[k] += row[tile * MF_TILE + 8 * group + k] * coefficients[8 * group + k]
        values[c] += (((parts[0] + parts[4]) + (parts[2] + parts[6]))
                      + ((parts[1] + parts[5]) + (parts[3] + parts[7])))
