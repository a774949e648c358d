"""Bounds on the error of gradient descent along a mixing chain: as published, and as proven."""

from mixfast.bounds._settings import RKHS, Bound, Hilbert

__all__ = ["RKHS", "Bound", "Hilbert"]

# Pickles then name this module, whatever becomes of the private ones.
for _name in __all__:
    globals()[_name].__module__ = __name__
