"""Recognising equal problems, so that the cases of a sweep can share their samples and errors.

A function that makes cases builds a new `Problem` for each, often with a new lambda. Two count as
equal if they are built alike from the same parts. To miss an equality only costs time.
"""

import functools
import hashlib
import pickle
import types
from collections.abc import Hashable
from typing import Any

# The packages whose objects are known by what they pickle. A user's are known by their identity,
# since they may leave out of a pickle what matters.
_BY_VALUE = ("mixfast", "numpy", "scipy")


def key_of(value: Any) -> Hashable:
    """A key that only equal values share, for as long as those values exist."""
    digest = hashlib.sha256()
    pickler = _Describer(types.SimpleNamespace(write=digest.update), pickle.HIGHEST_PROTOCOL)
    pickler.by_identity = []
    try:
        pickler.dump(value)
    except (TypeError, ValueError, RecursionError, pickle.PicklingError):
        return _Identity(value)
    return digest.digest(), tuple(pickler.by_identity)


class _Identity:
    """Equal only for the same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


class _Describer(pickle.Pickler):
    """Writes a pickle that is never loaded. A function is its code and the values that it holds."""

    by_identity: list[_Identity]

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        if isinstance(value, types.FunctionType):
            self.by_identity += [_Identity(value.__code__), _Identity(value.__globals__)]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            return tuple, (), (value.__name__, defaults, cells, vars(value))
        if isinstance(value, types.MethodType):
            # Pickle would give only the function's name, which another method may have too.
            return tuple, (), (value.__func__, value.__self__)
        kind = type(value)
        is_known = kind.__module__.partition(".")[0] in _BY_VALUE and not isinstance(value, type)
        if is_known or kind is functools.partial:
            return NotImplemented
        self.by_identity.append(_Identity(value))
        return tuple, ()
