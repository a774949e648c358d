from collections.abc import Sequence
from typing import final

from mixfast._core.learning.scaling import RunningNorm
from mixfast._core.learning.store import FunctionStore
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

@final
class SumStore(FunctionStore):
    def __init__(
        self, parts: Sequence[FunctionStore], tried: Sequence[FunctionStore] = ()
    ) -> None: ...

def recount_norm(
    norm: RunningNorm,
    store: FunctionStore,
    centres: Floats,
    coefficients: Floats,
    pool: Pool | None,
) -> None: ...
