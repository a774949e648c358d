from typing_extensions import disjoint_base

from mixfast._lib.checks import Floats

@disjoint_base
class Folder:
    def __init__(self, vectors: Floats) -> None: ...
