"""Functions of x from text: built-in targets, `module:function`, and formulas.

A formula such as `0.9 * sin(2 * x)` is parsed into a syntax tree, which is evaluated with NumPy's
functions. It is never executed as Python. To allow another function in it, add it to `FUNCTIONS`.
"""

import ast
import dataclasses
import functools
import importlib
import operator
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mixfast.targets import Bernoulli, bump, sine, step, tent

Function = Callable[[np.ndarray], Any]

# Each has absolute values of at most 1.
BUILT_IN: dict[str, Function] = {target.__name__: target for target in (sine, bump, tent, step)}


def bernoulli(probability: Any, rng: np.random.Generator) -> Any:
    if not 0 <= probability.min() <= probability.max() <= 1:
        raise ValueError("bernoulli needs probabilities in [0, 1]; for log-odds, use logistic")
    return rng.random(probability.shape) < probability


def logistic(log_odds: Any, rng: np.random.Generator) -> Any:
    return rng.random(log_odds.shape) < 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def poisson(mean: Any, rng: np.random.Generator) -> Any:
    return rng.poisson(mean)


RESPONSES = {response.__name__: response for response in (bernoulli, logistic, poisson)}

MAX_FORMULA_LENGTH = 2000
CONSTANTS = {"pi": np.pi, "e": np.e}
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "arctan", "exp", "log")},
    **{name: getattr(np, name) for name in ("sqrt", "abs", "sign", "floor", "where")},
    "min": np.minimum,
    "max": np.maximum,
}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.remainder,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def parse_function(text: str, what: str) -> Function:
    """The function that `text` names or spells out. Error messages call it `what`."""
    name = text.strip().lower()
    if name in BUILT_IN:
        return BUILT_IN[name]
    if found := re.fullmatch(r"bernoulli\(? *([0-9]{1,3}) *\)?", name):
        return Bernoulli(int(found[1]))
    if ":" in name:
        return _with_named_errors(import_function(text, what), text, what)
    try:
        return Formula(text)
    except ValueError as error:
        raise ValueError(
            f"the {what} {text[:80]!r} is neither module:function nor one of "
            f"{', '.join(BUILT_IN)}, bernoulli(k), and {error}"
        ) from None


def parse_response(text: str, what: str) -> Any:
    if ":" in text:
        return import_function(text, what)
    if (name := text.strip().lower()) not in RESPONSES:
        raise ValueError(
            f"the {what} {text[:80]!r} is neither module:function nor one of {', '.join(RESPONSES)}"
        )
    return RESPONSES[name]


def source_exponent(text: str) -> float | None:
    """The nu of `source(nu)`, or None for any other text."""
    found = re.fullmatch(r"source\( *([0-9]+\.?[0-9]*|\.[0-9]+) *\)", text.strip().lower())
    return float(found[1]) if found else None


def import_function(name: str, what: str) -> Any:
    """Import a user's `module:function`, which may be in the working directory."""
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
        raise ValueError(f"the {what} {name!r} is not written as module:function")
    # A console script, unlike `python`, does not look in the working directory.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        loaded = importlib.import_module(module.removesuffix(".py"))
        function = operator.attrgetter(attribute)(loaded)
    except Exception as error:
        raise ValueError(f"cannot load the {what} {name!r}: {error}") from error
    if not callable(function):
        raise ValueError(f"the {what} {name!r} is not a function")
    if Path(getattr(loaded, "__file__", None) or "/").parent == Path.cwd():
        # Workers on other machines do not have this folder, so they are sent the module itself.
        import cloudpickle

        cloudpickle.register_pickle_by_value(loaded)
    return function


def _with_named_errors(function: Function, name: str, what: str) -> Function:
    """Wrap a user's function, so that its exceptions become one-line errors that name it."""
    # A compiled function is called through its pointer, which a wrapper would hide.
    if hasattr(function, "ctypes") or hasattr(function, "argtypes"):
        return function

    def wrapped(x: np.ndarray) -> np.ndarray:
        try:
            return function(x)
        except Exception as error:
            raise ValueError(
                f"the {what} {name!r} failed on an array of shape {x.shape}: "
                f"{type(error).__name__}: {error}"
            ) from error

    wrapped.__name__ = name
    return wrapped


@dataclasses.dataclass(frozen=True, repr=False)
class Formula:
    """A function given by a formula in x, or in the coordinates x1, x2, ... of x.

    A list of formulas gives a column for each.
    """

    text: str

    def __post_init__(self) -> None:
        if len(self.text) > MAX_FORMULA_LENGTH:
            raise ValueError(f"a formula may have at most {MAX_FORMULA_LENGTH:,} characters")
        try:
            self(np.zeros((1, self.dim)))
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise ValueError("it is not a formula like 0.9 * sin(2 * x)") from None

    @functools.cached_property
    def _tree(self) -> ast.expr:
        # People who write ^ mean a power.
        return ast.parse(self.text.strip().lower().replace("^", "**"), mode="eval").body

    @property
    def dim(self) -> int:
        """The highest coordinate that the formula names."""
        names = [node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)]
        return max((_coordinate(name) or 1 for name in names), default=1)

    @property
    def outputs(self) -> list[ast.expr]:
        return self._tree.elts if isinstance(self._tree, ast.List) else [self._tree]

    def __call__(self, x: Any) -> Any:
        columns = x if x.ndim == 2 else x.reshape(-1, 1)
        # The caller checks for values that are not finite, and has a better message than NumPy.
        with np.errstate(all="ignore"):
            values = [_evaluate(each, columns) + np.zeros(len(x)) for each in self.outputs]
        if not values:
            raise SyntaxError
        return np.column_stack(values) if len(values) > 1 else values[0]

    def __repr__(self) -> str:
        return ast.unparse(self._tree)


@dataclasses.dataclass(frozen=True, repr=False)
class Formulas:
    """A function with a column of values for each formula."""

    formulas: tuple[Formula, ...]

    def __call__(self, x: Any) -> Any:
        return np.column_stack([formula(x) for formula in self.formulas])

    def __repr__(self) -> str:
        return repr(list(self.formulas))


def _coordinate(name: str) -> int | None:
    """The k of a variable named xk."""
    found = re.fullmatch(r"x([1-9][0-9]{0,2})", name)
    return int(found[1]) if found else None


def _evaluate(node: ast.expr, x: Any) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return _variable(name, x)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate(operand, x))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate(left, x), _evaluate(right, x))
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in OPERATORS:
            return 1.0 * OPERATORS[type(op)](_evaluate(left, x), _evaluate(right, x))
        case ast.Call(func=ast.Name(id=name), args=given, keywords=[]):
            if name not in FUNCTIONS:
                raise ValueError(f"{name!r} is not one of the functions {', '.join(FUNCTIONS)}")
            # Only np.where is no ufunc, and it takes three arguments.
            if len(given) != (wanted := getattr(FUNCTIONS[name], "nin", 3)):
                raise ValueError(f"{name} takes {wanted} arguments, not {len(given)}")
            return FUNCTIONS[name](*(_evaluate(each, x) for each in given))
    raise SyntaxError


def _variable(name: str, x: Any) -> Any:
    if name in CONSTANTS:
        return CONSTANTS[name]
    dim, number = x.shape[1], _coordinate(name)
    if name != "x" and number is None:
        raise ValueError(f"{name!r} is none of x, x1, x2, ..., pi and e")
    if (number or 1) > dim or (name == "x" and dim > 1):
        names = "x" if dim == 1 else f"x1 to x{dim}"
        raise ValueError(f"the formula has {name}, but an input has only {names}")
    return x[:, (number or 1) - 1]
