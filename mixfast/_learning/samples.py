"""Checks of the outputs and the weights that a user gives to either kind of learner."""

from typing import Any

import numpy as np

from mixfast._learning.model import LearnerModel
from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats

MOST_WEIGHT = 1e50


def require_output_shape(name: str, y: Floats, n: int, known: tuple[int, ...] | None) -> None:
    """Refuse outputs unless they have n rows, of the shape that earlier ones have made `known`."""
    if known is None:
        fits, wanted = y.ndim in (1, 2) and 0 not in y.shape[1:], f"({n},) or ({n}, k)"
    else:
        fits, wanted = y.shape == (n, *known), f"{(n, *known)}, as before"
    if not fits or len(y) != n:
        raise ValueError(f"x has {n} rows, so {name} must have shape {wanted}, not {y.shape}")


def checked_weights(sample_weight: Any, n: int) -> Floats:
    """A weight for each of n samples. The array may be a view that repeats one number."""
    given = floats("sample_weight", sample_weight)
    if given.shape not in ((), (n,)):
        raise ValueError(f"sample_weight must be a number or have shape ({n},), not {given.shape}")
    each = np.atleast_1d(given)
    if each.size and not (each.min() >= 0 and each.max() <= MOST_WEIGHT):
        row = np.argmin((each >= 0) & (each <= MOST_WEIGHT))
        raise ValueError(f"row {row} of sample_weight holds {each[row]}; it must be in [0, 1e50]")
    return np.broadcast_to(given, n)


def one_sample(x: Any, name: str, y: Any, model: LearnerModel | None) -> tuple[Floats, Floats]:
    """One point and its outputs, which are called `name`, each as an array of one row."""
    point, outputs = floats("x", x), floats(name, y)
    shape = model.output_shape if model else outputs.shape[:1]
    if point.ndim > 1 or outputs.shape != shape:
        wanted = f"outputs of shape {shape}" if shape else "one number"
        raise ValueError(
            f"learn_one takes one point and {wanted if model else 'its outputs'}, not shapes "
            f"{point.shape} and {outputs.shape}; update takes many"
        )
    return point.reshape(1, -1), outputs[None]
