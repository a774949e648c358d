"""Uniform draws from a NumPy generator, without the GIL.

NumPy's default bit generator, PCG64, is advanced inline by src/simd/pcg.h, which is twice as fast
and gives the same bits. Any other goes through NumPy's `bitgen_t`. draws.pxd has the functions
that samplers call.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer

import numpy as np

# Fewer draws than this do not repay copying the state out and back.
cdef Py_ssize_t MIN_INLINE_DRAWS = 4096
PCG64 = np.random.PCG64


cdef class LockedGenerator:
    """A context that holds a generator's lock. Within it, `rng` gives that generator's draws."""

    def __init__(self, generator, Py_ssize_t n_expected):
        self.bit_generator = generator.bit_generator
        if n_expected >= MIN_INLINE_DRAWS and type(self.bit_generator) is PCG64:
            self.inline_rng.state, self.inline_rng.next_uint64 = &self.pcg, mf_pcg_next
            self.rng = &self.inline_rng
        else:
            self.rng = <bitgen_t*> PyCapsule_GetPointer(self.bit_generator.capsule, "BitGenerator")

    def __enter__(self):
        self.bit_generator.lock.acquire()
        if is_inline(self.rng):
            self.numpy_state = self.bit_generator.state
            numbers = self.numpy_state["state"]
            self.pcg.state[1], self.pcg.state[0] = divmod(numbers["state"], 1 << 64)
            self.pcg.increment[1], self.pcg.increment[0] = divmod(numbers["inc"], 1 << 64)
        return self

    def __exit__(self, *exception):
        if is_inline(self.rng):
            numbers = self.numpy_state["state"]
            numbers["state"] = <object> self.pcg.state[1] << 64 | self.pcg.state[0]
            self.bit_generator.state = self.numpy_state
        self.bit_generator.lock.release()
