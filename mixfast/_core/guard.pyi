from collections.abc import Callable

from typing_extensions import disjoint_base

from mixfast._core.kernel import CompiledKernel

@disjoint_base
class Guard:
    largest_y: float
    first_norm: float
    def __init__(
        self,
        kernel: CompiledKernel | None,
        c_k_squared: float,
        most_growth: float,
        refusal: Callable[[int, float, float], Exception],
    ) -> None: ...
