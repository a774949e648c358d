import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats

def along_states(
    A: Floats, B: Floats, states: NDArray[np.int64], w: Floats, t: int, theta: float, eta: float
) -> None: ...
def along_rows(
    X: Floats, y: Floats, lam: float, w: Floats, t: int, theta: float, eta: float
) -> None: ...
def largest_square(X: Floats) -> float: ...
