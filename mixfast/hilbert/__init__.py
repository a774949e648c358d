"""Gradient descent along a chain in any Hilbert space: w <- w - t^-theta / eta * gradient."""

from mixfast.hilbert._descend import descend, descend_with, least_squares
from mixfast.hilbert._quadratic import Constants, constants

__all__ = ["Constants", "constants", "descend", "descend_with", "least_squares"]

# Pickles then name this module, whatever becomes of the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
