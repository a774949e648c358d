"""The interface of an index, which holds the adaptive engine's terms in a faster form.

An index is a plan, such as a basis or a set of pivots, from which stores are made. Such a store
defines `cost`, `evaluate`, `begin_steps` (which gives whole values), `add_many` and `rescale`, and
perhaps `start_block`, which is called after each `add_many`. It checks itself at each point that it
evaluates, and gives NaN where it would be wrong. Terms at such points are never added to it.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.store import FunctionStore
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool


class Request(NamedTuple):
    """What an index is fitted to. Costs are nominal nanoseconds, so that the choice is fixed."""

    space: Space
    tol: float
    # The centres of the terms so far, oldest first. Later inputs are expected to be like them.
    centres: Floats
    # The most for fitting an index, and for one step with it.
    most_set_up: float
    most_step_cost: float
    # To be asked now and then whether the call has been interrupted.
    pool: Pool


class Index(ABC):
    """The plan of one kind of index."""

    # What a saved state calls it.
    name: ClassVar[str]
    # Whether its store takes the steps itself, so that no terms need be kept. That store is a
    # whole `FunctionStore`, whose `prepare` raises an error where it would be wrong, and which
    # never gives NaN. `table()` gives its functions as a few terms, in the form of a direct
    # store's, and `inner_products()` gives <A, A>, <A, B> and <B, B>.
    takes_steps: ClassVar[bool] = False
    # Whether its store has no state, and is made again by replaying the log of its terms.
    is_replayed: ClassVar[bool] = False
    # The terms that it takes at a time, up to 64. Until then they are summed directly.
    period: ClassVar[int] = 64

    @classmethod
    @abstractmethod
    def fitted(cls, request: Request) -> Self | None:
        """An index that meets the request, or None. The result depends on nothing else."""

    @classmethod
    @abstractmethod
    def from_record(cls, space: Space, tol: float, record: dict[str, Any]) -> Self:
        """The inverse of `record`. The record may come from a damaged file, so it is checked."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """JSON values and arrays from which the same index is made again, bit for bit."""

    @property
    @abstractmethod
    def step_cost(self) -> float:
        """Nominal nanoseconds to evaluate one function at a point, and to add a term there."""

    @abstractmethod
    def new_store(self, scaling: Scaling) -> FunctionStore:
        """A store whose functions are all 0."""

    @abstractmethod
    def check_state(self, state: dict[str, Any], n_functions: int) -> None:
        """Refuse a store's state from a file unless it is safe to load."""

    def is_inside(self, x: Floats) -> NDArray[np.bool_] | None:
        """Which points it serves, if that is known without a store. No others may be added."""
        return None

    def step_cost_at(self, store: Any, x: Floats) -> float:
        """`step_cost` at a few points, for a store that holds its terms."""
        return self.step_cost

    @property
    def bytes_per_term(self) -> float:
        """Roughly what its store takes for each term."""
        return 0

    @property
    def unproven_error(self) -> float:
        """The error that K should have, if the store's checks are only samples; or else 0."""
        return 0


def hull(points: Floats) -> tuple[Floats, Floats]:
    """The least and the largest of each coordinate. NumPy is slow across short rows."""
    return np.array([each.min() for each in points.T]), np.array([each.max() for each in points.T])


def drifted(centres: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """A box around the centres, with room on each side to which the newest ones have drifted."""
    older, newest = centres[: 1 + len(centres) // 2], centres[-1 - len(centres) // 32 :]
    (first, last), (lowest, highest) = hull(older), hull(newest)
    width = np.maximum(last, highest) - np.minimum(first, lowest)
    falls, rises = (each.mean(axis=0) > 0.25 for each in (newest < first, newest > last))
    return np.where(falls, lowest - width, low), np.where(rises, highest + width, high)
