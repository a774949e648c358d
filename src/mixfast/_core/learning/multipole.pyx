"""Functions in a multipole tree (cell_tree.pyx), as an index of the adaptive engine.

Values are found for up to 64 points at a time, a level of the tree after another, so that the
memory can be fetched ahead. No point's bits depend on the others.

A user's kernel may have features that no sample shows, so each point is checked twice. K(x, x) must
be as smooth as elsewhere. And the tree holds one more function, the sum of some of its terms (the
witnesses) with random signs, which is compared with the true sum.
"""

cimport cython
from libc.math cimport NAN, fabs, fmax
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from mixfast._core.dense cimport mf_dense
from mixfast._core.isa cimport active_isa
from mixfast._core.learning.cell_tree cimport MOST_PARTS, Cell, CellTree, n_parts, part_of, term_of
from mixfast._core.learning.interactions cimport (
    MF_MOST_AXES,
    MF_MOST_BASIS,
    InteractionFitter,
    mf_chebyshev_ops,
    mf_chebyshev_sums,
    mf_padded_basis_size,
    to_cell,
)
from mixfast._core.learning.kernel cimport (
    MF_GROUPS_AHEAD,
    MF_TILE,
    CompiledKernel,
    UserKernel,
    mf_layout,
    mf_sums,
)
from mixfast._core.learning.scaling cimport (
    MF_ADD_RESCALED,
    MF_MOST_FUNCTIONS,
    MF_MOST_VALUES,
    open_epoch,
)
from mixfast._core.learning.store cimport FunctionStore

import numpy as np

from mixfast._core.arrays import enlarged


cdef extern from * nogil:
    void __builtin_prefetch(const void*)
    int __builtin_ctzll(uint64_t)
    int __builtin_popcountll(uint64_t)


cdef enum:
    # A set of points is the bits of one word.
    MOST_POINTS = 64
    # The functions in the tree, with the sum of the witnesses.
    MOST_SUMS = MF_MOST_FUNCTIONS + 1
    # Witnesses are evenly spaced terms: at first every fourth, and then at most so many over the
    # number of terms, but no fewer than the least for each axis.
    FIRST_GAP = 4
    WITNESSED_PAIRS = 1 << 24
    LEAST_WITNESSES = 128
    MOST_WITNESSES = 4096
    # The values of a Python function that cost as much as calling it.
    CALL = 2500
    # How many cells ahead their numbers are fetched, and the most bytes of each.
    AHEAD = 4
    MOST_FETCHED = 4096


# A cell, and the points that it concerns.
cdef struct Visit:
    const Cell* cell
    uint64_t points

# The work on some points.
cdef struct Batch:
    const double* x
    Py_ssize_t n
    # The cells that contain the points, and then those whose terms are summed at them.
    Visit* visits
    Py_ssize_t n_targets, n_visits, capacity
    double sums[MF_MOST_VALUES + MOST_POINTS]
    # K(x, x) by the tree, or NaN if that is not known.
    double diagonals[MOST_POINTS]
    # For the points and the values of a user's kernel.
    double* scratch
    Py_ssize_t n_scratch


cdef void* resized(void* old, Py_ssize_t n_bytes) except NULL nogil:
    cdef void* new = realloc(old, n_bytes)
    if new == NULL:
        with gil:
            raise MemoryError
    return new


cdef inline int push(Batch* batch, const Cell* cell, uint64_t points) except -1 nogil:
    if batch.n_visits == batch.capacity:
        batch.visits = <Visit*> resized(batch.visits, (2 * batch.capacity + 4096) * sizeof(Visit))
        batch.capacity = 2 * batch.capacity + 4096
    batch.visits[batch.n_visits] = Visit(cell, points)
    batch.n_visits += 1
    __builtin_prefetch(cell)
    return 0


cdef double* scratch_for(Batch* batch, Py_ssize_t size) except NULL nogil:
    if size > batch.n_scratch:
        batch.scratch, batch.n_scratch = <double*> resized(batch.scratch, 8 * size), size
    return batch.scratch


cdef double* new_tiles(Py_ssize_t n, Py_ssize_t rows) except NULL nogil:
    cdef Py_ssize_t n_bytes = 8 * (n + MF_TILE) * rows
    return <double*> memset(resized(NULL, n_bytes), 0, n_bytes)


cdef inline double sign_of(uint64_t number) noexcept nogil:
    """A fixed sign for each number, in no pattern."""
    return 1 - 2 * <double> (number * number * 0x9E3779B97F4A7C15ULL >> 63)


cdef inline void fetch(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((min(n_bytes, MOST_FETCHED) + 63) // 64):
        __builtin_prefetch(<const char*> start + 64 * line)


cdef inline int take_first(uint64_t* points) noexcept nogil:
    cdef int first = __builtin_ctzll(points[0])
    points[0] &= points[0] - 1
    return first


@cython.final
cdef class MultipoleStore(FunctionStore):
    """Functions of the fitter's kernel, on a box as for `CellTree`.

    A user's K(x, x) must be the polynomial `diagonal` on the box, unless that is None.
    """

    cdef CompiledKernel kernel
    cdef CellTree tree
    cdef mf_layout layout
    cdef int n_sums
    cdef double error, pair_cost
    cdef bint checks
    # Whether the witnesses have shown an error that K(x, x) did not. Other points may have it too.
    cdef readonly bint is_in_doubt
    cdef const double[::1] diagonal
    cdef int diagonal_degree
    cdef double[:, ::1] witnesses
    cdef double[::1] signs
    cdef Py_ssize_t n_witnesses
    cdef int64_t n_added, gap
    # The terms that were summed directly at a recent point. It changes no result.
    cdef readonly double near_terms

    def __init__(self, InteractionFitter fitter not None, scaling, low, high, lengths, diagonal):
        super().__init__(fitter.dim, scaling)
        self.kernel, self.checks = fitter.kernel, isinstance(fitter.kernel, UserKernel)
        self.error, self.pair_cost, self.diagonal_degree = fitter.error, fitter.pair_cost, -1
        if diagonal is not None:
            self.diagonal, self.diagonal_degree = fitter.on_basis(diagonal)
        self.tree = CellTree(fitter, scaling, self.checks, low, high, lengths)
        self.n_sums = self.tree.n_sums
        self.layout = mf_layout(self.kernel.spec, self.n_sums, 0)
        self.witnesses = np.empty((MOST_WITNESSES, self.dim))
        self.signs, self.gap = np.empty(MOST_WITNESSES), FIRST_GAP

    cdef double cost(self) noexcept nogil:
        return 1000 * self.dim + (self.near_terms + self.n_witnesses) * self.pair_cost

    def n_summed(self, const double[:, ::1] x):
        """The mean number of kernel values that a step takes, at up to 64 of these points."""
        cdef Batch batch
        cdef Py_ssize_t v
        cdef double total = 0
        batch.x, batch.n = &x[0, 0], min(x.shape[0], MOST_POINTS)
        batch.visits, batch.capacity = NULL, 0
        try:
            self.find_cells(&batch)
            for v in range(batch.n_targets, batch.n_visits):
                total += batch.visits[v].cell.n_terms * __builtin_popcountll(batch.visits[v].points)
        finally:
            free(batch.visits)
        return total / batch.n + self.n_witnesses

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        if self.tree.epoch + 2 > self.tree.rescalings.shape[0]:
            with gil:
                self.tree.rescalings = enlarged(np.asarray(self.tree.rescalings),
                                                self.tree.epoch + 1, self.tree.epoch + 2)
        return 0

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        self.tree.epoch = open_epoch(&self.tree.rescalings[0, 0], self.tree.epoch, scale, weight)

    cdef int add_many(self, const double* x, Py_ssize_t n, const double* coefficients,
                      Py_ssize_t n_rows) except -1 nogil:
        cdef Py_ssize_t i, j, n_witnesses, rows = self.tree.rows
        cdef double* term
        cdef Cell new
        while self.n_witnesses > max(LEAST_WITNESSES * self.dim,
                                     WITNESSED_PAIRS // (self.n_added + n)):
            self.halve_witnesses()
        new.tiles, n_witnesses = new_tiles(n, rows), self.n_witnesses
        for i in range(n):
            term = term_of(&new, rows, i)
            for j in range(self.dim):
                term[j * MF_TILE] = x[i * self.dim + j]
            for j in range(n_rows):
                term[(self.dim + j) * MF_TILE] = coefficients[j * n + i]
            if self.checks and (self.n_added + i) % self.gap == 0 and n_witnesses < MOST_WITNESSES:
                term[(rows - 1) * MF_TILE] = self.signs[n_witnesses] = sign_of(self.n_added + i)
                memcpy(&self.witnesses[n_witnesses, 0], x + i * self.dim, 8 * self.dim)
                n_witnesses += 1
        try:
            self.tree.add(new.tiles, n)
        finally:
            free(new.tiles)
        self.n_added, self.n_witnesses = self.n_added + n, n_witnesses
        return 0

    cdef int halve_witnesses(self) except -1 nogil:
        """Cancel every second witness, by a term with the opposite sign."""
        cdef Py_ssize_t i, j, n = self.n_witnesses // 2, rows = self.tree.rows
        cdef Cell new
        new.tiles = new_tiles(n, rows)
        for i in range(n):
            term_of(&new, rows, i)[(rows - 1) * MF_TILE] = -self.signs[2 * i + 1]
            for j in range(self.dim):
                term_of(&new, rows, i)[j * MF_TILE] = self.witnesses[2 * i + 1, j]
        try:
            self.tree.add(new.tiles, n)
        finally:
            free(new.tiles)
        self.n_witnesses, self.gap = self.n_witnesses - n, 2 * self.gap
        for i in range(1, self.n_witnesses):
            self.signs[i] = self.signs[2 * i]
            memcpy(&self.witnesses[i, 0], &self.witnesses[2 * i, 0], 8 * self.dim)
        return 0

    cdef int start_block(self) except -1 nogil:
        return self.tree.flush_all(self.pool)

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.evaluate_counting(x, n, values)
        return 0

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.near_terms = self.evaluate_counting(x, n, values) / n
        return 0

    cdef double evaluate_counting(self, const double* x, Py_ssize_t n,
                                  double* values) except -1 nogil:
        """`evaluate`, which returns the number of kernel values that the direct sums took."""
        cdef Py_ssize_t i, c
        cdef uint64_t served
        cdef double n_summed = 0
        cdef Batch batch
        batch.visits, batch.scratch, batch.capacity, batch.n_scratch = NULL, NULL, 0, 0
        try:
            while n:
                batch.x, batch.n = x, min(n, MOST_POINTS)
                served = self.find_cells(&batch)
                self.add_polynomials(&batch)
                if self.checks:
                    n_summed += self.add_sums_by_calls(&batch)
                    served = self.checked(&batch, served)
                else:
                    n_summed += self.add_sums(&batch)
                for i in range(batch.n):
                    for c in range(self.n_functions):
                        values[c] = batch.sums[i * self.n_sums + c] if served >> i & 1 else NAN
                    values += self.n_functions
                x, n = x + batch.n * self.dim, n - batch.n
        finally:
            free(batch.visits)
            free(batch.scratch)
        return n_summed

    cdef uint64_t find_cells(self, Batch* batch) except? 0 nogil:
        """List the batch's visits, and return the points that are inside the tree."""
        cdef uint64_t parts[MOST_PARTS]
        cdef uint64_t rest, inside = 0
        cdef Py_ssize_t i, v = 0
        cdef int k, axes
        cdef Visit visit
        for i in range(batch.n):
            inside |= <uint64_t> self.contains(batch.x + i * self.dim) << i
            batch.diagonals[i] = NAN
        batch.n_visits = 0
        push(batch, self.tree.root, inside)
        while v < batch.n_visits:
            visit, v = batch.visits[v], v + 1
            __builtin_prefetch(visit.cell.near)
            for axes in range(1, 1 << self.dim):
                if visit.cell.parts[axes]:
                    rest = visit.points
                    memset(parts, 0, sizeof(parts))
                    while rest:
                        i = take_first(&rest)
                        k = part_of(visit.cell, axes, batch.x + i * self.dim, 1)
                        parts[k] |= <uint64_t> 1 << i
                    for k in range(n_parts(axes)):
                        if parts[k]:
                            push(batch, visit.cell.parts[axes] + k, parts[k])
                            fetch(&visit.cell.parts[axes][k].box, 128)
        batch.n_targets = batch.n_visits
        for v in range(batch.n_targets):
            visit = batch.visits[v]
            for k in range(visit.cell.n_near):
                push(batch, visit.cell.near[k], visit.points)
        return inside

    cdef bint contains(self, const double* x) noexcept nogil:
        cdef const Cell* root = self.tree.root
        cdef Py_ssize_t j
        for j in range(self.dim):
            # The slack is for the rounding of the box's centre.
            if not fabs(x[j] - root.box.centre[j]) <= root.box.half[j] * (1 + 1e-15):
                return False
        return True

    cdef void add_polynomials(self, Batch* batch) noexcept nogil:
        cdef const mf_chebyshev_ops* ops = mf_chebyshev_sums(active_isa())
        cdef double u[MF_MOST_AXES]
        cdef double parts[MOST_SUMS]
        cdef double section[MF_MOST_BASIS]
        cdef int i, dim = <int> self.dim
        cdef const Cell* cell
        cdef uint64_t points
        cdef Py_ssize_t v
        memset(batch.sums, 0, batch.n * self.n_sums * sizeof(double))
        for v in range(batch.n_targets):
            cell = batch.visits[min(v + AHEAD, batch.n_targets - 1)].cell
            fetch(cell.polynomials, 8 * self.n_sums * mf_padded_basis_size(dim, cell.degree))
            cell, points = batch.visits[v].cell, batch.visits[v].points
            while points and cell.polynomials:
                i = take_first(&points)
                to_cell(&cell.box, dim, batch.x + i * dim, 1, u)
                memset(parts, 0, (self.n_functions + 1) * sizeof(double))
                ops.evaluate(dim, cell.degree, u, cell.polynomials, self.n_sums, parts)
                self.add_of_epoch(batch, i, parts, cell.polynomials_epoch)
                if self.checks and cell.within:
                    self.tree.fitter.fill_section(cell.within, u, section)
                    batch.diagonals[i] = 0
                    ops.evaluate(dim, cell.within.target_degree, u, section, 1, batch.diagonals + i)

    cdef double add_sums(self, Batch* batch) except -1 nogil:
        """List each point's groups of terms, so that one loop sums them and fetches the next."""
        cdef Py_ssize_t ends[MOST_POINTS]
        cdef Py_ssize_t v, i, k, stop, first = 0, size = mf_sums(active_isa()).group
        cdef double parts[MOST_SUMS]
        cdef const Cell* cell
        cdef uint64_t points
        memset(ends, 0, sizeof(ends))
        for v in range(batch.n_targets, batch.n_visits):
            points = batch.visits[v].points
            k = <int> (batch.visits[v].cell.n_terms + size - 1) // <int> size
            while points:
                ends[take_first(&points)] += k
        for i in range(batch.n):
            ends[i], first = first, first + ends[i]
        scratch_for(batch, 2 * first + MF_GROUPS_AHEAD)
        cdef const double** groups = <const double**> batch.scratch
        cdef int64_t* epochs = <int64_t*> groups + first + MF_GROUPS_AHEAD
        memset(groups + first, 0, 8 * MF_GROUPS_AHEAD)
        for v in range(batch.n_targets, batch.n_visits):
            cell, points = batch.visits[v].cell, batch.visits[v].points
            while points:
                i, k = take_first(&points), 0
                while k < cell.n_terms:
                    groups[ends[i]] = term_of(cell, self.tree.rows, k)
                    epochs[ends[i]] = cell.terms_epoch
                    ends[i], k = ends[i] + 1, k + size
        first = 0
        for i in range(batch.n):
            while first < ends[i]:
                stop = first + 1
                while stop < ends[i] and epochs[stop] == epochs[first]:
                    stop += 1
                memset(parts, 0, (self.n_functions + 1) * sizeof(double))
                mf_sums(active_isa()).add_scattered(&self.layout, groups + first, stop - first,
                                                    batch.x + i * self.dim, parts)
                self.add_of_epoch(batch, i, parts, epochs[first])
                first = stop
        return first * size

    cdef double add_sums_by_calls(self, Batch* batch) except -1 nogil:
        """A user's kernel gives only whole matrices, so each call serves a few points in a row.

        A group ends before its unwanted entries would cost more than another call.
        """
        # For each point: its terms, and those of them that the point before does not have.
        cdef double counts[MOST_POINTS]
        cdef double fresh[MOST_POINTS]
        cdef double most_unwanted = CALL if (<UserKernel> self.kernel).compiled is None else 0
        cdef double wanted, columns, n_summed = 0
        cdef Py_ssize_t v, i, stop, first = 0
        cdef uint64_t points
        memset(counts, 0, sizeof(counts))
        memset(fresh, 0, sizeof(fresh))
        for v in range(batch.n_targets, batch.n_visits):
            points = batch.visits[v].points
            fetch(batch.visits[v].cell.tiles, 8 * batch.visits[v].cell.n_terms)
            while points:
                i = take_first(&points)
                counts[i] += batch.visits[v].cell.n_terms
                fresh[i] += batch.visits[v].cell.n_terms * (~batch.visits[v].points << 1 >> i & 1)
        while first < batch.n:
            stop, wanted, columns = first + 1, counts[first], counts[first]
            while stop < batch.n and ((stop + 1 - first) * (columns + fresh[stop])
                                      <= wanted + counts[stop] + most_unwanted):
                stop, wanted, columns = stop + 1, wanted + counts[stop], columns + fresh[stop]
            if wanted:
                self.add_group(batch, first, stop, <Py_ssize_t> columns)
            first, n_summed = stop, n_summed + wanted
        return n_summed

    cdef int add_group(self, Batch* batch, Py_ssize_t first, Py_ssize_t stop,
                       Py_ssize_t most_terms) except -1 nogil:
        cdef uint64_t points, group = ~(<uint64_t> 0) >> 64 - (stop - first) << first
        cdef Py_ssize_t v, i, j, k, m = 0, done = 0, dim = self.dim, rows = self.tree.rows
        cdef double* centres = scratch_for(batch, most_terms * (dim + stop - first))
        cdef double* gram = centres + most_terms * dim
        cdef double parts[MOST_SUMS]
        cdef const Cell* cell
        for v in range(batch.n_targets, batch.n_visits):
            if batch.visits[v].points & group:
                cell = batch.visits[v].cell
                for j in range(dim):
                    for k in range(cell.n_terms):
                        centres[(m + k) * dim + j] = term_of(cell, rows, k)[j * MF_TILE]
                m += cell.n_terms
        self.kernel.fill(batch.x + first * dim, stop - first, centres, m, gram)
        for v in range(batch.n_targets, batch.n_visits):
            points = batch.visits[v].points & group
            if not points:
                continue
            cell = batch.visits[v].cell
            while points and cell.n_terms:
                i = take_first(&points)
                memset(parts, 0, (self.n_functions + 1) * sizeof(double))
                for k in range((cell.n_terms + MF_TILE - 1) // MF_TILE):
                    for j in range(self.n_sums):
                        parts[j] += mf_dense(active_isa()).dot(
                            gram + (i - first) * m + done + k * MF_TILE,
                            cell.tiles + (k * rows + dim + j) * MF_TILE,
                            min(MF_TILE, cell.n_terms - k * MF_TILE),
                        )
                self.add_of_epoch(batch, i, parts, cell.terms_epoch)
            done += cell.n_terms
        return 0

    cdef inline void add_of_epoch(self, Batch* batch, Py_ssize_t i, const double* parts,
                                  int64_t epoch) noexcept nogil:
        cdef double* sums = batch.sums + i * self.n_sums
        MF_ADD_RESCALED(self.tree.functions, sums, parts, &self.tree.rescalings[epoch, 0])
        if self.checks:
            sums[self.n_functions] += parts[self.n_functions]

    cdef uint64_t checked(self, Batch* batch, uint64_t inside) except? 0 nogil:
        """The points at which the tree agrees with the kernel, on K(x, x) and on the witnesses."""
        cdef Py_ssize_t i, known = self.n_witnesses, m = known + batch.n
        cdef double* others = scratch_for(batch, m * (self.dim + batch.n))
        cdef double* gram = others + m * self.dim
        # The errors of the witnesses, past and present, have random signs.
        cdef double gap, diagonal, smooth, allowed = 64 * self.error
        cdef uint64_t passed = 0
        memcpy(others, &self.witnesses[0, 0], 8 * known * self.dim)
        memcpy(others + known * self.dim, batch.x, 8 * batch.n * self.dim)
        self.kernel.fill(batch.x, batch.n, others, m, gram)
        while inside:
            i = take_first(&inside)
            diagonal, smooth = gram[i * m + known + i], self.smooth_diagonal(batch.x + i * self.dim)
            if fmax(fabs(diagonal - batch.diagonals[i]), fabs(diagonal - smooth)) > 4 * self.error:
                continue
            gap = fabs(batch.sums[i * self.n_sums + self.n_functions]
                       - mf_dense(active_isa()).dot(gram + i * m, &self.signs[0], known))
            passed |= <uint64_t> (gap <= allowed) << i
            if gap > 30 * allowed:
                self.is_in_doubt = True
        return passed

    cdef double smooth_diagonal(self, const double* x) noexcept nogil:
        cdef double u[MF_MOST_AXES]
        cdef double value = 0
        if self.diagonal_degree < 0:
            return NAN
        to_cell(&self.tree.root.box, <int> self.dim, x, 1, u)
        mf_chebyshev_sums(active_isa()).evaluate(<int> self.dim, self.diagonal_degree, u,
                                                 &self.diagonal[0], 1, &value)
        return value
