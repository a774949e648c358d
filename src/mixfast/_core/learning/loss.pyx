"""A loss, as the compiled learner sees it. A step needs only its derivative in the prediction.

Those of src/simd/learning/losses.h are inlined in the loops. Any other is a Python function, which
may fail, so it is called before a step changes anything.
"""

from libc.string cimport memcpy

from mixfast._core.arrays cimport copy_of

LOSS_NAMES = tuple(MF_LOSS_NAMES.decode().split())


cdef class CompiledLoss:
    """`derivative` is a name of LOSS_NAMES with its parameter, or a function of two arrays.

    The second derivative is at most `curvature`, which says how much a step can amplify an error.
    Each y lies from `least` to `most`, or if `is_binary` is one of those two.
    """

    def __init__(self, derivative, double curvature, double least, double most, bint is_binary):
        self.spec.kind = MF_LOSS_CALLBACK
        if callable(derivative):
            self.function = derivative
        else:
            self.spec.kind, self.spec.parameter = LOSS_NAMES.index(derivative[0]), derivative[1]
        self.curvature, self.least, self.most, self.is_binary = curvature, least, most, is_binary

    cdef int fill_derivatives(self, const double* f, const double* y, Py_ssize_t n,
                              Py_ssize_t n_outputs, double* out) except -1 nogil:
        cdef const double[:, ::1] found
        cdef Py_ssize_t k
        if self.function is None:
            for k in range(n * n_outputs):
                out[k] = derivative_at(&self.spec, f[k], y[k])
            return 0
        with gil:
            found = self.function(copy_of(f, n, n_outputs), copy_of(y, n, n_outputs))
            memcpy(out, &found[0, 0], n * n_outputs * sizeof(double))
        return 0
