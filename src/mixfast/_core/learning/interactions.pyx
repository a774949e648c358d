"""The kernel between two cells of the multipole tree: a polynomial in both points, or rough.

Nothing is assumed of the kernel. It is sampled along lines through both cells, which show the
degree that each coordinate needs, or that none is enough. It is then interpolated on a Chebyshev
grid, and the result is checked at probes: corners, middles and random points. Cells of the same
size and offset share their interaction if the kernel is the same at the probes, as a stationary
kernel is. So do their mirror images.

References
----------
Fong, W. and Darve, E. (2009). The black-box fast multipole method. Journal of Computational
Physics 228(23).
"""

cimport cython
from libc.math cimport fabs, log, rint, sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from mixfast._core.dense cimport mf_dense, mf_matrix
from mixfast._core.isa cimport active_isa
from mixfast._core.learning.store cimport check_running

import functools
import itertools

import numpy as np


cdef enum:
    # The nodes along a line, the most that it may need, and those that a second grid adds.
    FIBRE = 27
    MOST_NODES = 22
    SPARE_NODES = 2
    # Nodes are multiples of the half width over this.
    NODE_STEPS = 4096
    MOST_PROBES = 35
    MOST_PANELS = 366
    # The most samples for one pair of cells, and in one call of the kernel.
    MOST_SAMPLES = 1 << 25
    SAMPLES_AT_ONCE = 1 << 16
    # Nominal nanoseconds for a pair of cells, beside its samples.
    PAIR_COST = 1500


def _rounded(u):
    """Few bits make a cell's points exact, however far it is from the origin."""
    return np.rint(NODE_STEPS * u) / NODE_STEPS


@functools.cache
def _interpolation():
    """For each number of nodes: Chebyshev's, and the matrix from values there to coefficients."""
    nodes, transforms = np.zeros((FIBRE + 1, FIBRE)), np.zeros((FIBRE + 1, FIBRE, FIBRE))
    for n in range(1, FIBRE + 1):
        nodes[n, :n] = _rounded(np.cos(np.linspace(0, np.pi, n))) if n > 1 else 0
        values = np.polynomial.chebyshev.chebvander(nodes[n, :n], n - 1)
        transforms[n, :n, :n] = np.linalg.inv(values)
    return nodes, transforms


@functools.cache
def _samples(dim):
    """A cell's probes, where each goes under each reflection, and the points of its lines."""
    lattice = np.array(list(itertools.product([1.0, 0.0, -1.0], repeat=dim)))
    mirrors = 1 - 2 * (np.arange(2 ** dim)[:, None] >> np.arange(dim) & 1)
    random = np.random.default_rng(0).uniform(0.1, 1, (4 - dim, dim))
    probes = np.vstack([lattice, *(random * each for each in mirrors)])
    images = [((probes * each)[:, None] == probes).all(axis=2).argmax(axis=1) for each in mirrors]
    fibres = [np.repeat(lattice[lattice[:, j] == 0], FIBRE, axis=0) for j in range(dim)]
    for j, lines in enumerate(fibres):
        lines[:, j] = np.resize(_interpolation()[0][FIBRE], len(lines))
    return probes, np.array(images), np.vstack(fibres)


@functools.cache
def _basis(dim):
    """Each product's place in the basis or -1; and each place's degree, and sign by reflection."""
    powers = np.indices((MF_MOST_DEGREE + 1,) * dim).reshape(dim, -1)
    powers = powers[:, np.lexsort([*-powers[::-1], powers.sum(axis=0)])]
    powers = powers[:, :mf_basis_size(dim, MF_MOST_DEGREE)]
    places = np.full((MF_MOST_DEGREE + 1,) * dim, -1, np.int32)
    places[tuple(powers)] = np.arange(powers.shape[1])
    signs = np.ones((2 ** dim, MF_MOST_BASIS))
    signs[:, :powers.shape[1]] = (-1.0) ** ((np.arange(2 ** dim)[:, None] >> np.arange(dim) & 1)
                                            @ powers)
    return places.ravel(), powers.sum(axis=0, dtype=np.int32), signs


cdef inline double coordinate(InteractionFitter fitter, const Box* box, Py_ssize_t j,
                              double u) noexcept:
    """Of a point in a cell. Rounding must not take it to where the kernel may be undefined."""
    cdef double offset = box.half[j] * u, grain = fitter.grains[j]
    # A random probe keeps every bit that any cell can, or else a period might divide all offsets.
    if NODE_STEPS * u != rint(NODE_STEPS * u) and box.half[j] > NODE_STEPS * grain:
        offset = rint(offset / grain) * grain
    return min(max(box.centre[j] + offset, fitter.low[j]), fitter.high[j])


cdef object points_in(InteractionFitter fitter, const Box* boxes, Py_ssize_t n,
                      const double[:, ::1] u):
    cdef Py_ssize_t b, i, j, size = u.shape[0]
    cdef double[:, ::1] points = np.empty((n * size, u.shape[1]))
    for b in range(n):
        for i in range(size):
            for j in range(u.shape[1]):
                points[b * size + i, j] = coordinate(fitter, boxes + b, j, u[i, j])
    return points


cdef object offset_of(const Box* source, const Box* target, int dim, int* backward):
    """A key for the distance along each axis, and for the target's size where that differs.

    `backward` gets the axes along which the target comes first.
    """
    cdef double distance
    cdef int j
    cdef list key = []
    backward[0] = 0
    for j in range(dim):
        distance = rint((target.centre[j] - source.centre[j]) / min(source.half[j], target.half[j]))
        backward[0] |= (distance < 0) << j
        key.append(int(fabs(distance)))
        if target.half[j] != source.half[j]:
            key.append((j, target.half[j] / source.half[j]))
    return tuple(key)


cdef bint is_rough_where_they_touch(InteractionFitter fitter, Interaction found, const Box* source,
                                    const Box* target) noexcept:
    """Whether it is rough across their common face. Its kink is then a point, not a line."""
    cdef int j, across = 0
    cdef bint is_wide = False
    for j in range(fitter.dim):
        if fabs(target.centre[j] - source.centre[j]) > 1.5 * (source.half[j] + target.half[j]):
            return False
        across |= (target.centre[j] != source.centre[j]) << j
        is_wide |= source.half[j] + target.half[j] > fitter.widest_touching
    return is_wide or found.rough_in_source & found.rough_in_target & across


cdef Py_ssize_t product(const int* sizes, int n) noexcept nogil:
    return sizes[0] * product(sizes + 1, n - 1) if n else 1


@cython.final
cdef class Interaction:
    """The kernel between a source cell and a target cell."""

    def __dealloc__(self):
        free(self.storage)


@cython.final
cdef class InteractionFitter:
    """Gives the kernel to within `error`. A value takes `pair_cost` nanoseconds.

    If it `is_stationary`, it is known to depend only on the distance along each axis. `tol` is
    about the error over the kernel's size. Cells that touch, and are wider than `widest_touching`,
    count as rough. Samples stay between `low` and `high`.
    """

    def __init__(self, CompiledKernel kernel not None, double error, double tol, double pair_cost,
                 bint is_stationary, double widest_touching, low, high):
        self.low, self.high, self.widest_touching = low, high, widest_touching
        self.grains = 2 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
        # Enough for a kink that is one cell away. Splitting is cheaper than a higher degree.
        self.most_nodes = <int> min(4 - log(tol) / log(2 + sqrt(5)), MOST_NODES)
        self.is_stationary = is_stationary
        self.kernel, self.error, self.pair_cost = kernel, error, pair_cost
        self.dim, self.latest = <int> kernel.spec.dim, {}
        self.nodes, self.transforms = _interpolation()
        self.probes, self.images, self.fibres = _samples(self.dim)
        self.places, self.degrees, self.signs = _basis(self.dim)

    def on_basis(self, coefficients):
        """A padded vector on the basis and its degree, from coefficients with an axis for each."""
        places = _basis(self.dim)[0].reshape((MF_MOST_DEGREE + 1,) * self.dim)
        places = places[tuple(map(slice, coefficients.shape))]
        vector = np.zeros(MF_MOST_BASIS)
        vector[places[places >= 0]] = coefficients[places >= 0]
        return vector, self.degrees[np.flatnonzero(vector).max(initial=0)]

    def grid_size(self, source, target, half):
        """The samples that cells with these centres and half widths need, or 0 if rough."""
        cdef Box boxes[2]
        cdef int sizes[2 * MF_MOST_AXES]
        cdef int j, rough = 0
        for j in range(self.dim):
            boxes[0].centre[j], boxes[1].centre[j] = source[j], target[j]
            boxes[0].half[j] = boxes[1].half[j] = half[j]
        for j in range(2):
            values = self.sampled(boxes + j, 1, self.fibres, boxes + 1 - j, 1, self.probes)
            rough |= self.count_nodes(values, sizes + j * self.dim)
        return 0 if rough else product(sizes, 2 * self.dim)

    cdef list between(self, const Box* sources, Py_ssize_t n, const Box* targets, Py_ssize_t m,
                      pool):
        """The interaction of each source with each target, row by row, and the axes that it flips.

        The sources have one size. A call that fails changes nothing.
        """
        cdef Py_ssize_t s, t, q = self.probes.shape[0], lines = self.fibres.shape[0]
        cdef const double[:, :] on_probes = None, of_sources = None, of_targets = None, own
        cdef int sizes[2 * MF_MOST_AXES]
        cdef double cost = 0, n_bytes = 0, own_cost
        cdef int backward, direction
        cdef Interaction found
        cdef dict alike, newer = {}
        cdef dict latest = self.latest.setdefault((sources.half[0], sources.half[1],
                                                   sources.half[2]), {})
        cdef list result = []
        for s, t in itertools.product(range(n), range(m)):
            key = offset_of(sources + s, targets + t, self.dim, &backward)
            alike = newer.get(key) or latest.get(key, {})
            if on_probes is None and not (alike and self.is_stationary):
                on_probes = self.sampled(sources, n, self.probes, targets, m, self.probes)
                cost += on_probes.size * self.pair_cost * (not self.is_stationary)
            if on_probes is not None:
                own = on_probes[s * q:(s + 1) * q, t * q:(t + 1) * q]
            for direction, (found, known) in alike.items():
                if self.is_stationary or self.is_reflection(known, own, backward ^ direction):
                    result.append((found, backward ^ direction))
                    break
            if len(result) > s * m + t:
                continue
            earlier, own_cost = alike.get(backward), PAIR_COST
            found = earlier and self.guessed(earlier[0], sources + s, targets + t, own)
            if found is None:
                if of_sources is None:
                    of_sources = self.sampled(sources, n, self.fibres, targets, m, self.probes)
                    of_targets = self.sampled(targets, m, self.fibres, sources, n, self.probes)
                found = Interaction()
                found.rough_in_source = self.count_nodes(
                    of_sources[s * lines:(s + 1) * lines, t * q:(t + 1) * q], sizes
                )
                found.rough_in_target = self.count_nodes(
                    of_targets[t * lines:(t + 1) * lines, s * q:(s + 1) * q], sizes + self.dim
                )
                if is_rough_where_they_touch(self, found, sources + s, targets + t):
                    found.rough_in_source = found.rough_in_target = (1 << self.dim) - 1
                own_cost += (self.pair_cost + 4 * self.dim) * (
                    2 * lines * q + (not rough_axes(found)) * product(sizes, 2 * self.dim)
                )
                if not rough_axes(found):
                    self.fit_or_refine(found, sources + s, targets + t, sizes, own, pool)
            newer[key] = alike | {backward: (found, own)}
            result.append((found, 0))
            if earlier:
                cost, n_bytes = cost + own_cost, n_bytes + 200 + 8 * found.n_entries
        latest.update(newer)
        self.own_cost, self.own_bytes = cost, n_bytes
        return result

    cdef bint is_reflection(self, const double[:, :] known, const double[:, :] values,
                            int flips) noexcept:
        """Whether the kernel at the probes is as `known`, once some axes are flipped."""
        cdef const Py_ssize_t* image = &self.images[flips, 0]
        cdef Py_ssize_t i, j
        for i in range(values.shape[0]):
            for j in range(values.shape[1]):
                if not fabs(known[image[i], image[j]] - values[i, j]) <= self.error / 8:
                    return False
        return True

    cdef Interaction guessed(self, Interaction earlier, const Box* source, const Box* target,
                             const double[:, :] at_probes):
        """The interaction, if one of other cells with this offset gives it with no more samples."""
        cdef int sizes[2 * MF_MOST_AXES]
        cdef int j, shared_axes = 0
        cdef Interaction found = Interaction()
        for j in range(self.dim):
            sizes[j] = sizes[self.dim + j] = 3
            shared_axes |= (source.centre[j] == target.centre[j]) << j
        # A kink where two coordinates are equal is likely to be there again. That is always safe.
        if rough_axes(earlier):
            is_diagonal = earlier.rough_in_source == earlier.rough_in_target
            return earlier if is_diagonal and not rough_axes(earlier) & ~shared_axes else None
        if earlier.is_from_probes and self.fit(found, source, target, sizes, at_probes, None):
            return found
        return None

    cdef object sampled(self, const Box* left, Py_ssize_t n, const double[:, ::1] on_left,
                        const Box* right, Py_ssize_t m, const double[:, ::1] on_right):
        """The kernel between the same points of each of some cells, and of each of some others."""
        return self.kernel.matrix(points_in(self, left, n, on_left),
                                  points_in(self, right, m, on_right))

    cdef int count_nodes(self, const double[:, :] on_fibres, int* sizes) noexcept:
        """Find the nodes that each axis of a cell needs. Returns those that need too many."""
        cdef Py_ssize_t line, k, p, q = on_fibres.shape[1], n_lines = on_fibres.shape[0] // FIBRE
        cdef double coefficients[FIBRE * MOST_PROBES]
        cdef int j, rough = 0
        memset(sizes, 0, self.dim * sizeof(int))
        for line in range(n_lines):
            j = <int> (line * self.dim // n_lines)
            memset(coefficients, 0, FIBRE * q * sizeof(double))
            mf_dense(active_isa()).add_product(
                FIBRE, FIBRE, q, 1, mf_matrix(&self.transforms[FIBRE, 0, 0], FIBRE, 1),
                mf_matrix(&on_fibres[line * FIBRE, 0], on_fibres.strides[0] // 8, 1),
                coefficients, q,
            )
            for k in range(sizes[j], FIBRE):
                for p in range(q):
                    if fabs(coefficients[k * q + p]) > self.error / 24:
                        sizes[j] = <int> k + 1
        for j in range(self.dim):
            rough |= (sizes[j] > self.most_nodes) << j
        for j in range(self.dim):
            # Beside a rough axis, one that is barely smooth does not repay a split of its own.
            rough |= (rough != 0 and sizes[j] > max(self.most_nodes // 2, 3)) << j
            # Two nodes more than a constant needs would show a feature within the cell.
            sizes[j] = max(sizes[j], 3)
        return rough

    cdef int fit_or_refine(self, Interaction out, const Box* source, const Box* target, int* sizes,
                           const double[:, :] at_probes, pool) except -1:
        """Fit on a grid of these sizes, or else on a finer one, or else call the pair rough."""
        cdef int j
        if not self.fit(out, source, target, sizes, at_probes, pool):
            for j in range(2 * self.dim):
                sizes[j] += SPARE_NODES
            if not self.fit(out, source, target, sizes, at_probes, pool):
                out.rough_in_source = out.rough_in_target = (1 << self.dim) - 1
        return 0

    cdef bint fit(self, Interaction out, const Box* source, const Box* target, const int* sizes,
                  const double[:, :] at_probes, pool) except -1:
        """Interpolate the kernel on a grid of these sizes, and say whether that is accurate."""
        cdef Py_ssize_t n = product(sizes, self.dim), m = product(sizes + self.dim, self.dim)
        cdef Py_ssize_t i, j, first = 0, n_rows = max(1, SAMPLES_AT_ONCE // m)
        if n * m > MOST_SAMPLES:
            return False
        cdef double* tensor = <double*> malloc(8 * (2 * n * m + (n + m) * (self.dim + 1)))
        if tensor == NULL:
            raise MemoryError
        cdef double* points = tensor + 2 * n * m
        cdef int32_t* places = <int32_t*> (points + (n + m) * self.dim)
        try:
            self.fill_grid(source, sizes, points, places)
            self.fill_grid(target, sizes + self.dim, points + n * self.dim, places + n)
            out.is_from_probes = n == m == 3 ** <unsigned int> self.dim
            for i in range(n * m if out.is_from_probes else 0):
                tensor[i] = at_probes[i // m, i % m]
            while first < n and not out.is_from_probes:
                check_running(pool)
                with nogil:
                    self.kernel.fill(points + first * self.dim, min(n_rows, n - first),
                                     points + n * self.dim, m, tensor + first * m)
                first += n_rows
            self.transform(tensor, sizes, None if out.is_from_probes else pool)
            # What is left out adds up, by a factor that depends on the kernel.
            for j in range(6):
                self.truncate(out, tensor, places, n, places + n, m, self.error / (16 << j))
                if self.agrees(out, source, target, at_probes):
                    return True
            return False
        finally:
            free(tensor)

    cdef int transform(self, double* tensor, const int* sizes, pool) except -1:
        """Turn values on a grid into coefficients. There is room for as many again after them."""
        cdef Py_ssize_t j, rest, size = product(sizes, 2 * self.dim)
        for j in range(2 * self.dim):
            # Each pass transforms the first axis, and moves it to the end.
            check_running(pool)
            rest = size // sizes[j]
            memset(tensor + size, 0, 8 * size)
            mf_dense(active_isa()).add_product(
                sizes[j], sizes[j], rest, 1, mf_matrix(&self.transforms[sizes[j], 0, 0], FIBRE, 1),
                mf_matrix(tensor, rest, 1), tensor + size, rest,
            )
            transpose(tensor + size, sizes[j], rest, tensor)
        return 0

    cdef void fill_grid(self, const Box* box, const int* sizes, double* points,
                        int32_t* places) noexcept:
        """Write a grid's points, and the place in the basis of each of its coefficients."""
        cdef Py_ssize_t i, j, rest, powers, unit
        for i in range(product(sizes, self.dim)):
            rest, powers, unit = i, 0, 1
            for j in range(self.dim - 1, -1, -1):
                points[i * self.dim + j] = coordinate(self, box, j,
                                                      self.nodes[sizes[j], rest % sizes[j]])
                powers += unit * (rest % sizes[j])
                rest, unit = rest // sizes[j], unit * (MF_MOST_DEGREE + 1)
            places[i] = self.places[powers]

    cdef int truncate(self, Interaction out, const double* tensor, const int32_t* rows,
                      Py_ssize_t n, const int32_t* columns, Py_ssize_t m, double least) except -1:
        """Make the smallest matrix that holds each coefficient over `least`."""
        cdef int32_t heights[MOST_PANELS]
        cdef Py_ssize_t starts[MOST_PANELS]
        cdef Py_ssize_t i, j, p, last_row = -1, last_column = -1
        memset(heights, 0, sizeof(heights))
        for i in range(n):
            for j in range(m):
                if fabs(tensor[i * m + j]) > least and rows[i] >= 0 and columns[j] >= 0:
                    p = columns[j] // MF_BASIS_PANEL
                    heights[p] = max(heights[p], rows[i] + 1)
                    last_row, last_column = max(last_row, rows[i]), max(last_column, columns[j])
        cdef int n_panels = <int> ((last_column + MF_BASIS_PANEL) // MF_BASIS_PANEL)
        out.n_entries = 0
        for p in range(n_panels):
            starts[p] = out.n_entries
            out.n_entries += MF_BASIS_PANEL * heights[p]
        free(out.storage)
        out.storage = calloc(8 * out.n_entries + 4 * n_panels + 32, 1)
        if out.storage == NULL:
            raise MemoryError
        cdef double* entries = <double*> (<size_t> out.storage + 31 & ~(<size_t> 31))
        memcpy(entries + out.n_entries, heights, n_panels * sizeof(int32_t))
        out.matrix = mf_translation(entries, <int32_t*> (entries + out.n_entries), n_panels,
                                    self.degrees[max(last_row, 0)],
                                    self.degrees[max(last_column, 0)])
        for j in range(m):
            p = columns[j] // MF_BASIS_PANEL
            for i in range(n if 0 <= columns[j] <= last_column else 0):
                if 0 <= rows[i] < heights[p]:
                    entries[starts[p] + rows[i] * MF_BASIS_PANEL + columns[j] % MF_BASIS_PANEL] = (
                        tensor[i * m + j]
                    )
        return 0

    cdef void fill_section(self, const mf_translation* matrix, const double* u,
                           double* polynomial) noexcept nogil:
        """The kernel as a polynomial on the target cell, for a source at u."""
        cdef double basis[MF_MOST_BASIS + MF_BASIS_PANEL]
        cdef mf_translation_use use = mf_translation_use(&basis[0], &self.signs[0, 0], polynomial)
        mf_chebyshev_sums(active_isa()).basis(self.dim, matrix.source_degree, u, basis)
        memset(polynomial, 0, 8 * mf_padded_basis_size(self.dim, matrix.target_degree))
        mf_chebyshev_sums(active_isa()).translate(matrix, self.dim, 1, &use)

    cdef void place_probes(self, const Box* box, double* u) noexcept:
        """Where the probes of a cell truly lie, in its own coordinates."""
        cdef Py_ssize_t i, j
        for i in range(self.probes.shape[0]):
            for j in range(self.dim):
                u[i * self.dim + j] = (coordinate(self, box, j, self.probes[i, j])
                                       - box.centre[j]) / box.half[j]

    cdef bint agrees(self, Interaction found, const Box* source, const Box* target,
                     const double[:, :] at_probes) noexcept:
        cdef double polynomial[MF_MOST_BASIS]
        cdef double u[MOST_PROBES * MF_MOST_AXES]
        cdef double v[MOST_PROBES * MF_MOST_AXES]
        cdef Py_ssize_t i, j
        cdef double value
        self.place_probes(source, u)
        self.place_probes(target, v)
        for i in range(self.probes.shape[0]):
            self.fill_section(&found.matrix, u + i * self.dim, polynomial)
            for j in range(self.probes.shape[0]):
                value = -at_probes[i, j]
                mf_chebyshev_sums(active_isa()).evaluate(self.dim, found.matrix.target_degree,
                                                         v + j * self.dim, polynomial, 1, &value)
                if not fabs(value) <= self.error / 2:
                    return False
        return True


cdef void transpose(const double* matrix, Py_ssize_t n, Py_ssize_t m, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(m):
        for i in range(n):
            out[j * n + i] = matrix[i * m + j]
