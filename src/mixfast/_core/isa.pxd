# The argument for any MF_DISPATCH function of src/simd.
cdef int active_isa() noexcept nogil
