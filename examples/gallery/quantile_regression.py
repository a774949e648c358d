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


def spread(x):
    return 0.1 + 0.5 * x


def make(tau):
    # y = sine(x) + spread(x) * a standard normal draw, whatever tau. The target is its quantile.
    def quantile(x):
        return mf.targets.sine(x) + spread(x) * stats.norm.ppf(tau)

    def draw(n, rng, state):
        x = chain.sample(n, start=state, rng=rng)
        return x, rng.normal(mf.targets.sine(x), spread(x)), x[-1]

    loss = mf.losses.Pinball(tau)
    learner = mf.KernelLearner(mf.kernels.RBF(0.2), loss=loss, lam=0, theta=0.5, average=10**4)
    return mf.Problem.from_pairs(draw, quantile), learner


results = mf.sweep(make, 10**6, grid={"tau": [0.1, 0.5, 0.9]}, n_runs=n_runs, rng=0, observe=x)

figure, ax = plt.subplots(layout="constrained")
inputs, rng = chain.sample(1500, rng=0), np.random.default_rng(0)
ax.plot(inputs, rng.normal(mf.targets.sine(inputs), spread(inputs)), ".", color="0.8", markersize=3)
print("tau   distance from the quantile")
for tau, result in results.items():
    print(f"{tau}   {np.sqrt(np.mean(result.error_total[:, -1] ** 2)):.4f}")
    ax.plot(x, result.observed[0, -1], linewidth=3, label=f"tau = {tau}")
    ax.plot(x, make(tau)[0].target(x), "k:")

ax.set(xlabel="x", ylabel="y", title="One run. Dotted: the true quantiles")
ax.legend(frameon=False)
figure.savefig("quantile_regression.png")
