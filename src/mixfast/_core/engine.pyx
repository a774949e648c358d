"""What every engine shares: the step sizes, lazy shrinking and the running mean.

An engine stores a function A and, when averaging, a second channel B, such that

    f_t = scale A        f_1 + ... + f_t = weight A + B

A step multiplies `scale` by 1 - gamma lam, adds a K(x, .) to A and -weight a K(x, .) to B, and
adds the new scale to `weight`. Before `scale` gets small it is folded in: B += weight A, then
A *= scale. These scalars do not depend on how samples are cut into calls.
"""

cimport numpy as cnp
from libc.math cimport fabs, pow, sqrt

from mixfast._core.isa cimport active_isa

import numpy as np

cnp.import_array()


cdef extern from "per_step.h" nogil:
    ctypedef struct mf_per_step_ops:
        bint within(const double* x, Py_ssize_t n, double low, double high) noexcept nogil
        void series(const double* coefficients, double first, double spacing, Py_ssize_t n,
                    double* out) noexcept nogil
        void shrink(const double* gammas, double lam, Py_ssize_t n, double* scales,
                    double* gains) noexcept nogil

    const mf_per_step_ops* mf_per_step(int isa)


# Nanoseconds of work between two chances to see Ctrl-C.
cdef double SLICE = 3e7


def aligned_zeros(shape, dtype=np.float64):
    """An array that starts on a cache line. Pages that are never touched take no memory."""
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start:start + n_bytes].view(dtype).reshape(shape)


def enlarged(array, Py_ssize_t used, Py_ssize_t needed):
    """An array of at least `needed` rows that starts with the first `used` of `array`."""
    if needed <= len(array):
        return array
    larger = aligned_zeros((max(needed, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


def first_row_outside(const double[:, ::1] rows, const double[::1] low, const double[::1] high):
    """The first row with a NaN or an entry outside [low, high], or -1."""
    cdef Py_ssize_t i, j, found = -1
    if rows.shape[0] == 0:
        return found
    with nogil:
        if rows.shape[1] > 1 or not mf_per_step(active_isa()).within(&rows[0, 0], rows.shape[0],
                                                                     low[0], high[0]):
            for i in range(rows.shape[0]):
                for j in range(rows.shape[1]):
                    if not low[j] <= rows[i, j] <= high[j]:
                        found = i
                if found >= 0:
                    break
    return found


cdef inline bint is_plain_vector(x, Py_ssize_t size):
    # A memoryview would cost as much as the rest of learn_one.
    return (cnp.PyArray_CheckExact(x) and cnp.PyArray_TYPE(x) == cnp.NPY_DOUBLE
            and cnp.PyArray_NDIM(x) == 1 and cnp.PyArray_DIM(x, 0) == size
            and cnp.PyArray_ISBEHAVED_RO(x))


cdef class Engine:
    """Callers check their input, and keep two threads from changing one engine."""

    def __init__(self, setup):
        cdef int k
        self.dim = len(setup.low)
        self.low, self.high = np.array(setup.low), np.array(setup.high)
        self.point = np.empty(self.dim)
        self.largest_y = setup.largest_y
        self.lam, self.theta, self.t0 = setup.lam, setup.theta, setup.t0
        self.eta = setup.lam + setup.c_k_squared
        self.first_gamma = setup.step / self.eta
        self.channels = 2 if setup.average else 1
        self.scale = self.weight = 1
        # weight A + B cancels by a factor of up to 1 / scale, so an average must fold early.
        self.smallest_scale = 2.0 ** (-6 if setup.average else -64)
        self.series[0] = 1
        for k in range(1, SERIES_TERMS):
            self.series[k] = self.series[k - 1] * (1 - k - self.theta) / k

    # What an engine supplies.

    cdef double cost(self) noexcept nogil:
        """Rough nanoseconds for the next step. It paces the work and never changes a result."""
        return 1

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        """Make room for n more steps, so that none can fail half-way."""
        return 0

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* sums) except -1 nogil:
        """Put A(x_i) and B(x_i) in sums[2 i] and sums[2 i + 1]. Threads may share this."""
        raise NotImplementedError

    cdef int run(self, const double* x, const double* y, Py_ssize_t n) except -1 nogil:
        """Take n planned steps, leaving in self.sums what `evaluate` gave before each."""
        raise NotImplementedError

    cdef void add_term(self, const double* x, double a, double b) noexcept nogil:
        pass

    cdef void fold(self, double scale, double weight) noexcept nogil:
        pass

    cdef void note_step(self, const double* x, double y, double gamma, const double* sums,
                        double a, double b) noexcept nogil:
        """Keep any running totals. This comes just before the step's `add_term`."""
        pass

    cdef void end_block(self) noexcept nogil:
        pass

    # The recursion.

    cdef void fill_gammas(self, Py_ssize_t n) noexcept nogil:
        cdef int i, k, offset = self.n_seen % BLOCK
        cdef int64_t anchor = self.n_seen - offset
        cdef double gamma
        cdef double series[SERIES_TERMS]
        cdef double per_step = 1 / (self.t0 + anchor)
        if self.theta != 0 and BLOCK * BLOCK * per_step > 1:
            for i in range(n):
                self.gammas[i] = self.first_gamma * pow(1 + (self.n_seen + i) / self.t0,
                                                        -self.theta)
            return
        # pow costs as much as a spectral step. With r <= 1/BLOCK the series of (1 + r)^-theta
        # is exact to rounding.
        gamma = self.first_gamma * pow(1 + anchor / self.t0, -self.theta)
        for k in range(SERIES_TERMS):
            series[k] = gamma * self.series[k]
        mf_per_step(active_isa()).series(series, offset, per_step, n, self.gammas)

    cdef Py_ssize_t plan(self, Py_ssize_t n) noexcept nogil:
        """Lay out up to n steps, stopping short of one that must fold. Returns their number."""
        cdef double weight = self.weight, error = self.weight_error, addend
        cdef Py_ssize_t i
        self.fill_gammas(n)
        if self.gammas[0] * self.lam > 1:
            # Otherwise the scale only falls, so the last one tells whether any is too small.
            n = 1
        self.scales[0] = self.scale
        mf_per_step(active_isa()).shrink(self.gammas, self.lam, n, self.scales, self.gains)
        while n > 0 and fabs(self.scales[n]) < self.smallest_scale:
            n -= 1
        self.weights[0] = self.weights[n] = weight
        if self.channels == 2:
            for i in range(n):
                # Kahan's sum: a plain one drifts over a billion nearly equal terms.
                addend = self.scales[i + 1] - error
                self.weights[i + 1] = weight + addend
                error = (self.weights[i + 1] - weight) - addend
                weight = self.weights[i + 1]
        self.planned_error = error
        return n

    cdef double single_step(self, const double* x, double y) except? -1 nogil:
        """One step that may fold, even by a factor of exactly 0. Returns its prediction."""
        cdef double sums[2]
        cdef double prediction, gamma, residual, a, b
        self.evaluate(x, 1, sums)
        self.fill_gammas(1)
        gamma = self.gammas[0]
        prediction = self.value(sums)
        residual = y - self.scale * sums[0]
        self.scale *= 1 - gamma * self.lam
        if fabs(self.scale) < self.smallest_scale:
            self.fold(self.scale, self.weight)
            sums[1] += self.weight * sums[0]
            sums[0] *= self.scale
            self.scale, self.weight, self.weight_error = 1, 0, 0
        a = gamma * residual / self.scale
        b = -self.weight * a
        self.weight += self.scale
        self.note_step(x, y, gamma, sums, a, b)
        self.add_term(x, a, b)
        return prediction

    cdef Py_ssize_t advance(self, const double* x, const double* y, double* out,
                            Py_ssize_t n) except -1 nogil:
        """Learn at least one of n samples, and return how many. A failure changes nothing."""
        cdef Py_ssize_t i
        n = min(n, BLOCK - self.n_seen % BLOCK)
        self.reserve(n)
        n = self.plan(n)
        if n == 0:
            out[0] = self.single_step(x, y[0])
            n = 1
        else:
            self.run(x, y, n)
            if self.channels == 1:
                for i in range(n):
                    out[i] = self.scales[i] * self.sums[2 * i]
            else:
                for i in range(n):
                    out[i] = ((self.weights[i] * self.sums[2 * i] + self.sums[2 * i + 1])
                              / (self.n_seen + i + 1))
            self.scale, self.weight = self.scales[n], self.weights[n]
            self.weight_error = self.planned_error
        self.n_seen += n
        if self.n_seen % BLOCK == 0:
            self.end_block()
        return n

    cdef double value(self, const double* sums) noexcept nogil:
        if self.channels == 1:
            return self.scale * sums[0]
        return (self.weight * sums[0] + sums[1]) / (self.n_seen + 1)

    cdef int fill_predictions(self, const double* x, Py_ssize_t n, double* out) except -1 nogil:
        cdef double sums[2 * BLOCK]
        cdef Py_ssize_t i, size, done = 0
        while done < n:
            size = min(BLOCK, n - done)
            self.evaluate(x + done * self.dim, size, sums)
            for i in range(size):
                out[done + i] = self.value(sums + 2 * i)
            done += size
        return 0

    # For Python.

    def learn(self, const double[:, ::1] x, const double[::1] y, double[::1] out, pool=None):
        """Learn from the first samples for some hundredths of a second. Returns how many."""
        cdef Py_ssize_t n, done = 0
        cdef double cost, spent = 0
        self.pool = pool
        try:
            with nogil:
                while done < y.shape[0] and spent < SLICE:
                    cost = self.cost()
                    n = min(y.shape[0] - done, 1 + <Py_ssize_t> (2 * SLICE / cost))
                    n = self.advance(&x[done, 0], &y[done], &out[done], n)
                    done += n
                    spent += n * cost
        finally:
            self.pool = None
        return done

    def learn_one(self, x, y):
        """One step, or None, with nothing changed, unless x and y are plain valid floats."""
        cdef double target, prediction
        cdef Py_ssize_t j
        if not isinstance(y, float):
            return None
        if self.dim == 1 and isinstance(x, float):
            self.point[0] = x
        elif is_plain_vector(x, self.dim):
            for j in range(self.dim):
                self.point[j] = (<double*> cnp.PyArray_GETPTR1(x, j))[0]
        else:
            return None
        target = y
        if not fabs(target) <= self.largest_y:
            return None
        for j in range(self.dim):
            if not self.low[j] <= self.point[j] <= self.high[j]:
                return None
        with nogil:
            self.advance(&self.point[0], &target, &prediction, 1)
        return prediction

    def predict(self, const double[:, ::1] x, double[::1] out):
        if x.shape[0]:
            with nogil:
                self.fill_predictions(&x[0, 0], x.shape[0], &out[0])

    def add_terms(self, const double[:, ::1] centres, const double[::1] coefficients):
        """Add to f_1, before any step."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(centres.shape[0]):
                self.reserve(1)
                self.add_term(&centres[i, 0], coefficients[i], 0)

    def expect(self, Py_ssize_t n):
        """Hint that n more samples are coming."""

    def step_cost(self):
        return self.cost()

    def combine(self, a, b):
        """The function that predicts, given any linear image of A and of B."""
        if self.channels == 1:
            return self.scale * a
        return (self.weight * a + b) / (self.n_seen + 1)

    def discarded(self):
        return 0.0

    def get_state(self):
        return {
            "n_seen": self.n_seen,
            "scale": self.scale,
            "weight": self.weight,
            "weight_error": self.weight_error,
        }

    def set_state(self, state):
        self.n_seen = state["n_seen"]
        self.scale, self.weight = state["scale"], state["weight"]
        self.weight_error = state["weight_error"]


cdef class TermEngine(Engine):
    """An engine that keeps terms. Its norm comes from running inner products of A and B."""

    def __init__(self, setup):
        super().__init__(setup)
        self.kernel = self._compile(setup.terms)

    def _compile(self, terms):
        return CompiledKernel(terms, self.dim)

    cdef void note_step(self, const double* x, double y, double gamma, const double* sums,
                        double a, double b) noexcept nogil:
        cdef double diagonal = self.kernel.diagonal(x)
        self.aa += a * (2 * sums[0] + a * diagonal)
        if self.channels == 2:
            self.ab += a * sums[1] + b * (sums[0] + a * diagonal)
            self.bb += b * (2 * sums[1] + b * diagonal)

    cdef void fold(self, double scale, double weight) noexcept nogil:
        if self.channels == 2:
            self.bb += weight * (2 * self.ab + weight * self.aa)
            self.ab = scale * (self.ab + weight * self.aa)
        self.aa *= scale * scale

    def set_initial_norm(self, double norm):
        self.aa = norm * norm

    def norm(self):
        if self.channels == 1:
            return fabs(self.scale) * sqrt(max(self.aa, 0.0))
        squared = self.weight * (self.weight * self.aa + 2 * self.ab) + self.bb
        return sqrt(max(squared, 0.0)) / (self.n_seen + 1)

    def get_state(self):
        return super().get_state() | {"inner_products": np.array([self.aa, self.ab, self.bb])}

    def set_state(self, state):
        super().set_state(state)
        self.aa, self.ab, self.bb = state["inner_products"]
