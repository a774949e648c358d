"""One step of the error's exact moments at each state: part 2 of docs/proof.md, in its symbols.

With L = (1 - gamma lam) I - gamma k k', a step multiplies m and S by P, and then takes them to

    L m - gamma pi Y
    L S L - gamma (L m Y' + Y m' L) + gamma^2 pi (Y Y' + sigma^2 k k')

The second is (1 - gamma lam)^2 S + k u' + u k' + Y v' + v Y', for two vectors u and v. The last
axis of each array runs over the states, so that the inner loops are vectorised.
"""

from libc.string cimport memset

from mixfast._core.isa cimport active_isa
from mixfast._core.theory.products cimport mf_product_ops, mf_products, padded, zero_rows

import numpy as np


cdef class ExactStep:
    """The moments of one finite model, as they advance.

    `k` and `Y` have a row for each mode. `moments` has the rows of m, and then the lower triangle
    of S, row by row.
    """

    cdef const mf_product_ops* ops
    # P, or its distinct rows. Then `groups` has a 1 where a state has a row.
    cdef const double[:, ::1] P, groups
    cdef const double[:, ::1] k, Y
    cdef const double[::1] pi, noise_variance, ones
    cdef double lam
    # The moments, and room for their product with P. The two change places at each product.
    cdef double[:, :, ::1] both
    cdef Py_ssize_t now, n_states
    cdef bint is_grouped
    # Scratch space.
    cdef double[:, ::1] Sk, u, v
    cdef double[::1] km, kSk

    def __init__(self, P, k, Y, pi, noise_variance, double lam, moments):
        self.ops, self.n_states = mf_products(active_isa()), len(P)
        distinct, row_of_state = np.unique(P, axis=0, return_inverse=True)
        self.is_grouped = 3 * len(distinct) <= len(P)
        self.P = padded(distinct if self.is_grouped else P)
        self.groups = padded(np.eye(len(distinct))[row_of_state.ravel()])
        self.k, self.Y, self.pi, self.ones = padded(k), padded(Y), padded(pi), padded(1 + 0 * pi)
        self.noise_variance, self.lam = padded(noise_variance), lam
        self.both = padded(np.array([moments, moments]))
        self.Sk, self.u, self.v = zero_rows([3, len(k)], len(pi))
        self.km, self.kSk = zero_rows([2], len(pi))

    @property
    def moments(self):
        return np.asarray(self.both)[self.now, :, :self.n_states]

    def apply(self, const double[::1] gammas, double[:, :, ::1] totals):
        """Take a step of each size. `totals` gets each mode's mean and mean square after each."""
        cdef Py_ssize_t t, n = self.P.shape[1]
        with nogil:
            for t in range(gammas.shape[0]):
                if self.is_grouped:
                    self.multiply(n, self.groups)
                self.multiply(self.groups.shape[1] if self.is_grouped else n, self.P)
                self.multiply_by_k()
                self.step_m(gammas[t], &totals[t, 0, 0])
                self.step_S(gammas[t], &totals[t, 1, 0])

    cdef void multiply(self, Py_ssize_t stride, const double[:, ::1] matrix) noexcept nogil:
        """Replace the moments, whose rows start `stride` apart, by their product with a matrix."""
        cdef const double* old = self.row_of_m(0)
        self.now = 1 - self.now
        self.ops.multiply(self.both.shape[1], matrix.shape[0], matrix.shape[1], old, stride, 1,
                          &matrix[0, 0], matrix.shape[1], self.row_of_m(0))

    cdef inline double* row_of_m(self, Py_ssize_t i) noexcept nogil:
        return &self.both[self.now, i, 0]

    cdef inline double* row_of_S(self, Py_ssize_t i) noexcept nogil:
        return self.row_of_m(self.k.shape[0] + i * (i + 1) // 2)

    cdef void multiply_by_k(self) noexcept nogil:
        """Find S k, k . m and k . S k."""
        cdef Py_ssize_t i, n_modes = self.k.shape[0], n = self.k.shape[1]
        cdef const double* k = &self.k[0, 0]
        memset(&self.km[0], 0, n * sizeof(double))
        memset(&self.kSk[0], 0, n * sizeof(double))
        memset(&self.Sk[0, 0], 0, n_modes * n * sizeof(double))
        for i in range(n_modes):
            self.ops.add_product(self.row_of_S(i), i, i + 1, True, n, k, &self.Sk[0, 0])
        self.ops.add_product(self.row_of_m(0), 0, n_modes, False, n, k, &self.km[0])
        self.ops.add_product(&self.Sk[0, 0], 0, n_modes, False, n, k, &self.kSk[0])

    cdef void step_m(self, double gamma, double* means) noexcept nogil:
        """Step m, and find u and v."""
        cdef Py_ssize_t i, z, n = self.k.shape[1]
        cdef double Lm, pi_Y, kept = 1 - gamma * self.lam
        cdef double* along_k = &self.kSk[0]
        cdef double* m
        cdef const double* km = &self.km[0]
        cdef const double* pi = &self.pi[0]
        for z in range(n):
            along_k[z] = gamma * (along_k[z] + pi[z] * self.noise_variance[z]) / 2
        for i in range(self.k.shape[0]):
            m = self.row_of_m(i)
            for z in range(n):
                self.u[i, z] = gamma * (along_k[z] * self.k[i, z] - kept * self.Sk[i, z])
            for z in range(n):
                Lm = kept * m[z] - gamma * km[z] * self.k[i, z]
                pi_Y = pi[z] * self.Y[i, z]
                self.v[i, z], m[z] = gamma * (gamma * pi_Y / 2 - Lm), Lm - gamma * pi_Y
        self.ops.dots(self.k.shape[0], 1, n, self.row_of_m(0), &self.ones[0], means, 1)

    cdef void step_S(self, double gamma, double* squares) noexcept nogil:
        cdef Py_ssize_t i, n = self.k.shape[1]
        cdef double kept = 1 - gamma * self.lam
        cdef double* row
        for i in range(self.k.shape[0]):
            row = self.row_of_S(i)
            self.ops.add_outer(row, i, i + 1, True, n, kept * kept, &self.k[0, 0], &self.u[0, 0])
            self.ops.add_outer(row, i, i + 1, True, n, 1, &self.Y[0, 0], &self.v[0, 0])
            self.ops.dots(1, 1, n, row + i * n, &self.ones[0], squares + i, 1)
