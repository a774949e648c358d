"""Learning a periodic function along a walk round a circle, without the GIL."""

from libc.math cimport M_PI, exp, sin

from mixfast cimport embed

import numpy as np

from mixfast import copulas


cdef class Periodic(embed.Kernel):
    """A kernel of period 1 in each coordinate."""

    cdef double length

    def __init__(self, double length):
        self.length = length

    def __reduce__(self):
        return Periodic, (self.length,)

    cdef double value(self, const double* x, const double* y, Py_ssize_t dim) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(dim):
            total += (sin(M_PI * (x[j] - y[j])) / self.length) ** 2
        return exp(-2 * total)


cdef class ArcSampler(embed.Sampler):
    cdef double width

    def __init__(self, double width):
        self.width = width

    cdef double hinv(self, double u, double p) noexcept nogil:
        # The part of the arc that has wrapped round comes first.
        cdef double wrapped = max(u + self.width - 1, 0.0), along = p * self.width
        return along if along < wrapped else u + along - wrapped


class Arc(copulas.Copula):
    """V is uniform on the arc from U to U + width, round the circle [0, 1)."""

    def __init__(self, width):
        self.width = width

    def h(self, u, v):
        first, second, before = (np.clip(top - u, 0, self.width) for top in (v, v + 1, 1))
        return (first + second - before) / self.width

    def cdf(self, u, v):
        return (self._area(v, u) + self._area(v + 1, u) - self._area(1, u)) / self.width

    def _area(self, top, u):
        """The integral of clip(top - s, 0, width) over s from 0 to u."""
        def ramp(x):
            return (np.maximum(x, 0) ** 2 - np.maximum(x - self.width, 0) ** 2) / 2
        return ramp(top) - ramp(top - u)

    def sampler(self):
        return ArcSampler(self.width)


def track(learner, chain, Py_ssize_t n, rng=None):
    """Teach `learner` sin(2 pi x) on n states of `chain`. Returns the mean squared error."""
    cdef embed.Learner f = learner.handle(dim=1)
    cdef embed.Chain states = chain.handle(rng)
    cdef double x, y, prediction, total = 0
    cdef Py_ssize_t _
    with nogil:
        for _ in range(n):
            states.sample(1, &x)
            y = sin(2 * M_PI * x)
            f.update(&x, &y, 1, &prediction)
            total += (prediction - y) ** 2
    return total / n


def value_at(learner, double x):
    cdef embed.Learner f = learner.handle(dim=1)
    cdef double value
    with nogil:
        f.predict(&x, 1, &value)
    return value
