cdef extern from "kernel.h" nogil:
    enum:
        MF_RBF
        MF_MATERN12
        MF_MATERN32
        MF_MATERN52
        MF_SOBOLEV
        MF_POLYNOMIAL

    ctypedef struct mf_term:
        int kind
        int degree
        double coef0
        double amplitude
        double rate
        const double* stretch

    ctypedef struct mf_kernel:
        const mf_term* terms
        Py_ssize_t n_terms
        Py_ssize_t dim


cdef class CompiledKernel:
    cdef mf_kernel spec
    cdef double[:, ::1] stretches

    cdef double diagonal(self, const double* x) noexcept nogil
