from mixfast._core.learning.kernel import CompiledKernel
from mixfast._lib.checks import Floats

LINE_BLOCK: int

def kernel_matrix(kernel: CompiledKernel, left: Floats, right: Floats) -> Floats: ...
def add_line_sums(
    polynomial: Floats,
    rate: float,
    middle: float,
    decays: bool,
    centres: Floats,
    coefficients: Floats,
    x: Floats,
    values: Floats,
) -> None: ...
