import functools

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class Ziggurat:
    def __init__(self, units: Floats) -> None: ...
    def normals(self, generators: NDArray[np.uint64], n: int) -> Floats: ...

@functools.cache
def numpys_ziggurat() -> Ziggurat | None: ...
