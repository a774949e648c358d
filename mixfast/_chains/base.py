"""A chain as one input coordinate of a problem. Other folders see chains only so."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from mixfast._lib.checks import Floats
from mixfast._lib.overrides import require_not_overridden
from mixfast._pickle import PickledByPublicName

# Nominal nanoseconds for one state of the fastest chains.
FASTEST_DRAW = 10.0


class Stream(Protocol):
    """One endless stationary path, whose place can be saved as JSON values."""

    def pieces(self, n: int) -> Iterator[Floats]:
        """The next n states, in pieces that each take a small part of a second to draw."""

    def snapshot(self) -> Any: ...

    def restore(self, snapshot: Any) -> None: ...


class Discretised(NamedTuple):
    """A finite chain that stands in for a coordinate."""

    # (n, 1) inputs, their transition matrix, and its stationary law.
    x: Floats
    P: Floats
    law: Floats
    # For each state, a row of points that are spread over its cell. None if it is exact.
    within: Floats | None = None


class Coordinate(ABC):
    # The public chain that it stands for.
    chain: "Chain"

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The ends of the stationary law. A chain without one raises a ValueError."""

    @abstractmethod
    def quantile(self, u: Floats) -> Floats: ...

    @abstractmethod
    def stream(self, rng: np.random.Generator) -> Stream: ...

    @abstractmethod
    def discretised(self, n_cells: int) -> Discretised: ...

    @property
    @abstractmethod
    def name(self) -> str:
        """Text by which a checkpoint knows the dependence. It must never change."""

    @abstractmethod
    def identifying_values(self, levels: Floats) -> Floats:
        """Numbers for what the name leaves out, given some fixed levels in (0, 1)."""

    @property
    def atoms(self) -> tuple[Floats, Floats] | None:
        """Its distinct values, rising, and their probabilities. None if it is continuous."""
        return None

    @property
    def n_values(self) -> float:
        return math.inf if self.atoms is None else len(self.atoms[0])

    @property
    def draw_cost(self) -> float:
        """Nominal nanoseconds for one state."""
        return FASTEST_DRAW

    @property
    def is_uniform(self) -> bool:
        return False


class Chain(PickledByPublicName, ABC):
    """The base of the public chains."""

    @abstractmethod
    def _as_coordinate(self) -> Coordinate: ...


def require_own_draws(chain: Chain) -> None:
    """Refuse a subclass whose `sample` may not follow its copula or its matrix."""
    require_not_overridden(
        chain,
        ["sample"],
        "For other dependence, subclass mixfast.copulas.Copula or use FiniteChain(P)",
    )


def coordinate_of(chain: Chain) -> Coordinate:
    return chain._as_coordinate()
