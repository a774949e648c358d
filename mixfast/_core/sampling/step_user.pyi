from collections.abc import Callable

from typing_extensions import disjoint_base

from mixfast import embed
from mixfast._core.sampling.step import Step
from mixfast._lib.checks import Floats

@disjoint_base
class PythonStep(Step):
    def __init__(
        self,
        function: Callable[[Floats, Floats, Floats, Floats], tuple[Floats, Floats]],
        cost: float,
        plain: Callable[[Floats, Floats], Floats] | None = None,
    ) -> None: ...

@disjoint_base
class UserSamplerStep(Step):
    def __init__(self, sampler: embed.Sampler) -> None: ...
