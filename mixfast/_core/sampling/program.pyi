import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

OPERATIONS: dict[str, int]

@disjoint_base
class Program:
    def __init__(
        self,
        dim: int,
        instructions: NDArray[np.int32],
        values: Floats,
        outputs: NDArray[np.int32],
        factor: int,
        address: int,
    ) -> None: ...
    def iterate(self, paths: Floats, draws: Floats) -> int: ...
    def values(self, x: Floats) -> Floats: ...
