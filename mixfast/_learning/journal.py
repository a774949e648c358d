"""The way back from a call that fails after it has changed a learner."""

from typing import Any, NamedTuple

import numpy as np

from mixfast._lib.checks import Floats

# Keeping a call takes as much as so many numbers, beside its samples.
_CALL = 100


class Call(NamedTuple):
    """The checked samples of one call. Each array has a row for each."""

    x: Floats
    y: Floats
    weights: Floats | None = None
    x_next: Floats | None = None


class Journal:
    """A model's earlier state, and the calls since then, which lead to its present one.

    To copy a large state before each short call would take quadratic time. So one copy serves
    until the calls are as large as it is.
    """

    def __init__(self, state: dict[str, Any], n_seen: int) -> None:
        self.state, self.n_seen, self._room = state, n_seen, _size_of(state)
        self.calls: list[Call] = []

    def add(self, call: Call) -> bool:
        """Keep a call that has succeeded, if there is room for it."""
        self._room -= _CALL + sum(map(_size_of, call))
        if self._room > 0:
            self.calls.append(Call._make(each if each is None else each.copy() for each in call))
            self.n_seen += len(call.x)
        return self._room > 0


def _size_of(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_size_of, value.values()))
    return value.size if isinstance(value, np.ndarray) else 0
