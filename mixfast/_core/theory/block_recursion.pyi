from typing import Any, final

from mixfast._lib.checks import Floats

@final
class BlockRecursion:
    def __init__(
        self,
        model: Any,
        corrector: Any,
        gamma: Any,
        average_from: float,
        leading_only: bool = False,
    ) -> None: ...
    def advance(self, starts: Floats, old: Floats, ends: Floats, new: Floats) -> None: ...
