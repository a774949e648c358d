# mixfast for compiled callers:  from mixfast cimport embed
#
# These classes have no fields, so a package that is built against one release runs with later
# ones. Points are rows of `dim` doubles. See docs/guide/embedding.md.


# Subclass these two.

cdef class Kernel:
    # K(x, y). It must be symmetric and positive semi-definite. Threads may call it at once.
    cdef double value(self, const double* x, const double* y, Py_ssize_t dim) noexcept nogil


cdef class Sampler:
    # A copula's least v with P(V <= v | U = u) >= p. Threads may call it at once.
    cdef double hinv(self, double u, double p) noexcept nogil


# Get these two from KernelLearner.handle(dim) and from a chain's handle(rng).

cdef class Learner:
    # Learn n samples in order. Unless it is NULL, `out` gets each prediction before its step.
    # Bad input raises a ValueError and changes nothing.
    cdef int update(self, const double* x, const double* y, Py_ssize_t n,
                    double* out) except -1 nogil

    cdef int predict(self, const double* x, Py_ssize_t n, double* out) except -1 nogil


cdef class Chain:
    # The next n states; for a FiniteChain, their values, as n rows of the handle's `dim` numbers.
    # A marginal takes the GIL now and then.
    cdef int sample(self, Py_ssize_t n, double* out) except -1 nogil
