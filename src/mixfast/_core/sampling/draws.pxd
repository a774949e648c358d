from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from numpy.random cimport bitgen_t


cdef extern from "pcg.h" nogil:
    ctypedef struct mf_pcg:
        uint64_t state[2]
        uint64_t increment[2]

    void mf_pcg_skip(mf_pcg*, uint64_t n)
    uint64_t mf_pcg_next(void* pcg)


cdef class LockedGenerator:
    cdef object bit_generator, numpy_state
    cdef bitgen_t* rng
    cdef bitgen_t inline_rng
    cdef mf_pcg pcg


cdef inline bint is_inline(const bitgen_t* rng) noexcept nogil:
    """Whether the state is an mf_pcg. Only NumPy's own generators set `next_raw`."""
    return rng.next_raw == NULL


cdef inline double uniform_from(uint64_t draw) noexcept nogil:
    """A uniform from 64 random bits: strictly inside (0, 1), and with 1 - u exact."""
    cdef uint64_t bits = draw >> 12 | <uint64_t> 0x3FF << 52
    cdef double from_one_to_two
    memcpy(&from_one_to_two, &bits, sizeof(bits))
    return from_one_to_two - (1 - 2.0 ** -53)


cdef inline double uniform(bitgen_t* rng) noexcept nogil:
    return uniform_from(rng.next_uint64(rng.state))
