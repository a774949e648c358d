from collections.abc import Callable
from typing import Any, final

from typing_extensions import disjoint_base

from mixfast._core.learning.kernel import CompiledKernel
from mixfast._lib.checks import Floats

@disjoint_base
class DivergenceGuard:
    first_norm: float
    def __init__(
        self,
        kernel: CompiledKernel | None,
        c_k_squared: float,
        most_growth: float,
        is_constant: bool,
        refusal: Callable[[int, float, float], Exception],
    ) -> None: ...
    def get_state(self) -> dict[str, Any]: ...
    def set_state(self, state: dict[str, Any]) -> None: ...

@disjoint_base
class UserGuard(DivergenceGuard):
    diagonals: Callable[[Floats], Floats]

@final
class GrowthGuard:
    def __init__(
        self,
        most_growth: float,
        per_output: float,
        refusal: Callable[[int, float, float], Exception],
    ) -> None: ...
    def start_at(self, usual: float) -> None: ...
