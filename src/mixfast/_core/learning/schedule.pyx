"""Planning a block of steps: all that does not depend on the data.

A `CompiledSchedule` gives the step sizes gamma_t and the regularisation lam_t. A new kind of
sequence is a subclass of it. From those, a `BlockPlan` works out the factors of scaling.pyx for
each step. No number depends on how the samples are cut into calls.
"""

cimport cython
from libc.math cimport fabs, ilogb, pow
from libc.string cimport memcpy

from mixfast._core.elementary cimport mf_elementary
from mixfast._core.isa cimport active_isa
from mixfast._core.per_step cimport mf_per_step


cdef enum:
    MOST_TERMS = 31


# first (1 + (t - 1) / t0)^-theta, for theta from 0 to 2.
cdef struct PowerDecay:
    double first, theta, t0
    double binomials[MOST_TERMS]
    # The block after `anchor` steps, kept for callers that take it in parts.
    int64_t anchor
    double block[BLOCK]


cdef PowerDecay decay_of(double first, double theta, double t0) noexcept:
    cdef PowerDecay decay
    cdef int k
    decay.first, decay.theta, decay.t0, decay.binomials[0] = first, theta, t0, 1
    decay.anchor = -1
    for k in range(1, MOST_TERMS):
        decay.binomials[k] = decay.binomials[k - 1] * (1 - k - theta) / k
    return decay


cdef void fill_decay(PowerDecay* decay, int64_t n_seen, Py_ssize_t n, double* out) noexcept nogil:
    cdef int offset = n_seen % BLOCK
    if n == BLOCK:
        fill_block(decay, n_seen, out)
        return
    if decay.anchor != n_seen - offset:
        decay.anchor = n_seen - offset
        fill_block(decay, decay.anchor, decay.block)
    memcpy(out, decay.block + offset, n * sizeof(double))


cdef void fill_block(const PowerDecay* decay, int64_t anchor, double* out) noexcept nogil:
    cdef int i, k, n_terms = 1
    cdef double at_anchor
    cdef double series[MOST_TERMS]
    cdef double per_step = 1 / (decay.t0 + anchor)
    if decay.theta != 0 and 4 * BLOCK * per_step > 1:
        for i in range(BLOCK):
            out[i] = (anchor + i) / decay.t0
        mf_elementary(active_isa()).log1p(out, BLOCK, 1, 1)
        mf_elementary(active_isa()).exp(out, BLOCK, -decay.theta, decay.first)
        return
    # pow costs as much as a spectral step. So many terms of the series of (1 + r)^-theta, for
    # r <= BLOCK per_step, are exact to rounding.
    if decay.theta != 0:
        n_terms = 1 + 60 // max(2, -1 - ilogb(BLOCK * per_step))
    at_anchor = decay.first * pow(1 + anchor / decay.t0, -decay.theta)
    for k in range(n_terms):
        series[k] = at_anchor * decay.binomials[k]
    mf_per_step(active_isa()).series(series, n_terms, per_step, BLOCK, out)


cdef class CompiledSchedule:
    """Sequences gamma_t and lam_t. Neither may rise, or depend on where a block starts."""

    cdef void fill(self, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        """Put the n steps after `n_seen` in `gammas` and `lams`. They lie within one BLOCK."""
        pass


cdef class DecayingSchedule(CompiledSchedule):
    """Powers of t. `gamma` and `lam` are each the (first, theta, t0) of a `PowerDecay`."""

    cdef PowerDecay gamma, lam

    def __init__(self, gamma, lam):
        cdef int k
        self.gamma = decay_of(gamma[0], gamma[1], gamma[2])
        self.lam = decay_of(lam[0], lam[1], lam[2])
        for k in range(BLOCK):
            self.lams[k] = self.lam.first

    cdef void fill(self, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        fill_decay(&self.gamma, n_seen, n, self.gammas)
        if self.lam.theta != 0:
            fill_decay(&self.lam, n_seen, n, self.lams)


@cython.final
cdef class BlockPlan:
    """The scale and weight at each of the next steps. A mean starts at the iterate `mean_from`."""

    def __init__(self, CompiledSchedule schedule not None, int64_t mean_from):
        self.schedule, self.delay = schedule, mean_from - 1

    cdef Py_ssize_t uncut(self, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        """How many of the next n steps come before both the end of a BLOCK and the mean's start."""
        n = min(n, BLOCK - n_seen % BLOCK)
        return min(n, self.delay - n_seen) if n_seen < self.delay else n

    cdef Py_ssize_t plan_scales(self, Scaling scaling, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        """Plan from 1 to n `uncut` steps, and return how many.

        They stop before the first that would make the scale too small. That one is planned alone.
        """
        self.is_before_mean = n_seen < self.delay
        self.schedule.fill(n_seen, n)
        if self.schedule.gammas[0] * self.schedule.lams[0] > 1:
            # Otherwise the scale only falls, so the last one tells whether any is too small.
            n = 1
        self.scales[0] = scaling.scale
        mf_per_step(active_isa()).shrink(self.schedule.gammas, self.schedule.lams, n, self.scales,
                                         self.gains)
        while n > 0 and fabs(self.scales[n]) < scaling.smallest_scale:
            n -= 1
        self.rescales = n == 0
        return max(n, 1)

    cdef void plan_weights(self, Scaling scaling, Py_ssize_t n) noexcept nogil:
        """Complete the plan of its first n steps. Each adds its new scale to the weight."""
        cdef double weight = scaling.weight, error = scaling.weight_error, addend
        cdef Py_ssize_t i
        self.weights[0] = self.weights[n] = weight
        if self.rescales:
            # The addition comes after the rescaling, where the scale is 1 and the weight 0.
            self.gains[0], self.weights[0] = self.schedule.gammas[0], 0
        elif self.is_before_mean:
            for i in range(n + 1):
                self.weights[i] = 0
        elif scaling.averages:
            for i in range(n):
                # Kahan's sum: a plain one drifts over a billion nearly equal terms.
                addend = self.scales[i + 1] - error
                self.weights[i + 1] = weight + addend
                error = (self.weights[i + 1] - weight) - addend
                weight = self.weights[i + 1]
        self.weight_error = error

    cdef void update_factors(self, Scaling scaling, Py_ssize_t n) noexcept nogil:
        """Set the factors to what the n planned steps leave."""
        scaling.scale, scaling.weight = self.scales[n], self.weights[n]
        scaling.weight_error = self.weight_error
