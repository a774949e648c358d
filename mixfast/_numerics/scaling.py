"""Sums of products of numbers so small, or so large, that the products are out of range."""

import math

import numpy as np

from mixfast._lib.checks import Floats


def unit_of(*arrays: Floats | float) -> float:
    """A power of two near the largest magnitude. Dividing by it changes no digit."""
    largest = max(float(np.abs(each).max(initial=0)) for each in arrays)
    return math.ldexp(1.0, max(math.frexp(largest)[1], -1000))


def weighted_norm(weights: Floats | float, values: Floats) -> float:
    unit = unit_of(values)
    scaled = values / unit
    return unit * math.sqrt((weights * scaled * scaled).sum())
