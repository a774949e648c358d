"""Ways to iterate x' = g(x) + scale(x) noise without a Python call for each step."""

import ctypes
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from mixfast._core.program import Program
from mixfast._lib.checks import Floats
from mixfast._sources.functions import InputFunction
from mixfast._sources.noise import Disturbance
from mixfast._sources.tracing import Tape

# The steps of each piece on which a program is compared with the functions that it stands for.
CHECKED_STEPS = 256
SEGMENT = 256


class Dynamics(Protocol):
    def fill(self, path: Floats, draws: Floats) -> Iterator[None]:
        """Put a value for each draw after the first ones of `path`. It yields now and then."""


def lags_of(path: Floats, order: int) -> Floats:
    """A view with a row for each `order` consecutive values, newest first."""
    return np.lib.stride_tricks.sliding_window_view(path, order)[:, ::-1]


def array_function(g: Any, order: int) -> Any:
    """A compiled function as one of arrays, and any other as it is."""
    if hasattr(pointer := getattr(g, "ctypes", g), "argtypes"):
        return Compiled(g, order)
    if not callable(pointer):
        raise TypeError(f"g must be a function of an array, or a compiled function, not {g!r}")
    return g


class Compiled:
    """A ctypes function or a numba cfunc, with either signature of `scipy.integrate.quad`."""

    def __init__(self, function: Any, order: int) -> None:
        self.function, self.order = function, order
        pointer, double = getattr(function, "ctypes", function), ctypes.c_double
        arguments = tuple(pointer.argtypes or ())
        self.takes_array = arguments == (ctypes.c_int, ctypes.POINTER(double))
        if pointer.restype is not double or not (
            self.takes_array or (*arguments, order) == (double, 1)
        ):
            raise TypeError(
                "a compiled g must be double g(int order, double *x), or for order 1 it may be "
                "double g(double x)"
            )
        self.address = ctypes.cast(pointer, ctypes.c_void_p).value or 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.function, self.order)

    def __call__(self, x: Floats) -> Floats:
        tape = Tape(self.order)
        rows = np.ascontiguousarray(x, dtype=np.float64).reshape(-1, self.order)
        return tape.program(tape.call(self.address, self.takes_array), 0).values(rows)


@dataclasses.dataclass(frozen=True)
class _Map:
    g: InputFunction
    noise: Disturbance
    order: int

    def __call__(self, x: Floats, draws: Floats) -> Floats:
        scale = self.noise.scale
        with np.errstate(all="ignore"):
            factor = scale.any_values(x) if scale else self.noise.constant
            return self.g.any_values(x) + factor * draws

    def disagrees(self, x: Floats, draws: Floats, found: Floats) -> bool:
        """Whether, wherever the functions give ordinary numbers, `found` has others."""
        right = self(x, draws)
        with np.errstate(all="ignore"):
            allowed = 1e-9 * (np.abs(right) + np.abs(x).max(axis=1))
            return bool((np.isfinite(right) & ~(np.abs(found - right) <= allowed)).any())


def dynamics_for(g: InputFunction, noise: Disturbance, order: int) -> Dynamics:
    step = _Map(g, noise, order)
    program = _program_for(step)
    return _Segments(step) if program is None else _Compiled(step, program)


def _program_for(step: _Map) -> Program | None:
    """A record of the NumPy operations that the functions do, if they can be followed."""
    tape, scale = Tape(step.order), step.noise.scale

    def recorded(each: InputFunction) -> int:
        if isinstance(each.function, Compiled):
            return tape.call(each.function.address, each.function.takes_array)
        return tape.trace(each.function, each.takes_rows)

    try:
        with warnings.catch_warnings(action="ignore"):
            factor = recorded(scale) if scale else tape.constant(step.noise.constant)
            return tape.program(recorded(step.g), factor)
    except Exception:
        # Any fault of the function itself shows when it is called with real arrays.
        return None


@dataclasses.dataclass(frozen=True)
class _Compiled:
    step: _Map
    program: Program

    def fill(self, path: Floats, draws: Floats) -> Iterator[None]:
        order, done = self.step.order, 0
        while done < len(draws):
            done += self.program.iterate(path[done:], draws[done:])
            yield
        some = slice(0, len(draws), 1 + len(draws) // CHECKED_STEPS)
        if self.step.disagrees(lags_of(path, order)[some], draws[some], path[order:][some]):
            # The record misses something that the functions do, so they are called after all.
            yield from _Segments(self.step).fill(path, draws)


@dataclasses.dataclass(frozen=True)
class _Segments:
    """Many segments of the path advance together, each from a guess, in one call a step.

    A stable system forgets its start. So when a segment runs on into the next, it soon meets the
    values that are there, to the last bit, and from then on those are right.
    """

    step: _Map

    def fill(self, path: Floats, draws: Floats) -> Iterator[None]:
        n = len(draws)
        try:
            yield from self._advance(path, draws, np.arange(0, n, SEGMENT))
        except MemoryError:
            raise
        except Exception:
            # A guess may have led where the path never goes.
            yield from self._advance(path, draws, np.zeros(1, int))

    def _advance(self, path: Floats, draws: Floats, places: Any) -> Iterator[None]:
        order, n, n_calls = self.step.order, len(draws), 0
        x, y = lags_of(path, order), path[order:]
        y[:] = path[order - 1]
        # Each segment stops once it has left the last `order` values as they were.
        agreeing, shortest = np.zeros(len(places), int), SEGMENT if len(places) > 1 else n
        while len(places):
            values, n_calls = self.step(x[places], draws[places]), n_calls + 1
            if n_calls > shortest:
                agreeing = np.where(
                    values.view(np.int64) == y[places].view(np.int64), agreeing + 1, 0
                )
            y[places] = values
            places = places + 1
            if places[-1] == n or n_calls > shortest:
                going = (places < n) & (agreeing < order)
                places, agreeing = places[going], agreeing[going]
            if n_calls % SEGMENT == 0:
                yield
        if n_calls > max(n / 4, 2**13):
            warnings.warn(
                "this autoregression takes a Python call for each step, since it does not soon "
                "forget its start and its function cannot be compiled. Write that with NumPy's "
                "elementwise functions, np.where and @, or pass a numba cfunc",
                RuntimeWarning,
                stacklevel=1,
            )
