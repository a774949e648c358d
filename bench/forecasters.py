"""Forecasters on equal terms. Each returns its forecasts 1 and 12 steps on from each origin.

An origin is the number of values that are known. The batch methods fit their parameters once, on
the values before the first origin, and are then given each origin's latest values.
"""

import numpy as np

import mixfast as mf

LAGS, STEPS = 12, [0, 11]
# statsforecast sees this many of the latest values, or five seasons if that is more.
HISTORY = 1500


def mixfast(y, seasons, origins):
    p, forecasts = mf.Forecaster(LAGS, seasons), []
    for origin in origins:
        p.update(y[p.n_seen : origin])
        forecasts.append(p.predict(12).mean[STEPS])
    return np.array(forecasts)


def statsforecast(name, y, seasons, origins):
    """Seasons that are long or several are taken out by MSTL, as statsforecast advises."""
    from statsforecast import models

    longest = max(seasons, default=1)
    if longest <= 24:
        model = getattr(models, name)(season_length=longest)
    else:
        trend = models.AutoETS(model="ZZN") if name == "AutoETS" else models.AutoARIMA()
        model = models.MSTL(season_length=seasons, trend_forecaster=trend)
    kept = max(HISTORY, 5 * longest)
    model.fit(y[: origins[0]][-kept:])
    return np.array([model.forward(y[:origin][-kept:], 12)["mean"][STEPS] for origin in origins])


def lightgbm(y, seasons, origins):
    """A model for each step, which learns the change from the last value."""
    import lightgbm

    around = (season + k for season in seasons for k in (-1, 0, 1))
    lags = np.array(sorted({*range(1, LAGS + 1), *around}))

    def inputs(rows):
        return np.column_stack([y[rows - 1], y[rows[:, None] - lags[1:]] - y[rows - 1, None]])

    forecasts = []
    for step in STEPS:
        rows = np.arange(lags[-1], origins[0] - step)
        data = lightgbm.Dataset(inputs(rows), y[rows + step] - y[rows - 1])
        model = lightgbm.train({"num_threads": 1, "verbose": -1}, data)
        forecasts.append(y[origins - 1] + model.predict(inputs(origins)))
    return np.transpose(forecasts)


def snarimax(y, seasons, origins):
    """It takes one season, so it gets the longest."""
    from river import time_series

    model = time_series.SNARIMAX(LAGS, 1, 0, m=max(seasons, default=1), sp=1 if seasons else 0)
    forecasts, wanted = [], set(origins.tolist())
    for known, value in enumerate(y[: origins[-1]].tolist(), 1):
        model.learn_one(value)
        if known in wanted:
            forecasts.append(np.array(model.forecast(12))[STEPS])
    return np.array(forecasts)
