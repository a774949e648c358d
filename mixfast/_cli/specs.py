"""Copulas, kernels, laws and schedules from text such as `frank(5)` or `2 * rbf(0.1) + sobolev`.

The text is parsed into a syntax tree and matched against a few shapes. None of it is executed.
"""

import ast
import inspect
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from mixfast import Power, copulas, kernels

Lookup = Callable[[str], Callable[..., Any]]

LONGEST = 20_000
ALIASES = {"t": "studentt", "student": "studentt", "amh": "alimikhailhaq", "iid": "independence"}
ALIASES["spline"] = "periodicspline"


class _Weighted(NamedTuple):
    """A sum of weight * copula that is still being read."""

    components: list[copulas.Copula]
    weights: list[float]


def parse_copula(text: str) -> copulas.Copula:
    return _parse(text, "copula", "frank(5)", _classes(copulas, copulas.Copula), copulas.Copula)


def parse_kernel(text: str) -> kernels.Kernel:
    return _parse(text, "kernel", "rbf(0.1)", _classes(kernels, kernels.Kernel), kernels.Kernel)


def parse_power(text: str, what: str) -> Power:
    def lookup(name: str) -> Callable[..., Any]:
        if name.lower() != "power":
            raise ValueError(f"{what} must be a number, or power(a, p, shift)")
        return Power

    return _parse(text, what, "0.1 or power(1, 0.5, shift=10)", lookup, Power | int | float)


def parse_numbers(text: str, what: str) -> Any:
    def lookup(name: str) -> Callable[..., Any]:
        raise ValueError(f"{name!r} is not a number")

    return _parse(text, what, "[0.5, 1]", lookup, list | int | float)


def parse_marginal(text: str) -> Any:
    return parse_law(text, "marginal", "beta(2, 5)")


def parse_law(text: str, what: str = "noise", example: str = "0.3 or norm(0, 0.1)") -> Any:
    from scipy import stats

    def lookup(name: str) -> Callable[..., Any]:
        law = getattr(stats, "norm" if name.lower() == "normal" else name.lower(), None)
        if not isinstance(law, stats.rv_continuous | stats.rv_discrete):
            raise ValueError(f"scipy.stats has no distribution named {name!r}")
        return law

    return _parse(text, what, example, lookup, stats.distributions.rv_frozen)


def normal_form(text: str) -> str:
    """A valid specification on one line, without comments, and never starting like a formula."""
    form = ast.unparse(ast.parse(text.strip(), mode="eval"))
    return f"({form})" if form.startswith("-") else form


def _classes(module: ModuleType, base: type) -> Lookup:
    table: Mapping[str, type] = {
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
    shown = repr(text if len(text) <= 80 else text[:77] + "...")
    if len(text) > LONGEST:
        raise ValueError(f"the {what} {shown} is longer than {LONGEST:,} characters")
    try:
        value = _finished(_read(ast.parse(text.strip(), mode="eval").body, lookup))
        if not isinstance(value, kind):
            raise SyntaxError
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"cannot read the {what} {shown}; write it like {example}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"in the {what} {shown}: {error}") from None
    return value


def _read(node: ast.expr, lookup: Lookup) -> Any:
    def read(child: ast.expr) -> Any:
        return _finished(_read(child, lookup))

    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [read(item) for item in items]
        case ast.Name(id=name):
            return _build(name, lookup, [], {})
        case ast.Call(func=ast.Name(id=name), args=given, keywords=named):
            options = {str(option.arg): read(option.value) for option in named}
            return _build(name, lookup, [read(each) for each in given], options)
        case ast.Call(func=ast.Attribute(value=base, attr=method), args=[amount], keywords=[]):
            if isinstance(copula := read(base), copulas.Copula) and method in ("rotate", "power"):
                return getattr(copula, method)(read(amount))
        case ast.BinOp(left=left, op=ast.MatMult(), right=right):
            match read(left), read(right):
                case copulas.Copula() as first, copulas.Copula() as second:
                    return first @ second
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            match read(left), read(right):
                case (int() | float() as factor, value) | (value, int() | float() as factor):
                    if isinstance(value, kernels.Kernel):
                        return factor * value
                    if isinstance(value, copulas.Copula):
                        return _Weighted([value], [factor])
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            match read(left), read(right):
                case int() | float() as above, int() | float() as below if below:
                    return above / below
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            match _read(left, lookup), _read(right, lookup):
                case kernels.Kernel() as a, kernels.Kernel() as b:
                    return a + b
                case _Weighted() as a, _Weighted() as b:
                    return _Weighted(a.components + b.components, a.weights + b.weights)
                case copulas.Copula() | _Weighted(), copulas.Copula() | _Weighted():
                    raise ValueError("give each part a weight, like 0.3 * frank(5) + 0.7 * joe(2)")
    raise SyntaxError


def _finished(value: Any) -> Any:
    return copulas.Mixture(*value) if isinstance(value, _Weighted) else value


def _build(name: str, lookup: Lookup, given: list[Any], options: dict[str, Any]) -> Any:
    make = lookup(name)
    signature = inspect.signature(make)
    try:
        signature.bind(*given, **options)
    except TypeError:
        raise ValueError(f"write {name}({', '.join(signature.parameters)})") from None
    return make(*given, **options)
