"""Markov chains on finitely many states. `_core.sampling.step_finite` draws their steps."""

import copyreg
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast import embed
from mixfast._core.handles import FiniteHandle
from mixfast._core.sampling.step_finite import FiniteStep
from mixfast._dependence.chains.base import (
    ChainSource,
    DiscretisedChain,
    MarkovChain,
    checked_shape,
    fill_in_parallel,
    lengths,
    matrix_name,
    own_generator,
    piece_length,
    require_own_draws,
)
from mixfast._dependence.chains.generators import Generators
from mixfast._lib.arrays import floats, require_moderate, stochastic_matrix
from mixfast._lib.checks import Floats, count
from mixfast._lib.columns import Names, in_state_order, index_names, state_names
from mixfast._numerics import markov

# The most states whose moments `expected_error` follows.
MAX_STATES = 512


class FiniteChain(MarkovChain):
    """A Markov chain on the states 0, ..., S - 1.

    Parameters
    ----------
    P : array_like of shape (S, S)
        ``P[i, j]`` is the probability of a step from i to j. Each row sums to 1. The states of
        a data frame are numbered in the order of its rows, and its columns are read by label.
    values : array_like of shape (S,) or (S, d), optional
        The input x that each state stands for in a `Problem`: a number, or a row of d features. By
        default, its own number. A pandas Series or data frame is read by the labels of its rows.

    Examples
    --------
    >>> import mixfast as mf
    >>> chain = mf.FiniteChain([[0.9, 0.1], [0.3, 0.7]], values=[0.2, 0.8])
    >>> chain.stationary
    array([0.75, 0.25])
    >>> chain.sample(1000, n_chains=4, rng=0).shape
    (4, 1000)
    """

    _labels: Names = None

    def __init__(self, P: ArrayLike, values: ArrayLike | None = None) -> None:
        self._matrix = stochastic_matrix("P", P)
        n = len(self._matrix)
        self._values = np.array(floats("values", np.arange(n) if values is None else values))
        if self._values.shape[:1] != (n,) or self._values.ndim > 2 or not self._values.size:
            raise ValueError(
                f"the chain has {n} states, so values must have shape ({n},) or ({n}, d), not "
                f"{self._values.shape}"
            )
        require_moderate("values", self._values)
        self._labels = state_names(P)
        self._values = in_state_order("values", self._values, index_names(values), self._labels)
        self._values.flags.writeable = False

    @property
    def P(self) -> Floats:
        """The (S, S) transition matrix. Read-only."""
        return self._matrix

    @property
    def values(self) -> Floats:
        """The (S,) or (S, d) inputs that the states stand for. Read-only."""
        return self._values

    @functools.cached_property
    def stationary(self) -> Floats:
        """The stationary law. A chain that has more than one raises a ValueError."""
        states, law = self._recurrent, np.zeros(len(self.P))
        closed = self.P if len(states) == len(law) else self.P[np.ix_(states, states)]
        law[states] = markov.stationary_law(closed)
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
        """Draw consecutive states, as their numbers and not their `values`.

        Parameters
        ----------
        n : int
            The length of each path.
        n_chains : int, optional
            The number of independent paths.
        start : int or array_like of shape (n_chains,), optional
            The state just before the first. By default it is drawn from the stationary law.
        rng : optional
            A seed, or whatever else `numpy.random.default_rng` takes.
        n_threads : int, optional
            Threads to share the paths; by default one for each core. Draws do not depend on it.

        Returns
        -------
        ndarray of int, of shape (n,), or (n_chains, n) if `n_chains` is given
        """
        shape = checked_shape(n, n_chains)
        generator = np.random.default_rng(rng)
        states, out = self._start_states(start, shape[0], generator), np.empty(shape, np.int64)
        step = self._step

        def fill(chains: slice, times: slice, group_rng: np.random.Generator) -> None:
            step.fill(states[chains], out[chains, times], group_rng)

        fill_in_parallel(fill, shape, generator, n_threads)
        return out[0] if n_chains is None else out

    def thin(self, k: int) -> "FiniteChain":
        """The chain of every k-th state, whose matrix is the k-th power of P.

        Parameters
        ----------
        k : int
            At least 1.

        Returns
        -------
        FiniteChain
        """
        require_own_draws(self)
        thinned = FiniteChain(markov.power(self.P, count("k", k, 1)), self.values)
        thinned._labels = self._labels
        return thinned

    def handle(self, rng: Any = None, *, dim: int = 1) -> embed.Chain:
        """One endless stationary path of `values`, for Cython code to draw from.

        Parameters
        ----------
        rng : optional
            A seed, or whatever else `numpy.random.default_rng` takes.
        dim : int, default 1
            The numbers that each state fills. It must be the d of values of shape (S, d).

        Returns
        -------
        mixfast.embed.Chain
        """
        # Code that expects one number a state would have its memory overwritten.
        if count("dim", dim, 1) != (d := self._rows.shape[1]):
            raise ValueError(f"each state has {d} values; make room for them, and pass dim={d}")
        generator = own_generator(rng)
        start = int(self._start_states(None, 1, generator)[0])
        return FiniteHandle(generator, self._step, start, self._rows)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, FiniteChain)
            and np.array_equal(self.P, other.P)
            and np.array_equal(self.values, other.values)
        )

    def __hash__(self) -> int:
        return hash((self.P + 0.0).tobytes())

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self) is FiniteChain:
            return FiniteChain, (self.P, self.values), self._labels and {"_labels": self._labels}
        # A subclass may take other arguments, and have attributes of its own.
        state = {name: value for name, value in vars(self).items() if name != "_step"}
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        n = len(self.P)
        if n > 12 or self.values.size > 144:
            return f"FiniteChain(<{n} by {n}>)"
        if np.array_equal(self.values, np.arange(n)):
            return f"FiniteChain({self.P.tolist()})"
        return f"FiniteChain({self.P.tolist()}, values={self.values.tolist()})"

    @property
    def _rows(self) -> Floats:
        return self.values.reshape(len(self.P), -1)

    @functools.cached_property
    def _recurrent(self) -> NDArray[np.intp]:
        """The one closed set of states."""
        first, *others = markov.closed_classes(self.P)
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

    def _as_source(self) -> ChainSource:
        return FiniteChainSource(self, self._rows)


def state_labels(chain: FiniteChain) -> Names:
    """The states' labels, if the chain's matrix came from a data frame."""
    return chain._labels


@dataclasses.dataclass(frozen=True, eq=False)
class FiniteChainSource(ChainSource):
    """A finite chain as a source of inputs. `rows` has those of each state."""

    chain: FiniteChain
    rows: Floats

    @property
    def dim(self) -> int:
        return self.rows.shape[1]

    @functools.cached_property
    def marginals(self) -> Sequence[ChainSource]:
        return [FiniteChainSource(self.chain, column[:, None]) for column in self.rows.T]

    @functools.cached_property
    def atoms(self) -> tuple[Floats, Floats]:
        law = self.chain.stationary
        states = np.flatnonzero(law)
        given = self.rows[states] if self.dim > 1 else self.rows[states, 0]
        values, which = np.unique(given, return_inverse=True, axis=0)
        return values, np.bincount(which.ravel(), law[states]).astype(np.float64)

    @property
    def support(self) -> tuple[float, float]:
        return self.atoms[0][0], self.atoms[0][-1]

    def quantile(self, u: Floats) -> Floats:
        values, masses = self.atoms
        return values[np.searchsorted(np.cumsum(masses)[:-1], u)]

    @property
    def moments(self) -> tuple[float, float]:
        values, masses = self.atoms
        mean = float(masses @ values)
        return mean, float(masses @ (values - mean) ** 2)

    def checked_start(self, start: Any) -> int | None:
        if start is None:
            return None
        return int(self.chain._start_states(start, 1, np.random.default_rng(0))[0])

    def stream(self, generators: Generators, start: int | None = None) -> "FiniteChainStream":
        if start is None:
            # These are the draws of `Generator.choice`.
            totals, u = np.cumsum(self.chain.stationary), generators.centred_uniform(0.5, 1)[0]
            states = np.searchsorted(totals / totals[-1], u + 0.5, side="right")
        else:
            states = np.full(len(generators), start)
        return FiniteChainStream(self.chain, generators, states)

    def discretised(self, n_cells: int) -> DiscretisedChain:
        chain, states = self.chain, np.flatnonzero(self.chain.stationary)
        if len(states) > MAX_STATES:
            raise ValueError(
                f"the expected error takes at most {MAX_STATES} states, not {len(states):,}"
            )
        P = chain.P[np.ix_(states, states)]
        return DiscretisedChain(self.rows[states], P, chain.stationary[states])

    @property
    def name(self) -> str:
        return f"FiniteChain({matrix_name(self.chain.P)})"

    def identifying_values(self, levels: Floats) -> Floats:
        return self.rows.ravel()


@dataclasses.dataclass
class FiniteChainStream:
    """Paths of a finite chain. `states` holds the number of each one's last state."""

    chain: FiniteChain
    generators: Generators
    states: NDArray[np.int64]

    def snapshot(self) -> list[int]:
        return self.states.tolist()

    def restore(self, snapshots: Sequence[int]) -> None:
        self.states[:] = [count("a state", each, 0, len(self.chain.P) - 1) for each in snapshots]

    def pieces(self, n: int) -> Iterator[Floats]:
        rows = self.chain._rows
        for length in lengths(n, piece_length(len(self.states), rows.shape[1])):
            visited = np.empty((length, len(self.states)), np.int64)
            self.generators.fill(self.chain._step, self.states, visited)
            yield rows.take(visited, axis=0)
