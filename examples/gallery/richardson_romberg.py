"""Two constant steps on the same samples cancel the first-order bias: 2 f(gamma / 2) - f(gamma).

python richardson_romberg.py [RUNS]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mixfast as mf

n_runs = int(sys.argv[1]) if len(sys.argv) > 1 else 64
problem = mf.Problem(mf.FiniteChain([[0.9, 0.1], [0.1, 0.9]], values=[0.5, 1]), np.ones_like)
# With y = 1, least squares has the slope E x / E x^2.
LEAST_SQUARES = 0.75 / 0.625


def make(gamma: float) -> tuple[mf.Problem, mf.KernelLearner]:
    return problem, mf.KernelLearner(mf.kernels.Linear(), gamma=gamma, lam=0, average=1000)


# The cases of a sweep share their samples. The value at x = 1 is the slope.
t = np.geomspace(2e3, 2e6, 13).astype(int)
results = mf.sweep(make, t, grid={"gamma": [0.1, 0.05]}, n_runs=n_runs, rng=0, observe=1)
large, small = (result.observed[:, :, 0] - LEAST_SQUARES for result in results.values())
curves = {
    "gamma = 0.1": (large, 0.0413793),
    "gamma = 0.05": (small, 0.0222222),
    "extrapolated": (2 * small - large, 0.0030651),
}

figure, ax = plt.subplots(layout="constrained")
print(f"{'':14}slope - least squares    exact")
for label, (gaps, exact) in curves.items():
    print(f"{label:16}{gaps[:, -1].mean():.5f} +- {stats.sem(gaps[:, -1]):.5f}{exact:10.5f}")
    (line,) = ax.loglog(t, np.mean(gaps**2, axis=0), label=label)
    ax.axhline(exact**2, color=line.get_color(), linestyle=":")

ax.set(xlabel="t", ylabel="mean squared error of the slope", title="Dotted: the exact limits")
ax.legend(frameon=False)
figure.savefig("richardson_romberg.png")
