"""A problem and a learner, checked against each other."""

import dataclasses

import numpy as np

from mixfast._experiment.yardstick import Yardstick
from mixfast._learner import initial
from mixfast._learner.learner import KernelLearner, copy_of_model, options_of
from mixfast._learner.model import Model
from mixfast._learner.options import Options
from mixfast._lib.overrides import require_not_overridden
from mixfast._lib.threads import Pool
from mixfast._problem.problem import Problem, regression_of
from mixfast._problem.regression import Regression

# The share of the stationary law that may lie beyond each end of the learner's domain.
MASS_OUTSIDE = 1e-9
# Theory deals in squares of errors. For smaller outputs than this, those would underflow.
SMALLEST_SIZE = 1e-140


class Experiment:
    """What simulations, expected errors and bounds all start from.

    `start` is the learner's model at f_1, on a domain that holds the chains. It is never stepped.
    """

    def __init__(self, problem: Problem, learner: KernelLearner) -> None:
        if not isinstance(problem, Problem):
            raise TypeError(f"problem must be a Problem, not {problem!r}")
        if not isinstance(learner, KernelLearner):
            raise TypeError(f"learner must be a KernelLearner, not {learner!r}")
        require_not_overridden(problem, ["solve"], "Pass a plain Problem")
        steps = ["update", "learn_one", "predict"]
        require_not_overridden(learner, steps, "Pass a plain KernelLearner, or write your own loop")
        self.regression = regression_of(problem)
        self.start = _first_model(self.regression, options_of(learner), copy_of_model(learner))
        self.options = self.start.options
        self._yardstick: Yardstick | None = None

    def yardstick(self, pool: Pool) -> Yardstick:
        """It holds f_lambda, which is solved for at the first call only."""
        if self._yardstick is None:
            self._yardstick = Yardstick(self.regression, self.start, pool)
        return self._yardstick

    def checked_size(self, caller: str, target_norm: float) -> float:
        """The size of the outputs and of f_1, which must be 0 or have a usable square."""
        with Pool(1) as pool:
            size = max(target_norm, self.regression.noise, self.start.engine.norm(pool))
        if 0 < size < SMALLEST_SIZE:
            raise ValueError(
                f"{caller} works with squared errors, which underflow for a target and noise of "
                f"size {size:.0e}; rescale them to at least {SMALLEST_SIZE:g}"
            )
        return size

    def require_plain_iterate(self, caller: str) -> None:
        """The theory is about the exact iterate's distance from f_lambda, in one dimension."""
        options = self.options
        if options.lam == 0:
            raise ValueError(f"{caller} needs lam > 0: without regularisation there is no f_lambda")
        if options.budget:
            raise ValueError(
                f"{caller} does not cover a budget, which changes the iterate; simulate it"
            )
        if options.average:
            raise ValueError(
                f"{caller} does not cover average=True, only the last iterate; simulate it"
            )
        if self.regression.dim > 1:
            raise ValueError(f"{caller} covers one input dimension, not {self.regression.dim}")


def _first_model(regression: Regression, options: Options, own: Model | None) -> Model:
    if own and own.n_seen:
        raise ValueError(
            f"the learner has seen {own.n_seen:,} samples, but a template must be new. "
            "To start from its function, make a new learner with initial=learner"
        )
    dim, given = regression.dim, own.space.dim if own else options.dim
    if given not in (None, dim):
        raise ValueError(f"the learner's inputs have dimension {given}, but the problem's {dim}")
    if options.domain is not None:
        model = own or Model.new(options, dim)
        _require_chains_inside(regression, model)
        return model

    if options.lacks_domain and not np.isfinite([c.support for c in regression.coordinates]).all():
        raise ValueError(
            f"{options.kernel!r} is unbounded and so is the chain, so no step size is safe; "
            "use a bounded marginal, or give the learner a domain"
        )
    low, high = regression.box()
    if own is None:
        return Model.new(dataclasses.replace(options, domain=(tuple(low), tuple(high))), dim)
    centres, coefficients = own.engine.terms()
    hull = np.vstack([low, high, centres])
    options = dataclasses.replace(options, domain=(hull.min(axis=0), hull.max(axis=0)))
    return initial.from_terms(options, centres, coefficients)


def _require_chains_inside(regression: Regression, model: Model) -> None:
    sides = zip(regression.coordinates, model.space.low, model.space.high, strict=True)
    for coordinate, low, high in sides:
        first, last = coordinate.quantile(np.array([MASS_OUTSIDE, 1 - MASS_OUTSIDE]))
        if first < low or last > high:
            raise ValueError(
                f"the chain visits [{first:.4g}, {last:.4g}], beyond the learner's domain "
                f"[{low:g}, {high:g}]; widen the domain, or leave it out"
            )
