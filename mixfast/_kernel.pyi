from collections.abc import Sequence

from mixfast._terms import Term

class CompiledKernel:
    def __init__(self, terms: Sequence[Term], dim: int) -> None: ...
