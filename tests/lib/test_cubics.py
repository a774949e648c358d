"""The cubic interpolants against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline, PchipInterpolator

from mixfast._numerics.cubics import monotone_cubic, spline


@pytest.mark.parametrize("n", [2, 3, 4, 5, 60])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(spline, CubicSpline), (monotone_cubic, PchipInterpolator)]
)
def test_they_agree_between_and_beyond_uneven_knots(ours, theirs, n):
    rng = np.random.default_rng(n)
    for _ in range(20):
        # Rounding gives flat stretches.
        knots, values = np.cumsum(rng.lognormal(0, 2, n)), rng.normal(size=n).round(1)
        x = np.interp(np.linspace(0, n - 1, 4 * n), np.arange(n), knots)
        x = np.append(x, [2 * knots[0] - knots[1], 2 * knots[-1] - knots[-2]])
        expected = theirs(knots, values)(x)
        assert_allclose(ours(knots, values, x), expected, atol=1e-9 * np.abs(expected).max())
