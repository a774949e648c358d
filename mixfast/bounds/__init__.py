"""Error bounds for gradient descent along a mixing Markov chain.

`RKHS` and `Hilbert` hold the constants of a descent. Their `proven` method gives a bound that is a
theorem, and `published` gives the paper's formula as printed. docs/theory.md has the proofs.
"""

from mixfast.bounds._bound import Bound
from mixfast.bounds._hilbert import Hilbert
from mixfast.bounds._rkhs import RKHS

__all__ = ["RKHS", "Bound", "Hilbert"]
