"""Gradient steps w <- w - gamma_t (A w + B) in R^n, with gamma_t = t^-theta / eta."""

from libc.math cimport pow
from libc.stdint cimport int64_t

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.schedule cimport CompiledSchedule
from mixfast._core.learning.store cimport BLOCK

import numpy as np

from mixfast._core.learning.schedule import DecayingSchedule


cdef extern from "least_squares.h" nogil:
    ctypedef struct mf_least_squares_ops:
        double largest_square(const double* X, Py_ssize_t n, Py_ssize_t dim) noexcept nogil
        void descend(const double* X, const double* y, const double* gammas, Py_ssize_t n,
                     Py_ssize_t dim, double lam, double* w) noexcept nogil

    const mf_least_squares_ops* mf_least_squares(int isa)


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    # Four sums, which a compiler may not form by itself.
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0
    cdef Py_ssize_t j
    for j in range(0, n - 3, 4):
        s0 += a[j] * b[j]
        s1 += a[j + 1] * b[j + 1]
        s2 += a[j + 2] * b[j + 2]
        s3 += a[j + 3] * b[j + 3]
    for j in range(n - n % 4, n):
        s0 += a[j] * b[j]
    return (s0 + s1) + (s2 + s3)


def along_states(const double[:, :, ::1] A, const double[:, ::1] B, const int64_t[::1] states,
                 double[::1] w, int64_t t, double theta, double eta):
    """Change w_t in place, by one step for each state."""
    cdef double[::1] gradient = np.empty(w.shape[0])
    cdef Py_ssize_t i, j, n = w.shape[0]
    cdef double gamma
    with nogil:
        for i in range(states.shape[0]):
            gamma = pow(<double> (t + i), -theta) / eta
            for j in range(n):
                gradient[j] = dot(&A[states[i], j, 0], &w[0], n) + B[states[i], j]
            for j in range(n):
                w[j] -= gamma * gradient[j]


def along_rows(const double[:, ::1] X, const double[::1] y, double lam, double[::1] w, int64_t t,
               double theta, double eta):
    """The same for A = x x' + lam I and B = -y x."""
    cdef CompiledSchedule schedule = DecayingSchedule((1 / eta, theta, 1), (lam, 0, 1))
    cdef Py_ssize_t n, done = 0
    with nogil:
        while done < y.shape[0]:
            n = min(y.shape[0] - done, BLOCK - (t - 1 + done) % BLOCK)
            schedule.fill(t - 1 + done, n)
            mf_least_squares(active_isa()).descend(&X[done, 0], &y[done], schedule.gammas, n,
                                                   w.shape[0], lam, &w[0])
            done += n


def largest_square(const double[:, ::1] X):
    """The largest |x|^2 of a row: 0 if there is none, and NaN if any is NaN."""
    cdef double largest = 0
    if X.shape[0]:
        with nogil:
            largest = mf_least_squares(active_isa()).largest_square(&X[0, 0], X.shape[0],
                                                                    X.shape[1])
    return largest
