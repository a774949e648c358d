from mixfast._core.engine import TermEngine

MOST_KERNEL_TERMS: int

class Tree(TermEngine):
    def bytes_held(self) -> float: ...
    def bytes_per_sample(self) -> float: ...
