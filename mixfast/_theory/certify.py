"""A proven bound for a problem and a learner, with every constant worked out."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mixfast import mixing
from mixfast._chains.finite_chain import FiniteChain
from mixfast._engines.settings import Settings, Setup
from mixfast._experiment.template import prepare_template, require_plain_iterate
from mixfast._experiment.yardstick import Yardstick
from mixfast._learner.learner import KernelLearner
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._lib.times import checked_times
from mixfast._problem.problem import Problem
from mixfast._problem.quadrature import Chain
from mixfast._problem.solution import Solution
from mixfast.bounds import RKHS, Bound

# Suprema are read at the quadrature's nodes and at this many quantiles, and then rounded up.
PROBES, ROUNDING_UP = 2**14, 1 + 1e-3
# A coarser tol lets the engine stray from the iterate that the theorem is about.
COARSEST_TOL = 1e-9


class _Constants(NamedTuple):
    setting: RKHS
    assumptions: list[str]


def certify(
    problem: Problem, learner: KernelLearner, t: ArrayLike, *, delta: float = 0.05
) -> Bound:
    """A bound on `simulate`'s error_k that holds with probability 1 - delta at each t.

    It uses the problem's own noise constants, and the better of a beta and a phi envelope.
    `.proven` needs a proven envelope and the problem's `bound`, and `.assumptions` lists all that
    was estimated. A set-up that the theorem does not cover raises a ValueError.

    Args:
        problem: With one chain.
        learner: A template with lam > 0, theta in (1/2, 1], step = t0 = 1, no budget, no average.
        t: Whole numbers from 1 up.
        delta: The chance that the bound may fail.
    """
    times = checked_times(t)
    settings, template = prepare_template(problem, learner)
    require_plain_iterate(problem, settings, "certify")
    chain = problem._chains[0]
    _require_covered(settings, template.setup, chain)
    envelopes = _envelopes(chain)
    with Pool(settings.n_threads) as pool:
        yardstick = Yardstick(problem, settings.kernel, template, pool)
        assert yardstick.solution is not None
        distance = yardstick.errors(template.engine, pool)[0] + yardstick.solution._accuracy_k
    setting, assumptions = _constants(problem, template.setup, yardstick.solution)
    exact = template.choice.method == "tree" or settings.tol <= COARSEST_TOL
    if not exact:
        assumptions.append(
            f"the engine's own deviation, up to about tol={settings.tol:g}, is left out"
        )
    if any(term.kind == "custom" and term.c_k is None for term in template.setup.terms):
        exact = False
        assumptions.append("C_K was read off a grid; state it with kernels.Custom(c_k=)")

    found = [
        setting.proven(
            times, theta=settings.theta, mixing=each, delta=delta, init_distance=distance
        )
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
        proven=best.proven and problem.bound is not None and exact,
        assumptions=(*best.assumptions, *assumptions),
        **least,
    )


def _require_covered(settings: Settings, setup: Setup, chain: Chain) -> None:
    if settings.step != 1 or settings.t0 != 1 or settings.theta <= 0.5:
        raise ValueError(
            "the theorem covers only the paper's schedule, with step=1, t0=1 and theta in "
            f"(1/2, 1], not step={settings.step:g}, t0={settings.t0:g} and theta={settings.theta:g}"
            ". forecast and simulate take any schedule"
        )
    low, high = chain._support()
    if not all(t.bounded for t in setup.terms) and (low < setup.low[0] or high > setup.high[0]):
        raise ValueError(
            f"the theorem needs K(x, x) to be bounded wherever the chain can go, but "
            f"{settings.kernel!r} grows beyond the learner's domain; use a bounded marginal"
        )


def _envelopes(chain: Chain) -> list[mixing.Envelope]:
    """Only proven ones, if there are any."""
    found = [mixing.envelope(chain, "beta")]
    try:
        found.insert(0, mixing.envelope(chain, "phi"))
    except ValueError:
        return found
    return [each for each in found if each.proven] or found


def _constants(problem: Problem, setup: Setup, solution: Solution) -> _Constants:
    """The gradient at f_lambda is Y = e K(x, .) + lam f_lambda, with e = f_lambda(x) - y."""
    chain, nystrom, lam, noise = problem._chains[0], solution._nystrom, setup.lam, problem.noise
    finite, x = isinstance(chain, FiniteChain), nystrom.grid.points
    assumptions = []
    if not finite:
        levels = np.clip(np.linspace(0, 1, PROBES + 1), 2.0**-53, 1 - 2.0**-53)
        x = np.vstack([x, chain._quantile(levels)[:, None]])
        assumptions.append(
            "f_lambda, its supremum and the noise constants come from quadrature, to about "
            f"{max(solution.accuracy, 1e-15):.0e}"
        )
    values, target = solution.predict(x), problem._target_at(x)
    diagonal, pull = _diagonal(setup, x), (lam * solution.norm()) ** 2
    largest = problem.bound
    if largest is None:
        largest = float(np.abs(target).max()) * (1 if finite else ROUNDING_UP)
        where = "at the chain's states" if finite else f"off a grid of {len(x):,} points"
        assumptions.append(f"sup |target| = {largest:.6g} was read {where}; pass Problem(bound=)")
    # Between the nodes a given bound is all that is known of the target.
    trusted = finite or problem.bound is None
    centre, spread = (target, noise) if trusted else (0, largest + noise)
    errors = np.array([values - centre - spread, values - centre + spread])
    sigma = math.sqrt(max((errors * (errors * diagonal + 2 * lam * values)).max() + pull, 0))
    # Y is e K(x, .) less its mean.
    squares = (nystrom.values - nystrom.target_values) ** 2 + noise**2 / 3
    mean_square = (nystrom.grid.weights * squares * diagonal[: len(squares)]).sum() - pull
    c_k = math.sqrt(setup.c_k_squared)
    slack = (lam + setup.c_k_squared) * solution._accuracy_k
    setting = RKHS(
        lam,
        c_k,
        largest + noise,
        sigma=sigma * ROUNDING_UP + slack,
        sigma_rms=math.sqrt(max(mean_square, 0)) * ROUNDING_UP + slack,
        solution_norm=solution.norm() * ROUNDING_UP + solution._accuracy_k,
    )
    return _Constants(setting, assumptions)


def _diagonal(setup: Setup, x: Floats) -> Floats:
    return np.sum([term.diagonal(x) for term in setup.terms], axis=0)
