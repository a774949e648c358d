"""Kernel ridge regression, one sample at a time: a dictionary of centres, and their posterior.

While there is room, each new input becomes a centre, and the result is exact. After that an input
takes a centre's place only if it changes the fit more than that centre does. Otherwise it is learnt
on the features as they are.

Each exchange loses a little of what was learnt, and noise alone would cause one every few steps.
So exchanges are rationed, like the picks of a reservoir sample that is weighted by novelty.
"""

from libc.math cimport INFINITY, fabs, log, pow, sqrt
from libc.stdint cimport int64_t

from mixfast._core.dictionary cimport Dictionary
from mixfast._core.kernel cimport MF_TILE
from mixfast._core.posterior cimport Posterior
from mixfast._core.triangles cimport dot

from mixfast._core.arrays import aligned_zeros

# This share of K(x, x) is moved from each centre's noise to the Gram matrix's diagonal. Their sum,
# and so the result, is the same, but the Gram matrix stays positive definite despite rounding.
cdef double JITTER = 1e-13
# An input with less novelty than this share of K(x, x) displaces no centre.
cdef double LEAST_NOVELTY = 1e-10
# Steps for which the importance of the weakest centre is taken as known.
cdef int64_t REVIEW_PERIOD = 32
# Forgetting is applied to the prior before the weights have drifted by more than this factor.
cdef double MOST_DRIFT = 0.95
# Nanoseconds of work between two chances to see Ctrl-C.
cdef double SLICE = 3e7
# The share of the centres that may be exchanged while the total novelty grows by a factor of e.
cdef double TURNOVER = 0.4


def forgetting_period(double forget):
    """The number of steps between two passes of `Posterior.forget`."""
    return max(1, int(log(MOST_DRIFT) / log(forget))) if forget < 1 else 2**62


cdef class Ridge:
    """Callers check their input, and keep two threads from using one object."""

    cdef readonly Dictionary dictionary
    cdef Posterior posterior
    cdef readonly int64_t n_seen
    # The samples whose noise, alpha / weight, was below what rounding allows.
    cdef readonly int64_t n_unresolved
    cdef int64_t period, n_removed
    cdef Py_ssize_t budget
    cdef double alpha, forget, least_importance
    # The discounted sum of the novelties since the budget filled, and the exchanges it has earned.
    cdef double total_novelty, credit
    cdef double[::1] features, weights, importances
    # For each output, the multiple of each centre's kernel in its mean.
    cdef double[:, ::1] coefficients
    cdef bint has_coefficients

    def __init__(self, Dictionary dictionary not None, Py_ssize_t n_outputs, double alpha, budget,
                 double forget):
        self.dictionary, self.posterior = dictionary, Posterior(n_outputs)
        self.alpha, self.forget, self.period = alpha, forget, forgetting_period(forget)
        self.budget = budget or 0
        self.grow(1)

    cdef int grow(self, Py_ssize_t n_centres) except -1:
        # The dictionary comes last: its capacity stands for that of every array.
        cdef Py_ssize_t capacity = max(n_centres, self.dictionary.capacity * 5 // 4)
        capacity = (capacity + MF_TILE - 1) // MF_TILE * MF_TILE
        self.features, self.weights, self.importances = aligned_zeros((3, capacity))
        self.coefficients = aligned_zeros((self.posterior.n_outputs, capacity))
        self.has_coefficients = False
        self.posterior.grow(capacity)
        return self.dictionary.grow(capacity)

    cdef inline double drift(self) noexcept nogil:
        """Old samples are discounted only once a period. Until then, new ones count for more."""
        return pow(self.forget, self.n_seen % self.period) if self.forget < 1 else 1

    cdef int step(self, const double* x, const double* y, double weight,
                  double* out) except -1 nogil:
        """A failure changes nothing."""
        cdef Py_ssize_t k, n = self.dictionary.size
        if n + 1 > self.dictionary.capacity:
            with gil:
                self.grow(n + 1)
        cdef double* features = &self.features[0]
        cdef double diagonal = self.dictionary.kernel_row(x, features), jitter = JITTER * diagonal
        cdef Py_ssize_t place = self.dictionary.place_of(x)
        if place >= 0:
            features[place] += jitter
        cdef double novelty = self.dictionary.whiten(features, diagonal + jitter)
        cdef double variance = self.posterior.look_at(features, n)
        for k in range(self.posterior.n_outputs):
            out[k] = self.posterior.means[k]

        cdef double noise = self.alpha * self.drift() * self.forget / weight
        if noise < INFINITY:
            self.n_unresolved += noise < 2 * jitter
            if place < 0 and jitter > 0 and self.admits(y, novelty, diagonal, variance + noise):
                self.add_centre(x, y, diagonal, max(novelty, jitter / 2),
                                max(noise - jitter, noise / 2))
            else:
                self.posterior.observe(y, noise, n)
        self.finish_step()
        return 0

    cdef bint admits(self, const double* y, double novelty, double diagonal,
                     double variance) noexcept nogil:
        cdef double error = 0
        cdef Py_ssize_t k
        if self.budget == 0 or self.dictionary.size < self.budget:
            return True
        if novelty <= LEAST_NOVELTY * diagonal:
            return False
        self.total_novelty += novelty
        self.credit = min(self.credit + TURNOVER * self.budget * novelty / self.total_novelty, 2)
        for k in range(self.posterior.n_outputs):
            error += fabs(y[k] - self.posterior.means[k])
        if self.credit < 1 or error * (novelty / (variance + novelty)) <= self.least_importance:
            return False
        self.credit -= 1
        return True

    cdef void add_centre(self, const double* x, const double* y, double diagonal, double novelty,
                         double noise) noexcept nogil:
        cdef Py_ssize_t n = self.dictionary.size
        self.features[n] = sqrt(novelty)
        self.dictionary.append(x, &self.features[0], diagonal, self.budget > 0)
        self.posterior.append(self.features[n])
        self.posterior.observe(y, noise, n + 1)
        if 0 < self.budget <= n:
            self.remove_weakest()

    cdef void remove_weakest(self) noexcept nogil:
        cdef double* inverse_diagonal = &self.dictionary.inverse_diagonal[0]
        cdef const double* column
        cdef Py_ssize_t index
        self.rate_centres()
        while True:
            index = self.weakest()
            column = self.dictionary.inverse_column(index)
            if not inverse_diagonal[index] > 2 * column[index] > 0:
                break
            # Rounding had made it look weaker than it is.
            self.importances[index] *= inverse_diagonal[index] / column[index]
            inverse_diagonal[index] = column[index]
        self.importances[index] = INFINITY
        self.least_importance = self.importances[self.weakest()]
        self.dictionary.remove(index, column)
        self.posterior.rotate_and_drop(index, &self.dictionary.cosines[0],
                                       &self.dictionary.sines[0])
        self.n_removed += 1
        if self.n_removed % (4 * self.budget) == 0:
            self.dictionary.refresh_inverse()

    cdef void rate_centres(self) noexcept nogil:
        """A centre's importance is how far the fit there would move if it were removed."""
        cdef Py_ssize_t j, k
        cdef double total
        self.find_coefficients()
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

    cdef void find_coefficients(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.posterior.n_outputs):
            self.posterior.weights(k, &self.weights[0])
            self.dictionary.coefficients(&self.weights[0], &self.coefficients[k, 0])

    cdef void finish_step(self) noexcept nogil:
        self.n_seen += 1
        self.total_novelty *= self.forget
        if self.n_seen % self.period == 0:
            self.posterior.forget(pow(self.forget, self.period))
        if self.n_seen % REVIEW_PERIOD == 0 and 0 < self.budget == self.dictionary.size:
            self.rate_centres()
            self.least_importance = self.importances[self.weakest()]
        self.has_coefficients = False

    cdef inline double cost(self) noexcept nogil:
        """Rough nanoseconds for the next step. It paces the work and never changes a result."""
        cdef double n = self.dictionary.size + MF_TILE
        cdef double calling = 0 if self.dictionary.kernel is not None else 3e4
        return calling + n * (self.dictionary.dim + n * (1 + n / self.period / 3))

    def learn(self, const double[:, ::1] x, const double[:, ::1] y, const double[:] weights,
              double[:, ::1] out):
        """Learn from the first samples for some hundredths of a second. Returns how many."""
        cdef Py_ssize_t done = 0
        cdef double spent = 0
        with nogil:
            while done < x.shape[0] and spent < SLICE:
                self.step(&x[done, 0], &y[done, 0], weights[done], &out[done, 0])
                done += 1
                spent += self.cost()
        return done

    def predict(self, const double[:, ::1] x, double[:, ::1] means, double[::1] variances):
        """Fill the first rows for some hundredths of a second, and return how many.

        `variances` may be None, which is much faster.
        """
        cdef Py_ssize_t i, k, n = self.dictionary.size
        cdef double cost = self.cost() if variances is not None else self.cost() / (n + 1) * 10
        cdef Py_ssize_t count = min(x.shape[0], 1 + <Py_ssize_t> (SLICE / cost))
        cdef double diagonal, novelty
        if n + 1 > self.dictionary.capacity:
            self.grow(n + 1)
        cdef double* features = &self.features[0]
        with nogil:
            if not self.has_coefficients:
                self.find_coefficients()
                self.has_coefficients = True
            for i in range(count):
                diagonal = self.dictionary.kernel_row(&x[i, 0], features)
                for k in range(self.posterior.n_outputs):
                    means[i, k] = dot(features, &self.coefficients[k, 0], n)
                if variances is not None:
                    novelty = self.dictionary.whiten(features, diagonal)
                    variances[i] = novelty + self.posterior.look_at(features, n)
        return count

    def get_state(self):
        own = {
            "n_seen": self.n_seen,
            "n_removed": self.n_removed,
            "least_importance": self.least_importance,
            "total_novelty": self.total_novelty,
            "credit": self.credit,
        }
        return own | self.dictionary.get_state() | self.posterior.get_state()

    def set_state(self, state):
        self.grow(len(state["centres"]) + 1)
        self.dictionary.set_state(state)
        self.posterior.set_state(state)
        self.n_seen, self.n_removed = state["n_seen"], state["n_removed"]
        self.least_importance = state["least_importance"]
        self.total_novelty, self.credit = state["total_novelty"], state["credit"]
