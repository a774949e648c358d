"""The axes of a sweep: how their values are labelled, found again, stored and put into words.

A value can be anything, so it has three forms. Its *key* is hashable, and is part of a case's
label. Its *plain* form has only numbers, text, None and tuples, for frames and files. Its *words*
are for people. Within an axis, no two values share any form.
"""

import collections
import functools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from mixfast._lib.text import briefly, described

# On these axes a value that is not a number says what it is, so captions leave out the name.
SELF_EXPLAINING = ("label", "copula", "chain", "kernel")
LONGEST_WORDS = 100


class Axis:
    """A name, and the keys of its distinct values in the order of their first use."""

    def __init__(self, name: str, keys: Iterable[Hashable]) -> None:
        self.name, self.keys = name, list(dict.fromkeys(keys))
        self.positions = {key: k for k, key in enumerate(self.keys)}

    @functools.cached_property
    def plain(self) -> list[Any]:
        return _numbered([_plain(key) for key in self.keys])

    @functools.cached_property
    def words(self) -> list[str]:
        words = [f"{each:g}" if isinstance(each, float) else str(each) for each in self.plain]
        if len(set(words)) < len(words):
            words = list(map(str, self.plain))
        cut = LONGEST_WORDS - 3
        return _numbered([w if len(w) <= LONGEST_WORDS else f"{w[:cut]}..." for w in words])

    def caption(self, position: int) -> str:
        """Such as "lam 0.1" or "Frank(5.0)"."""
        is_bare = self.name == "label" and self.keys[position] is not None
        is_bare |= self.name in SELF_EXPLAINING and isinstance(self.plain[position], str)
        return self.words[position] if is_bare else f"{self.name} {self.words[position]}"

    def find(self, value: Any) -> int:
        """The position of a value. A float may be off by rounding, and text stands for objects."""
        if (key := key_of(value)) in self.positions:
            return self.positions[key]
        found = [k for k, each in enumerate(self.keys) if _matches(key, each, self.plain[k])]
        if len(found) != 1:
            listed = ", ".join([*self.words[:12], *["..."] * (len(self.keys) > 12)])
            raise KeyError(f"no case has the {self.name} {briefly(value)}; there are {listed}")
        return found[0]


def caption(axes: Sequence[Axis], point: Sequence[int], chosen: Iterable[int]) -> str:
    """A point's values on the `chosen` axes. One that is None is left out, unless all are."""
    chosen = sorted(chosen)
    shown = [k for k in chosen if axes[k].keys[point[k]] is not None] or chosen
    return ", ".join(axes[k].caption(point[k]) for k in shown)


def checked_grid(grid: Any) -> tuple[list[Axis], list[list[Any]]]:
    """The axes of a user's grid, and the values to pass for each."""
    if not isinstance(grid, Mapping) or not grid or not all(isinstance(k, str) for k in grid):
        raise TypeError('grid must be a dict such as {"lam": [0.1, 0.01]}, and not empty')
    axes, arguments = [], []
    for name, given in grid.items():
        if not np.iterable(given) or isinstance(given, str | bytes | Set):
            raise TypeError(
                f"grid[{name!r}] must be a list of values, or a dict from names to values, not "
                f"{briefly(given)}"
            )
        if not (values := list(given)):
            raise ValueError(f"grid[{name!r}] has no values")
        keys = [key_of(each) for each in values]
        axes.append(axis := Axis(name, keys))
        if len(axis.keys) < len(keys):
            repeated = next(key for k, key in enumerate(keys) if axis.positions[key] != k)
            raise ValueError(
                f"grid[{name!r}] has {briefly(repeated)} twice. Remove one, or give the values "
                'names, as in {"first": ..., "second": ...}'
            )
        arguments.append(list(given.values()) if isinstance(given, Mapping) else values)
    return axes, arguments


def key_of(value: Any) -> Hashable:
    """The value if it is hashable, with NumPy's types as Python's. Else a tuple, or its text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list) or type(value) is tuple:
        return tuple(map(key_of, value))
    try:
        hash(value)
    except TypeError:
        return described(value)
    return value


def _plain(key: Any) -> Any:
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, tuple):
        return tuple(map(_plain, key))
    if isinstance(key, int | float | str | None):
        return key
    return str(key) if _defines(key, "__str__") and not hasattr(key, "__name__") else described(key)


def _defines(value: Any, method: str) -> bool:
    return getattr(type(value), method) is not getattr(object, method)


def _numbered(forms: list[Any]) -> list[Any]:
    """The forms, with a number after those that several values share, as lambdas do."""
    counts, seen = collections.Counter(forms), collections.Counter[Any]()
    for k, form in enumerate(forms):
        if counts[form] > 1:
            seen[form] += 1
            forms[k] = f"{form} #{seen[form]}"
    return forms


def _matches(given: Any, key: Any, plain: Any) -> bool:
    """Whether `given` stands for a key that it does not equal."""
    if isinstance(given, float) and isinstance(key, int | float):
        return math.isclose(given, key, rel_tol=1e-12) or (math.isnan(given) and math.isnan(key))
    # Two objects that can compare themselves are different, however alike they print.
    can_compare = (
        type(given) is type(key) and _defines(key, "__eq__") and not isinstance(key, tuple)
    )
    return not can_compare and _plain(given) == plain
