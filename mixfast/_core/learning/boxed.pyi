from typing import final

from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.spectral import SpectralStore
from mixfast._lib.checks import Floats

@final
class BoxedStore(SpectralStore):
    def __init__(self, basis: object, scaling: Scaling, low: Floats, high: Floats) -> None: ...
