from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class Kernel:
    def __call__(self, X: ArrayLike, Y: ArrayLike) -> Floats: ...

@disjoint_base
class Sampler: ...

@disjoint_base
class Learner: ...

@disjoint_base
class Chain: ...
