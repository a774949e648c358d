"""Dense linear algebra whose bits do not depend on the number of threads, as those of BLAS do.

A row of a product has the same bits whatever rows are beside it.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, frexp, hypot, ldexp, sqrt

from mixfast._core.isa cimport active_isa

import numpy as np


cdef enum:
    # The rows of a Gram matrix that are formed at once, and the columns that are solved at once.
    GRAM_ROWS = 48
    SOLVED_COLUMNS = 384


cdef inline mf_matrix matrix_of(const double[:, :] a) noexcept nogil:
    return mf_matrix(&a[0, 0], a.strides[0] // 8, a.strides[1] // 8)


cdef int require(bint are_matching) except -1:
    if not are_matching:
        raise ValueError("the arrays' shapes or strides do not match")
    return 0


cdef inline bint has_whole_rows(const double[:, :] a) noexcept nogil:
    return a.shape[0] == 0 or a.shape[1] <= 1 or a.strides[1] == 8


cpdef add_product(double[:, :] out, const double[:, :] a, const double[:, :] b, double sign):
    """Add sign * a @ b to `out`, each of whose rows is contiguous. The sign is 1 or -1."""
    cdef Py_ssize_t n = a.shape[0], k = a.shape[1], m = b.shape[1]
    require(out.shape[0] == n and b.shape[0] == k and out.shape[1] == m and has_whole_rows(out))
    if n and k and m:
        with nogil:
            mf_dense(active_isa()).add_product(n, k, m, sign, matrix_of(a), matrix_of(b),
                                               &out[0, 0], out.strides[0] // 8)


def product(const double[:, :] a, const double[:, :] b):
    """a @ b."""
    out = np.zeros((a.shape[0], b.shape[1]))
    add_product(out, a, b, 1)
    return out


def gram(const double[:, :] rows):
    """rows @ rows.T, in half the time."""
    cdef Py_ssize_t i, j, start, stop, n = rows.shape[0]
    cdef double[:, ::1] out = np.zeros((n, n))
    for start in range(0, n, GRAM_ROWS):
        PyErr_CheckSignals()
        stop = min(n, start + GRAM_ROWS)
        add_product(out[start:, start:stop], rows[start:], rows[start:stop].T, 1)
    for i in range(n):
        for j in range(i):
            out[j, i] = out[i, j]
    return out.base


def dot(const double[::1] a, const double[::1] b):
    require(a.shape[0] == b.shape[0])
    return mf_dense(active_isa()).dot(&a[0], &b[0], a.shape[0]) if a.shape[0] else 0.0


def dots(const double[:, :] rows, const double[::1] vector):
    """rows @ vector."""
    cdef Py_ssize_t i
    cdef double[::1] out = np.empty(rows.shape[0])
    require(rows.shape[1] == vector.shape[0] > 0 and has_whole_rows(rows))
    with nogil:
        for i in range(rows.shape[0]):
            out[i] = mf_dense(active_isa()).dot(&rows[i, 0], &vector[0], vector.shape[0])
    return out.base


cdef inline double distance(const mf_dense_ops* ops, const double* a, const double* b,
                            const double* weights, Py_ssize_t n, double remainder) noexcept nogil:
    """The weighted distance, also where the squares would overflow or underflow."""
    cdef double largest = 0, total = ops.squared_distance(a, b, weights, 1, n), scale
    cdef Py_ssize_t i
    cdef int exponent
    total += remainder * remainder
    if 1e-250 < total < 1e250:
        return sqrt(total)
    for i in range(n):
        largest = max(largest, fabs(a[i] - b[i]))
    frexp(largest, &exponent)
    scale = ldexp(1, -max(exponent, -1000))
    return hypot(sqrt(ops.squared_distance(a, b, weights, scale, n)) / scale, remainder)


def distances(const double[:, ::1] rows, const double[:, ::1] others,
              const double[::1] weights=None, Py_ssize_t n_parts=1,
              const double[:] remainders=None):
    """The weighted Euclidean distance of each of `others` from each row.

    The columns are cut into equal parts, and the shape is (others, rows, parts). Each of `others`
    may have one more entry in `remainders`, where the rows have 0.
    """
    cdef Py_ssize_t i, j, p, n = rows.shape[1] // n_parts
    cdef double[:, :, ::1] out = np.zeros((others.shape[0], rows.shape[0], n_parts))
    cdef const mf_dense_ops* ops = mf_dense(active_isa())
    cdef const double* part = NULL
    require(others.shape[1] == rows.shape[1] == n * n_parts > 0)
    require(weights is None or weights.shape[0] == rows.shape[1])
    require(remainders is None or remainders.shape[0] == others.shape[0])
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(others.shape[0]):
                for p in range(n_parts):
                    if weights is not None:
                        part = &weights[p * n]
                    out[j, i, p] = distance(ops, &rows[i, p * n], &others[j, p * n], part, n,
                                            0 if remainders is None else remainders[j])
    return out.base


def orthonormal_rows(const double[:, ::1] rows):
    """An orthonormal basis that spans each row to within its rounding, and the rows' coordinates.

    It is classical Gram-Schmidt, repeated for a row until a pass removes less than half of it.
    """
    cdef const mf_dense_ops* ops = mf_dense(active_isa())
    cdef Py_ssize_t i, j, rank = 0, n = rows.shape[1]
    cdef double[:, ::1] basis = np.empty((min(rows.shape[0], n) + 1, n))
    cdef double[::1] zeros = np.zeros(n), along = np.empty(rows.shape[0] + 1)
    cdef double[:, ::1] images = np.zeros((rows.shape[0], basis.shape[0]))
    cdef double whole, size, before, per_size
    cdef double* row
    with nogil:
        for i in range(rows.shape[0]):
            row, whole = &basis[rank, 0], distance(ops, &rows[i, 0], &zeros[0], NULL, n, 0)
            if whole < 1e-290:
                continue
            per_size = 1 / whole
            for j in range(n):
                row[j] = rows[i, j] * per_size
            size, before = 1, 4
            while 1e-15 < size < before / 2:
                for j in range(rank):
                    along[j] = ops.dot(&basis[j, 0], row, n)
                    images[i, j] += along[j] * whole
                ops.add_product(1, rank, n, -1, mf_matrix(&along[0], 0, 1),
                                mf_matrix(&basis[0, 0], n, 1), row, n)
                size, before = sqrt(ops.dot(row, row, n)), size
            if size > 1e-15 and rank < n:
                per_size, images[i, rank] = 1 / size, size * whole
                for j in range(n):
                    row[j] *= per_size
                rank += 1
    return basis.base[:rank], images.base[:, :rank]


def cholesky(const double[:, :] matrix, double shift=0, double least=0):
    """The pivoted Cholesky factor of a symmetric matrix plus `shift` times the identity.

    It stops at a pivot of `least` or less. It returns the lower triangular factor of the part in
    the pivots' rows and columns, and those rows.
    """
    cdef const mf_dense_ops* ops = mf_dense(active_isa())
    cdef Py_ssize_t i, j, best, rank = 0, n = matrix.shape[0]
    cdef double[:, ::1] upper = np.zeros((n, n))
    cdef double[::1] remaining = np.empty(n)
    cdef Py_ssize_t[::1] order = np.arange(n)
    cdef double per_root
    cdef double* row
    require(matrix.shape[1] == n)
    with nogil:
        for i in range(n):
            remaining[i] = matrix[i, i] + shift
        while rank < n:
            best = rank
            for i in range(rank, n):
                best = i if remaining[i] > remaining[best] else best
            if not remaining[best] > least:
                break
            order[rank], order[best] = order[best], order[rank]
            remaining[rank], remaining[best] = remaining[best], remaining[rank]
            for j in range(rank):
                upper[j, rank], upper[j, best] = upper[j, best], upper[j, rank]
            row = &upper[rank, 0]
            for i in range(rank, n):
                row[i] = matrix[order[rank], order[i]]
            ops.add_product(1, rank, n - rank, -1, mf_matrix(&upper[0, rank], 0, n),
                            mf_matrix(&upper[0, rank], n, 1), row + rank, 0)
            row[rank] = sqrt(remaining[rank])
            per_root = 1 / row[rank]
            for i in range(rank + 1, n):
                row[i] *= per_root
                remaining[i] -= row[i] * row[i]
            rank += 1
    return upper.base[:rank, :rank].T.copy(), order.base[:rank]


def solve_lower(const double[:, :] lower, double[:, :] rows):
    """Overwrite `rows` with the solution X of lower @ X = rows."""
    cdef const mf_dense_ops* ops = mf_dense(active_isa())
    cdef Py_ssize_t i, j, part, width, stride = rows.strides[0] // 8
    cdef double per_pivot
    cdef double* row
    require(lower.shape[0] == lower.shape[1] == rows.shape[0] and has_whole_rows(rows))
    with nogil:
        for part in range((rows.shape[1] + SOLVED_COLUMNS - 1) // SOLVED_COLUMNS):
            width = min(SOLVED_COLUMNS, rows.shape[1] - part * SOLVED_COLUMNS)
            for i in range(rows.shape[0]):
                row, per_pivot = &rows[i, part * SOLVED_COLUMNS], 1 / lower[i, i]
                ops.add_product(1, i, width, -1, mf_matrix(&lower[i, 0], 0, lower.strides[1] // 8),
                                mf_matrix(row - i * stride, stride, 1), row, 0)
                for j in range(width):
                    row[j] *= per_pivot


def solve_factored(const double[:, :] lower, const Py_ssize_t[::1] order, const double[::1] right):
    """Solve a system whose part in the rows and columns `order` is lower @ lower.T.

    The other unknowns are 0.
    """
    cdef const mf_dense_ops* ops = mf_dense(active_isa())
    cdef Py_ssize_t i, n = order.shape[0]
    cdef double[::1] out = np.zeros(right.shape[0]), work = np.empty(n)
    require(lower.shape[0] == lower.shape[1] == n <= right.shape[0] and has_whole_rows(lower))
    with nogil:
        for i in range(n):
            work[i] = (right[order[i]] - ops.dot(&lower[i, 0], &work[0], i)) / lower[i, i]
        for i in range(n - 1, -1, -1):
            out[order[i]] = work[i] / lower[i, i]
            ops.add_product(1, 1, i, -1, mf_matrix(&out[order[i]], 0, 1),
                            mf_matrix(&lower[i, 0], 0, 1), &work[0], 0)
    return out.base
