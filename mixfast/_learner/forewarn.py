"""What a long run will cost, judged before it starts: refusals, and warnings given once."""

import math
from typing import NamedTuple

import numpy as np

from mixfast._core.direct import Direct
from mixfast._core.engine import Engine
from mixfast._core.spectral import Spectral
from mixfast._core.tree import Tree
from mixfast._engines.basis import kernel_error
from mixfast._engines.driving import only_lacks_domain
from mixfast._engines.settings import Setup
from mixfast._lib.limits import require_memory, require_time

LONG_DIRECT_RUN = 50_000
# The spectral engine promises a deviation of PROMISED_TOLS * tol, for tol down to PROMISED_FROM.
PROMISED_TOLS = 100
PROMISED_FROM = 1e-12


class Notice(NamedTuple):
    """A warning that is due once the learner has seen `n_seen` samples."""

    n_seen: float = math.inf
    message: str = ""


def notice_for(setup: Setup, engine: Engine, method: str) -> Notice:
    if method == "auto" and only_lacks_domain(setup):
        return Notice(
            LONG_DIRECT_RUN,
            "this long run is on the direct engine, whose time grows with the square of the "
            "steps, only because the learner has no domain. Pass domain=(low, high) for the "
            "spectral engine, or method='direct' to silence this.",
        )
    if isinstance(engine, Spectral):
        return _drift_notice(setup)
    return Notice()


def _drift_notice(setup: Setup) -> Notice:
    """An error in K acts for as long as the iterate remembers: min(sum of steps, 1 / lam)."""
    promised = PROMISED_TOLS * max(setup.tol, PROMISED_FROM)
    exact = all(term.kind == "polynomial" for term in setup.terms)
    error = setup.c_k_squared * max(kernel_error(0 if exact else setup.tol), 1e-16)
    longest_memory = promised / error
    n = np.logspace(0, 18, 181)
    due = n[setup.sum_of_steps(n) > longest_memory]
    if setup.lam * longest_memory >= 1 or len(due) == 0:
        return Notice()
    return Notice(
        due[0],
        f"with lam={setup.lam:g} and this many steps, the spectral engine's error in the kernel "
        f"may add up to more than {promised:g} of max|y|. A smaller tol or a larger lam lessens "
        "it; the direct engine is free of it.",
    )


def require_feasible(
    setup: Setup,
    engine: Engine,
    n: int,
    *,
    n_runs: int = 1,
    at_once: int = 1,
    distinct: float = math.inf,
) -> None:
    """Refuse `n_runs` runs of n more steps, `at_once` at a time, if they cannot finish.

    The tree engine stores only the `distinct` inputs among them.
    """
    request = f"Learning {n:,} samples" + (f" {n_runs:,} times" if n_runs > 1 else "")
    if isinstance(engine, Tree):
        n_bytes = at_once * (engine.bytes_held() + min(n, distinct) * engine.bytes_per_sample())
        require_memory(n_bytes, request, "Use fewer samples, or set a budget")
    if not isinstance(engine, Direct):
        return
    way_out = "Set a budget"
    if setup.budget:
        way_out = "Lower the budget"
    elif only_lacks_domain(setup):
        way_out = "Pass domain=(low, high) for the spectral engine, set a budget"
    # A call that is nowhere near the limits should not pay for the estimate.
    terms = np.array([engine.n_terms + n], dtype=float)
    if n_runs * n * terms[0] > 1e6:
        terms = _terms_kept(setup, engine, n)
    cost = setup.pair_cost * (3 if setup.budget else 1)
    require_time(1e-9 * n_runs * n * terms.mean() * cost, request, way_out)
    require_memory(at_once * terms[-1] * 20 * (setup.dim + 1 + setup.average), request, way_out)


def _terms_kept(setup: Setup, engine: Direct, n: int) -> np.ndarray:
    """The stored terms at evenly spaced times over n more steps."""
    steps = np.linspace(0, n, 33)
    terms = engine.n_terms + steps
    if setup.budget:
        return np.minimum(terms, setup.budget)
    if setup.average or setup.lam == 0 or setup.tol == 0:
        return terms
    # A term is forgotten once lam times the sum of the later steps has passed `age`.
    age = math.log(10 / setup.tol) + math.log1p(setup.c_k_squared / setup.lam)
    now = engine.n_seen + steps
    rate = setup.lam * (setup.sum_of_steps(now + 1) - setup.sum_of_steps(now))
    return np.minimum(terms, 256 + age / np.maximum(rate, 1e-200))
