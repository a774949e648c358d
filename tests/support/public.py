"""Finds mixfast's public classes, functions and methods."""

import functools
import importlib
import inspect
from pathlib import Path

import mixfast as mf

SUBMODULES = sorted(file.stem for file in Path(__file__).parents[2].glob("mixfast/[!_]*.py*"))


def names_in(module):
    if hasattr(module, "__all__"):
        return module.__all__
    own = (k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__)
    return [name for name in own if not name.startswith("_")]


def classes_and_functions():
    modules = [mf, *(importlib.import_module(f"mixfast.{name}") for name in SUBMODULES)]
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in names_in(m)}
    found["mixfast.limits"] = type(mf.limits)
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def members_of(cls):
    """The public methods and properties that mixfast defines for a class."""
    for name in dir(cls):
        owner = next((each for each in cls.__mro__ if name in vars(each)), object)
        if not owner.__module__.startswith("mixfast") or (name[0] == "_" and name != "__call__"):
            continue
        member = getattr(cls, name)
        # scikit-learn generates methods such as set_fit_request on each estimator.
        if getattr(member, "__module__", "").startswith("sklearn"):
            continue
        if callable(member) or isinstance(member, property | functools.cached_property):
            yield name, member
