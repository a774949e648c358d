"""The private names that pickles from earlier releases mention, and where each has gone."""

import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "mixfast._certify": {"certify": "mixfast:certify"},
    "mixfast._forecast": {"forecast": "mixfast:forecast"},
    "mixfast._grid": {
        "Axis": "mixfast._legacy.solution:Row",
        "Grid": "mixfast._legacy.solution:Fields",
    },
    "mixfast._limits": {"Limits": "mixfast._lib.limits:Limits"},
    "mixfast._settings": {"Setup": "mixfast._legacy.solution:Fields"},
    "mixfast._solution": {
        "Nystrom": "mixfast._legacy.solution:Fields",
        "Solution": "mixfast._legacy.solution:OldSolution",
    },
    "mixfast._terms": {"Term": "mixfast._legacy.solution:Row"},
}


class _OldModules:
    """A finder and loader that makes up an old module when a pickle imports it."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in MOVED[module.__name__].items():
            setattr(module, name, pkgutil.resolve_name(home))


def install() -> None:
    sys.meta_path.append(_OldModules())
