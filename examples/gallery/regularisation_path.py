"""Steps and regularisation that fall together, so that the learner follows the path of f_lambda.

python regularisation_path.py [RUNS]
"""

import sys

import numpy as np
from scipy import stats

import mixfast as mf

EXACT = {500: 5.228e-4, 10_000: 1.0453e-4, 100_000: 2.826e-5}
n_runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000

uniform = mf.CopulaChain(mf.copulas.Independence())
problem = mf.Problem(uniform, mf.targets.Bernoulli(2), noise=stats.norm(0, 0.1))
learner = mf.KernelLearner(
    mf.kernels.PeriodicSpline(1),
    gamma=mf.Power(12, 0.6, shift=10),
    lam=mf.Power(1 / 12, 0.4, shift=10),
)

# f_t has seen n = t - 1 samples.
n = np.array([10, 100, 500, 2000, 10_000, 30_000, 100_000])
result = mf.simulate(problem, learner, n + 1, n_runs=n_runs, rng=0)
expected = mf.expected_error(problem, learner, n + 1)

squares = result.error_total**2
print("      n   simulated mean squared error      exact   expected_error")
for samples, exact in EXACT.items():
    column = n.searchsorted(samples)
    mean, error = squares[:, column].mean(), stats.sem(squares[:, column])
    print(f"{samples:7}{mean:19.3e} +- {error:.1e}{exact:12.3e}{expected.mse_total[column]:17.3e}")
print(result.rate())

ax = result.plot(label="simulated", expected=expected, slopes=[-0.6])
ax.figure.savefig("regularisation_path.png")
