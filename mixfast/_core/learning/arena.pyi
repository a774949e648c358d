from typing import final

@final
class Arena:
    def __init__(self) -> None: ...
