# Direct sums for a user's kernel, over terms that each concern only some of a few points.
#
# The kernel gives only whole Gram matrices, and a call costs as much as thousands of values. So
# terms are gathered until the unwanted entries of their matrix would cost more than a call.

from cpython.exc cimport PyErr_NoMemory
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from mixfast._core.learning.kernel cimport CompiledKernel


cdef extern from * nogil:
    int __builtin_popcountll(uint64_t)
    int __builtin_ctzll(uint64_t)


cdef enum:
    # A set of points is the bits of one word.
    MOST_POINTS = 64
    MOST_GATHERED = 4096

cdef struct NearSums:
    const double* x
    # For each point, a sum for each function.
    double* sums
    Py_ssize_t dim, n_functions, most_unwanted
    # The gathered terms: the points of each, of any, and the number of entries that are wanted.
    uint64_t* points
    uint64_t all_points
    Py_ssize_t n_terms, n_wanted
    double* centres
    double* coefficients
    double* gram


cdef inline int open_sums(NearSums* near) except -1 nogil:
    """Allocate the rest, once the fields up to `most_unwanted` are set."""
    near.points = <uint64_t*> malloc(8 * MOST_GATHERED * (1 + near.dim + near.n_functions)
                                     + 8 * MOST_POINTS * (near.dim + MOST_GATHERED))
    if near.points == NULL:
        with gil:
            PyErr_NoMemory()
    near.centres = <double*> near.points + MOST_GATHERED
    near.coefficients = near.centres + MOST_GATHERED * near.dim
    near.gram = near.coefficients + MOST_GATHERED * near.n_functions
    near.all_points = near.n_terms = near.n_wanted = 0
    return 0


cdef inline void close_sums(NearSums* near) noexcept nogil:
    free(near.points)


cdef inline Py_ssize_t make_room(NearSums* near, CompiledKernel kernel, uint64_t points,
                                 Py_ssize_t n) except -1 nogil:
    """Count n <= MOST_GATHERED more terms for these points, and return the first one's place."""
    cdef Py_ssize_t k, wanted = n * __builtin_popcountll(points)
    cdef Py_ssize_t entries = (near.n_terms + n) * __builtin_popcountll(near.all_points | points)
    if entries - near.n_wanted - wanted > near.most_unwanted or near.n_terms + n > MOST_GATHERED:
        add_gathered(near, kernel)
    for k in range(n):
        near.points[near.n_terms + k] = points
    near.all_points |= points
    near.n_terms += n
    near.n_wanted += wanted
    return near.n_terms - n


cdef inline int add_gathered(NearSums* near, CompiledKernel kernel) except -1 nogil:
    """Each sum takes its terms in order, so no bit depends on the other points."""
    cdef Py_ssize_t i, k, c, n = 0, m = near.n_terms
    cdef double* x = near.gram + MOST_POINTS * MOST_GATHERED
    cdef const double* row = near.gram
    cdef double total
    if m == 0:
        return 0
    for i in range(MOST_POINTS):
        if near.all_points >> i & 1:
            memcpy(x + n * near.dim, near.x + i * near.dim, near.dim * sizeof(double))
            n += 1
    kernel.fill(x, n, near.centres, m, near.gram)
    while near.all_points:
        i = __builtin_ctzll(near.all_points)
        for c in range(near.n_functions):
            total = near.sums[i * near.n_functions + c]
            for k in range(m):
                if near.points[k] >> i & 1:
                    total += row[k] * near.coefficients[k * near.n_functions + c]
            near.sums[i * near.n_functions + c] = total
        near.all_points &= near.all_points - 1
        row += m
    near.n_terms = near.n_wanted = 0
    return 0
