from collections.abc import Callable

from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class QuantileTable:
    def __init__(self, function: Callable[[Floats], Floats], changes_sign: bool) -> None: ...
    def __call__(self, u: Floats) -> Floats: ...
