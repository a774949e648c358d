from typing import Protocol

from typing_extensions import disjoint_base

from mixfast._core.sampling.step import VectorStep
from mixfast._lib.checks import Floats

PANELS_PER_OCTAVE: int
TERMS_PER_PANEL: int

@disjoint_base
class PiecewisePolynomial:
    def __init__(self, rows: Floats, unit: float, end: float) -> None: ...
    def __call__(self, x: Floats) -> Floats: ...

class _ScoreTables(Protocol):
    df: float
    hazard_at_score: PiecewisePolynomial
    score_at_hazard: PiecewisePolynomial

@disjoint_base
class GaussianStep(VectorStep):
    def __init__(self, rho: float, scores: _ScoreTables, shocks: _ScoreTables) -> None: ...

class StudentTStep(GaussianStep): ...
