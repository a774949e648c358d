"""Inputs from a user's own sampling function, in any dimension.

A checkpoint saves the user's state as JSON, so that loading it needs no pickle.
"""

import base64
import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mixfast._core.arrays import joined_columns
from mixfast._dependence.chains.base import (
    NOT_STORED,
    InputSource,
    StateStream,
    drawn,
    path_by_path,
)
from mixfast._dependence.chains.generators import Generators
from mixfast._lib.arrays import floats, points, require_moderate
from mixfast._lib.checks import Floats, count, require_not_overridden
from mixfast._lib.limits import require_memory
from mixfast._lib.text import briefly, described
from mixfast._pickle import PickledByPublicName

# Few enough that Ctrl-C is seen soon, even if the user's function loops in Python.
MAX_STATES_PER_CALL = 2**12
# The default length of the held-out path.
PROCESS_HELD_OUT = 2**17

SampleFunction = Callable[[int, np.random.Generator, Any], tuple[ArrayLike, Any]]


class Process(PickledByPublicName):
    """Inputs from a function of your own.

    The stationary law is unknown, so errors are measured on a held-out path.

    Parameters
    ----------
    sample : callable
        ``sample(n, rng, state)`` returns ``(x, state)``: the next n inputs, of shape (n,) or
        (n, dim), and the state to go on from. The first call of a run gets None, or the
        simulation's ``start``. The function must draw only from ``rng``, and remember only through
        ``state``. Threads may call it at once.
    dim : int, default 1
        The number of coordinates of an input.
    held_out : int, default 131072
        The length of the path on which errors are measured.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> def circling(n, rng, state):
    ...     angles = (state or 0) + rng.normal(size=n).cumsum()
    ...     return np.column_stack([np.cos(angles), np.sin(angles)]), angles[-1]
    >>> mf.Process(circling, dim=2).thin(10).sample(500, rng=0).shape
    (500, 2)
    """

    # Whether the function returns (x, y, state), as for `Problem.from_pairs`.
    _gives_y = False

    def __init__(
        self, sample: SampleFunction, dim: int = 1, *, held_out: int = PROCESS_HELD_OUT
    ) -> None:
        if not callable(sample):
            raise TypeError(f"sample must be a function of (n, rng, state), not {briefly(sample)}")
        self._function: Any = sample
        self._dim, self._stride = count("dim", dim, 1, 10**6), 1
        self._held_out = count("held_out", held_out, 2**10, 2**32)

    @property
    def dim(self) -> int:
        """The number of coordinates of an input."""
        return self._dim

    def thin(self, k: int) -> Self:
        """The process of every k-th state.

        Parameters
        ----------
        k : int
            At least 1.

        Returns
        -------
        Process
        """
        thinned = copy.copy(self)
        thinned._stride = count("k", self._stride * count("k", k, 1), 1, 10**9)
        return thinned

    def sample(self, n: int, *, start: Any = None, rng: Any = None) -> Floats:
        """Draw one path.

        Parameters
        ----------
        n : int
            The length of the path.
        start : optional
            The state to go on from.
        rng : optional
            A seed, or whatever else `numpy.random.default_rng` takes.

        Returns
        -------
        ndarray of shape (n,) in one dimension, or else (n, dim)
        """
        n, source = count("n", n), self._as_source()
        require_memory(16 * n * self.dim, f"Sampling {n:,} states", "Sample fewer")
        stream = source.stream(Generators.of(rng), source.checked_start(start))
        x = drawn(stream, n) if n else np.empty((0, self.dim))
        return x[:, 0] if self.dim == 1 else x[:, : self.dim]

    def __repr__(self) -> str:
        thinned = f".thin({self._stride})" if self._stride > 1 else ""
        return self._unthinned_repr() + thinned

    def _unthinned_repr(self) -> str:
        return f"Process({described(self._function)}, dim={self.dim})"

    def _as_source(self) -> "ProcessSource":
        return ProcessSource(self)


def process_of_pairs(sample: Any, dim: int, held_out: int) -> Process:
    """The process of the x of a function that returns (x, y, state)."""
    process = Process(sample, dim, held_out=held_out)
    process._gives_y = True
    return process


def gives_pairs(process: Any) -> bool:
    return isinstance(process, Process) and process._gives_y


def source_of(process: Process) -> "ProcessSource":
    require_not_overridden(process, ["sample"], "Pass your function to Process(sample)")
    return process._as_source()


@dataclasses.dataclass(frozen=True, eq=False)
class ProcessSource(InputSource):
    """A process as a problem's source of inputs. A row of a stream is x, and then any y."""

    process: Process

    @property
    def dim(self) -> int:
        return self.process.dim

    @property
    def held_out(self) -> int:
        return self.process._held_out

    @property
    def name(self) -> str:
        return f"Process(dim={self.dim}, every {self.process._stride}, {self.held_out} held out)"

    @property
    def draw_cost(self) -> float:
        return super().draw_cost * self.process._stride

    def checked_start(self, start: Any) -> Any:
        return copy.deepcopy(start)

    def stream(self, generators: Generators, start: Any = None) -> StateStream:
        unthinned, stride = self._unthinned_stream(generators, start), self.process._stride
        return unthinned if stride == 1 else _ThinnedStream(unthinned, stride)

    def identifying_values(self, start: Any) -> Floats:
        """A few draws from a fixed seed, which identify the process in a checkpoint."""
        return drawn(self._unthinned_stream(Generators.of(0), start), 64)

    def require_repeatable(self, start: Any) -> None:
        """Refuse a process whose path is not fixed by its seed."""
        if not np.array_equal(self._trial_path(start), self._trial_path(start)):
            raise ValueError(
                f"{self.process!r} gave two different paths from one seed, so no run could be "
                "repeated or resumed. It must draw only from the rng that it is given, and "
                "remember only through its state"
            )

    def path_means(self, n_paths: int, n: int) -> Floats:
        """The mean of n states on each of some independent paths, after a burn-in of n / 4."""
        streams = (self._unthinned_stream(Generators.of([n, k]), None) for k in range(n_paths))
        return np.array([drawn(each, n + n // 4)[-n:, : self.dim].mean(0) for each in streams])

    def _trial_path(self, start: Any) -> Floats:
        stream = self._unthinned_stream(Generators.of(0), start)
        return drawn(stream, min(self.held_out, MAX_STATES_PER_CALL))

    def _unthinned_stream(self, generators: Generators, start: Any) -> StateStream:
        states = [copy.deepcopy(start) for _ in range(len(generators))]
        return _ProcessStream(self.process, generators.as_numpy(), states)


@dataclasses.dataclass
class _ProcessStream:
    """Paths that are drawn by checked calls of the user's function."""

    process: Process
    rngs: list[np.random.Generator]
    states: list[Any]
    # The columns of y, once it has been seen.
    width: int = 0

    def snapshot(self) -> list[Any]:
        try:
            return [[_encoded(state)] for state in self.states]
        except (_UnstorableState, RecursionError):
            return [NOT_STORED] * len(self.states)

    def restore(self, snapshots: Sequence[Any]) -> None:
        self.states = [_decoded(state) for (state,) in snapshots]

    def pieces(self, n: int) -> Iterator[Floats]:
        return path_by_path(self._next, n, len(self.rngs), MAX_STATES_PER_CALL)

    def _next(self, path: int, n: int) -> Floats:
        dim, gives_y = self.process.dim, self.process._gives_y
        try:
            result = self.process._function(n, self.rngs[path], self.states[path])
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"the process failed: {type(error).__name__}: {error}") from error
        if not (isinstance(result, tuple | list) and len(result) == 2 + gives_y):
            wanted = "of pairs must return (x, y," if gives_y else "must return the pair (x,"
            length = f" of {len(result)}" if isinstance(result, tuple | list) else ""
            raise ValueError(f"a process {wanted} state), not a {type(result).__name__}{length}")
        x, self.states[path] = floats("the process's x", result[0]), result[-1]
        if x.shape != (n, dim) and (x.shape, dim) != ((n,), 1):
            raise ValueError(
                f"a process with dim={dim} must return x of shape {(n, dim)} for n={n}, "
                f"not {x.shape}"
            )
        require_moderate("the process's x", x)
        return joined_columns([x.reshape(n, dim), self._checked_y(result[1], n)]) if gives_y else x

    def _checked_y(self, given: Any, n: int) -> Floats:
        y = points("the process's y", given, None)
        self.width = self.width or y.shape[1]
        if y.shape != (n, self.width):
            raise ValueError(
                f"a process of pairs must return a y for each x, always of one width: for n={n} "
                f"its y has the shape {np.shape(given)}"
            )
        require_moderate("the process's y", y)
        return y


@dataclasses.dataclass
class _ThinnedStream:
    """Every `stride`-th state of another stream."""

    unthinned: StateStream
    stride: int

    def snapshot(self) -> list[Any]:
        return self.unthinned.snapshot()

    def restore(self, snapshots: Sequence[Any]) -> None:
        self.unthinned.restore(snapshots)

    def pieces(self, n: int) -> Iterator[Floats]:
        passed = 0
        for piece in self.unthinned.pieces(n * self.stride):
            yield piece[(-1 - passed) % self.stride :: self.stride].copy()
            passed += len(piece)


class _UnstorableState(Exception):
    """The state holds something other than numbers, text, arrays and their containers."""


def _encoded(state: Any) -> Any:
    """A user's state as JSON values, from which each type and each bit can be restored."""
    kind = type(state)
    if state is None or kind in (bool, int, str):
        return state
    if kind is float:
        return ["float", state.hex()]
    if kind in (list, tuple):
        return [kind.__name__, [_encoded(each) for each in state]]
    if kind is dict:
        return ["dict", _encoded(list(state.items()))]
    if (kind is np.ndarray or isinstance(state, np.generic)) and state.dtype.kind in "biufc":
        bits = base64.b64encode(state.tobytes()).decode()
        return ["array" if kind is np.ndarray else "scalar", state.dtype.str, state.shape, bits]
    raise _UnstorableState


def _decoded(record: Any) -> Any:
    match record:
        case ["float", text]:
            return float.fromhex(text)
        case ["list" | "tuple" as kind, items]:
            return (list if kind == "list" else tuple)(map(_decoded, items))
        case ["dict", items]:
            return dict(_decoded(items))
        case ["array" | "scalar" as kind, dtype, shape, bits]:
            array = np.frombuffer(base64.b64decode(bits), dtype).reshape(shape).copy()
            return array if kind == "array" else array[()]
    return record
