"""A batch whose samples do not all lie in one block, or whose loss is a Python function.

f stays the same during a batch, so each sample's derivative is taken when it comes, and is kept
with its point. When the batch is whole, f is shrunk and then the terms are added.
"""

cimport cython
from libc.string cimport memcpy

from mixfast._core.learning.samples cimport largest_size
from mixfast._core.learning.scaling cimport MF_MOST_VALUES

import numpy as np

from mixfast._core.arrays import enlarged


cdef inline double* exchange_rows(double* rows, Py_ssize_t size, double* record,
                                  bint loads) noexcept nogil:
    memcpy(rows if loads else record, record if loads else rows, size * sizeof(double))
    return record + size


@cython.final
cdef class OpenBatch:
    """The samples of `rule` that wait for their step, in `dim` dimensions."""

    def __init__(self, GradientRule rule not None, Py_ssize_t dim):
        self.rule = rule
        self.x, self.derivatives = np.empty((0, dim)), np.empty((0, rule.rule.y_stride))

    def _reserve(self, Py_ssize_t n):
        self.derivatives = enlarged(np.asarray(self.derivatives), self.n, n)
        self.x = enlarged(np.asarray(self.x), self.n, n)

    cdef int read(self, FunctionStore store, Samples samples, double* out,
                  Py_ssize_t n) except -1 nogil:
        """Write the predictions of `points_at_once` samples at most, and get ready to `keep` them.

        The rule's `values` get those of the functions.
        """
        cdef Py_ssize_t i, c, k, n_outputs = self.derivatives.shape[1]
        cdef double scale = store.scaling.scale, discount = self.rule.rule.discount
        cdef double* values = &self.rule.values[0]
        cdef double f[MF_MOST_VALUES]
        cdef double targets[MF_MOST_VALUES]
        if self.n + n > self.x.shape[0]:
            with gil:
                self._reserve(self.n + n)
        memcpy(targets, samples.y, n * n_outputs * sizeof(double))
        if samples.x_next != NULL:
            store.evaluate(samples.x_next, n, values)
            for k in range(n * n_outputs):
                i, c = k // n_outputs, k % n_outputs
                self.rule.discounted[k] = discount * scale * values[i * store.n_functions + c]
                targets[k] += self.rule.discounted[k]
        store.evaluate(samples.x, n, values)
        store.scaling.predict(values, n, 1, out)
        for i in range(n):
            for c in range(n_outputs):
                f[i * n_outputs + c] = scale * values[i * store.n_functions + c]
        return self.rule.loss.fill_derivatives(f, targets, n, n_outputs,
                                               &self.derivatives[self.n, 0])

    cdef void keep(self, Samples samples, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i, c, n_outputs = self.derivatives.shape[1]
        cdef double weight
        memcpy(&self.x[self.n, 0], samples.x, n * self.x.shape[1] * sizeof(double))
        for i in range(n):
            weight = samples.weights[i] if samples.weights else 1
            self.total_weight += weight
            for c in range(n_outputs):
                self.derivatives[self.n + i, c] *= weight
        self.largest_y = max(self.largest_y, largest_size(samples.y, n * n_outputs))
        self.n += n

    cdef void open_step(self, FunctionStore store) noexcept nogil:
        """Start on the one planned step, for a whole batch."""
        self.step = self.rule.open(store, self.largest_y, self.total_weight / self.n)

    cdef int add(self, FunctionStore store, Py_ssize_t n) except -1 nogil:
        """Add the next n terms of the open step. A failure changes nothing."""
        self.rule.take_known(store, &self.step, &self.x[self.n_added, 0],
                             &self.derivatives[self.n_added, 0], n)
        self.n_added += n
        if self.n_added == self.n:
            self.clear()
        return 0

    cdef void clear(self) noexcept nogil:
        self.n = self.n_added = 0
        self.largest_y = self.total_weight = 0

    def record_size(self):
        """Make room for a whole batch, and return the numbers that `exchange` takes."""
        self._reserve(self.rule.rule.batch)
        return 3 + self.rule.rule.batch * (self.x.shape[1] + self.derivatives.shape[1])

    cdef void exchange(self, double* record, bint loads) noexcept nogil:
        """Save the waiting samples in a record, or load them. No step may be open."""
        if loads:
            self.n, self.largest_y, self.total_weight = <Py_ssize_t> record[0], record[1], record[2]
        record[0], record[1], record[2] = self.n, self.largest_y, self.total_weight
        record = exchange_rows(&self.x[0, 0], self.n * self.x.shape[1], record + 3, loads)
        exchange_rows(&self.derivatives[0, 0], self.n * self.derivatives.shape[1], record, loads)

    def get_state(self):
        """None if no sample waits. A step is open only if its additions were interrupted."""
        if self.n == 0:
            return None
        step = [self.step.gain, self.step.weight, self.step.size, self.step.amplification]
        return {
            "x": np.array(self.x[:self.n]),
            "derivatives": np.array(self.derivatives[:self.n]),
            "largest_y": self.largest_y,
            "total_weight": self.total_weight,
            "n_added": self.n_added,
            "step": np.array(step) if self.n == self.rule.rule.batch else None,
        }

    def set_state(self, state):
        self.clear()
        if state is None:
            return
        self._reserve(n := len(state["x"]))
        np.asarray(self.x)[:n], np.asarray(self.derivatives)[:n] = state["x"], state["derivatives"]
        self.n, self.n_added = n, state["n_added"]
        self.largest_y, self.total_weight = state["largest_y"], state["total_weight"]
        if state["step"] is not None:
            gain, weight, size, amplification = state["step"]
            self.step = OpenStep(gain, weight, size, amplification)
