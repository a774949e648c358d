from typing_extensions import disjoint_base

from mixfast._core.sampling.step import VectorStep

class ClaytonStep(VectorStep):
    def __init__(self, theta: float) -> None: ...

@disjoint_base
class FrankStep(VectorStep):
    def __init__(self, theta: float) -> None: ...

class GumbelStep(VectorStep):
    def __init__(self, theta: float) -> None: ...

class JoeStep(VectorStep):
    def __init__(self, theta: float) -> None: ...
