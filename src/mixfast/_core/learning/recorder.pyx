"""When a run stops for a snapshot, and which of its samples it keeps, for confidence intervals.

The samples are a reservoir: once it is full, the n-th replaces a random row with probability
rows / n, so all stay equally likely to be held. A fixed stride would miss half of a periodic
series. The gaps are drawn, so that other samples cost nothing. Each draw is a hash of the sample's
number, so there is no generator to save.
"""

from libc.stdint cimport uint64_t


cdef inline uint64_t scrambled(uint64_t z) noexcept nogil:
    """The output function of SplitMix64."""
    z *= 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline double* next_row(Recorder self) noexcept nogil:
    """Choose a row for the sample that is due, and draw the gap to the next."""
    cdef uint64_t bits = scrambled(self.sample_due)
    cdef int64_t row = self.sample_due - self.skipped, size = self.rows.shape[0]
    cdef double excess = <double> row / size - 1, unit = 1.0 / (1 << 20)
    cdef int first = bits & 0xFFFFF, second = bits >> 20 & 0xFFFFF
    self.sample_due += 1
    if row >= size:
        row = (bits >> 40) * size >> 24
        # The second draw rounds at random, so that the mean gap is exactly 1 + excess.
        self.sample_due += <int64_t> (unit * (2 * excess * first + second))
    return &self.rows[row, 0]


cdef class Recorder:
    """A subclass defines `take_snapshot(store)`, which must also say when the next is due.

    Each of the `rows` has a sample's number, its weight, its outputs, the iterate's values less
    those discounted at any next state, its x, and any next state.
    """

    def __init__(self, double[:, ::1] rows, int64_t skipped):
        self.rows, self.skipped, self.sample_due = rows, skipped, skipped

    cdef Py_ssize_t admit(self, FunctionStore store, int64_t n_seen, Py_ssize_t n) except -1 nogil:
        """Take a snapshot if one is due, and say how many of n samples come before the next."""
        if n_seen == self.snapshot_due:
            with gil:
                self.take_snapshot(store)
        return min(n, self.snapshot_due - n_seen)

    cdef void keep(self, GradientRule rule, FunctionStore store, Samples samples,
                   const double* scales, int64_t n_seen, Py_ssize_t n) noexcept nogil:
        """Copy those that are due among the rule's n samples. Each of their steps has a scale."""
        cdef Py_ssize_t i, c, k = rule.rule.y_stride, dim = store.dim, batch = rule.rule.batch
        cdef double* row
        cdef double scale
        while self.sample_due < n_seen + n:
            i = self.sample_due - n_seen
            row, scale = next_row(self), scales[i if batch == 1 else i // batch]
            row[0], row[1] = n_seen + i, samples.weights[i] if samples.weights else 1
            for c in range(k):
                row[2 + c] = samples.y[i * k + c]
                row[2 + k + c] = scale * rule.values[i * store.n_functions + c]
                if samples.x_next:
                    row[2 + k + c] -= rule.discounted[i * k + c]
            for c in range(dim):
                row[2 + 2 * k + c] = samples.x[i * dim + c]
                if samples.x_next:
                    row[2 + 2 * k + dim + c] = samples.x_next[i * dim + c]
