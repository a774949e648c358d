from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class ExactStep:
    def __init__(
        self,
        P: Floats,
        k: Floats,
        Y: Floats,
        pi: Floats,
        noise_variance: Floats,
        lam: float,
        moments: Floats,
    ) -> None: ...
    @property
    def moments(self) -> Floats: ...
    def apply(self, gammas: Floats, totals: Floats) -> None: ...
