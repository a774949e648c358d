"""Piecewise cubic interpolation. Importing SciPy's takes longer than most calls that need it.

Knots rise strictly, there are at least two, and points beyond them get the nearest cubic.
"""

import numpy as np

from mixfast._lib.checks import Floats


def spline(knots: Floats, values: Floats, x: Floats) -> Floats:
    """The cubic spline with not-a-knot ends, at x."""
    if len(knots) < 4:
        return np.polynomial.Polynomial.fit(knots, values, len(knots) - 1)(x)
    h = np.diff(knots)
    secants = np.diff(values) / h
    # The tridiagonal equations of the slopes. Row i has below[i - 1], diagonal[i] and above[i].
    first, last = (
        ((3 * h[i] + 2 * h[j]) * h[j] * secants[i] + h[i] ** 2 * secants[j]) / (h[i] + h[j])
        for i, j in [(0, 1), (-1, -2)]
    )
    right = [first, *3 * (h[1:] * secants[:-1] + h[:-1] * secants[1:]), last]
    diagonal = [h[1], *2 * (h[:-1] + h[1:]), h[-2]]
    below, above = [*h[1:], h[-1] + h[-2]], [h[0] + h[1], *h[:-1]]
    for i in range(len(h)):
        factor = below[i] / diagonal[i]
        diagonal[i + 1] -= factor * above[i]
        right[i + 1] -= factor * right[i]
    for i in reversed(range(len(h))):
        right[i] -= above[i] * right[i + 1] / diagonal[i + 1]
    return _hermite(knots, values, np.divide(right, diagonal), x)


def monotone_cubic(knots: Floats, values: Floats, x: Floats) -> Floats:
    """The interpolant that is monotone between any two knots (PCHIP), at x."""
    if len(knots) == 2:
        return spline(knots, values, x)
    h = np.diff(knots)
    secants, slopes = np.diff(values) / h, np.zeros(len(knots))
    # Inside, a weighted harmonic mean of the two secants, or 0 at a turn.
    before, after = secants[:-1], secants[1:]
    weighted = (2 * h[1:] + h[:-1]) * after + (h[1:] + 2 * h[:-1]) * before
    top = 3 * (h[1:] + h[:-1]) * before * after
    np.divide(top, weighted, out=slopes[1:-1], where=before * after > 0)
    for i, j in [(0, 1), (-1, -2)]:
        of_parabola = secants[i] + h[i] * (secants[i] - secants[j]) / (h[i] + h[j])
        slopes[i] = np.median([0, of_parabola, 3 * secants[i]])
    return _hermite(knots, values, slopes, x)


def _hermite(knots: Floats, values: Floats, slopes: Floats, x: Floats) -> Floats:
    i = np.searchsorted(knots[1:-1], x, side="right")
    h, rise = np.diff(knots)[i], np.diff(values)[i]
    s, left, right = (x - knots[i]) / h, h * slopes[i] - rise, h * slopes[i + 1] - rise
    return values[i] + s * (rise + (1 - s) * ((1 - s) * left - s * right))
