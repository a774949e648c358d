"""Steps w <- w - gamma_t (A w + B) in R^n."""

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


cdef extern from "linear_steps.h" nogil:
    ctypedef struct mf_linear_run:
        const double* A
        const double* B
        Py_ssize_t dim
        double* w
        double* total
        double* gradient
        int64_t t, mean_from
        double limit, rise
        int64_t far_from, far_until

    ctypedef struct mf_linear_steps_ops:
        void advance(mf_linear_run* run, const int64_t* states, const double* gammas,
                     Py_ssize_t n) noexcept nogil

    const mf_linear_steps_ops* mf_linear_steps(int isa)


cdef class LinearRun:
    """An `mf_linear_run` from t = 1, which changes `w` and `total` in place. `gamma` is a Decay."""

    cdef mf_linear_run run
    cdef CompiledSchedule schedule
    cdef object arrays

    def __init__(self, const double[:, :, ::1] A, const double[:, ::1] B, double[::1] w,
                 double[::1] total, gamma, int64_t mean_from, double limit, double rise):
        cdef double[::1] gradient = np.empty(w.shape[0])
        self.arrays = A, B, w, total, gradient
        self.schedule = DecayingSchedule(gamma, (0, 0, 1))
        self.run = mf_linear_run(&A[0, 0, 0], &B[0, 0], w.shape[0], &w[0], &total[0], &gradient[0],
                                 1, mean_from, limit, rise, 0, 0)

    def advance(self, const int64_t[::1] states):
        """Take one step for each state."""
        cdef Py_ssize_t n, done = 0
        with nogil:
            while done < states.shape[0]:
                n = min(states.shape[0] - done, BLOCK - (self.run.t - 1) % BLOCK)
                self.schedule.fill(self.run.t - 1, n)
                mf_linear_steps(active_isa()).advance(&self.run, &states[done],
                                                      self.schedule.gammas, n)
                done += n

    def progress(self):
        return self.run.t, self.run.limit, self.run.far_from, self.run.far_until


def along_rows(const double[:, ::1] X, const double[::1] y, double lam, double[::1] w, int64_t t,
               double theta, double eta):
    """Change w_t in place, for A = x x' + lam I, B = -y x and gamma_t = t^-theta / eta."""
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
