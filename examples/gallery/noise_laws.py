"""What the noise's dependence costs an averaged linear learner on AR(0.9) inputs.

n times the slope's squared error tends to the long-run variance of x times the noise.

python noise_laws.py [RUNS]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mixfast as mf

n_runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1200


def ar(correlation: float) -> mf.CopulaChain:
    return mf.CopulaChain(mf.copulas.Gaussian(correlation), stats.norm())


# Each noise, with its limit: 1, E x^4, and (1 + 0.9 * 0.8) / (1 - 0.9 * 0.8).
NOISES = {
    "independent": (stats.norm(), 1),
    "|x| times that": (mf.Noise(stats.norm(), scale=np.abs), 3),
    "AR(0.8)": (mf.Noise(ar(0.8)), 6.14),
}
learner = mf.KernelLearner(
    mf.kernels.Linear(), gamma=mf.Power(0.5, 0.65, shift=20), lam=0, average=True
)

figure, ax = plt.subplots(layout="constrained")
t = np.array([30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000])
print("noise            n times the squared error   expected_error   limit")
for label, (noise, limit) in NOISES.items():
    # x has the variance 1, so the L2 error is that of the slope.
    problem = mf.Problem(ar(0.9), lambda x: x, noise=noise)
    scaled = t * mf.simulate(problem, learner, t, n_runs=n_runs, rng=0).error_total ** 2
    expected = t * mf.expected_error(problem, learner, t).mse_total
    mean, error = scaled.mean(axis=0), stats.sem(scaled)
    print(f"{label:30}{mean[-1]:.2f} +- {error[-1]:.2f}{expected[-1]:17.2f}{limit:8.2f}")

    (line,) = ax.loglog(t, mean, label=label)
    ax.fill_between(t, mean - 2 * error, mean + 2 * error, alpha=0.2, linewidth=0)
    ax.loglog(t, expected, "--", color=line.get_color(), linewidth=1)
    ax.axhline(limit, color=line.get_color(), linestyle=":")

ax.set(xlabel="n", ylabel="n times the mean squared error")
ax.set_title("Dashed: expected_error. Dotted: the limits")
ax.legend(frameon=False)
figure.savefig("noise_laws.png")
