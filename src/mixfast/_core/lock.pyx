"""A lock that Python and code without the GIL can share."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)


cdef extern from "Python.h" nogil:
    int PY_LOCK_ACQUIRED
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)


cdef class Lock:
    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef void acquire(self) noexcept nogil:
        if PyThread_acquire_lock(self.lock, NOWAIT_LOCK):
            return
        # The holder may need the GIL to finish, and the caller may or may not have it.
        with gil:
            with nogil:
                PyThread_acquire_lock(self.lock, WAIT_LOCK)

    cdef void release(self) noexcept nogil:
        PyThread_release_lock(self.lock)

    def __enter__(self):
        cdef bint acquired = PyThread_acquire_lock(self.lock, NOWAIT_LOCK)
        while not acquired:
            PyErr_CheckSignals()
            with nogil:
                acquired = PyThread_acquire_lock_timed(self.lock, 50_000, 0) == PY_LOCK_ACQUIRED

    def __exit__(self, kind, error, traceback):
        self.release()
