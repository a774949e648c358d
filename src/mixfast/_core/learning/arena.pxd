cimport cython


@cython.final
cdef class Arena:
    cdef list chunks
    cdef char* unused
    cdef Py_ssize_t n_unused
    cdef Py_ssize_t n_bytes
    # For each class of sizes, the first block of a list of free ones.
    cdef void* freed[256]

    cdef void* take(self, Py_ssize_t n_bytes) except NULL nogil
    cdef void give_back(self, void* block, Py_ssize_t n_bytes) noexcept nogil
    cdef void* enlarge(self, void* block, Py_ssize_t n_bytes, Py_ssize_t needed) except NULL nogil
