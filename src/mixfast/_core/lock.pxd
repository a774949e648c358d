from cpython.pythread cimport PyThread_type_lock


cdef class Lock:
    cdef PyThread_type_lock lock
    # The number of forks that led to the last process in which it was usable.
    cdef Py_ssize_t n_forks

    cdef int check_fork(self) except -1
    cdef int acquire(self) except -1 nogil
    cdef void release(self) noexcept nogil
