from typing import final

from typing_extensions import disjoint_base

from mixfast._core.learning.direct import DirectStore
from mixfast._core.learning.kernel import CompiledKernel, UserKernel
from mixfast._core.learning.scaling import Scaling

@disjoint_base
class BudgetStore(DirectStore):
    def __init__(
        self,
        kernel: CompiledKernel,
        scaling: Scaling,
        c_k: float,
        tol: float,
        pair_cost: float,
        budget: int,
    ) -> None: ...

@final
class CustomBudgetStore(BudgetStore):
    def __init__(
        self,
        kernel: UserKernel,
        scaling: Scaling,
        c_k: float,
        tol: float,
        pair_cost: float,
        budget: int,
    ) -> None: ...
