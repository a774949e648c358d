"""Turning an autoregression's functions into a `Program`, which compiled code can run.

A NumPy function is traced by operator overloading: it is called once with a `_TracedArray` in place
of its argument, and each operation on that becomes an instruction. Anything that cannot be
followed, such as a branch on the values, raises an exception, and there is then no program. A
ctypes function or a numba cfunc needs no tracing, and becomes a single call.

To support another NumPy function, add it to `_DERIVED` or `_FUNCTIONS` if it can be written with
those that exist, and otherwise to program.pyx.
"""

import ctypes
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from mixfast._core.sampling.program import OPERATIONS, Program
from mixfast._dependence.processes.functions import InputFunction
from mixfast._lib.checks import Floats
from mixfast._lib.text import briefly

MAX_INSTRUCTIONS = 100_000
# The ufuncs that have no instruction of their own, written with those that do.
_DERIVED: dict[str, Callable[..., Any]] = {
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "negative": lambda a: -1.0 * a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1.0 / a,
    "fabs": np.absolute,
    "float_power": np.power,
    "greater": lambda a, b: np.less(b, a),
    "greater_equal": lambda a, b: np.less_equal(b, a),
    "not_equal": lambda a, b: 1.0 - np.equal(a, b),
    "logical_not": lambda a: np.equal(a, 0),
    "invert": lambda a: np.equal(a, 0),
    "logical_and": lambda a, b: np.where(a, b != 0, 0),
    "bitwise_and": lambda a, b: np.where(a, b != 0, 0),
    "logical_or": lambda a, b: np.where(a, 1, b != 0),
    "bitwise_or": lambda a, b: np.where(a, 1, b != 0),
    "sign": lambda a: np.less(0, a) - np.less(a, 0),
    "ceil": lambda a: -np.floor(-a),
    "expit": lambda a: 1.0 / (1.0 + np.exp(-a)),
}
# The same for NumPy's other functions.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: lambda a, a_min, a_max: a.clip(a_min, a_max),
    np.max: lambda a, axis: a.max(axis),
    np.min: lambda a, axis: a.min(axis),
    np.select: lambda tests, choices, default=0: functools.reduce(
        lambda rest, pair: np.where(pair[0], pair[1], rest),
        [*zip(tests, choices, strict=True)][::-1],
        default,
    ),
    np.dot: lambda a, b: _dot(a, b),
    np.sum: lambda a, axis: a.sum(axis),
    np.mean: lambda a, axis: a.mean(axis),
    np.polyval: lambda p, a: functools.reduce(lambda total, c: total * a + c, p, 0.0),
    np.zeros_like: lambda a: 0.0 * a,
    np.ones_like: lambda a: 0.0 * a + 1.0,
}
# Functions that need no instruction: they ask for the shape, rearrange entries, or join arrays.
_QUERIES = (np.shape, np.ndim, np.size)
_MOVES = (np.ravel, np.reshape, np.transpose, np.atleast_1d, np.atleast_2d, np.copy, np.flip)
_JOINS = (np.stack, np.column_stack, np.hstack, np.concatenate)


def traced_program(g: InputFunction, scale: InputFunction | float, dim: int) -> Program | None:
    """The program for g and the noise's scale, or None if either cannot be traced."""
    builder = _ProgramBuilder(dim)

    def registers_of(each: InputFunction | float) -> list[int]:
        if not isinstance(each, InputFunction):
            return [builder.constant(each)]
        if isinstance(each.function, _CFunction):
            return [builder.call(each.function.address, each.function.takes_array)]
        return builder.trace(each)

    try:
        with np.errstate(all="ignore"):
            (factor,) = registers_of(scale)
            return builder.program(registers_of(g), factor)
    except Exception:
        # Any fault of the function itself shows when it is called with real arrays.
        return None


class _ProgramBuilder:
    """A program under construction. Each value has a register; the first `dim` are the input."""

    def __init__(self, dim: int) -> None:
        self._dim, self._address = dim, 0
        self._instructions: list[tuple[int, ...]] = []
        self._values = [0.0] * dim

    def constant(self, value: float) -> int:
        self._values.append(float(value))
        return len(self._values) - 1

    def instruction(self, name: str, *operands: int) -> int:
        """Append an operation on some registers, and return the register of its result."""
        if len(self._instructions) >= MAX_INSTRUCTIONS:
            raise TypeError("too many operations")
        result = self.constant(0)
        self._instructions.append((OPERATIONS[name], result, *operands, 0, 0, 0)[:5])
        return result

    def call(self, address: int, takes_array: bool) -> int:
        """Append a call of a C function on the input, and return the register of its result."""
        self._address = address
        return self.instruction("call_with_array" if takes_array else "call")

    def times_matrix(self, row: NDArray[np.intp], matrix: Floats) -> NDArray[np.intp]:
        """Append consecutive registers times a constant matrix, and return those of the result."""
        first = self.registers(np.append(matrix.shape, matrix))[0]
        result = self.instruction("times_matrix", row[0], first)
        return np.append(result, self.registers(np.zeros(matrix.shape[1] - 1)))

    def trace(self, function: InputFunction) -> list[int]:
        """Append the operations of a NumPy function, and return the registers of its results."""
        inputs = np.arange(self._dim)[None] if function.takes_rows else np.zeros(1, int)
        given: Any = _TracedArray(self, inputs)
        registers = self.registers(function.function(given))
        if registers.shape not in function.shapes_for(1):
            raise TypeError("not a result for each input")
        return registers.ravel().tolist()

    def program(self, outputs: list[int], factor: int) -> Program:
        instructions = np.array(self._instructions, np.int32).reshape(-1, 5)
        values, results = np.array(self._values), np.array(outputs, np.int32)
        return Program(self._dim, instructions, values, results, factor, self._address)

    def registers(self, values: Any) -> NDArray[np.intp]:
        """The register of each entry of an array. Plain numbers become constants."""
        if isinstance(values, _TracedArray):
            return values.registers
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or array.size > MAX_INSTRUCTIONS:
            raise TypeError("not a few real numbers")
        found = [
            e.registers if isinstance(e, _TracedArray) else self.constant(e) for e in array.flat
        ]
        return np.array(found, np.intp).reshape(array.shape)

    def elementwise(self, name: str, *operands: Any) -> "_TracedArray":
        together = np.broadcast(*map(self.registers, operands))
        found = [self.instruction(name, *each) for each in together]
        return _TracedArray(self, np.reshape(found, together.shape))


class _TracedArray(NDArrayOperatorsMixin):
    """A stand-in for an array, which holds registers and records what NumPy does to it."""

    dtype = np.dtype(np.float64)

    def __init__(self, builder: _ProgramBuilder, registers: Any) -> None:
        self.builder, self.registers = builder, np.asarray(registers)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, out: Any = None) -> Any:
        name = ufunc.__name__ if method == "__call__" else method
        if name == "power" and isinstance(operands[1], int | float) and operands[1] in (2, 3):
            result = functools.reduce(operator.mul, operands[:1] * int(operands[1]))
        elif name == "matmul":
            result = _dot(*(e if isinstance(e, _TracedArray) else np.asarray(e) for e in operands))
        elif name in _DERIVED:
            result = _DERIVED[name](*map(self._traced, operands))
        else:
            result = self.builder.elementwise(name, *operands)
        if out is None:
            return result
        out[0].registers[...] = result.registers
        return out[0]

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        if function is np.where:
            return self.builder.elementwise("where", *given, **named)
        if function in _QUERIES or function in _MOVES:
            moved = function(given[0].registers, *given[1:], **named)
            return moved if function in _QUERIES else _TracedArray(self.builder, moved)
        if function in _JOINS:
            parts = [self.builder.registers(each) for each in given[0]]
            return _TracedArray(self.builder, function(parts, *given[1:], **named))
        return _FUNCTIONS[function](*given, **named)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """An object array of traced entries. A ufunc calls their method of its own name."""
        if dtype not in (None, object):
            raise TypeError("it has no values")
        entries = np.empty(self.registers.size, object)
        for k, register in enumerate(self.registers.flat):
            entries[k] = _TracedArray(self.builder, register)
        return entries.reshape(self.registers.shape)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size"):
            return getattr(self.registers, name)
        if name == "T":
            return _TracedArray(self.builder, self.registers.T)
        if name in ("reshape", "ravel", "copy"):
            return lambda *given: _TracedArray(self.builder, getattr(self.registers, name)(*given))
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return functools.partial(ufunc, self)
        raise AttributeError(name)

    def __getitem__(self, index: Any) -> "_TracedArray":
        return _TracedArray(self.builder, self.registers[index])

    def __iter__(self) -> Iterator["_TracedArray"]:
        return (_TracedArray(self.builder, each) for each in self.registers)

    def __len__(self) -> int:
        return len(self.registers)

    def __bool__(self) -> bool:
        raise TypeError("it has no values")

    def clip(self, low: Any, high: Any) -> Any:
        raised = self if low is None else np.maximum(self, low)
        return raised if high is None else np.minimum(raised, high)

    def sum(self, axis: int) -> Any:
        return self._reduced(np.add, axis)

    def max(self, axis: int) -> Any:
        return self._reduced(np.maximum, axis)

    def min(self, axis: int) -> Any:
        return self._reduced(np.minimum, axis)

    def astype(self, dtype: Any) -> "_TracedArray":
        if np.dtype(dtype) != self.dtype:
            raise TypeError("it holds only float64")
        return self.copy()

    def mean(self, axis: int) -> Any:
        return self.sum(axis) / self.registers.shape[axis]

    def dot(self, other: Any) -> Any:
        return _dot(self, other)

    def _reduced(self, operation: Any, axis: int) -> Any:
        return functools.reduce(
            operation, _TracedArray(self.builder, np.moveaxis(self.registers, axis, 0))
        )

    def _traced(self, values: Any) -> "_TracedArray":
        return _TracedArray(self.builder, self.builder.registers(values))


def _dot(left: Any, right: Any) -> Any:
    if isinstance(left, _TracedArray) and isinstance(right, np.ndarray) and right.ndim <= 2:
        rows, is_real = left.registers, right.dtype.kind in "biuf"
        if is_real and rows.shape == (1, len(right)) and (np.diff(rows) == 1).all():
            found = left.builder.times_matrix(rows[0], right.reshape(len(right), -1))
            return _TracedArray(left.builder, found.reshape(1, *right.shape[1:]))
    if np.ndim(right) == 1:
        return (left * right).sum(-1)
    if np.ndim(left) == 1:
        return (left[:, None] * right).sum(0)
    return (left[..., None] * right).sum(-2)


def array_function(g: Any, order: int, n_series: int = 1) -> Any:
    """A user's g as a function of arrays. A C function is wrapped, and any other is kept."""
    if hasattr(pointer := getattr(g, "ctypes", g), "argtypes"):
        if n_series > 1:
            raise TypeError("a compiled g gives one number, so for several series use NumPy")
        return _CFunction(g, order)
    if not callable(pointer):
        raise TypeError(
            f"g must be a function of an array, or a compiled function, not {briefly(g)}"
        )
    return g


class _CFunction:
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
        return _CFunction, (picklable_function(self.function), self.order)

    def __call__(self, x: Floats) -> Floats:
        builder = _ProgramBuilder(self.order)
        rows = np.ascontiguousarray(x, dtype=np.float64).reshape(-1, self.order)
        return builder.program([builder.call(self.address, self.takes_array)], 0).values(rows)


def picklable_function(g: Any) -> Any:
    """What to pickle in place of g. A numba cfunc does not pickle, so it is compiled on load."""
    if not (hasattr(g, "ctypes") and hasattr(g, "__wrapped__")):
        return g
    arguments = "float64" if len(g.ctypes.argtypes) == 1 else "intc, CPointer(float64)"
    decorator = _UnpickledAsCall(sys.modules["numba"].cfunc, f"float64({arguments})")
    return _UnpickledAsCall(operator.call, decorator, g.__wrapped__)


class _UnpickledAsCall:
    """An object that unpickles as the result of function(*arguments)."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced
