# The cells of the multipole tree, and their memory. multipole.pyx has the method.

from cpython.exc cimport PyErr_NoMemory
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset

from mixfast._core.learning.interactions cimport (
    MF_MOST_AXES,
    Box,
    mf_padded_basis_size,
    mf_translation,
)
from mixfast._core.learning.kernel cimport MF_TILE


# From a source cell to a target cell: by a matrix, or else rough along some axes.
cdef struct Link:
    Cell* target
    const mf_translation* matrix
    int rough_axes

cdef struct Cell:
    # As a source: its waiting terms, in the tiles of kernel_sums.h.
    double* tiles
    Py_ssize_t n_terms
    int64_t terms_epoch
    # As a target: a polynomial for each function, and the cells whose terms are summed directly.
    double* polynomials
    Cell** near
    int64_t polynomials_epoch
    int degree, n_near
    Box box
    # Its halves along the axes of each set of bits, or NULL. They are in the order of `half_of`.
    Cell* children[1 << MF_MOST_AXES]
    # The kernel within the cell, if it is smooth there.
    const mf_translation* within
    # As a source again: the smooth links come first, and need moments of this degree.
    Link* links
    int n_smooth, n_links, moments_degree
    # A bit for each set of axes along which it has been split. It has none until its first flush.
    int splits
    Py_ssize_t capacity, flush_at
    bint is_queued
    Cell* next_in_queue


cdef inline void* resized(void* old, Py_ssize_t n_bytes) except NULL nogil:
    cdef void* new = realloc(old, max(n_bytes, 1))
    if new == NULL:
        with gil:
            PyErr_NoMemory()
    return new


cdef inline int n_halves(int axes) noexcept nogil:
    return 1 << (axes & 1) + (axes >> 1 & 1) + (axes >> 2)


cdef inline int half_of(const Cell* cell, int axes, const double* x,
                        Py_ssize_t step) noexcept nogil:
    """Which of the cell's halves has a point, whose coordinates lie `step` apart."""
    cdef int j, number = 0
    for j in range(MF_MOST_AXES):
        if axes >> j & 1:
            number = 2 * number + (x[j * step] >= cell.box.centre[j])
    return number


cdef inline Cell* halves(Cell* cell, int axes) except NULL nogil:
    """The cell's halves along these axes, which are made if need be."""
    cdef int j, number, bit
    cdef Box* box
    if cell.children[axes] == NULL:
        cell.children[axes] = <Cell*> calloc(n_halves(axes), sizeof(Cell))
        if cell.children[axes] == NULL:
            with gil:
                PyErr_NoMemory()
        for number in range(n_halves(axes)):
            box, bit = &cell.children[axes][number].box, n_halves(axes)
            box[0] = cell.box
            for j in range(MF_MOST_AXES):
                if axes >> j & 1:
                    bit >>= 1
                    box.half[j] /= 2
                    box.centre[j] += box.half[j] if number & bit else -box.half[j]
    return cell.children[axes]


cdef inline double* term_of(const Cell* cell, Py_ssize_t rows, Py_ssize_t i) noexcept nogil:
    """A term's first coordinate. Its other `rows` follow MF_TILE apart."""
    return cell.tiles + (i & -MF_TILE) * rows + (i & MF_TILE - 1)


cdef inline int reserve_terms(Cell* cell, Py_ssize_t rows, Py_ssize_t n) except -1 nogil:
    cdef Py_ssize_t capacity = max(cell.n_terms + n, cell.capacity * 3 // 2) + MF_TILE - 1 & -MF_TILE
    if cell.n_terms + n > cell.capacity:
        cell.tiles = <double*> resized(cell.tiles, capacity * rows * sizeof(double))
        memset(cell.tiles + cell.capacity * rows, 0,
               (capacity - cell.capacity) * rows * sizeof(double))
        cell.capacity = capacity
    return 0


cdef inline void clear_terms(Cell* cell, Py_ssize_t rows) noexcept nogil:
    if cell.capacity > 2 * cell.flush_at + MF_TILE:
        free(cell.tiles)
        cell.tiles, cell.capacity = NULL, 0
    else:
        memset(cell.tiles, 0, (cell.n_terms + MF_TILE - 1 & -MF_TILE) * rows * sizeof(double))
    cell.n_terms = 0


cdef inline int reserve_degree(Cell* cell, int dim, int n_functions, int degree) except -1 nogil:
    """Let the cell's polynomials have this degree."""
    cdef Py_ssize_t c, old = mf_padded_basis_size(dim, cell.degree)
    cdef Py_ssize_t new = mf_padded_basis_size(dim, degree)
    cdef double* polynomials
    if cell.polynomials == NULL or degree > cell.degree:
        polynomials = <double*> resized(NULL, n_functions * new * sizeof(double))
        memset(polynomials, 0, n_functions * new * sizeof(double))
        for c in range(n_functions if cell.polynomials else 0):
            memcpy(polynomials + c * new, cell.polynomials + c * old, old * sizeof(double))
        free(cell.polynomials)
        cell.polynomials, cell.degree = polynomials, degree
    return 0


cdef inline void release(Cell* cell) noexcept nogil:
    """Free all that a cell and its descendants hold."""
    cdef int axes, number
    for axes in range(1, 1 << MF_MOST_AXES):
        for number in range(n_halves(axes) if cell.children[axes] else 0):
            release(cell.children[axes] + number)
        free(cell.children[axes])
    free(cell.tiles)
    free(cell.polynomials)
    free(cell.near)
    free(cell.links)
