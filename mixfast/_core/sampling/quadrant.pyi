from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class Quadrants:
    def __init__(self, df: float) -> None: ...
    def __call__(self, rho: float, x: Floats, y: Floats, tail: Floats, gap: Floats) -> Floats: ...
