"""Kernels: immutable values that can be added (``1 + k``), multiplied (``k1 * k2``) and called."""

from mixfast._learning.kernels.base import Constant, Kernel
from mixfast._learning.kernels.builtin import (
    RBF,
    Linear,
    Matern,
    PeriodicSpline,
    Polynomial,
    Sobolev,
)
from mixfast._learning.kernels.custom import Custom, Features

__all__ = [
    "RBF",
    "Constant",
    "Custom",
    "Features",
    "Kernel",
    "Linear",
    "Matern",
    "PeriodicSpline",
    "Polynomial",
    "Sobolev",
]
