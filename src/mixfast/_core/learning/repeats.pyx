"""Inputs that repeat: counting them, merging their terms, and keeping their Gram matrix.

Points are found in a hash table with linear probing, whose slots hold a point's index or VACANT.
They are equal if their coordinates are, so -0.0 equals 0.0.
"""

cimport cython
from libc.math cimport NAN, fabs, isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from mixfast._core.learning.kernel cimport MF_TILE

import numpy as np

from mixfast._core.arrays import aligned_zeros, enlarged


cdef enum:
    # For `crowded_inputs`: the parts of an interval, and the mean room for the points of each.
    PARTS = 512
    PER_PART = 8
    VACANT = -1

# Points in tiles of `tile`, a power of two. A tile has `rows` rows, and the first are coordinates.
cdef struct Points:
    double* start
    Py_ssize_t dim, rows, tile


cdef inline double* point_at(Points points, Py_ssize_t i) noexcept nogil:
    return points.start + (i & -points.tile) * points.rows + (i & points.tile - 1)


cdef Py_ssize_t slots_for(Py_ssize_t n) noexcept nogil:
    """The size of a table for n points."""
    cdef Py_ssize_t size = 64
    while size < 2 * n:
        size *= 2
    return size


cdef inline Py_ssize_t* slot_of(Points points, const double* x, Py_ssize_t* slots,
                                Py_ssize_t size) noexcept nogil:
    """The slot that has x, or else the one for it. x is laid out as the points are."""
    cdef uint64_t word, code = 0
    cdef double coordinate
    cdef const double* other
    cdef Py_ssize_t j, at
    for j in range(points.dim):
        coordinate = x[j * points.tile] + 0.0
        memcpy(&word, &coordinate, sizeof(word))
        code = (code ^ word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
    at = <Py_ssize_t> ((code ^ code >> 32) * 0x9E3779B97F4A7C15ULL >> 24) & size - 1
    while slots[at] != VACANT:
        other = point_at(points, slots[at])
        for j in range(points.dim):
            if other[j * points.tile] != x[j * points.tile]:
                break
        else:
            break
        at = at + 1 & size - 1
    return slots + at


cdef Py_ssize_t merge_repeats(double* terms, Py_ssize_t n, Py_ssize_t dim, Py_ssize_t rows,
                              Py_ssize_t tile, Py_ssize_t* slots) noexcept nogil:
    """Add each term to the newest with its centre, close the gaps, and return how many are left.

    The terms lie as `Points` do. Freed places become 0. `slots` is scratch for `slots_for(n)`.
    """
    cdef Points points = Points(terms, dim, rows, tile)
    cdef Py_ssize_t i, j, size = slots_for(n), kept = n
    cdef Py_ssize_t* slot
    cdef double* term
    cdef double* other
    memset(slots, VACANT, size * sizeof(Py_ssize_t))
    for i in range(n):
        term = point_at(points, i)
        slot = slot_of(points, term, slots, size)
        if slot[0] != VACANT:
            other = point_at(points, slot[0])
            for j in range(dim, rows):
                term[j * tile] += other[j * tile]
            other[0], kept = NAN, kept - 1
        slot[0] = i
    if kept == n:
        return n
    kept = 0
    for i in range(n):
        term, other = point_at(points, i), point_at(points, kept)
        kept += not isnan(term[0])
        for j in range(rows):
            other[j * tile] = term[j * tile]
    for i in range(kept, n):
        for j in range(rows):
            point_at(points, i)[j * tile] = 0
    return kept


def merged_repeats(table, Py_ssize_t dim):
    """A table of terms, in rows of a centre and its coefficients, with one row for each centre.

    The rows are in the order of the centres' last occurrences.
    """
    cdef double[:, ::1] terms = np.array(table, np.float64, order="C")
    cdef Py_ssize_t n = terms.shape[0]
    cdef Py_ssize_t[::1] slots = np.empty(slots_for(n), np.intp)
    if not 1 <= dim <= terms.shape[1]:
        raise ValueError("each row must start with a centre")
    if n:
        with nogil:
            n = merge_repeats(&terms[0, 0], n, dim, terms.shape[1], 1, &slots[0])
    return terms.base if n == terms.shape[0] else terms.base[:n].copy()


def count_distinct(const double[:, ::1] x, Py_ssize_t most):
    """The number of distinct rows, or infinity as soon as it is over `most`."""
    cdef Py_ssize_t i, count = 0, size = slots_for(min(most + 1, x.shape[0]))
    cdef Py_ssize_t[::1] slots = np.full(size, VACANT, np.intp)
    cdef Py_ssize_t* slot
    with nogil:
        for i in range(x.shape[0]):
            slot = slot_of(Points(<double*> &x[0, 0], x.shape[1], x.shape[1], 1), &x[i, 0],
                           &slots[0], size)
            if slot[0] == VACANT:
                slot[0], count = i, count + 1
                if count > most:
                    break
    return count if count <= most else np.inf


def crowded_inputs(const double[:, :] x, double low, double high):
    """A few points from each narrow cluster, among inputs in the interval from `low` to `high`.

    Such a point is within a millionth of the interval of the last one in its part of it.
    """
    cdef double[::1] latest = np.full(PARTS + 1, np.nan), found = np.empty(PER_PART * (PARTS + 1))
    cdef Py_ssize_t[::1] counts = np.zeros(PARTS + 1, np.intp)
    cdef double near = 1e-6 * (high - low), per_unit = PARTS / (high - low)
    cdef Py_ssize_t i, part, n = 0
    for i in range(x.shape[0]):
        part = <Py_ssize_t> min(max((x[i, 0] - low) * per_unit, 0), PARTS)
        if fabs(x[i, 0] - latest[part]) <= near:
            counts[part] += 1
            # The second, the fourth, the eighth and so on, so that a late cluster has its turn.
            if counts[part] > 1 and counts[part] & counts[part] - 1 == 0 and n < found.shape[0]:
                found[n], n = x[i, 0], n + 1
        latest[part] = x[i, 0]
    return found.base[:n, None]


def enlarged_gram(gram, Py_ssize_t used, Py_ssize_t size):
    """Room for the Gram matrix of `size` points, in rows of whole tiles. The first are copied."""
    # A stride of an odd number of cache lines spreads a column over the cache.
    larger = aligned_zeros((size, (size - 1 | MF_TILE - 1) + 9))
    larger[:used, :used] = np.asarray(gram)[:used, :used]
    return larger


@cython.final
cdef class GramCache:
    """Points, and the kernel between them.

    Each point gets one call of the kernel, with the points before it. So a cache that is built
    again has the same bits, even if a user's function rounds by the shapes of its arguments.
    """

    def __init__(self, CompiledKernel kernel not None):
        self.kernel = kernel
        self.points, self.gram = np.zeros((0, kernel.spec.dim)), np.zeros((0, 0))
        self.grow()

    cdef int grow(self) except -1:
        points = enlarged(np.asarray(self.points), self.n, self.n + MF_TILE)
        gram = enlarged_gram(self.gram, self.n, len(points))
        # In a sparse table, few searches take a branch that is hard to predict.
        self.slots = np.empty(slots_for(4 * len(points)), np.intp)
        self.points, self.gram = points, gram
        self.keep_first(self.n)
        return 0

    cdef Py_ssize_t place_of(self, const double* x) except -1 nogil:
        """The index of x, which is added if it is new."""
        cdef Py_ssize_t place = cached_slot(self, x)[0]
        return self.append(x, 1) if place == VACANT else place

    cdef Py_ssize_t append(self, const double* x, Py_ssize_t stride) except -1 nogil:
        """Add a point whose coordinates lie `stride` apart, and return its index."""
        cdef Py_ssize_t j, new = self.n
        if new == self.points.shape[0]:
            with gil:
                self.grow()
        for j in range(self.points.shape[1]):
            self.points[new, j] = x[j * stride]
        self.kernel.fill(&self.points[new, 0], 1, &self.points[0, 0], new + 1, &self.gram[new, 0])
        for j in range(new):
            self.gram[j, new] = self.gram[new, j]
        cached_slot(self, &self.points[new, 0])[0] = new
        self.n += 1
        return new

    cdef void keep_first(self, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        memset(&self.slots[0], VACANT, self.slots.shape[0] * sizeof(Py_ssize_t))
        for i in range(n):
            cached_slot(self, &self.points[i, 0])[0] = i
        self.n = n


cdef inline Py_ssize_t* cached_slot(GramCache cache, const double* x) noexcept nogil:
    cdef Py_ssize_t dim = cache.points.shape[1]
    return slot_of(Points(&cache.points[0, 0], dim, dim, 1), x, &cache.slots[0],
                   cache.slots.shape[0])
