from collections.abc import Callable, Sequence
from typing import Any, Self

from typing_extensions import disjoint_base

from mixfast import embed
from mixfast._lib.checks import Floats

DIAGONAL_SLACK: float

@disjoint_base
class CompiledKernel:
    def __new__(cls, terms: Sequence[tuple[float, Any]], dim: int, *args: Any) -> Self: ...
    def matrix(self, left: Floats, right: Floats) -> Floats: ...

@disjoint_base
class UserKernel(CompiledKernel):
    def __init__(
        self,
        terms: tuple[()],
        dim: int,
        gram: Callable[[Floats, Floats], Floats],
        compiled: embed.Kernel | None,
        amplitude: float,
        c_k_squared: float,
    ) -> None: ...
