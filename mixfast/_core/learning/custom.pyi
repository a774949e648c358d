from typing_extensions import disjoint_base

from mixfast._core.learning.direct import DirectStore
from mixfast._core.learning.kernel import UserKernel
from mixfast._core.learning.scaling import Scaling

DIVERGED: str

@disjoint_base
class CustomStore(DirectStore):
    def __init__(
        self, kernel: UserKernel, scaling: Scaling, c_k: float, tol: float, pair_cost: float
    ) -> None: ...
