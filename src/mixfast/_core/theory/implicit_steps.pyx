"""Many steps of a stiff linear recursion at once, by an exponentially fitted theta method.

An implicit step over n steps changes z by n times a weighted mean of what one step changes at
either end. Each entry's weight is fitted to its own rate of decay, so that alone it would decay
exactly. The coupled equations are solved by GMRES.

References
----------
Y. Saad and M. H. Schultz (1986), GMRES: a generalized minimal residual algorithm for solving
nonsymmetric linear systems. SIAM Journal on Scientific and Statistical Computing 7, 856-869.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, hypot, isfinite, sqrt

from mixfast._core.elementary cimport mf_elementary
from mixfast._core.isa cimport active_isa
from mixfast._core.theory.products cimport mf_products, zero_rows

import numpy as np

cdef double TOLERANCE = 1e-6

cdef enum:
    MOST_ITERATIONS = 200


class NotConverged(ArithmeticError):
    """GMRES did not solve the equations of an implicit step."""


cdef class ImplicitStep:
    """The passage from t to t + n, with the schedule at each end.

    `mean` is over the n steps, with lam weighted by gamma.
    """

    def __init__(self, schedule, double t, double n):
        cdef GammaAndLam middle, last
        self.n = n
        self.before, middle = sizes_at(schedule, t), sizes_at(schedule, t + (n - 1) / 2)
        last, self.after = sizes_at(schedule, t + (n - 1)), sizes_at(schedule, t + n)
        # Simpson's rule.
        self.mean.gamma = (self.before.gamma + 4 * middle.gamma + last.gamma) / 6
        self.mean.lam = (self.before.gamma * self.before.lam + 4 * middle.gamma * middle.lam
                         + last.gamma * last.lam) / 6 / self.mean.gamma

    cdef void weights(self, const double* decay, Py_ssize_t size, double* early,
                      double* late) noexcept nogil:
        """The weights of the changes at each end, for entries that lose `decay` in a step."""
        cdef Py_ssize_t i
        cdef double share, n = self.n, least = 1e-5 / n
        # What a step changes is in proportion to gamma, which is known between the ends.
        cdef double to_early = n * self.mean.gamma / self.before.gamma
        cdef double to_late = n * self.mean.gamma / self.after.gamma
        for i in range(size):
            early[i] = late[i] = max(min(decay[i], 1 - 1e-12), least)
        mf_elementary(active_isa()).log1p(late, size, -1, n)
        mf_elementary(active_isa()).expm1(late, size, 1, 1)
        for i in range(size):
            share = -1 / late[i] - 1 / (n * early[i])
            early[i], late[i] = (1 - share) * to_early, share * to_late

    cdef double summed(self, double z, double before, double after) noexcept nogil:
        """z at t + n, where a step adds an amount that does not depend on z."""
        return z + (self.n + 1) / 2 * before + (self.n - 1) / 2 * after


cdef GammaAndLam sizes_at(schedule, double t):
    return GammaAndLam(schedule.gamma(t), schedule.lam(t))


cdef class LinearSystem:
    """A matrix of at most `size` rows, which a subclass defines by `apply`."""

    def __init__(self, Py_ssize_t size):
        self.ops = mf_products(active_isa())
        self.basis = zero_rows([], (MOST_ITERATIONS + 1) * size)
        self.triangle = np.empty((MOST_ITERATIONS, MOST_ITERATIONS))

    cdef void apply(self, const double* x, double* out) noexcept nogil:
        pass

    cdef int solve(self, double* x, Py_ssize_t size) except -1 nogil:
        """Replace the right-hand side x, a padded row, by the solution."""
        cdef double[MOST_ITERATIONS + 1] parts, cosines, sines, right
        cdef double* basis = &self.basis[0]
        cdef double* new
        cdef double* column
        cdef double pivot, scale, length = self.norm(x, size), goal = TOLERANCE * length
        cdef Py_ssize_t i, j, k, _
        if length == 0:
            return 0
        right[0], new = length, x
        for k in range(MOST_ITERATIONS):
            if not isfinite(length):
                break
            if k % 8 == 7:
                with gil:
                    PyErr_CheckSignals()
            scale = 1 / length
            for i in range(size):
                basis[k * size + i] = scale * new[i]
            new, column = basis + (k + 1) * size, &self.triangle[k, 0]
            self.apply(basis + k * size, new)
            for j in range(k + 1):
                column[j] = 0
            for _ in range(2):
                self.ops.dots(k + 1, 1, size, basis, new, parts, 1)
                self.ops.multiply(1, k + 1, size, parts, 0, 1, basis, size, x)
                for i in range(size):
                    new[i] -= x[i]
                for j in range(k + 1):
                    column[j] += parts[j]
            length = self.norm(new, size)
            # Givens rotations keep the least-squares problem triangular.
            for j in range(k):
                column[j], column[j + 1] = (cosines[j] * column[j] + sines[j] * column[j + 1],
                                            cosines[j] * column[j + 1] - sines[j] * column[j])
            pivot = hypot(column[k], length)
            cosines[k], sines[k], column[k] = column[k] / pivot, length / pivot, pivot
            right[k], right[k + 1] = cosines[k] * right[k], -sines[k] * right[k]
            # With the cosine, an iteration that has stalled does not pass.
            if fabs(right[k + 1]) < goal * fabs(cosines[k]):
                for j in range(k, -1, -1):
                    right[j] /= self.triangle[j, j]
                    for i in range(j):
                        right[i] -= right[j] * self.triangle[j, i]
                self.ops.multiply(1, k + 1, size, right, 0, 1, basis, size, x)
                return 0
        with gil:
            raise NotConverged

    cdef double norm(self, const double* x, Py_ssize_t size) noexcept nogil:
        cdef double square
        self.ops.dots(1, 1, size, x, x, &square, 1)
        return sqrt(square)
