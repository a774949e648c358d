"""`steps_needed`: the t at which the bound, and the expected error, fall to a given size."""

import dataclasses
import math
import warnings

import numpy as np

from mixfast._learning.learner import KernelLearner
from mixfast._lib.checks import Floats, checked_delta, real
from mixfast._lib.times import LARGEST_T, first_t_within
from mixfast._lib.warnings import AccuracyWarning
from mixfast._pickle import PickledByPublicName
from mixfast._problems.experiment import Experiment
from mixfast._problems.problem import Problem
from mixfast._theory.certify import Certifier
from mixfast._theory.expectation.expected_error import LARGEST_EXPECTED_T, expected_with_caveats
from mixfast._theory.sharp.bound import MOST_STEPS

MEASURES = ("error_k", "error_rho", "error_total")
# The times at which the expected error is worked out. It is interpolated between them.
TIMES_PER_DECADE = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class StepsNeeded(PickledByPublicName):
    """The times from which an error is guaranteed and expected, as `steps_needed` returns them.

    A time is `math.inf` if the error is never reached.

    Attributes
    ----------
    proven : int or float
        The t from which `certify`'s bound stays within the error.
    expected : int or float
        The t from which the root of `expected_error`'s mean square does. Nearly half of all runs
        may be above it then. It is looked for up to 1e18.
    assumptions : tuple of str
        The bound's assumptions. Only if there are none is `proven` a theorem.

    Examples
    --------
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.FiniteChain([[0.5, 0.5], [0.5, 0.5]]), abs, noise=0.3, bound=1)
    >>> found = mf.steps_needed(problem, mf.KernelLearner(mf.kernels.RBF(1), lam=0.1), 0.5)
    >>> found.expected <= found.proven < 100
    True
    """

    proven: int | float
    expected: int | float
    assumptions: tuple[str, ...]


def steps_needed(
    problem: Problem,
    learner: KernelLearner,
    error: float,
    delta: float = 0.05,
    *,
    measure: str = "error_k",
) -> StepsNeeded:
    """Find the t that guarantees an error, and the t at which that error is expected.

    Parameters
    ----------
    problem : Problem
        A problem that `certify` covers.
    learner : KernelLearner
        A learner that `certify` covers.
    error : float
        The largest acceptable error, above 0.
    delta : float, default 0.05
        The chance that the error may still be larger at the proven t, or at any one later t.
    measure : {"error_k", "error_rho", "error_total"}, default "error_k"
        Which of `simulate`'s errors is meant.

    Returns
    -------
    StepsNeeded
        The two times, and the bound's assumptions.

    Raises
    ------
    ValueError
        If there is no bound, or if `expected_error` cannot resolve the expected t.

    Warns
    -----
    AccuracyWarning
        If the expected error is imprecise near the expected t.

    Examples
    --------
    >>> import mixfast as mf
    >>> chain = mf.FiniteChain([[0.9, 0.1], [0.2, 0.8]])
    >>> problem = mf.Problem(chain, abs, noise=0.3, bound=1)
    >>> found = mf.steps_needed(problem, mf.KernelLearner(mf.kernels.RBF(1), lam=0.1), 0.01)
    >>> print(f"{found.proven:.0e} {found.expected:.0e}")
    1e+06 2e+04
    """
    error, delta = real("error", error, 0, open_low=True), checked_delta(delta)
    if measure not in MEASURES:
        raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {measure!r}")
    experiment = Experiment(problem, learner, "steps_needed")
    return steps_within(experiment, Certifier(experiment), error, delta, measure)


def steps_within(
    experiment: Experiment, certifier: Certifier, error: float, delta: float, measure: str
) -> StepsNeeded:
    """`steps_needed` for checked arguments, with a certifier that the caller already has."""

    def bound(t: Floats) -> Floats:
        return getattr(
            certifier.at(t, delta, lambda so_far: getattr(so_far, measure) <= error), measure
        )

    is_reached = bound(np.array(LARGEST_T)) <= error
    proven = first_t_within(error, bound, MOST_STEPS) if is_reached else math.inf
    assumptions = certifier.assumptions(np.array(float(min(proven, LARGEST_T))))
    expected = _expected_t(experiment, error, measure, proven)
    return StepsNeeded(proven=proven, expected=expected, assumptions=assumptions)


def _expected_t(experiment: Experiment, error: float, measure: str, proven: float) -> float:
    """The last crossing of the expected error, interpolated on logarithmic axes."""
    decades = math.log10(min(proven, LARGEST_EXPECTED_T))
    t = np.unique(np.rint(np.logspace(0, decades, math.ceil(TIMES_PER_DECADE * decades) + 1)))
    found, caveats = expected_with_caveats(experiment, t)
    errors = np.sqrt(getattr(found, measure.replace("error", "mse")))
    # NaN counts as too large until a known error has been within.
    is_above = (errors > error) | np.logical_and.accumulate(~(errors <= error))
    if not (above := np.flatnonzero(is_above)).size:
        return 1
    near = slice(above[-1], above[-1] + 2)
    if np.isnan(errors[near]).any():
        raise ValueError(
            f"there is no expected t, as the expected error is {'; '.join(caveats)}. Simulate it. "
            f"The bound stays within the error from t = {proven:,} on"
        )
    if not found.reliable[near].all():
        message = f"the expected t is imprecise, as the expected error is {'; '.join(caveats)}"
        warnings.warn(message, AccuracyWarning, stacklevel=4)
    if len(t[near]) == 1:
        return proven if proven <= LARGEST_EXPECTED_T else math.inf
    logs = -np.log(np.maximum(errors[near], 1e-300))
    crossing = math.exp(np.interp(-math.log(error), logs, np.log(t[near])))
    return min(math.ceil(crossing), int(t[near][1]))
