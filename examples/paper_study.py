"""The whole study of Roy and Saminger-Platz: how theta, lambda and dependence set the rate.

python examples/paper_study.py [LAST_T]

It has 64 cases of 32 runs each, so the default t = 1e7 makes 2e10 steps.
"""

import sys

import numpy as np

import mixfast as mf
from mixfast.copulas import Copula, Frank, Independence

LAST_T = int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**7
GRID = {
    "theta": [0.55, 0.65, 0.75, 1.0],
    "lam": [0.03, 0.1, 0.3, 1.0],
    "copula": [Independence(), Frank(1), Frank(5), Frank(20)],
}


def make(theta: float, lam: float, copula: Copula) -> tuple[mf.Problem, mf.KernelLearner]:
    problem = mf.Problem(mf.CopulaChain(copula), mf.targets.sine, noise=0.3)
    return problem, mf.KernelLearner(mf.kernels.RBF(0.2), lam=lam, theta=theta)


results = mf.sweep(make, LAST_T, grid=GRID, n_runs=32, rng=0, progress=sys.stderr.isatty())
results.save("paper_study.npz")

# For theta < 1 the paper bounds the mean of |f_t - f_lambda|_K^2 by a multiple of t^-theta. For
# theta = 1 and a mixing chain the power is alpha = lam / (lam + C_K^2), and here C_K = 1.
rates = results.rates("error_k")
rates["paper"] = -np.where(rates.theta < 1, rates.theta, rates.lam / (rates.lam + 1))
slopes = rates.pivot_table("slope", ["theta", "lam", "paper"], "copula", sort=False)
print(f"Slopes of the mean squared error, from t = {rates.t_min[0]:,} to {LAST_T:,}")
print(slopes.reset_index().to_string(index=False, float_format="{:.2f}".format))
print(f"The widest 95% interval is +-{(rates.high - rates.low).max() / 2:.2f}.")

figure = results.plot_grid(hue="copula", col="lam", row="theta", error="error_k")
figure.savefig("paper_study.png")
