"""A problem on finitely many states, and its exact moments: docs/proof.md, parts 1 and 2."""

import dataclasses
import functools
import math

import numpy as np

from mixfast._core.theory.exact_step import ExactStep
from mixfast._dependence.chains.base import DiscretisedChain
from mixfast._learning.schedules import Decay
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.markov import stationary_law
from mixfast._numerics.quadrature import unit_of
from mixfast._problems.experiment import Experiment
from mixfast._theory.within_cells import CellResidual

# Rounding moves the kernel by up to this share of its matrix's largest eigenvalue.
KERNEL_ROUNDING = 1e-15
# The largest ratio of that to the least of a = mu + lam.
MOST_ROUNDING = 1e-5
# States times modes squared: the size of each of the bound's largest arrays.
MOST_ENTRIES = 2.5e6
# Margins for rounding: the share of |e_1|^2 that is added to the diagonal of S_1, and the share of
# a squared mean that is added to a variance.
START_MARGIN, VARIANCE_MARGIN = 1e-12, 1e-11
# The nominal cost of the exact steps between two chances for Ctrl-C.
UNBROKEN_WORK = 5e7


class Unresolved(Exception):
    """The sharp bound cannot be trusted for this problem. The message says why."""


@dataclasses.dataclass(frozen=True, eq=False)
class FiniteModel:
    """A problem in K-orthonormal eigenfunctions (modes) of the kernel's integral operator.

    Values of y are in multiples of `unit`. The last mode is 0 at every state, and holds the part of
    f_1 that the others lack.
    """

    P: Floats
    pi: Floats
    # A row for each state, with each mode's value there.
    k: Floats
    mu: Floats
    lam: float
    target: Floats
    # sigma^2 at each state.
    noise_variance: Floats
    f_lambda: Floats
    e_1: Floats
    unit: float
    # The relative error that rounding in the kernel causes.
    rounding: float

    @functools.cached_property
    def residual(self) -> Floats:
        return self.k @ self.f_lambda - self.target

    @functools.cached_property
    def Y(self) -> Floats:
        """The gradient at f_lambda, in a row for each state."""
        return self.residual[:, None] * self.k + self.lam * self.f_lambda

    @functools.cached_property
    def a(self) -> Floats:
        return self.mu + self.lam

    @functools.cached_property
    def R(self) -> float:
        """The crude bound on the root mean square of |e_t|_K, at every t."""
        loss_over_lam = float(self.pi @ (self.residual**2 + self.noise_variance)) / self.lam
        return math.sqrt(max(self.e_1 @ self.e_1, self.f_lambda @ self.f_lambda + loss_over_lam))


def finite_model(
    experiment: Experiment, cells: DiscretisedChain, added: CellResidual
) -> FiniteModel:
    """The experiment on these cells. `added` shifts the target, and adds to the noise."""
    resolved, start, lam = experiment.resolved, experiment.start, experiment.options.fixed_lam
    P = _with_equal_rows(cells.P) if cells.is_approximate else cells.P
    x, pi = np.clip(cells.x, start.space.low, start.space.high), stationary_law(P)
    # Without the weights, so that rounding is no larger at a rare state.
    eigenvalues, vectors = np.linalg.eigh(start.space.terms.gram(x, x))
    lost = KERNEL_ROUNDING * max(eigenvalues[-1], 0)
    kept = eigenvalues > lost
    if len(x) * kept.sum() ** 2 > MOST_ENTRIES:
        raise Unresolved(f"the kernel has {kept.sum()} modes on {len(x)} states, which is too many")
    if not kept.any():
        raise Unresolved("the kernel is 0 at every state")
    factor = vectors[:, kept] * np.sqrt(eigenvalues[kept])
    _, roots, rotation = np.linalg.svd(np.sqrt(pi)[:, None] * factor, full_matrices=False)
    k, mu = factor @ rotation.T, roots**2
    if (rounding := lost / (lam + kept.all() * mu[-1])) > MOST_ROUNDING:
        raise Unresolved(f"lam={lam:g} is so small that rounding in the kernel would matter")

    with Pool(1) as pool:
        first_values, first_norm = start.engine.predict(x, pool), start.engine.norm(pool)
    noise, target = resolved.noise, resolved.target_at(x) + added.mean
    deviation = np.hypot(noise.constant * math.sqrt(noise.variance), added.deviation)
    unit = unit_of(target, deviation, first_values, first_norm * roots[0])
    target, first_values, first_norm = target / unit, first_values / unit, first_norm / unit
    f_lambda = (pi * target) @ k / (mu + lam)
    f_1 = rotation @ (first_values @ vectors[:, kept] / np.sqrt(eigenvalues[kept]))
    unseen = math.sqrt(max(first_norm**2 - f_1 @ f_1, 0)) + 1e-6 * first_norm
    if not kept.all():
        # The most of f_lambda that can lie in the modes that were lost.
        unseen += math.sqrt(lost * (pi @ (k @ f_lambda - target) ** 2)) / lam
    return FiniteModel(
        P=P,
        pi=pi,
        k=np.pad(k, [(0, 0), (0, 1)]),
        mu=np.append(mu, 0),
        lam=lam,
        target=target,
        noise_variance=(deviation / unit) ** 2,
        f_lambda=np.append(f_lambda, 0),
        e_1=np.append(f_1 - f_lambda, unseen),
        unit=unit,
        rounding=rounding,
    )


def _with_equal_rows(P: Floats) -> Floats:
    """P with neighbouring rows made equal if only rounding parts them, which `ExactStep` uses."""
    differs = ~np.isclose(P[1:], P[:-1], rtol=1e-11, atol=0).all(axis=1)
    return P[np.maximum.accumulate(np.append(0, differs) * np.arange(len(P)))]


class ExactMoments:
    """The moments m_t(z) and S_t(z) of the error, jointly with the state before, as t advances."""

    def __init__(self, model: FiniteModel, gamma: Decay) -> None:
        self.model, self.gamma, self.t = model, gamma, 1
        e_1, pi = model.e_1, model.pi
        S_1 = np.outer(e_1, e_1) + START_MARGIN * (e_1 @ e_1) * np.diag(model.mu > 0)
        moments = np.outer(np.append(e_1, S_1[np.tril_indices(len(e_1))]), pi)
        self._step = ExactStep(
            model.P, model.k.T, model.Y.T, pi, model.noise_variance, model.lam, moments
        )
        # At each time so far, each mode's mean and mean square.
        self._history = np.array([[e_1, S_1.diagonal()]])

    @property
    def step_cost(self) -> float:
        """A nominal cost of one step, from which the number of exact steps is chosen."""
        n_states, n_modes = self.model.k.shape
        return 30_000 + n_states * n_modes**2 * (2 + 0.05 * n_states)

    def advance_to(self, t: int) -> None:
        if t <= self.t:
            return
        history = np.empty((t - self.t, *self._history.shape[1:]))
        gammas, n = self.gamma(np.arange(self.t, t)), math.ceil(UNBROKEN_WORK / self.step_cost)
        for first in range(0, len(gammas), n):
            self._step.apply(gammas[first : first + n], history[first : first + n])
        self._history, self.t = np.vstack([self._history, history]), t

    def by_time(self, last: int) -> tuple[Floats, Floats]:
        """Each mode's mean and variance, in a row for each time up to `last`."""
        means, squares = self._history[:last].swapaxes(0, 1)
        return means, _variance(squares, means)

    def corrected(self, F: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of each mode of w = e - gamma F (1, e), at the present time."""
        pi, n_modes = self.model.pi, F.shape[1]
        m, triangle = np.split(self._step.moments.T, [n_modes], axis=1)
        S, (i, j) = np.empty((len(pi), n_modes, n_modes)), np.tril_indices(n_modes)
        S[:, i, j] = S[:, j, i] = triangle
        constant = -self.gamma(self.t) * F[:, :, 0]
        linear = np.eye(n_modes) - self.gamma(self.t) * F[:, :, 1:]
        of_mean = np.einsum("zji,zi->zj", linear, m)
        mean = of_mean.sum(axis=0) + pi @ constant
        square = np.einsum("zji,zji->j", linear @ S, linear)
        square += 2 * (constant * of_mean).sum(axis=0) + pi @ constant**2
        return mean, _variance(square, mean)


def _variance(square: Floats, mean: Floats) -> Floats:
    return np.maximum(square - mean**2, 0) + VARIANCE_MARGIN * mean**2
