"""NumPy's standard normal draws for PCG64 generators in bulk, by the ziggurat method.

NumPy branches on the sign of each draw, which takes longer than the rest. This gives the same bits
without that branch. It reads the layers' widths off NumPy's own sampler, and `numpys_ziggurat`
checks that the two agree.

References
----------
Marsaglia and Tsang (2000). The ziggurat method for generating random variables. Journal of
Statistical Software 5(8).
"""

cimport cython
from libc.math cimport exp, log1p
from libc.stdint cimport int64_t, uint64_t

from mixfast._core.sampling.draws cimport mf_pcg_next

import functools

import numpy as np


cdef enum:
    # The low 8 bits of a word choose a layer, the next one a sign, and the next 52 a position.
    LAYERS = 256

cdef double POSITIONS = 2.0 ** 52


cdef inline double next_double(void* pcg) noexcept nogil:
    return <int64_t> (mf_pcg_next(pcg) >> 11) * 2.0 ** -53


@cython.final
cdef class Ziggurat:
    """Layers of equal area under exp(-x^2 / 2). Layer 1 is the top, and layer 0 has the tail."""

    # The distance between a layer's positions: positive, and then negative.
    cdef double units[2 * LAYERS]
    # The density at each layer's end, and the number of its positions that are under the next.
    cdef double heights[LAYERS]
    cdef int64_t n_covered[LAYERS]
    cdef double tail_start

    def __init__(self, units):
        ends = np.append(0, units[1:]) * POSITIONS
        self.units, self.heights = np.append(units, -units), np.exp(-0.5 * ends * ends)
        self.n_covered, self.tail_start = (np.roll(ends, 1) / units).astype(int), ends[LAYERS - 1]

    cdef inline double draw(self, void* pcg) noexcept nogil:
        cdef uint64_t word
        cdef int64_t position
        cdef Py_ssize_t layer
        cdef double x, bottom
        while True:
            word = mf_pcg_next(pcg)
            layer, position = word % LAYERS, word << 3 >> 12
            x = position * self.units[word % (2 * LAYERS)]
            if position < self.n_covered[layer]:
                return x
            if layer == 0:
                return -self.tail(pcg) if position >> 8 & 1 else self.tail(pcg)
            bottom = self.heights[layer]
            if (self.heights[layer - 1] - bottom) * next_double(pcg) + bottom < exp(-0.5 * x * x):
                return x

    cdef double tail(self, void* pcg) noexcept nogil:
        cdef double excess
        while True:
            excess = -(1 / self.tail_start) * log1p(-next_double(pcg))
            if -2 * log1p(-next_double(pcg)) > excess * excess:
                return self.tail_start + excess

    def normals(self, uint64_t[:, ::1] generators, Py_ssize_t n):
        """A column for each generator, with its draws of `standard_normal(n)`."""
        cdef Py_ssize_t i, path, width = generators.shape[0]
        cdef double[:, ::1] out = np.empty((n, width))
        with nogil:
            for i in range(n):
                for path in range(width):
                    out[i, path] = self.draw(&generators[path, 0])
        return out.base


cdef object at_state(bits, state, increment):
    bits.state = bits.state | {"state": {"state": state, "inc": increment}}
    return np.random.Generator(bits)


@functools.cache
def numpys_ziggurat():
    """A ziggurat with the draws of this NumPy, or None if it samples in another way."""
    bits = np.random.PCG64(0)
    # From the state 0, the next word is the increment. Here that is each layer's position 1.
    ziggurat = Ziggurat(
        np.array([at_state(bits, 0, 2 * LAYERS + k).standard_normal() for k in range(LAYERS)])
    )
    ours = ziggurat.normals(np.array([[1, 0, 1, 0]], np.uint64), 2 ** 15)[:, 0]
    return ziggurat if np.array_equal(ours, at_state(bits, 1, 1).standard_normal(2 ** 15)) else None
