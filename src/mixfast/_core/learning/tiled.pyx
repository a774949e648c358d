"""The tiled engine's store: an RBF kernel on a line or plane, with weights only where needed.

The features are the spectral engine's windows, on an endless grid of nodes that is cut into square
tiles. A grid cell is the set of inputs whose window starts in one tile, and it is wider than the
kernel reaches. A tile is far larger than a term, so at first a cell keeps explicit terms, which are
summed with the kernel itself. Each scan of them adds to the cell's scan cost, and once that would
have paid for tiles they are moved onto tiles. So f(x) is the function of the tiles, plus the
explicit terms of the cells around x.

Tiles are hard to turn back into terms, so the terms on them are listed too, as `absorbed`, until a
compaction finds that list too long. A compaction also drops what has decayed to nothing.

grid_cells.pxd finds a sample's cell, and src/simd/learning/tile_sums.c does the work on tiles.
"""

cimport cython
from libc.math cimport exp
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.factor cimport MF_BATCH, MF_RECURRENCE_SIZE, compiled_factor, mf_factor
from mixfast._core.learning.grid_cells cimport (
    GridCell,
    GridCells,
    Neighbourhood,
    complete,
    find_around,
    find_cell,
    find_on_tiles,
    locate,
    mf_position,
)
from mixfast._core.learning.loss cimport fill_amounts, mf_rule, mf_steps, mf_steps_from
from mixfast._core.learning.scaling cimport (
    MF_MOST_FUNCTIONS,
    MF_MOST_VALUES,
    SparseRescaler,
    mf_functions,
)
from mixfast._core.learning.store cimport Addition, FunctionStore, points_at_once

import warnings

import numpy as np

from mixfast._core.arrays import aligned_zeros, enlarged
from mixfast._lib.limits import require_memory
from mixfast._lib.warnings import SpeedWarning


cdef extern from "learning/tile_sums.h" nogil:
    ctypedef struct mf_tiling:
        mf_factor windows[2]
        int dim, n_functions
        Py_ssize_t size

    ctypedef struct mf_tile_ops:
        void learn(const mf_tiling*, double* weights, const mf_position*, const double* x,
                   const double* y, const mf_steps*, Py_ssize_t n, double* values) noexcept nogil
        void evaluate(const mf_tiling*, double* weights, const mf_position*, Py_ssize_t n,
                      double* values) noexcept nogil
        void add(const mf_tiling*, double* weights, const mf_position*, const double* amounts,
                 Py_ssize_t n) noexcept nogil
        void start(const mf_tiling*, const mf_position*, Py_ssize_t n,
                   double* scratch) noexcept nogil
        void evaluate_one(const mf_tiling*, double* weights, const mf_position*,
                          const double* scratch, Py_ssize_t i, double* values) noexcept nogil
        void add_one(const mf_tiling*, double* weights, const mf_position*, const double* scratch,
                     Py_ssize_t i, const double* amounts) noexcept nogil
        void follow(const mf_tiling*, double* weights, const mf_position*, const double* points,
                    Py_ssize_t n_points, const mf_rule*, mf_functions, Py_ssize_t n,
                    double* values) noexcept nogil

    const mf_tile_ops* mf_tile_sums(int isa)


cdef enum:
    # A scan of a cell costs SCAN and one for each term. At MOST_SCAN_COST, tiles would have been as
    # cheap. Until they hold FREE_WEIGHTS, and on a line, where they are small, one scan is enough.
    SCAN = 4
    MOST_SCAN_COST = 256
    FREE_WEIGHTS = 1 << 21
    # Beyond this squared distance, in length scales, the kernel is below 1e-17.
    FAR = 80
    # The numbers held at the first compaction, and the terms in one scan that earn a warning.
    FIRST_COMPACTION = 1 << 15
    LONG_SCAN = 5000

# Cells with larger keys get no tiles.
cdef int64_t LAST_TILED = <int64_t> 1 << 41

MOST_KEY = LAST_TILED
TOO_FAR = (
    "thousands of inputs lie over 1e13 length scales from 0, where there are no tiles, so the time "
    "grows with the square of their number. Subtract an offset, or leave out any fill values"
)


@cython.final
cdef class TiledStore(FunctionStore):
    """Tiles and explicit terms, for the `Window` of each axis. A step on tiles takes `cost` ns.

    compacted(state) gives the state without what has decayed, or None if nothing has.
    """

    # The windows own the arrays that `spec` points into.
    cdef object windows, compacted
    cdef mf_tiling spec
    cdef Py_ssize_t area, n_around, n_corners
    cdef double step_cost_on_tiles
    cdef GridCells cells
    # Tile 0 stays zero.
    cdef double[:, ::1] weights
    cdef Py_ssize_t n_tiles
    # Term 0 stands for none. `older` links each cell's terms, and the vacant places.
    cdef double[:, ::1] centres, coefficients
    cdef int32_t[::1] older
    cdef Py_ssize_t n_places, n_terms, vacant, last_scan
    # The newest absorbed term, or -1 once they are no longer listed.
    cdef Py_ssize_t absorbed
    cdef int64_t next_compaction
    cdef bint has_warned
    cdef SparseRescaler tile_rescaler, term_rescaler
    # For steps that are not fused: the block's size, and the start of a batch's features. Each of
    # its samples has a position, which is complete if it needs only tiles.
    cdef Py_ssize_t block_size, first_located
    cdef double started[2 * MF_BATCH * MF_RECURRENCE_SIZE]
    cdef mf_position positions[MF_BATCH]
    cdef bint needs_only_tiles[MF_BATCH]
    # Whether the batch may have added an explicit term since then.
    cdef bint has_new_terms

    def __init__(self, windows, scaling, double cost, compacted):
        cdef Py_ssize_t j
        super().__init__(len(windows), scaling)
        self.windows, self.step_cost_on_tiles = windows, cost
        self.compacted, self.next_compaction = compacted, FIRST_COMPACTION
        self.area = windows[self.dim - 1].size ** len(windows)
        self.spec.dim, self.spec.n_functions = self.dim, self.n_functions
        for j, window in enumerate(windows):
            self.spec.windows[j] = compiled_factor(window, j, 0, 0)
        self.cells, self.n_tiles, self.n_places = GridCells(windows), 1, 1
        self.n_around, self.n_corners = self.cells.n_around, self.cells.n_corners
        self.weights = self.coefficients = np.zeros((self.n_functions, 0))
        self.centres, self.older = np.zeros((1, self.dim)), np.zeros(1, np.int32)
        self.grow(self.n_corners, 1)

    # Memory.

    cdef int reserve(self, Py_ssize_t n) except -1 nogil:
        # A step makes at most one cell for its term, and gives tiles to at most one.
        if ((self.n_tiles + n * self.n_corners) * self.area > self.weights.shape[1]
                or self.n_places + n + 4 > self.coefficients.shape[1]
                or self.cells.n + n * (1 + self.n_corners) > self.cells.capacity):
            with gil:
                self.grow(n * self.n_corners, n)
        return 0

    cdef int grow(self, Py_ssize_t more_tiles, Py_ssize_t more_terms) except -1:
        n_weights = (self.n_tiles + more_tiles) * self.area
        n_places = self.n_places + more_terms + 4
        # Growing holds an array and its larger copy at once.
        require_memory(
            20.0 * (self.n_functions * n_weights + 4 * n_places + 8 * self.cells.n),
            "Holding the region that the inputs have visited",
            "Use a longer length scale or a budget",
        )
        if max(n_weights // 16, n_places) > INT32_MAX // 2:
            raise MemoryError("the tiled engine holds at most 2^34 weights and 2^30 explicit terms")
        if self.cells.n + more_terms + more_tiles > self.cells.capacity:
            self.cells.grow(more_terms + more_tiles)
        if n_weights > self.weights.shape[1]:
            weights = widened(self.weights, self.n_tiles * self.area, n_weights)
            self.tile_rescaler = SparseRescaler(weights, self.scaling, self.area)
            self.weights = weights
            self.spec.size = self.weights.shape[1]
        if n_places > self.coefficients.shape[1]:
            coefficients = widened(self.coefficients, self.n_places, n_places)
            self.centres = enlarged(np.asarray(self.centres), self.n_places, coefficients.shape[1])
            self.older = enlarged(np.asarray(self.older), self.n_places, coefficients.shape[1])
            self.term_rescaler = SparseRescaler(coefficients, self.scaling)
            self.coefficients = coefficients
        self.count_in_use()
        return 0

    cdef inline void count_in_use(self) noexcept nogil:
        self.tile_rescaler.size = self.n_tiles * self.area
        self.term_rescaler.size = (self.n_places + 3) // 4 * 4

    cdef inline int64_t numbers_held(self) noexcept nogil:
        return (self.n_functions * self.n_tiles * self.area
                + (self.dim + self.n_functions) * self.n_terms)

    cdef int start_block(self) except -1 nogil:
        if self.numbers_held() >= self.next_compaction:
            with gil:
                self._compact()
        if self.last_scan > LONG_SCAN and not self.has_warned:
            self.has_warned = True
            with gil:
                warnings.warn(TOO_FAR, SpeedWarning)
        return 0

    def _compact(self):
        cdef TiledStore new
        # Absorbed terms stay listed while the tiles take most of the memory.
        on_tiles = self.n_functions * self.n_tiles * self.area
        is_long = self.absorbed > 0 and 2 * on_tiles < self.numbers_held()
        state = self._state(is_long or self.absorbed < 0)
        if (state := self.compacted(state) or (is_long and state)):
            # Built apart, so that a failure changes nothing.
            new = TiledStore(self.windows, self.scaling, 0, None)
            new.set_state(state)
            self.cells, self.weights, self.n_tiles = new.cells, new.weights, new.n_tiles
            self.centres, self.coefficients, self.older = new.centres, new.coefficients, new.older
            self.n_places, self.vacant, self.absorbed = new.n_places, new.vacant, new.absorbed
            self.tile_rescaler, self.term_rescaler = new.tile_rescaler, new.term_rescaler
            self.spec.size, self.n_terms = new.spec.size, new.n_terms
        self.next_compaction = max(FIRST_COMPACTION, 2 * self.numbers_held())

    # Steps.

    cdef double cost(self) noexcept nogil:
        return self.step_cost_on_tiles + 10 * self.last_scan

    cdef int evaluate(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.evaluate_with(1, x, n, values)
        return 0

    cdef void evaluate_with(self, double share, const double* x, Py_ssize_t n,
                            double* values) noexcept nogil:
        """The values of the tiles, plus a share (0 or 1) of those of the explicit terms."""
        cdef mf_position positions[MF_BATCH]
        cdef double explicit[MF_MOST_VALUES]
        cdef Neighbourhood sample
        cdef Py_ssize_t i, size, stride = self.n_functions
        while n > 0:
            size = min(n, MF_BATCH, MF_MOST_VALUES // stride)
            memset(explicit, 0, size * stride * sizeof(double))
            for i in range(size):
                if not find_on_tiles(self.cells, x + i * self.dim, sample.key, &sample.position):
                    complete(self.cells, &sample)
                    self.sum_explicit(x + i * self.dim, &sample, explicit + i * stride)
                positions[i] = sample.position
            mf_tile_sums(active_isa()).evaluate(&self.spec, &self.weights[0, 0], positions, size,
                                                values)
            for i in range(size * stride):
                values[i] += share * explicit[i]
            x, values, n = x + size * self.dim, values + size * stride, n - size

    cdef Py_ssize_t sum_explicit(self, const double* x, const Neighbourhood* sample,
                                 double* values) noexcept nogil:
        """Write the values of the explicit terms around x. Returns how many it scanned."""
        cdef Py_ssize_t k, j, term, n_scanned = 0
        cdef double gap, square, value
        for j in range(self.n_functions):
            values[j] = 0
        for k in range(self.n_around):
            term = sample.around[k].newest
            while term:
                square = 0
                for j in range(self.dim):
                    gap = (x[j] - self.centres[term, j]) * self.cells.axes[j].per_length
                    square += gap * gap
                if square < FAR:
                    value = self.spec.windows[0].amplitude * exp(-0.5 * square)
                    for j in range(self.n_functions):
                        values[j] += value * self.coefficients[j, term]
                term, n_scanned = self.older[term], n_scanned + 1
        return n_scanned

    cdef int begin_steps(self, const double* x, Py_ssize_t n, double* values) except -1 nogil:
        self.block_size, self.first_located = n, -1
        return 0

    cdef void evaluate_step(self, Py_ssize_t i, const double* x, double* values) noexcept nogil:
        cdef const mf_tile_ops* ops = mf_tile_sums(active_isa())
        cdef Py_ssize_t k = i % MF_BATCH, size = min(MF_BATCH, self.block_size - i + k)
        cdef int64_t key[2]
        if self.first_located != i - k:
            self.locate_batch(x - k * self.dim, size)
            self.first_located, self.has_new_terms = i - k, False
            ops.start(&self.spec, self.positions, size, self.started)
        elif self.has_new_terms and self.needs_only_tiles[k]:
            self.needs_only_tiles[k] = find_on_tiles(self.cells, x, key, self.positions + k)
        if self.needs_only_tiles[k]:
            ops.evaluate_one(&self.spec, &self.weights[0, 0], self.positions + k, self.started, k,
                             values)
        else:
            self.evaluate_with(1, x, 1, values)

    cdef void locate_batch(self, const double* x, Py_ssize_t n) noexcept nogil:
        cdef int64_t key[2]
        cdef Py_ssize_t k
        for k in range(n):
            self.needs_only_tiles[k] = find_on_tiles(self.cells, x + k * self.dim, key,
                                                     self.positions + k)
            if not self.needs_only_tiles[k]:
                self.positions[k].offset[0] = self.positions[k].offset[1] = 0

    cdef void add_step(self, const Addition* step) noexcept nogil:
        cdef Py_ssize_t k = step.i % MF_BATCH
        if self.needs_only_tiles[k]:
            mf_tile_sums(active_isa()).add_one(&self.spec, &self.weights[0, 0], self.positions + k,
                                               self.started, k, step.amounts)
            self.report_writes(self.positions + k, 1)
            self.list_absorbed(step.x, step.amounts)
            return
        self.add(step.x, step.amounts)
        self.has_new_terms = True

    cdef bint run_fused(self, const double* x, const double* y, const mf_steps* steps,
                        Py_ssize_t n, double* values) noexcept nogil:
        """Give runs of samples that need only tiles to the C loop, and take the others singly."""
        cdef const mf_tile_ops* ops = mf_tile_sums(active_isa())
        cdef mf_position positions[MF_BATCH]
        cdef double amounts[MF_MOST_FUNCTIONS]
        cdef double explicit[MF_MOST_FUNCTIONS]
        cdef mf_steps rest
        cdef Neighbourhood sample
        cdef Py_ssize_t k, size, most, i = 0, stride = self.n_functions
        while i < n:
            size, most = 0, min(n - i, MF_BATCH)
            while size < most and find_on_tiles(self.cells, x + (i + size) * self.dim, sample.key,
                                                positions + size):
                size += 1
            if size:
                rest = mf_steps_from(steps[0], i)
                ops.learn(&self.spec, &self.weights[0, 0], positions, x + i * self.dim, y + i,
                          &rest, size, values + i * stride)
                self.report_writes(positions, size)
                for k in range(i, i + size if self.absorbed >= 0 else i):
                    fill_amounts(steps, k, y[k], values[k * stride], amounts)
                    self.list_absorbed(x + k * self.dim, amounts)
                i += size
            if size < most:
                sample.position = positions[size]
                complete(self.cells, &sample)
                self.last_scan = self.sum_explicit(x + i * self.dim, &sample, explicit)
                ops.evaluate(&self.spec, &self.weights[0, 0], &sample.position, 1,
                             values + i * stride)
                for k in range(stride):
                    values[i * stride + k] += explicit[k]
                fill_amounts(steps, i, y[i], values[i * stride], amounts)
                self.add_at(x + i * self.dim, &sample, amounts)
                i += 1
        return True

    cdef Py_ssize_t rule_points(self) noexcept nogil:
        return min(MF_BATCH, points_at_once(self))

    cdef bint run_rule(self, const double* points, Py_ssize_t n_points, const mf_rule* rule,
                       Py_ssize_t n, double* values) noexcept nogil:
        """On a line, once no terms are listed, take points that all need only tiles."""
        cdef int64_t key[2]
        cdef Py_ssize_t i
        if self.dim > 1 or self.absorbed >= 0:
            return False
        for i in range(n_points):
            if not find_on_tiles(self.cells, points + i, key, self.positions + i):
                return False
        mf_tile_sums(active_isa()).follow(&self.spec, &self.weights[0, 0], self.positions, points,
                                          n_points, rule, self.scaling.functions, n, values)
        self.report_writes(self.positions, n)
        return True

    cdef void add(self, const double* x, const double* amounts) noexcept nogil:
        cdef Neighbourhood sample
        if find_on_tiles(self.cells, x, sample.key, &sample.position):
            self.add_to_tiles(&sample.position, amounts)
            self.list_absorbed(x, amounts)
        else:
            complete(self.cells, &sample)
            self.add_at(x, &sample, amounts)

    cdef void add_at(self, const double* x, Neighbourhood* sample,
                     const double* amounts) noexcept nogil:
        """Add a term after a scan, and give tiles to the cell that has cost most, if any is due."""
        cdef Py_ssize_t k, middle = self.n_around // 2
        cdef GridCell* cell
        cdef GridCell* costliest = NULL
        cdef bint tiles_are_cheap = self.dim == 1 or self.tile_rescaler.size < FREE_WEIGHTS
        cdef int to_beat = 0 if tiles_are_cheap else MOST_SCAN_COST - 1
        for k in range(self.n_around):
            cell = sample.around[k]
            if cell.newest and max(llabs(cell.key[0]), llabs(cell.key[1])) < LAST_TILED:
                cell.scan_cost += SCAN + cell.n_explicit
                if cell.scan_cost > to_beat:
                    costliest, to_beat = cell, cell.scan_cost
        if sample.around[middle].is_tiled:
            self.add_to_tiles(&sample.position, amounts)
            self.list_absorbed(x, amounts)
        else:
            self.add_explicit(x, sample.key, amounts)
            for k in range(self.n_around):
                sample.around[k].only_tiles = False
        if costliest != NULL:
            self.give_tiles(costliest)

    cdef inline void add_to_tiles(self, const mf_position* position,
                                  const double* amounts) noexcept nogil:
        mf_tile_sums(active_isa()).add(&self.spec, &self.weights[0, 0], position, amounts, 1)
        self.report_writes(position, 1)

    cdef void add_explicit(self, const double* x, const int64_t* key,
                           const double* amounts) noexcept nogil:
        cdef GridCell* cell = self.cells.find_or_add(key[0], key[1])
        cell.newest = self.new_term(x, amounts, cell.newest)
        cell.n_explicit += 1

    cdef inline void list_absorbed(self, const double* x, const double* amounts) noexcept nogil:
        if self.absorbed >= 0:
            self.absorbed = self.new_term(x, amounts, self.absorbed)

    cdef int32_t new_term(self, const double* x, const double* amounts,
                          Py_ssize_t older) noexcept nogil:
        """Put a term at the head of the list that starts at `older`, and return its place."""
        cdef Py_ssize_t j, term = self.vacant
        if term:
            self.vacant = self.older[term]
        else:
            term, self.n_places = self.n_places, self.n_places + 1
            self.count_in_use()
        for j in range(self.dim):
            self.centres[term, j] = x[j]
        for j in range(self.n_functions):
            self.coefficients[j, term] = amounts[j]
        self.older[term], self.n_terms = <int32_t> older, self.n_terms + 1
        if self.term_rescaler.wants_marks(16):
            self.term_rescaler.mark(term, term + 1)
        return <int32_t> term

    cdef int32_t tile_of(self, int64_t first, int64_t second) noexcept nogil:
        """The tile of the cell with this key, made if need be."""
        cdef GridCell* cell = self.cells.find_or_add(first, second)
        if cell.tiles[0] == 0:
            cell.tiles[0], self.n_tiles = <int32_t> self.n_tiles, self.n_tiles + 1
            self.count_in_use()
        return cell.tiles[0]

    cdef void give_tiles(self, GridCell* cell) noexcept nogil:
        """Give a cell the tiles that its windows reach, and move its explicit terms onto them."""
        cdef GridCell* around[9]
        cdef double amounts[MF_MOST_FUNCTIONS]
        cdef int64_t key[2]
        cdef mf_position position
        cdef Py_ssize_t k, term
        for k in range(self.n_corners):
            cell.tiles[k] = (self.tile_of(cell.key[0] + k, 0) if self.dim == 1
                             else self.tile_of(cell.key[0] + k // 2, cell.key[1] + k % 2))
        cell.is_tiled, cell.scan_cost, cell.n_explicit = True, 0, 0
        while cell.newest:
            term = cell.newest
            for k in range(self.n_functions):
                amounts[k], self.coefficients[k, term] = self.coefficients[k, term], 0
            find_on_tiles(self.cells, &self.centres[term, 0], key, &position)
            self.add_to_tiles(&position, amounts)
            cell.newest, self.older[term], self.vacant = self.older[term], self.vacant, term
            self.n_terms -= 1
            self.list_absorbed(&self.centres[term, 0], amounts)
        find_around(self.cells, cell.key, around)
        for k in range(self.n_around):
            self.update_only_tiles(around[k])

    cdef void update_only_tiles(self, GridCell* cell) noexcept nogil:
        cdef GridCell* around[9]
        cdef Py_ssize_t k
        if cell.is_tiled:
            find_around(self.cells, cell.key, around)
            cell.only_tiles = True
            for k in range(self.n_around):
                cell.only_tiles &= around[k].newest == 0

    cdef void rescale(self, double scale, double weight) noexcept nogil:
        self.tile_rescaler.rescale(scale, weight)
        self.term_rescaler.rescale(scale, weight)

    cdef inline void report_writes(self, const mf_position* positions, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i, k
        if self.tile_rescaler.wants_marks(n * self.area):
            for i in range(n):
                for k in range(self.n_corners):
                    self.tile_rescaler.mark_chunk(positions[i].tiles[k])

    # For Python.

    def on_tiles(self, const double[:, ::1] x):
        """The part of the prediction that does not come from explicit terms."""
        cdef double[:, ::1] values = np.empty((x.shape[0] + 1, self.n_functions))
        if x.shape[0]:
            self.evaluate_with(0, &x[0, 0], x.shape[0], &values[0, 0])
        return self.scaling.combine(np.asarray(values)[:x.shape[0]].T)

    def get_state(self):
        return self._state(self.absorbed < 0)

    def _state(self, bint without_absorbed):
        cdef int64_t[:, ::1] cells = np.empty((self.cells.n - 1, 4), np.int64)
        cdef int64_t[:, ::1] keys = np.empty((self.n_tiles - 1, 2), np.int64)
        cdef Py_ssize_t[::1] newest = np.empty(self.cells.n - 1, np.intp)
        cdef Py_ssize_t number
        cdef const GridCell* cell
        for number in range(self.cells.n - 1):
            cell = self.cells.rows + number + 1
            cells[number, 0], cells[number, 1] = cell.key[0], cell.key[1]
            cells[number, 2], cells[number, 3] = cell.is_tiled, cell.scan_cost
            if cell.tiles[0]:
                keys[cell.tiles[0] - 1, 0], keys[cell.tiles[0] - 1, 1] = cell.key[0], cell.key[1]
            newest[number] = cell.newest
        return FunctionStore.get_state(self) | {
            "plots": np.asarray(cells),
            "tile_keys": np.asarray(keys),
            "vectors": np.asarray(self.weights)[:, self.area:self.n_tiles * self.area].copy(),
            "terms": self._listed(newest),
            "retired": None if without_absorbed else self._listed(np.array([self.absorbed])),
            "next_census": self.next_compaction,
        }

    def _listed(self, const Py_ssize_t[::1] newest):
        """The terms of the lists that start there, oldest first."""
        cdef Py_ssize_t[::1] order = np.empty(self.n_places, np.intp)
        cdef Py_ssize_t number, term, first = self.n_places
        for number in range(newest.shape[0]):
            term = newest[number]
            while term:
                first -= 1
                order[first], term = term, self.older[term]
        terms = np.asarray(order)[first:]
        return np.hstack([np.asarray(self.centres)[terms], np.asarray(self.coefficients).T[terms]])

    def set_state(self, state):
        cdef const int64_t[:, :] cells = state["plots"], keys = state["tile_keys"]
        cdef const double[:, ::1] terms = np.ascontiguousarray(state["terms"])
        cdef Neighbourhood sample
        cdef Py_ssize_t i
        super().set_state(state)
        self.cells.grow(cells.shape[0])
        for i in range(cells.shape[0]):
            self.cells.find_or_add(cells[i, 0], cells[i, 1]).scan_cost = <int32_t> cells[i, 3]
        self.grow(keys.shape[0], terms.shape[0])
        for i in range(keys.shape[0]):
            self.tile_of(keys[i, 0], keys[i, 1])
        np.asarray(self.weights)[:, self.area:self.n_tiles * self.area] = state["vectors"]
        for i in range(terms.shape[0]):
            locate(self.cells, &terms[i, 0], sample.key, &sample.position)
            self.add_explicit(&terms[i, 0], sample.key, &terms[i, self.dim])
        for i in range(cells.shape[0]):
            if cells[i, 2]:
                self.reserve(1)
                self.give_tiles(find_cell(self.cells, cells[i, 0], cells[i, 1]))
        if state["retired"] is None:
            self.absorbed = -1
        else:
            terms = np.ascontiguousarray(state["retired"])
            self.grow(0, terms.shape[0])
            for i in range(terms.shape[0]):
                self.list_absorbed(&terms[i, 0], &terms[i, self.dim])
        self.next_compaction = state["next_census"]


cdef widened(double[:, ::1] vectors, Py_ssize_t used, Py_ssize_t needed):
    """An array of at least `needed` columns that starts with the first `used` of `vectors`."""
    wider = aligned_zeros((vectors.shape[0], (needed * 3 // 2 + 15) // 16 * 16))
    used = min(used, vectors.shape[1])
    wider[:, :used] = np.asarray(vectors)[:, :used]
    return wider
