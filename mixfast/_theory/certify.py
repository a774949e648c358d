"""A proven bound for a problem and a learner, with every constant worked out."""

import dataclasses
import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mixfast import mixing
from mixfast._experiment.experiment import Experiment
from mixfast._experiment.trainee import Descending
from mixfast._experiment.yardstick import Yardstick
from mixfast._learner.learner import KernelLearner
from mixfast._lib.threads import Pool
from mixfast._lib.times import checked_times
from mixfast._problem.nystrom import Minimiser
from mixfast._problem.problem import Problem
from mixfast.bounds import RKHS, Bound

# Suprema are read at the quadrature's nodes and at this many quantiles, and then rounded up.
PROBES, ROUNDING_UP = 2**14, 1 + 1e-3
# A coarser tol lets the engine stray from the iterate that the theorem is about.
COARSEST_TOL = 1e-9
# Past this error of f_lambda, relative to the target's norm, rounding up does not cover it.
COARSEST_SOLUTION = 1e-3


class _Constants(NamedTuple):
    setting: RKHS
    assumptions: list[str]


def certify(
    problem: Problem, learner: KernelLearner, t: ArrayLike, *, delta: float = 0.05
) -> Bound:
    """A bound on `simulate`'s error_k that holds with probability 1 - delta at each t.

    It uses the problem's own noise constants, and the better of a beta and a phi envelope.

    Parameters
    ----------
    problem : Problem
        With one chain, and bounded noise that depends on nothing.
    learner : KernelLearner
        One that has seen no samples, with the paper's schedule: lam > 0, theta in (1/2, 1] and
        step = t0 = 1. It may have no budget or average. Any other raises a ValueError.
    t : int or array_like of int
        From 1 up. f_t has seen t - 1 samples.
    delta : float, default 0.05
        The chance that the bound may fail.

    Returns
    -------
    mixfast.bounds.Bound
        Its `proven` needs a proven envelope and the problem's `bound`. Its `assumptions` list all
        that was estimated.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.3, bound=1)
    >>> bound = mf.certify(problem, mf.KernelLearner(mf.kernels.RBF(0.3), lam=0.1), 10**9)
    >>> bound.proven, bool(bound.total < 0.05)
    (True, True)
    """
    return bound_for(Experiment(problem, learner, "certify"), t, delta)


def bound_for(experiment: Experiment, t: ArrayLike, delta: float) -> Bound:
    times = checked_times(t)
    _require_covered(experiment)
    options, engine = experiment.options, experiment.start.lasting_engine
    envelopes = _envelopes(experiment.regression.coordinates[0].chain)
    with Pool(options.n_threads) as pool:
        yardstick = experiment.yardstick(pool)
        assert yardstick.minimiser is not None
        experiment.checked_size(
            "certify", yardstick.target_norm, experiment.regression.noise.largest
        )
        distance = yardstick.errors(Descending(experiment.start), pool)[0, 0]
        distance += yardstick.minimiser.accuracy_k
        setting, assumptions = _constants(experiment, yardstick.minimiser, pool)
    resolved = _is_resolved(yardstick, assumptions)
    exact = engine.exact or options.tol <= COARSEST_TOL
    if not exact:
        assumptions.append(
            f"the engine's own deviation, up to about tol={options.tol:g}, is left out"
        )
    if engine.space.terms.largest_diagonal_is_estimated:
        exact = False
        assumptions.append("C_K was read off a grid; state it with kernels.Custom(c_k=)")

    found = [
        setting.proven(times, theta=options.theta, mixing=each, delta=delta, init_distance=distance)
        for each in envelopes
    ]
    best = min(
        found, key=lambda bound: np.ravel(bound.total)[np.argmax(times)] if times.size else 0
    )
    # The bounds are numbers fixed in advance, so the least of them holds too.
    least = {
        name: np.min([getattr(bound, name) for bound in found], axis=0)
        for name in ("samp_sq", "total", "mse")
    }
    return dataclasses.replace(
        best,
        proven=best.proven and experiment.regression.bound is not None and exact and resolved,
        assumptions=(*best.assumptions, *assumptions),
        **least,
    )


def _is_resolved(yardstick: Yardstick, assumptions: list[str]) -> bool:
    """Whether f_lambda is accurate enough for its estimated error to be believed."""
    solution = yardstick.minimiser
    assert solution is not None
    if solution.accuracy <= COARSEST_SOLUTION * yardstick.target_norm:
        return True
    doubt = (
        f"the quadrature does not resolve this target, marginal and kernel: f_lambda is accurate "
        f"only to about {solution.accuracy:.0e}, and the bound's constants rest on it"
    )
    assumptions.append(doubt)
    warnings.warn(doubt, RuntimeWarning, stacklevel=4)
    return False


def _require_covered(experiment: Experiment) -> None:
    options, space = experiment.options, experiment.start.space
    if not options.fixed_lam:
        raise ValueError(
            "certify needs lam > 0, and constant: without that regularisation there is no f_lambda"
        )
    if options.average:
        raise ValueError(
            f"certify does not cover average={options.average}, only the last iterate; simulate it"
        )
    if experiment.regression.noise.largest == math.inf:
        raise ValueError(
            "certify covers only bounded noise that is independent of the inputs and of its own "
            "past. expected_error and simulate take other noise"
        )
    if options.gamma is not None:
        raise ValueError(
            "the theorem covers only the paper's schedule, not an absolute step gamma. "
            "expected_error and simulate take any schedule"
        )
    if options.step != 1 or options.t0 != 1 or options.theta <= 0.5:
        raise ValueError(
            "the theorem covers only the paper's schedule, with step=1, t0=1 and theta in "
            f"(1/2, 1], not step={options.step:g}, t0={options.t0:g} and theta={options.theta:g}"
            ". expected_error and simulate take any schedule"
        )
    low, high = experiment.regression.coordinates[0].support
    if not space.terms.bounded and (low < space.low[0] or high > space.high[0]):
        raise ValueError(
            f"the theorem needs K(x, x) to be bounded wherever the chain can go, but "
            f"{options.kernel!r} grows beyond the learner's domain; use a bounded marginal"
        )


def _envelopes(chain: Any) -> list[mixing.Envelope]:
    """Only proven ones, if there are any."""
    found = [mixing.envelope(chain, "beta")]
    try:
        found.insert(0, mixing.envelope(chain, "phi"))
    except ValueError:
        return found
    return [each for each in found if each.proven] or found


def _constants(experiment: Experiment, solution: Minimiser, pool: Pool) -> _Constants:
    """The gradient at f_lambda is Y = e K(x, .) + lam f_lambda, with e = f_lambda(x) - y."""
    regression, space, lam = (
        experiment.regression,
        experiment.start.space,
        experiment.options.fixed_lam,
    )
    (coordinate,), noise = regression.coordinates, regression.noise.largest
    finite = coordinate.atoms is not None
    x, values, target = solution.grid.points, solution.values, solution.target_values
    assumptions = []
    if not finite:
        levels = np.clip(np.linspace(0, 1, PROBES + 1), 2.0**-53, 1 - 2.0**-53)
        probes = coordinate.quantile(levels)[:, None]
        inside = np.clip(probes, solution.space.low, solution.space.high)
        x, target = np.vstack([x, probes]), np.append(target, regression.target_at(probes))
        values = np.append(values, solution.engine_on_box().predict(inside, pool))
        assumptions.append(
            "f_lambda, its supremum and the noise constants come from quadrature, to about "
            f"{max(solution.accuracy, 1e-15):.0e}"
        )
    diagonal, pull = space.terms.diagonal(x), (lam * solution.norm) ** 2
    largest = regression.bound
    if largest is None:
        largest = float(np.abs(target).max()) * (1 if finite else ROUNDING_UP)
        where = "at the chain's states" if finite else f"off a grid of {len(x):,} points"
        assumptions.append(f"sup |target| = {largest:.6g} was read {where}; pass Problem(bound=)")
    # Between the nodes a given bound is all that is known of the target.
    trusted = finite or regression.bound is None
    centre, spread = (target, noise) if trusted else (0, largest + noise)
    errors = np.array([values - centre - spread, values - centre + spread])
    sigma = math.sqrt(max((errors * (errors * diagonal + 2 * lam * values)).max() + pull, 0))
    # Y is e K(x, .) less its mean.
    squares = (
        solution.values - solution.target_values
    ) ** 2 + regression.noise.constant**2 * regression.noise.variance
    mean_square = (solution.grid.weights * squares * diagonal[: len(squares)]).sum() - pull
    c_k = math.sqrt(space.c_k_squared)
    slack = (lam + space.c_k_squared) * solution.accuracy_k
    setting = RKHS(
        lam,
        c_k,
        largest + noise,
        sigma=sigma * ROUNDING_UP + slack,
        sigma_rms=math.sqrt(max(mean_square, 0)) * ROUNDING_UP + slack,
        solution_norm=solution.norm * ROUNDING_UP + solution.accuracy_k,
    )
    return _Constants(setting, assumptions)
