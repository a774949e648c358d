"""The dictionary of kernel recursive least squares: centres, and features for their span.

With L the Cholesky factor of the centres' Gram matrix, the features of x are inv(L) K(centres, x),
as in the Nyström method. They are orthonormal in the kernel's space, so a function's K-norm is the
length of its weights. A new centre adds a row to L, and one feature. Removing a centre rotates the
later features, by Givens rotations that `Posterior.rotate_and_drop` then applies to the weights.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from mixfast._core.isa cimport active_isa
from mixfast._core.learning.kernel cimport MF_TILE, mf_sums
from mixfast._core.rls.triangles cimport MF_PAD, dot, mf_row_start, mf_triangles, padded

import numpy as np

from mixfast._core.arrays import aligned_zeros, extended, fill_triangle, triangle_entries

# A point's unexplained variance may fall below 0 by this share of K(x, x) through rounding.
cdef double ROUNDING_SLACK = 1e-4


cdef class Dictionary:
    """Centres in `dim` dimensions, with the Cholesky factor of their Gram matrix.

    Kernel values come from `kernel`, or if that is None from the Python function `gram`.
    """

    def __init__(self, Py_ssize_t dim, CompiledKernel kernel, gram):
        self.dim, self.kernel, self.gram = dim, kernel, gram
        if kernel is not None:
            self.layout = mf_layout(kernel.spec, 0, 0)
        self.tiles = np.zeros((0, dim, MF_TILE))
        self.factor = self.diagonals = self.inverse_diagonal = np.zeros(0)

    cdef int grow(self, Py_ssize_t capacity) except -1:
        """Make room for `capacity` centres, which is a multiple of MF_TILE."""
        self.tiles = extended(self.tiles, capacity // MF_TILE)
        self.factor = extended(self.factor, mf_row_start(capacity))
        self.diagonals = extended(self.diagonals, capacity)
        self.inverse_diagonal = extended(self.inverse_diagonal, capacity)
        self.scratch = aligned_zeros((2, capacity))
        self.cosines, self.sines = np.zeros(capacity), np.zeros(capacity)
        self.capacity = capacity
        return 0

    cdef void compiled_row(self, const double* x, double* row, Py_ssize_t first,
                           Py_ssize_t stop) noexcept nogil:
        """Fill row[first:stop], and the rest of its last tile. `first` starts a tile."""
        mf_sums(active_isa()).fill_row(&self.layout, &self.tiles[first // MF_TILE, 0, 0],
                                       stop - first, x, row + first)

    cdef double kernel_row(self, const double* x, double* row, Py_ssize_t first) except? -1 nogil:
        """Put K(centre, x) in `row`, and return K(x, x). A compiled kernel starts at `first`."""
        cdef double diagonal
        if self.kernel is not None:
            self.compiled_row(x, row, first, self.size)
            diagonal = self.kernel.diagonal(x)
        else:
            with gil:
                point = np.array(<double[:1, :self.dim]> <double*> x)
                values = self.gram(np.vstack([self.centres(), point]), point)[:, 0]
                np.asarray(<double[:self.size + 1]> row)[:] = values
                diagonal = row[self.size]
        if not 0 <= diagonal < INFINITY:
            with gil:
                raise ValueError(f"the kernel gives K(x, x) = {diagonal}; rescale the inputs")
        return diagonal

    cdef Py_ssize_t index_of(self, const double* x) noexcept nogil:
        """The index of the centre that equals x, or -1."""
        cdef Py_ssize_t index, j
        for index in range(self.size):
            j = 0
            while j < self.dim and self.tiles[index // MF_TILE, j, index % MF_TILE] == x[j]:
                j += 1
            if j == self.dim:
                return index
        return -1

    cdef double whiten(self, double* row, Py_ssize_t known, double diagonal) except? -1 nogil:
        """Turn a kernel row into features, of which it starts with some that are `known`.

        Returns the novelty: what they leave of `diagonal`.
        """
        mf_triangles(active_isa()).solve(&self.factor[0], known, self.size, row)
        cdef double novelty = diagonal - dot(row, row, self.size)
        if not novelty >= -ROUNDING_SLACK * diagonal:
            with gil:
                raise ValueError("the kernel is not positive semi-definite on these inputs, to "
                                 "the precision of float64")
        return max(novelty, 0.0)

    cdef void coefficients(self, double* weights, double* out) noexcept nogil:
        """The multiple of each K(centre, .) in a function. Its `weights` are destroyed."""
        mf_triangles(active_isa()).solve_transposed(&self.factor[0], self.size, weights, out)

    cdef void append(self, const double* x, const double* features, double diagonal,
                     bint removable) noexcept nogil:
        """Add the centre x. Its `features` end with the new one, the root of its novelty.

        Only a dictionary whose centres are `removable` keeps the inverse's diagonal up to date.
        """
        cdef Py_ssize_t j, n = self.size
        cdef double novelty = features[n] * features[n]
        if removable:
            memcpy(&self.scratch[0, 0], features, n * sizeof(double))
            self.coefficients(&self.scratch[0, 0], &self.scratch[1, 0])
            for j in range(n):
                self.inverse_diagonal[j] += self.scratch[1, j] * self.scratch[1, j] / novelty
        memcpy(&self.factor[mf_row_start(n)], features, (n + 1) * sizeof(double))
        for j in range(self.dim):
            self.tiles[n // MF_TILE, j, n % MF_TILE] = x[j]
        self.diagonals[n], self.inverse_diagonal[n] = diagonal, 1 / novelty
        self.size += 1

    cdef const double* inverse_column(self, Py_ssize_t index) noexcept nogil:
        """A column of the inverse Gram matrix, valid until the next call."""
        cdef double* unit = &self.scratch[0, 0]
        memset(unit, 0, padded(self.size) * sizeof(double))
        unit[index] = 1
        mf_triangles(active_isa()).solve(&self.factor[0], index - index % MF_PAD, self.size, unit)
        self.coefficients(unit, &self.scratch[1, 0])
        return &self.scratch[1, 0]

    cdef void remove(self, Py_ssize_t index, const double* inverse_column) noexcept nogil:
        """Remove a centre, given its column of the inverse Gram matrix.

        Features j and j + 1 are rotated for each j from `index` on, and the last is dropped.
        """
        cdef Py_ssize_t i, j, last = self.size - 1
        cdef double lost
        for i in range(self.size):
            lost = inverse_column[i] * (inverse_column[i] / inverse_column[index])
            if self.diagonals[i] * (self.inverse_diagonal[i] - lost) > 1:
                self.inverse_diagonal[i] -= lost
            else:
                self.inverse_diagonal[i] = 1 / self.diagonals[i]
        self.rotate_out(index)
        for i in range(index, last):
            self.diagonals[i] = self.diagonals[i + 1]
            self.inverse_diagonal[i] = self.inverse_diagonal[i + 1]
        for j in range(self.dim):
            for i in range(index, last):
                self.tiles[i // MF_TILE, j, i % MF_TILE] = (
                    self.tiles[(i + 1) // MF_TILE, j, (i + 1) % MF_TILE]
                )
            self.tiles[last // MF_TILE, j, last % MF_TILE] = 0
        self.size = last

    cdef void rotate_out(self, Py_ssize_t index) noexcept nogil:
        """Delete a row of L, and make L triangular again with Givens rotations of its columns."""
        cdef double* cosines = &self.cosines[0]
        cdef double* sines = &self.sines[0]
        cdef const double* old
        cdef double* new
        cdef double carried
        cdef Py_ssize_t row
        for row in range(index, self.size - 1):
            old, new = &self.factor[mf_row_start(row + 1)], &self.factor[mf_row_start(row)]
            mf_triangles(active_isa()).rotate_columns(&self.factor[0], row + 1, index, row,
                                                      cosines + index, sines + index)
            memcpy(new, old, row * sizeof(double))
            carried = old[row]
            new[row] = sqrt(carried * carried + old[row + 1] * old[row + 1])
            cosines[row], sines[row] = carried / new[row], old[row + 1] / new[row]
        memset(&self.factor[mf_row_start(self.size - 1)], 0, self.size * sizeof(double))

    cdef void refresh_inverse(self) noexcept nogil:
        """Compute the inverse's diagonal afresh, because each removal adds rounding errors."""
        cdef Py_ssize_t index
        for index in range(self.size):
            self.inverse_diagonal[index] = self.inverse_column(index)[index]

    def centres(self):
        tiles = np.asarray(self.tiles)[:(self.size + MF_TILE - 1) // MF_TILE]
        return tiles.transpose(0, 2, 1).reshape(-1, self.dim)[:self.size].copy()

    def get_state(self):
        return {
            "centres": self.centres(),
            "gram_factor": triangle_entries(self.factor, self.size),
            "diagonals": np.array(self.diagonals[:self.size]),
            "inverse_diagonal": np.array(self.inverse_diagonal[:self.size]),
        }

    def set_state(self, state):
        """Load a state, for which `grow` must have made room."""
        n = self.size = len(state["centres"])
        indices = np.arange(n)
        np.asarray(self.tiles)[indices // MF_TILE, :, indices % MF_TILE] = state["centres"]
        fill_triangle(self.factor, state["gram_factor"], n)
        np.asarray(self.diagonals)[:n] = state["diagonals"]
        np.asarray(self.inverse_diagonal)[:n] = state["inverse_diagonal"]
