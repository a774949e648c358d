from collections.abc import Iterable, Sequence
from typing import Any, final

from numpy.typing import NDArray

from mixfast._core.learning.descent import Descent
from mixfast._lib.checks import Floats

RUN_LANES: int
LEARNER_LANES: int
MOST_RUN_FEATURES: int
MOST_RUN_POINTS: int

@final
class Copies:
    def __init__(self, descent: Descent, weights: Floats) -> None: ...

@final
class DescentLanes:
    def __init__(
        self,
        descents: Sequence[Descent],
        n_runs: int,
        n_seen: int,
        learner_lanes: bool,
        run_lanes: bool,
    ) -> None: ...
    @property
    def n_seen(self) -> int: ...
    @property
    def latest_learner(self) -> int: ...
    @property
    def latest_run(self) -> int: ...
    def select(self, learner: int, run: int) -> None: ...
    def keep(self, learner: int, runs: Iterable[int]) -> None: ...
    def learn(
        self,
        x: Floats,
        y: Floats,
        times: NDArray[Any],
        coordinates: Floats,
        x_next: Floats | None = None,
    ) -> None: ...
