"""Choosing an engine by a fixed rule, building it, and driving it in interruptible pieces."""

import dataclasses
from typing import NamedTuple

import numpy as np

from mixfast._core.budget import Budgeted
from mixfast._core.custom import Custom
from mixfast._core.direct import Direct
from mixfast._core.engine import Engine, TermEngine
from mixfast._core.spectral import Spectral
from mixfast._core.tree import MOST_KERNEL_TERMS, Tree
from mixfast._engines.basis import Basis, derive_basis
from mixfast._engines.settings import Setup
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

# Nanoseconds of prediction in one task: long enough to repay a thread, short enough for Ctrl-C.
_SHORTEST_TASK = 1e6
_LONGEST_TASK = 3e7


class Choice(NamedTuple):
    method: str
    basis: Basis | None = None


def choose(setup: Setup, method: str = "auto") -> Choice:
    """The first of spectral, tree and direct that can serve, or else the one that is asked for."""
    if setup.is_custom and setup.budget:
        raise ValueError("a budget needs a kernel from mixfast.kernels, not a function")
    obstacle = "a budget applies only to the direct engine" if setup.budget else ""
    if method in ("auto", "spectral") and not setup.budget:
        basis = derive_basis(setup)
        if isinstance(basis, Basis):
            return Choice("spectral", basis)
        obstacle = basis
    if method in ("auto", "tree") and not setup.budget:
        obstacle = obstacle_to_tree(setup)
        if not obstacle:
            return Choice("tree")
    if method in ("auto", "direct"):
        return Choice("direct")
    raise ValueError(f"the {method} engine cannot serve: {obstacle}. method='auto' always can")


def obstacle_to_tree(setup: Setup) -> str:
    if setup.is_custom or any(term.smooth for term in setup.terms):
        return "it takes only Matern and Sobolev kernels"
    if setup.dim > 1:
        return f"it takes one input dimension, not {setup.dim}"
    if len(setup.terms) > MOST_KERNEL_TERMS:
        return f"it takes a sum of at most {MOST_KERNEL_TERMS} kernels"
    return ""


def only_lacks_domain(setup: Setup) -> bool:
    """Whether a small enough domain would put a set-up on the spectral engine."""
    if setup.has_domain:
        return False
    boxed = dataclasses.replace(
        setup, low=np.zeros(setup.dim), high=np.full(setup.dim, 1e-100), has_domain=True
    )
    return choose(boxed).method == "spectral"


def build(setup: Setup, choice: Choice) -> Engine:
    if choice.basis is not None:
        return Spectral(setup, choice.basis)
    if choice.method == "tree":
        return Tree(setup)
    if setup.is_custom:
        return Custom(setup)
    return Budgeted(setup) if setup.budget else Direct(setup)


def learn(engine: Engine, x: Floats, y: Floats, pool: Pool) -> Floats:
    predictions = np.empty(len(y))
    done = 0
    while done < len(y):
        pool.check_running()
        done += engine.learn(x[done:], y[done:], predictions[done:], pool)
    return predictions


def learn_some(engine: Engine, x: Floats, y: Floats, pool: Pool) -> int:
    """Learn for some hundredths of a second, and return the number of samples."""
    return engine.learn(x, y, np.empty(len(y)), pool)


def predict(engine: Engine, x: Floats, pool: Pool) -> Floats:
    values = np.empty(len(x))
    cost = engine.step_cost()
    size = max(1, int(np.clip(len(x) * cost / 16, _SHORTEST_TASK, _LONGEST_TASK) / cost))

    def predict_from(start: int) -> None:
        pool.check_running()
        engine.predict(x[start : start + size], values[start : start + size])

    pool.each(predict_from, range(0, len(x), size))
    return values


def add_terms(engine: Engine, centres: Floats, coefficients: Floats) -> None:
    engine.expect(len(centres))
    done = 0
    while done < len(centres):
        stop = done + int(np.clip(_LONGEST_TASK / engine.step_cost(), 1, 4096))
        engine.add_terms(centres[done:stop], coefficients[done:stop])
        done = stop


def norm_of_terms(engine: TermEngine, pool: Pool) -> float:
    """The norm from the reproducing property: |f|^2 is the sum of coefficient * f(centre)."""
    centres, coefficients = engine.terms()
    return float(np.sqrt(max((coefficients * predict(engine, centres, pool)).sum(), 0)))


def norm(engine: Engine, pool: Pool) -> float:
    if isinstance(engine, Budgeted) and engine.is_full():
        # Projections put the running inner products out of date.
        return norm_of_terms(engine, pool)
    return engine.norm()
