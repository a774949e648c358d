"""The vectorised logarithms of the copulas' formulas, against mpmath."""

import functools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixfast._core.sampling import logarithms

# Each side of every change of formula, and sizes throughout the range of a double.
EDGES = np.outer([1e-300, 1e-150, 1, 300, 690, 700, 1e150, 1e300], [0.99, 1, 1.01]).ravel()
SIZES = np.concatenate([EDGES, np.logspace(-307, 308, 60), np.geomspace(1e-3, 60, 250)])
EXACT = {
    "log1p": (mp.log1p, np.append(SIZES, [*-SIZES[SIZES < 1], 2.0**-53 - 1])),
    "expm1": (mp.expm1, np.append(SIZES[SIZES < 709], -SIZES[SIZES < 1e4])),
    "asinh": (mp.asinh, np.append(SIZES, -SIZES)),
    "softplus": (lambda x: max(x, 0) + mp.log1p(mp.exp(-abs(x))), np.append(SIZES, -SIZES)),
    "log_one_minus_exp": (
        lambda x: mp.log(-mp.expm1(-x)) if x < 1 else mp.log1p(-mp.exp(-x)),
        SIZES,
    ),
    "log_cosh": (lambda x: mp.log1p(2 * mp.sinh(x / 2) ** 2), np.append(SIZES, -SIZES)),
}


@functools.cache
def exact(name):
    function, x = EXACT[name]
    with mp.workdps(30):
        return np.array([float(function(mp.mpf(each))) for each in x])


@pytest.mark.parametrize("name", EXACT)
def test_each_keeps_its_relative_accuracy(isa, name):
    function, x = getattr(logarithms, name), EXACT[name][1]
    found = function(x)
    assert_allclose(found, exact(name), rtol=1e-15, atol=1e-320)
    assert_array_equal(found, [function(each) for each in x])


def test_minus_log_uses_whichever_of_the_two_is_accurate(isa):
    small = SIZES[SIZES <= 0.5]
    assert_allclose(logarithms.minus_log(small, 1 - small), -np.log(small), rtol=1e-15)
    assert_allclose(logarithms.minus_log(1 - small, small), -np.log1p(-small), rtol=1e-15)
    assert_array_equal(logarithms.minus_log([0, 1, np.nan], [1, 0, np.nan]), [np.inf, 0, np.nan])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("log1p", [np.nan, -np.inf, 0, np.inf]),
        ("expm1", [-1, np.expm1(-1), 0, np.inf]),
        ("asinh", [-np.inf, np.arcsinh(-1), 0, np.inf]),
        ("softplus", [0, np.log1p(np.exp(-1)), np.log(2), np.inf]),
        ("log_one_minus_exp", [np.nan, np.nan, -np.inf, 0]),
        ("log_cosh", [np.inf, np.log(np.cosh(1)), 0, np.inf]),
    ],
)
def test_the_ends_of_each_domain(isa, name, expected):
    x = np.array([[-np.inf, -1, 0, np.inf, np.nan]] * 2).T
    assert_allclose(getattr(logarithms, name)(x).T, [[*expected, np.nan]] * 2, rtol=1e-15)
    assert getattr(logarithms, name)(np.empty((0, 3))).shape == (0, 3)
