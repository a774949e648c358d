"""The cells of a multipole tree that takes terms as they come, in up to three dimensions.

A cell is linked to others near it. Across a smooth link, the kernel is a polynomial in
both points (interactions.pyx), so the moments of the source's terms add to a polynomial on the
target. Across a rough link, the terms wait in the source, and are summed directly at the target's
points. When many wait, they are flushed to the source's parts, which are linked to the target's
parts. So f(x) is, over the cells that contain x, each one's polynomial and direct sums.

Of a pair of cells, only one that is rough is split, and only along its rough axes. A kink at a
fixed point or along a whole line, as in a product of kernels on each axis, then leads to narrow
cells and not to many links.

References
----------
Fong, W. and Darve, E. (2009). The black-box fast multipole method. Journal of Computational
Physics 228(23).
"""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.interactions cimport (
    MF_MOST_BASIS,
    MF_MOST_TRANSLATED,
    mf_chebyshev_ops,
    mf_chebyshev_sums,
    mf_padded_basis_size,
    mf_translation_use,
    rough_axes,
    to_cell,
)
from mixfast._core.learning.scaling cimport MF_MOST_FUNCTIONS, Scaling, bring_up_to_date

import numpy as np

from mixfast._core.learning.repeats import merged_repeats


cdef extern from * nogil:
    void __builtin_prefetch(const void*)


cdef enum:
    # The fewest terms for which a cell is split, and the most bytes for each that this may take.
    LEAST_SPLIT = 96
    MOST_BYTES = 600

# Nominal nanoseconds for a link, and for an entry of its matrix.
cdef double LINK_COST = 20, ENTRY_COST = 0.03


@cython.final
cdef class CellTree:
    """A tree on the box from `low` to `high`, for the functions of `scaling` and `n_more` others.

    Those others are never rescaled. The kernel changes alike over each axis's `lengths`.
    """

    def __init__(self, InteractionFitter fitter not None, Scaling scaling not None, int n_more, low,
                 high, lengths):
        self.fitter, self.dim, self.functions = fitter, fitter.dim, scaling.functions
        self.n_sums = self.functions.n + n_more
        self.rows = self.dim + self.n_sums
        self.arena, self.interactions, self.rescalings = Arena(), set(), np.array([[1.0, 0.0]])
        self.moments = np.empty(MOST_PARTS * self.n_sums * MF_MOST_BASIS)
        self.root = <Cell*> self.arena.take(sizeof(Cell))
        for j in range(self.dim):
            self.root.box.centre[j] = (low[j] + high[j]) / 2
            self.root.box.half[j], self.lengths[j] = (high[j] - low[j]) / 2, lengths[j]
        self.link(self.root, 1, addresses(self.root, 0), None)
        join(self.root, 1)

    # Moving terms down.

    cdef int add(self, const double* terms, Py_ssize_t n) except -1 nogil:
        """Add terms, which are in tiles, at the root. `flush_all` takes them further."""
        cdef Cell outside
        outside.tiles, outside.n_terms = <double*> terms, n
        self.reserve_parts(&outside, 0, self.root)
        self.deliver(&outside, 0, self.root)
        return 0

    cdef int flush_all(self, pool) except -1 nogil:
        """Flush each cell that has too many terms. After a failure, it goes on where it was."""
        cdef Cell* cell
        cdef int axes
        while self.queue:
            cell = self.queue
            self.update_terms(cell)
            if not cell.splits:
                with gil:
                    self.split(cell, pool)
            for axes in range(1, 1 << self.dim):
                if cell.splits >> axes & 1:
                    self.reserve_parts(cell, axes, cell.parts[axes])
            self.queue, cell.is_queued = cell.next_in_queue, False
            for axes in range(1, 1 << self.dim):
                if cell.splits >> axes & 1:
                    self.deliver(cell, axes, cell.parts[axes])
            if cell.splits:
                self.clear_terms(cell)
        return 0

    cdef int reserve_parts(self, const Cell* cell, int axes, Cell* parts) except -1 nogil:
        cdef Py_ssize_t counts[MOST_PARTS]
        cdef Py_ssize_t i
        memset(counts, 0, sizeof(counts))
        for i in range(parts.n_smooth):
            __builtin_prefetch(parts.smooth[i].target)
        for i in range(cell.n_terms):
            counts[part_of(cell, axes, term_of(cell, self.rows, i), MF_TILE)] += 1
        for i in range(n_parts(axes)):
            if parts[i].n_rough and counts[i]:
                self.reserve_terms(parts + i, counts[i])
        return 0

    cdef int reserve_terms(self, Cell* cell, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t capacity = max(cell.n_terms + n, cell.capacity * 3 // 2)
        if cell.n_terms + n > cell.capacity:
            capacity = capacity + MF_TILE - 1 & -MF_TILE
            cell.tiles = <double*> self.arena.enlarge(cell.tiles, 8 * self.rows * cell.capacity,
                                                      8 * self.rows * capacity)
            cell.capacity = capacity
        return 0

    cdef void deliver(self, const Cell* cell, int axes, Cell* parts) noexcept nogil:
        """Give each part its share of a cell's terms, and their moments to its smooth links."""
        cdef const mf_chebyshev_ops* ops = mf_chebyshev_sums(active_isa())
        cdef int c, k, dim = self.dim
        cdef Py_ssize_t i, j, size = mf_padded_basis_size(dim, parts.moments_degree)
        cdef double u[MF_MOST_AXES]
        cdef double amounts[MF_MOST_FUNCTIONS + 1]
        # For each part, a bit for each function whose moments are not all 0.
        cdef int used[MOST_PARTS]
        cdef const double* term
        cdef double* copy
        cdef Cell* part
        memset(&self.moments[0], 0, n_parts(axes) * self.n_sums * size * sizeof(double))
        for k in range(parts.n_smooth):
            __builtin_prefetch(parts.smooth[k].target.polynomials)
        for k in range(n_parts(axes)):
            self.update_terms(parts + k)
            used[k] = 0
        for i in range(cell.n_terms):
            term = term_of(cell, self.rows, i)
            k = part_of(cell, axes, term, MF_TILE)
            part = parts + k
            if part.n_rough:
                copy = term_of(part, self.rows, part.n_terms)
                for j in range(self.rows):
                    copy[j * MF_TILE] = term[j * MF_TILE]
                part.n_terms += 1
            if parts.n_smooth:
                for c in range(self.n_sums):
                    amounts[c] = term[(dim + c) * MF_TILE]
                    used[k] |= (amounts[c] != 0) << c
                to_cell(&part.box, dim, term, MF_TILE, u)
                ops.add_moments(dim, parts.moments_degree, u, amounts, self.n_sums,
                                &self.moments[k * self.n_sums * size])
        self.translate(parts, used, size)
        for k in range(n_parts(axes)):
            part = parts + k
            if part.n_terms >= part.flush_at and not part.is_queued:
                part.is_queued, part.next_in_queue, self.queue = True, self.queue, part

    cdef void translate(self, const Cell* parts, const int* used, Py_ssize_t size) noexcept nogil:
        """Add the `used` moments of each part, which have this size, to its links' targets."""
        cdef mf_translation_use uses[MF_MOST_TRANSLATED]
        cdef const SmoothLink* link
        cdef Py_ssize_t i, step
        cdef int c, n = 0
        for i in range(parts.n_smooth):
            link = parts.smooth + i
            step = mf_padded_basis_size(self.dim, link.target.degree)
            bring_up_to_date(&self.rescalings[0, 0], self.epoch, self.functions,
                             link.target.polynomials, step, &link.target.polynomials_epoch)
            for c in range(self.n_sums):
                uses[n] = mf_translation_use(&self.moments[(link.part * self.n_sums + c) * size],
                                             &self.fitter.signs[link.flips, 0],
                                             link.target.polynomials + c * step)
                n += used[link.part] >> c & 1
                if n == MF_MOST_TRANSLATED or c + 1 == self.n_sums and (
                    i + 1 == parts.n_smooth or link[1].matrix != link.matrix
                ):
                    mf_chebyshev_sums(active_isa()).translate(link.matrix, self.dim, n, uses)
                    n = 0

    cdef void update_terms(self, Cell* cell) noexcept nogil:
        cdef Py_ssize_t tile
        cdef int64_t epoch
        for tile in range((cell.n_terms + MF_TILE - 1) // MF_TILE):
            epoch = cell.terms_epoch
            bring_up_to_date(&self.rescalings[0, 0], self.epoch, self.functions,
                             cell.tiles + (tile * self.rows + self.dim) * MF_TILE, MF_TILE, &epoch)
        cell.terms_epoch = self.epoch

    cdef void clear_terms(self, Cell* cell) noexcept nogil:
        if cell.capacity > 2 * cell.flush_at + MF_TILE:
            self.arena.give_back(cell.tiles, 8 * self.rows * cell.capacity)
            cell.tiles, cell.capacity = NULL, 0
        else:
            memset(cell.tiles, 0, 8 * self.rows * (cell.n_terms + MF_TILE - 1 & -MF_TILE))
        cell.n_terms = 0

    # Growing.

    cdef int split(self, Cell* cell, pool) except -1:
        """Link a cell's parts, unless it has too few distinct terms for what that would cost."""
        cdef int axes, k, splits = 0
        cdef double cost = 0
        cdef Cell* parts
        self.merge_repeats(cell)
        if cell.n_terms < cell.flush_at * 3 // 4:
            return 0
        for k in range(cell.n_rough):
            if not self.can_split(cell, cell.rough[k].axes):
                cell.flush_at = 2 * cell.n_terms
                return 0
        for axes in range(1, 1 << self.dim):
            targets = []
            for k in range(cell.n_rough):
                if cell.rough[k].axes == axes:
                    parts = self.parts_of(cell.rough[k].target, cell.rough[k].target_axes)
                    targets += addresses(parts, cell.rough[k].target_axes)
            if targets:
                cost += self.link(self.parts_of(cell, axes), n_parts(axes), targets, pool)
                splits |= 1 << axes
        # Flushing more often would cost more than the direct sums that it saves.
        cell.flush_at = <Py_ssize_t> max(8, sqrt(2 * cost / cell.n_rough / self.fitter.pair_cost))
        cell.splits = splits
        for axes in range(1, 1 << self.dim):
            if splits >> axes & 1:
                parts = cell.parts[axes]
                join(parts, n_parts(axes))
                for k in range(n_parts(axes)):
                    parts[k].flush_at = max(parts[k].flush_at, 4 * cell.flush_at // 3)
        return 0

    cdef Cell* parts_of(self, Cell* cell, int axes) except NULL:
        """The cell's parts along these axes, which are made if need be."""
        cdef int j, k, bit
        cdef Box* box
        if axes == 0 or cell.parts[axes]:
            return cell.parts[axes] if axes else cell
        cell.parts[axes] = <Cell*> self.arena.take(n_parts(axes) * sizeof(Cell))
        for k in range(n_parts(axes)):
            box, bit = &cell.parts[axes][k].box, n_parts(axes)
            box[0] = cell.box
            for j in range(self.dim):
                if axes == 1 << j:
                    box.half[j] /= 4
                    box.centre[j] += (2 * k - 3) * box.half[j]
                elif axes >> j & 1:
                    bit >>= 1
                    box.half[j] /= 2
                    box.centre[j] += box.half[j] if k & bit else -box.half[j]
        return cell.parts[axes]

    cdef double link(self, Cell* sources, int n, list targets, pool) except -1:
        """Link a split's n parts to each target. Returns the nominal nanoseconds of a flush.

        No sum uses the links until `join`, so a call that fails can be repeated.
        """
        cdef Py_ssize_t s, m = len(targets)
        cdef list pairs = self.interactions_of(sources, n, targets, pool)
        # A part's own split will be like this one, and its terms must repay that.
        cdef double split_cost = self.fitter.own_cost * n / m / self.fitter.pair_cost
        cdef double split_bytes = self.fitter.own_bytes * n / m + n * n * sizeof(SmoothLink)
        cdef double cost = 0
        cdef Interaction found
        cdef Cell* target
        cdef dict smooth = {}
        for s in range(n):
            rough = []
            for pair in pairs[s * m:(s + 1) * m]:
                target = <Cell*> <size_t> pair[0]
                is_final = is_tiny(target, sources + s, self.dim)
                for place, found, flips in [pair] if is_final else self.refined(sources + s, pair,
                                                                                pool):
                    if rough_axes(found):
                        rough.append((place, found))
                    elif found.n_entries:
                        smooth.setdefault(found, []).append((s, place, flips))
            sources[s].rough = <RoughLink*> self.arena.take(len(rough) * sizeof(RoughLink))
            sources[s].n_rough = 0
            for place, found in rough:
                self.add_rough(sources + s, <Cell*> <size_t> place, found)
            sources[s].flush_at = <Py_ssize_t> max(LEAST_SPLIT, sqrt(2 * split_cost),
                                                   split_bytes * len(rough) / MOST_BYTES)
        sources.smooth = <SmoothLink*> self.arena.take(sum(map(len, smooth.values()))
                                                       * sizeof(SmoothLink))
        sources.n_smooth = 0
        # The links with one matrix lie together, so that it stays in the cache.
        for found, uses in smooth.items():
            self.interactions.add(found)
            sources.moments_degree = max(sources.moments_degree, found.matrix.source_degree)
            for s, place, flips in uses:
                target = <Cell*> <size_t> place
                self.reserve_degree(target, found.matrix.target_degree)
                sources.smooth[sources.n_smooth] = SmoothLink(target, &found.matrix, <int> s, flips)
                sources.n_smooth += 1
                cost += self.functions.n * (LINK_COST + ENTRY_COST * found.n_entries)
                if target == sources + s:
                    target.within = &found.matrix
        return cost

    cdef list interactions_of(self, Cell* sources, int n, list targets, pool):
        """For each source and target in turn: the target, their interaction, and its flips."""
        cdef Py_ssize_t k, m = len(targets)
        cdef Box* boxes = <Box*> self.arena.take((n + m) * sizeof(Box))
        for k in range(n + m):
            boxes[k] = sources[k].box if k < n else (<Cell*> <size_t> targets[k - n]).box
        cdef list found = self.fitter.between(boxes, n, boxes + n, m, pool)
        self.arena.give_back(boxes, (n + m) * sizeof(Box))
        return [(targets[k % m], found[k][0], found[k][1]) for k in range(n * m)]

    cdef list refined(self, Cell* source, tuple pair, pool):
        """Replace a target that is rough at one place of its own by ever smaller parts."""
        cdef Interaction found = pair[1]
        cdef Cell* target = <Cell*> <size_t> pair[0]
        cdef int axes = self.longest(&target.box, found.rough_in_target) if rough_axes(found) else 0
        if found.rough_in_source or not axes or not self.can_split(target, axes):
            return [pair]
        parts = self.interactions_of(source, 1, addresses(self.parts_of(target, axes), axes), pool)
        if sum([rough_axes(part[1]) != 0 for part in parts]) > 1:
            return parts
        return [each for part in parts for each in self.refined(source, part, pool)]

    cdef int add_rough(self, Cell* source, Cell* target, Interaction found) except -1:
        cdef int axes = rough_axes(found)
        cdef int target_axes = self.longest(&target.box, axes if found.rough_in_target else 0)
        if is_tiny(target, source, self.dim) or not self.can_split(target, target_axes):
            target_axes = 0
        source.rough[source.n_rough] = RoughLink(target, self.longest(&source.box, axes),
                                                 target_axes)
        source.n_rough += 1
        # Counting a link twice, after a failure, only leaves room to spare.
        target.n_promised += 1
        if target.n_promised > target.near_capacity:
            target.near = <Cell**> self.arena.enlarge(target.near, 8 * target.near_capacity,
                                                      8 * (2 * target.near_capacity + 8))
            target.near_capacity = 2 * target.near_capacity + 8
        return 0

    cdef bint can_split(self, const Cell* cell, int axes) noexcept:
        cdef int j
        for j in range(self.dim):
            if axes >> j & 1 and cell.box.half[j] < 1e-15 * max(fabs(cell.box.centre[j]),
                                                                1e-20 * self.root.box.half[j]):
                return False
        return True

    cdef int reserve_degree(self, Cell* cell, int degree) except -1:
        """Let the cell's polynomials have this degree."""
        cdef Py_ssize_t c, old = mf_padded_basis_size(self.dim, cell.degree)
        cdef Py_ssize_t new = mf_padded_basis_size(self.dim, degree)
        cdef double* polynomials
        if cell.polynomials == NULL or degree > cell.degree:
            polynomials = <double*> self.arena.take(8 * self.n_sums * new)
            for c in range(self.n_sums if cell.polynomials else 0):
                memcpy(polynomials + c * new, cell.polynomials + c * old, 8 * old)
            self.arena.give_back(cell.polynomials, 8 * self.n_sums * old)
            cell.polynomials, cell.degree = polynomials, degree
        return 0

    cdef int longest(self, const Box* box, int axes) noexcept:
        """Those of the axes that are about the longest. Splitting the others would add links."""
        cdef double most = 0
        cdef int j
        for j in range(self.dim):
            most = max(most, (axes >> j & 1) * box.half[j] / self.lengths[j])
        for j in range(self.dim):
            axes &= ~((2.1 * box.half[j] / self.lengths[j] < most) << j)
        return axes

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


cdef bint is_tiny(const Cell* target, const Cell* source, int dim) noexcept:
    """Whether a target is so small that its roughness is rounding, which no split would end."""
    cdef int j
    for j in range(dim):
        if target.box.half[j] < 1e-7 * min(source.box.half[j], fabs(target.box.centre[j])):
            return True
    return False


cdef list addresses(Cell* parts, int axes):
    return [<size_t> (parts + k) for k in range(n_parts(axes))]


cdef void join(Cell* sources, int n) noexcept:
    """Let the targets of these cells' rough links sum their terms."""
    cdef Cell* target
    cdef int s, k
    for s in range(n):
        for k in range(sources[s].n_rough):
            target = sources[s].rough[k].target
            target.near[target.n_near] = sources + s
            target.n_near += 1
