"""Progressive validation in the style of river: predict each sample, score it, then learn it."""

from pathlib import Path

import numpy as np

import mixfast as mf

LAGS = 12

path = Path(__file__).parent / "data" / "sunspots_yearly.csv"
# A fixed scale, since a stream cannot be standardised in advance.
series = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1) / 40
stream = ((series[t - LAGS : t], series[t]) for t in range(LAGS, len(series)))

learner = mf.KernelLearner(mf.kernels.RBF(5), lam=0, theta=0)
error = baseline = 0.0
for n, (x, y) in enumerate(stream, 1):
    # learn_one returns the prediction that it made before learning.
    error += abs(learner.learn_one(x, y) - y)
    baseline += abs(x[-1] - y)
    if n % 99 == 0:
        print(f"[{n}] mean absolute error {40 * error / n:.1f}, last value {40 * baseline / n:.1f}")
