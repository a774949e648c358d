"""The terms that an index holds, as they were added, with the rescalings between them.

The log gives exact values where the index does not serve, and the terms for fitting another index.
Replaying it makes the same index again, bit for bit.
"""

cimport cython
from libc.math cimport fabs
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from mixfast._core.dense cimport mf_dense
from mixfast._core.isa cimport active_isa
from mixfast._core.learning.scaling cimport MF_ADD_RESCALED, MF_MOST_FUNCTIONS, Scaling
from mixfast._core.learning.store cimport check_running

import numpy as np

from mixfast._core.arrays import enlarged

cdef enum:
    # Terms in one call of the kernel.
    CHUNK = 2048
    # Terms that a new index takes at a time.
    BATCH = 4096


@cython.final
cdef class TermLog:
    """Terms, and events: each has the number of terms so far, and then a scale and a weight.

    An event with more terms than the one before is their addition. Any other is a rescaling.
    """

    def __init__(self, Py_ssize_t dim, Scaling scaling not None):
        self.functions = scaling.functions
        self.centres, self.amounts = np.empty((0, dim)), np.empty((0, self.functions.n))
        self.events = np.empty((0, 3))

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        """Make room for n more terms, and for two events."""
        if self.n_terms + n > self.amounts.shape[0] or self.n_events + 2 > self.events.shape[0]:
            with gil:
                self.centres = enlarged(np.asarray(self.centres), self.n_terms, self.n_terms + n)
                self.amounts = enlarged(np.asarray(self.amounts), self.n_terms, self.n_terms + n)
                self.events = enlarged(np.asarray(self.events), self.n_events, self.n_events + 64)
        return 0

    cdef void append(self, const double* x, Py_ssize_t n,
                     const double* coefficients) noexcept nogil:
        """Log what `FunctionStore.add_many` was given, for every function."""
        cdef Py_ssize_t i, c
        memcpy(&self.centres[self.n_terms, 0], x, n * self.centres.shape[1] * sizeof(double))
        for c in range(self.functions.n):
            for i in range(n):
                self.amounts[self.n_terms + i, c] = coefficients[c * n + i]
        self.n_terms += n
        self.note(1, 0)

    cdef void note(self, double scale, double weight) noexcept nogil:
        cdef double* event = &self.events[self.n_events, 0]
        event[0], event[1], event[2] = self.n_terms, scale, weight
        self.n_events += 1

    cdef void fill_coefficients(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t* event,
                                double* since, double* out) noexcept nogil:
        """Write a row of present coefficients for each function. Calls go back through the log.

        `since` is the one rescaling that stands for the events from number `event` on.
        """
        cdef double now[MF_MOST_FUNCTIONS]
        cdef const double* earlier
        cdef Py_ssize_t i, c
        for i in range(stop - 1, first - 1, -1):
            while event[0] and self.events[event[0] - 1, 0] > i:
                event[0] -= 1
                earlier = &self.events[event[0], 0]
                since[1] = earlier[2] + since[1] * earlier[1]
                since[0] = since[0] * earlier[1] if fabs(since[0] * earlier[1]) > 1e-60 else 0
            for c in range(self.functions.n):
                now[c] = 0
            MF_ADD_RESCALED(self.functions, now, &self.amounts[i, 0], since)
            for c in range(self.functions.n):
                out[c * (stop - first) + i - first] = now[c]

    cdef int add_values(self, CompiledKernel kernel, const double* x, Py_ssize_t n, double* values,
                        pool) except -1 nogil:
        """Add the sum of all the terms at each of n points. Threads may call this at once."""
        cdef Py_ssize_t i, c, m, stop = self.n_terms, event = self.n_events
        cdef double[2] since = [1, 0]
        cdef double* gram = <double*> malloc((n + self.functions.n) * CHUNK * sizeof(double))
        cdef double* coefficients = gram + n * CHUNK
        if gram == NULL:
            raise MemoryError
        try:
            while stop:
                if stop // CHUNK % 16 == 1:
                    with gil:
                        check_running(pool)
                m = min(CHUNK, stop)
                self.fill_coefficients(stop - m, stop, &event, since, coefficients)
                kernel.fill(x, n, &self.centres[stop - m, 0], m, gram)
                for i in range(n):
                    for c in range(self.functions.n):
                        values[i * self.functions.n + c] += mf_dense(active_isa()).dot(
                            gram + i * m, coefficients + c * m, m
                        )
                stop -= m
        finally:
            free(gram)
        return 0

    def values(self, CompiledKernel kernel not None, const double[:, ::1] x, pool):
        """The sum of all the terms, for each point and function."""
        cdef double[:, ::1] values = np.zeros((x.shape[0], self.functions.n))
        cdef Py_ssize_t first
        for first in range(0, x.shape[0], 64):
            with nogil:
                self.add_values(kernel, &x[first, 0], min(64, x.shape[0] - first),
                                &values[first, 0], pool)
        return values.base

    def table(self, Py_ssize_t first=0, stop=None):
        """A row for each of some terms: its centre, and then its present coefficients."""
        cdef Py_ssize_t event = self.n_events, end = self.n_terms if stop is None else stop
        cdef double[2] since = [1, 0]
        cdef double[:, ::1] coefficients = np.empty((self.functions.n, end - first))
        if end > first:
            self.fill_coefficients(first, end, &event, since, &coefficients[0, 0])
        return np.hstack([self.centres[first:end], coefficients.base.T])

    def fill(self, FunctionStore store not None, table):
        """Log a table of terms, and add them to the store. Both must be empty."""
        cdef Py_ssize_t dim = store.dim
        stops = np.append(np.arange(BATCH, len(table), BATCH), len(table))[:len(table)]
        events = np.column_stack([stops, np.ones(len(stops)), np.zeros(len(stops))])
        self.set_state({"centres": table[:, :dim], "amounts": table[:, dim:], "events": events})
        self.replay(store)

    cdef int replay(self, FunctionStore store) except -1:
        """Add the terms to an empty store, with the same calls as before."""
        cdef Py_ssize_t k, stop, first = 0
        for k in range(self.n_events):
            check_running(store.pool)
            stop = <Py_ssize_t> self.events[k, 0]
            if stop == first:
                store.rescale_by(self.events[k, 1], self.events[k, 2])
                continue
            store.add_terms(self.centres[first:stop], np.array(self.amounts[first:stop]).T.copy())
            with nogil:
                store.start_block()
            first = stop
        return 0

    def get_state(self):
        return {
            "centres": np.array(self.centres[:self.n_terms]),
            "amounts": np.array(self.amounts[:self.n_terms]),
            "events": np.array(self.events[:self.n_events]),
        }

    def set_state(self, state):
        self.centres, self.amounts, self.events = (
            np.array(state[name], order="C") for name in ("centres", "amounts", "events")
        )
        self.n_terms, self.n_events = self.amounts.shape[0], self.events.shape[0]
