"""The running sums behind a backtest's scores."""

import numpy as np

from mixfast._lib.checks import Floats
from mixfast._series.results import OWN_NAME, BacktestScores


class Tally:
    def __init__(self, baselines: list[str], unused: list[str], horizon: int, level: float) -> None:
        self._used = [k for k, name in enumerate(baselines) if name not in unused]
        self._names, self._level = [OWN_NAME, *(baselines[k] for k in self._used)], level
        self._n, self._n_inside = np.zeros((2, horizon), np.int64)
        self._widths = np.zeros(horizon)
        self._squares, self._sizes = np.zeros((2, horizon, len(self._names)))

    def add(self, actual: Floats, forecasts: Floats, baselines: Floats) -> None:
        """Each has a row for each origin and a column for each step. NaN is not scored."""
        mean, low, high = np.moveaxis(forecasts, 2, 0)
        scored = ~np.isnan(actual + mean)
        errors = np.concatenate([mean[..., None], baselines[..., self._used]], axis=2)
        errors -= actual[..., None]
        errors[~scored] = 0
        self._n += scored.sum(axis=0)
        self._n_inside += ((low <= actual) & (actual <= high)).sum(axis=0)
        self._widths += (high - low).sum(axis=0, where=scored)
        self._squares += np.square(errors).sum(axis=0)
        self._sizes += np.abs(errors).sum(axis=0)

    def scores(self) -> BacktestScores:
        n = np.where(self._n > 0, self._n, np.nan)
        return BacktestScores(
            n=self._n.copy(),
            mse=dict(zip(self._names, self._squares.T / n, strict=True)),
            mae=dict(zip(self._names, self._sizes.T / n, strict=True)),
            coverage=self._n_inside / n,
            width=self._widths / n,
            level=self._level,
        )
