"""The logarithms and exponentials in the copulas' formulas, which NumPy does not vectorise."""

from mixfast._core.isa cimport active_isa

import numpy as np

cdef extern from "logarithms.h" nogil:
    ctypedef void (*mf_function)(const double* x, const double* y, Py_ssize_t n,
                                 double* out) noexcept nogil

    ctypedef struct mf_logarithm_ops:
        mf_function log1p, expm1, asinh, softplus, log_one_minus_exp, log_cosh, minus_log

    const mf_logarithm_ops* mf_logarithms(int isa)


cdef apply(mf_function function, x, y=None):
    x = np.asarray(x, np.float64)
    cdef const double[::1] first = x.ravel(), second = first
    if y is not None:
        second = np.asarray(y, np.float64).ravel()
    result = np.empty(first.shape[0])
    cdef double[::1] out = result
    if out.shape[0]:
        with nogil:
            function(&first[0], &second[0], out.shape[0], &out[0])
    return result.reshape(x.shape)[()]


def log1p(x):
    return apply(mf_logarithms(active_isa()).log1p, x)


def expm1(x):
    return apply(mf_logarithms(active_isa()).expm1, x)


def asinh(x):
    return apply(mf_logarithms(active_isa()).asinh, x)


def softplus(x):
    """log(1 + e^x)."""
    return apply(mf_logarithms(active_isa()).softplus, x)


def log_one_minus_exp(x):
    """log(1 - e^-x), for x > 0."""
    return apply(mf_logarithms(active_isa()).log_one_minus_exp, x)


def log_cosh(x):
    """log(cosh x), with no overflow for large x and no cancellation for small x."""
    return apply(mf_logarithms(active_isa()).log_cosh, x)


def minus_log(p, q):
    """-log p, for a probability p whose complement is q."""
    if np.shape(p) != np.shape(q):
        p, q = np.broadcast_arrays(p, q)
    return apply(mf_logarithms(active_isa()).minus_log, p, q)
