"""Array helpers for the other modules: aligned storage that can grow, and fast range checks."""

cimport numpy as cnp
from libc.math cimport fabs
from libc.string cimport memcpy

from mixfast._core.isa cimport active_isa
from mixfast._core.per_step cimport mf_per_step, mf_per_step_ops

import numpy as np


cdef extern from "triangles.h" nogil:
    Py_ssize_t mf_row_start(Py_ssize_t row)

cnp.import_array()


cdef object copy_of(const double* at, Py_ssize_t n, Py_ssize_t width):
    """A new array of n rows."""
    cdef cnp.npy_intp[2] shape = [n, width]
    array = cnp.PyArray_EMPTY(2, shape, cnp.NPY_DOUBLE, 0)
    memcpy(cnp.PyArray_DATA(array), at, n * width * sizeof(double))
    return array


def aligned_zeros(shape, dtype=np.float64):
    """An array that starts on a cache line. Pages that are never touched take no memory."""
    n_bytes = np.dtype(dtype).itemsize
    for length in shape if isinstance(shape, tuple) else (shape,):
        n_bytes *= int(length)
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -<size_t> cnp.PyArray_DATA(raw) % 64
    return raw[start:start + n_bytes].view(dtype).reshape(shape)


def enlarged(array, Py_ssize_t used, Py_ssize_t needed):
    """An array of at least `needed` rows that starts with the first `used` of `array`."""
    if needed <= len(array):
        return array
    larger = aligned_zeros((max(needed, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


def extended(values, Py_ssize_t length):
    """An aligned copy of `values`, with rows of zeros up to `length`, if it is shorter."""
    array = np.asarray(values)
    longer = aligned_zeros((max(length, len(array)), *array.shape[1:]))
    longer[:len(array)] = array
    return longer


def triangle_entries(const double[::1] triangle, Py_ssize_t n):
    """The first n rows of a triangle of src/simd/triangles.h, without their padding."""
    cdef double[::1] entries = np.empty(n * (n + 1) // 2)
    cdef Py_ssize_t row, j
    for row in range(n):
        for j in range(row + 1):
            entries[row * (row + 1) // 2 + j] = triangle[mf_row_start(row) + j]
    return np.asarray(entries)


def fill_triangle(double[::1] triangle, const double[::1] entries, Py_ssize_t n):
    """The inverse of `triangle_entries`."""
    cdef Py_ssize_t row, j
    for row in range(n):
        for j in range(row + 1):
            triangle[mf_row_start(row) + j] = entries[row * (row + 1) // 2 + j]


def column_sums(const double[:, ::1] table):
    """Two rows: the sum of each column, and the sum of its absolute values."""
    # Short rows are joined, so that the additions need not wait for each other.
    cdef Py_ssize_t joined = 1 + 63 // table.shape[1], width = joined * table.shape[1]
    cdef Py_ssize_t j, first = 0, size = table.size
    partial = np.zeros((2, width))
    cdef double* sums = <double*> cnp.PyArray_DATA(partial)
    cdef double* absolute_sums = sums + width
    cdef const double* values = &table[0, 0]
    with nogil:
        while first < size:
            for j in range(min(width, size - first)):
                sums[j] += values[first + j]
                absolute_sums[j] += fabs(values[first + j])
            first += width
    return partial.reshape(2, joined, -1).sum(axis=1)


def joined_columns(tables):
    """A new contiguous `np.hstack(tables)`. NumPy is several times slower on short rows."""
    cdef const double[:, :] table
    cdef double[:, ::1] out = np.empty((len(tables[0]), sum([each.shape[1] for each in tables])))
    cdef Py_ssize_t i, j, first, column = 0
    for table in tables:
        if table.shape[0] != out.shape[0]:
            raise ValueError("the tables must have the same number of rows")
        with nogil:
            if table.shape[1] >= 4 and table.strides[1] == sizeof(double):
                for i in range(out.shape[0]):
                    memcpy(&out[i, column], &table[i, 0], table.shape[1] * sizeof(double))
            else:
                for first in range(0, out.shape[0], 64):
                    for j in range(table.shape[1]):
                        for i in range(first, min(first + 64, out.shape[0])):
                            out[i, column + j] = table[i, j]
        column += table.shape[1]
    return out.base


def all_within(const double[::1] values, double limit):
    """Whether no value is NaN or larger than this in size."""
    return values.shape[0] == 0 or mf_per_step(active_isa()).within(&values[0], values.shape[0],
                                                                    -limit, limit)


def first_row_outside(const double[:, ::1] rows, const double[::1] low, const double[::1] high):
    """The first row with a NaN or an entry outside [low, high], or -1."""
    cdef Py_ssize_t i, j, found = -1, n = rows.shape[0], dim = rows.shape[1]
    cdef const mf_per_step_ops* ops = mf_per_step(active_isa())
    if n == 0:
        return found
    with nogil:
        if not (ops.within(&rows[0, 0], n, low[0], high[0]) if dim == 1 else
                ops.rows_within(&rows[0, 0], n, dim, &low[0], &high[0])):
            for i in range(n):
                for j in range(dim):
                    if not low[j] <= rows[i, j] <= high[j]:
                        found = i
                if found >= 0:
                    break
    return found
