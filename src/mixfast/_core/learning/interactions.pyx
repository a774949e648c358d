"""The kernel between two cells of the multipole tree: a polynomial in both points, or rough.

Nothing is assumed of the kernel. It is sampled along lines through both cells, which show the
degree that each coordinate needs, or that none is enough. It is then interpolated on a Chebyshev
grid, and the result is checked at probes: corners, middles and random points. Cells of the same
size and offset share their interaction if the kernel is the same at the probes, as a stationary
kernel is.

References
----------
Fong, W. and Darve, E. (2009). The black-box fast multipole method. Journal of Computational
Physics 228(23).
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, rint
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from mixfast._core.dense cimport mf_dense, mf_matrix
from mixfast._core.isa cimport active_isa
from mixfast._core.learning.store cimport check_running

import functools
import itertools

import numpy as np

from mixfast._core.arrays import aligned_zeros

cnp.import_array()


cdef enum:
    # The nodes along a line, and the most along an axis of a grid.
    FIBRE = 27
    MOST_NODES = 22
    MOST_PROBES = 32
    MOST_PANELS = 366
    # The most samples for one pair of cells, and in one call of the kernel.
    MOST_SAMPLES = 1 << 25
    SAMPLES_AT_ONCE = 1 << 16


def _rounded(u):
    """Few bits make a cell's points exact, however far it is from the origin."""
    return np.rint(4096 * u) / 4096


@functools.cache
def _interpolation():
    """For each number of nodes: Chebyshev's, and the matrix from values there to coefficients."""
    nodes, transforms = np.zeros((FIBRE + 1, FIBRE)), np.zeros((FIBRE + 1, FIBRE, FIBRE))
    for n in range(1, FIBRE + 1):
        nodes[n, :n] = _rounded(np.cos(np.linspace(0, np.pi, n))) if n > 1 else 0
        transforms[n, :n, :n] = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes[n, :n], n - 1))
    return nodes, transforms


@functools.cache
def _layout(dim):
    """The probes, the lines, each product's place in the basis or -1, and each place's degree."""
    lattice = np.array(list(itertools.product([-1.0, 0.0, 1.0], repeat=dim)))
    probes = np.vstack([lattice, _rounded(np.random.default_rng(0).uniform(-1, 1, (5, dim)))])
    fibres = [np.repeat(lattice[lattice[:, j] == 0], FIBRE, axis=0) for j in range(dim)]
    for j, lines in enumerate(fibres):
        lines[:, j] = np.resize(_interpolation()[0][FIBRE], len(lines))
    powers = np.indices((MOST_NODES,) * dim).reshape(dim, -1)
    every = np.indices((MF_MOST_DEGREE + 1,) * dim).reshape(dim, -1)
    every = every[:, np.lexsort([*-every[::-1], every.sum(axis=0)])]
    every = every[:, :mf_basis_size(dim, MF_MOST_DEGREE)]
    places = np.full((MF_MOST_DEGREE + 1,) * dim, -1, np.int32)
    places[tuple(every)] = np.arange(every.shape[1])
    return probes, np.vstack(fibres), places[tuple(powers)], every.sum(axis=0).astype(np.int32)


cdef object points_in(const Box* boxes, Py_ssize_t n, const double[:, ::1] u):
    cdef Py_ssize_t b, i, j, size = u.shape[0]
    cdef double[:, ::1] points = np.empty((n * size, u.shape[1]))
    for b in range(n):
        for i in range(size):
            for j in range(u.shape[1]):
                points[b * size + i, j] = boxes[b].centre[j] + boxes[b].half[j] * u[i, j]
    return points


cdef bint is_near(const double[:, :] known, const double[:, :] values, double error) noexcept:
    cdef Py_ssize_t i, j
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            if not fabs(known[i, j] - values[i, j]) <= error:
                return False
    return True


cdef Py_ssize_t product(const int* sizes, int n) noexcept nogil:
    return sizes[0] * product(sizes + 1, n - 1) if n else 1


@cython.final
cdef class Interaction:
    """The kernel between a source cell and a target cell."""


@cython.final
cdef class InteractionFitter:
    """Gives the kernel to within `error`. A value takes `pair_cost` nanoseconds."""

    def __init__(self, CompiledKernel kernel not None, double error, double pair_cost):
        self.kernel, self.error, self.pair_cost = kernel, error, pair_cost
        self.dim, self.latest = <int> kernel.spec.dim, {}
        self.nodes, self.transforms = _interpolation()
        self.probes, self.fibres, self.places, self.degrees = _layout(self.dim)

    def grid_size(self, source, target, half):
        """The samples that cells with these centres and half widths need, or 0 if they are rough."""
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
        """The interaction of each source with each target, row by row. All have the same size.

        A call that fails changes nothing.
        """
        cdef Py_ssize_t s, t, j, q = self.probes.shape[0], lines = self.fibres.shape[0]
        cdef const double[:, :] on_probes = self.sampled(sources, n, self.probes, targets, m,
                                                         self.probes)
        cdef const double[:, :] of_sources = None, of_targets = None, own
        cdef int sizes[2 * MF_MOST_AXES]
        cdef double cost = on_probes.size * self.pair_cost, n_bytes = 0
        cdef int rough
        cdef Interaction found
        cdef dict newer = {}
        cdef list result = []
        for s in range(n):
            for t in range(m):
                own = on_probes[s * q:s * q + q, t * q:t * q + q]
                key = tuple([(sources[s].half[j], rint((targets[t].centre[j] - sources[s].centre[j])
                                                       / sources[s].half[j]))
                             for j in range(self.dim)])
                earlier = newer.get(key) or self.latest.get(key)
                if earlier and is_near(earlier[1], own, self.error / 4):
                    result.append(earlier[0])
                    continue
                if of_sources is None:
                    of_sources = self.sampled(sources, n, self.fibres, targets, m, self.probes)
                    of_targets = self.sampled(targets, m, self.fibres, sources, n, self.probes)
                rough = self.count_nodes(of_sources[s * lines:(s + 1) * lines, t * q:t * q + q],
                                         sizes)
                rough |= self.count_nodes(of_targets[t * lines:(t + 1) * lines, s * q:s * q + q],
                                          sizes + self.dim)
                found = Interaction()
                if not rough and not self.fit(found, sources + s, targets + t, sizes, own, pool):
                    rough = (1 << self.dim) - 1
                found.rough_axes, newer[key] = rough, (found, own)
                result.append(found)
                if earlier:
                    cost += (2 * lines * q + (not rough) * product(sizes, 2 * self.dim)) * (
                        self.pair_cost + 4 * self.dim
                    )
                    n_bytes += 200 + 8 * found.n_entries
        self.latest.update(newer)
        self.own_cost, self.own_bytes = cost, n_bytes
        return result

    cdef object sampled(self, const Box* left, Py_ssize_t n, const double[:, ::1] on_left,
                        const Box* right, Py_ssize_t m, const double[:, ::1] on_right):
        """The kernel between the same points of each of some cells, and of each of some others."""
        return self.kernel.matrix(points_in(left, n, on_left), points_in(right, m, on_right))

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
                mf_matrix(&on_fibres[line * FIBRE, 0], on_fibres.strides[0] // 8, 1), coefficients, q,
            )
            for k in range(sizes[j], FIBRE):
                for p in range(q):
                    if fabs(coefficients[k * q + p]) > self.error / 12:
                        sizes[j] = <int> k + 1
        for j in range(self.dim):
            rough |= (sizes[j] > MOST_NODES) << j
            # Two nodes more than a constant needs would show a feature within the cell.
            sizes[j] = max(sizes[j], 3)
        return rough

    cdef bint fit(self, Interaction out, const Box* source, const Box* target, const int* sizes,
                  const double[:, :] at_probes, pool) except -1:
        """Interpolate the kernel on a grid of these sizes, and say whether that is accurate."""
        cdef Py_ssize_t n = product(sizes, self.dim), m = product(sizes + self.dim, self.dim)
        cdef Py_ssize_t j, rest, first = 0, n_rows = max(1, SAMPLES_AT_ONCE // m)
        if n * m > MOST_SAMPLES:
            return False
        cdef double[::1] room = np.empty(2 * n * m + (n + m) * self.dim)
        cdef int32_t[::1] places = np.empty(n + m, np.int32)
        cdef double* tensor = &room[0]
        cdef double* spare = tensor + n * m
        cdef double* points = spare + n * m
        self.fill_grid(source, sizes, points, &places[0])
        self.fill_grid(target, sizes + self.dim, points + n * self.dim, &places[n])
        while first < n:
            check_running(pool)
            with nogil:
                self.kernel.fill(points + first * self.dim, min(n_rows, n - first),
                                 points + n * self.dim, m, tensor + first * m)
            first += n_rows
        for j in range(2 * self.dim):
            # Each pass turns the first axis into coefficients, and moves it to the end.
            check_running(pool)
            with nogil:
                rest = n * m // sizes[j]
                memset(spare, 0, n * m * sizeof(double))
                mf_dense(active_isa()).add_product(
                    sizes[j], sizes[j], rest, 1,
                    mf_matrix(&self.transforms[sizes[j], 0, 0], FIBRE, 1),
                    mf_matrix(tensor, rest, 1), spare, rest,
                )
                transpose(spare, sizes[j], rest, tensor)
        # What is left out adds up, by a factor that depends on the kernel.
        for j in range(4):
            self.truncate(out, tensor, &places[0], n, &places[n], m, self.error / (8 << 2 * j))
            if self.agrees(out, at_probes):
                return True
        return False

    cdef void fill_grid(self, const Box* box, const int* sizes, double* points,
                        int32_t* places) noexcept:
        """Write a grid's points, and the place in the basis of each of its coefficients."""
        cdef Py_ssize_t i, j, rest, powers, unit
        for i in range(product(sizes, self.dim)):
            rest, powers, unit = i, 0, 1
            for j in range(self.dim - 1, -1, -1):
                points[i * self.dim + j] = (box.centre[j]
                                            + box.half[j] * self.nodes[sizes[j], rest % sizes[j]])
                powers += unit * (rest % sizes[j])
                rest, unit = rest // sizes[j], unit * MOST_NODES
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
        out.storage = aligned_zeros(out.n_entries + n_panels + 1)
        cdef double* entries = <double*> cnp.PyArray_DATA(out.storage)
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

    cdef bint agrees(self, Interaction found, const double[:, :] at_probes) noexcept:
        cdef double polynomial[MF_MOST_BASIS]
        cdef Py_ssize_t i, j
        cdef double value
        for i in range(self.probes.shape[0]):
            fill_section(&found.matrix, self.dim, &self.probes[i, 0], polynomial)
            for j in range(self.probes.shape[0]):
                value = -at_probes[i, j]
                mf_chebyshev_sums(active_isa()).evaluate(self.dim, found.matrix.target_degree,
                                                         &self.probes[j, 0], polynomial, 1, &value)
                if not fabs(value) <= self.error / 2:
                    return False
        return True


cdef void transpose(const double* matrix, Py_ssize_t n, Py_ssize_t m, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    for j in range(m):
        for i in range(n):
            out[j * n + i] = matrix[i * m + j]


cdef void fill_section(const mf_translation* matrix, int dim, const double* u,
                       double* polynomial) noexcept nogil:
    """The kernel as a polynomial on the target cell, for a source at u."""
    cdef double basis[MF_MOST_BASIS + MF_BASIS_PANEL]
    mf_chebyshev_sums(active_isa()).basis(dim, matrix.source_degree, u, basis)
    memset(polynomial, 0, mf_padded_basis_size(dim, matrix.target_degree) * sizeof(double))
    mf_chebyshev_sums(active_isa()).translate(matrix, basis, polynomial)
