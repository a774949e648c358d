"""The few numbers that a kernel boils down to: every kernel is a sum of these terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfast._checks import Floats

_TWICE_NU = {"matern12": 1, "matern32": 3, "matern52": 5}


class Term(NamedTuple):
    kind: str
    amplitude: float = 1.0
    length_scale: tuple[float, ...] = (1.0,)
    degree: int = 0
    coef0: float = 0.0

    @property
    def bounded(self) -> bool:
        return self.kind not in ("sobolev", "polynomial")

    @property
    def smooth(self) -> bool:
        return self.kind in ("rbf", "polynomial")

    def lengths(self, dim: int) -> Floats:
        return np.broadcast_to(self.length_scale, dim)

    def largest_diagonal(self, low: Floats, high: Floats) -> float:
        """sup K(x, x) over a box. Every term has it at the corner farthest from the origin."""
        corner = np.maximum(np.abs(low), np.abs(high))[None]
        with np.errstate(over="ignore"):
            return float(self.diagonal(corner)[0])

    def diagonal(self, x: Floats) -> Floats:
        if self.kind == "sobolev":
            return self.amplitude * (1 + x).prod(axis=1)
        if self.kind == "polynomial":
            return self.amplitude * (self.coef0 + (x * x).sum(axis=1)) ** self.degree
        return np.full(len(x), self.amplitude)

    def gram(self, left: Floats, right: Floats) -> Floats:
        columns = [(left[:, j, None], right[:, j]) for j in range(left.shape[1])]
        total = np.zeros((len(left), len(right)))
        if self.kind == "sobolev":
            total += self.amplitude
            for a, b in columns:
                total *= 1 + np.minimum(a, b)
            return total
        if self.kind == "polynomial":
            return self.amplitude * (self.coef0 + left @ right.T) ** self.degree
        for (a, b), length in zip(columns, self.lengths(len(columns)), strict=True):
            total += np.minimum(np.abs(a - b) / length, 1e3) ** 2
        if self.kind == "rbf":
            return self.amplitude * np.exp(-total / 2)
        twice_nu = _TWICE_NU[self.kind]
        r = np.sqrt(twice_nu * total)
        polynomial = 1 + (twice_nu > 1) * r + (twice_nu > 3) * r * r / 3
        return self.amplitude * polynomial * np.exp(-r)


def dimension_of(terms: Sequence[Term]) -> int | None:
    """The input dimension, where length scales for each coordinate fix it."""
    sizes = sorted({len(term.length_scale) for term in terms} - {1})
    if len(sizes) > 1:
        raise ValueError(f"cannot add kernels with {sizes[0]} and {sizes[1]} length scales")
    return sizes[0] if sizes else None
