"""The curvature of any loss near a function, from differences of its derivative.

The derivative may jump, as the pinball loss's does. A secant that is a fraction of the residuals
wide then sees the curvature of the expected loss.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from mixfast._lib.checks import Floats

Derivative: TypeAlias = Callable[[Floats, Floats], Floats]


def half_width(
    derivative: Derivative, f: Floats, y: Floats, moves: Floats
) -> tuple[Floats, np.ndarray]:
    """A secant's half-width for each output, and whether its expected loss has kinks.

    The iterates differ from f by the `moves`.
    """
    least = 1e-9 * np.abs(y).max(axis=0) + 1e-150
    wide = np.maximum(np.median(np.abs(y - f), axis=0) / 2, least)
    narrow = np.maximum(np.abs(moves).mean(axis=0), least)
    steepest = [slopes(derivative, f, y, h).max(axis=0) for h in (narrow, 4 * narrow)]
    # Noise smooths a jump away, unless y takes only some values, as labels and counts do.
    has_kinks = (steepest[0] > 2 * steepest[1]) & (np.apply_along_axis(_grain, 0, y) > narrow / 2)
    # A loss may bend on a scale far below the residuals', as an exponential does.
    with np.errstate(all="ignore"):
        while True:
            first, second = (slopes(derivative, f, y, h).mean(axis=0) for h in (wide, wide / 2))
            is_too_wide = ~np.isclose(first, second, rtol=0.25, atol=0) & (wide > 2 * narrow)
            if not is_too_wide.any():
                return np.where(has_kinks, narrow, wide), has_kinks
            wide[is_too_wide] /= 2


def _grain(y: Floats) -> float:
    """The gap between the commonest value and its neighbour, or 0 if no value is common."""
    values, counts = np.unique(y, return_counts=True)
    if counts.max() < 0.02 * len(y) + 2:
        return 0
    return float(np.sort(np.append(np.abs(values - values[counts.argmax()]), np.inf))[1])


def slopes(derivative: Derivative, f: Floats, y: Floats, width: Floats) -> Floats:
    return (derivative(f + width, y) - derivative(f - width, y)) / (2 * width)


def changes(derivative: Derivative, f: Floats, y: Floats, moves: Floats, width: Floats) -> Floats:
    """derivative(f + moves) - derivative(f), on a parabola, which is less noisy than a jump."""
    width = np.maximum(width, np.abs(moves))
    below, at, above = (derivative(f + side * width, y) for side in (-1, 0, 1))
    share = moves / width
    return share * ((above - below) + share * (above - 2 * at + below)) / 2
