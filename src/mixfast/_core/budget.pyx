"""The direct engine's store with a cap on its terms.

Over the cap, one term is projected onto the span of its nearest centres and removed: the new term,
or the old one whose loss looks smallest if that is truly smaller. So the centres follow the inputs
when they drift. What a projection misses is known exactly, and is added to the bound `lost`.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs, ilogb, ldexp, sqrt
from libc.string cimport memset

from mixfast._core.direct cimport DirectStore, term_at
from mixfast._core.isa cimport active_isa
from mixfast._core.kernel cimport MF_TILE, mf_sum_ops, mf_sums

import numpy as np

from mixfast._core.arrays import aligned_zeros, enlarged

# Added to the neighbours' Gram matrix. It keeps coefficients moderate among nearly equal centres,
# and makes the computed residual an upper bound despite rounding.
cdef double RIDGE = 1e-13
# A further neighbour must remove this share of the squared residual.
cdef double WORTHWHILE = 1e-3

cdef struct Projection:
    Py_ssize_t term
    int size
    Py_ssize_t onto[MF_TILE]
    double shares[MF_TILE]
    double residual_squared


cdef class BudgetStore(DirectStore):
    cdef Py_ssize_t budget
    # A power of two that scales coefficients to about 1, so that their squares do not underflow.
    cdef double per_unit
    # For each term: K(centre, centre), and the squared residual when it was last projected.
    cdef double[::1] diagonals, novelties
    cdef double[::1] row, centre, neighbours

    def __init__(self, kernel, average, c_k, tol, pair_cost, Py_ssize_t budget):
        super().__init__(kernel, average, c_k, tol, pair_cost)
        self.budget = budget
        self.diagonals = self.novelties = self.row = np.zeros(0)
        self.centre = np.zeros(self.dim)
        self.neighbours = aligned_zeros(self.dim * MF_TILE)

    cdef double cost(self) noexcept nogil:
        return 3 * DirectStore.cost(self) + 2 * self.n_terms + MF_TILE * MF_TILE * self.pair_cost

    cdef int look_ahead(self, const double* x, Py_ssize_t n, double* sums) except -1 nogil:
        if self.n_terms + n <= self.budget:
            return DirectStore.look_ahead(self, x, n, sums)
        # A projection changes old coefficients, so no sum can be taken ahead of its step.
        self.settled = 0
        memset(sums, 0, 2 * n * sizeof(double))
        return 0

    cdef int grow(self, Py_ssize_t n_terms) except -1:
        size = max(n_terms + MF_TILE, 2 * self.capacity)
        self.diagonals = enlarged(np.asarray(self.diagonals), self.n_terms, size)
        self.novelties = enlarged(np.asarray(self.novelties), self.n_terms, size)
        self.row = enlarged(np.asarray(self.row), 0, size)
        return DirectStore.grow(self, n_terms)

    cdef void end_block(self) noexcept nogil:
        pass  # Forgotten terms are the first to be replaced.

    cdef void add(self, const double* x, double a, double b) noexcept nogil:
        cdef Projection new, old
        cdef Py_ssize_t newest = self.n_terms, weakest
        cdef double loss, size
        DirectStore.add(self, x, a, b)
        self.diagonals[newest] = self.kernel.diagonal(x)
        self.novelties[newest] = 0
        if self.n_terms <= self.budget:
            return
        size = max(self.largest_value / (self.c_k * self.c_k), fabs(self.scale * a), DBL_MIN)
        self.per_unit = ldexp(1, -ilogb(size))
        self.project(newest, &new)
        loss = self.loss(newest)
        weakest = self.weakest(newest)
        if self.loss(weakest) < loss:
            self.project(weakest, &old)
            if self.loss(weakest) < loss:
                if new.size:
                    self.novelties[new.onto[0]] = 0  # It has a new neighbour: look at it again.
                self.remove(&old)
                return
        self.remove(&new)

    cdef inline double share_of_sum(self, const double* a) noexcept nogil:
        return self.weight * a[0] + a[MF_TILE] if self.channels == 2 else 0

    cdef inline double loss(self, Py_ssize_t index) noexcept nogil:
        """The squared norm that removing a term would take from the iterate and from the mean."""
        cdef const double* a = term_at(self, index) + self.dim * MF_TILE
        cdef double in_iterate = self.scale * self.per_unit * a[0]
        cdef double in_mean = self.share_of_sum(a) * (self.per_unit / self.n_iterates)
        return (in_iterate * in_iterate + in_mean * in_mean) * self.novelties[index]

    cdef inline Py_ssize_t weakest(self, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t index, weakest = 0
        cdef double loss, least = INFINITY
        for index in range(n):
            loss = self.loss(index)
            if loss < least:
                weakest, least = index, loss
        return weakest

    cdef inline const double* centre_of(self, Py_ssize_t index) noexcept nogil:
        cdef const double* term = term_at(self, index)
        cdef Py_ssize_t j
        for j in range(self.dim):
            self.centre[j] = term[j * MF_TILE]
        return &self.centre[0]

    cdef int find_nearest(self, Py_ssize_t term, Py_ssize_t* nearest) noexcept nogil:
        """Up to a tile of the terms most aligned with `term`, given its kernel row."""
        cdef double closeness[MF_TILE]
        cdef double squared, threshold = 0
        cdef Py_ssize_t index
        cdef int k, found = 0
        for index in range(self.n_terms):
            squared = self.row[index] * self.row[index]
            if squared <= threshold * self.diagonals[index] or index == term:
                continue
            if self.diagonals[index] == 0:
                continue
            squared /= self.diagonals[index]
            found = min(found + 1, MF_TILE)
            k = found - 1
            while k > 0 and closeness[k - 1] < squared:
                closeness[k], nearest[k] = closeness[k - 1], nearest[k - 1]
                k -= 1
            closeness[k], nearest[k] = squared, index
            if found == MF_TILE:
                threshold = closeness[MF_TILE - 1]
        return found

    cdef void project(self, Py_ssize_t term, Projection* out) noexcept nogil:
        """Least squares by a Cholesky factor that takes the most useful neighbour next."""
        cdef const mf_sum_ops* ops = mf_sums(active_isa())
        cdef Py_ssize_t nearest[MF_TILE]
        cdef double columns[MF_TILE][MF_TILE]
        cdef double overlap[MF_TILE]
        cdef double spare[MF_TILE]
        cdef int pivots[MF_TILE]
        cdef double gain, best, root, along, residual = self.diagonals[term]
        cdef double* column
        cdef Py_ssize_t j
        cdef int k, m, found, pivot, size = 0

        ops.fill_row(&self.layout, self.tiles, self.n_terms, self.centre_of(term), &self.row[0])
        found = self.find_nearest(term, nearest)
        for k in range(found):
            overlap[k] = self.row[nearest[k]]
            spare[k] = (1 + RIDGE) * self.diagonals[nearest[k]]
            for j in range(self.dim):
                self.neighbours[j * MF_TILE + k] = term_at(self, nearest[k])[j * MF_TILE]

        while residual > 2 * RIDGE * self.diagonals[term]:
            pivot, best = -1, WORTHWHILE * residual
            for k in range(found):
                gain = overlap[k] * overlap[k]
                if spare[k] > 0 and gain > best * spare[k]:
                    pivot, best = k, gain / spare[k]
            if pivot < 0:
                break
            column = columns[size]
            ops.fill_row(&self.layout, &self.neighbours[0], found, self.centre_of(nearest[pivot]),
                         column)
            for m in range(size):
                along = columns[m][pivot]
                for k in range(found):
                    column[k] -= along * columns[m][k]
            root = sqrt(spare[pivot])
            along = overlap[pivot] / root
            for k in range(found):
                column[k] *= 1 / root
                overlap[k] -= along * column[k]
                spare[k] -= column[k] * column[k]
            column[pivot], spare[pivot] = root, -INFINITY
            residual -= along * along
            pivots[size], out.onto[size], out.shares[size] = pivot, nearest[pivot], along
            size += 1

        for m in range(size - 1, -1, -1):
            for k in range(m + 1, size):
                out.shares[m] -= columns[m][pivots[k]] * out.shares[k]
            out.shares[m] /= columns[m][pivots[m]]
        out.term, out.size = term, size
        out.residual_squared = max(residual, 0.0) + RIDGE * self.diagonals[term]
        self.novelties[term] = out.residual_squared

    cdef void remove(self, const Projection* projection) noexcept nogil:
        cdef Py_ssize_t j, last = self.n_terms - 1
        cdef double* term = term_at(self, projection.term)
        cdef double* moved = term_at(self, last)
        cdef const double* a = term + self.dim * MF_TILE
        cdef double residual = sqrt(projection.residual_squared)
        cdef int k
        self.lost += fabs(self.scale * a[0]) * residual
        self.lost_from_sum += fabs(self.share_of_sum(a)) * residual
        for k in range(projection.size):
            for j in range(self.dim, self.rows):
                term_at(self, projection.onto[k])[j * MF_TILE] += (
                    projection.shares[k] * term[j * MF_TILE]
                )
        for j in range(self.rows):
            term[j * MF_TILE] = moved[j * MF_TILE]
            moved[j * MF_TILE] = 0
        self.diagonals[projection.term] = self.diagonals[last]
        self.novelties[projection.term] = self.novelties[last]
        self.n_terms = last

    def running_norm(self):
        # Projections put the running inner products out of date.
        return None if self.n_terms == self.budget else super().running_norm()

    def get_state(self):
        return super().get_state() | {"novelties": np.array(self.novelties)[:self.n_terms]}

    def set_state(self, state):
        cdef Py_ssize_t index
        super().set_state(state)
        for index in range(self.n_terms):
            self.diagonals[index] = self.kernel.diagonal(self.centre_of(index))
        np.asarray(self.novelties)[:self.n_terms] = state["novelties"]
