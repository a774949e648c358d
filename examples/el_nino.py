"""Predict the sea surface temperature off Peru one month ahead, learning as the months pass."""

from pathlib import Path

import numpy as np

import mixfast as mf

LAGS, SCORED = 24, 366

path = Path(__file__).parent / "data" / "elnino_monthly.csv"
series = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)

# Standardise with early months only, so that the scored months do not leak into the inputs.
first_quarter = series[: len(series) // 4]
series = (series - first_quarter.mean()) / first_quarter.std()

windows = np.lib.stride_tricks.sliding_window_view(series[:-1], LAGS)
actual = series[LAGS:]

# The paper's steps shrink too early for a series this short, so the step is constant.
learner = mf.KernelLearner(mf.kernels.RBF(10), lam=0, theta=0)
forecasts = {"mixfast": learner.update(windows, actual), "last value": windows[:, -1]}

print(f"Mean squared error over the last {SCORED} months, divided by their variance:")
for name, forecast in forecasts.items():
    error = np.mean((forecast - actual)[-SCORED:] ** 2) / actual[-SCORED:].var()
    print(f"  {name:<10}  {error:.5f}")
