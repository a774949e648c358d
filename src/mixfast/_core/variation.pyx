"""The distance of a conditional law from the uniform one, from its cdf on a mesh.

That distance is the integral of max(1 - density, 0), which is the sum of all falls of
cdf(v) - v. Mass on a curve only makes that function rise, so it may be left out. A row here is
the function at the mesh's levels; it starts from 0 at v = 0, and ends at -missing at v = 1.
"""

from libc.math cimport fabs, floor

import numpy as np

cdef enum:
    # Nodes on each side that an interpolating polynomial uses.
    WING = 6

PADDING = WING

# From the values at -WING, ..., WING to the coefficients of the polynomial through them.
cdef double[:, ::1] TO_POWERS = np.ascontiguousarray(np.array([
    np.poly(others)[::-1] / np.prod(node - others)
    for node in range(-WING, WING + 1)
    for others in [np.setdiff1d(np.arange(-WING, WING + 1.0), [node])]
]).T)

ctypedef double (*Overshoot)(const double* turn) noexcept nogil


cdef inline double bend_at(const double* node) noexcept nogil:
    return (node - 1)[0] - 2 * node[0] + node[1]


cdef double smooth_overshoot(const double* turn) noexcept nogil:
    """How far the true extremum lies beyond the one at a node."""
    cdef double powers[2 * WING + 1]
    cdef double value, slope, bend, x = 0
    cdef int j, k, _
    for k in range(2 * WING + 1):
        powers[k] = 0
        for j in range(2 * WING + 1):
            powers[k] += TO_POWERS[k, j] * (turn[j - WING] - turn[0])
    for _ in range(5):
        value = slope = bend = 0
        for k in range(2 * WING, -1, -1):
            bend = bend * x + 2 * slope
            slope = slope * x + value
            value = value * x + powers[k]
        if bend != 0:
            x = min(max(x - slope / bend, -1.0), 1.0)
    return max(value if bend_at(turn) < 0 else -value, 0.0)


cdef double cautious_overshoot(const double* turn) noexcept nogil:
    """The same from a parabola, but only where the row has no kink."""
    cdef double bend = bend_at(turn), slope = turn[1] - turn[0] - bend / 2
    cdef int side
    for side in range(-1, 2, 2):
        if not fabs(bend_at(turn + side) - bend) < 0.3 * fabs(bend):
            return 0
    return slope * slope / (2 * fabs(bend))


cdef double falls(const double* row, Py_ssize_t n, double missing,
                  Overshoot overshoot) noexcept nogil:
    cdef double total = max(-row[0], 0.0) + max(row[n - 1] + missing, 0.0), fall
    cdef Py_ssize_t j
    for j in range(n - 1):
        fall = row[j] - row[j + 1]
        total += fall if fall > 0 else 0
    # Turns that are only rounding noise are many, and not worth refining.
    cdef double noise = 1e-11 * total
    for j in range(WING, n - WING):
        if (row[j] > row[j - 1]) != (row[j + 1] > row[j]) and fabs(bend_at(row + j)) > noise:
            total += overshoot(row + j)
    return total


def distances(const double[:, ::1] rows, double missing, bint smooth):
    cdef double[::1] out = np.empty(rows.shape[0])
    cdef Overshoot overshoot = cautious_overshoot
    cdef Py_ssize_t i
    if smooth:
        overshoot = smooth_overshoot
    with nogil:
        for i in range(rows.shape[0]):
            out[i] = falls(&rows[i, 0], rows.shape[1], missing, overshoot)
    return np.asarray(out)


def distances_between(const double[:, ::1] rows, double missing, const double[::1] places):
    """For smooth rows, at fractional row numbers at least PADDING from both ends."""
    cdef double[::1] out = np.empty(places.shape[0]), row = np.empty(rows.shape[1])
    cdef double weights[2 * WING]
    cdef const double* source
    cdef double* mixed = &row[0]
    cdef Py_ssize_t i, j, k, first, n = rows.shape[1]
    with nogil:
        for i in range(places.shape[0]):
            first = <Py_ssize_t> floor(places[i]) - WING + 1
            first = min(max(first, 0), rows.shape[0] - 2 * WING)
            lagrange(places[i] - first, weights)
            row[:] = 0
            for k in range(0, 2 * WING, 4):
                source = &rows[first + k, 0]
                for j in range(n):
                    mixed[j] += (weights[k] * source[j] + weights[k + 1] * source[n + j]
                                 + weights[k + 2] * source[2 * n + j]
                                 + weights[k + 3] * source[3 * n + j])
            out[i] = falls(mixed, n, missing, smooth_overshoot)
    return np.asarray(out)


cdef void lagrange(double x, double* weights) noexcept nogil:
    cdef double top, bottom
    cdef int j, k
    for k in range(2 * WING):
        top = bottom = 1
        for j in range(2 * WING):
            if j != k:
                top *= x - j
                bottom *= k - j
        weights[k] = top / bottom
