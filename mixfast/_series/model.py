"""A forecaster's compiled state, run in slices so that Ctrl-C is seen."""

import dataclasses
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

from mixfast._lib.checks import Floats, count
from mixfast._lib.limits import require_memory, require_time
from mixfast._series.options import MOST_FEATURES, Options
from mixfast._series.roster import new_mixture
from mixfast._series.state import restore

# Nanoseconds of work between two chances to see Ctrl-C.
_SLICE = 3e7


class Model:
    """It checks no rows, and has no lock. `features` has `dim` columns, which may be 0."""

    def __init__(self, options: Options, n_features: int) -> None:
        self.options, self.dim = options, n_features
        self.mixture = new_mixture(options, n_features)
        # Rough nanoseconds. They pace the work, and never change a result.
        n_inputs = len(options.long_lags) + n_features
        self._learning_cost = 1e4 + 300 * n_inputs + 3 * n_inputs**2
        self._step_cost = 1e3 + 50 * n_inputs

    @property
    def n_rows(self) -> int:
        return self.mixture.series.time

    @property
    def n_values(self) -> int:
        return self.mixture.n_values

    @property
    def baseline_names(self) -> list[str]:
        return list(self.mixture.baselines.predictors)

    def learn(
        self, y: Floats, features: Floats, between_slices: Callable[[], None] = lambda: None
    ) -> Floats:
        """Returns the forecast made before each value."""
        forecasts, features = np.empty(len(y)), _with_a_column(features)
        for rows in self._slices(len(y), 1):
            between_slices()
            self.mixture.learn(y[rows], features[rows], forecasts[rows])
        return forecasts

    def predict(self, features: Floats, level: float) -> Floats:
        """The mean, low and high of each step."""
        forecasts = np.empty((len(features), 3))
        self.mixture.predict(_with_a_column(features), _quantile(level), forecasts)
        return forecasts

    def backtest(
        self, y: Floats, features: Floats, level: float, forecasts: Floats
    ) -> Iterator[tuple[slice, Floats]]:
        """Learn y, and fill `forecasts` with what `predict` gives before each value.

        Yields each slice of rows as it is done, with the baselines' forecasts there.
        """
        horizon, features = forecasts.shape[1], _with_a_column(features)
        for rows in self._slices(len(y), horizon):
            baselines = np.empty((len(y[rows]), horizon, len(self.baseline_names)))
            self.mixture.backtest(
                y[rows], features[rows.start :], _quantile(level), forecasts[rows], baselines
            )
            yield rows, baselines

    def require_feasible(self, n: int, horizon: int) -> None:
        request = f"Forecasting {horizon:,} steps from each of {n:,} rows"
        require_memory(32 * n * horizon, request, "Pass fewer rows at a time")
        require_time(1e-9 * n * self._cost(horizon), request, "Use fewer lags or steps")

    def _cost(self, horizon: int) -> float:
        return self._learning_cost + horizon * self._step_cost

    def _slices(self, n: int, horizon: int) -> Iterator[slice]:
        length = 1 + int(_SLICE / self._cost(horizon))
        return (slice(first, min(first + length, n)) for first in range(0, n, length))

    def get_state(self) -> dict[str, Any]:
        # The season may have been inferred, and so differ from the forecaster's option.
        season, mixture = self.options.season, self.mixture.get_state()
        return {"n_features": self.dim, "season": season, "mixture": mixture}

    @classmethod
    def from_state(cls, options: Options, state: dict[str, Any]) -> "Model":
        options = dataclasses.replace(options, season=state["season"])
        model = cls(options, count("n_features", state["n_features"], 0, MOST_FEATURES))
        restore(model.mixture, state["mixture"])
        return model


def _with_a_column(features: Floats) -> Floats:
    """Compiled code takes the address of each row."""
    return features if features.shape[1] else np.empty((len(features), 1))


def _quantile(level: float) -> float:
    return -NormalDist().inv_cdf((1 - level) / 2)
