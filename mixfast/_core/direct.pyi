from mixfast._core.engine import TermEngine

class Direct(TermEngine):
    @property
    def n_terms(self) -> int: ...
