"""Step sizes and regularisation for a block of steps."""

from libc.math cimport pow

from mixfast._core.isa cimport active_isa
from mixfast._core.per_step cimport MF_SERIES_TERMS, mf_per_step


cdef class Schedule:
    """gamma_t lam_t must not rise with t, and no value may depend on where a block starts."""

    cdef void fill(self, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        """Put the n steps after `n_seen` in `gammas` and `lams`. They lie within one BLOCK."""
        pass


cdef class DecayingSchedule(Schedule):
    """gamma_t = first_gamma (1 + (t - 1) / t0)^-theta, with a constant lam."""

    cdef double first_gamma, theta, t0
    cdef double binomials[MF_SERIES_TERMS]

    def __init__(self, double first_gamma, double theta, double t0, double lam):
        cdef int k
        self.first_gamma, self.theta, self.t0 = first_gamma, theta, t0
        for k in range(BLOCK):
            self.lams[k] = lam
        self.binomials[0] = 1
        for k in range(1, MF_SERIES_TERMS):
            self.binomials[k] = self.binomials[k - 1] * (1 - k - theta) / k

    cdef void fill(self, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        cdef int i, k, offset = n_seen % BLOCK
        cdef int64_t anchor = n_seen - offset
        cdef double gamma
        cdef double series[MF_SERIES_TERMS]
        cdef double per_step = 1 / (self.t0 + anchor)
        if self.theta != 0 and BLOCK * BLOCK * per_step > 1:
            for i in range(n):
                self.gammas[i] = self.first_gamma * pow(1 + (n_seen + i) / self.t0, -self.theta)
            return
        # pow costs as much as a spectral step. With r <= 1/BLOCK the series of (1 + r)^-theta
        # is exact to rounding.
        gamma = self.first_gamma * pow(1 + anchor / self.t0, -self.theta)
        for k in range(MF_SERIES_TERMS):
            series[k] = gamma * self.binomials[k]
        mf_per_step(active_isa()).series(series, offset, per_step, n, self.gammas)
