import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class FiniteStep:
    def __init__(self, rows: Floats) -> None: ...
    def fill(
        self, states: NDArray[np.int64], out: NDArray[np.int64], generator: np.random.Generator
    ) -> None: ...
    def fill_paths(
        self, states: NDArray[np.int64], out: NDArray[np.int64], generators: NDArray[np.uint64]
    ) -> None: ...
