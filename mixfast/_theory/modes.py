"""A problem on finitely many cells, in the eigenfunctions of the kernel's integral operator."""

import dataclasses

import numpy as np

from mixfast._chains.copula_chain import CopulaChain
from mixfast._chains.finite_chain import FiniteChain
from mixfast._copulas.cells import Cells
from mixfast._copulas.interface import transition_on
from mixfast._engines import driving as _engines
from mixfast._engines.settings import Setup
from mixfast._learner.model import Model
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics import markov as _markov
from mixfast._problem.problem import Problem

MOST_STATES = 512
# Cells resolve a kernel if neighbours' kernel sections have at least this mean correlation.
RESOLVED = 0.9


@dataclasses.dataclass(frozen=True, eq=False)
class Modes:
    """Functions are coordinates on the features p_j, which are orthonormal in the K-norm."""

    P: Floats
    law: Floats
    # Falling eigenvalues, and p_j at each cell.
    mu: Floats
    features: Floats
    # At each cell, the gradient at f_lambda without its noise; and the noise's variance.
    gradients: Floats
    noise_variance: float
    # f_1 - f_lambda, and the squared norm of its part that no feature sees.
    start: Floats
    unseen: float
    resolved: bool

    def long_run_variances(self, centred: Floats) -> Floats:
        """For each column, the sum of its autocovariances at all lags."""
        summed = np.linalg.solve(np.eye(len(self.P)) - self.P + self.law, centred)
        return np.maximum(self.law @ (centred * (2 * summed - centred)), 0)

    def correlation_time(self) -> float:
        """The longest among the leading features, or the time over which gradients cancel."""
        leading = self.features[:, :6] - self.law @ self.features[:, :6]
        variances = self.law @ leading**2
        varying = variances > 1e-12 * self.mu[0]
        longest = (self.long_run_variances(leading)[varying] / variances[varying]).max(initial=1)
        # A nearly periodic chain leaves almost no long-run variance for white noise to match.
        noise = self.noise_variance * self.mu.sum() + 1e-30
        at_once = noise + (self.law @ self.gradients**2).sum()
        return float(
            max(longest, at_once / (noise + self.long_run_variances(self.gradients).sum()))
        )


def modes_of(problem: Problem, model: Model) -> Modes:
    chain = problem._chains[0]
    if isinstance(chain, FiniteChain):
        return _modes_on(problem, model, *_states(chain), None)
    modes = _modes_on(problem, model, *_cells(chain, 128))
    return modes if modes.resolved else _modes_on(problem, model, *_cells(chain, 256))


def _modes_on(
    problem: Problem, model: Model, x: Floats, P: Floats, law: Floats, within: Floats | None
) -> Modes:
    """`within` has a row of further points for each cell, to check it by."""
    setup = model.setup
    x = np.clip(x, setup.low, setup.high)
    root = np.sqrt(law)[:, None]
    mu, vectors = np.linalg.eigh(root * setup.gram(x, x) * root.T)
    kept = np.flatnonzero(mu > 1e-13 * mu[-1])[::-1]
    mu, features = mu[kept], vectors[:, kept] / root * np.sqrt(mu[kept])

    target = problem._target_at(x)
    solution = (law * target) @ features / (mu + setup.lam)
    gradients = (features @ solution - target)[:, None] * features + setup.lam * solution
    with Pool(1) as pool:
        first = (law * _engines.predict(model.engine, x, pool)) @ features / mu
        unseen = max(_engines.norm(model.engine, pool) ** 2 - first @ first, 0)
    variance = problem.noise**2 / 3
    resolved = within is None or (
        _resolves_kernel(setup, x, law)
        and _resolves_target(problem, setup, x, law, features @ solution, within)
    )
    return Modes(P, law, mu, features, gradients, variance, first - solution, unseen, resolved)


def _resolves_kernel(setup: Setup, x: Floats, law: Floats) -> bool:
    gram = setup.gram(x, x)
    scales = np.sqrt(gram.diagonal()) + 1e-150
    return bool(law[1:] @ (1 - gram.diagonal(1) / scales[1:] / scales[:-1]) <= 1 - RESOLVED)


def _resolves_target(
    problem: Problem, setup: Setup, x: Floats, law: Floats, solution: Floats, within: Floats
) -> bool:
    """Whether the target's size, and that of its residual, are the same on a finer grid."""
    target, points = problem._target_at(x), within.reshape(-1, 1)
    fine = problem._target_at(points)
    fitted = setup.gram(points, x) @ (law * (target - solution) / setup.lam)
    for coarse, finer in [(target, fine), (target - solution, fine - fitted)]:
        squares = [law @ coarse**2, law @ (finer**2).reshape(within.shape).mean(axis=1)]
        if abs(squares[0] - squares[1]) > 0.1 * (max(squares) + problem.noise**2 / 3) + 1e-24:
            return False
    return True


def _states(chain: FiniteChain) -> tuple[Floats, Floats, Floats]:
    states = np.flatnonzero(chain.stationary)
    if len(states) > MOST_STATES:
        raise ValueError(f"forecast takes at most {MOST_STATES} states, not {len(states):,}")
    return chain.values[states, None], chain.P[np.ix_(states, states)], chain.stationary[states]


def _cells(chain: CopulaChain, n: int) -> tuple[Floats, Floats, Floats, Floats]:
    lower = np.linspace(0, 0.5, n // 2 + 1)[1:]
    if chain.marginal is not None:
        # A marginal may stretch the ends, so cells there hold less.
        lower = np.append(np.sin(np.pi / 2 * lower[:-1]) ** 2, 0.5)
    cells = Cells(lower)
    P = transition_on(chain.copula, cells)
    P[P < 1e-12] = 0
    if len(_markov.closed_classes(P)) > 1:
        raise ValueError("the chain is reducible, so runs do not settle on one f_lambda")
    middles = (cells.edges.p[1:] + cells.edges.p[:-1]) / 2
    within = chain._quantile(middles[:, None] + cells.shares[:, None] * np.arange(-15, 16) / 31)
    return within[:, 15:16], P / P.sum(axis=1, keepdims=True), cells.shares, within
