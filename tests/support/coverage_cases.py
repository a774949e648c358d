"""Set-ups whose f_lambda is exact, and the coverage of their confidence intervals.

The inputs are a finite chain, whose transitions are those of a copula between equal cells.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, signal, special, stats

import mixfast as mf
from mixfast import losses
from mixfast.copulas import Gaussian
from mixfast.kernels import RBF

N_STATES, KERNEL, SLOW = 200, RBF(0.2), Gaussian(0.95)
CHECKED = np.linspace(0.1 * N_STATES, 0.9 * N_STATES, 9).astype(int)


class Coverage(NamedTuple):
    """Shares of the runs. The width is over 2 x 1.96 standard deviations of the predictions."""

    covered: float
    width: float
    refused: float
    # For five batch means, with no correction.
    plain: float


@dataclasses.dataclass
class Case:
    """y is a sine plus normal noise with an AR(1) `memory`, or a label with that logit."""

    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    kernel: Any = KERNEL
    copula: Any = SLOW
    t: int = 100_000
    memory: float = 0.0
    noise: float = 0.3
    dim: int = 1
    # Outputs are rounded to multiples of this.
    grain: float = 0.0
    is_weighted: bool = False

    def __post_init__(self):
        rng, cells = np.random.default_rng(0), (np.arange(N_STATES) + 0.5) / N_STATES
        self.states = np.column_stack([cells, rng.random((N_STATES, self.dim - 1))])
        self.target = np.sin(2 * np.pi * cells)
        self.weights = 0.5 + cells if self.is_weighted else np.ones(N_STATES)
        edges = np.linspace(0, 1, N_STATES + 1)
        joint = np.diff(np.diff(self.copula.cdf(edges[:, None], edges)), axis=0).clip(0)
        self.chain = mf.FiniteChain(joint / joint.sum(axis=1)[:, None], np.arange(N_STATES))
        usual = {"t0": 100, "average": self.t // 10, "domain": (0, 1), "n_threads": 1}
        if "gamma" in self.options:
            del usual["t0"]
        self.keywords = usual | self.options

    def learner(self):
        kind = mf.KernelTD if "discount" in self.keywords else mf.KernelLearner
        return kind(self.kernel, intervals=True, **self.keywords)

    def expected_derivative(self, loss, f):
        z = (f - self.target) / self.noise
        if isinstance(loss, losses.Logistic):
            return special.expit(f) - special.expit(self.target)
        if isinstance(loss, losses.Pinball):
            return special.ndtr(z) - loss.tau
        if isinstance(loss, losses.Huber):
            ends = z + np.array([[1], [-1]]) * loss.delta / self.noise
            above = ends * special.ndtr(ends) + stats.norm.pdf(ends)
            return self.noise * (above[0] - above[1]) - loss.delta
        return f - self.target

    @functools.cached_property
    def f_lambda(self):
        f, P = self.learner(), self.chain.P
        values, vectors = np.linalg.eigh(self.kernel(self.states))
        kept = values > 1e-11 * values[-1]
        features = vectors[:, kept] * np.sqrt(values[kept])
        left = features.T * self.weights * self.chain.stationary
        right = features - getattr(f, "discount", 0) * P @ features
        if isinstance(f.loss, losses.Hinge):
            return self._hinge_solution(f.lam)
        ridge = f.lam * np.eye(kept.sum())
        w = np.linalg.solve(left @ right + ridge, left @ self.target)
        if f.loss != losses.Squared():
            assert not hasattr(f, "discount")

            def gradient(w):
                return left @ self.expected_derivative(f.loss, right @ w) + f.lam * w

            # Steps on a quadratic that bounds the loss come near enough for Newton's method.
            inverse = np.linalg.inv(max(1, 0.4 / self.noise) * left @ right + ridge)
            for _ in range(500):
                w -= inverse @ gradient(w)
            w = optimize.root(gradient, w, tol=1e-12).x
            assert abs(gradient(w)).max() < 1e-8
        return features @ w

    def _hinge_solution(self, lam):
        """From the dual problem, which has a coefficient for each state and label."""
        p, mass = special.expit(self.target), self.weights * self.chain.stationary
        gram, most = self.kernel(self.states) / lam, np.concatenate([p * mass, (1 - p) * mass])

        def dual(a):
            f = gram @ (c := a[:N_STATES] - a[N_STATES:])
            return c @ f / 2 - a.sum(), np.concatenate([f, -f]) - 1

        options = {"ftol": 0, "gtol": 1e-10, "maxiter": 10**4}
        bounds = optimize.Bounds(0, most)
        a = optimize.minimize(dual, most / 2, jac=True, bounds=bounds, options=options).x
        return gram @ (a[:N_STATES] - a[N_STATES:])

    def samples(self, rng):
        """The arguments of `update`."""
        path = self.chain.sample(self.t + 1, rng=rng).astype(int)
        at, r = path[:-1], self.memory
        z = signal.lfilter(
            [np.sqrt(1 - r * r)], [1, -r], rng.normal(size=self.t), zi=[r * rng.normal()]
        )[0]
        y = self.target[at] + self.noise * z
        if isinstance(self.keywords.get("loss"), losses.Logistic | losses.Hinge):
            y = 1.0 * (special.ndtr(z) < special.expit(self.target[at]))
        if self.grain:
            y = self.grain * np.round(y / self.grain)
        x_next = [self.states[path[1:]]] if "discount" in self.keywords else []
        return self.states[at], y, *x_next, *[self.weights[at]] * self.is_weighted

    def coverage(self, n_runs, level=0.95, rng=0):
        rng, x, truth = np.random.default_rng(rng), self.states[CHECKED], self.f_lambda[CHECKED]
        ends = np.linspace(int(self.keywords["average"]), self.t, 6).astype(int)
        predictions, intervals, plain = [], [], []
        for _ in range(n_runs):
            f, samples, sums = self.learner(), self.samples(rng), [0 * truth]
            for start, stop in zip([0, *ends[1:-1]], ends[1:], strict=True):
                f.update(*(each[start:stop] for each in samples))
                sums.append(f.predict(x) * (stop - ends[0]))
            predictions.append(f.predict(x))
            means = np.diff(sums, axis=0) / np.diff(ends)[:, None]
            plain.append(stats.t.ppf((1 + level) / 2, 4) * stats.sem(means))
            try:
                intervals.append(f.confidence_interval(x, level))
            except ValueError as error:
                self.refusal = str(error)
        plain = np.mean(abs(predictions - truth) <= plain)
        if not intervals:
            return Coverage(np.nan, np.nan, 1, plain)
        low, high = np.swapaxes(intervals, 0, 1)
        ideal = 2 * special.ndtri((1 + level) / 2) * np.std(predictions, axis=0, ddof=1).mean()
        covered = np.mean((low <= truth) & (truth <= high))
        return Coverage(covered, np.mean(high - low) / ideal, 1 - len(low) / n_runs, plain)
