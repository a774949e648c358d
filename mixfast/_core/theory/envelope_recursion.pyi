from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class EnvelopeRecursion:
    def __init__(
        self,
        theta: float,
        alpha: float,
        s: float,
        v: float,
        D: float,
        r: float,
        beta: bool,
        cap: float,
        switch_t: float = 1e7,
        n_blocks: float = 4096,
    ) -> None: ...
    def at(self, rising_t: Floats) -> Floats: ...
