"""The direct engine's store with a cap on its terms: budget maintenance by projection.

Over the cap, one term is projected onto the span of its nearest centres and removed: the new term,
or the old one that looks cheapest to remove if it truly is cheaper. So the centres follow the
inputs when they drift. What a projection misses is known exactly, and is added to `error_bound`.

References
----------
Wang, Z., Crammer, K. and Vucetic, S. (2012). Breaking the curse of kernelization: budgeted
stochastic gradient descent for large-scale SVM training. Journal of Machine Learning Research 13.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, ilogb, ldexp, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.custom cimport evaluate_by_calls, require_moderate_terms
from mixfast._core.learning.direct cimport DirectStore, add_row_sums, term_at
from mixfast._core.learning.kernel cimport MF_TILE, UserKernel, mf_layout, mf_sums
from mixfast._core.learning.samples cimport largest_size
from mixfast._core.learning.scaling cimport MF_MOST_FUNCTIONS, MF_MOST_VALUES, MF_SUM
from mixfast._core.learning.store cimport BLOCK, points_at_once

import numpy as np

from mixfast._core.arrays import aligned_zeros, enlarged
from mixfast._core.learning.repeats import enlarged_gram


cdef extern from "learning/projection.h" nogil:
    ctypedef struct mf_centres:
        const mf_layout* layout
        const double* tiles
        Py_ssize_t n
        const double* diagonals
        const double* per_diagonal
        const double* gram
        Py_ssize_t stride
        int32_t* ranks
        double* neighbours

    ctypedef struct Projection "mf_projection":
        Py_ssize_t term
        int size
        Py_ssize_t onto[MF_TILE]
        double shares[MF_TILE]
        double residual_squared

    ctypedef struct mf_projection_ops:
        void project(const mf_centres*, Py_ssize_t term, const double* row,
                     Projection*) noexcept nogil

    const mf_projection_ops* mf_projections(int isa)


# Up to this budget the centres' Gram matrix is kept. It then fits the cache, and changes no bit.
cdef Py_ssize_t MOST_FOR_GRAM = 400


cdef class BudgetStore(DirectStore):
    """A `DirectStore` of at most `budget` terms."""

    cdef Py_ssize_t budget
    # A power of two that scales coefficients to about 1, so that their squares do not underflow.
    cdef double per_unit
    # For each term: K(centre, centre), its inverse, and the squared residual when last projected.
    cdef double[::1] diagonals, per_diagonal, residuals
    cdef double[::1] row, centre, neighbours
    cdef int32_t[::1] ranks
    # Empty until the budget is near, and filled when it is first passed. Its diagonal is not used.
    cdef double[:, ::1] gram
    cdef bint has_gram
    # Whether `evaluate_step` has left the newest point's row of the Gram matrix.
    cdef bint has_row

    def __init__(self, kernel, scaling, c_k, tol, pair_cost, Py_ssize_t budget):
        super().__init__(kernel, scaling, c_k, tol, pair_cost)
        self.budget = budget
        self.diagonals = self.per_diagonal = self.residuals = self.row = np.zeros(0)
        self.gram = np.zeros((0, 0))
        self.centre = np.zeros(self.dim)
        self.neighbours = aligned_zeros(self.dim * (MF_TILE + 1))

    cdef double cost(self) noexcept nogil:
        return 3 * DirectStore.cost(self) + 2 * self.n_terms + MF_TILE * MF_TILE * self.pair_cost

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        if self.n_terms + n <= self.budget:
            return DirectStore.begin_steps(self, x, n, values)
        # A projection changes old coefficients, so no value can be taken ahead of its step.
        self.n_summed = 0
        memset(values, 0, n * self.n_functions * sizeof(double))
        return 0

    cdef int grow(self, Py_ssize_t n_terms) except -1:
        size = max(n_terms + MF_TILE, 2 * self.capacity)
        self.diagonals = enlarged(np.asarray(self.diagonals), self.n_terms, size)
        self.residuals = enlarged(np.asarray(self.residuals), self.n_terms, size)
        self.per_diagonal = enlarged(np.asarray(self.per_diagonal), self.n_terms, size)
        self.row, self.ranks = np.zeros(size), np.zeros(size, np.int32)
        if self.gram.shape[0] == 0 and self.budget <= min(size, MOST_FOR_GRAM):
            self.gram = enlarged_gram(self.gram, 0, self.budget + 1)
        return DirectStore.grow(self, n_terms)

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        """At the budget, one row of the kernel serves for the values and for the projection."""
        cdef double* row
        if self.n_terms < self.budget:
            DirectStore.evaluate_step(self, i, x, values)
            return
        row = self.row_of(self.n_terms)
        mf_sums(active_isa()).fill_row(&self.layout, self.tiles, self.n_terms, x, row)
        self.has_row = True
        add_row_sums(self, row, values)

    @cython.final
    cdef inline double* row_of(self, Py_ssize_t term) noexcept nogil:
        return &self.gram[term, 0] if self.gram.shape[0] else &self.row[0]

    cdef void end_block(self) noexcept nogil:
        pass  # Forgotten terms are the first to be replaced.

    cdef void add(self, const double* x, const double* amounts) noexcept nogil:
        cdef Projection new, old
        cdef Py_ssize_t newest = self.n_terms, cheapest
        cdef double cost, size
        DirectStore.add(self, x, amounts)
        self.set_diagonal(newest, self.kernel.diagonal(x))
        self.residuals[newest] = 0
        if self.n_terms <= self.budget:
            return
        size = fabs(self.scaling.scale) * largest_size(amounts, self.scaling.functions.n_outputs)
        size = max(self.largest_value / (self.c_k * self.c_k), size, DBL_MIN)
        self.per_unit = ldexp(1, -ilogb(size))
        self.project(newest, &new)
        cost = self.removal_cost(newest)
        cheapest = self.cheapest(newest)
        if self.removal_cost(cheapest) < cost:
            self.project(cheapest, &old)
            if old.residual_squared == 0:
                self.residuals[cheapest] = 0
            if self.removal_cost(cheapest) < cost and new.residual_squared > 0:
                if new.size:
                    self.residuals[new.onto[0]] = 0  # It has a new neighbour: project it again.
                self.remove(&old)
                return
        self.remove(&new)

    @cython.final
    cdef inline void set_diagonal(self, Py_ssize_t index, double diagonal) noexcept nogil:
        self.diagonals[index] = diagonal
        self.per_diagonal[index] = 1 / diagonal if diagonal >= DBL_MIN else 0

    @cython.final
    cdef inline (double, double) squares_of(self, Py_ssize_t index) noexcept nogil:
        """A term's squared coefficients, in units: in the iterate and in the sum of iterates."""
        cdef const double* a = term_at(self, index) + self.dim * MF_TILE
        cdef Py_ssize_t c, n_outputs = self.scaling.functions.n_outputs
        cdef double share, in_iterate = 0, in_sum = 0
        for c in range(n_outputs):
            share = self.scaling.scale * self.per_unit * a[c * MF_TILE]
            in_iterate += share * share
            if self.scaling.averages:
                share = self.per_unit * MF_SUM(self.scaling.weight, a[c * MF_TILE],
                                               a[(n_outputs + c) * MF_TILE])
                in_sum += share * share
        return in_iterate, in_sum

    @cython.final
    cdef inline double removal_cost(self, Py_ssize_t index) noexcept nogil:
        """The squared norm that removing a term would take from the iterate and from the mean."""
        cdef double per_iterate = 1.0 / self.scaling.n_iterates
        in_iterate, in_sum = self.squares_of(index)
        return (in_iterate + in_sum * (per_iterate * per_iterate)) * self.residuals[index]

    @cython.final
    cdef inline Py_ssize_t cheapest(self, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t index, cheapest = 0
        cdef double cost, least = INFINITY
        for index in range(n):
            cost = self.removal_cost(index)
            if cost < least:
                cheapest, least = index, cost
        return cheapest

    @cython.final
    cdef inline const double* centre_of(self, Py_ssize_t index) noexcept nogil:
        cdef const double* term = term_at(self, index)
        cdef Py_ssize_t j
        for j in range(self.dim):
            self.centre[j] = term[j * MF_TILE]
        return &self.centre[0]

    @cython.final
    cdef inline void fill_row(self, Py_ssize_t term) noexcept nogil:
        mf_sums(active_isa()).fill_row(&self.layout, self.tiles, self.n_terms, self.centre_of(term),
                                       self.row_of(term))

    @cython.final
    cdef void copy_to_column(self, Py_ssize_t term) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(self.n_terms):
            self.gram[index, term] = self.gram[term, index]

    @cython.final
    cdef void project(self, Py_ssize_t term, Projection* out) noexcept nogil:
        """Project a term onto its nearest centres. In each step, the newest term comes first."""
        cdef Py_ssize_t index, newest = self.n_terms - 1
        cdef mf_centres centres = mf_centres(
            &self.layout, self.tiles, self.n_terms, &self.diagonals[0], &self.per_diagonal[0], NULL,
            self.gram.shape[1], &self.ranks[0], &self.neighbours[0],
        )
        if self.gram.shape[0] and not self.has_gram:
            for index in range(newest):
                self.fill_row(index)
            self.has_gram = True
        if self.has_gram:
            centres.gram = &self.gram[0, 0]
        if self.has_gram and term != newest:
            self.copy_to_column(newest)
        elif not self.has_row:
            self.fill_row(term)
        self.has_row = False
        mf_projections(active_isa()).project(&centres, term, self.row_of(term), out)
        self.residuals[term] = out.residual_squared
        if out.size == 1 and self.coincide(term, out.onto[0]):
            # The allowance for rounding would make each repeat of an outlier look worth a place.
            out.shares[0], out.residual_squared = 1, 0

    @cython.final
    cdef inline bint coincide(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.dim):
            if term_at(self, first)[j * MF_TILE] != term_at(self, second)[j * MF_TILE]:
                return False
        return True

    cdef void remove(self, const Projection* projection) noexcept nogil:
        """Share a projected term among its neighbours, and move the last term to its place."""
        cdef Py_ssize_t j, last = self.n_terms - 1
        cdef double* term = term_at(self, projection.term)
        cdef double* moved = term_at(self, last)
        cdef double residual = sqrt(projection.residual_squared) / self.per_unit
        cdef int k
        in_iterate, in_sum = self.squares_of(projection.term)
        self.error_bound += sqrt(in_iterate) * residual
        self.sum_error_bound += sqrt(in_sum) * residual
        for k in range(projection.size):
            for j in range(self.dim, self.rows):
                term_at(self, projection.onto[k])[j * MF_TILE] += (
                    projection.shares[k] * term[j * MF_TILE]
                )
        for j in range(self.rows):
            term[j * MF_TILE] = moved[j * MF_TILE]
            moved[j * MF_TILE] = 0
        if self.has_gram and projection.term != last:
            memcpy(&self.gram[projection.term, 0], &self.gram[last, 0], last * sizeof(double))
        self.set_diagonal(projection.term, self.diagonals[last])
        self.residuals[projection.term] = self.residuals[last]
        self.n_terms = last
        if self.has_gram and projection.term != last:
            self.copy_to_column(projection.term)

    def running_norm(self):
        # Projections put the running inner products out of date.
        return None if self.n_terms == self.budget else super().running_norm()

    def get_state(self):
        return super().get_state() | {"novelties": np.array(self.residuals)[:self.n_terms]}

    def set_state(self, state):
        cdef Py_ssize_t index
        super().set_state(state)
        for index in range(self.n_terms):
            self.set_diagonal(index, self.kernel.diagonal(self.centre_of(index)))
        np.asarray(self.residuals)[:self.n_terms] = state["novelties"]


@cython.final
cdef class CustomBudgetStore(BudgetStore):
    """A `BudgetStore` for a `UserKernel`, which is called once for a block, before any change.

    No step may call it, so the centres' Gram matrix is always kept. It is saved too, since a
    function may round otherwise when it is called with other shapes.
    """

    # The centres as the block began, and then its points.
    cdef double[:, ::1] points
    # A row for each point of the block, with its kernel at each of `points`.
    cdef double[::1] block_gram
    cdef Py_ssize_t n_old, n_points
    # For each term, its place in `points`.
    cdef Py_ssize_t[::1] columns

    def __init__(self, UserKernel kernel not None, scaling, c_k, tol, pair_cost, budget):
        super().__init__(kernel, scaling, c_k, tol, pair_cost, budget)
        self.has_gram = True

    cdef int grow(self, Py_ssize_t n_terms) except -1:
        size = min(max(n_terms, 2 * self.capacity) + MF_TILE, self.budget + 1)
        if size > self.gram.shape[0]:
            self.columns = np.empty(size, np.intp)
            self.points = np.empty((size + BLOCK, self.dim))
            self.block_gram = np.empty(BLOCK * (size + BLOCK))
            self.gram = enlarged_gram(self.gram, self.n_terms, size)
        return BudgetStore.grow(self, n_terms)

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        return evaluate_by_calls(self, x, n, values)

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        cdef Py_ssize_t index
        require_moderate_terms(self)
        self.n_old, self.n_points = self.n_terms, self.n_terms + n
        for index in range(self.n_terms):
            self.columns[index] = index
            memcpy(&self.points[index, 0], self.centre_of(index), self.dim * sizeof(double))
        memcpy(&self.points[self.n_old, 0], x, n * self.dim * sizeof(double))
        memset(values, 0, n * self.n_functions * sizeof(double))
        return self.kernel.fill(x, n, &self.points[0, 0], self.n_points, &self.block_gram[0])

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        cdef const double* known = &self.block_gram[i * self.n_points]
        cdef double* row = self.row_of(self.n_terms)
        cdef Py_ssize_t index
        self.columns[self.n_terms] = self.n_old + i
        for index in range(self.n_terms + 1):
            row[index] = known[self.columns[index]]
        (<UserKernel> self.kernel).known_diagonal, self.has_row = row[self.n_terms], True
        if self.n_terms < self.budget:
            self.copy_to_column(self.n_terms)
        add_row_sums(self, row, values)

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        cdef double values[MF_MOST_VALUES]
        cdef double amounts[MF_MOST_FUNCTIONS]
        cdef Py_ssize_t i, c, most = points_at_once(self)
        for i in range(n):
            if i % most == 0:
                self.reserve(min(most, n - i))
                self.begin_steps(x + i * self.dim, min(most, n - i), values)
            for c in range(self.n_functions):
                amounts[c] = coefficients[c * n + i] if c < n_rows else 0
            self.evaluate_step(i % most, x + i * self.dim, values)
            self.add(x + i * self.dim, amounts)
        return 0

    cdef void remove(self, const Projection* projection) noexcept nogil:
        self.columns[projection.term] = self.columns[self.n_terms - 1]
        BudgetStore.remove(self, projection)

    def get_state(self):
        gram = np.asarray(self.gram)[:self.n_terms, :self.n_terms].copy()
        np.fill_diagonal(gram, self.diagonals[:self.n_terms])
        return super().get_state() | {"gram": gram}

    def set_state(self, state):
        cdef Py_ssize_t index
        super().set_state(state)
        np.asarray(self.gram)[:self.n_terms, :self.n_terms] = state["gram"]
        for index in range(self.n_terms):
            self.set_diagonal(index, self.gram[index, index])
