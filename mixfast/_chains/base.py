"""A chain as one input coordinate of a problem. Other folders see chains only so."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np

from mixfast._lib.checks import Floats
from mixfast._pickle import PickledByPublicName


class Stream(Protocol):
    """One endless stationary path, whose place can be saved as JSON values."""

    def take(self, n: int) -> Floats: ...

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
    def is_uniform(self) -> bool:
        return False


class Chain(PickledByPublicName, ABC):
    """The base of the public chains."""

    @abstractmethod
    def _as_coordinate(self) -> Coordinate: ...


def coordinate_of(chain: Chain) -> Coordinate:
    return chain._as_coordinate()
