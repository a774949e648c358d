from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

MOST_PATHS: int

@disjoint_base
class Step:
    @property
    def cost(self) -> float: ...
    @property
    def period(self) -> int: ...
    def inverse(self, u: Floats, not_u: Floats, p: Floats, not_p: Floats) -> Floats: ...
    def fill(self, states: Floats, out: Floats, generator: np.random.Generator) -> None: ...
    def split(
        self, states: Floats, n: int, generator: np.random.Generator
    ) -> NDArray[np.uint64]: ...
    def fill_paths(self, states: Floats, out: Floats, generators: NDArray[np.uint64]) -> None: ...

@disjoint_base
class VectorStep(Step): ...

class IndependenceStep(VectorStep): ...

@disjoint_base
class RotatedStep(Step):
    def __init__(self, base: Step, before: bool, after: bool) -> None: ...

@disjoint_base
class CompositeStep(Step):
    def __init__(self, steps: Iterable[Step]) -> None: ...

@disjoint_base
class MixtureStep(CompositeStep):
    def __init__(self, steps: Iterable[Step], weights: Sequence[float]) -> None: ...

@disjoint_base
class ProductStep(CompositeStep):
    def __init__(self, steps: Iterable[Step], times: Sequence[int]) -> None: ...
