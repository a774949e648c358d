from typing import Any

from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class Recorder:
    rows: Any
    sample_due: int
    snapshot_due: int
    def __init__(self, rows: Floats, skipped: int) -> None: ...
