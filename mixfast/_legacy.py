"""The private names that pickles from earlier releases mention, and where each has gone."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "mixfast._certify": {"certify": "mixfast._theory.certify"},
    "mixfast._forecast": {"forecast": "mixfast._theory.expected_error"},
    "mixfast._grid": {"Axis": "mixfast._problem.grid", "Grid": "mixfast._problem.grid"},
    "mixfast._limits": {"Limits": "mixfast._lib.limits"},
    "mixfast._settings": {"Setup": "mixfast._engines.settings"},
    "mixfast._solution": {
        "Nystrom": "mixfast._problem.solution",
        "Solution": "mixfast._problem.solution",
    },
    "mixfast._terms": {"Term": "mixfast._kernels.terms"},
}


class _OldModules:
    """A finder and loader that makes up an old module when a pickle imports it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in MOVED[module.__name__].items():
            setattr(module, name, getattr(importlib.import_module(home), name))


def install() -> None:
    sys.meta_path.append(_OldModules())
