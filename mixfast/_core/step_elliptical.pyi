from mixfast._core.step import Step
from mixfast._lib.checks import Floats
from mixfast.copulas._scores import Scores

PANELS_PER_OCTAVE: int
TERMS_PER_PANEL: int

class Table:
    def __init__(self, rows: Floats, unit: float, end: float) -> None: ...
    def __call__(self, x: Floats) -> Floats: ...

class Gaussian(Step):
    def __init__(self, rho: float, scores: Scores, shocks: Scores) -> None: ...

class StudentT(Gaussian): ...
