from typing import final

from mixfast._core.learning.guard import DivergenceGuard
from mixfast._core.learning.loss import CompiledLoss
from mixfast._core.learning.schedule import BlockPlan
from mixfast._core.learning.store import FunctionStore

@final
class GradientRule:
    def __init__(
        self,
        plan: BlockPlan,
        store: FunctionStore,
        loss: CompiledLoss,
        batch: int,
        discount: float | None,
        c_k_squared: float,
        guard: DivergenceGuard | None,
    ) -> None: ...
