from typing import Any

from typing_extensions import disjoint_base

from mixfast._core.store import Store
from mixfast._lib.checks import Floats

KINDS: dict[str, int]

@disjoint_base
class SpectralStore(Store):
    def __init__(self, basis: Any, dim: int, average: bool) -> None: ...
    def features(self, x: Floats) -> Floats: ...
    def coordinates(self) -> Floats: ...
    def set_initial_coordinates(self, coordinates: Floats) -> None: ...
