from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mixfast._core.learning.kernel import CompiledKernel
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.store import FunctionStore
from mixfast._lib.checks import Floats

STRIP: int

@disjoint_base
class RowStore(FunctionStore):
    def __init__(self, dim: int, scaling: Scaling, row_cost: float) -> None: ...
    def rows(self, x: Floats) -> Floats: ...
    def weights_of(self, centres: Floats, coefficients: Floats) -> Floats: ...
    def require_width(self, width: int) -> None: ...
    @property
    def weights(self) -> Floats: ...

@disjoint_base
class PivotStore(RowStore):
    def __init__(
        self,
        scaling: Scaling,
        row_cost: float,
        kernel: CompiledKernel,
        pivots: Floats,
        lower: Floats,
        allowed: float,
    ) -> None: ...

@disjoint_base
class PreparedDiagonal(CompiledKernel): ...

@disjoint_base
class FeatureStore(RowStore):
    def __init__(self, dim: int, scaling: Scaling, c_k_squared: float) -> None: ...
    def rows(self, x: Floats, finite: bool = True) -> Floats: ...
    @property
    def diagonal(self) -> PreparedDiagonal: ...

@disjoint_base
class FeatureTable:
    def __init__(
        self, coefficients: Floats, degrees: NDArray[np.int64], low: float, high: float
    ) -> None: ...
    @property
    def coefficients(self) -> Floats: ...
    @property
    def degrees(self) -> NDArray[np.int64]: ...
    def rows(self, x: Floats) -> Floats: ...

@disjoint_base
class TableStore(RowStore):
    def __init__(
        self,
        features: FeatureTable,
        scaling: Scaling,
        row_cost: float,
        check: Callable[[Floats], None] | None,
    ) -> None: ...
