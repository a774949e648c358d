"""Bounds on each mode over a block of steps: parts 5 and 6 of docs/proof.md, in its symbols."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport exp, expm1, log1p, pow, sqrt

from mixfast._core.isa cimport active_isa
from mixfast._core.theory.products cimport mf_product_ops, mf_products, padded

import numpy as np

# Within a block, x is tightened until that gains less than this share, or so many times.
cdef double LEAST_GAIN = 1e-4
cdef int MOST_ROUNDS = 60

# The rows of a state, which has a column for each mode. C, P and B bound the corrected error w: its
# constant, martingale and remainder. R bounds the remainder of e itself. The sums of the average
# are over the times before t, and COVARIANCE bounds that of the martingale with its own sum.
# Against overflow those four are divided by t, and SUM_P by its square.
cdef enum:
    C, P, R, SUM_C, SUM_P, SUM_R, B, COVARIANCE


@cython.final
cdef class BlockRecursion:
    """The recursion of one model. `leading_only` takes x = r = 0, to estimate without slack."""

    cdef const mf_product_ops* ops
    cdef const double[::1] a, sigma_k, sigma_kappa
    # The product bounds of V, F and H side by side: a row of constants, then one for each of x.
    cdef const double[:, ::1] products
    cdef double crude, first, theta, t0, average_from
    cdef bint leading_only
    # Scratch space. `kept` is the factor on c, `to_b` that on the drift and `to_p` on the noise.
    cdef double[::1] x, tighter, of_x, kept, to_b, to_p, top_p, top_r

    def __init__(self, model, corrector, gamma, double average_from, bint leading_only=False):
        self.ops, self.a, self.crude = mf_products(active_isa()), model.a, model.R
        self.sigma_k, self.sigma_kappa = corrector.sigma_k, corrector.sigma_kappa
        self.products = padded(np.vstack([corrector.of_V, corrector.of_F, corrector.of_H]).T)
        self.first, self.theta, self.t0 = gamma
        self.average_from, self.leading_only = average_from, leading_only
        self.x, self.of_x = np.ones(len(model.a) + 1), np.empty(self.products.shape[1])
        self.tighter, self.kept, self.to_b = np.empty((3, len(model.a)))
        self.to_p, self.top_p, self.top_r = np.empty((3, len(model.a)))

    def advance(self, const double[::1] starts, const double[:, :, ::1] old,
                const double[::1] ends, double[:, :, ::1] new):
        """Find the state at the end of each block in turn, so one may start from the one before.

        No block may have `average_from` inside it.
        """
        cdef Py_ssize_t i
        for i in range(starts.shape[0]):
            PyErr_CheckSignals()
            self.advance_w(starts[i], old[i], ends[i], new[i])
            self.advance_sums(starts[i], old[i], ends[i], new[i])

    cdef double gamma(self, double t) noexcept:
        return self.first * pow(1 + (t - 1) / self.t0, -self.theta)

    cdef void advance_w(self, double t, const double[:, ::1] old, double end,
                        double[:, ::1] new) noexcept:
        cdef Py_ssize_t j, n_modes = self.a.shape[0]
        cdef double n = end - t, high = self.gamma(t), low = self.gamma(end)
        cdef double middle = self.gamma(max(t + (n - 1) / 2, t))
        cdef double a, log_least, noise, drift, of_V, of_F, of_H
        cdef double* x = &self.x[1]
        cdef bint gains
        cdef int _
        for j in range(n_modes):
            a, log_least = self.a[j], log_product(high, self.a[j], n)
            self.kept[j], self.to_b[j] = exp(log_product(middle, a, n)), -expm1(log_least) / a
            self.to_p[j] = -expm1(2 * log_least) / a * (high / (2 - high * a))
            new[C, j], x[j] = self.kept[j] * old[C, j], 0 if self.leading_only else self.crude
        for _ in range(1 + MOST_ROUNDS):
            self.ops.multiply(1, 1 if self.leading_only else 1 + n_modes, self.of_x.shape[0],
                              &self.x[0], 0, 1, &self.products[0, 0], self.of_x.shape[0],
                              &self.of_x[0])
            gains = False
            for j in range(n_modes):
                of_V, of_F, of_H = self.of_x[j], self.of_x[n_modes + j], self.of_x[2 * n_modes + j]
                noise = self.sigma_k[j] + high * self.sigma_kappa[j]
                drift = high * self.a[j] + self.theta / (self.t0 + t - 1)
                new[P, j] = (self.kept[j] * self.kept[j] * old[P, j]
                             + self.to_p[j] * (of_V * of_V + noise * noise))
                new[B, j] = self.kept[j] * old[B, j] + self.to_b[j] * (drift * of_F + high * of_H)
                if self.leading_only:
                    new[B, j], of_F = old[B, j], 0
                new[R, j] = new[B, j] + low * of_F
                self.top_p[j] = larger(old[P, j], new[P, j])
                self.top_r[j] = larger(old[B, j], new[B, j]) + high * of_F
                self.tighter[j] = sqrt(old[C, j] * old[C, j] + self.top_p[j]) + self.top_r[j]
                gains |= self.tighter[j] < (1 - LEAST_GAIN) * x[j]
            if not gains:
                return
            for j in range(n_modes):
                if self.tighter[j] < x[j]:
                    x[j] = self.tighter[j]

    cdef void advance_sums(self, double t, const double[:, ::1] old, double end,
                           double[:, ::1] new) noexcept:
        cdef double n = end - t, share = n / end, before = t / end, a, rate, gain, covariance
        cdef double high = self.gamma(t), low = self.gamma(end)
        cdef Py_ssize_t j
        if t < self.average_from:
            for j in range(self.a.shape[0]):
                new[SUM_C, j] = new[SUM_P, j] = new[SUM_R, j] = new[COVARIANCE, j] = 0
            return
        for j in range(self.a.shape[0]):
            a, covariance = self.a[j], old[COVARIANCE, j] * before
            rate = low * a
            gain = self.to_b[j] * a / (rate * end)
            # Steps that fall faster than 1 / t underflow, long after anything has ceased to decay.
            if high * a * n < 1e-17:
                rate, gain = 1 / end, share
            new[COVARIANCE, j] = self.kept[j] * covariance + self.top_p[j] * gain
            new[SUM_C, j] = old[SUM_C, j] * before + old[C, j] * min(share, 1 / (rate * end))
            new[SUM_P, j] = old[SUM_P, j] * before * before + share * (
                2 * larger(covariance, new[COVARIANCE, j]) + self.top_p[j] / end)
            new[SUM_R, j] = old[SUM_R, j] * before + share * self.top_r[j]


cdef inline double larger(double a, double b) noexcept:
    """The maximum, which is NaN if either is."""
    return a if a > b or a != a else b


cdef inline double log_product(double gamma, double a, double n) noexcept:
    """The logarithm of (1 - gamma a)^n."""
    return n * log1p(-min(gamma * a, 1 - 1e-16))
