"""Probabilities with full relative accuracy near both 0 and 1.

A double cannot tell 1 - 1e-20 from 1, but a chain with tail dependence spends time that far out.
So every formula of a copula takes and returns a `Prob`, which carries the complement as well.
"""

from typing import Any, NamedTuple

import numpy as np

from mixfast._core.sampling.logarithms import expm1, minus_log, softplus
from mixfast._lib.checks import Floats

# Arguments nearer than this to 0 or 1 count as this near.
TINY = 1e-300


class Prob(NamedTuple):
    """A probability p and its complement q, each computed without cancellation."""

    p: Floats
    q: Floats

    @classmethod
    def of(cls, p: Any) -> "Prob":
        return cls(p, 1 - p)

    @classmethod
    def exp_minus(cls, x: Floats) -> "Prob":
        """The probability e^-x."""
        return cls(np.exp(-x), -expm1(-x))

    @classmethod
    def from_logit(cls, x: Floats) -> "Prob":
        return cls(np.exp(-softplus(-x)), np.exp(-softplus(x)))

    @classmethod
    def where(cls, condition: Any, yes: "Prob", no: "Prob") -> "Prob":
        return cls(np.where(condition, yes.p, no.p), np.where(condition, yes.q, no.q))

    def flipped(self, flip: bool = True) -> "Prob":
        return Prob(self.q, self.p) if flip else self

    def inside(self) -> "Prob":
        """The same probability, at least TINY away from 0 and 1."""
        return Prob(np.maximum(self.p, TINY), np.maximum(self.q, TINY))

    def at(self, index: Any) -> "Prob":
        return Prob(self.p[index], self.q[index])

    def minus_log(self) -> Floats:
        return minus_log(self.p, self.q)

    def logit(self) -> Floats:
        return np.log(self.p) - np.log(self.q)

    def minus(self, other: "Prob") -> Floats:
        """The difference of two probabilities, taken on the side where they are small."""
        return np.where(self.p + other.p < 1, self.p - other.p, other.q - self.q)


def flattened(u: Prob, v: Prob) -> tuple[Prob, Prob, tuple[int, ...]]:
    """u and v broadcast together and made flat, and their common shape."""
    arrays = np.broadcast_arrays(*u, *v)
    flat = [np.array(array, dtype=np.float64).ravel() for array in arrays]
    return Prob(*flat[:2]), Prob(*flat[2:]), arrays[0].shape
