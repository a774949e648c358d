"""The nonlinear autoregression x' = g(x) + scale(x) * noise.

A path is sequential, but the user's g is a NumPy function, which is slow on one input at a time.
`_Recursion` avoids a Python call for each step in one of two ways. If `tracing` can record g, a
compiled program runs it. Otherwise many segments of all paths advance together, in one call a step.
"""

import dataclasses
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mixfast._core.arrays import all_within, joined_columns
from mixfast._dependence.chains.base import NOT_STORED, StateStream, drawn, lengths, piece_length
from mixfast._dependence.chains.generators import Generators
from mixfast._dependence.chains.marginals import PicklesDistributions
from mixfast._dependence.processes.functions import InputFunction
from mixfast._dependence.processes.noise import NoiseModel, as_noise
from mixfast._dependence.processes.process import Process, ProcessSource
from mixfast._dependence.processes.tracing import array_function, picklable_function, traced_program
from mixfast._lib.arrays import floats, regrouped, require_moderate
from mixfast._lib.checks import LARGEST, Floats, count, real
from mixfast._lib.text import described
from mixfast._lib.warnings import SpeedWarning

# The steps from the state 0 that are dropped, when no start is given.
BURN_IN = 2**13
MAX_ORDER = 1000
# The default length of the held-out path.
HELD_OUT = 2**19
# The most draws that are asked of the noise at once. Changing it may change a seed's draws.
MAX_NOISE_DRAWS = 2**16
# The most numbers in a piece's inputs, and the steps of all paths in a piece that is not compiled.
MAX_PIECE_SIZE, STEPS_IN_SEGMENTS = 2**22, 2**18
SEGMENT_LENGTH = 256


class Autoregression(PicklesDistributions, Process):
    """The process ``x' = g(x) + noise``, which is the `chain` of `Problem.autoregression`.

    Given to a plain `Problem`, it supplies the inputs alone. A state is the last `order` values,
    newest first. Without a start, a path begins 8192 steps after the state 0.

    Parameters
    ----------
    g : callable
        Maps n inputs to n values. The array has the shape (n,) for order 1, and (n, order)
        otherwise. A ctypes function or a numba cfunc will do too, as ``double g(double)`` or
        ``double g(int order, double *x)``.
    noise : float, SciPy distribution or Noise
        The noise, as for `Problem`.
    order : int, default 1
        The number of past values in an input, from 1 to 1000.
    n_series : int, default 1
        With k, each value is a vector of k numbers. An input is then a row of `order` such vectors,
        and g returns the shape (n, k).
    held_out : int, default 524288
        The length of the path on which errors are measured.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.Autoregression(lambda x: x[:, 0] + x[:, 1], noise=0, order=2).sample(3, start=[1, 1])
    array([[2., 1.],
           [3., 2.],
           [5., 3.]])
    """

    # Earlier releases' pickles lack it.
    _n_series = 1

    def __init__(
        self, g: Any, noise: Any, order: int = 1, *, n_series: int = 1, held_out: int = HELD_OUT
    ) -> None:
        order = count("order", order, 1, MAX_ORDER)
        self._n_series = k = count("n_series", n_series, 1, MAX_ORDER)
        self._g, self._noise = g, NoiseModel.of(noise, order * k > 1, k).noise
        super().__init__(array_function(g, order, k), order * k, held_out=held_out)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_function"}
        return state | {"_g": picklable_function(self._g)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The address of a compiled g holds only in the process that made it.
        vars(self).update(state, _function=array_function(state["_g"], state["_dim"]))

    def _unthinned_repr(self) -> str:
        noise = described(self._noise.law if self._noise.scale is None else self._noise)
        k = self._n_series
        sizes = f"order={self.dim // k}" + f", n_series={k}" * (k > 1)
        return f"Autoregression({described(self._g)}, noise={noise}, {sizes})"

    def _as_source(self) -> "AutoregressionSource":
        return AutoregressionSource(self)


def is_driven_by(process: Autoregression, g: Any, noise: Any) -> bool:
    return process._g is g and described(process._noise) == described(as_noise(noise))


@dataclasses.dataclass(frozen=True, eq=False)
class AutoregressionSource(ProcessSource):
    """An autoregression as a problem's source. Each row of a stream is x, and then y."""

    process: Autoregression

    @functools.cached_property
    def noise(self) -> NoiseModel:
        return NoiseModel(self.process._noise, self.dim > 1, self.process._n_series)

    @functools.cached_property
    def recursion(self) -> "_Recursion":
        name = "autoregression's function"
        g = InputFunction(self.function, name, self.dim > 1, shape=self.output_shape)
        return _Recursion(g, self.noise, self.dim)

    @property
    def draw_cost(self) -> float:
        return super().draw_cost * (1 + self.dim * (self.process._n_series - 1) / 10)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (k,) if (k := self.process._n_series) > 1 else ()

    @property
    def function(self) -> Any:
        """g, as a function of arrays."""
        return self.process._function

    def __getstate__(self) -> dict[str, Any]:
        return {"process": self.process}

    @property
    def name(self) -> str:
        return super().name.replace("Process", "Autoregression")

    def checked_start(self, start: Any) -> Floats | None:
        if start is None:
            return None
        values = floats("start", start)
        if values.shape not in ((), (self.dim,)):
            raise ValueError(
                f"start must be a number, or the last {self.dim} values, newest first; not an "
                f"array of shape {values.shape}"
            )
        require_moderate("start", values := np.full(self.dim, values))
        return values

    def identifying_values(self, start: Any) -> Floats:
        """Draws that identify the process in a checkpoint. Short paths do not amplify rounding."""
        generators, first = Generators.of(0), np.zeros(self.dim) if start is None else start
        paths = [drawn(self._unthinned_stream(generators, first), 6) for _ in range(16)]
        return np.concatenate([*paths, self.noise.identifying_values()], axis=None)

    def _trial_path(self, start: Any) -> Floats:
        return self.identifying_values(start)

    def _unthinned_stream(self, generators: Generators, start: Any) -> StateStream:
        n_paths, noise = len(generators), self.noise.stream(generators)
        latest = None
        if start is not None:
            latest = np.repeat(start.reshape(self.recursion.order, 1, -1)[::-1], n_paths, axis=1)
        return _AutoregressionStream(self.recursion, noise, n_paths, latest, start is not None)


@dataclasses.dataclass
class _AutoregressionStream:
    recursion: "_Recursion"
    noise: StateStream
    n_paths: int
    # The last values, oldest first, by step, path and series. None until after the burn-in.
    latest: Floats | None
    # Whether they are the user's start, which is the state before the first input.
    at_start: bool

    def snapshot(self) -> list[Any]:
        latest: list[Any] = [None] * self.n_paths
        if self.latest is not None:
            latest = self.latest.swapaxes(0, 1).reshape(self.n_paths, -1).tolist()
        return [
            NOT_STORED if noise == NOT_STORED else [values, self.at_start, noise]
            for values, noise in zip(latest, self.noise.snapshot(), strict=True)
        ]

    def restore(self, snapshots: Sequence[Any]) -> None:
        latest, (self.at_start, *_), noise = zip(*snapshots, strict=True)
        self.latest = None
        if latest[0] is not None:
            values = [[real("a state", each) for each in path] for path in latest]
            shape = self.n_paths, self.recursion.order, self.recursion.n_series
            self.latest = np.reshape(values, shape).swapaxes(0, 1)
        self.noise.restore(noise)

    def pieces(self, n: int) -> Iterator[Floats]:
        if dropped := BURN_IN if self.latest is None else int(self.at_start):
            yield from (piece[:0] for piece in self._rows(dropped))
            self.at_start = False
        longest = max(1, min(MAX_NOISE_DRAWS, MAX_PIECE_SIZE // self.recursion.dim))
        for length in lengths(n, longest):
            yield from self._rows(length)

    def _rows(self, n: int) -> Iterator[Floats]:
        """Pieces of x and y from n draws of the noise, with empty ones while the work lasts."""
        order, longest = self.recursion.order, self.recursion.piece_length(self.n_paths)
        k = self.recursion.n_series
        nothing = np.empty((0, self.n_paths, (order + 1) * k))
        for noise in regrouped(self.noise.pieces(n), longest, gives_empty=True):
            if not len(noise):
                yield nothing
                continue
            paths = np.empty((order + len(noise), self.n_paths, k))
            paths[:order] = 0 if self.latest is None else self.latest
            yield from (nothing for _ in self.recursion.fill(paths, noise[:, :, :k].copy()))
            x, y = _lagged(paths, order), paths[order:].reshape(-1, k)
            if not all_within(y.ravel(), LARGEST):
                row, j = np.argwhere(~(np.abs(y) <= LARGEST))[0]
                raise ValueError(
                    f"the autoregression went from x = {x[row].ravel()} to {y[row, j]:g}, so it is "
                    "unstable, or its function is not defined there. Mend it, lower the noise, or "
                    "give a start"
                )
            self.latest = paths[-order:].copy()
            yield joined_columns([*_tables(x), y]).reshape(-1, *nothing.shape[1:])


class _Recursion:
    """The map from an input and a draw of the noise to the next value, and its iteration."""

    def __init__(self, g: InputFunction, noise: NoiseModel, dim: int) -> None:
        self._g, self._noise, self.dim, self.n_series = g, noise, dim, noise.n_outputs
        self.order = dim // self.n_series
        self._program = traced_program(g, noise.scale or noise.constant, dim)

    def piece_length(self, n_paths: int) -> int:
        """The steps to take at once. Without a program, more segments share each call."""
        length = STEPS_IN_SEGMENTS // n_paths
        if self._program is not None:
            length = piece_length(n_paths, self.n_series)
        return max(1, min(length, MAX_PIECE_SIZE // (self.dim * n_paths)))

    def fill(self, paths: Floats, draws: Floats) -> Iterator[None]:
        """Extend the `paths` past their first `order` values. Both are by step, path and series.

        It yields now and then, so that the caller can see Ctrl-C.
        """
        if self._program is not None:
            done = 0
            while done < len(draws):
                done += self._program.iterate(paths[done:], draws[done:])
                yield
            # A trace may miss something that the functions do. They are then called after all.
            if self._agrees_with(paths, draws):
                return
        try:
            yield from self._fill_segments(paths, draws, SEGMENT_LENGTH)
        except MemoryError:
            raise
        except Exception:
            # A segment's guessed start may have led where the path never goes.
            yield from self._fill_segments(paths, draws, len(draws))
        self._require_pointwise(_lagged(paths, self.order)[: 2**12].reshape(-1, self.dim))

    def _next_values(self, x: Floats, draws: Floats) -> Floats:
        scale = self._noise.scale
        with np.errstate(all="ignore"):
            factor = _values(scale, x) if scale else self._noise.constant
            return np.add(_values(self._g, x), (factor * draws.T).T, order="C")

    def _agrees_with(self, paths: Floats, draws: Floats) -> bool:
        """Whether the functions give each value of the paths from the finite inputs before it."""
        x = joined_columns(_tables(_lagged(paths, self.order)))
        found = paths[self.order :].reshape(len(x), -1)
        right = self._next_values(x, draws.reshape(-1, *self._g.shape)).reshape(found.shape)
        with np.errstate(all="ignore"):
            if (np.abs(found - right) < 1e-9 * np.abs(found)).all():
                return True
            size = np.abs(x).max(axis=1, keepdims=True)
            is_near = np.abs(found - right) <= 1e-9 * (np.abs(found) + size)
            agrees = np.where(np.isfinite(found), is_near, ~np.isfinite(right))
            return bool(agrees[np.isfinite(size[:, 0])].all())

    def _require_pointwise(self, x: Floats) -> None:
        with np.errstate(all="ignore"):
            for function in filter(None, (self._g, self._noise.scale)):
                function.pointwise_values(x[np.isfinite(x).all(axis=1)])

    def _fill_segments(self, paths: Floats, draws: Floats, length: int) -> Iterator[None]:
        """Advance all segments of this length at once. Each but a path's first starts from a guess.

        A stable system forgets its start. So when a segment runs on into the next, it soon meets
        the values that are there, to the last bit, and from then on those are right.
        """
        order, (n, n_paths, _), n_calls = self.order, draws.shape, 0
        paths[order:] = paths[order - 1]
        x, shape = _lagged(paths, order), (-1, *self._g.shape)
        y, draws = paths[order:].reshape(shape), draws.reshape(shape)
        positions = np.arange(len(y)).reshape(n, n_paths)[::length].ravel()
        # Each segment stops once it has left the last `order` values as they were.
        agreeing = np.zeros(len(positions), int)
        while len(positions):
            inputs = x[positions].reshape(-1, self.dim)
            values, n_calls = self._next_values(inputs, draws.take(positions, 0)), n_calls + 1
            if n_calls > length:
                is_same = values.view(np.int64) == y[positions].view(np.int64)
                is_same = is_same.all(axis=1) if self._g.shape else is_same
                agreeing = np.where(is_same, agreeing + 1, 0)
            y[positions] = values
            positions = positions + n_paths
            if positions[-1] >= len(y) or n_calls > length:
                going = (positions < len(y)) & (agreeing < order)
                positions, agreeing = positions[going], agreeing[going]
            if n_calls % SEGMENT_LENGTH == 0:
                yield
        if n_calls > max(n / 4, 2**13):
            warnings.warn(
                "this autoregression takes a Python call for each step, since it does not soon "
                "forget its start and its function cannot be compiled. Write that with NumPy's "
                "elementwise functions, np.where and @, or pass a numba cfunc",
                SpeedWarning,
                stacklevel=1,
            )


def _lagged(paths: Floats, order: int) -> Floats:
    """A view with the input of each later value, by value, lag and series."""
    windows = np.lib.stride_tricks.sliding_window_view(paths[:-1], order, axis=0)
    return windows.reshape(-1, paths.shape[2], order).swapaxes(1, 2)[:, ::-1]


def _tables(lagged: Floats) -> list[Floats]:
    """Those inputs as tables, which give their rows when put side by side."""
    return [lagged[:, :, 0]] if lagged.shape[2] == 1 else list(lagged.swapaxes(0, 1))


def _values(function: InputFunction, x: Floats) -> Floats:
    """A function's values, with advice if it cannot take an array."""
    try:
        return function.any_values(x)
    except (TypeError, ValueError, IndexError) as error:
        shape = x.shape if function.takes_rows else x.shape[:1]
        raise ValueError(
            f"the {function.name} failed on an array of shape {shape}: {error}. It must take many "
            "inputs at once, so write np.sin for math.sin, and np.where for if. For vector values, "
            "give n_series"
        ) from error
