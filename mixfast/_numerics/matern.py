"""The Matern function of any nu, from its form as a mixture of Gaussians.

At the distance r it is the mean of exp(-r^2 / (2 v)), where v has the law Gamma(nu) / nu. The
trapezoid rule in log v converges geometrically and has only positive terms. So it keeps its digits
for any nu and r, where the factors of the usual formula with a Bessel function overflow.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from mixfast._core.dense import product
from mixfast._lib.checks import Floats

# 2^OCTAVE_BITS and ROW_SIZE of src/simd/learning/kernel_values.h.
_PANELS, _ROW_SIZE = 32, 8
# The Chebyshev polynomial T_8 / 128 without its leading term, lowest power first.
_CHEBYSHEV = np.array([1, 0, -32, 0, 160, 0, -256, 0]) / 128
# A table's values below exp(-_FAR) are 0.
_FAR = 100.0


class MaternTable(NamedTuple):
    """Polynomials in r^2, on equal panels of each octave from `least` on.

    Their variable is the mantissa of r^2, in [1, 2), less the middle of the panel. The first is the
    constant 1 and the last is 0, which also serve beyond the ends.
    """

    least: float
    rows: Floats


def gaussian_mixture(nu: float) -> tuple[Floats, Floats]:
    """Weights and rates, such that the function is sum(weight exp(-rate r^2)) to about 1e-14."""
    step = min(0.25, 0.7 / math.sqrt(nu + 5.3))
    places, weights = _trapezoid_rule(nu, step, 36.0)
    return weights, np.exp(-step * np.maximum(places, -700 / step)) / 2


@functools.lru_cache(maxsize=32)
def matern_table(nu: float) -> MaternTable:
    """The function to about 5e-16."""
    # With whole steps to an octave, every octave needs the same few Gaussians, with other weights.
    per_octave = math.ceil(math.log(2) * math.sqrt(nu + 30) / 0.7)
    places, weights = _trapezoid_rule(nu, math.log(2) / per_octave, _FAR)
    # Near 0 the function is 1 less a multiple of r^2 or r^(2 nu).
    first = math.floor(max(-1022, -8 - 58 / min(nu, 1)))
    octaves = np.arange(first, places[-1] // per_octave + 10)
    # On an octave, a Gaussian is exp(-2^(power / per_octave) mantissa): 1 or 0 past these limits.
    limits = -64 * per_octave, 8 * per_octave
    residues = places[:per_octave] % per_octave
    powers = np.unique((per_octave * np.arange(-64, 10)[:, None] - residues).clip(*limits))
    shares = np.empty((len(octaves), len(powers)))
    for row, octave in zip(shares, octaves, strict=True):
        which = powers.searchsorted((per_octave * (octave - 1) - places).clip(*limits))
        row[:] = np.bincount(which, weights, len(powers))
    whole, part = np.divmod(powers, per_octave)
    rates = np.ldexp(2.0 ** (part / per_octave), whole)
    half = 0.5 / _PANELS
    exponents = -np.outer(rates, 1 + half * np.arange(1, 2 * _PANELS, 2))
    gaussians = np.exp(exponents)[:, :, None] * _exponential_series(-rates, half)[:, None]
    rows = product(shares, gaussians.reshape(len(rates), -1)).reshape(-1, _ROW_SIZE)
    # Near 1, a sum of the differences from 1 has less rounding.
    falls = product(shares, np.expm1(exponents)).ravel()
    rest = product(shares, gaussians[:, :, 0] - np.exp(exponents)).ravel()
    rows[:, 0] = np.where(falls > -0.5, 1 + (falls + rest), rows[:, 0])
    rows[rows[:, 0] < math.exp(-_FAR)] = 0
    rows[0] = np.eye(_ROW_SIZE)[0]
    rows.flags.writeable = False
    return MaternTable(math.ldexp(1, first), rows)


def _trapezoid_rule(nu: float, step: float, far: float) -> tuple[np.ndarray, Floats]:
    """The nodes of log v in steps, up to where the density falls by exp(-far), and the weights."""
    below, above = (each / nu + math.sqrt(2 * each / nu) for each in (40, far))
    # A Gaussian with v = exp(-720) is 0 at any r^2 that is not subnormal.
    places = np.arange(-math.ceil(min(below, 720) / step), math.log1p(above) // step + 2, dtype=int)
    weights = np.exp(-nu * (np.expm1(step * places) - step * places))
    if below > 720:
        weights[0] /= -math.expm1(-nu * step)  # The geometric series of all the nodes before it.
    return places, weights / math.fsum(weights)


def _exponential_series(rates: Floats, half: float) -> Floats:
    """For each rate, the Chebyshev interpolant of exp(rate t) on [-half, half], in powers of t."""
    factors = np.outer(rates * half, 1 / np.arange(1, 2 * _ROW_SIZE))
    series = np.cumprod(np.column_stack([np.ones(len(rates)), factors]), axis=1)
    for power in range(2 * _ROW_SIZE - 1, _ROW_SIZE - 1, -1):
        series[:, power - _ROW_SIZE : power] -= np.outer(series[:, power], _CHEBYSHEV)
    return series[:, :_ROW_SIZE] / half ** np.arange(_ROW_SIZE)
