"""Kernel TD(0) approaches the exact value function. A longer horizon makes that slower.

python temporal_differences.py [RUNS]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mixfast as mf

n_runs = int(sys.argv[1]) if len(sys.argv) > 1 else 16
# The chain stays where it is with this probability, and otherwise starts afresh.
STAY = 0.2
chain, x = mf.CopulaChain(mf.copulas.Frechet(STAY, 0)), np.linspace(0, 1, 101)


def reward(x: np.ndarray) -> np.ndarray:
    return (1 + np.cos(2 * np.pi * x)) / 2


def make(discount: float) -> tuple[mf.Problem, mf.KernelTD]:
    learner = mf.KernelTD(
        mf.kernels.RBF(0.2), discount=discount, lam=0, theta=0.5, t0=100, average=True
    )
    return mf.Problem.policy_evaluation(chain, reward, discount), learner


results = mf.sweep(make, 10**6, grid={"discount": [0.5, 0.9]}, n_runs=n_runs, rng=0, observe=x)

print("discount   error at the last t   mixfast's V against the formula")
for discount, result in results.items():
    exact = (reward(x) - 0.5) / (1 - discount * STAY) + 0.5 / (1 - discount)
    gap = np.abs(make(discount)[0].target(x) - exact).max()
    print(f"{discount:8}{np.sqrt(np.mean(result.error_total[:, -1] ** 2)):22.4f}{gap:34.0e}")

figure, (values, errors) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for t, shade in [(10, "0.8"), (100, "0.55"), (10**6, "C0")]:
    at = results[0.5].t.tolist().index(t)
    values.plot(x, results[0.5].observed[0, at], color=shade, linewidth=2, label=f"t = {t:,}")
values.plot(x, make(0.5)[0].target(x), "k:", label="exact")
values.set(xlabel="x", ylabel="value", title="One run, at the discount 0.5")
for discount, result in results.items():
    errors.loglog(result.t, np.mean(result.error_total**2, axis=0), label=f"discount {discount}")
errors.set(xlabel="t", ylabel="mean squared error", title=f"{n_runs} runs")
for ax in (values, errors):
    ax.legend(frameon=False)
figure.savefig("temporal_differences.png")
