from typing import final

from mixfast._core.learning.kernel import CompiledKernel
from mixfast._lib.checks import Floats

@final
class Interaction: ...

@final
class InteractionFitter:
    def __init__(
        self,
        kernel: CompiledKernel,
        error: float,
        tol: float,
        pair_cost: float,
        is_stationary: bool,
        widest_touching: float,
        low: Floats,
        high: Floats,
    ) -> None: ...
    def on_basis(self, coefficients: Floats) -> tuple[Floats, int]: ...
    def grid_size(self, source: Floats, target: Floats, half: Floats) -> int: ...
