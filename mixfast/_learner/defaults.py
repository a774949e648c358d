"""Options that suit standardised data, for the estimator and the command, which are not tuned.

The paper's schedule shrinks its steps before a short series has been learnt, and any lam > 0
pulls predictions towards 0.
"""

import math

SCHEDULE = {"lam": 0.0, "theta": 0.5, "step": 0.5, "t0": 500.0}


def length_scale(dim: int) -> float:
    """Two standardised points are about sqrt(2 dim) apart, so their RBF kernel is about 1 / e."""
    return math.sqrt(dim)
