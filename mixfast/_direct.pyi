from mixfast._engine import TermEngine

class Direct(TermEngine):
    @property
    def n_terms(self) -> int: ...
