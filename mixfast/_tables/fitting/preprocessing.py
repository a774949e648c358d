"""From rows of a table to a learner's samples: lags, differences and standardisation."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats, count

MOST_LAGS = 1000


class RowSamples(NamedTuple):
    """One sample for each of some rows, in the table's units. What is missing is NaN."""

    rows: np.ndarray
    inputs: Floats
    actual: Floats
    # What the learner's output is added to: the last value under --difference, and else 0.
    base: Floats
    weights: Floats

    def where(self, kept: Any) -> "RowSamples":
        return RowSamples(*(field[kept] for field in self))

    @property
    def have_inputs(self) -> np.ndarray:
        return ~np.isnan(self.inputs).any(axis=1) & ~np.isnan(self.base)


@dataclasses.dataclass
class Preprocessing:
    """How a table's columns become inputs and outputs. It is saved under these names.

    `centres` and `scales` have an entry for each feature, each lag, and then the target.
    """

    target: str
    features: list[str]
    lags: int
    difference: bool
    centres: list[float]
    scales: list[float]
    weights: str | None = None

    @classmethod
    def unscaled(
        cls,
        target: str,
        features: list[str],
        lags: int = 0,
        difference: bool = False,
        weights: str | None = None,
    ) -> "Preprocessing":
        n = len(features) + count("--lags", lags, 0, MOST_LAGS) + 1
        return cls(target, features, lags, difference, [0.0] * n, [1.0] * n, weights)

    def __post_init__(self) -> None:
        centres, scales = floats("centres", self.centres), floats("scales", self.scales)
        shape = (len(self.features) + count("lags", self.lags, 0, MOST_LAGS) + 1,)
        is_valid = all(isinstance(name, str) for name in self.columns)
        is_valid &= type(self.difference) is bool and centres.shape == scales.shape == shape
        if not (is_valid and np.isfinite([centres, scales]).all() and scales.min() > 0):
            raise ValueError("the preprocessing is inconsistent")

    @property
    def columns(self) -> list[str]:
        return [self.target, *self.features, *self.weight_columns]

    @property
    def weight_columns(self) -> list[str]:
        return [] if self.weights is None else [self.weights]

    @property
    def dim(self) -> int:
        return len(self.centres) - 1

    @property
    def window(self) -> int:
        """The number of earlier targets that a sample needs."""
        return self.lags + self.difference

    def samples(
        self, recent: Floats, values: Floats, rows: np.ndarray
    ) -> tuple[RowSamples, Floats]:
        """The samples of rows that follow the `recent` targets, and the recent ones after them."""
        series, n = np.concatenate([recent, values[:, 0]]), len(values)
        lagged = np.diff(series) if self.difference else series
        features = values[:, 1 : 1 + len(self.features)]
        inputs = np.hstack([features, sliding_window_view(lagged, self.lags)[:n]])
        base = series[-n - 1 : -1] if self.difference else np.zeros(n)
        weights = np.ones(n) if self.weights is None else values[:, -1]
        return RowSamples(rows, inputs, values[:, 0], base, weights), series[n:]

    def standardise_by(self, samples: RowSamples, *, has_labels: bool) -> None:
        """Set the centres and scales. Lags share the output's, and a constant keeps its units."""
        columns = np.column_stack([samples.inputs, samples.actual - samples.base])
        columns[:, len(self.features) :] = 0 if has_labels else columns[:, -1:]
        spreads = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 0)
        self.centres = columns.mean(axis=0).tolist()
        self.scales = np.where(spreads > 0, spreads, 1).tolist()

    def x(self, samples: RowSamples, domain: Any) -> Floats:
        """The standardised inputs. The domain is checked here so that an error names the row."""
        x = (samples.inputs - self.centres[:-1]) / self.scales[:-1]
        low, high = domain or (-np.inf, np.inf)
        if np.shape(low) in ((), x.shape[1:]) and (outside := (x < low) | (x > high)).any():
            row, column = np.argwhere(outside)[0]
            raise ValueError(
                f"row {samples.rows[row]:,} has the input {samples.inputs[row, column]:g}, or "
                f"{x[row, column]:.4g} on the learner's scale, outside its domain; widen --domain"
            )
        return x

    def y(self, samples: RowSamples) -> Floats:
        return (samples.actual - samples.base - self.centres[-1]) / self.scales[-1]

    def in_own_units(self, outputs: Floats, samples: RowSamples) -> Floats:
        """The inverse of `y`, for the learner's outputs."""
        return outputs * self.scales[-1] + self.centres[-1] + samples.base
