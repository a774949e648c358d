"""The sampler for finite chains, by Walker's alias method: constant time for a step.

References
----------
Walker (1977). An efficient method for generating discrete random variables with general
distributions. ACM Transactions on Mathematical Software 3, 253-256.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint64_t
from numpy.random cimport bitgen_t

from mixfast._core.sampling.draws cimport mf_pcg_next, uniform, uniform_from

import numpy as np


cdef class FiniteStep:
    """An alias table for each row of a transition matrix.

    A draw picks a slot j uniformly. It gives the state j with probability `cutoffs[row, j]`, and
    otherwise the state `aliases[row, j]`.
    """

    def __init__(self, const double[:, ::1] rows):
        cdef Py_ssize_t i
        cdef Py_ssize_t[::1] scratch = np.empty(rows.shape[1], np.intp)
        self.cutoffs = np.asarray(rows) * (rows.shape[1] / np.sum(rows, axis=1, keepdims=True))
        self.aliases = np.repeat(np.argmax(rows, axis=1)[:, None], rows.shape[1], 1).astype("i4")
        with nogil:
            for i in range(rows.shape[0]):
                self.build_table(i, &scratch[0])

    cdef void build_table(self, Py_ssize_t row, Py_ssize_t* pending) noexcept nogil:
        cdef double* cutoffs = &self.cutoffs[row, 0]
        cdef Py_ssize_t j, n = self.cutoffs.shape[1]
        # `pending` holds two stacks: slots of mass below 1 on the left, and the rest on the right.
        cdef Py_ssize_t n_small = 0, first_large = n
        for j in range(n):
            if cutoffs[j] < 1:
                pending[n_small] = j
                n_small += 1
            else:
                first_large -= 1
                pending[first_large] = j
        while n_small > 0 and first_large < n:
            n_small -= 1
            j = pending[first_large]
            self.aliases[row, pending[n_small]] = j
            cutoffs[j] -= 1 - cutoffs[pending[n_small]]
            if cutoffs[j] < 1:
                first_large += 1
                pending[n_small] = j
                n_small += 1

    cdef Py_ssize_t step(self, Py_ssize_t state, bitgen_t* rng) noexcept nogil:
        return next_state(self, state, uniform(rng))

    def fill(self, int64_t[::1] states, int64_t[:, :] out, generator):
        """Fill each row of `out` with a path, from its entry of `states`, which is updated."""
        cdef bitgen_t* rng = <bitgen_t*> PyCapsule_GetPointer(
            generator.bit_generator.capsule, "BitGenerator"
        )
        cdef Py_ssize_t chain, i, state
        with generator.bit_generator.lock, nogil:
            for chain in range(out.shape[0]):
                state = states[chain]
                for i in range(out.shape[1]):
                    state = self.step(state, rng)
                    out[chain, i] = state
                states[chain] = state

    def fill_paths(self, int64_t[::1] states, int64_t[:, ::1] out, uint64_t[:, ::1] generators):
        """Like `fill`, but a path is a column of `out`, and has its own row of `generators`."""
        cdef Py_ssize_t path, i
        cdef double u
        with nogil:
            for i in range(out.shape[0]):
                for path in range(out.shape[1]):
                    u = uniform_from(mf_pcg_next(&generators[path, 0]))
                    out[i, path] = states[path] = next_state(self, states[path], u)


cdef inline Py_ssize_t next_state(FiniteStep step, Py_ssize_t state, double u) noexcept nogil:
    cdef double position = u * step.cutoffs.shape[1]
    cdef Py_ssize_t slot = <Py_ssize_t> position
    cdef Py_ssize_t alias = step.aliases[state, slot]
    # Arithmetic, because a branch here would be mispredicted half the time.
    return alias + (slot - alias) * (position - slot < step.cutoffs[state, slot])
