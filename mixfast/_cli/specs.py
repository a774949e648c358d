"""Numbers, copulas, kernels, losses, distributions and schedules from text.

A specification, or spec, is text such as `frank(5)` or `2 * rbf(0.1) + sobolev`. It is parsed into
a Python syntax tree, which `_read` matches against a few shapes. None of it is executed. A new
public copula, kernel or loss can be named in a spec with no change here. Formulas in x are in
functions.py.

The `parse_` functions take the text, and `what` to call it in an error message.
"""

import argparse
import ast
import decimal
import inspect
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from mixfast import Power, copulas, kernels, losses
from mixfast._cli.functions import Formula, Formulas

# Finds the class or function for a name in a spec, or raises a ValueError.
Lookup = Callable[[str], Callable[..., Any]]

MAX_LENGTH = 20_000
ALIASES = {
    "t": "studentt",
    "student": "studentt",
    "amh": "alimikhailhaq",
    "iid": "independence",
    "spline": "periodicspline",
}


class _PartialMixture(NamedTuple):
    """A sum of weight * copula that is still being read, so its weights need not add up to 1."""

    components: list[copulas.Copula]
    weights: list[float]


def whole(text: str) -> int:
    """The type of a flag that takes a whole number, which may be written like 1e7 or 10_000."""
    try:
        number = decimal.Decimal(text)
        if number.adjusted() < 40 and number == int(number) >= 0:
            return int(number)
    except (ArithmeticError, ValueError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number such as 500 or 1e7")


def number_or_text(text: str) -> float | str:
    """The type of a flag that takes a number, or text to be parsed later."""
    try:
        return float(text)
    except ValueError:
        return text


def parse_copula(text: str, what: str = "copula") -> copulas.Copula:
    return _parse(text, what, "frank(5)", _classes_in(copulas, copulas.Copula), copulas.Copula)


def parse_kernel(text: str, what: str = "kernel") -> kernels.Kernel:
    return _parse(text, what, "rbf(0.1)", _classes_in(kernels, kernels.Kernel), kernels.Kernel)


def parse_loss(text: str, what: str = "loss") -> losses.Loss:
    return _parse(text, what, "huber(1)", _classes_in(losses, losses.Loss), losses.Loss)


def parse_power(text: str, what: str) -> Power | float:
    """A schedule for the step size or for lambda, or a constant such as 1/12."""

    def lookup(name: str) -> Callable[..., Any]:
        if name.lower() != "power":
            raise ValueError(f"{what} must be a number, or power(a, p, shift)")
        return Power

    return _parse(text, what, "0.1 or power(1, 0.5, shift=10)", lookup, Power | int | float)


def parse_numbers(text: str, what: str) -> Any:
    """A number, or a list that may be nested."""

    def lookup(name: str) -> Callable[..., Any]:
        raise ValueError(f"{name!r} is not a number")

    return _parse(text, what, "[0.5, 1]", lookup, list | int | float)


def parse_marginal(text: str, what: str = "marginal") -> Any:
    return _parse_distribution(text, what, "beta(2, 5)")


def parse_noise(text: str, what: str = "noise") -> Any:
    return _parse_distribution(text, what, "0.3 or norm(0, 0.1)")


def _parse_distribution(text: str, what: str, example: str) -> Any:
    # scipy.stats is slow to import, and most commands do without it.
    from scipy import stats

    def lookup(name: str) -> Callable[..., Any]:
        family = getattr(stats, "norm" if name.lower() == "normal" else name.lower(), None)
        if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
            raise ValueError(f"scipy.stats has no distribution named {name!r}")
        return family

    return _parse(text, what, example, lookup, stats.distributions.rv_frozen)


def normal_form(text: str) -> str:
    """A valid spec on one line, with no comment, and no first minus sign to trip a spreadsheet."""
    form = ast.unparse(_tree(text))
    return f"({form})" if form.startswith("-") else form


def _tree(text: str) -> ast.expr:
    # In a formula ^ is a power, which binds more tightly than Python's ^.
    return ast.parse(text.strip().replace("^", "**"), mode="eval").body


def _classes_in(module: ModuleType, base: type) -> Lookup:
    """Look up the public subclasses of `base`, ignoring letter case and underscores."""
    table = {
        name.lower(): value
        for name, value in inspect.getmembers(module, inspect.isclass)
        if name in module.__all__
        and issubclass(value, base)
        and value not in (base, kernels.Custom)
    }

    def lookup(name: str) -> Callable[..., Any]:
        key = name.lower().replace("_", "")
        key = ALIASES.get(key, key)
        if key not in table:
            raise ValueError(f"{name!r} is not one of {', '.join(table)}")
        return table[key]

    return lookup


def _parse(text: str, what: str, example: str, lookup: Lookup, kind: Any) -> Any:
    """Read a spec whose value must be an instance of `kind`."""
    shown = repr(text if len(text) <= 80 else text[:77] + "...")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the {what} {shown} is longer than {MAX_LENGTH:,} characters")
    try:
        value = _completed(_read(_tree(text), lookup))
        if not isinstance(value, kind):
            raise SyntaxError
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"cannot read the {what} {shown}; write it like {example}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"in the {what} {shown}: {error}") from None
    return value


def _read(node: ast.expr, lookup: Lookup) -> Any:
    """The value of a syntax tree. A shape that is not listed here is a SyntaxError."""

    def read(child: ast.expr) -> Any:
        return _completed(_read(child, lookup))

    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [read(item) for item in items]
        case ast.Name(id="inf"):
            return math.inf
        case ast.Name():
            return read(ast.Call(node, [], []))
        case ast.Call(func=ast.Name(id=name), args=given, keywords=named):
            options = {str(option.arg): read(option.value) for option in named}
            if name.lower() == "features" and lookup(name) is kernels.Features:
                return _features(given, options)
            return _call(name, lookup, [read(each) for each in given], options)
        case ast.Call(func=ast.Attribute(value=base, attr=method), args=[amount], keywords=[]):
            if isinstance(copula := read(base), copulas.Copula) and method in ("rotate", "power"):
                return getattr(copula, method)(read(amount))
        case ast.BinOp(left=left, op=ast.MatMult(), right=right):
            match read(left), read(right):
                case copulas.Copula() as first, copulas.Copula() as second:
                    return first @ second
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            match read(left), read(right):
                case kernels.Kernel() as kernel, kernels.Kernel() as other:
                    return kernel * other
                case (int() | float() as factor, value) | (value, int() | float() as factor):
                    if isinstance(value, kernels.Kernel):
                        return factor * value
                    if isinstance(value, copulas.Copula):
                        return _PartialMixture([value], [factor])
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            match read(left), read(right):
                case int() | float() as numerator, int() | float() as divisor if divisor:
                    return numerator / divisor
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            match _read(left, lookup), _read(right, lookup):
                case kernels.Kernel() as kernel, kernels.Kernel() | int() | float() as term:
                    return kernel + term
                case int() | float() as constant, kernels.Kernel() as kernel:
                    return constant + kernel
                case _PartialMixture() as a, _PartialMixture() as b:
                    return _PartialMixture(a.components + b.components, a.weights + b.weights)
                case copulas.Copula() | _PartialMixture(), copulas.Copula() | _PartialMixture():
                    raise ValueError("give each part a weight, like 0.3 * frank(5) + 0.7 * joe(2)")
    raise SyntaxError


def _completed(value: Any) -> Any:
    return copulas.Mixture(*value) if isinstance(value, _PartialMixture) else value


def _features(formulas: list[ast.expr], options: dict[str, Any]) -> kernels.Features:
    if not formulas or set(options) - {"c_k"}:
        raise ValueError("write formulas in x, and c_k if you know it, like features(1, x, c_k=2)")
    phi = Formulas(tuple(Formula(ast.unparse(each)) for each in formulas))
    return kernels.Features(phi, **options)


def _call(name: str, lookup: Lookup, given: list[Any], options: dict[str, Any]) -> Any:
    make = lookup(name)
    signature = inspect.signature(make)
    try:
        signature.bind(*given, **options)
    except TypeError:
        raise ValueError(f"write {name}({', '.join(signature.parameters)})") from None
    return make(*given, **options)
