from typing import final

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats

@final
class Ziggurat:
    def __init__(self, units: Floats) -> None: ...
    def normals(self, generators: NDArray[np.uint64], n: int) -> Floats: ...

def numpys_ziggurat() -> Ziggurat | None: ...
