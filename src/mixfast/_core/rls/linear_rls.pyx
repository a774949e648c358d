"""Linear recursive least squares with exponential forgetting, as a square-root information filter.

`Posterior` is the Gaussian posterior of weights whose prior is standard normal. It keeps a lower
triangular R, with R' R the weights' precision, and z = R times their mean. Unlike the covariance of
textbook recursive least squares, R' R only ever has squares added to it. So it stays positive
definite over any number of steps, however alike the inputs are.

`LinearRLS` adds the forgetting. Its subclass `SparseKernelRLS` adds a kernel's features.

References
----------
Carlson (1973), "Fast triangular formulation of the square root filter", for the update of R.
"""

from libc.math cimport log, pow, sqrt
from libc.string cimport memcpy, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.rls.triangles cimport dot, mf_row_start, mf_shrink_scratch, mf_triangles, padded

import numpy as np

from mixfast._core.arrays import aligned_zeros, extended, fill_triangle, triangle_entries

# Discounting the posterior takes cubic time, so it is put off until its factor is down to this.
cdef double LEAST_DEFERRED = 0.95


cdef class Posterior:
    """The weights of `n_outputs` regressions that share their features and their noise.

    `evaluate` a sample, and then `observe` its outputs. Or `learn` several, which is faster.
    """

    def __init__(self, Py_ssize_t n_outputs):
        self.n_outputs, self.means = n_outputs, np.zeros(n_outputs)
        self.factor, self.scaled_means = np.zeros(0), np.zeros((n_outputs, 0))

    cdef int grow(self, Py_ssize_t capacity) except -1:
        scaled_means = aligned_zeros((self.n_outputs, capacity))
        scaled_means[:, :self.size] = np.asarray(self.scaled_means)[:, :self.size]
        self.factor = extended(self.factor, mf_row_start(capacity))
        self.scaled_means = scaled_means
        self.projection, self.scratch = aligned_zeros(capacity), aligned_zeros((3, capacity))
        self.shrink_scratch = aligned_zeros(mf_shrink_scratch(capacity, self.n_outputs))
        return 0

    cdef double evaluate(self, const double* features) noexcept nogil:
        """Set `means`, and return the variance."""
        cdef double* projection = &self.projection[0]
        cdef Py_ssize_t k, n = self.size
        memcpy(&self.scratch[0, 0], features, n * sizeof(double))
        mf_triangles(active_isa()).solve_transposed(&self.factor[0], n, &self.scratch[0, 0],
                                                    projection)
        for k in range(self.n_outputs):
            self.means[k] = dot(projection, &self.scaled_means[k, 0], n)
        return dot(projection, projection, n)

    cdef void observe(self, const double* y, double noise) noexcept nogil:
        """Learn the outputs y at the features last evaluated."""
        cdef const double* projection = &self.projection[0]
        cdef double* own = &self.scratch[0, 0]
        cdef double* shared = &self.scratch[1, 0]
        cdef double* z
        cdef double residual, old
        cdef Py_ssize_t j, k, n = self.size
        mf_triangles(active_isa()).add_outer(&self.factor[0], n, projection, noise, own, shared,
                                             &self.scratch[2, 0])
        for k in range(self.n_outputs):
            z, residual = &self.scaled_means[k, 0], y[k] - self.means[k]
            for j in range(n):
                old = z[j]
                z[j] = own[j] * old + shared[j] * residual
                residual += projection[j] * old

    cdef mf_system system(self) noexcept nogil:
        return mf_system(&self.factor[0], &self.scaled_means[0, 0], self.size, self.n_outputs,
                         self.scaled_means.shape[1])

    cdef void learn(self, const mf_samples* samples, double* means) noexcept nogil:
        """Learn samples in turn, and write the means that were predicted for each."""
        cdef mf_system system = self.system()
        mf_triangles(active_isa()).add_samples(&system, samples, means)

    cdef void append(self, double feature) noexcept nogil:
        """Add a weight, whose feature has this value at the point last evaluated."""
        cdef Py_ssize_t k, n = self.size
        self.factor[mf_row_start(n) + n], self.projection[n] = 1, feature
        for k in range(self.n_outputs):
            self.scaled_means[k, n] = 0
        self.size += 1

    cdef void weights(self, Py_ssize_t output, double* out) noexcept nogil:
        """Put the posterior mean of one output's weights in `out`."""
        memcpy(out, &self.scaled_means[output, 0], self.size * sizeof(double))
        mf_triangles(active_isa()).solve(&self.factor[0], 0, self.size, out)

    cdef void rotate_and_drop(self, Py_ssize_t first, const double* cosines,
                              const double* sines) noexcept nogil:
        """Follow `Dictionary.remove`. Dropping R's last row integrates the last weight out."""
        cdef double* upper
        cdef double* lower
        cdef double* z
        cdef double carried, fill_in, length, cosine, sine
        cdef Py_ssize_t row, k
        for row in range(first, self.size - 1):
            upper, lower = &self.factor[mf_row_start(row)], &self.factor[mf_row_start(row + 1)]
            mf_triangles(active_isa()).rotate_columns(&self.factor[0], row + 1, first, row + 1,
                                                      cosines, sines)
            carried = lower[row + 1]
            # That leaves an entry above the diagonal, which a rotation of two rows clears.
            fill_in = -sines[row - first] * upper[row]
            upper[row] *= cosines[row - first]
            length = sqrt(fill_in * fill_in + carried * carried)
            cosine, sine, lower[row + 1] = carried / length, fill_in / length, 0
            mf_triangles(active_isa()).rotate(upper, lower, row + 1, cosine, sine)
            lower[row + 1] = length
            for k in range(self.n_outputs):
                z = &self.scaled_means[k, row]
                z[0], z[1] = cosine * z[0] - sine * z[1], sine * z[0] + cosine * z[1]
        self.size -= 1
        memset(&self.factor[mf_row_start(self.size)], 0, (self.size + 1) * sizeof(double))

    cdef void forget(self, double kept) noexcept nogil:
        """Multiply the weight of all that was observed by `kept`. The prior keeps its own."""
        cdef mf_system system = self.system()
        mf_triangles(active_isa()).shrink(&system, kept, &self.shrink_scratch[0])

    def get_state(self):
        return {
            "precision_factor": triangle_entries(self.factor, self.size),
            "scaled_means": np.asarray(self.scaled_means)[:, :self.size].copy(),
        }

    def set_state(self, state):
        """Load a state, for which `grow` must have made room."""
        self.size = state["scaled_means"].shape[1]
        fill_triangle(self.factor, state["precision_factor"], self.size)
        np.asarray(self.scaled_means)[:, :self.size] = state["scaled_means"]


def forgetting_period(double forget):
    """The number of steps between two passes of `Posterior.forget`."""
    return max(1, int(log(LEAST_DEFERRED) / log(forget))) if forget < 1 else 2**62


cdef class LinearRLS:
    """Online ridge regression on `n_linear` inputs, with the forgetting factor `forget`.

    A sample also has a point x, which only a subclass reads.
    """

    def __init__(self, Py_ssize_t n_linear, Py_ssize_t n_outputs, double forget):
        self.posterior, self.n_linear = Posterior(n_outputs), n_linear
        self.forget, self.period = forget, forgetting_period(forget)
        LinearRLS.grow(self, 0)
        for _ in range(n_linear):
            self.posterior.append(0)

    cdef int grow(self, Py_ssize_t n_more) except -1:
        """Make room for this many features after the linear ones."""
        cdef Py_ssize_t capacity = padded(self.n_linear + n_more + 1)
        self.weights, self.is_solved = aligned_zeros((self.posterior.n_outputs, capacity)), False
        return self.posterior.grow(capacity)

    cdef double deferred_discount(self) noexcept nogil:
        """The discount that old samples are still due. Until then, new ones count for more."""
        return pow(self.forget, self.n_seen % self.period + 1) if self.forget < 1 else 1

    cdef double evaluate(self, const double* linear, const double* x) except? -1 nogil:
        """Set the posterior's `means` at a sample, and return their variance."""
        return self.posterior.evaluate(linear)

    cdef void observe(self, const double* x, const double* y, double noise) noexcept nogil:
        """Learn the outputs of the sample last evaluated."""
        self.posterior.observe(y, noise * self.deferred_discount())
        self.finish_step()

    cdef void finish_step(self) noexcept nogil:
        self.n_seen += 1
        self.is_solved = False
        if self.n_seen % self.period == 0:
            self.posterior.forget(pow(self.forget, self.period))

    cdef void discount(self, double kept) noexcept nogil:
        """Multiply the weight of all samples so far by `kept`, which is below 1."""
        self.posterior.forget(kept)
        self.is_solved = False

    cdef void solve(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.posterior.n_outputs):
            self.posterior.weights(k, &self.weights[k, 0])
        self.is_solved = True

    cdef double mean_at(self, const double* linear, const double* x) noexcept nogil:
        """The first output's mean: much quicker than `evaluate`, whose results it keeps."""
        if not self.is_solved:
            self.solve()
        return dot(linear, &self.weights[0, 0], self.n_linear)

    def get_state(self):
        return {"n_seen": self.n_seen} | self.posterior.get_state()

    def set_state(self, state):
        self.posterior.set_state(state)
        self.n_seen, self.is_solved = state["n_seen"], False
