from typing_extensions import disjoint_base

from mixfast._core.step import Step
from mixfast._lib.checks import Floats
from mixfast.copulas._scores import Scores

PANELS_PER_OCTAVE: int
TERMS_PER_PANEL: int

@disjoint_base
class Table:
    def __init__(self, rows: Floats, unit: float, end: float) -> None: ...
    def __call__(self, x: Floats) -> Floats: ...

@disjoint_base
class Gaussian(Step):
    def __init__(self, rho: float, scores: Scores, shocks: Scores) -> None: ...

@disjoint_base
class StudentT(Gaussian): ...
