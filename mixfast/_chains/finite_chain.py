"""Markov chains on finitely many states."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast import embed
from mixfast._chains.sampling import checked_shape, in_slices, own_generator
from mixfast._core.handles import FiniteHandle
from mixfast._core.step_finite import FiniteStep
from mixfast._lib.checks import Floats, count, floats, require_moderate, stochastic_matrix
from mixfast._numerics import markov as _markov


class FiniteChain:
    """A chain on the states 0, ..., S - 1 that moves from i to j with probability P[i, j].

    Args:
        P: An S by S matrix whose rows each sum to 1.
        values: The input x that each state stands for in a `Problem`. Else its own number.
    """

    def __init__(self, P: ArrayLike, values: ArrayLike | None = None) -> None:
        self._matrix = stochastic_matrix("P", P)
        n = len(self._matrix)
        self._values = np.array(floats("values", np.arange(n) if values is None else values))
        if self._values.shape != (n,):
            raise ValueError(
                f"the chain has {n} states, so values must have shape ({n},), not "
                f"{self._values.shape}"
            )
        require_moderate("values", self._values)
        self._values.flags.writeable = False

    @property
    def P(self) -> Floats:
        return self._matrix

    @property
    def values(self) -> Floats:
        return self._values

    @functools.cached_property
    def stationary(self) -> Floats:
        """The stationary law. A chain that has more than one raises a ValueError."""
        states, law = self._recurrent, np.zeros(len(self.P))
        law[states] = _markov.stationary_law(self.P[np.ix_(states, states)])
        law.flags.writeable = False
        return law

    def sample(
        self,
        n: int,
        *,
        n_chains: int | None = None,
        start: ArrayLike | None = None,
        rng: Any = None,
        n_threads: int | None = None,
    ) -> NDArray[np.int64]:
        """n integer states, as (n,) or (n_chains, n). The arguments are those of CopulaChain's."""
        shape = checked_shape(n, n_chains)
        generator = np.random.default_rng(rng)
        states, out = self._start_states(start, shape[0], generator), np.empty(shape, np.int64)
        step = self._step

        def fill(chains: slice, times: slice, source: np.random.Generator) -> None:
            step.fill(states[chains], out[chains, times], source)

        in_slices(fill, shape, generator, n_threads)
        return out[0] if n_chains is None else out

    def handle(self, rng: Any = None) -> embed.Chain:
        """One endless stationary chain, for Cython code to draw from. See docs/embedding.md."""
        generator = own_generator(rng)
        start = int(self._start_states(None, 1, generator)[0])
        return FiniteHandle(generator, self._step, start, self.values)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, FiniteChain)
            and np.array_equal(self.P, other.P)
            and np.array_equal(self.values, other.values)
        )

    def __hash__(self) -> int:
        return hash((self.P + 0.0).tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.P, self.values)

    def __repr__(self) -> str:
        n = len(self.P)
        if n > 12:
            return f"FiniteChain(<{n} by {n}>)"
        given = not np.array_equal(self.values, np.arange(n))
        return f"FiniteChain({self.P.tolist()}{f', values={self.values.tolist()}' * given})"

    @functools.cached_property
    def _recurrent(self) -> NDArray[np.intp]:
        first, *others = _markov.closed_classes(self.P)
        if others:
            raise ValueError(
                f"the chain is reducible: states {first[0]} and {others[0][0]} never reach each "
                "other, so it does not mix and has no single stationary law. Keep one closed set "
                "of states, or sample it with start="
            )
        return first

    @functools.cached_property
    def _step(self) -> FiniteStep:
        return FiniteStep(self.P)

    def _start_states(
        self, start: ArrayLike | None, rows: int, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        if start is None:
            return rng.choice(len(self.P), size=rows, p=self.stationary)
        given = floats("start", start)
        if given.shape not in ((), (rows,)):
            raise ValueError(f"start must be a state or have shape ({rows},), not {given.shape}")
        if not (valid := np.isin(given, np.arange(len(self.P)))).all():
            raise ValueError(
                f"start is {given.flat[np.argmin(valid)]:g}, but the states are the whole numbers "
                f"from 0 to {len(self.P) - 1}"
            )
        return np.full(rows, given).astype(np.int64)

    def _atoms(self) -> tuple[Floats, Floats]:
        """The distinct values that the stationary chain takes, rising, and their probabilities."""
        states = np.flatnonzero(self.stationary)
        values, which = np.unique(self.values[states], return_inverse=True)
        return values, np.bincount(which, self.stationary[states]).astype(np.float64)

    def _quantile(self, u: Floats) -> Floats:
        values, masses = self._atoms()
        return values[np.searchsorted(np.cumsum(masses)[:-1], u)]

    def _support(self) -> tuple[float, float]:
        values = self._atoms()[0]
        return values[0], values[-1]

    def _stream(self, rng: np.random.Generator) -> "FiniteStream":
        return FiniteStream(self, rng, self._start_states(None, 1, rng))


@dataclasses.dataclass
class FiniteStream:
    """The values of one endless chain."""

    chain: FiniteChain
    rng: np.random.Generator
    state: NDArray[np.int64]

    def snapshot(self) -> int:
        return int(self.state[0])

    def restore(self, snapshot: int) -> None:
        self.state[0] = count("a state", snapshot, 0, len(self.chain.P) - 1)

    def take(self, n: int) -> Floats:
        states = np.empty((1, n), np.int64)
        self.chain._step.fill(self.state, states, self.rng)
        return self.chain.values[states[0]]


FiniteChain.__module__ = "mixfast"
