"""Target functions for the command line: built-in names, or `module:function`."""

import importlib
import operator
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mixfast._lib.checks import Floats

Target = Callable[[Floats], Floats]


def _mean_coordinate(x: Floats) -> Floats:
    return x if x.ndim == 1 else np.einsum("ij->i", x) / x.shape[1]


def sine(x: Floats) -> Floats:
    return np.sin(2 * np.pi * _mean_coordinate(x))


def bump(x: Floats) -> Floats:
    return np.exp(-50 * (_mean_coordinate(x) - 0.5) ** 2)


def tent(x: Floats) -> Floats:
    return np.maximum(1 - np.abs(2 * _mean_coordinate(x) - 1), 0)


def step(x: Floats) -> Floats:
    return np.where(_mean_coordinate(x) < 0.5, -1.0, 1.0)


BUILT_IN = {target.__name__: target for target in (sine, bump, tent, step)}


def find_target(name: str) -> Target:
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in f"{module}.{attribute}".split(".")):
        raise ValueError(
            f"the target {name!r} is neither module:function nor one of {', '.join(BUILT_IN)}"
        )
    # A console script, unlike `python`, does not look in the working directory.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        loaded = importlib.import_module(module.removesuffix(".py"))
        function = operator.attrgetter(attribute)(loaded)
    except Exception as error:
        raise ValueError(f"cannot load the target {name!r}: {error}") from error
    if not callable(function):
        raise ValueError(f"the target {name!r} is not a function")
    if Path(getattr(loaded, "__file__", None) or "/").parent == Path.cwd():
        # Workers on other machines do not have this folder.
        import cloudpickle

        cloudpickle.register_pickle_by_value(loaded)

    def target(x: Floats) -> Floats:
        try:
            return function(x)
        except Exception as error:
            raise ValueError(
                f"the target {name!r} failed on an array of shape {x.shape}: "
                f"{type(error).__name__}: {error}"
            ) from error

    return target
