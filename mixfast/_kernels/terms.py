"""The few numbers that a kernel boils down to: every kernel is a sum of these terms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfast._lib.checks import LARGEST, Floats, floats

_TWICE_NU = {"matern12": 1, "matern32": 3, "matern52": 5}


class Term(NamedTuple):
    kind: str
    amplitude: float = 1.0
    length_scale: tuple[float, ...] = (1.0,)
    degree: int = 0
    coef0: float = 0.0
    # A user's kernel, and its C_K if stated.
    function: Callable[[Floats, Floats], Any] | None = None
    c_k: float | None = None

    @property
    def bounded(self) -> bool:
        return self.kind not in ("sobolev", "polynomial")

    @property
    def smooth(self) -> bool:
        return self.kind in ("rbf", "polynomial")

    def lengths(self, dim: int) -> Floats:
        return np.broadcast_to(self.length_scale, dim)

    def largest_diagonal(self, low: Floats, high: Floats) -> float:
        """sup K(x, x) over a box. Ours have it at the corner farthest from the origin."""
        if self.kind == "custom":
            return self._probed_diagonal(low, high)
        corner = np.maximum(np.abs(low), np.abs(high))[None]
        with np.errstate(over="ignore"):
            return float(self.diagonal(corner)[0])

    def diagonal(self, x: Floats) -> Floats:
        if self.kind == "sobolev":
            return self.amplitude * (1 + x).prod(axis=1)
        if self.kind == "polynomial":
            return self.amplitude * (self.coef0 + (x * x).sum(axis=1)) ** self.degree
        if self.kind == "custom":
            parts = np.array_split(x, 1 + len(x) // 64)
            return np.concatenate([self.gram(part, part).diagonal() for part in parts])
        return np.full(len(x), self.amplitude)

    def gram(self, left: Floats, right: Floats) -> Floats:
        if self.function is not None:
            return self.amplitude * _checked_gram(self.function, left, right)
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

    def _probed_diagonal(self, low: Floats, high: Floats) -> float:
        """Also refuses a function that is plainly no kernel."""
        anywhere = bool((high - low == 2 * LARGEST).all())
        shares = np.random.default_rng(0).uniform(-0.1, 1.1, (1024, len(low))).clip(0, 1)
        x = 0.1 + 3 * shares if anywhere else low + shares * (high - low)
        x = x if anywhere else np.vstack([x, low, high, np.clip(0, low, high)]).clip(low, high)
        try:
            gram, diagonal = self.gram(x[:48], x[:47]), self.diagonal(x)
        except ValueError as error:
            raise ValueError(
                f"the kernel function failed on trial points: {error}. It must map arrays of shape "
                "(n, d) and (m, d) to their (n, m) Gram matrix"
            ) from error
        square, slack = gram[:47], 1e-6 * diagonal.max()
        if np.abs(square - square.T).max() > slack or np.linalg.eigvalsh(square)[0] < -47 * slack:
            raise ValueError("the kernel function is not symmetric and positive semi-definite")
        if self.c_k is not None:
            return self.amplitude * self.c_k**2
        if anywhere and np.ptp(diagonal) > slack:
            raise ValueError(
                "the kernel function's K(x, x) varies, and the step size depends on its supremum; "
                "pass domain=(low, high), or kernels.Custom(function, c_k=...)"
            )
        return float(diagonal.max())


def _checked_gram(function: Callable[[Floats, Floats], Any], left: Floats, right: Floats) -> Floats:
    gram = floats("the kernel function's result", function(left.copy(), right.copy()))
    if gram.shape != (len(left), len(right)):
        raise ValueError(
            f"a kernel function must return the Gram matrix: given shapes {left.shape} and "
            f"{right.shape}, it returned {gram.shape}, not {(len(left), len(right))}"
        )
    if not np.isfinite(gram).all():
        i, j = np.argwhere(~np.isfinite(gram))[0]
        raise ValueError(f"the kernel function is {gram[i, j]} at {left[i]} and {right[j]}")
    return gram


def dimension_of(terms: Sequence[Term]) -> int | None:
    """The input dimension, where length scales for each coordinate fix it."""
    sizes = sorted({len(term.length_scale) for term in terms} - {1})
    if len(sizes) > 1:
        raise ValueError(f"cannot add kernels with {sizes[0]} and {sizes[1]} length scales")
    return sizes[0] if sizes else None
