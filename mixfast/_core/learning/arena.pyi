from typing import final

@final
class Arena:
    @property
    def n_bytes(self) -> int: ...
