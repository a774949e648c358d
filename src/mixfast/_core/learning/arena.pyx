"""Memory for many small blocks, which is all freed at once.

It comes from large NumPy arrays. Those get huge pages, so that scattered reads of the blocks seldom
miss the cache of page addresses.
"""

cimport cython
from libc.string cimport memcpy, memset

from mixfast._core.arrays cimport address

from mixfast._core.arrays import aligned_zeros


cdef enum:
    LINE = 64
    FIRST_CHUNK = 1 << 16
    LARGEST_CHUNK = 1 << 25


cdef inline int size_class(Py_ssize_t* n_bytes) noexcept nogil:
    """Round a size up to whole cache lines, with three significant bits, and number that size."""
    cdef Py_ssize_t lines = max(n_bytes[0] - 1, 0) // LINE
    cdef int shift = 0
    while lines >> shift >= 8:
        shift += 1
    n_bytes[0] = LINE * ((lines >> shift) + 1 << shift)
    return 4 * shift + <int> (lines >> shift)


@cython.final
cdef class Arena:
    """Blocks of zeros that start on a cache line."""

    cdef void* take(self, Py_ssize_t n_bytes) except NULL nogil:
        cdef int size = size_class(&n_bytes)
        cdef void* block = self.freed[size]
        if block:
            self.freed[size] = (<void**> block)[0]
            return memset(block, 0, n_bytes)
        if n_bytes > self.n_unused:
            with gil:
                chunk = aligned_zeros(max(n_bytes, min(self.n_bytes + FIRST_CHUNK, LARGEST_CHUNK)),
                                      "uint8")
                self.chunks = [*(self.chunks or []), chunk]
                self.unused, self.n_unused = <char*> address(chunk), len(chunk)
                self.n_bytes += len(chunk)
        self.unused += n_bytes
        self.n_unused -= n_bytes
        return self.unused - n_bytes

    cdef void give_back(self, void* block, Py_ssize_t n_bytes) noexcept nogil:
        """Free a block of the size that it was taken with, or NULL."""
        cdef int size = size_class(&n_bytes)
        if block:
            (<void**> block)[0], self.freed[size] = self.freed[size], block

    cdef void* enlarge(self, void* block, Py_ssize_t n_bytes, Py_ssize_t needed) except NULL nogil:
        """Move a block, or NULL, to the start of a larger one."""
        cdef void* larger = self.take(needed)
        if block:
            memcpy(larger, block, n_bytes)
        self.give_back(block, n_bytes)
        return larger
