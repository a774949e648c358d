"""The list of engines, and the fixed rule that chooses among them."""

import dataclasses
from typing import Any

import numpy as np

from mixfast._learning.engines.adaptive import Adaptive
from mixfast._learning.engines.base import Engine
from mixfast._learning.engines.direct import HANDOVER_RATIO, Direct
from mixfast._learning.engines.features import FeatureWeights
from mixfast._learning.engines.indexes.multipole import FINEST_TOL
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.engines.spline import Spline
from mixfast._learning.engines.sum import SumOfParts
from mixfast._learning.engines.tiled import Tiled
from mixfast._learning.engines.tree import Tree
from mixfast._learning.space import Space


class Sum(SumOfParts):
    """The sum engine, whose parts run on the other engines of the list."""

    @staticmethod
    def _kinds() -> tuple[list[type[Engine]], list[type[Engine]]]:
        place = ENGINES.index(Sum)
        return ENGINES[:place], ENGINES[place + 1 :]


# Fastest first. Those after `Sum` take any kernel.
ENGINES: list[type[Engine]] = [FeatureWeights, Spectral, Tiled, Tree, Spline, Sum, Adaptive, Direct]


def engine_names() -> list[str]:
    return sorted(each.name for each in ENGINES)


def engine_named(name: str) -> type[Engine]:
    return next(each for each in ENGINES if each.name == name)


def choose_engine(space: Space, method: str = "auto", **options: Any) -> Engine:
    """The engine that is asked for, or for "auto" the first that can serve."""
    for kind in ENGINES if method == "auto" else [engine_named(method)]:
        engine = kind(space, **options)
        if not (obstacle := engine.obstacle()):
            return engine
    if kind is ENGINES[-1]:
        raise ValueError(obstacle)
    raise ValueError(f"the {method} engine cannot serve: {obstacle}. method='auto' always can")


def as_direct(engine: Engine) -> Direct:
    """An empty direct engine with the same space and options."""
    return Direct(engine.space, engine.tol, engine.budget, engine.average, engine.n_outputs)


def engine_to_hold(space: Space, n_terms: int, **options: Any) -> Engine:
    """The fastest engine for a fixed sum of so many terms, evaluated at about as many points."""
    engine = choose_engine(space, **options)
    return as_direct(engine) if HANDOVER_RATIO * n_terms < engine.terms_at_hand_over() else engine


def why_quadratic(engine: Engine) -> str:
    """Sentences on why "auto" takes quadratic time, and on what would make a long run faster."""
    space = engine.space
    if not isinstance(engine, Adaptive):
        return "It was saved with that engine. A new learner with initial=learner gets a faster one"
    if engine.tol < FINEST_TOL and space.dim <= 2:
        return f"No faster method reaches a tol below {FINEST_TOL:g}. Raise tol"
    if _suits_a_small_box(engine):
        return (
            f"In {space.dim} dimensions, inputs this far apart would need too many features. Use a "
            "longer length scale, a larger tol or a budget"
        )
    if space.dim <= 2:
        return (
            "The kernel is undefined somewhere between the inputs, or rough even between distant "
            "ones, as in single precision. Use a budget, or in the second case a larger tol"
        )
    return (
        f"In {space.dim} dimensions, only a kernel of low rank on the inputs is faster. Use a "
        "smoother kernel, a larger tol or a budget"
    )


def _suits_a_small_box(engine: Engine) -> bool:
    """Whether the spectral engine would serve this kernel on a tiny box."""
    space = engine.space
    low, high = np.zeros(space.dim), np.full(space.dim, 1e-3 * space.terms.shortest_length)
    boxed = dataclasses.replace(space, low=low, high=high, has_domain=True)
    return not Spectral(boxed, engine.tol, engine.budget).obstacle()
