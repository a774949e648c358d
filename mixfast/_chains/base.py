"""A chain as one input coordinate of a problem, which is how other folders see chains."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from mixfast._lib.checks import Floats
from mixfast._lib.overrides import require_not_overridden
from mixfast._lib.threads import Pool
from mixfast._pickle import PickledByPublicName

# Nominal nanoseconds for one state of the fastest chains.
FASTEST_DRAW = 10.0
# The snapshot of a stream that can get back to its place only by starting again.
NOT_STORED = "not stored"


class Stream(Protocol):
    """One endless path, whose place can be saved as JSON values."""

    def pieces(self, n: int) -> Iterator[Floats]:
        """The next n states, in pieces that each take a small part of a second to draw."""

    def snapshot(self) -> Any: ...

    def restore(self, snapshot: Any) -> None: ...


def drawn(stream: Stream, n: int, wanted: float = math.inf, pool: Pool | None = None) -> Floats:
    """The next n states, or the first of them if fewer are `wanted`."""
    pieces, left = [], int(min(n, wanted))
    for piece in stream.pieces(n):
        if pool:
            pool.check_running()
        if len(piece):
            pieces.append(piece[:left])
        if (left := left - len(piece)) <= 0 and wanted < n:
            break
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def first_column(states: Floats) -> Floats:
    return states if states.ndim == 1 else states[:, 0]


class Feed(ABC):
    """Where some columns of the inputs come from: a chain, or a process."""

    @property
    def dim(self) -> int:
        return 1

    @abstractmethod
    def checked_start(self, start: Any) -> Any:
        """A user's state before the first, as `stream` takes it. None stays None."""

    @abstractmethod
    def stream(self, rng: np.random.Generator, start: Any = None) -> Stream: ...

    @property
    @abstractmethod
    def name(self) -> str:
        """Text by which a checkpoint knows the dependence. It must never change."""

    @property
    def n_values(self) -> float:
        return math.inf

    @property
    def draw_cost(self) -> float:
        """Nominal nanoseconds for one state."""
        return FASTEST_DRAW


class Discretised(NamedTuple):
    """A finite chain that stands in for a coordinate."""

    # (n, 1) inputs, their transition matrix, and its stationary law.
    x: Floats
    P: Floats
    law: Floats
    # Whether its states are cells of a continuous chain.
    is_approximate: bool = False
    # Whether cells straddle edges that the chain seldom crosses, so that they may mix too fast.
    may_leak: bool = False


class Coordinate(Feed):
    """A chain whose stationary law is known."""

    # The public chain that it stands for.
    chain: "Chain"

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The ends of the stationary law. A chain without one raises a ValueError."""

    @abstractmethod
    def quantile(self, u: Floats) -> Floats: ...

    @property
    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """The stationary mean and variance."""

    @abstractmethod
    def discretised(self, n_cells: int) -> Discretised: ...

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


def require_own_draws(chain: Chain) -> None:
    """Refuse a subclass whose `sample` may not follow its copula or its matrix."""
    require_not_overridden(
        chain,
        ["sample"],
        "For other dependence, subclass mixfast.copulas.Copula or use FiniteChain(P)",
    )


def coordinate_of(chain: Chain) -> Coordinate:
    return chain._as_coordinate()
