from typing import final

from mixfast._core.learning.kernel import CompiledKernel
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.store import FunctionStore
from mixfast._lib.checks import Floats

@final
class MultipoleStore(FunctionStore):
    def __init__(
        self,
        kernel: CompiledKernel,
        scaling: Scaling,
        low: Floats,
        high: Floats,
        lengths: Floats,
        error: float,
        pair_cost: float,
        diagonal: float,
    ) -> None: ...
    @property
    def n_bytes(self) -> int: ...
