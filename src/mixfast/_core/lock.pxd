from cpython.pythread cimport PyThread_type_lock


cdef class Lock:
    cdef PyThread_type_lock lock

    cdef void acquire(self) noexcept nogil
    cdef void release(self) noexcept nogil
