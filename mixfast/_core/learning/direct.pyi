from typing_extensions import disjoint_base

from mixfast._core.learning.kernel import CompiledKernel
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.store import TermStore
from mixfast._lib.checks import Floats

MOST_CACHED: int
MOST_WAIT: int

@disjoint_base
class DirectStore(TermStore):
    def __init__(
        self, kernel: CompiledKernel, scaling: Scaling, c_k: float, tol: float, pair_cost: float
    ) -> None: ...
    @property
    def n_terms(self) -> int: ...
    @property
    def is_cached(self) -> bool: ...
    def table(self) -> Floats: ...
    def terms(self) -> tuple[Floats, Floats]: ...
