"""How often a 95% interval from one run on a slow chain covers f_lambda, beside plain batch means.

python interval_coverage.py [RUNS]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import mixfast as mf

n_runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
TIMES, POINTS = [1000, 3000, 10_000, 30_000, 100_000], np.linspace(0.1, 0.9, 9)
noise = mf.CopulaChain(mf.copulas.Gaussian(0.5), stats.norm(0, 0.3))
problem = mf.Problem(mf.CopulaChain(mf.copulas.Gaussian(0.95)), mf.targets.sine, noise=noise)
kernel = mf.kernels.RBF(0.2)
truth = problem.solve(kernel, lam=0.01).predict(POINTS)

figure, ax = plt.subplots(layout="constrained")
coverage = {}
print("  t0        t   covers   width / ideal   batch means cover")
for t0, colour in [(1, "C0"), (100, "C1"), (1000, "C2")]:
    own, plain = [], []
    for t in TIMES:
        ends = np.linspace(t // 10, t, 6).astype(int)
        f = mf.KernelLearner(kernel, lam=0.01, t0=t0, average=t // 10, intervals=True)
        result = mf.simulate(problem, f, ends[1:], n_runs=n_runs, rng=0, keep=True, observe=POINTS)
        low, high = np.swapaxes([g.confidence_interval(POINTS) for g in result.learners], 0, 1)
        own.append(np.mean((low <= truth) & (truth <= high)))

        # Five batch means, from the running mean at the end of each batch.
        sums, last = result.observed * (ends[1:, None] - ends[0]), result.observed[:, -1]
        means = np.diff(sums, axis=1, prepend=0) / np.diff(ends)[:, None]
        plain.append(np.mean(abs(last - truth) <= stats.t.ppf(0.975, 4) * stats.sem(means, 1)))
        width = np.mean(high - low) / (2 * 1.96 * last.std(axis=0).mean())
        print(f"{t0:4}{t:9}{own[-1]:9.1%}{width:16.2f}{plain[-1]:20.1%}")
    for name, shares, style in [("mixfast", own, "o-"), ("batch means", plain, "x:")]:
        coverage[label := f"{name} (t0 = {t0})"] = shares
        ax.semilogx(TIMES, shares, style, color=colour, label=label)

ax.axhspan(0.92, 0.98, color="0.9", zorder=0)
ax.set(xlabel="t", ylabel="coverage", ylim=(0, 1.02), title="Grey: 92% to 98%")
# The solid lines in one column, and the dotted ones in the other.
ax.legend(handles=ax.lines[::2] + ax.lines[1::2], frameon=False, ncols=2, loc="lower center")
figure.savefig("interval_coverage.png")
