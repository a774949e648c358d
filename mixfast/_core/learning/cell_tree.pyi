from typing import final

from mixfast._core.learning.interactions import InteractionFitter
from mixfast._core.learning.scaling import Scaling
from mixfast._lib.checks import Floats

@final
class CellTree:
    def __init__(
        self,
        fitter: InteractionFitter,
        scaling: Scaling,
        n_more: int,
        low: Floats,
        high: Floats,
        lengths: Floats,
    ) -> None: ...
