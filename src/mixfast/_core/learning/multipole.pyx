"""A sum of kernels in a multipole tree that takes terms as they come, for up to three dimensions.

A cell is linked to other cells of its size. Across a smooth link, the kernel is a polynomial in
both points (interactions.pyx), so the moments of the source's terms add to a polynomial on the
target. Across a rough link, the terms wait in the source, and are summed directly at the target's
points. When many wait, they are flushed to the source's halves, which are linked to the target's
halves. So f(x) is, over the cells that contain x, each one's polynomial and direct sums.

A pair of cells is halved only along the axes in which it is rough. A kink along a whole line, as in
a product of kernels on each axis, then leads to narrow cells and not to many links.

A user's kernel may have features that no sample shows. So the tree holds one more function, a sum
of some of its terms with random signs, the witnesses. At each point that is compared with the true
sum, and K(x, x) is checked too.

References
----------
Fong, W. and Darve, E. (2009). The black-box fast multipole method. Journal of Computational
Physics 228(23).
"""

cimport cython
from libc.math cimport NAN, fabs, log1p, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.cells cimport (
    Cell,
    Link,
    clear_terms,
    half_of,
    halves,
    n_halves,
    release,
    reserve_degree,
    reserve_terms,
    resized,
    term_of,
)
from mixfast._core.learning.interactions cimport (
    MF_MOST_AXES,
    MF_MOST_BASIS,
    Box,
    Interaction,
    InteractionFitter,
    fill_section,
    mf_chebyshev_ops,
    mf_chebyshev_sums,
    mf_padded_basis_size,
    to_cell,
)
from mixfast._core.learning.kernel cimport MF_TILE, CompiledKernel, UserKernel, mf_layout, mf_sums
from mixfast._core.learning.near_sums cimport (
    MOST_GATHERED,
    MOST_POINTS,
    NearSums,
    __builtin_ctzll,
    __builtin_popcountll,
    add_gathered,
    close_sums,
    make_room,
    open_sums,
)
from mixfast._core.learning.scaling cimport (
    MF_ADD_RESCALED,
    MF_MOST_FUNCTIONS,
    bring_up_to_date,
    open_epoch,
)
from mixfast._core.learning.store cimport FunctionStore

import numpy as np

from mixfast._core.arrays import enlarged
from mixfast._core.learning.repeats import merged_repeats


cdef extern from * nogil:
    void __builtin_prefetch(const void*)


cdef enum:
    # The functions in the tree, with the sum of the witnesses.
    MOST_SUMS = MF_MOST_FUNCTIONS + 1
    # The fewest terms for which a cell is split, and the most bytes for each that this may take.
    LEAST_SPLIT = 96
    MOST_BYTES = 600
    # The witnesses for each axis, and each factor e in the number of terms.
    WITNESSES = 20
    MOST_WITNESSES = 2048
    # The values of a Python function that cost as much as calling it.
    CALL = 2000

# Nominal nanoseconds for a link, and for an entry of its matrix.
cdef double LINK_COST = 30, ENTRY_COST = 0.15


# The work on up to MOST_POINTS points. Each has a sum for each function in `far` and in `near`.
cdef struct Visit:
    const double* x
    double* far
    NearSums near
    # K(x, x) by the tree, or NaN where it is summed directly.
    double* diagonals
    double n_summed


@cython.final
cdef class MultipoleStore(FunctionStore):
    """Functions on the box from `low` to `high`, with the kernel to within `error`.

    The kernel changes alike over each axis's `lengths`, and a value takes `pair_cost` ns. A user's
    K(x, x) must be `diagonal`, unless that is NaN.
    """

    cdef CompiledKernel kernel
    cdef InteractionFitter fitter
    # Owns the matrices that links point to.
    cdef set interactions
    cdef Cell root
    cdef Cell* queue
    cdef mf_layout layout
    cdef int n_sums
    cdef Py_ssize_t rows
    cdef double error, pair_cost, diagonal
    cdef double lengths[MF_MOST_AXES]
    cdef double[:, ::1] rescalings
    cdef int64_t epoch, n_added
    cdef bint checks
    cdef double[:, ::1] witnesses
    cdef Py_ssize_t n_witnesses
    cdef double[::1] moments
    # The terms that were summed directly at a recent point. It changes no result.
    cdef double near_terms

    def __init__(self, CompiledKernel kernel not None, scaling, low, high, lengths, double error,
                 double pair_cost, double diagonal):
        super().__init__(kernel.spec.dim, scaling)
        self.kernel, self.fitter = kernel, InteractionFitter(kernel, error, pair_cost)
        self.error, self.pair_cost, self.diagonal = error, pair_cost, diagonal
        self.checks = isinstance(kernel, UserKernel)
        self.n_sums = self.n_functions + self.checks
        self.rows = self.dim + self.n_sums
        self.layout = mf_layout(kernel.spec, self.n_sums, 16 * MF_TILE)
        self.interactions, self.rescalings = set(), np.array([[1.0, 0.0]])
        self.witnesses = np.empty((self.checks * MOST_WITNESSES, self.dim))
        self.moments = np.empty(self.n_sums * MF_MOST_BASIS)
        for j in range(self.dim):
            self.root.box.centre[j] = (low[j] + high[j]) / 2
            self.root.box.half[j] = (high[j] - low[j]) / 2
            self.lengths[j] = lengths[j]
        self.link(&self.root, 1, [<size_t> &self.root])
        self.join(&self.root, 1)

    def __dealloc__(self):
        release(&self.root)

    cdef double cost(self) noexcept nogil:
        return 1000 * self.dim + (self.near_terms + self.n_witnesses) * self.pair_cost

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        if self.epoch + 2 > self.rescalings.shape[0]:
            with gil:
                self.rescalings = enlarged(np.asarray(self.rescalings), self.epoch + 1,
                                           self.epoch + 2)
        return 0

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        self.epoch = open_epoch(&self.rescalings[0, 0], self.epoch, scale, weight)

    # Values.

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.evaluate_counting(x, n, values)
        return 0

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.near_terms = self.evaluate_counting(x, n, values) / n
        return 0

    cdef double evaluate_counting(self, const double* x, Py_ssize_t n,
                                  double* values) except -1 nogil:
        """`evaluate`, which returns the number of kernel values that it needed."""
        cdef double far[MOST_POINTS * MOST_SUMS]
        cdef double near[MOST_POINTS * MOST_SUMS]
        cdef double diagonals[MOST_POINTS]
        cdef Py_ssize_t i, c, size
        cdef uint64_t inside
        cdef Visit work
        work.far, work.diagonals, work.n_summed = far, diagonals, 0
        work.near.sums, work.near.dim, work.near.n_functions = near, self.dim, self.n_sums
        if self.checks:
            work.near.most_unwanted = CALL if (<UserKernel> self.kernel).compiled is None else 0
            open_sums(&work.near)
        try:
            while n:
                size, inside, work.x, work.near.x = min(n, MOST_POINTS), 0, x, x
                memset(far, 0, size * self.n_sums * sizeof(double))
                memset(near, 0, size * self.n_sums * sizeof(double))
                for i in range(size):
                    inside |= <uint64_t> self.contains(x + i * self.dim) << i
                    diagonals[i] = self.diagonal
                if inside:
                    self.visit(&self.root, inside, &work)
                if self.checks:
                    add_gathered(&work.near, self.kernel)
                    inside &= self.checked(size, &work)
                for i in range(size):
                    for c in range(self.n_functions):
                        values[i * self.n_functions + c] = (
                            far[i * self.n_sums + c] + near[i * self.n_sums + c]
                            if inside >> i & 1 else NAN
                        )
                x, values, n = x + size * self.dim, values + size * self.n_functions, n - size
        finally:
            if self.checks:
                close_sums(&work.near)
        return work.n_summed

    cdef bint contains(self, const double* x) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.dim):
            # The slack is for the rounding of the box's centre.
            if not fabs(x[j] - self.root.box.centre[j]) <= self.root.box.half[j] * (1 + 1e-15):
                return False
        return True

    cdef int visit(self, const Cell* cell, uint64_t points, Visit* work) except -1 nogil:
        """Add what a cell and its descendants give at some points, which lie in it."""
        cdef uint64_t parts[1 << MF_MOST_AXES]
        cdef uint64_t rest
        cdef int i, k, axes
        for k in range(cell.n_near):
            __builtin_prefetch(cell.near[k])
        if cell.polynomials:
            self.add_polynomials(cell, points, work)
        for k in range(cell.n_near):
            if cell.near[k].n_terms:
                work.n_summed += cell.near[k].n_terms * __builtin_popcountll(points)
                if self.checks:
                    self.gather_terms(cell.near[k], points, &work.near)
                else:
                    self.sum_terms(cell.near[k], points, work)
        for axes in range(1, 1 << self.dim):
            if cell.children[axes]:
                rest = points
                memset(parts, 0, sizeof(parts))
                while rest:
                    i, rest = __builtin_ctzll(rest), rest & rest - 1
                    parts[half_of(cell, axes, work.x + i * self.dim, 1)] |= <uint64_t> 1 << i
                for k in range(n_halves(axes)):
                    if parts[k]:
                        self.visit(cell.children[axes] + k, parts[k], work)
        return 0

    cdef void add_polynomials(self, const Cell* cell, uint64_t points, Visit* work) noexcept nogil:
        cdef const mf_chebyshev_ops* ops = mf_chebyshev_sums(active_isa())
        cdef double u[MF_MOST_AXES]
        cdef double parts[MOST_SUMS]
        cdef double section[MF_MOST_BASIS]
        cdef int i, dim = <int> self.dim
        while points:
            i, points = __builtin_ctzll(points), points & points - 1
            to_cell(&cell.box, dim, work.x + i * dim, 1, u)
            memset(parts, 0, sizeof(parts))
            ops.evaluate(dim, cell.degree, u, cell.polynomials, self.n_sums, parts)
            self.add_of_epoch(work.far + i * self.n_sums, parts, cell.polynomials_epoch)
            if self.checks and cell.within:
                fill_section(cell.within, dim, u, section)
                work.diagonals[i] = 0
                ops.evaluate(dim, cell.within.target_degree, u, section, 1, work.diagonals + i)

    cdef void sum_terms(self, const Cell* source, uint64_t points, Visit* work) noexcept nogil:
        cdef double parts[MOST_SUMS]
        cdef int i
        while points:
            i, points = __builtin_ctzll(points), points & points - 1
            memset(parts, 0, sizeof(parts))
            mf_sums(active_isa()).add_sums(&self.layout, source.tiles, source.n_terms,
                                           work.x + i * self.dim, 1, parts)
            self.add_of_epoch(work.near.sums + i * self.n_sums, parts, source.terms_epoch)

    cdef int gather_terms(self, const Cell* source, uint64_t points,
                          NearSums* near) except -1 nogil:
        cdef double parts[MOST_SUMS]
        cdef const double* term
        cdef Py_ssize_t i, j, place = 0
        for i in range(source.n_terms):
            if i % MOST_GATHERED == 0:
                place = make_room(near, self.kernel, points, min(MOST_GATHERED, source.n_terms - i))
            term = term_of(source, self.rows, i)
            for j in range(self.dim):
                near.centres[place * self.dim + j] = term[j * MF_TILE]
            for j in range(self.n_sums):
                parts[j] = term[(self.dim + j) * MF_TILE]
                near.coefficients[place * self.n_sums + j] = 0
            self.add_of_epoch(near.coefficients + place * self.n_sums, parts, source.terms_epoch)
            place += 1
        return 0

    cdef inline void add_of_epoch(self, double* totals, const double* parts,
                                  int64_t epoch) noexcept nogil:
        MF_ADD_RESCALED(self.scaling.functions, totals, parts, &self.rescalings[epoch, 0])
        if self.checks:
            totals[self.n_functions] += parts[self.n_functions]

    cdef uint64_t checked(self, Py_ssize_t n, Visit* work) except? 0 nogil:
        """The points at which the tree agrees with the kernel, on the witnesses and on K(x, x)."""
        cdef Py_ssize_t i, k, m = self.n_witnesses + n
        cdef double* others = work.near.centres
        cdef double gap, allowed = 2 * sqrt(1 + self.n_witnesses) * self.error
        cdef const double* row
        cdef uint64_t passed = 0
        memcpy(others, &self.witnesses[0, 0], self.n_witnesses * self.dim * sizeof(double))
        memcpy(others + self.n_witnesses * self.dim, work.x, n * self.dim * sizeof(double))
        self.kernel.fill(work.x, n, others, m, work.near.gram)
        for i in range(n):
            row, k = work.near.gram + i * m, i * self.n_sums + self.n_functions
            gap = work.far[k] + work.near.sums[k]
            for k in range(self.n_witnesses):
                gap -= sign_of(k) * row[k]
            if not (fabs(gap) > allowed
                    or fabs(row[self.n_witnesses + i] - work.diagonals[i]) > 4 * self.error):
                passed |= <uint64_t> 1 << i
        return passed

    # Adding terms.

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        """Add terms at the root. `start_block` takes them further."""
        cdef Cell new
        cdef double* term
        cdef Py_ssize_t i, j
        memset(&new, 0, sizeof(new))
        reserve_terms(&self.root, self.rows, n)
        reserve_terms(&new, self.rows, n)
        for i in range(n):
            term = term_of(&new, self.rows, i)
            for j in range(self.dim):
                term[j * MF_TILE] = x[i * self.dim + j]
            for j in range(n_rows):
                term[(self.dim + j) * MF_TILE] = coefficients[j * n + i]
            self.n_added += 1
            if self.checks and self.n_witnesses < min(
                MOST_WITNESSES, WITNESSES * self.dim * log1p(self.n_added / 64.0)
            ):
                term[(self.rows - 1) * MF_TILE] = sign_of(self.n_witnesses)
                memcpy(&self.witnesses[self.n_witnesses, 0], x + i * self.dim, 8 * self.dim)
                self.n_witnesses += 1
        new.n_terms = n
        self.deliver(&new, 0, 0, &self.root)
        free(new.tiles)
        return 0

    cdef int start_block(self) except -1 nogil:
        """Flush each cell that has too many terms. After a failure, it goes on where it was."""
        cdef Cell* cell
        while self.queue:
            cell = self.queue
            self.update_terms(cell)
            if not cell.splits:
                with gil:
                    self.split(cell)
            if cell.splits:
                self.reserve_halves(cell)
            self.queue, cell.is_queued = cell.next_in_queue, False
            if cell.splits:
                self.flush(cell)
        return 0

    cdef int reserve_halves(self, Cell* cell) except -1 nogil:
        cdef Py_ssize_t counts[1 << MF_MOST_AXES]
        cdef Py_ssize_t i
        cdef int k, axes
        for axes in range(1, 1 << self.dim):
            if cell.splits >> axes & 1:
                memset(counts, 0, sizeof(counts))
                for i in range(cell.n_terms):
                    counts[half_of(cell, axes, term_of(cell, self.rows, i), MF_TILE)] += 1
                for k in range(n_halves(axes)):
                    if cell.children[axes][k].n_links > cell.children[axes][k].n_smooth:
                        reserve_terms(cell.children[axes] + k, self.rows, counts[k])
        return 0

    cdef void flush(self, Cell* cell) noexcept nogil:
        cdef int k, axes
        for axes in range(1, 1 << self.dim):
            for k in range(n_halves(axes) if cell.splits >> axes & 1 else 0):
                self.deliver(cell, axes, k, cell.children[axes] + k)
        clear_terms(cell, self.rows)

    cdef void deliver(self, const Cell* source, int axes, int number, Cell* cell) noexcept nogil:
        """Give `cell`, which is that half of the source, its share of the source's terms."""
        cdef const mf_chebyshev_ops* ops = mf_chebyshev_sums(active_isa())
        cdef int c, k, dim = <int> self.dim, n_sums = 0
        cdef Py_ssize_t i, j, size = mf_padded_basis_size(dim, cell.moments_degree)
        cdef double u[MF_MOST_AXES]
        cdef double amounts[MOST_SUMS]
        cdef const double* term
        cdef double* copy
        cdef Cell* target
        memset(&self.moments[0], 0, self.n_sums * size * sizeof(double))
        self.update_terms(cell)
        for i in range(source.n_terms):
            term = term_of(source, self.rows, i)
            if half_of(source, axes, term, MF_TILE) != number:
                continue
            if cell.n_links > cell.n_smooth:
                copy = term_of(cell, self.rows, cell.n_terms)
                for j in range(self.rows):
                    copy[j * MF_TILE] = term[j * MF_TILE]
                cell.n_terms += 1
            if cell.n_smooth:
                for c in range(self.n_sums):
                    amounts[c] = term[(dim + c) * MF_TILE]
                    n_sums = max(n_sums, c + 1) if amounts[c] else n_sums
                to_cell(&cell.box, dim, term, MF_TILE, u)
                ops.add_moments(dim, cell.moments_degree, u, amounts, self.n_sums, &self.moments[0])
        for k in range(cell.n_smooth if n_sums else 0):
            target = cell.links[k].target
            j = mf_padded_basis_size(dim, target.degree)
            bring_up_to_date(&self.rescalings[0, 0], self.epoch, self.scaling.functions,
                             target.polynomials, j, &target.polynomials_epoch)
            for c in range(n_sums):
                ops.translate(cell.links[k].matrix, &self.moments[c * size],
                              target.polynomials + c * j)
        if cell.n_terms >= cell.flush_at and not cell.is_queued:
            cell.is_queued, cell.next_in_queue, self.queue = True, self.queue, cell

    cdef void update_terms(self, Cell* cell) noexcept nogil:
        cdef Py_ssize_t tile
        cdef int64_t epoch
        for tile in range((cell.n_terms + MF_TILE - 1) // MF_TILE):
            epoch = cell.terms_epoch
            bring_up_to_date(&self.rescalings[0, 0], self.epoch, self.scaling.functions,
                             cell.tiles + (tile * self.rows + self.dim) * MF_TILE, MF_TILE, &epoch)
        cell.terms_epoch = self.epoch

    # Growing the tree.

    cdef int split(self, Cell* cell) except -1:
        """Link a cell's halves, unless it has too few distinct terms for what that would cost."""
        cdef Py_ssize_t k, n_rough = cell.n_links - cell.n_smooth
        cdef int axes, splits = 0
        cdef double cost = 0
        cdef Cell* half
        self.merge_repeats(cell)
        if cell.n_terms < cell.flush_at * 3 // 4:
            return 0
        for k in range(self.dim):
            if cell.box.half[k] < 4e-16 * max(fabs(cell.box.centre[k]), self.root.box.half[k] / 1e9):
                cell.flush_at = 2 * cell.n_terms
                return 0
        for axes in range(1, 1 << self.dim):
            targets = []
            for k in range(cell.n_smooth, cell.n_links):
                if cell.links[k].rough_axes == axes:
                    half = halves(cell.links[k].target, axes)
                    targets += [<size_t> (half + j) for j in range(n_halves(axes))]
            if targets:
                cost += self.link(halves(cell, axes), n_halves(axes), targets)
                splits |= 1 << axes
        for axes in range(1, 1 << self.dim):
            if splits >> axes & 1:
                self.join(cell.children[axes], n_halves(axes))
        # Flushing more often would cost more than the direct sums that it saves.
        cell.splits, cell.flush_at = splits, <Py_ssize_t> sqrt(2 * cost / n_rough / self.pair_cost)
        for axes in range(1, 1 << self.dim):
            for k in range(n_halves(axes) if splits >> axes & 1 else 0):
                half = cell.children[axes] + k
                half.flush_at = max(half.flush_at, 3 * cell.flush_at // 2)
        return 0

    cdef double link(self, Cell* sources, int n, list targets) except -1:
        """Link each of n cells to each target. Returns the nominal nanoseconds of using them all."""
        cdef Py_ssize_t s, t, m = len(targets)
        cdef Box* boxes = <Box*> resized(NULL, (n + m) * sizeof(Box))
        cdef Interaction found
        cdef Cell* source
        cdef Cell* target
        cdef double cost = 0, n_rough
        for s in range(n + m):
            boxes[s] = sources[s].box if s < n else (<Cell*> <size_t> targets[s - n]).box
        try:
            interactions = self.fitter.between(boxes, n, boxes + n, m, self.pool)
        finally:
            free(boxes)
        for s in range(n):
            source = sources + s
            source.links = <Link*> resized(source.links, m * sizeof(Link))
            source.n_links = source.n_smooth = 0
            for t in range(m):
                found, target = interactions[s * m + t], <Cell*> <size_t> targets[t]
                if found.rough_axes:
                    target.near = <Cell**> resized(target.near, (target.n_near + n) * sizeof(Cell*))
                    source.links[source.n_links] = Link(
                        target, NULL, self.longest(&source.box, found.rough_axes)
                    )
                elif found.n_entries:
                    self.interactions.add(found)
                    reserve_degree(target, self.dim, self.n_sums, found.matrix.target_degree)
                    source.moments_degree = max(source.moments_degree, found.matrix.source_degree)
                    source.links[source.n_links] = source.links[source.n_smooth]
                    source.links[source.n_smooth] = Link(target, &found.matrix, 0)
                    source.n_smooth += 1
                    cost += self.n_functions * (LINK_COST + ENTRY_COST * found.n_entries)
                    if target == source:
                        source.within = &found.matrix
                else:
                    continue
                source.n_links += 1
            # Its own split will be like this one, and must be repaid by its terms.
            n_rough = max(1, source.n_links - source.n_smooth)
            source.flush_at = <Py_ssize_t> max(
                LEAST_SPLIT, sqrt(2 * self.fitter.own_cost * n / m / self.pair_cost),
                (self.fitter.own_bytes * n / m + n * n * sizeof(Link)) * n_rough / MOST_BYTES,
            )
        return cost

    cdef int longest(self, const Box* box, int axes) noexcept:
        """Those of the axes that are about the longest. Halving the others would add links."""
        cdef double most = 0
        cdef int j
        for j in range(self.dim):
            most = max(most, (axes >> j & 1) * box.half[j] / self.lengths[j])
        for j in range(self.dim):
            axes &= ~((1.5 * box.half[j] / self.lengths[j] < most) << j)
        return axes

    cdef void join(self, Cell* sources, int n) noexcept:
        """Let the targets of these cells' rough links sum their terms."""
        cdef Cell* target
        cdef int s, k
        for s in range(n):
            for k in range(sources[s].n_smooth, sources[s].n_links):
                target = sources[s].links[k].target
                target.near[target.n_near] = sources + s
                target.n_near += 1

    cdef int merge_repeats(self, Cell* cell) except -1:
        cdef double[:, ::1] table = np.empty((cell.n_terms, self.rows))
        cdef Py_ssize_t i, j
        for i in range(cell.n_terms):
            for j in range(self.rows):
                table[i, j] = term_of(cell, self.rows, i)[j * MF_TILE]
        cdef const double[:, ::1] merged = merged_repeats(table.base, self.dim)
        for i in range(cell.n_terms):
            for j in range(self.rows):
                term_of(cell, self.rows, i)[j * MF_TILE] = merged[i, j] if i < len(merged) else 0
        cell.n_terms = len(merged)
        return 0


cdef inline double sign_of(Py_ssize_t witness) noexcept nogil:
    return 1 - 2 * <double> (<uint64_t> witness * witness * 0x9E3779B97F4A7C15ULL >> 63)
