"""Pickles that name a class by its public name, so that private modules are free to move.

Stored pickles call `call` and `new` by these names in this module. Never move or rename them.
"""

import copyreg
import importlib
import operator
from typing import Any, ClassVar, SupportsIndex


def call(home: str, name: str, *arguments: Any) -> Any:
    return _find(home, name)(*arguments)


def new(home: str, name: str) -> Any:
    """An empty instance, for pickle to give its state to."""
    return object.__new__(_find(home, name))


class PickledByPublicName:
    """A base for public classes. `home` is the module that exports them, and is inherited.

    A class says what to pickle in the usual ways, with `__reduce__` or `__getstate__`.
    """

    __slots__ = ()
    _home: ClassVar[str] = "mixfast"

    def __init_subclass__(cls, home: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if home is not None:
            cls._home = home

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        reduced = super().__reduce_ex__(max(2, operator.index(protocol)))
        if isinstance(reduced, str):
            return reduced
        function, arguments, *state = reduced
        if function is copyreg.__newobj__:  # type: ignore[attr-defined]
            if _is_exported(self._home, type(self)):
                return new, (self._home, type(self).__name__), *state
        elif _is_exported(self._home, function):
            return call, (self._home, function.__qualname__, *arguments), *state
        return reduced


def _find(home: str, name: str) -> Any:
    return operator.attrgetter(name)(importlib.import_module(home))


def _is_exported(home: str, value: Any) -> bool:
    """False for a user's subclass, which pickle finds by its own name."""
    try:
        return _find(home, value.__qualname__) is value
    except AttributeError:
        return False
