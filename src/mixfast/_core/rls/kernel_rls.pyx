"""Kernel recursive least squares on a budget: kernel ridge regression, one sample at a time.

The model is a `Dictionary` of centres, and a `Posterior` of the weights on their features. It is
also a sparse online Gaussian process, whose variance `predict` can give.

An input's novelty is the part of K(x, x) that the centres leave unexplained: the residual in the
test for approximate linear dependence. While there is room, each new input becomes a centre, and
the result is exact. After that an input replaces a centre only if it changes the fit more than that
centre does. Otherwise it is projected on the features as they are.

Each exchange loses a little of what was learnt, and noise alone would cause one every few steps.
So exchanges are rationed, like the picks of a reservoir sample that is weighted by novelty.

While there is room, the choice of centres does not depend on the fit. So `learn` finds the features
of a block of samples, and then the posterior takes them all in one pass. Each number goes through
the same operations for any size of block.

A polynomial kernel needs no centres: its monomials can be the linear features. They keep a small
coordinate of x apart from a large one, which the kernel's values lose to rounding.

References
----------
Engel, Mannor and Meir (2004), "The kernel recursive least-squares algorithm".
Csató and Opper (2002), "Sparse on-line Gaussian processes", for the removal of centres.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.kernel cimport MF_TILE
from mixfast._core.rls.triangles cimport (
    MF_MOST_SAMPLES,
    dot,
    mf_sample_stride,
    mf_samples,
    mf_triangles,
)

from mixfast._core.arrays import aligned_zeros

# This share of K(x, x) is moved from each centre's noise to the Gram matrix's diagonal. Their sum,
# and so the result, is the same, but the Gram matrix stays positive definite despite rounding.
cdef double JITTER = 1e-13
# An input with less novelty than this share of K(x, x) displaces no centre.
cdef double LEAST_NOVELTY = 1e-10
# With a full budget, a jitter of this share of the noise costs about this share of the fit.
cdef double MOST_JITTER = 1e-2
# The largest sum of the monomials' squares. Dividing it by any noise leaves it finite.
cdef double LARGEST_SQUARE = 1e205
# Steps for which the importance of the weakest centre is taken as known.
cdef int64_t IMPORTANCE_PERIOD = 32
# Nanoseconds of work between two chances to see Ctrl-C.
cdef double SLICE = 3e7
# The most `cost` of one block. Blocks are five times as fast as it says, and short ones are slow.
cdef double LONGEST_BLOCK = 5e8
# Fewer centres than this stay in the cache, so a block's samples need not share a pass over them.
cdef Py_ssize_t LEAST_SHARED = 128


cdef class SparseKernelRLS(LinearRLS):
    """Recursive least squares on `n_linear` linear features and those of up to `budget` centres.

    While there is room, a new centre needs a novelty of `novelty_threshold` times K(x, x). Later,
    `turnover` is the share of the centres that may be exchanged while the total novelty grows by a
    factor of e. Callers check their input, and keep two threads from using one object.
    """

    def __init__(self, Dictionary dictionary not None, Py_ssize_t n_outputs, double alpha, budget,
                 double forget, Py_ssize_t n_linear=0, double turnover=0.4,
                 double novelty_threshold=0):
        super().__init__(n_linear, n_outputs, forget)
        self.dictionary, self.alpha, self.budget = dictionary, alpha, budget or 0
        self.turnover, self.novelty_threshold = turnover, novelty_threshold
        self.grow(1)
        self.monomials = aligned_zeros(n_linear + 1)

    def set_monomials(self, factors, axes):
        """Make these the linear features in `learn` and `predict`, which need one for each."""
        self.monomial_factors, self.monomial_axes = factors, axes

    cdef const double* monomials_at(self, const double* x) except NULL nogil:
        cdef Py_ssize_t k, j
        cdef double value, square = 0
        for k in range(self.n_linear):
            value = self.monomial_factors[k]
            for j in range(self.monomial_axes.shape[1]):
                if self.monomial_axes[k, j] < 0:
                    break
                value *= x[self.monomial_axes[k, j]]
            self.monomials[k] = value
            square += value * value
        if not square <= LARGEST_SQUARE:
            with gil:
                raise ValueError(f"the kernel gives K(x, x) = {square:g}; rescale the inputs")
        return &self.monomials[0]

    cdef int require_resolved(self, double noise) except -1 nogil:
        """Refuse the point last evaluated, if rounding may hide a part of it that the fit needs.

        Where K(x, x) is constant, rounding is the same for all inputs, and acts as a larger alpha.
        """
        cdef double jitter = JITTER * self.diagonal
        cdef double share = 0.5 if self.has_room() else MOST_JITTER
        if (jitter > share * noise and self.novelty < 10 * jitter and not self.is_centre
                and fabs(self.diagonal - self.dictionary.diagonals[0]) > 1e-9 * self.diagonal):
            with gil:
                raise ValueError(
                    f"K(x, x) is {self.diagonal:.3g}, so rounding in the kernel would hide the "
                    "smaller features of x. Standardise the features, or raise alpha / "
                    f"sample_weight to {2 * jitter / MOST_JITTER:.1g}. Linear and Polynomial have "
                    "no such limit, given a budget of a third of their monomials"
                )
        return 0

    cdef int grow(self, Py_ssize_t n_more) except -1:
        # The dictionary comes last: its capacity stands for that of every array.
        cdef Py_ssize_t capacity = max(n_more, self.dictionary.capacity * 5 // 4)
        capacity = (capacity + MF_TILE - 1) // MF_TILE * MF_TILE
        self.features = aligned_zeros(self.n_linear + capacity)
        self.row, self.importances = aligned_zeros((2, capacity))
        self.coefficients = aligned_zeros((self.posterior.n_outputs, capacity))
        self.block = None
        LinearRLS.grow(self, capacity)
        return self.dictionary.grow(capacity)

    cdef int make_room(self, Py_ssize_t n_more) except -1 nogil:
        if self.dictionary.size + n_more > self.dictionary.capacity:
            with gil:
                self.grow(self.dictionary.size + n_more)
        return 0

    cdef int find_features(self, const double* linear, const double* x, double* features,
                           Py_ssize_t known) except -1 nogil:
        """Fill `features`, but for those of the first `known` centres, and rate x's novelty."""
        cdef double* row = features + self.n_linear
        if self.n_linear:
            memcpy(features, linear, self.n_linear * sizeof(double))
        self.diagonal = self.dictionary.kernel_row(x, row, known)
        cdef Py_ssize_t index = self.dictionary.index_of(x)
        self.is_centre = index >= 0
        if index >= known:
            row[index] += JITTER * self.diagonal
        self.novelty = self.dictionary.whiten(row, known, self.diagonal + JITTER * self.diagonal)
        return 0

    cdef double evaluate(self, const double* linear, const double* x) except? -1 nogil:
        """Set the posterior's `means` at a sample, and return the Gaussian process's variance."""
        self.make_room(1)
        self.find_features(linear, x, &self.features[0], 0)
        self.variance = self.posterior.evaluate(&self.features[0])
        return self.variance + self.novelty

    cdef void observe(self, const double* x, const double* y, double noise) noexcept nogil:
        """Learn the outputs of the sample last evaluated, which may become a centre."""
        noise = self.place(x, &self.features[0], y, noise)
        if noise < INFINITY:
            self.posterior.observe(y, noise)
        if 0 < self.budget < self.dictionary.size:
            self.remove_weakest()
        self.finish_step()

    cdef double place(self, const double* x, double* features, const double* y,
                      double noise) noexcept nogil:
        """Make the latest sample a centre if it is admitted. Returns the noise to learn it with."""
        cdef double jitter = JITTER * self.diagonal
        cdef Py_ssize_t n = self.posterior.size
        noise *= self.deferred_discount()
        self.n_unresolved += noise < 2 * jitter
        if noise == INFINITY or self.is_centre or jitter == 0 or not self.admits(y, noise):
            return noise
        features[n] = sqrt(max(self.novelty, jitter / 2))
        self.dictionary.append(x, features + self.n_linear, self.diagonal, self.budget > 0)
        self.posterior.append(features[n])
        return max(noise - jitter, noise / 2)

    cdef bint has_room(self) noexcept nogil:
        return self.budget == 0 or self.dictionary.size < self.budget

    cdef bint admits(self, const double* y, double noise) noexcept nogil:
        """Whether the sample last evaluated is to be a centre. An exchange uses up credit."""
        cdef double error = 0, novelty = self.novelty
        cdef Py_ssize_t k
        if self.has_room():
            return novelty >= self.novelty_threshold * self.diagonal
        if novelty <= LEAST_NOVELTY * self.diagonal:
            return False
        self.total_novelty += novelty
        self.credit += self.turnover * self.budget * novelty / self.total_novelty
        self.credit = min(self.credit, 2)
        for k in range(self.posterior.n_outputs):
            error += fabs(y[k] - self.posterior.means[k])
        cdef double gain = novelty / (self.variance + noise + novelty)
        if self.credit < 1 or error * gain <= self.least_importance:
            return False
        self.credit -= 1
        return True

    cdef void remove_weakest(self) noexcept nogil:
        cdef double* inverse_diagonal = &self.dictionary.inverse_diagonal[0]
        cdef const double* column
        cdef Py_ssize_t index
        self.update_importances()
        while True:
            index = self.weakest()
            column = self.dictionary.inverse_column(index)
            if not inverse_diagonal[index] > 2 * column[index] > 0:
                break
            # Rounding in the inverse's diagonal had made this centre look weaker than it is.
            self.importances[index] *= inverse_diagonal[index] / column[index]
            inverse_diagonal[index] = column[index]
        self.importances[index] = INFINITY
        self.least_importance = self.importances[self.weakest()]
        self.dictionary.remove(index, column)
        self.posterior.rotate_and_drop(self.n_linear + index, &self.dictionary.cosines[index],
                                       &self.dictionary.sines[index])
        self.n_removed += 1
        if self.n_removed % (4 * self.budget) == 0:
            self.dictionary.refresh_inverse()

    cdef void update_importances(self) noexcept nogil:
        """Rate each centre by how far the fit there would move if it were removed."""
        cdef Py_ssize_t j, k
        cdef double total
        self.solve()
        for j in range(self.dictionary.size):
            total = 0
            for k in range(self.posterior.n_outputs):
                total += fabs(self.coefficients[k, j])
            self.importances[j] = total / self.dictionary.inverse_diagonal[j]

    cdef Py_ssize_t weakest(self) noexcept nogil:
        cdef Py_ssize_t j, weakest = 0
        for j in range(self.dictionary.size):
            if self.importances[j] < self.importances[weakest]:
                weakest = j
        return weakest

    cdef void solve(self) noexcept nogil:
        cdef Py_ssize_t k
        LinearRLS.solve(self)
        for k in range(self.posterior.n_outputs):
            self.dictionary.coefficients(&self.weights[k, self.n_linear], &self.coefficients[k, 0])

    cdef double mean_at(self, const double* linear, const double* x) noexcept nogil:
        """The first output's mean. The kernel must be a compiled one."""
        cdef double mean = LinearRLS.mean_at(self, linear, x)
        self.dictionary.compiled_row(x, &self.row[0], 0, self.dictionary.size)
        return mean + dot(&self.row[0], &self.coefficients[0, 0], self.dictionary.size)

    cdef void finish_step(self) noexcept nogil:
        LinearRLS.finish_step(self)
        self.total_novelty *= self.forget
        if self.n_seen % IMPORTANCE_PERIOD == 0 and 0 < self.budget == self.dictionary.size:
            self.update_importances()
            self.least_importance = self.importances[self.weakest()]

    cdef void discount(self, double kept) noexcept nogil:
        LinearRLS.discount(self, kept)
        self.total_novelty *= kept

    cdef double cost(self) noexcept nogil:
        """Rough nanoseconds for the next step. It paces the work and never changes a result."""
        cdef double n = self.posterior.size + MF_TILE
        cdef double calling = 0 if self.dictionary.kernel is not None else 3e4
        return calling + n * (self.dictionary.dim + n * (1 + n / self.period / 20))

    cdef Py_ssize_t start_block(self, const double* x, Py_ssize_t count) except -1 nogil:
        """Find the samples' features on the first centres, all at once. Returns on how many."""
        cdef Py_ssize_t s, index, known = self.dictionary.size // MF_TILE * MF_TILE
        cdef double* row
        if self.block is None:
            with gil:
                self.block = aligned_zeros((MF_MOST_SAMPLES, mf_sample_stride(len(self.features))))
        if count == 1 or known < LEAST_SHARED or self.dictionary.kernel is None:
            return 0
        for s in range(count):
            row = &self.block[s, self.n_linear]
            self.dictionary.compiled_row(x, row, 0, known)
            index = self.dictionary.index_of(x)
            if 0 <= index < known:
                row[index] += JITTER * self.dictionary.kernel.diagonal(x)
            x += self.dictionary.dim
        mf_triangles(active_isa()).solve_many(&self.dictionary.factor[0], known,
                                              &self.block[0, self.n_linear], self.block.shape[1],
                                              count)
        return known

    cdef Py_ssize_t learn_block(self, const double[:, ::1] x, const double[:, ::1] y,
                                const double[:] weights, double[:, ::1] out,
                                Py_ssize_t first) except -1 nogil:
        """Learn samples from `first` on, while there is room, and return how many.

        Only the last may fill the budget, or end a period of forgetting.
        """
        cdef double noises[MF_MOST_SAMPLES]
        cdef Py_ssize_t count = min(x.shape[0] - first, self.period - self.n_seen % self.period,
                                    <Py_ssize_t> MF_MOST_SAMPLES)
        count = min(count, 1 + <Py_ssize_t> (LONGEST_BLOCK / self.cost()))
        cdef Py_ssize_t room = self.budget - self.dictionary.size if self.budget else x.shape[0]
        count = min(count, room)
        if self.dictionary.size + count > self.dictionary.capacity:
            # Growing copies both triangles, so it allows for the samples that are still to come.
            self.make_room(min(x.shape[0] - first, self.dictionary.size + count, room))
        cdef Py_ssize_t i, known = self.start_block(&x[first, 0], count)
        cdef Py_ssize_t width = self.posterior.size + count
        cdef mf_samples samples = mf_samples(&self.block[0, 0], &noises[0], &y[first, 0], 0,
                                             self.block.shape[1])
        cdef double* features
        try:
            for i in range(first, first + count):
                if i > first:
                    self.finish_step()
                features = &self.block[i - first, 0]
                self.find_features(self.monomials_at(&x[i, 0]), &x[i, 0], features, known)
                self.require_resolved(self.alpha / weights[i])
                # The centres that come later in the block have no part in this sample.
                memset(features + self.posterior.size, 0,
                       (width - self.posterior.size) * sizeof(double))
                noises[i - first] = self.place(&x[i, 0], features, &y[i, 0],
                                               self.alpha / weights[i])
                samples.count += 1
        finally:
            # After a refusal or Ctrl-C, the earlier samples are already among the centres.
            self.posterior.learn(&samples, &out[first, 0])
        self.finish_step()
        return count

    def learn(self, const double[:, ::1] x, const double[:, ::1] y, const double[:] weights,
              double[:, ::1] out):
        """Learn from the first samples for some hundredths of a second. Returns how many."""
        cdef Py_ssize_t k, count, done = 0
        cdef double spent = 0
        with nogil:
            while done < x.shape[0] and spent < SLICE:
                if self.has_room():
                    count = self.learn_block(x, y, weights, out, done)
                else:
                    count = 1
                    self.evaluate(self.monomials_at(&x[done, 0]), &x[done, 0])
                    self.require_resolved(self.alpha / weights[done])
                    for k in range(self.posterior.n_outputs):
                        out[done, k] = self.posterior.means[k]
                    self.observe(&x[done, 0], &y[done, 0], self.alpha / weights[done])
                done += count
                spent += count * self.cost()
        return done

    def predict(self, const double[:, ::1] x, double[:, ::1] means, double[::1] variances):
        """Fill the first rows for some hundredths of a second, and return how many.

        `variances` may be None, which is much faster.
        """
        cdef Py_ssize_t i, k, n = self.posterior.size
        cdef double cost = self.cost() if variances is not None else self.cost() / (n + 1) * 10
        cdef Py_ssize_t count = min(x.shape[0], 1 + <Py_ssize_t> (SLICE / cost))
        cdef double diagonal, novelty
        self.make_room(1)
        cdef double* features = &self.features[0]
        cdef double* row = features + self.n_linear
        with nogil:
            if not self.is_solved:
                self.solve()
            for i in range(count):
                memcpy(features, self.monomials_at(&x[i, 0]), self.n_linear * sizeof(double))
                diagonal = self.dictionary.kernel_row(&x[i, 0], row, 0)
                for k in range(self.posterior.n_outputs):
                    means[i, k] = (dot(features, &self.weights[k, 0], self.n_linear)
                                   + dot(row, &self.coefficients[k, 0], self.dictionary.size))
                if variances is not None:
                    novelty = self.dictionary.whiten(row, 0, diagonal)
                    variances[i] = novelty + self.posterior.evaluate(features)
        return count

    def get_state(self):
        own = {
            "n_removed": self.n_removed,
            "least_importance": self.least_importance,
            "total_novelty": self.total_novelty,
            "credit": self.credit,
        }
        return own | self.dictionary.get_state() | super().get_state()

    def set_state(self, state):
        self.grow(len(state["centres"]) + 1)
        self.dictionary.set_state(state)
        super().set_state(state)
        self.n_removed, self.least_importance = state["n_removed"], state["least_importance"]
        self.total_novelty, self.credit = state["total_novelty"], state["credit"]
