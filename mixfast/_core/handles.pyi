from collections.abc import Callable

import numpy as np
from typing_extensions import disjoint_base

from mixfast import embed
from mixfast._core.learning.descent import Descent
from mixfast._core.lock import Lock
from mixfast._core.sampling.step import Step
from mixfast._core.sampling.step_finite import FiniteStep
from mixfast._lib.checks import Floats

@disjoint_base
class LearnerHandle(embed.Learner):
    def __init__(
        self,
        descent: Descent,
        lock: Lock,
        check_points: Callable[[str, Floats], None],
        check_outputs: Callable[[str, Floats], None],
    ) -> None: ...

@disjoint_base
class ChainHandle(embed.Chain):
    def __init__(self, generator: np.random.Generator, dim: int = 1) -> None: ...

@disjoint_base
class CopulaHandle(ChainHandle):
    def __init__(
        self,
        generator: np.random.Generator,
        step: Step,
        quantile: Callable[[Floats], Floats] | None,
    ) -> None: ...

@disjoint_base
class FiniteHandle(ChainHandle):
    def __init__(
        self, generator: np.random.Generator, step: FiniteStep, state: int, values: Floats
    ) -> None: ...
