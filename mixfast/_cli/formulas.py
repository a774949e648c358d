"""A function of x from text such as `0.9 * sin(2 * x)`.

The text is parsed into a syntax tree, which is walked with NumPy's functions. It is never executed.
"""

import ast
import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

LONGEST = 2000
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


@dataclasses.dataclass(frozen=True, repr=False)
class Formula:
    """Its variables are x in one dimension, and x1, x2, ... for the coordinates in any."""

    text: str

    def __post_init__(self) -> None:
        if len(self.text) > LONGEST:
            raise ValueError(f"a formula may have at most {LONGEST:,} characters")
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
        """The last coordinate that it names."""
        names = [node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)]
        return max((_coordinate(name) or 1 for name in names), default=1)

    def __call__(self, x: Any) -> Any:
        columns = x if x.ndim == 2 else x.reshape(-1, 1)
        # A fault shows as a value that is not finite, for which the caller has a better message.
        with np.errstate(all="ignore"):
            return _value(self._tree, columns) + np.zeros(len(x))

    def __repr__(self) -> str:
        return ast.unparse(self._tree)


def _coordinate(name: str) -> int | None:
    found = re.fullmatch(r"x([1-9][0-9]{0,2})", name)
    return int(found[1]) if found else None


def _value(node: ast.expr, x: Any) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            return _variable(name, x)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_value(operand, x))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_value(left, x), _value(right, x))
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in OPERATORS:
            return 1.0 * OPERATORS[type(op)](_value(left, x), _value(right, x))
        case ast.Call(func=ast.Name(id=name), args=given, keywords=[]):
            if name not in FUNCTIONS:
                raise ValueError(f"{name!r} is not one of the functions {', '.join(FUNCTIONS)}")
            if len(given) != (wanted := getattr(FUNCTIONS[name], "nin", 3)):
                raise ValueError(f"{name} takes {wanted} arguments, not {len(given)}")
            return FUNCTIONS[name](*(_value(each, x) for each in given))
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
