"""Base classes for Cython code that embeds mixfast. embed.pxd documents their methods."""

from libc.math cimport NAN

import numpy as np

from mixfast._lib.arrays import points


cdef class Kernel:
    """The base class of a kernel that is written in Cython, and evaluated without the GIL.

    Subclass it in Cython, override `value`, and pass an instance to `KernelLearner`::

        cdef class Laplace(embed.Kernel):
            cdef double value(self, const double* x, const double* y,
                              Py_ssize_t dim) noexcept nogil:
                return exp(-fabs(x[0] - y[0]))

    Examples
    --------
    From Python, calling an instance on points of shape (n, d) and (m, d) gives their Gram matrix.
    The base class has no formula, so its values are NaN.

    >>> from mixfast import embed
    >>> embed.Kernel()([[0.0]], [[0.0], [1.0]])
    array([[nan, nan]])
    """

    cdef double value(self, const double* x, const double* y, Py_ssize_t dim) noexcept nogil:
        return NAN

    def __call__(self, X, Y):
        """The Gram matrix."""
        cdef const double[:, ::1] left = points("X", X, None)
        cdef const double[:, ::1] right = points("Y", Y, left.shape[1])
        cdef double[:, ::1] gram = np.empty((left.shape[0], right.shape[0]))
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(left.shape[0]):
                for j in range(right.shape[0]):
                    gram[i, j] = self.value(&left[i, 0], &right[j, 0], left.shape[1])
        return np.asarray(gram)


cdef class Sampler:
    """The base class of a copula's conditional quantile function, written in Cython.

    Subclass it in Cython, override `hinv`, and return an instance from your copula's `sampler`
    method. Chains then draw without the GIL::

        cdef class Independent(embed.Sampler):
            cdef double hinv(self, double u, double p) noexcept nogil:
                return p

    Examples
    --------
    Unless a copula overrides `sampler`, it has none, and chains draw through its own `hinv`.

    >>> from mixfast import copulas
    >>> print(copulas.Frank(5).sampler())
    None
    """

    cdef double hinv(self, double u, double p) noexcept nogil:
        return NAN


cdef class Learner:
    """A handle through which Cython code uses a `KernelLearner` without the GIL.

    `KernelLearner.handle` returns one. Its methods `update` and `predict` exist only in Cython::

        cdef embed.Learner f = learner.handle(dim=1)
        with nogil:
            f.update(&x, &y, 1, &prediction)

    Examples
    --------
    >>> import mixfast as mf
    >>> handle = mf.KernelLearner(mf.kernels.RBF(0.1)).handle(dim=1)
    >>> isinstance(handle, mf.embed.Learner)
    True
    """

    cdef int update(self, const double* x, const double* y, Py_ssize_t n,
                    double* out) except -1 nogil:
        raise TypeError("get a Learner from KernelLearner.handle(dim)")

    cdef int predict(self, const double* x, Py_ssize_t n, double* out) except -1 nogil:
        raise TypeError("get a Learner from KernelLearner.handle(dim)")


cdef class Chain:
    """A handle through which Cython code draws the states of a Markov chain without the GIL.

    A chain's `handle` method returns one. Its method `sample` exists only in Cython::

        cdef embed.Chain states = chain.handle(rng=0)
        with nogil:
            states.sample(1, &x)

    Examples
    --------
    >>> import mixfast as mf
    >>> handle = mf.CopulaChain(mf.copulas.Frank(5)).handle(rng=0)
    >>> isinstance(handle, mf.embed.Chain)
    True
    """

    cdef int sample(self, Py_ssize_t n, double* out) except -1 nogil:
        raise TypeError("get a Chain from a chain's handle(rng)")
