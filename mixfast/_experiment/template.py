"""A learner as a template for a problem: checked against it, and given its domain."""

import dataclasses

import numpy as np

from mixfast._core.engine import TermEngine
from mixfast._engines.settings import Settings
from mixfast._learner import initial as _initial
from mixfast._learner.learner import KernelLearner
from mixfast._learner.model import Model
from mixfast._problem.problem import Problem
from mixfast._problem.quadrature import box_of

# The share of the stationary law that may lie beyond each end of the learner's domain.
MASS_OUTSIDE = 1e-9


def prepare_template(problem: Problem, learner: KernelLearner) -> tuple[Settings, Model]:
    """The learner's settings with a domain that holds the chains, and a model at f_1."""
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, not {problem!r}")
    if not isinstance(learner, KernelLearner):
        raise TypeError(f"learner must be a KernelLearner, not {learner!r}")
    with learner._lock:
        settings, start = learner._settings, learner._model and learner._model.copy()
    if start and start.engine.n_seen:
        raise ValueError(
            f"the learner has seen {start.engine.n_seen:,} samples, but a template must be new. "
            "To start from its function, make a new learner with initial=learner"
        )
    dim = len(problem._chains)
    given = start.setup.dim if start else settings.dim
    if given not in (None, dim):
        raise ValueError(f"the learner's inputs have dimension {given}, but the problem's {dim}")

    if settings.domain is not None:
        model = start or Model.new(settings, dim)
        _require_chains_inside(problem, model)
        return settings, model
    if settings.lacks_domain and not np.isfinite([c._support() for c in problem._chains]).all():
        raise ValueError(
            f"{settings.kernel!r} is unbounded and so is the chain, so no step size is safe; "
            "use a bounded marginal, or give the learner a domain"
        )
    low, high = box_of(problem._chains)
    if start is None:
        settings = dataclasses.replace(settings, domain=(tuple(low), tuple(high)))
        return settings, Model.new(settings, dim)
    assert isinstance(start.engine, TermEngine)
    centres, coefficients = start.engine.terms()
    hull = np.vstack([low, high, centres])
    settings = dataclasses.replace(settings, domain=(hull.min(axis=0), hull.max(axis=0)))
    return settings, _initial.from_terms(settings, centres, coefficients)


def _require_chains_inside(problem: Problem, model: Model) -> None:
    for chain, low, high in zip(problem._chains, model.setup.low, model.setup.high, strict=True):
        first, last = chain._quantile(np.array([MASS_OUTSIDE, 1 - MASS_OUTSIDE]))
        if first < low or last > high:
            raise ValueError(
                f"the chain visits [{first:.4g}, {last:.4g}], beyond the learner's domain "
                f"[{low:g}, {high:g}]; widen the domain, or leave it out"
            )


def require_plain_iterate(problem: Problem, settings: Settings, caller: str) -> None:
    """The theory is about the exact iterate's distance from f_lambda."""
    if settings.lam == 0:
        raise ValueError(f"{caller} needs lam > 0: without regularisation there is no f_lambda")
    if settings.budget:
        raise ValueError(
            f"{caller} does not cover a budget, which changes the iterate; simulate it"
        )
    if settings.average:
        raise ValueError(
            f"{caller} does not cover average=True, only the last iterate; simulate it"
        )
    if len(problem._chains) > 1:
        raise ValueError(f"{caller} covers one input dimension, not {len(problem._chains)}")
