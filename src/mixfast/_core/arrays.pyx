"""Allocating and scanning arrays."""

from mixfast._core.isa cimport active_isa
from mixfast._core.per_step cimport mf_per_step

import numpy as np


def aligned_zeros(shape, dtype=np.float64):
    """An array that starts on a cache line. Pages that are never touched take no memory."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start:start + n_bytes].view(dtype).reshape(shape)


def enlarged(array, Py_ssize_t used, Py_ssize_t needed):
    """An array of at least `needed` rows that starts with the first `used` of `array`."""
    if needed <= len(array):
        return array
    larger = aligned_zeros((max(needed, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


def first_row_outside(const double[:, ::1] rows, const double[::1] low, const double[::1] high):
    """The first row with a NaN or an entry outside [low, high], or -1."""
    cdef Py_ssize_t i, j, found = -1
    if rows.shape[0] == 0:
        return found
    with nogil:
        if rows.shape[1] > 1 or not mf_per_step(active_isa()).within(&rows[0, 0], rows.shape[0],
                                                                     low[0], high[0]):
            for i in range(rows.shape[0]):
                for j in range(rows.shape[1]):
                    if not low[j] <= rows[i, j] <= high[j]:
                        found = i
                if found >= 0:
                    break
    return found
