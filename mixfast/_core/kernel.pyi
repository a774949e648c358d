from collections.abc import Sequence

from mixfast._kernels.terms import Term

class CompiledKernel:
    def __init__(self, terms: Sequence[Term], dim: int) -> None: ...
