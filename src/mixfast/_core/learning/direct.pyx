"""The direct engine's store: the kernel expansion itself, for any kernel and dimension.

Terms lie in the tiles of src/simd/learning/kernel_sums.h, and are summed a panel of tiles at a
time. For a block of samples, the sums over the whole panels do not depend on each other, so threads
share the samples. The last panel and the block's own terms follow in order.

Regularisation shrinks old terms geometrically, so the expansion is truncated. Between
blocks, the terms of a repeated input are merged too. While nearly all inputs repeat, among few
centres, their Gram matrix is kept, and a step reads one row of it and changes one term.

References
----------
Kivinen, J., Smola, A. J. and Williamson, R. C. (2004). Online learning with kernels. IEEE
Transactions on Signal Processing 52(8).
"""

from libc.float cimport DBL_MIN
from libc.math cimport fabs
from libc.string cimport memmove, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.kernel cimport mf_sums
from mixfast._core.learning.repeats cimport merge_repeats, slots_for
from mixfast._core.learning.scaling cimport add_to_norm, mf_rescale
from mixfast._core.learning.store cimport Addition, TermStore, update_norm

import numpy as np

from mixfast._core.arrays import aligned_zeros, enlarged

# Nanoseconds of work that repay handing a task to another thread.
cdef double TASK = 2e5
# Steps that overshoot keep raising `error_bound`, which says nothing long before this.
cdef double MOST_ERROR_BOUND = 1e200
# tol is relative to the largest recent output, but to no more than this many times the least. Or
# else an outlier would pass every other term off as negligible.
cdef double MOST_SPREAD = 100
# A panel takes this much of the 32 kB first-level cache.
cdef Py_ssize_t PANEL_DOUBLES = 3072
# A merge costs a tenth of a block. After one that finds few repeats, so many blocks pass.
cdef Py_ssize_t FEW_REPEATS = BLOCK // 16, LONG_WAIT = 16
# The Gram matrix is first kept for at most so many centres, and given up at BLOCK more.
cdef Py_ssize_t CACHED = 1024
# The same for the new inputs in a block. Each costs as much as several steps without the matrix.
cdef Py_ssize_t FEW_NEW = BLOCK // 8, MANY_NEW = BLOCK // 4

MOST_CACHED, MOST_WAIT = CACHED, LONG_WAIT


cdef class DirectStore(TermStore):
    """A list of terms. `c_k` is sup sqrt(K(x, x)), and a kernel value takes `pair_cost` ns."""

    def __init__(self, kernel, scaling, double c_k, double tol, double pair_cost):
        super().__init__(kernel, scaling)
        self.rows = self.dim + self.n_functions
        self.layout = mf_layout(self.kernel.spec, self.n_functions,
                                MF_TILE * min(16, max(2, PANEL_DOUBLES // (MF_TILE * self.rows))))
        self.storage = aligned_zeros((0, self.rows, MF_TILE))
        self.c_k, self.tol, self.pair_cost = c_k, tol, pair_cost
        self.merge_wait = 1

    cdef double cost(self) noexcept nogil:
        return (self.n_terms + BLOCK) * self.pair_cost

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        if self.n_terms + n > self.capacity:
            with gil:
                self.grow(self.n_terms + n)
        return 0

    cdef int grow(self, Py_ssize_t n_terms) except -1:
        storage = enlarged(self.storage, len(self.storage), n_terms // MF_TILE + 1)
        cdef double[:, :, ::1] view = storage
        self.slots = np.empty(slots_for(len(storage) * MF_TILE), np.intp)
        self.storage, self.tiles, self.capacity = storage, &view[0, 0, 0], len(storage) * MF_TILE
        return 0

    cdef void clear(self) noexcept nogil:
        """Forget the terms, which another store has taken. The running norm still counts them."""
        if self.n_terms:
            memset(self.tiles, 0,
                   (self.n_terms + MF_TILE - 1 & -MF_TILE) * self.rows * sizeof(double))
        self.n_terms, self.is_cached = 0, False

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        memset(values, 0, n * self.n_functions * sizeof(double))
        mf_sums(active_isa()).add_sums(&self.layout, self.tiles, self.n_terms, x, n, values)
        return 0

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        cdef Py_ssize_t n_summed = self.n_terms - self.n_terms % self.layout.panel
        cdef Py_ssize_t n_tasks = min(n, <Py_ssize_t> (n * n_summed * self.pair_cost / TASK))
        self.block_x, self.block_values, self.n_summed = x, values, n_summed
        memset(values, 0, n * self.n_functions * sizeof(double))
        if self.is_cached:
            self.find_places(x, n)
        elif n_tasks > 1 and self.pool is not None:
            with gil:
                self.pool.each(self._sum_panels, self.pool.spans(n, n_tasks))
        else:
            mf_sums(active_isa()).add_sums(&self.layout, self.tiles, n_summed, x, n, values)
        return 0

    cdef int find_places(self, const double* x, Py_ssize_t n) except -1 nogil:
        """Bring the cache up to date, with the new inputs among x in the places they will take."""
        cdef Py_ssize_t i
        if self.cache is None:
            with gil:
                self.cache = GramCache(self.kernel)
        if self.cache.n > self.n_terms:
            self.cache.keep_first(self.n_terms)  # A failure left steps untaken.
        while self.cache.n < self.n_terms:
            self.cache.append(term_at(self, self.cache.n), MF_TILE)
        for i in range(n):
            self.places[i] = self.cache.place_of(x + i * self.dim)
        return 0

    def _sum_panels(self, span):
        cdef Py_ssize_t start = span.start, stop = span.stop
        with nogil:
            mf_sums(active_isa()).add_sums(
                &self.layout, self.tiles, self.n_summed, self.block_x + start * self.dim,
                stop - start, self.block_values + start * self.n_functions,
            )

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        if self.is_cached:
            add_row_sums(self, &self.cache.gram[self.places[i], 0], values)
        else:
            mf_sums(active_isa()).add_sums(&self.layout, term_at(self, self.n_summed),
                                           self.n_terms - self.n_summed, x, 1, values)

    cdef void add_step(self, const Addition* step) noexcept nogil:
        """Add the term, and update the error bounds and the usual size of the outputs."""
        cdef Py_ssize_t c, place = self.places[step.i] if self.is_cached else self.n_terms
        if self.is_cached:
            add_to_norm(self.norm, step.values, step.amounts, self.cache.gram[place, place])
        else:
            update_norm(self, step)
        # An outlier must not loosen tol for good, so it fades, at half the rate of its term.
        self.largest_value *= min(0.5 + 0.5 * step.amplification, 1.0)
        self.largest_value = max(self.largest_value, step.size)
        self.least_value *= 1.125 - 0.125 * min(step.amplification, 1.0)
        # A y near 0 says little of the outputs' size, unless f is near 0 too.
        cdef double size = max(step.size, fabs(self.scaling.scale * step.values[0]))
        if step.size != 0 and not 0 < self.least_value < size:
            self.least_value = size
        self.least_value = min(self.least_value, self.largest_value)
        self.error_bound = min(self.error_bound * step.amplification, MOST_ERROR_BOUND)
        if self.error_bound < DBL_MIN:
            self.error_bound = 0
        self.sum_error_bound += self.error_bound
        if place == self.n_terms:
            self.n_new += self.is_cached
            self.add(step.x, step.amounts)
            return
        for c in range(self.n_functions):
            term_at(self, place)[(self.dim + c) * MF_TILE] += step.amounts[c]

    cdef void add(self, const double* x, const double* amounts) noexcept nogil:
        cdef double* term = term_at(self, self.n_terms)
        cdef Py_ssize_t j
        for j in range(self.dim):
            term[j * MF_TILE] = x[j]
        for j in range(self.n_functions):
            term[(self.dim + j) * MF_TILE] = amounts[j]
        self.n_terms += 1

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        cdef Py_ssize_t tile
        TermStore.rescale(self, scale, weight)
        for tile in range((self.n_terms + MF_TILE - 1) // MF_TILE):
            mf_rescale(self.scaling.functions, self.tiles + (tile * self.rows + self.dim) * MF_TILE,
                       MF_TILE, scale, weight)

    cdef void end_block(self) noexcept nogil:
        if self.is_cached:
            self.is_cached = self.n_new <= MANY_NEW and self.n_terms <= CACHED + BLOCK
        else:
            if self.cache is not None:
                with gil:
                    self.cache = None
            self.merge_if_due()
        if not self.is_cached:
            self.truncate()
        self.n_new = 0

    cdef void merge_if_due(self) noexcept nogil:
        """Merge repeats into the newest term, so that old terms can still be truncated."""
        cdef Py_ssize_t n_before = self.n_terms
        if self.merge_wait > 1 or n_before == 0:
            self.merge_wait = max(self.merge_wait - 1, 1)
            return
        self.n_terms = merge_repeats(self.tiles, n_before, self.dim, self.rows, MF_TILE,
                                     &self.slots[0])
        self.merge_wait = LONG_WAIT if n_before - self.n_terms < FEW_REPEATS else 0
        self.is_cached = n_before - self.n_terms >= BLOCK - FEW_NEW and self.n_terms <= CACHED

    cdef void truncate(self) noexcept nogil:
        """Drop the oldest tiles, as long as all that was ever dropped stays well within tol."""
        cdef double usual = min(self.largest_value, MOST_SPREAD * self.least_value)
        cdef double weight, allowed = 0.1 * self.tol * usual / self.c_k
        cdef Py_ssize_t k, dropped = 0
        cdef const double* a
        if self.scaling.averages:
            return  # The mean keeps a share of every term.
        while dropped + MF_TILE <= self.n_terms:
            a = term_at(self, dropped) + self.dim * MF_TILE
            weight = 0
            for k in range(self.n_functions * MF_TILE):
                weight += fabs(a[k])
            weight *= fabs(self.scaling.scale) * self.c_k
            if self.error_bound + weight > allowed:
                break
            self.error_bound += weight
            dropped += MF_TILE
        if dropped:
            self.n_terms -= dropped
            k = (self.n_terms + MF_TILE - 1) // MF_TILE * MF_TILE
            memmove(self.tiles, term_at(self, dropped), k * self.rows * sizeof(double))
            memset(term_at(self, k), 0, dropped * self.rows * sizeof(double))

    cdef void restart_mean(self) noexcept nogil:
        TermStore.restart_mean(self)
        self.sum_error_bound = self.error_bound

    cdef Py_ssize_t terms_held(self) noexcept nogil:
        # Repeats keep the terms few, but must not keep a faster store from taking over.
        if self.is_cached:
            return self.n_terms + CACHED
        return self.n_terms * (4 if self.merge_wait == 0 else 1)

    def discarded(self):
        if self.scaling.averages:
            return self.sum_error_bound / self.scaling.n_iterates
        return self.error_bound

    def table(self):
        """One row for each term: its centre, then its coefficients."""
        tiles = self.storage[:(self.n_terms + MF_TILE - 1) // MF_TILE]
        return tiles.transpose(0, 2, 1).reshape(-1, self.rows)[:self.n_terms].copy()

    def terms(self):
        """The centres and coefficients of the function that predicts."""
        table = self.table()
        return (np.ascontiguousarray(table[:, :self.dim]),
                self.scaling.combine(table[:, self.dim:].T))

    def get_state(self):
        return super().get_state() | {
            "terms": self.table(),
            "largest_value": self.largest_value,
            "least_value": self.least_value,
            "lost": self.error_bound,
            "lost_from_sum": self.sum_error_bound,
            "merge_wait": self.merge_wait,
            "new_inputs": self.n_new if self.is_cached else None,
        }

    def set_state(self, state):
        cdef const double[:, ::1] table = state["terms"]
        cdef Py_ssize_t i
        if state["peaks"] is None:
            # Unknown peaks are estimated from the coefficients, which remember any outlier.
            sizes = np.square(self.c_k * state["terms"][:, self.dim:]).sum(axis=0)
            peaks = np.maximum(state["inner_products"][::2], sizes[[0, len(sizes) - 1]])
            state = state | {"peaks": peaks}
        super().set_state(state)
        self.largest_value, self.least_value = state["largest_value"], state["least_value"]
        self.error_bound = state["lost"]
        self.sum_error_bound = state["lost_from_sum"]
        self.merge_wait, self.n_new = state["merge_wait"], state["new_inputs"] or 0
        self.is_cached = state["new_inputs"] is not None
        self.grow(table.shape[0])
        for i in range(table.shape[0]):
            DirectStore.add(self, &table[i, 0], &table[i, self.dim])
