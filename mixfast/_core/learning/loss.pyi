from collections.abc import Callable

from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

LOSS_NAMES: tuple[str, ...]

@disjoint_base
class CompiledLoss:
    def __init__(
        self,
        derivative: tuple[str, float] | Callable[[Floats, Floats], Floats],
        curvature: float,
        least: float,
        most: float,
        is_binary: bool,
    ) -> None: ...
