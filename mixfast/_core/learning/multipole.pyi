from typing import final

from mixfast._core.learning.interactions import InteractionFitter
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.store import FunctionStore
from mixfast._lib.checks import Floats

@final
class MultipoleStore(FunctionStore):
    def __init__(
        self,
        fitter: InteractionFitter,
        scaling: Scaling,
        low: Floats,
        high: Floats,
        lengths: Floats,
        diagonal: Floats | None,
    ) -> None: ...
    @property
    def is_in_doubt(self) -> bool: ...
    @property
    def near_terms(self) -> float: ...
    def n_summed(self, x: Floats) -> float: ...
