import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class LinearRun:
    def __init__(
        self,
        A: Floats,
        B: Floats,
        w: Floats,
        total: Floats,
        gamma: tuple[float, float, float],
        mean_from: int,
        limit: float,
        rise: float,
    ) -> None: ...
    def advance(self, states: NDArray[np.int64]) -> None: ...
    def progress(self) -> tuple[int, float, int, int]: ...

def along_rows(
    X: Floats, y: Floats, lam: float, w: Floats, t: int, theta: float, eta: float
) -> None: ...
def largest_square(X: Floats) -> float: ...
