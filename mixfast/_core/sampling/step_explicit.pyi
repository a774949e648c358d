from typing_extensions import disjoint_base

from mixfast._core.sampling.step import Step, VectorStep
from mixfast._lib.checks import Floats

class FGMStep(VectorStep):
    def __init__(self, theta: float) -> None: ...

class AliMikhailHaqStep(VectorStep):
    def __init__(self, theta: float) -> None: ...

class PlackettStep(VectorStep):
    def __init__(self, theta: float) -> None: ...

class FrechetStep(VectorStep):
    def __init__(self, a: float, b: float, rest: float) -> None: ...

class MarshallOlkinStep(VectorStep):
    def __init__(self, a: float, b: float) -> None: ...

@disjoint_base
class CheckerboardStep(Step):
    def __init__(self, matrix: Floats) -> None: ...
