from mixfast._core.step import Step
from mixfast._lib.checks import Floats

class FGM(Step):
    def __init__(self, theta: float) -> None: ...

class AliMikhailHaq(Step):
    def __init__(self, theta: float) -> None: ...

class Plackett(Step):
    def __init__(self, theta: float) -> None: ...

class Frechet(Step):
    def __init__(self, a: float, b: float, rest: float) -> None: ...

class MarshallOlkin(Step):
    def __init__(self, a: float, b: float) -> None: ...

class Checkerboard(Step):
    def __init__(self, matrix: Floats) -> None: ...
