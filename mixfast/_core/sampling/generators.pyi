from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats

def seeded(entropy: Sequence[int], runs: Sequence[int], k: int) -> NDArray[np.uint64]: ...
def centred_uniforms(generators: NDArray[np.uint64], half_width: float, n: int) -> Floats: ...
