"""Starting a model from a given f_1."""

import dataclasses
from typing import Any

import numpy as np

from mixfast._core.engine import TermEngine
from mixfast._core.spectral import Spectral
from mixfast._engines import driving as _engines
from mixfast._engines.settings import Settings, Setup
from mixfast._learner.model import Model
from mixfast._lib.checks import Floats, floats, points, require_moderate
from mixfast._lib.limits import require_time
from mixfast._lib.threads import Pool

# Rewriting weights as terms is a dense least-squares problem of about this size squared.
MOST_FEATURES_TO_REWRITE = 2500


def check_terms(initial: Any, dim: int | None) -> tuple[Floats, Floats]:
    if not isinstance(initial, tuple | list) or len(initial) != 2:
        raise TypeError("initial must be a KernelLearner or a pair (centres, coefficients)")
    centres = points("initial's centres", initial[0], dim)
    coefficients = floats("initial's coefficients", initial[1])
    if coefficients.shape != (len(centres),):
        raise ValueError(
            f"initial has {len(centres)} centres, so its coefficients must have shape "
            f"({len(centres)},), not {coefficients.shape}"
        )
    require_moderate("initial's coefficients", coefficients)
    return centres, coefficients


def from_terms(settings: Settings, centres: Floats, coefficients: Floats) -> Model:
    model = Model.new(settings, centres.shape[1])
    model.check_points("initial's centres", centres)
    if model.choice.method == "direct":
        pairs = len(centres) * min(len(centres), settings.budget or len(centres))
        require_time(1e-9 * pairs * model.setup.pair_cost, "The norm of initial", "Set a budget")
    _engines.add_terms(model.engine, centres, coefficients)
    if isinstance(model.engine, TermEngine):
        with Pool(settings.n_threads) as pool:
            model.engine.set_initial_norm(_engines.norm_of_terms(model.engine, pool))
    return model


def from_model(settings: Settings, source: Model) -> Model:
    """A new model that starts from the function that `source` predicts with."""
    if settings.dim not in (None, source.setup.dim):
        raise ValueError(
            f"initial has inputs of dimension {source.setup.dim}, "
            f"but this learner's have dimension {settings.dim}"
        )
    if isinstance(source.engine, TermEngine):
        return from_terms(settings, *source.engine.terms())
    assert isinstance(source.engine, Spectral)
    model = Model.new(settings, source.setup.dim)
    if isinstance(model.engine, Spectral) and model.choice == source.choice:
        model.engine.set_initial_coordinates(source.engine.coordinates())
        return model
    return from_terms(settings, *_rewritten_as_terms(source.engine, source.setup))


def _rewritten_as_terms(engine: Spectral, setup: Setup) -> tuple[Floats, Floats]:
    refusal = ValueError(
        "initial is a spectral learner whose function cannot be rewritten as a sum of kernels to "
        "within its tol. Give the new learner the same domain and tol, and the spectral engine"
    )
    weights = engine.coordinates()
    if not weights.any():
        return np.empty((0, setup.dim)), np.empty(0)
    if len(weights) > MOST_FEATURES_TO_REWRITE:
        raise refusal
    # Chebyshev's density, from a fixed seed: it keeps the problem well posed in any dimension.
    angles = np.random.default_rng(0).uniform(0, np.pi, (3 * len(weights) + 64, setup.dim))
    if setup.dim == 1:
        angles = np.linspace(0, np.pi, len(angles))[:, None]
    spread = setup.low + (setup.high - setup.low) * (1 - np.cos(angles)) / 2
    centres = np.clip(spread, setup.low, setup.high)
    features = engine.features(centres)
    coefficients = np.linalg.lstsq(features.T, weights, rcond=1e-14)[0].astype(np.float64)
    # The terms use the true kernel, so judge them by it.
    exact = dataclasses.replace(setup, average=False, budget=None)
    rewritten = _engines.build(exact, _engines.Choice("direct"))
    _engines.add_terms(rewritten, centres, coefficients)
    with Pool(1) as pool:
        wanted, got = (_engines.predict(each, centres, pool) for each in (engine, rewritten))
    if np.abs(got - wanted).max() > max(100 * setup.tol, 1e-10) * np.abs(wanted).max():
        raise refusal
    return centres, coefficients
