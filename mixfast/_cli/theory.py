"""Theoretical curves for a simulation: its expected error and both bounds, where they apply."""

from typing import Any, NamedTuple

import numpy as np

from mixfast import KernelLearner, Problem
from mixfast._experiment.experiment import Experiment
from mixfast._lib.checks import Floats
from mixfast._theory.certify import bound_for
from mixfast._theory.expected_error import expected_with_doubts
from mixfast.bounds import Bound

DELTA = 0.1


class Theory(NamedTuple):
    """Curves for error_k. The forecast is a root mean square, and NaN where it is unreliable."""

    forecast: Floats | None
    proven: Bound | None
    published: Bound | None
    notes: list[str]


def as_published(bound: Bound, theta: float) -> Bound:
    """The paper's formula with the constants of a proven bound."""
    return bound.setting.published(
        bound.t,
        theta=theta,
        mixing=bound.mixing,
        delta=bound.delta,
        init_distance=bound.init_distance,
    )


def theory_for(problem: Problem, learner: KernelLearner, t: Any) -> Theory:
    try:
        experiment = Experiment(problem, learner)
        expected, doubts = expected_with_doubts(experiment, t)
    except ValueError as reason:
        return Theory(None, None, None, [f"No forecast or bounds: {reason}."])
    curve = np.where(expected.reliable, np.sqrt(expected.mse_k), np.nan)
    notes = [f"The forecast has gaps: {doubt}." for doubt in doubts]
    try:
        proven = bound_for(experiment, t, DELTA)
    except ValueError as reason:
        return Theory(curve, None, None, [*notes, f"No bounds: {reason}."])
    return Theory(curve, proven, as_published(proven, learner.theta), notes)


def fitted_rate(t: Any, runs: Floats) -> float | None:
    """The slope of log root mean square against log t, over the last two decades."""
    size = np.sqrt(np.square(runs).mean(axis=0))
    late = (t >= t.max() / 100) & (size > 0)
    if t.max() < 100 or late.sum() < 3:
        return None
    return float(np.polyfit(np.log(t[late]), np.log(size[late]), 1)[0])
