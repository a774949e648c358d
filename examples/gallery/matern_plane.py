"""The rate of a Matern kernel in two dimensions, over ten million dependent samples.

python matern_plane.py [RUNS] [STEPS]
"""

import sys

import numpy as np

import mixfast as mf

THETA = 0.6
n_runs = int(sys.argv[1]) if len(sys.argv) > 1 else 4
t = int(float(sys.argv[2])) if len(sys.argv) > 2 else 10**7

chains = [mf.CopulaChain(mf.copulas.Frank(5)), mf.CopulaChain(mf.copulas.Clayton(1))]
problem = mf.Problem(chains, lambda x: np.sin(2 * np.pi * x[:, 0]) * x[:, 1], noise=0.3)
learner = mf.KernelLearner(mf.kernels.Matern(0.3, nu=1.5), lam=0.1, theta=THETA)
result = mf.simulate(problem, learner, t, n_runs=n_runs, rng=0)

print(result.rate("error_k"))  # the paper predicts the slope -THETA
ax = result.plot(error="error_k", label=f"{n_runs} runs", slopes=[-THETA])
ax.figure.savefig("matern_plane.png")
