"""Stores of weights on dense rows of features: a function's value is the product of the two.

A `RowStore` or a `PivotStore` gets its rows from Python, and takes no steps. A `FeatureStore` also
takes steps, with rows that it gets many at a time. A `TableStore` takes them with rows from
piecewise polynomials. Their loops are in src/simd/learning/row_sums.c.
"""

from cpython.ref cimport Py_REFCNT
from libc.math cimport NAN, fabs
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

from mixfast._core.arrays cimport address, copy_of
from mixfast._core.dense cimport mf_dense
from mixfast._core.isa cimport active_isa
from mixfast._core.learning.kernel cimport CompiledKernel
from mixfast._core.learning.loss cimport mf_steps
from mixfast._core.learning.scaling cimport SparseRescaler
from mixfast._core.learning.store cimport Addition, FunctionStore

import numpy as np

from mixfast._core.arrays import aligned_zeros
from mixfast._core.dense import product
from mixfast._core.learning.kernel import DIAGONAL_SLACK as _SLACK


cdef extern from "learning/row_sums.h" nogil:
    enum:
        MF_ROW_PADDING
        MF_STRIP

    ctypedef struct mf_weights:
        double* at
        Py_ssize_t width, stride
        int n_functions

    ctypedef struct mf_feature_table:
        const double* coefficients
        const int64_t* degrees
        Py_ssize_t n_strips, n_panels, panel_size
        double low, panels_per_unit

    ctypedef struct mf_row_ops:
        void evaluate(const mf_weights*, const double* row, double* values) noexcept nogil
        void add(const mf_weights*, const double* row, const double* amounts) noexcept nogil
        void learn(const mf_weights*, const double* rows, const double* y, const mf_steps*,
                   Py_ssize_t n, double* values) noexcept nogil
        void learn_tabulated(const mf_weights*, const mf_feature_table*, const double* x,
                             const double* y, const mf_steps*, Py_ssize_t n, double* values,
                             double* scratch) noexcept nogil
        void look_up(const mf_feature_table*, double x, double* row) noexcept nogil
        void square(const double* rows, Py_ssize_t width, Py_ssize_t n,
                    double* squares) noexcept nogil

    const mf_row_ops* mf_row_sums(int isa)


cdef enum:
    # The doubles in the rows that are asked for at once, which should stay in the cache.
    ROWS_AT_ONCE = 1 << 15
    # A table's inputs are checked so many at a time, at most.
    CHECKS_AT_ONCE = 1024
    # Its first inputs are all checked. The gaps between checks then grow up to a limit.
    FIRST_CHECKS = 4096
    LONGEST_GAP = 256

STRIP = MF_STRIP
cdef object PADDING = np.zeros(MF_ROW_PADDING)


cdef class RowStore(FunctionStore):
    """Weights on the features that a subclass's `rows` gives. The first rows fix their number."""

    cdef mf_weights spec
    cdef SparseRescaler rescaler
    cdef bint takes_steps
    # Rough nanoseconds for a row, and for each feature in it.
    cdef double row_cost, feature_cost

    def __init__(self, dim, scaling, double row_cost):
        super().__init__(dim, scaling)
        self.row_cost, self.feature_cost = row_cost, 0.2 * self.n_functions

    def rows(self, x):
        """A contiguous row of features for each point."""
        raise NotImplementedError

    def weights_of(self, centres, coefficients):
        """For each row of coefficients, the weights of the sum of coefficient * K(centre, .)."""
        return product(coefficients, self.rows(centres))

    def require_width(self, Py_ssize_t width):
        """Make room for so many features, or check that this is their number."""
        cdef Py_ssize_t stride = (width + MF_ROW_PADDING - 1) & -MF_ROW_PADDING
        if width == self.spec.width:
            return
        if self.spec.width:
            raise ValueError(f"the learner has {self.spec.width} weights, but got {width} features")
        self.rescaler = SparseRescaler(aligned_zeros((self.n_functions, stride)), self.scaling)
        self.spec = mf_weights(&self.rescaler.vectors[0, 0], width, stride, self.n_functions)

    @property
    def weights(self):
        """A view with a row for each function."""
        if not self.spec.width:
            return np.empty((self.n_functions, 0))
        return self.rescaler.vectors.base[:, :self.spec.width]

    cdef double cost(self) noexcept nogil:
        return self.row_cost + self.feature_cost * self.spec.width

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        if self.spec.width and n:
            with gil:
                self.evaluate_rows(self.rows(copy_of(x, n, self.dim)), n, values)
        else:
            memset(values, 0, n * self.n_functions * sizeof(double))
        return 0

    cdef int evaluate_rows(self, const double[:, ::1] rows, Py_ssize_t n, double* values) except -1:
        cdef const mf_row_ops* ops = mf_row_sums(active_isa())
        cdef double[::1] row = np.zeros(self.spec.stride)
        cdef Py_ssize_t i
        self.require_width(rows.shape[1])
        for i in range(n):
            memcpy(&row[0], &rows[i, 0], self.spec.width * sizeof(double))
            ops.evaluate(&self.spec, &row[0], values + i * self.n_functions)
        return 0

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        return 0 if self.takes_steps else self.evaluate(x, n, values)

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        if n:
            with gil:
                more = self.weights_of(copy_of(x, n, self.dim), copy_of(coefficients, n_rows, n))
                self.require_width(more.shape[1])
                self.weights[:n_rows] += more
        return 0

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        if self.spec.width:
            self.rescaler.rescale_span(0, self.spec.stride, scale, weight)

    def get_state(self):
        return super().get_state() | {"vectors": self.weights.copy()}

    def set_state(self, state):
        super().set_state(state)
        self.require_width(state["vectors"].shape[1])
        self.weights[:] = state["vectors"]


cdef class PivotStore(RowStore):
    """Rows K(x, pivots), where K(pivots, pivots) = lower @ lower.T.

    It does without `rows` for a lone point, since Python would take many times as long. The values
    there are NaN if the Nystroem approximation misses K(x, x) by more than `allowed`.
    """

    cdef CompiledKernel kernel
    cdef const double[:, ::1] pivots, lower
    cdef double allowed

    def __init__(self, scaling, double row_cost, kernel, pivots, lower, double allowed):
        super().__init__(pivots.shape[1], scaling, row_cost)
        self.require_width(len(pivots))
        self.kernel, self.pivots, self.lower, self.allowed = kernel, pivots, lower, allowed

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        if n != 1:
            return RowStore.evaluate(self, x, n, values)
        cdef Py_ssize_t i, rank = self.spec.width, size = rank * self.dim
        cdef Py_ssize_t room = self.spec.stride + 1
        cdef double residual
        cdef double* row = <double*> malloc((room + size + self.dim) * sizeof(double))
        if row == NULL:
            raise MemoryError
        cdef double* points = row + room
        memcpy(points, &self.pivots[0, 0], size * sizeof(double))
        memcpy(points + size, x, self.dim * sizeof(double))
        try:
            self.kernel.fill(x, 1, points, rank + 1, row)
            residual = row[rank]
            memset(row + rank, 0, (self.spec.stride - rank) * sizeof(double))
            mf_row_sums(active_isa()).evaluate(&self.spec, row, values)
            for i in range(rank):
                row[i] -= mf_dense(active_isa()).dot(&self.lower[i, 0], row, i)
                row[i] /= self.lower[i, i]
                residual -= row[i] * row[i]
        finally:
            free(row)
        for i in range(0 if fabs(residual) <= self.allowed else self.n_functions):
            values[i] = NAN
        return 0


cdef class PreparedDiagonal(CompiledKernel):
    """Gives a guard K(x, x), where x points among the inputs that a `FeatureStore` has prepared."""

    cdef const double* first
    cdef const double* squares

    cdef double diagonal(self, const double* x) noexcept nogil:
        return self.squares[(x - self.first) // self.spec.dim]


cdef class FeatureStore(RowStore):
    """Takes steps with the kernel rows(x) @ rows(x'), whose diagonal is at most `c_k_squared`."""

    cdef readonly PreparedDiagonal diagonal
    cdef double c_k_squared
    # The inputs that have rows ready, those rows and their owner, and their squared lengths.
    cdef double[:, ::1] points
    cdef const double* ready
    cdef object owner
    cdef double[::1] squares
    # The places among them of the points in hand, of the next step, and of the end.
    cdef Py_ssize_t first, next, end
    # Whether steps have read points that were not prepared, so that `begin_steps` gets the rows. It
    # may read ahead among the inputs that `prepare` was told of.
    cdef bint reads_next_states
    cdef const double* known
    cdef Py_ssize_t n_known

    def __init__(self, dim, scaling, double c_k_squared):
        super().__init__(dim, scaling, 30)
        self.takes_steps, self.feature_cost = True, 10
        self.diagonal, self.c_k_squared = PreparedDiagonal((), dim), c_k_squared
        self.squares = np.empty(0)

    def rows(self, x, finite=True):
        """Unless `finite`, the rows need not have been checked for that."""
        raise NotImplementedError

    cdef inline bint is_ready(self, const double* x, Py_ssize_t n) noexcept nogil:
        return (0 < n <= self.end - self.next
                and memcmp(x, &self.points[self.next, 0], n * self.dim * sizeof(double)) == 0)

    cdef Py_ssize_t prepare(self, const double* x, Py_ssize_t n,
                            Py_ssize_t n_known) except -1 nogil:
        self.known, self.n_known = x, n_known
        if self.reads_next_states:
            return n
        if not self.is_ready(x, min(n, self.end - self.next)):
            with gil:
                self.get_rows(x, 1, n, n_known)
        self.diagonal.first, self.diagonal.squares = x, &self.squares[self.next]
        return min(n, self.end - self.next)

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        if not self.is_ready(x, n):
            self.reads_next_states = True
            if n > self.n_known or memcmp(x, self.known, n * self.dim * sizeof(double)):
                self.known, self.n_known = x, n
            with gil:
                self.get_rows(self.known, n, n, self.n_known)
        self.first = self.next
        return 0

    cdef int get_rows(self, const double* x, Py_ssize_t least, Py_ssize_t n,
                      Py_ssize_t n_known) except -1:
        cdef Py_ssize_t i, n_rows = n, width = self.spec.width
        cdef double most = _SLACK * self.c_k_squared
        if width:
            n_rows = min(n_known, max(64, least, ROWS_AT_ONCE // (width + self.dim)))
        self.next, self.end, self.owner = 0, 0, None
        if n_rows > self.squares.shape[0]:
            self.points, self.squares = np.empty((n_rows, self.dim)), np.empty(n_rows)
        memcpy(&self.points[0, 0], x, n_rows * self.dim * sizeof(double))
        rows = self.rows(points := self.points.base[:n_rows], False)
        self.require_width(width := rows.shape[1])
        if (n_rows > max(63, least) and width >= MF_ROW_PADDING and Py_REFCNT(rows) == 1
                and rows.base is None):
            # Nobody else can change these rows, so they need no copy. The last one is the padding.
            self.owner, n_rows = rows, n_rows - 1
        else:
            self.owner = np.concatenate([rows.ravel(), PADDING])
        self.ready = <const double*> address(self.owner)
        mf_row_sums(active_isa()).square(self.ready, width, n_rows, &self.squares[0])
        for i in range(n_rows):
            if not self.squares[i] <= most:
                self.rows(points)  # This names a feature that is not finite.
                raise ValueError(
                    f"K(x, x) is {self.squares[i]:g} at {points[i]}, but C_K^2 = sup K(x, x) was "
                    f"taken to be {self.c_k_squared:g}; state it as kernels.Features(phi, c_k=...)"
                )
        self.end = n_rows
        return 0

    cdef const double* row_at(self, Py_ssize_t place) noexcept nogil:
        return self.ready + place * self.spec.width

    cdef bint run_fused(self, const double* x, const double* y, const mf_steps* steps,
                        Py_ssize_t n, double* values) noexcept nogil:
        mf_row_sums(active_isa()).learn(&self.spec, self.row_at(self.next), y, steps, n, values)
        self.next += n
        return True

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        mf_row_sums(active_isa()).evaluate(&self.spec, self.row_at(self.first + i), values)

    cdef void add_step(self, const Addition* step) noexcept nogil:
        mf_row_sums(active_isa()).add(&self.spec, self.row_at(self.next), step.amounts)
        self.next += 1


cdef class FeatureTable:
    """Features on [low, high] as piecewise polynomials, laid out as row_sums.h describes."""

    cdef mf_feature_table spec
    cdef readonly object coefficients, degrees

    def __init__(self, coefficients, degrees, double low, double high):
        self.coefficients = aligned_zeros(coefficients.shape)
        self.coefficients[:], self.degrees = coefficients, np.array(degrees, np.int64)
        self.spec = mf_feature_table(
            <double*> address(self.coefficients), <int64_t*> address(self.degrees), len(degrees),
            len(coefficients), coefficients[0].size, low, len(coefficients) / (high - low),
        )

    def rows(self, const double[:, :] x):
        """A row of features for each point."""
        cdef double[:, ::1] rows = np.empty((x.shape[0], self.spec.n_strips * MF_STRIP))
        cdef Py_ssize_t i
        with nogil:
            for i in range(x.shape[0]):
                mf_row_sums(active_isa()).look_up(&self.spec, x[i, 0], &rows[i, 0])
        return rows.base


cdef inline int64_t gap_between_checks(int64_t n_steps) noexcept nogil:
    """A step is checked if its number is a multiple of this power of 2."""
    cdef int64_t gap = 1, until = FIRST_CHECKS
    while n_steps >= until and gap < LONGEST_GAP:
        gap, until = 4 * gap, 2 * until
    return gap


cdef inline int64_t next_check(int64_t n_steps) noexcept nogil:
    """The first step to be checked from this one on."""
    cdef int64_t gap = gap_between_checks(n_steps)
    return (n_steps + gap - 1) & -gap


cdef inline Py_ssize_t place_of_check(int64_t step) noexcept nogil:
    """The number of checks before this step's, modulo CHECKS_AT_ONCE."""
    cdef int64_t gap = gap_between_checks(step), count = 0, start = 0, stop = FIRST_CHECKS
    while gap_between_checks(start) < gap:
        count, start, stop = count + (stop - start) // gap_between_checks(start), stop, 2 * stop
    return (count + (step - start) // gap) % CHECKS_AT_ONCE


cdef class TableStore(RowStore):
    """Takes steps with the rows of a table. `check`, if given, gets some inputs before their steps.

    Which it gets depends only on the number of steps. It raises an error if the table is wrong.
    """

    cdef FeatureTable features
    cdef object check
    cdef double[::1] scratch
    cdef int64_t n_steps
    # Inputs that have passed.
    cdef double[::1] passed

    def __init__(self, FeatureTable features not None, scaling, row_cost, check):
        super().__init__(1, scaling, row_cost)
        self.takes_steps, self.features, self.check = True, features, check
        self.require_width(features.spec.n_strips * MF_STRIP)
        self.scratch = aligned_zeros(2 * self.spec.stride)
        self.passed = np.full(CHECKS_AT_ONCE, np.nan)

    cdef Py_ssize_t prepare(self, const double* x, Py_ssize_t n,
                            Py_ssize_t n_known) except -1 nogil:
        cdef int64_t step = next_check(self.n_steps)
        while self.check is not None and step < self.n_steps + n:
            if x[step - self.n_steps] != self.passed[place_of_check(step)]:
                with gil:
                    self.check_from(step, x, n_known)
            step = next_check(step + 1)
        return n

    cdef int check_from(self, int64_t step, const double* x, Py_ssize_t n_known) except -1:
        cdef double points[CHECKS_AT_ONCE]
        cdef Py_ssize_t places[CHECKS_AT_ONCE]
        cdef Py_ssize_t i, n = 0
        while n < CHECKS_AT_ONCE and step < self.n_steps + n_known:
            points[n], places[n] = x[step - self.n_steps], place_of_check(step)
            step, n = next_check(step + 1), n + 1
        self.check(copy_of(points, n, 1))
        for i in range(n):
            self.passed[places[i]] = points[i]
        return 0

    cdef bint run_fused(self, const double* x, const double* y, const mf_steps* steps,
                        Py_ssize_t n, double* values) noexcept nogil:
        mf_row_sums(active_isa()).learn_tabulated(&self.spec, &self.features.spec, x, y, steps, n,
                                                  values, &self.scratch[0])
        self.n_steps += n
        return True

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        mf_row_sums(active_isa()).look_up(&self.features.spec, x[0], &self.scratch[0])
        mf_row_sums(active_isa()).evaluate(&self.spec, &self.scratch[0], values)

    cdef void add_step(self, const Addition* step) noexcept nogil:
        mf_row_sums(active_isa()).add(&self.spec, &self.scratch[0], step.amounts)
        self.n_steps += 1

    cdef void add(self, const double* x, const double* amounts) noexcept nogil:
        mf_row_sums(active_isa()).look_up(&self.features.spec, x[0], &self.scratch[0])
        mf_row_sums(active_isa()).add(&self.spec, &self.scratch[0], amounts)

    def get_state(self):
        return super().get_state() | {"n_steps": self.n_steps}

    def set_state(self, state):
        super().set_state(state)
        self.n_steps = state["n_steps"]
