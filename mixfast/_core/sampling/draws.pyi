from typing import Self

import numpy as np
from typing_extensions import disjoint_base

PCG64: type[np.random.PCG64]

@disjoint_base
class LockedGenerator:
    def __init__(self, generator: np.random.Generator, n_expected: int) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...
