"""The moments of the error in the modes after those of `leading_modes`, as scalar recursions.

Each mode has the residual r as its noise. A slow chain shows a mode the same value several times,
and the first visit has already removed some of the residual. That is modelled as a geometric number
of repeated inputs.
"""

cimport cython
from libc.math cimport fabs

from mixfast._core.isa cimport active_isa
from mixfast._core.theory.implicit_steps cimport GammaAndLam, ImplicitStep
from mixfast._core.theory.products cimport mf_product_ops, mf_products, padded, zero_rows

import numpy as np

# The rows of moments: the mean and variance of e, and those of its sum s over the iterates with the
# covariance of the two. Until averaging begins, the last three are unused.
cdef enum:
    MEAN, VARIANCE, SUM_MEAN, COVARIANCE, SUM_VARIANCE


@cython.final
cdef class TrailingModes:
    """The moments of the modes after the first n, from t = 1."""

    cdef const mf_product_ops* ops
    cdef Py_ssize_t first, n
    cdef bint is_averaging
    # The moments, and what one step adds to them.
    cdef double[:, ::1] now, change
    # `f_rho` has the coordinates of the outputs' mean.
    cdef const double[::1] mu, f_lambda, f_1, f_rho, repeats, noise_variance, diagonal
    cdef double noise_correlation
    # The modes' values and their squares, and the offset without them, at each cell.
    cdef const double[:, :, ::1] powers
    cdef const double[:, ::1] fixed_offset
    # Each mode sees a mean over the cells with these weights.
    cdef const double[:, ::1] weights
    # Scratch space.
    cdef double[:, ::1] offsets
    cdef double[::1] squares, decay, early, late

    def __init__(self, modes, Py_ssize_t n, f_lambda):
        self.ops, self.first, self.n = mf_products(active_isa()), n, len(modes.mu) - n
        phi = modes.phi[:, n:]
        self.mu, self.f_lambda, self.f_1 = modes.mu[n:].copy(), f_lambda[n:], modes.f_1[n:].copy()
        self.f_rho = modes.f_rho[n:] + (modes.pi * modes.noise_mean) @ phi
        self.repeats, self.powers = modes.repeats[n:], padded(np.array([phi, phi**2]))
        mean = modes.phi @ f_lambda - modes.target - modes.noise_mean
        self.fixed_offset, weights = padded(np.array([mean, modes.within])), modes.pi * phi.T**2
        self.noise_variance, self.diagonal = weights @ modes.sigma**2, weights @ modes.diagonal
        self.weights, self.offsets = padded(weights), zero_rows([2], len(phi))
        if len(modes.noise_transition) > 1:
            self.noise_correlation = modes.noise_transition[1, 1]
        self.now, self.change = zero_rows([2, 5], self.n)
        self.squares, self.decay, self.early, self.late = zero_rows([4], self.n)
        np.asarray(self.now)[MEAN, :self.n] = modes.f_1[n:] - f_lambda[n:]

    def start_averaging(self):
        self.is_averaging, self.now[SUM_MEAN, :] = True, self.now[MEAN]
        self.now[COVARIANCE, :] = self.now[VARIANCE]
        self.now[SUM_VARIANCE, :] = self.now[VARIANCE]

    def write_moments(self, double count, double typical_step, double[:, ::1] out):
        """As for the leading modes, and a row with the part that rests on repeated inputs."""
        cdef Py_ssize_t i, j
        cdef double mean, variance, learnt
        for i in range(self.n):
            j, mean, variance = self.first + i, self.now[MEAN, i], self.now[VARIANCE, i]
            if self.is_averaging:
                mean = self.now[SUM_MEAN, i] / count
                variance = self.now[SUM_VARIANCE, i] / (count * count)
            out[0, j], out[1, j] = mean, variance + mean * mean
            # Only the variance, and what the mean has learnt, depend on the mode's rate.
            learnt = 2 * fabs(mean * (mean + self.f_lambda[i] - self.f_1[i]))
            out[2, j] = (variance + learnt) * self.saturation(i, typical_step)

    def offset(self):
        """Rows of the mean and variance of the part of r beyond the leading modes and noise."""
        cdef Py_ssize_t k, c, cells = self.powers.shape[1]
        for k in range(2):
            self.ops.dots(cells, 1, self.powers.shape[2], &self.powers[k, 0, 0], &self.now[k, 0],
                          &self.offsets[k, 0], 1)
            for c in range(cells):
                self.offsets[k, c] += self.fixed_offset[k, c]
        return self.offsets

    def prepare(self, ImplicitStep step, const double[::1] squared_residuals):
        """Find what the first of these steps adds to each moment."""
        cdef Py_ssize_t i
        cdef double decay, variance, covariance
        self.weigh(squared_residuals)
        for i in range(self.n):
            decay, variance = self.decay_of(i, step.before), self.now[VARIANCE, i]
            self.change[MEAN, i] = self.mean_source(i, step.before) - decay * self.now[MEAN, i]
            self.change[SUM_MEAN, i] = self.now[MEAN, i] + self.change[MEAN, i]
            self.change[VARIANCE, i] = (self.variance_source(i, step.before.gamma)
                                        - decay * (2 - decay) * variance)
            variance, covariance = variance + self.change[VARIANCE, i], self.now[COVARIANCE, i]
            self.change[COVARIANCE, i] = variance - decay * covariance
            self.change[SUM_VARIANCE, i] = 2 * (covariance + self.change[COVARIANCE, i]) - variance

    def step(self):
        """Take the one step that was prepared."""
        cdef Py_ssize_t k, i
        for k in range(self.now.shape[0]):
            for i in range(self.n):
                self.now[k, i] += self.change[k, i]

    def advance_means(self, ImplicitStep step):
        """Take the means over all the steps. They come first, as the leading modes need them."""
        cdef Py_ssize_t i
        self.find_weights(step, MEAN)
        for i in range(self.n):
            self.solve(step, MEAN, i, self.mean_source(i, step.after))

    def advance_rest(self, ImplicitStep step, const double[::1] squared_residuals):
        """Take the other moments there, given the squared residuals at the end."""
        cdef Py_ssize_t i
        self.weigh(squared_residuals)
        self.find_weights(step, VARIANCE)
        for i in range(self.n):
            self.solve(step, VARIANCE, i, self.variance_source(i, step.after.gamma))
        self.find_weights(step, COVARIANCE)
        for i in range(self.n):
            self.solve(step, COVARIANCE, i, self.now[VARIANCE, i])
            self.now[SUM_MEAN, i] = step.summed(
                self.now[SUM_MEAN, i], self.change[SUM_MEAN, i], self.now[MEAN, i])
            self.now[SUM_VARIANCE, i] = step.summed(
                self.now[SUM_VARIANCE, i], self.change[SUM_VARIANCE, i],
                2 * self.now[COVARIANCE, i] - self.now[VARIANCE, i])

    cdef void find_weights(self, ImplicitStep step, int row) noexcept:
        cdef Py_ssize_t i
        for i in range(self.n):
            self.decay[i] = self.decay_of(i, step.mean, row)
        step.weights(&self.decay[0], self.n, &self.early[0], &self.late[0])

    cdef void solve(self, ImplicitStep step, int row, Py_ssize_t i, double source) noexcept:
        """Take a moment z to the end, where a step adds source - decay z."""
        self.now[row, i] += self.early[i] * self.change[row, i] + self.late[i] * source
        self.now[row, i] /= 1 + self.late[i] * self.decay_of(i, step.after, row)

    cdef void weigh(self, const double[::1] squared_residuals) noexcept:
        if self.n:
            self.ops.dots(self.n, 1, self.weights.shape[1], &self.weights[0, 0],
                          &squared_residuals[0], &self.squares[0], 1)

    cdef double saturation(self, Py_ssize_t i, double gamma) noexcept:
        """The share of a mode's rate of learning that repeated inputs take away."""
        cdef double lost = gamma * self.diagonal[i] * self.repeats[i]
        return lost / (1 + lost)

    cdef double learning_rate(self, Py_ssize_t i, double gamma) noexcept:
        return gamma * self.mu[i] * (1 - self.saturation(i, gamma))

    cdef double decay_of(self, Py_ssize_t i, GammaAndLam sizes, int row=MEAN) noexcept:
        cdef double decay = self.learning_rate(i, sizes.gamma) + sizes.gamma * sizes.lam
        return decay * (2 - decay) if row == VARIANCE else decay

    cdef double mean_source(self, Py_ssize_t i, GammaAndLam sizes) noexcept:
        return (self.learning_rate(i, sizes.gamma) * (self.f_rho[i] - self.f_lambda[i])
                - sizes.gamma * sizes.lam * self.f_lambda[i])

    cdef double variance_source(self, Py_ssize_t i, double gamma) noexcept:
        """(gamma mu)^2 times the long-run variance of r, as repeated inputs make it."""
        # The chance of a repeated input, and the share of a residual that a step leaves.
        cdef double again = self.repeats[i] / (1 + self.repeats[i])
        cdef double left = max(min(1 - gamma * self.diagonal[i], 1), -1), carried = again * left
        # The other modes' part of r is the same at a repeated input. The noise is only correlated.
        cdef double own = self.now[MEAN, i] + self.f_lambda[i] - self.f_rho[i]
        cdef double of_others = max(self.squares[i] - self.noise_variance[i] - own * own, 0)
        cdef double of_noise = self.noise_correlation * carried, step = gamma * self.mu[i]
        cdef double long_run = (of_others * (1 + carried) / (1 - carried)
                                + self.noise_variance[i] * (1 + of_noise) / (1 - of_noise))
        return step * step * long_run * (1 - again) / (1 - carried * left)
