cimport cython

from mixfast._core.learning.kernel cimport CompiledKernel


cdef Py_ssize_t slots_for(Py_ssize_t n) noexcept nogil
cdef Py_ssize_t merge_repeats(double* terms, Py_ssize_t n, Py_ssize_t dim, Py_ssize_t rows,
                              Py_ssize_t tile, Py_ssize_t* slots) noexcept nogil


@cython.final
cdef class GramCache:
    cdef CompiledKernel kernel
    cdef Py_ssize_t n
    cdef double[:, ::1] points, gram
    cdef Py_ssize_t[::1] slots

    cdef Py_ssize_t place_of(self, const double* x) except -1 nogil
    cdef Py_ssize_t append(self, const double* x, Py_ssize_t stride) except -1 nogil
    cdef void keep_first(self, Py_ssize_t n) noexcept nogil
    cdef int grow(self) except -1
