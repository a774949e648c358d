"""The list of engines, and the fixed rule that chooses among them."""

import dataclasses
from typing import Any

import numpy as np

from mixfast._learning.engines.base import Engine
from mixfast._learning.engines.direct import HANDOVER_RATIO, Direct
from mixfast._learning.engines.spectral import Spectral
from mixfast._learning.engines.spline import Spline
from mixfast._learning.engines.tiled import Tiled
from mixfast._learning.engines.tree import Tree
from mixfast._learning.features.feature_maps import MOST_FACTORS
from mixfast._learning.space import Space

# Fastest first.
ENGINES: list[type[Engine]] = [Spectral, Tiled, Tree, Spline, Direct]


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
    return Direct(engine.space, engine.tol, engine.budget, engine.average)


def engine_to_hold(space: Space, n_terms: int, **options: Any) -> Engine:
    """The fastest engine for a fixed sum of so many terms, evaluated at about as many points."""
    engine = choose_engine(space, **options)
    return as_direct(engine) if HANDOVER_RATIO * n_terms < engine.terms_at_hand_over() else engine


def why_quadratic(engine: Engine) -> str:
    """Sentences on why "auto" chose a quadratic engine, and what would make a long run faster."""
    if not choose_engine(engine.space, tol=engine.tol).quadratic:
        return "It was saved with that engine. A new learner with initial=learner gets a faster one"
    if only_lacks_domain(engine):
        return f"The learner has no domain. {advice_on_domain(engine)}"
    faster = [kind(engine.space, engine.tol) for kind in ENGINES if not kind.quadratic]
    reasons = [f"The {each.name} engine cannot serve: {each.obstacle()}." for each in faster]
    if not engine.space.terms.vectorised:
        way_out = "Use a kernel from mixfast.kernels that one of them takes"
    elif _suits_a_small_box(engine):
        way_out = (
            "Use a longer length scale, a larger tol, a narrower domain or inputs, or a budget"
        )
    else:
        way_out = "Set a budget"
    return " ".join([*reasons, way_out])


def advice_on_domain(engine: Engine) -> str:
    """A sentence that suggests a domain, for a learner that only lacks one."""
    is_many = engine.space.dim > MOST_FACTORS and engine.space.terms.bounded
    return "Pass domain=(low, high) for the spectral engine" + is_many * (
        f", which in {engine.space.dim} dimensions serves only a domain that is small beside the "
        "length scale"
    )


def only_lacks_domain(engine: Engine) -> bool:
    """Whether a small enough domain would allow the spectral engine."""
    return not engine.space.has_domain and _suits_a_small_box(engine)


def _suits_a_small_box(engine: Engine) -> bool:
    """Whether the spectral engine would serve this kernel on a tiny box."""
    space = engine.space
    low, high = np.zeros(space.dim), np.full(space.dim, 1e-3 * space.terms.shortest_length)
    boxed = dataclasses.replace(space, low=low, high=high, has_domain=True)
    return not Spectral(boxed, engine.tol, engine.budget).obstacle()
