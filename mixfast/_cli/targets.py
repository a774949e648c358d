"""Functions for the command line: built-in names, formulas, or `module:function`."""

import importlib
import operator
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mixfast._cli.formulas import Formula
from mixfast._lib.checks import Floats
from mixfast.targets import Bernoulli, bump, sine, step, tent

Target = Callable[[Floats], Any]

# Each is at most 1 in size.
BUILT_IN: dict[str, Target] = {target.__name__: target for target in (sine, bump, tent, step)}


def find_function(text: str, what: str) -> Target:
    name = text.strip().lower()
    if name in BUILT_IN:
        return BUILT_IN[name]
    if found := re.fullmatch(r"bernoulli\(? *([0-9]{1,3}) *\)?", name):
        return Bernoulli(int(found[1]))
    if ":" in name:
        return _explaining(imported(text, what), text, what)
    try:
        return Formula(text)
    except ValueError as error:
        raise ValueError(
            f"the {what} {text[:80]!r} is neither module:function nor one of "
            f"{', '.join(BUILT_IN)}, bernoulli(k), and {error}"
        ) from None


def source_exponent(text: str) -> float | None:
    """The nu of `source(nu)`, or None for any other text."""
    found = re.fullmatch(r"source\( *([0-9]+\.?[0-9]*|\.[0-9]+) *\)", text.strip().lower())
    return float(found[1]) if found else None


def imported(name: str, what: str) -> Any:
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
        # Workers on other machines do not have this folder.
        import cloudpickle

        cloudpickle.register_pickle_by_value(loaded)
    return function


def _explaining(function: Target, name: str, what: str) -> Target:
    if hasattr(function, "ctypes") or hasattr(function, "argtypes"):
        return function

    def explaining(x: Floats) -> Floats:
        try:
            return function(x)
        except Exception as error:
            raise ValueError(
                f"the {what} {name!r} failed on an array of shape {x.shape}: "
                f"{type(error).__name__}: {error}"
            ) from error

    explaining.__name__ = name
    return explaining
