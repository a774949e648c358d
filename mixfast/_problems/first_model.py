"""The model from which a learner's runs on a problem start, which holds f_1.

A `DescentLearner` without a domain gets one here, from the range of the problem's inputs, wherever
that allows a faster engine or a safe step size. One with a domain is checked against that range.
"""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from mixfast._learning.descent import DescentModel
from mixfast._learning.descent_learner import DescentLearner, copy_of_model, has_model
from mixfast._learning.engines.base import Workload
from mixfast._learning.kernels.base import terms_of
from mixfast._learning.model import LearnerModel, StoredLearner, model_class_of, public_class_of
from mixfast._learning.options import DescentOptions
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, require_not_overridden
from mixfast._lib.text import briefly
from mixfast._problems.resolved import ResolvedProblem
from mixfast._storage.stored_model import options_of

# The share of the stationary law that may lie beyond each end of the learner's domain.
MASS_OUTSIDE = 1e-9
# By dimension, the length scales that are added around a process. A wider box costs only memory.
SPARE_LENGTHS = {1: 1000, 2: 30}


class FirstModels:
    """The models at f_1 for one problem. Learners that differ only in their steps share an engine.

    So the models are not to learn: their copies are.
    """

    def __init__(self, resolved: ResolvedProblem, observe: Floats | None) -> None:
        self._resolved, self._observe = resolved, observe
        self._by_engine: dict[Hashable, DescentModel] = {}

    def for_learner(self, learner: Any, work: Workload) -> LearnerModel:
        """The model for any kind of learner, which is left untouched."""
        resolved = self._resolved
        if not isinstance(learner, StoredLearner):
            kinds = "a KernelLearner, a KernelRLS or a KernelTD"
            raise TypeError(f"learner must be {kinds}, not {briefly(learner)}")
        options = options_of(learner)
        _require_suited(resolved, getattr(options, "discount", None))
        if not isinstance(learner, DescentLearner):
            _require_new_and_plain(learner)
            resolved.checked_terms(options.kernel)
            return model_class_of(learner).new(options, resolved.dim, resolved.target_at.shape)
        if has_model(learner):
            return first_descent_model(resolved, learner, work, self._observe)
        if (model := self._by_engine.get(key := options.engine_key)) is None:
            model = first_descent_model(resolved, learner, work, self._observe)
            self._by_engine[key] = model
        _require_new_and_plain(learner)
        return model.with_steps_of(options)


def first_descent_model(
    resolved: ResolvedProblem,
    learner: DescentLearner,
    work: Workload | None = None,
    observe: Floats | None = None,
) -> DescentModel:
    """The model at f_1 for gradient descent, on a domain that holds the problem's inputs.

    A domain that is chosen here holds the points to `observe` too, unless it sets the step sizes.
    """
    advice = ". To start from its function, make a new learner with initial=learner"
    _require_new_and_plain(learner, advice)
    options, own = options_of(learner), copy_of_model(learner)
    dim, given = resolved.dim, own.dim if own else options.dim
    if given not in (None, dim):
        raise ValueError(f"the learner's inputs have dimension {given}, but the problem's {dim}")
    shape = resolved.target_at.shape
    if own and (k := own.engine.n_outputs) != math.prod(shape):
        raise ValueError(f"the learner's outputs number {k}, but the target's {math.prod(shape)}")
    if work and resolved.process and _no_domain_would_help(options, dim):
        # Refuse hopeless work before the held-out stretch is drawn, which can be slow.
        DescentModel.new(options, dim, shape).require_feasible(work._replace(typical_inputs=None))
    if options.domain is not None:
        model = own or DescentModel.new(options, dim, shape)
        _require_inputs_inside(resolved, model.space)
        return model

    if (box := _domain_for(resolved, options)) is None:
        return own or DescentModel.new(options, dim, shape)
    if observe is not None and (options.gamma or terms_of(options.kernel).bounded):
        corners = np.vstack([*box, observe])
        box = corners.min(0), corners.max(0)
    if own is None:
        return DescentModel.new(_on_box(options, *box), dim, shape)
    if own.method == "features":
        return DescentModel.from_function_of(_on_box(options, *box), own)
    centres, coefficients = own.engine.terms()
    corners = np.vstack([*box, centres])
    options = _on_box(options, corners.min(0), corners.max(0))
    return DescentModel.from_terms(options, centres, coefficients)


def space_of(resolved: ResolvedProblem, model: LearnerModel) -> Space:
    """Where the model may be evaluated: on its own domain, or else on the inputs' range."""
    return model.space or resolved.space(model.options.kernel)


def _require_suited(resolved: ResolvedProblem, discount: float | None) -> None:
    """Refuse a learner that cannot take the problem's y. Only a `KernelTD` has a discount."""
    if resolved.reward and discount is None:
        raise ValueError(
            f"policy evaluation needs a KernelTD with discount={resolved.discount}. To regress on "
            "the true values instead, use Problem(problem.chain, problem.target)"
        )
    if resolved.reward and discount != resolved.discount:
        raise ValueError(
            f"the learner's discount is {discount}, but the problem's is {resolved.discount}, so "
            "errors would be measured from another value function; give both the same"
        )
    if discount is not None and not (resolved.reward or resolved.paired):
        raise ValueError(
            "a KernelTD needs next states, from Problem.policy_evaluation or Problem.from_pairs"
        )
    n, n_outputs = math.prod(resolved.y_shape), math.prod(resolved.target_at.shape)
    if n != (needed := n_outputs + (0 if discount is None else resolved.dim)):
        meaning = "one for each output of the target" if discount is None else "the reward and x'"
        raise ValueError(
            f"the pairs' y has {n} column{'s' * (n > 1)}, but the learner needs {needed}: {meaning}"
        )


def _require_new_and_plain(learner: StoredLearner, advice: str = "") -> None:
    """Refuse a learner that has seen samples, or whose class changes how it learns."""
    plain = f"Pass a plain {public_class_of(learner).__name__}, or write your own loop"
    require_not_overridden(learner, ["update", "learn_one", "predict"], plain)
    if learner.n_seen:
        raise ValueError(
            f"the learner has seen {learner.n_seen:,} samples, but a template must be new{advice}"
        )


def _no_domain_would_help(options: DescentOptions, dim: int) -> bool:
    """Whether the learner's engine may take quadratic time, whatever domain is chosen for it."""
    if options.method != "direct" and not terms_of(options.kernel).vectorised:
        return False  # Nothing says on what scale a user's kernel varies, until it meets inputs.
    if options.lacks_domain or options.method == "spectral" or not options.engine(dim).quadratic:
        return False
    return options.domain is not None or options.best_case_engine(dim).quadratic


def _on_box(options: DescentOptions, low: Floats, high: Floats) -> DescentOptions:
    return dataclasses.replace(options, domain=(tuple(low), tuple(high)))


def _domain_for(resolved: ResolvedProblem, options: DescentOptions) -> tuple[Floats, Floats] | None:
    """A box for a learner that has no domain, or None if it does as well without one."""
    supports = [each.support for each in resolved.marginals]
    is_bounded = bool(supports) and np.isfinite(supports).all()
    if options.lacks_domain and options.gamma is None and not is_bounded:
        inputs = "the process may be" if resolved.process else "so is the chain"
        raise ValueError(
            f"{options.kernel!r} is unbounded and {inputs}, so no step size is safe; use a "
            "bounded marginal, or give the learner a domain or an absolute step gamma"
        )
    if not resolved.process:
        is_linear = not (options.lacks_domain or terms_of(options.kernel).bounded)
        if is_linear and _has_own_engine(options, resolved.dim):
            return None
        return resolved.box()
    # A process can leave any box, so it gets one only if the learner needs it or gains speed.
    low, high = resolved.stretch.likely_range()
    margin = SPARE_LENGTHS.get(resolved.dim, 0) * terms_of(options.kernel).shortest_length
    box = low - margin, high + margin
    if options.lacks_domain or options.method == "spectral":
        return box
    if _has_own_engine(options, resolved.dim):
        return None
    return box if _has_own_engine(_on_box(options, *box), resolved.dim) else None


def _has_own_engine(options: DescentOptions, dim: int) -> bool:
    """Whether one of the engines for special kernels serves the whole kernel."""
    engine = options.engine(dim)
    return not engine.quadratic and len(engine.parts) == 1


def _require_inputs_inside(resolved: ResolvedProblem, space: Space) -> None:
    levels = np.array([MASS_OUTSIDE, 1 - MASS_OUTSIDE])
    visited = [each.quantile(levels) for each in resolved.marginals]
    if resolved.process:
        visited = list(np.column_stack([resolved.stretch.low, resolved.stretch.high]))
    for (first, last), low, high in zip(visited, space.low, space.high, strict=True):
        if first < low or last > high:
            raise ValueError(
                f"the chain visits [{first:.4g}, {last:.4g}], beyond the learner's domain "
                f"[{low:g}, {high:g}]; widen the domain, or leave it out"
            )
