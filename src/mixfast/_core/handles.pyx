"""The implementations of `embed.Learner` and `embed.Chain`, which compiled callers hold.

This module joins learning/ and sampling/, so it stands above both, and no compiled module uses it.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from mixfast cimport embed
from mixfast._core.learning.descent cimport Descent
from mixfast._core.learning.loss cimport is_label
from mixfast._core.learning.samples cimport Samples, samples_from
from mixfast._core.learning.scaling cimport MF_MOST_VALUES
from mixfast._core.lock cimport Lock
from mixfast._core.sampling.draws cimport uniform
from mixfast._core.sampling.step cimport Prob, Step, of
from mixfast._core.sampling.step_finite cimport FiniteStep

import numpy as np


cdef class LearnerHandle(embed.Learner):
    """A learner's `Descent`, behind the learner's own lock and its checks of input."""

    cdef object check_points, check_outputs
    cdef Descent descent
    cdef Lock lock

    def __init__(self, Descent descent not None, Lock lock not None, check_points, check_outputs):
        self.descent, self.lock = descent, lock
        self.check_points, self.check_outputs = check_points, check_outputs

    cdef int check(self, const double* x, const double* y, Py_ssize_t n) except -1 nogil:
        """Raise a ValueError for bad input. Only that takes the GIL, to word the message."""
        cdef Py_ssize_t i, j, dim = self.descent.low.shape[0], n_outputs = self.descent.n_outputs
        cdef bint valid = True
        if n < 0:
            raise ValueError("n must be at least 0")
        for i in range(n):
            for j in range(dim):
                valid &= self.descent.low[j] <= x[i * dim + j] <= self.descent.high[j]
        for i in range(n * n_outputs if y else 0):
            valid &= is_label(self.descent.rule.loss, y[i])
        if not valid:
            with gil:
                self.check_points("x", np.asarray(<double[:n, :dim]> <double*> x))
                self.check_outputs("y", np.asarray(<double[:n, :n_outputs]> <double*> y))
        return 0

    cdef int update(self, const double* x, const double* y, Py_ssize_t n,
                    double* out) except -1 nogil:
        cdef double unwanted[MF_MOST_VALUES]
        cdef Py_ssize_t done = 0, dim = self.descent.low.shape[0], width = self.descent.n_outputs
        cdef Samples samples = Samples(x, y, NULL, NULL)
        self.check(x, y, n)
        self.lock.acquire()
        try:
            while done < n:
                done += self.descent.advance(samples_from(samples, done, dim, width),
                                             out + done * width if out else &unwanted[0], n - done)
            if self.descent.growth is not None:
                self.descent.growth.require_no_excess()
        finally:
            self.lock.release()
        return 0

    cdef int predict(self, const double* x, Py_ssize_t n, double* out) except -1 nogil:
        self.check(x, NULL, n)
        self.lock.acquire()
        try:
            if self.descent.open_batch is not None:
                self.descent.finish_open_step()
            self.descent.store.fill_predictions(x, n, out)
        finally:
            self.lock.release()
        return 0


cdef enum:
    STRIDE = 512


cdef class ChainHandle(embed.Chain):
    """A chain whose numbers are drawn STRIDE at a time, however many each call takes."""

    cdef object generator
    cdef bitgen_t* rng
    cdef Lock lock
    cdef double ready[STRIDE]
    cdef Py_ssize_t used, dim

    def __init__(self, generator, Py_ssize_t dim=1):
        self.generator, self.lock, self.used, self.dim = generator, Lock(), STRIDE, dim
        self.rng = <bitgen_t*> PyCapsule_GetPointer(generator.bit_generator.capsule, "BitGenerator")

    cdef int refill(self) except -1 nogil:
        """Put the next STRIDE numbers in `ready`."""
        raise NotImplementedError

    cdef int sample(self, Py_ssize_t n, double* out) except -1 nogil:
        cdef Py_ssize_t size, done = 0
        n *= self.dim
        self.lock.acquire()
        try:
            while done < n:
                if self.used == STRIDE:
                    self.refill()
                    self.used = 0
                size = min(n - done, STRIDE - self.used)
                memcpy(out + done, self.ready + self.used, size * sizeof(double))
                self.used += size
                done += size
        finally:
            self.lock.release()
        return 0


cdef class CopulaHandle(ChainHandle):
    """A copula chain. `quantile` is that of its marginal law, or None for the uniform."""

    cdef Step step
    cdef Prob state
    cdef object quantile

    def __init__(self, generator, Step step not None, quantile):
        super().__init__(generator)
        self.step, self.quantile, self.state = step, quantile, of(uniform(self.rng))

    cdef int refill(self) except -1 nogil:
        self.step.draw_one(&self.state, self.rng, STRIDE, self.ready)
        if self.quantile is not None:
            with gil:
                states = np.asarray(<double[:STRIDE]> &self.ready[0])
                states[:] = self.quantile(states.copy())
        return 0


cdef class FiniteHandle(ChainHandle):
    """A finite chain, which yields the row of values of each state."""

    cdef FiniteStep step
    cdef Py_ssize_t state, column
    cdef const double[:, ::1] values

    def __init__(self, generator, FiniteStep step not None, Py_ssize_t state, values):
        super().__init__(generator, values.shape[1])
        self.step, self.state, self.values = step, state, values

    cdef int refill(self) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(STRIDE):
            if self.column == 0:
                self.state = self.step.step(self.state, self.rng)
            self.ready[i] = self.values[self.state, self.column]
            self.column = self.column + 1 if self.column + 1 < self.dim else 0
        return 0
