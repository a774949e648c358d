"""A quantile function as piecewise polynomials, which are fitted where they are first needed.

A piece is an octave of the tail probability min(u, 1 - u), so the tails keep their relative
accuracy. A piece that fails its check is split, at most twice, and what still fails is left to the
function itself. A piece depends only on its place, so the value at u depends on nothing but u.

The *position* of u is the number of doubles between its tail probability and 1/2. The leading bits
of the position name the piece, and the rest are the polynomial's variable t, in [0, 1).
"""

from libc.math cimport INFINITY, NAN, fabs, isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

cdef enum:
    N_NODES = 22
    # A row has a polynomial in Newton's form, the range of its values, and the least |value| that
    # it gives accurately.
    LOW = N_NODES
    HIGH
    FLOOR
    ROW_SIZE
    # A piece has 2^width positions, and is split into 2^SPLIT_BITS parts.
    OCTAVE_WIDTH = 52
    SPLIT_BITS = 4
    LEAST_WIDTH = OCTAVE_WIDTH - 2 * SPLIT_BITS
    N_OCTAVES = 1000
    # A piece's link is the number of its row, or minus the index of its first part's link. The
    # first two rows are NaN.
    UNFITTED = 0
    UNUSABLE = 1
    # Polynomials that are evaluated together, so that one's latency hides behind the others.
    GROUP = 8

cdef enum Verdict:
    ACCEPT
    SPLIT
    REJECT

cdef double TOLERANCE = 1e-13, EPSILON = 2.0**-52

cdef union Word:
    double value
    uint64_t bits

cdef uint64_t HALF_BITS = 0x3fe0000000000000ULL


cdef leja_nodes():
    """Chebyshev points of [0, 1] in Leja's order, in which Newton's form is stable.

    They have only 10 bits, so that both u and 1 - u are exact at them far into the upper tail.
    """
    points = np.round(1024 * np.sin(np.linspace(0, np.pi / 2, N_NODES)) ** 2) / 1024
    ordered, product = [0.0], 1.0
    while len(ordered) < N_NODES:
        product = product * np.abs(points - ordered[len(ordered) - 1])
        ordered.append(points[np.argmax(product)])
    return np.array(ordered)


cdef double[N_NODES] NODES = leja_nodes()
# From the values at the nodes to the coefficients of the Chebyshev series.
cdef double[N_NODES][N_NODES] TO_CHEBYSHEV = np.linalg.inv(
    np.cos(np.outer(np.arccos(2 * np.array(NODES) - 1), np.arange(N_NODES)))
)


cdef struct Place:
    # The index of the piece's link. The first link serves every u that has no octave.
    Py_ssize_t index
    uint64_t position
    int width


cdef inline Place place_of(const int32_t* links, double u) noexcept nogil:
    cdef Word tail
    cdef Place place
    tail.value = min(u, 1 - u)
    place.position, place.width = HALF_BITS - tail.bits, OCTAVE_WIDTH
    cdef uint64_t octave = place.position >> OCTAVE_WIDTH
    place.index = 1 + 2 * octave + (u > 0.5) if octave < N_OCTAVES else 0
    while links[place.index] < 0:
        place.width -= SPLIT_BITS
        place.index = (place.position >> place.width) % (1 << SPLIT_BITS) - links[place.index]
    return place


cdef Py_ssize_t evaluate(const int32_t[::1] links, const double[:, ::1] rows, const double[::1] u,
                         double[::1] out) noexcept nogil:
    """Fill `out`, with NaN where the table has no value. Return the number of those."""
    cdef const double* row[GROUP]
    cdef double[GROUP] t, x
    cdef Place place
    cdef Word fraction
    cdef Py_ssize_t first = 0, g, k, n = u.shape[0], n_missing = 0
    while first < n:
        for g in range(GROUP):
            place = place_of(&links[0], u[min(first + g, n - 1)])
            row[g] = &rows[links[place.index], 0]
            fraction.bits = place.position << (64 - place.width) >> 12 | HALF_BITS
            t[g], x[g] = 2 * fraction.value - 1, row[g][N_NODES - 1]
        for k in range(N_NODES - 2, -1, -1):
            for g in range(GROUP):
                x[g] = x[g] * (t[g] - NODES[k]) + row[g][k]
        for g in range(min(<Py_ssize_t> GROUP, n - first)):
            if fabs(x[g]) >= row[g][FLOOR]:
                out[first + g] = min(max(x[g], row[g][LOW]), row[g][HIGH])
            else:
                out[first + g] = NAN
                n_missing += 1
        first += GROUP
    return n_missing


cdef double error_of(const double* values, int n_terms) noexcept nogil:
    """The error of an interpolant with so many terms, from its last three Chebyshev coefficients.

    The factor covers a jump, a kink and noise, whose coefficients decay slowly or not at all.
    """
    cdef double coefficient, largest = 0
    cdef int j, k
    for k in range(n_terms - 3, n_terms):
        coefficient = 0
        for j in range(N_NODES):
            coefficient += TO_CHEBYSHEV[k][j] * (values[j] - values[0])
        largest = max(largest, fabs(coefficient))
    return 16 * largest


cdef bint keeps_relative_accuracy(const double* values) noexcept nogil:
    cdef double least = INFINITY, most = 0
    cdef int k
    for k in range(N_NODES):
        least = min(least, values[k] if values[0] > 0 else -values[k])
        most = max(most, fabs(values[k]))
    return least > 1e-290 and error_of(values, N_NODES) + 4 * EPSILON * most <= TOLERANCE * least


cdef Verdict fit(const double* values, bint changes_sign, double* row) noexcept nogil:
    """Fill a row from the values at the nodes, and check it."""
    cdef double[N_NODES] slopes
    cdef int j, k
    row[LOW], row[HIGH], row[FLOOR] = values[0], values[0], 0
    for k in range(N_NODES):
        row[k], row[LOW], row[HIGH] = values[k], min(row[LOW], values[k]), max(row[HIGH], values[k])
    for j in range(N_NODES - 1):
        for k in range(j + 1, N_NODES):
            row[k] = (row[k] - row[j]) / (NODES[k] - NODES[j])
    if not isfinite(row[N_NODES - 1]):
        return REJECT

    cdef double error = error_of(values, N_NODES), rise = row[HIGH] - row[LOW]
    cdef double most = max(-row[LOW], row[HIGH])
    # A law far from 0, or a tail near the end of its support, must be accurate on its own scale.
    if error <= 16 * TOLERANCE * rise + 32 * EPSILON * most:
        if rise == 0 or keeps_relative_accuracy(values):
            return ACCEPT
        if values[0] == 0:
            # As at the median of a symmetric law. The polynomial is t times that of the slopes.
            slopes[0] = 0
            for k in range(N_NODES - 1, 0, -1):
                slopes[k], slopes[0] = values[k] / NODES[k], row[k] - slopes[0] * NODES[k]
            if keeps_relative_accuracy(slopes):
                return ACCEPT
        row[FLOOR] = (error + 4 * EPSILON * most) / TOLERANCE
        if changes_sign and 1e-290 < row[FLOOR] < rise / 32:
            return ACCEPT
    # Smaller pieces do not help against the function's own rounding errors.
    cdef bint is_noise = error < 1e-8 * rise and error_of(values, N_NODES - 6) < 5 * error
    return REJECT if is_noise and rise < most * 3 / 4 else SPLIT


cdef class QuantileTable:
    """A fast stand-in for `function`, a quantile function of flat arrays.

    `changes_sign` says whether 0 is inside the support.
    """

    cdef object function
    cdef bint changes_sign
    # The links and the rows. They are replaced and never changed, so threads need no lock.
    cdef tuple pieces

    def __init__(self, function, bint changes_sign):
        self.function, self.changes_sign = function, changes_sign
        links = np.zeros(1 + 2 * N_OCTAVES, np.int32)
        links[0] = UNUSABLE
        self.pieces = links, np.full((2, ROW_SIZE), np.nan)

    def __call__(self, u):
        u = np.asarray(u, np.float64)
        return self.values_at(u.ravel(), self.pieces).reshape(u.shape)

    cdef values_at(self, u, tuple pieces):
        out = np.empty(len(u))
        cdef const int32_t[::1] links = pieces[0]
        cdef const double[:, ::1] rows = pieces[1]
        cdef const double[::1] levels = u
        cdef double[::1] values = out
        cdef Py_ssize_t n_missing
        with nogil:
            n_missing = evaluate(links, rows, levels, values)
        if n_missing:
            missing = np.isnan(out)
            u = u[missing]
            more = self.extended(pieces, u)
            out[missing] = self.function(u) if more is None else self.values_at(u, more)
        return out

    cdef tuple extended(self, tuple pieces, const double[::1] u):
        """The pieces after fitting those that `u` falls in, or None if all are fitted."""
        all_links = pieces[0].copy()
        cdef int32_t[::1] links = all_links
        cdef Place place
        cdef Py_ssize_t i, n_rows = len(pieces[1]), n_links = links.shape[0]
        wanted = []
        for i in range(u.shape[0]):
            place = place_of(&links[0], u[i])
            if links[place.index] == UNFITTED:
                links[place.index] = UNUSABLE
                wanted.append((place, u[i] > 0.5))
        if not wanted:
            return None

        all_rows = np.concatenate([pieces[1], np.empty((len(wanted), ROW_SIZE))])
        cdef double[:, ::1] rows = all_rows
        nodes = np.empty((len(wanted), N_NODES))
        cdef double[:, ::1] levels = nodes
        exact = [fill_nodes(each, upper, &levels[i, 0]) for i, (each, upper) in enumerate(wanted)]
        cdef double[:, ::1] values = np.full_like(nodes, np.nan)
        values.base[exact] = self.values_at_nodes(nodes[exact])
        cdef Verdict verdict
        for i in range(len(wanted)):
            place, verdict = wanted[i][0], fit(&values[i, 0], self.changes_sign, &rows[n_rows, 0])
            if verdict == ACCEPT:
                links[place.index] = n_rows
                n_rows += 1
            elif verdict == SPLIT and place.width > LEAST_WIDTH:
                links[place.index] = -n_links
                n_links += 1 << SPLIT_BITS
        parts = np.zeros(n_links - links.shape[0], np.int32)
        self.pieces = pieces = np.concatenate([all_links, parts]), all_rows[:n_rows]
        return pieces

    cdef values_at_nodes(self, nodes):
        """The function on each row of nodes, or NaN where it fails: no draw has asked for these."""
        try:
            with np.errstate(all="ignore"):
                return np.reshape(self.function(nodes.ravel()), nodes.shape)
        except Exception:
            if len(nodes) <= 1:
                return np.full_like(nodes, np.nan)
            return np.concatenate([self.values_at_nodes(row) for row in nodes[:, None]])


cdef bint fill_nodes(Place place, bint is_upper, double* levels) noexcept nogil:
    """Write the values of u at a piece's nodes, and return whether they are exact."""
    cdef uint64_t start = place.position >> place.width << place.width
    cdef Word tail
    cdef int k
    for k in range(N_NODES):
        tail.bits = HALF_BITS - start - <uint64_t> (NODES[k] * (<int64_t> 1 << place.width))
        levels[k] = 1 - tail.value if is_upper else tail.value
        if is_upper and 1 - levels[k] != tail.value:
            return False
    return True
