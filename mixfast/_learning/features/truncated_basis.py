"""A truncated tensor basis: those products of each axis's eigenfunctions that matter.

A product's level is the sum of its factors' levels, and those up to a top level are kept, as in a
sparse grid. The axes are split into a left and a right group, so that the weights form a matrix.
With each group's products in order of level, a column of it needs only its first few rows.
src/simd/learning/truncated_sums.h describes how the compiled code holds it.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mixfast._learning.features.eigenfunctions import (
    MOST_REACH,
    PANEL,
    EigenAxis,
    centred,
    eigenfunctions,
)
from mixfast._lib.checks import Floats, count, real

# Sums over products go by level, up to this one. Later levels are far below rounding.
LAST_LEVEL = 180

Integers: TypeAlias = NDArray[np.intp]


class _Products(NamedTuple):
    """The products over some axes, by rising level: each one's level, table row and factors."""

    levels: Integers
    rows: Integers
    factors: Integers


class TableLayout(NamedTuple):
    """The fields of an mf_truncated_tensor that follow from the levels."""

    pairs: NDArray[np.int32]
    n_rows: int
    left: _Products
    right: _Products


@dataclasses.dataclass(frozen=True)
class TruncatedTensor:
    """The features of one RBF term: products up to the level `top`, with `n_left` left axes."""

    axes: tuple[EigenAxis, ...]
    amplitude: float
    top: int
    n_left: int

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "TruncatedTensor":
        axes = tuple(map(EigenAxis.from_record, record["axes"]))
        top = count("top", record["top"], max(axis.levels[-1] for axis in axes), LAST_LEVEL)
        n_left = count("n_left", record["n_left"], 1, len(axes) - 1)
        return cls(axes, real("amplitude", record["amplitude"], 0), top, n_left)

    def record(self) -> dict[str, Any]:
        fields = [field.name for field in dataclasses.fields(EigenAxis)]
        axes = [{name: getattr(axis, name) for name in fields} for axis in self.axes]
        return {"axes": axes, "amplitude": self.amplitude, "top": self.top, "n_left": self.n_left}

    @functools.cached_property
    def _counts(self) -> tuple[Floats, Floats]:
        """The numbers of left and of right products at each level."""
        each = [np.bincount(axis.levels).astype(float) for axis in self.axes]
        return _by_level(each[: self.n_left], self.top), _by_level(each[self.n_left :], self.top)

    @functools.cached_property
    def size(self) -> int:
        return int(_padded_size(*self._counts))

    @property
    def n_active(self) -> int:
        return self.size

    @functools.cached_property
    def cost(self) -> float:
        """Nominal nanoseconds for a step."""
        series = sum(axis.padded_coefficients.size for axis in self.axes)
        return 20 + 0.03 * series + 0.06 * _work(*self._counts)

    @functools.cached_property
    def heights(self) -> NDArray[np.int32]:
        """The number of left products that each panel of right ones goes with."""
        left, right = self._counts
        return np.repeat(np.cumsum(left)[::-1], _panels(right).astype(int)).astype(np.int32)

    @functools.cached_property
    def layout(self) -> TableLayout:
        starts = np.cumsum([1, *(axis.padded_coefficients.shape[1] for axis in self.axes)])
        pairs = [np.zeros((0, 2), np.intp)]

        def products(first: int, stop: int) -> _Products:
            if stop == first + 1:
                own = np.arange(self.axes[first].n_stored)
                return _Products(
                    np.array(self.axes[first].levels), starts[first] + own, own[:, None]
                )
            a, b = products(first, (first + stop) // 2), products((first + stop) // 2, stop)
            widths = np.searchsorted(b.levels, self.top - a.levels, side="right")
            i, j = np.repeat(np.arange(len(widths)), widths), _counting_up(widths)
            order = np.argsort(a.levels[i] + b.levels[j], kind="stable")
            i, j, row = i[order], j[order], starts[-1] + sum(map(len, pairs))
            pairs.append(np.column_stack([a.rows[i], b.rows[j]]))
            factors = np.hstack([a.factors[i], b.factors[j]])
            return _Products(a.levels[i] + b.levels[j], row + np.arange(len(i)), factors)

        left, right = products(0, self.n_left), products(self.n_left, len(self.axes))
        # Products of the zero row fill the last panel. A lone axis is padded already.
        pairs.append(
            np.zeros((-len(right.rows) % PANEL * (right.factors.shape[1] > 1), 2), np.intp)
        )
        table = np.vstack(pairs).astype(np.int32)
        return TableLayout(table, int(starts[-1]) + len(table), left, right)

    @functools.cached_property
    def places(self) -> tuple[Integers, Integers]:
        """Where each weight lies that is not padding, and its feature on each axis."""
        _, _, left, right = self.layout
        i = np.repeat(_counting_up(self.heights), PANEL)
        j = np.repeat(np.arange(len(self.heights)) * PANEL, self.heights * PANEL)
        j += np.arange(self.size) % PANEL
        used = np.flatnonzero(j < len(right.rows))
        return used, np.hstack([left.factors[i[used]], right.factors[j[used]]])

    @functools.cached_property
    def _places_in_tensor(self) -> Integers:
        shape = [axis.n_stored for axis in self.axes]
        return np.asarray(np.ravel_multi_index(tuple(self.places[1].T), shape))

    def to_tensor(self, weights: Floats) -> Floats:
        """The coefficient of every product of the axes' features, flattened along the last axis."""
        tensor = np.zeros((*weights.shape[:-1], math.prod(axis.n_stored for axis in self.axes)))
        used = weights.take(self.places[0], axis=-1)
        tensor[..., self._places_in_tensor] = math.sqrt(self.amplitude) * used
        return tensor

    def from_tensor(self, tensor: Floats) -> Floats:
        """The transpose of `to_tensor`."""
        weights = np.zeros(self.size)
        weights[self.places[0]] = tensor.ravel()[self._places_in_tensor]
        return math.sqrt(self.amplitude) * weights


Side: TypeAlias = tuple[float, float, float]


def truncated_tensor_on(
    sides: Sequence[Side], amplitude: float, error: float
) -> TruncatedTensor | None:
    """The basis for each axis's (low, high, length scale), or None if an axis is too long."""
    reaches = [centred(low, high)[1] / length for low, high, length in sides]
    if max(reaches) > MOST_REACH:
        return None
    found = [eigenfunctions(reach) for reach in reaches]
    squares = _by_level([np.bincount(e.levels, e.largest_squares) for e in found], LAST_LEVEL)
    omitted = np.cumsum(squares[:0:-1])[::-1]
    # In many dimensions the bulk of the kernel can lie beyond the last level.
    if omitted[-1] > 1e-3 * error or squares.sum() < 0.5:
        return None
    top = int((omitted <= error).argmax())
    axes = {side: EigenAxis.on(*side, top, error / (4 * len(sides))) for side in set(sides)}
    counts = [np.bincount(axes[side].levels).astype(float) for side in sides]
    lefts, rights = _running(counts, top), _running(counts[::-1], top)
    works = [_work(left, right) for left, right in zip(lefts, rights[-2::-1], strict=False)]
    return TruncatedTensor(
        tuple(axes[side] for side in sides), amplitude, top, 1 + int(np.argmin(works))
    )


def _running(each: Sequence[Floats], top: int) -> list[Floats]:
    """Sums by level over the products of the first 1, 2, ... axes, from those of each axis."""
    totals = [np.eye(1, top + 1)[0]]
    for own in each:
        totals.append(np.convolve(totals[-1], own)[: top + 1])
    return totals[1:]


def _by_level(each: Sequence[NDArray[Any]], top: int) -> Floats:
    return _running(each, top)[-1]


def _panels(right: Floats) -> Floats:
    """The number of panels that start at each level."""
    return np.diff(np.ceil(np.cumsum(right) / PANEL), prepend=0)


def _padded_size(left: Floats, right: Floats) -> float:
    return PANEL * float((_panels(right) * np.cumsum(left)[::-1]).sum())


def _work(left: Floats, right: Floats) -> float:
    """Multiply-adds for a step. A row of the table costs several, and more if it is transposed."""
    return 2 * _padded_size(left, right) + 4 * left.sum() + 12 * right.sum()


def _counting_up(counts: NDArray[Any]) -> Integers:
    """0, ..., n - 1 for each n in turn."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
