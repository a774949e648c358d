from mixfast._lib.checks import Floats

LINE_BLOCK: int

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
