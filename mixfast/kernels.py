"""Kernels: immutable values that can be scaled (`2 * k`), added (`k1 + k2`) and called."""

from mixfast._kernels.base import Kernel
from mixfast._kernels.custom import Custom
from mixfast._kernels.radial import RBF, Matern
from mixfast._kernels.spline import PeriodicSpline
from mixfast._kernels.unbounded import Linear, Polynomial, Sobolev

__all__ = ["RBF", "Custom", "Kernel", "Linear", "Matern", "PeriodicSpline", "Polynomial", "Sobolev"]
