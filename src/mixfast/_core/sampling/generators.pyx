"""PCG64 generators in bulk, as the rows of an array. A row is an `mf_pcg` of src/simd/pcg.h.

NumPy takes longer to seed one generator than a learner takes for a thousand steps, so the hash of
its `SeedSequence` is computed here. The tests compare it with NumPy's.
"""

from libc.stdint cimport uint32_t, uint64_t

from mixfast._core.isa cimport active_isa
from mixfast._core.sampling.draws cimport mf_pcg, mf_pcg_next

import numpy as np


cdef extern from "uniforms.h" nogil:
    enum:
        MF_SPARE_DRAWS

    ctypedef struct mf_uniforms_ops:
        void centred(void** generators, Py_ssize_t width, Py_ssize_t rows, double half_width,
                     double* out) noexcept nogil

    const mf_uniforms_ops* mf_uniforms(int isa)


cdef enum:
    POOL_WORDS = 4

# A hash whose key is multiplied by `factor` at each use.
ctypedef struct Hash:
    uint32_t key, factor


cdef inline uint32_t hashed(Hash* hash, uint32_t word) noexcept nogil:
    word ^= hash.key
    hash.key *= hash.factor
    word *= hash.key
    return word ^ word >> 16


cdef inline uint32_t mixed(uint32_t left, uint32_t right) noexcept nogil:
    cdef uint32_t word = 0xCA01F9DDu * left - 0x4973F715u * right
    return word ^ word >> 16


cdef void hash_words(const uint32_t* words, Py_ssize_t n, uint64_t* seed) noexcept nogil:
    """The four numbers that a SeedSequence of n >= POOL_WORDS words gives to a PCG64."""
    cdef Hash hash = Hash(0x43B0D7E5u, 0x931E8875u)
    cdef uint32_t pool[POOL_WORDS]
    cdef Py_ssize_t i, j
    for i in range(POOL_WORDS):
        pool[i] = hashed(&hash, words[i])
    for i in range(n):
        for j in range(POOL_WORDS):
            if i != j:
                pool[j] = mixed(pool[j], hashed(&hash, pool[i] if i < POOL_WORDS else words[i]))
    hash = Hash(0x8B51F9DDu, 0x58F38DEDu)
    for i in range(4):
        seed[i] = hashed(&hash, pool[2 * i % POOL_WORDS])
        seed[i] |= <uint64_t> hashed(&hash, pool[(2 * i + 1) % POOL_WORDS]) << 32


def seeded(entropy, runs, uint32_t k):
    """For each run, the generator of SeedSequence(entropy, spawn_key=(run, k)).

    `entropy` has at least four words of 32 bits.
    """
    cdef uint32_t[::1] words = np.array([*entropy, 0, k], np.uint32)
    generators = np.empty((len(runs), 4), np.uint64)
    cdef uint64_t[:, ::1] rows = generators
    cdef uint64_t seed[4]
    cdef mf_pcg* pcg
    cdef Py_ssize_t row
    for row, run in enumerate(runs):
        words[words.shape[0] - 2] = run
        hash_words(&words[0], words.shape[0], seed)
        pcg = <mf_pcg*> &rows[row, 0]
        pcg.increment[0], pcg.increment[1] = seed[3] << 1 | 1, seed[2] << 1 | seed[3] >> 63
        pcg.state[0] = pcg.increment[0] + seed[1]
        pcg.state[1] = pcg.increment[1] + seed[0] + (pcg.state[0] < seed[1])
        mf_pcg_next(pcg)
    return generators


def centred_uniforms(uint64_t[:, ::1] generators, double half_width, Py_ssize_t n):
    """A column for each generator, with its draws of `uniform(-half_width, half_width, n)`."""
    cdef Py_ssize_t path, width = generators.shape[0]
    cdef size_t[::1] addresses = np.empty(width, np.uintp)
    cdef double[::1] out = np.empty(n * width + MF_SPARE_DRAWS)
    with nogil:
        for path in range(width):
            addresses[path] = <size_t> &generators[path, 0]
        mf_uniforms(active_isa()).centred(<void**> &addresses[0], width, n, half_width, &out[0])
    return out.base[:n * width].reshape(n, width)
