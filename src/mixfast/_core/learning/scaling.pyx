"""What a store's functions mean: an iterate with a scale factor, and the mean of the iterates.

For each output, a store holds a function A and, when averaging, a second function B, such that

    f = scale A        the sum of the iterates = weight A + B

So shrinking f, and adding it to the sum, each change one number. Before `scale` gets small, the
store is rescaled: B += weight A, and then A *= scale, so that the factors can start again.

`Scaling` has the factors and turns a store's numbers into predictions, with the formulas of
src/simd/learning/scaling.h. `RunningNorm` follows the K-norm of that prediction. A large store
cannot afford to touch every number at each rescaling. A vector of weights leaves that to a
`SparseRescaler`. A tree rescales lazily, with the functions of scaling.pxd: each rescaling opens
an epoch, and a record catches up when it is next written.

References
----------
Xu, W. (2011). Towards optimal one pass large scale learning with averaged stochastic gradient
descent.
"""

cimport cython
from libc.math cimport fabs, sqrt

from mixfast._core.isa cimport active_isa

import numpy as np


cdef extern from "learning/feature_sums.h" nogil:
    ctypedef struct mf_feature_ops:
        bint rescale(double* a, double* b, Py_ssize_t n, double scale,
                     double weight) noexcept nogil

    const mf_feature_ops* mf_features(int isa)
    void __builtin_prefetch(const void*)


cdef enum:
    CHUNK = 16
    # How many chunks ahead their weights are fetched.
    AHEAD = 12

# Tracking pays if fewer than one weight in this many is written between two rescalings. A weight
# stays live for about a dozen, and a scattered one costs five times as much as one in a sweep.
cdef double SPARSITY = 60
# A running square is trusted down to this share of its peak, and while it is far from underflow.
cdef double LEAST_SHARE = 1e-5, LEAST_SQUARE = 1e-250
# Peaks are capped, so that they stay finite.
cdef double HIGHEST_PEAK = 1e290

MOST_OUTPUTS = MF_MOST_FUNCTIONS // 2


@cython.final
cdef class Scaling:
    """The number of a store's functions, and their factors. Stores may share one."""

    def __init__(self, bint average, int n_outputs=1):
        self.averages, self.functions = average, mf_functions((1 + average) * n_outputs, n_outputs)
        if not 1 <= n_outputs <= MF_MOST_FUNCTIONS // (1 + average):
            raise ValueError(f"a store holds from 1 to {<int> MF_MOST_FUNCTIONS} functions")
        self.scale = self.weight = self.n_iterates = 1
        # weight A + B cancels by a factor of up to 1 / scale, so an average must rescale early.
        self.smallest_scale = 2.0 ** (-6 if average else -64)

    @property
    def n_functions(self):
        return self.functions.n

    @property
    def n_outputs(self):
        return self.functions.n_outputs

    cdef void restart_mean(self) noexcept nogil:
        """Make f the only iterate in the sum. B must be 0."""
        self.weight, self.weight_error, self.n_iterates = self.scale, 0, 1

    cdef void predict(self, const double* numbers, Py_ssize_t n_records, Py_ssize_t size,
                      double* out) noexcept nogil:
        """`combine` for records that have `size` numbers for each function in turn."""
        cdef Py_ssize_t i, j, n = self.functions.n_outputs * size
        cdef double scale = self.scale, weight = self.weight, n_iterates = self.n_iterates
        if not self.averages:
            for j in range(n_records * n):
                out[j] = scale * numbers[j]
            return
        if self.shows_iterate:
            for j in range(n_records * n):
                out[j] = scale * numbers[j + j // n * n]
            return
        for j in range(n):
            for i in range(n_records):
                out[i * n + j] = MF_SUM(weight, numbers[2 * i * n + j],
                                        numbers[(2 * i + 1) * n + j]) / n_iterates

    def combine(self, images):
        """The function that predicts, f or the mean, from any linear image of each function.

        The functions lie along the first axis. So do the outputs, if there are several.
        """
        a, b = images[:self.functions.n_outputs], images[self.functions.n_outputs:]
        is_mean = self.averages and not self.shows_iterate
        combined = (self.weight * a + b) / self.n_iterates if is_mean else self.scale * a
        return combined[0] if len(combined) == 1 else combined

    def rescale_records(self, records, rescalings):
        """Rescale each of the records (n, n_functions, size) by its own (scale, weight)."""
        scale, weight = rescalings.T[..., None, None]
        a = records[:, :self.functions.n_outputs]
        if self.averages:
            records[:, self.functions.n_outputs:] += weight * a
        a *= scale

    def get_state(self):
        return {"scale": self.scale, "weight": self.weight, "weight_error": self.weight_error}

    def set_state(self, state):
        self.scale, self.weight = state["scale"], state["weight"]
        self.weight_error = state["weight_error"]


@cython.final
cdef class RunningNorm:
    """The K-norm of the prediction, which `add_to_norm` follows at each step."""

    def __init__(self, Scaling scaling not None):
        self.scaling = scaling

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        if self.scaling.averages:
            self.bb += weight * (2 * self.ab + weight * self.aa)
            self.ab = scale * (self.ab + weight * self.aa)
            self.peak_bb = min(self.peak_bb + weight * weight * self.peak_aa, HIGHEST_PEAK)
        self.aa *= scale * scale
        self.peak_aa *= scale * scale

    def start_at(self, double norm):
        self.aa = self.peak_aa = norm * norm

    def value(self):
        """The norm, or None if rounding has spoilt it, so that it must come from the terms."""
        weight = self.scaling.weight
        squared, peak, factor = self.aa, self.peak_aa, fabs(self.scaling.scale)
        if self.scaling.averages:
            squared = weight * (weight * self.aa + 2 * self.ab) + self.bb
            peak = weight * weight * self.peak_aa + self.peak_bb
            factor = 1.0 / self.scaling.n_iterates
        return factor * sqrt(squared) if squared > max(LEAST_SHARE * peak, LEAST_SQUARE) else None

    def get_state(self):
        return {
            "inner_products": np.array([self.aa, self.ab, self.bb]),
            "peaks": np.array([self.peak_aa, self.peak_bb]),
        }

    def set_state(self, state):
        self.aa, self.ab, self.bb = state["inner_products"]
        self.peak_aa, self.peak_bb = state["peaks"]


@cython.final
cdef class SparseRescaler:
    """Rescales a long vector of weights for each function, at a cost that does not grow with it.

    With large steps, rescalings come every few dozen samples, and a short length scale has millions
    of weights. But a weight of A dies away within a dozen rescalings of its last update. It is then
    set to 0, and a rescaling need only visit the chunks that are still live. Whether chunks are
    tracked changes the speed, and never a bit of the result.

    If weights are written a `tile` at a time, tiles are the chunks, and only `mark_chunk` serves.
    """

    def __init__(self, double[:, ::1] vectors, Scaling scaling not None, Py_ssize_t tile=0):
        self.n_outputs = scaling.functions.n_outputs
        self.chunk_size, self.sparsity = tile or CHUNK, 1.0 if tile else SPARSITY
        n_chunks = vectors.shape[1] // self.chunk_size + 1
        self.vectors, self.size = vectors, vectors.shape[1]
        self.live, self.is_live = np.zeros(n_chunks, np.int32), np.zeros(n_chunks, np.uint8)

    cdef bint wants_marks(self, double n_weights) noexcept nogil:
        """Report that so many weights were written. If True, `mark` must be told which."""
        self.written += n_weights
        self.tracking &= self.sparsity * self.written < self.size
        return self.tracking

    cdef void mark(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t chunk
        for chunk in range(start // CHUNK, (stop + CHUNK - 1) // CHUNK):
            self.mark_chunk(chunk)

    cdef void mark_chunk(self, Py_ssize_t chunk) noexcept nogil:
        if not self.is_live[chunk]:
            self.is_live[chunk] = True
            self.live[self.n_live] = <int32_t> chunk
            self.n_live += 1

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        """B += weight A, and then A *= scale."""
        cdef Py_ssize_t k, chunk, kept = 0, size = self.size, span = self.chunk_size
        cdef bint was_tracking = self.tracking
        # The next rescaling is expected after about as many steps as this one.
        self.tracking, self.written = self.sparsity * self.written < size, 0
        if not self.tracking:
            self.rescale_span(0, size, scale, weight)
            return
        for k in range(self.n_live if was_tracking else (size + span - 1) // span):
            if was_tracking and k + AHEAD < self.n_live:
                self.prefetch(self.live[k + AHEAD])
            chunk = self.live[k] if was_tracking else k
            self.is_live[chunk] = self.rescale_span(chunk * span, min(span, size - chunk * span),
                                                    scale, weight)
            self.live[kept] = <int32_t> chunk
            kept += self.is_live[chunk]
        self.n_live = kept

    cdef void prefetch(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.vectors.shape[0]):
            __builtin_prefetch(&self.vectors[c, chunk * self.chunk_size])
            __builtin_prefetch(&self.vectors[c, chunk * self.chunk_size] + CHUNK // 2)

    cdef bint rescale_span(self, Py_ssize_t start, Py_ssize_t n, double scale,
                           double weight) noexcept nogil:
        """Rescale n weights of each function. Returns whether any of A is left among them."""
        cdef double* b = NULL
        cdef bint is_left = False
        cdef Py_ssize_t c
        for c in range(self.n_outputs):
            if self.vectors.shape[0] > self.n_outputs:
                b = &self.vectors[self.n_outputs + c, start]
            is_left |= mf_features(active_isa()).rescale(&self.vectors[c, start], b, n, scale,
                                                         weight)
        return is_left
