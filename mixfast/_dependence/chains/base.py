"""The interfaces through which problems and simulations see chains and processes.

A public chain or process is the user's description. A problem turns it into an `InputSource`,
which opens a `StateStream` with a path for each run of a group. The source of a chain is a
`ChainSource`, which also knows the stationary law. A new kind of chain implements these, as
`finite_chain` does.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mixfast._core.arrays import joined_columns
from mixfast._dependence.chains.generators import Generators
from mixfast._lib.checks import Floats, count, real, require_not_overridden
from mixfast._lib.limits import require_memory
from mixfast._lib.threads import Pool, check_threads
from mixfast._pickle import PickledByPublicName

# The nominal time to draw one state of the fastest chains, in nanoseconds.
FASTEST_DRAW = 10.0
# The snapshot of a stream whose state cannot be saved. It resumes by drawing its path again.
NOT_STORED = "not stored"
# Draws between two chances to see Ctrl-C. Short chains share a generator in groups of this many
# draws, since making one takes as long as a thousand. Changing the number changes a seed's draws.
DRAWS_PER_TASK = 2**17
# The states of all paths in a piece of a stream, which repay its Python calls and still fit in the
# processor's cache, and the number of which its length is a multiple.
STATES_PER_PIECE, PIECE_MULTIPLE = 2**16, 2**8


class StateStream(Protocol):
    """Endless sample paths side by side, which can be saved and resumed.

    Each path draws from its own generator, so its states do not depend on the other paths.
    """

    def pieces(self, n: int) -> Iterator[Floats]:
        """The next n states, as new arrays of the shape (steps, paths, coordinates).

        A piece takes a small part of a second to draw, and may be empty. The draws of a user's
        process or of a SciPy law may depend on n.
        """

    def snapshot(self) -> list[Any]:
        """Each path's state as JSON values, or NOT_STORED. The generators are saved apart."""

    def restore(self, snapshots: Sequence[Any]) -> None:
        """Return to the states of a snapshot."""


def piece_length(n_paths: int, width: int = 1) -> int:
    """The steps in a piece of so many paths, of `width` numbers, unless a step is slow."""
    n_states = STATES_PER_PIECE // max(1, width // 2)
    return max(1, n_states // n_paths // PIECE_MULTIPLE) * PIECE_MULTIPLE


def lengths(n: int, longest: int) -> Iterator[int]:
    """The lengths of the pieces that make up n steps."""
    return (min(longest, n - done) for done in range(0, n, longest))


def path_by_path(
    draw: Callable[[int, int], Floats], n: int, n_paths: int, longest: int
) -> Iterator[Floats]:
    """The pieces of n steps of some paths, if draw(path, steps) gives one path's next states."""
    for length in lengths(n, longest):
        for path in range(n_paths):
            rows = draw(path, length).reshape(length, -1)
            if path == 0:
                piece = np.empty((length, n_paths, rows.shape[1]))
            piece[:, path] = rows
            yield piece if path == n_paths - 1 else piece[:0]


class TransitionStream:
    """The steps of another stream. Each row is a state, and then the next one."""

    def __init__(self, states: StateStream, n_paths: int, dim: int) -> None:
        self._states, self._shape = states, (1, n_paths, dim)
        self._latest: Floats | None = None

    def snapshot(self) -> list[Any]:
        latest = [None] * self._shape[1] if self._latest is None else self._latest[0].tolist()
        return [list(each) for each in zip(latest, self._states.snapshot(), strict=True)]

    def restore(self, snapshots: Sequence[Any]) -> None:
        latest, others = zip(*snapshots, strict=True)
        self._latest = None
        if latest[0] is not None:
            self._latest = np.reshape(
                [real("a state", x) for xs in latest for x in xs], self._shape
            )
        self._states.restore(others)

    def pieces(self, n: int) -> Iterator[Floats]:
        _, n_paths, dim = self._shape
        if self._latest is None:
            (self._latest,) = self._states.pieces(1)
        for piece in self._states.pieces(n):
            path = np.concatenate([self._latest, piece])
            rows, self._latest = path.reshape(-1, dim), path[-1:]
            yield joined_columns([rows[:-n_paths], rows[n_paths:]]).reshape(-1, n_paths, 2 * dim)


def drawn(stream: StateStream, n: int) -> Floats:
    """The next n states of a stream of one path, in the shape (n, coordinates)."""
    return np.concatenate([*filter(len, stream.pieces(n))])[:, 0]


class InputSource(ABC):
    """A chain or a process, as the source of one or more columns of a problem's inputs."""

    @property
    def dim(self) -> int:
        return 1

    @abstractmethod
    def checked_start(self, start: Any) -> Any:
        """A user's `start` in the form that `stream` takes. None stays None."""

    @abstractmethod
    def stream(self, generators: Generators, start: Any = None) -> StateStream:
        """A new path for each generator. `start` is the state before each one's first."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The text that identifies this source in a checkpoint. It must never change."""

    @property
    def n_values(self) -> float:
        """The number of distinct inputs, which is finite only for a finite chain."""
        return math.inf

    @property
    def draw_cost(self) -> float:
        """The nominal time to draw one state, in nanoseconds."""
        return FASTEST_DRAW

    @property
    def steps_in_python(self) -> bool:
        """Whether each step takes a Python call, which all the paths of a stream share."""
        return False


class DiscretisedChain(NamedTuple):
    """A finite chain that equals or approximates a chain, for exact calculations."""

    # (n, 1) inputs, their transition matrix, and its stationary law.
    x: Floats
    P: Floats
    law: Floats
    # Whether its states are cells of a continuous chain.
    is_approximate: bool = False
    # Whether cells straddle a checkerboard's edges, so that they may mix faster than the chain.
    may_leak: bool = False


class ChainSource(InputSource):
    """A chain as the source of input coordinates. Its stationary law is known.

    Only a finite chain can have several. Its quantiles and atoms are then rows, and only its
    `marginals` have a `support` and `moments`.
    """

    # The public chain that it stands for.
    chain: "MarkovChain"

    @property
    def marginals(self) -> Sequence["ChainSource"]:
        """A source for each coordinate."""
        return (self,)

    @property
    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The ends of the stationary law. A chain without one raises a ValueError."""

    @abstractmethod
    def quantile(self, u: Floats) -> Floats:
        """The quantile function of the stationary law."""

    @property
    @abstractmethod
    def moments(self) -> tuple[float, float]:
        """The stationary mean and variance."""

    @abstractmethod
    def discretised(self, n_cells: int) -> DiscretisedChain:
        """The chain on about `n_cells` cells, or on its own states if it is finite."""

    @abstractmethod
    def identifying_values(self, levels: Floats) -> Floats:
        """Numbers that tell apart chains of one `name` in a checkpoint, at fixed `levels`."""

    @property
    def atoms(self) -> tuple[Floats, Floats] | None:
        """The distinct values in increasing order, and their probabilities. None if continuous."""
        return None

    @property
    def n_values(self) -> float:
        return math.inf if self.atoms is None else len(self.atoms[0])

    @property
    def is_uniform(self) -> bool:
        return False


class MarkovChain(PickledByPublicName, ABC):
    """The base of the public chains."""

    @abstractmethod
    def _as_source(self) -> ChainSource: ...


def require_own_draws(chain: MarkovChain) -> None:
    """Refuse a subclass whose `sample` may not follow its copula or its matrix."""
    require_not_overridden(
        chain,
        ["sample"],
        "For other dependence, subclass mixfast.copulas.Copula or use FiniteChain(P)",
    )


def chain_source_of(chain: MarkovChain) -> ChainSource:
    return chain._as_source()


def matrix_name(matrix: Floats) -> str:
    """A matrix as short text, for `InputSource.name`. Checkpoints store it."""
    return f"<matrix {hashlib.sha256(matrix.tobytes()).hexdigest()[:16]}>"


def checked_shape(n: int, n_chains: int | None) -> tuple[int, int]:
    """The shape (paths, states) of a sample, which is refused if it cannot fit in memory."""
    n, rows = count("n", n), 1 if n_chains is None else count("n_chains", n_chains)
    request = f"Sampling {rows * n:,} states"
    require_memory(8 * rows * (n + 2), request, "Sample in parts, with start=")
    return rows, n


def generator_groups(
    shape: tuple[int, int], rng: Any, draws_per_state: int = 1
) -> tuple[int, Callable[[int], np.random.Generator]]:
    """The number of chains that share a generator in turn, and the generator of a group's first.

    Each group of chains has its own generator, so the draws do not depend on the threads.
    """
    rows, n = shape
    generator = np.random.default_rng(rng)
    group = max(1, DRAWS_PER_TASK // draws_per_state // max(n, 1))
    if rows <= group:
        return group, lambda first: generator
    entropy = generator.integers(2**63, size=4).tolist()
    return group, lambda first: np.random.default_rng(
        np.random.SeedSequence(entropy, spawn_key=(first,))
    )


def fill_in_parallel(
    fill: Callable[[slice, slice, np.random.Generator], None],
    shape: tuple[int, int],
    rng: Any,
    n_threads: int | None,
) -> None:
    """Call fill(chains, times, generator) on slices that tile `shape`, each chain's in order."""
    rows, n = shape
    group, generator_of = generator_groups(shape, rng)

    def fill_group(first: int) -> None:
        generator = generator_of(first)
        for done in range(0, n, DRAWS_PER_TASK):
            pool.check_running()
            fill(slice(first, first + group), slice(done, done + DRAWS_PER_TASK), generator)

    with Pool(check_threads(n_threads)) as pool:
        pool.each(fill_group, range(0, rows, group))


def own_generator(rng: Any) -> np.random.Generator:
    """A generator that nobody else draws from, so that it needs no lock."""
    generator = np.random.default_rng(rng)
    shared = isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.RandomState)
    return np.random.default_rng(generator.integers(2**63, size=4)) if shared else generator
