cimport cython
from libc.stdint cimport int64_t

from mixfast._core.learning.arena cimport Arena
from mixfast._core.learning.interactions cimport (
    MF_MOST_AXES,
    Box,
    Interaction,
    InteractionFitter,
    mf_translation,
)
from mixfast._core.learning.kernel cimport MF_TILE
from mixfast._core.learning.scaling cimport mf_functions


cdef enum:
    # A set of axes has a bit for each. Its split has at most so many parts.
    SETS_OF_AXES = 8
    MOST_PARTS = 8

# From one of a split's parts to a cell where the kernel is a polynomial.
cdef struct SmoothLink:
    Cell* target
    const mf_translation* matrix
    int part, flips

# From one cell to another, and the axes along which each is to be split.
cdef struct RoughLink:
    Cell* target
    int axes, target_axes

# What a sum reads comes first, in few cache lines.
cdef struct Cell:
    # As a source: its waiting terms, in the tiles of kernel_sums.h.
    double* tiles
    Py_ssize_t n_terms
    int64_t terms_epoch
    # As a target: a polynomial for each function, and the cells whose terms are summed directly.
    double* polynomials
    int64_t polynomials_epoch
    Cell** near
    int degree, n_near
    # The kernel within the cell, if it is smooth there.
    const mf_translation* within
    Box box
    # For each set of axes, its parts in the order of `part_of`, or NULL.
    Cell* parts[SETS_OF_AXES]
    # As a source again. The first part of a split has the smooth links of all, and their degree.
    RoughLink* rough
    SmoothLink* smooth
    int n_rough, n_smooth, moments_degree
    # The room in `near`, and the links that have joined it or are about to.
    int near_capacity, n_promised
    # A bit for each set of axes along which its terms are split. It has none until its first flush.
    int splits, is_queued
    Py_ssize_t capacity, flush_at
    Cell* next_in_queue
    double padding


@cython.final
cdef class CellTree:
    cdef Arena arena
    cdef InteractionFitter fitter
    # Owns the matrices that links point to.
    cdef set interactions
    cdef Cell* root
    cdef Cell* queue
    cdef mf_functions functions
    cdef int dim, n_sums, rows
    cdef double lengths[MF_MOST_AXES]
    cdef double[:, ::1] rescalings
    cdef int64_t epoch
    cdef double[::1] moments

    cdef int add(self, const double* terms, Py_ssize_t n) except -1 nogil
    cdef int flush_all(self, pool) except -1 nogil
    cdef int reserve_parts(self, const Cell* cell, int axes, Cell* parts) except -1 nogil
    cdef int reserve_terms(self, Cell* cell, Py_ssize_t n) except -1 nogil
    cdef void deliver(self, const Cell* cell, int axes, Cell* parts) noexcept nogil
    cdef void translate(self, const Cell* parts, const int* used, Py_ssize_t size) noexcept nogil
    cdef void update_terms(self, Cell* cell) noexcept nogil
    cdef void clear_terms(self, Cell* cell) noexcept nogil
    cdef int split(self, Cell* cell, pool) except -1
    cdef Cell* parts_of(self, Cell* cell, int axes) except NULL
    cdef double link(self, Cell* sources, int n, list targets, pool) except -1
    cdef list interactions_of(self, Cell* sources, int n, list targets, pool)
    cdef list refined(self, Cell* source, tuple pair, pool)
    cdef int add_rough(self, Cell* source, Cell* target, Interaction found) except -1
    cdef bint can_split(self, const Cell* cell, int axes) noexcept
    cdef int reserve_degree(self, Cell* cell, int degree) except -1
    cdef int longest(self, const Box* box, int axes) noexcept
    cdef int merge_repeats(self, Cell* cell) except -1


cdef inline bint is_single(int axes) noexcept nogil:
    """A split along one axis makes quarters, which saves levels. Any other makes halves."""
    return axes == 1 or axes == 2 or axes == 4


cdef inline int n_parts(int axes) noexcept nogil:
    return 1 if axes == 0 else 8 if axes == 7 else 4


cdef inline int part_of(const Cell* cell, int axes, const double* x,
                        Py_ssize_t step) noexcept nogil:
    """Which of the cell's parts has a point, whose coordinates lie `step` apart."""
    cdef int j = axes >> 1, number = 0
    cdef double offset
    if is_single(axes):
        offset = 2 * (x[j * step] - cell.box.centre[j])
        return (offset >= -cell.box.half[j]) + (offset >= 0) + (offset >= cell.box.half[j])
    for j in range(MF_MOST_AXES):
        if axes >> j & 1:
            number = 2 * number + (x[j * step] >= cell.box.centre[j])
    return number


cdef inline double* term_of(const Cell* cell, Py_ssize_t rows, Py_ssize_t i) noexcept nogil:
    """A term's first coordinate. Its other `rows` follow MF_TILE apart."""
    return cell.tiles + (i & -MF_TILE) * rows + (i & MF_TILE - 1)
