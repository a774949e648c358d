from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from mixfast._core.learning.guard import DivergenceGuard, GrowthGuard
from mixfast._core.learning.loss import CompiledLoss
from mixfast._core.learning.recorder import Recorder
from mixfast._core.learning.schedule import CompiledSchedule
from mixfast._core.learning.store import FunctionStore
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

@disjoint_base
class Descent:
    growth: GrowthGuard | None
    recorder: Recorder | None
    def __init__(
        self,
        store: FunctionStore,
        schedule: CompiledSchedule,
        loss: CompiledLoss,
        c_k_squared: float,
        low: Floats,
        high: Floats,
        mean_from: int = 1,
        batch: int = 1,
        discount: float | None = None,
        guard: DivergenceGuard | None = None,
    ) -> None: ...
    @property
    def n_seen(self) -> int: ...
    @property
    def store(self) -> FunctionStore: ...
    def use(self, store: FunctionStore) -> None: ...
    def set_next_store(
        self, next_store: Callable[[Any, Pool | None], FunctionStore], most_terms: int
    ) -> None: ...
    def hand_over(self, pool: Pool | None) -> None: ...
    def learn(
        self,
        x: Floats,
        y: Floats,
        out: Floats,
        pool: Pool | None = None,
        weights: Floats | None = None,
        x_next: Floats | None = None,
        first: int = 0,
    ) -> int: ...
    def finish_step(self, pool: Pool) -> None: ...
    def learn_one(
        self, x: object, y: object, warning_due: float, x_next: object = None
    ) -> float | None: ...
    def get_state(self) -> dict[str, Any]: ...
    def set_state(self, state: dict[str, Any]) -> None: ...
