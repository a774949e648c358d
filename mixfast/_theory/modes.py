"""A problem on finitely many cells, in the eigenfunctions of the kernel's integral operator."""

import dataclasses

import numpy as np

from mixfast._chains.base import Discretised
from mixfast._experiment.experiment import Experiment
from mixfast._kernels.terms import Terms
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.scaling import weighted_norm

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
    # The size of the outputs, by which rounding is judged.
    size: float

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
        noise = self.noise_variance * self.mu.sum() + max(1e-30 * self.size**2, 1e-307)
        at_once = noise + (self.law @ self.gradients**2).sum()
        return float(
            max(longest, at_once / (noise + self.long_run_variances(self.gradients).sum()))
        )


def modes_of(experiment: Experiment) -> Modes:
    (coordinate,) = experiment.regression.coordinates
    modes = _modes_on(experiment, coordinate.discretised(128))
    return modes if modes.resolved else _modes_on(experiment, coordinate.discretised(256))


def _modes_on(experiment: Experiment, cells: Discretised) -> Modes:
    regression, model, lam = experiment.regression, experiment.start, experiment.options.lam
    x, law, terms = (
        np.clip(cells.x, model.space.low, model.space.high),
        cells.law,
        model.space.terms,
    )
    root = np.sqrt(law)[:, None]
    mu, vectors = np.linalg.eigh(root * terms.gram(x, x) * root.T)
    kept = np.flatnonzero(mu > 1e-13 * mu[-1])[::-1]
    mu, features = mu[kept], vectors[:, kept] / root * np.sqrt(mu[kept])

    target = regression.target_at(x)
    size = experiment.checked_size("expected_error", weighted_norm(law, target))
    solution = (law * target) @ features / (mu + lam)
    gradients = (features @ solution - target)[:, None] * features + lam * solution
    with Pool(1) as pool:
        first = (law * model.engine.predict(x, pool)) @ features / mu
        unseen = max(model.engine.norm(pool) ** 2 - first @ first, 0)
    resolved = cells.within is None or (
        _resolves_kernel(terms, x, law)
        and _resolves_target(experiment, x, law, features @ solution, cells.within)
    )
    start, variance = first - solution, regression.noise_variance
    return Modes(cells.P, law, mu, features, gradients, variance, start, unseen, resolved, size)


def _resolves_kernel(terms: Terms, x: Floats, law: Floats) -> bool:
    gram = terms.gram(x, x)
    scales = np.sqrt(gram.diagonal()) + 1e-150
    return bool(law[1:] @ (1 - gram.diagonal(1) / scales[1:] / scales[:-1]) <= 1 - RESOLVED)


def _resolves_target(
    experiment: Experiment, x: Floats, law: Floats, solution: Floats, within: Floats
) -> bool:
    """Whether the target's size, and that of its residual, are the same on finer rules."""
    regression, terms, lam = (
        experiment.regression,
        experiment.start.space.terms,
        experiment.options.lam,
    )
    target, points = regression.target_at(x), within.reshape(-1, 1)
    fine = regression.target_at(points)
    fitted = terms.gram(points, x) @ (law * (target - solution) / lam)

    def mean_square(values: Floats) -> float:
        return float(law @ (values**2).reshape(len(law), -1).mean(axis=1))

    # The adaptive rule sees features that are narrower than the spacing of `within`.
    quadrature = regression.quadrature(experiment.options.kernel, 0.0)
    adaptive = quadrature.fine.norm(quadrature.fine_target) ** 2
    on_cells, residual = mean_square(target), mean_square(target - solution)
    pairs = [
        (on_cells, mean_square(fine)),
        (on_cells, adaptive),
        (residual, mean_square(fine - fitted)),
    ]
    rounding = 1e-24 * on_cells
    return all(
        abs(a - b) <= 0.1 * (max(a, b) + regression.noise_variance) + rounding for a, b in pairs
    )
