"""The pinball loss learns the quantiles of y given x, from one pass along a chain.

python quantile_regression.py [RUNS]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mixfast as mf

n_runs = int(sys.argv[1]) if len(sys.argv) > 1 else 16
chain, x = mf.CopulaChain(mf.copulas.Clayton(2)), np.linspace(0, 1, 101)


def spread(x: np.ndarray) -> np.ndarray:
    return 0.1 + 0.5 * x


problem = mf.Problem(chain, mf.targets.sine, noise=mf.Noise(stats.norm(), scale=spread))


def make(tau: float) -> tuple[mf.Problem, mf.KernelLearner]:
    loss, kernel = mf.losses.Pinball(tau), mf.kernels.RBF(0.2)
    return problem, mf.KernelLearner(kernel, loss=loss, lam=0, theta=0.5, t0=10, average=10**4)


# The problem's target is the mean of y, so the quantiles are compared at observed points.
results = mf.sweep(make, 10**6, grid={"tau": [0.1, 0.5, 0.9]}, n_runs=n_runs, rng=0, observe=x)

figure, ax = plt.subplots(layout="constrained")
inputs, rng = chain.sample(1500, rng=0), np.random.default_rng(0)
ax.plot(inputs, rng.normal(mf.targets.sine(inputs), spread(inputs)), ".", color="0.8", markersize=3)
print("tau   distance from the quantile")
for tau, result in results.items():
    learnt, exact = result.observed[:, -1], mf.targets.sine(x) + spread(x) * stats.norm.ppf(tau)
    print(f"{tau}   {np.sqrt(np.mean((learnt - exact) ** 2)):.4f}")
    ax.plot(x, learnt[0], linewidth=3, label=f"tau = {tau}")
    ax.plot(x, exact, "k:")

ax.set(xlabel="x", ylabel="y", title="One run. Dotted: the true quantiles")
ax.legend(frameon=False)
figure.savefig("quantile_regression.png")
