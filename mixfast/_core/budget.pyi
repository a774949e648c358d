from mixfast._core.direct import Direct

class Budgeted(Direct):
    def is_full(self) -> bool: ...
