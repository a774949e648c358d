from mixfast._core.theory.products cimport mf_product_ops


cdef struct GammaAndLam:
    double gamma, lam


cdef class ImplicitStep:
    cdef readonly double n
    cdef readonly GammaAndLam before, after, mean

    cdef void weights(self, const double* decay, Py_ssize_t size, double* early,
                      double* late) noexcept nogil
    cdef double summed(self, double z, double before, double after) noexcept nogil


cdef class LinearSystem:
    cdef const mf_product_ops* ops
    cdef double[::1] basis
    cdef double[:, ::1] triangle

    cdef void apply(self, const double* x, double* out) noexcept nogil
    cdef int solve(self, double* x, Py_ssize_t size) except -1 nogil
    cdef double norm(self, const double* x, Py_ssize_t size) noexcept nogil
