from typing import final

from mixfast._core.learning.kernel import CompiledKernel
from mixfast._lib.checks import Floats

def merged_repeats(table: Floats, dim: int) -> Floats: ...
def count_distinct(x: Floats, most: int) -> float: ...

@final
class GramCache:
    def __init__(self, kernel: CompiledKernel) -> None: ...
