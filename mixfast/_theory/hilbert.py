"""The implementation of `mixfast.hilbert`: gradient descent in a general Hilbert space.

The steps of `descend` and `least_squares` are compiled, in `_core.theory.hilbert_steps`.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast._core.theory import hilbert_steps
from mixfast._dependence.chains.finite_chain import FiniteChain, state_labels
from mixfast._learning.options import RELATIVE_STEPS, check_average
from mixfast._learning.schedules import Decay, Power, number_or_power
from mixfast._lib.arrays import floats, points, probabilities, require_moderate, rounding_of
from mixfast._lib.checks import LARGEST, Floats, count, real
from mixfast._lib.columns import (
    Names,
    column_names,
    in_known_order,
    in_row_order,
    in_state_order,
    index_names,
    row_names,
)
from mixfast._lib.limits import require_memory
from mixfast._lib.times import step_times
from mixfast._pickle import PickledByPublicName
from mixfast._theory.bounds.bound import Hilbert
from mixfast._theory.linear_recursion import LinearRecursion

Vector = TypeVar("Vector")
Sample = TypeVar("Sample")

# The most multiplications in one compiled call, whose rows then fit in the cache. Ctrl-C is seen
# between calls.
_WORK_AT_ONCE = 1e6


def descend(
    A: ArrayLike,
    B: ArrayLike,
    states: ArrayLike,
    *,
    theta: float = 0.75,
    gamma: float | Power | None = None,
    average: bool | int = False,
    w1: ArrayLike | None = None,
    t: ArrayLike | None = None,
) -> Floats:
    """Run linear stochastic approximation along the path of a finite chain.

    The step is ``w_{t+1} = w_t - gamma_t * (A[z_t] @ w_t + B[z_t])``. With symmetric matrices that
    is gradient descent on quadratic potentials. By default ``gamma_t = t^-theta / eta``, where eta
    is the largest spectral norm of any matrix in `A`.

    Parameters
    ----------
    A : array_like of shape (S, n, n)
        A matrix for each of the S states. It may be singular, and need not be symmetric.
    B : array_like of shape (S, n)
        A vector for each state.
    states : array_like of shape (n_samples,)
        The path z_1, z_2, ...: whole numbers from 0 to S - 1, as from `FiniteChain.sample`.
    theta : float, default 0.75
        The exponent of the step size, in [0, 1].
    gamma : float or Power, optional
        The step size itself, in place of `theta`.
    average : bool or int, default False
        True reports the mean of w_1, ..., w_t instead of w_t. A number N reports the mean of
        w_N, ..., w_t, and w_t while t < N.
    w1 : array_like of shape (n,), optional
        The starting point. The default is zero.
    t : int or array_like of int, optional
        The times to report, from 1 to n_samples + 1. The iterate w_t has seen t - 1 states.

    Returns
    -------
    ndarray of shape (n,) or ``t.shape + (n,)``
        The last iterate, or the iterate at each time in `t`.

    Raises
    ------
    ValueError
        If the iteration diverges: it overflows, or at the last time it is over a million times
        larger than steps that amplify nothing could make it. The message has the step and the
        cause.

    See Also
    --------
    constants : The limit and the constants of the error bounds, for positive definite matrices.

    Examples
    --------
    >>> import numpy as np
    >>> from mixfast import hilbert
    >>> A, B = [np.diag([1, 2]), np.diag([2, 1])], [[3, 0], [0, -3]]
    >>> hilbert.descend(A, B, [0, 1] * 5000).round(2)
    array([-1.,  1.])

    TD(0) on two states that alternate, with the rewards 3 and 0 and the discount 0.5:

    >>> A, B = [[[1, -0.5], [0, 0]], [[0, 0], [-0.5, 1]]], [[-3, 0], [0, 0]]
    >>> hilbert.descend(A, B, [0, 1] * 5000, gamma=0.1, average=1000).round(2)
    array([4., 2.])
    """
    operators, shifts = _checked_system(A, B)
    theta, path = real("theta", theta, 0, 1), _checked_path(states, len(shifts))
    if gamma is None:
        operators = _symmetrised(operators, rounding_of(A))
        steps = Decay(1 / _largest_norm(operators), theta)
    elif theta == RELATIVE_STEPS["theta"]:
        steps = Decay.of(number_or_power("gamma", gamma, 1e-50))
    else:
        raise ValueError(
            "gamma sets the step sizes in place of theta, so leave out theta. For falling steps, "
            "use gamma=Power(a, p)"
        )
    w = _checked_start(w1, shifts.shape[1], _coordinate_names(A, B))
    run = LinearRecursion(operators, shifts, path, w, steps, check_average(average))
    iterates = _iterates(run.advance, run.result, t, 1, len(path), operators[0].size)
    run.require_stable_end()
    return iterates


def least_squares(
    X: ArrayLike,
    y: ArrayLike,
    *,
    lam: float,
    theta: float = 0.75,
    eta: float | None = None,
    w1: ArrayLike | None = None,
    t: ArrayLike | None = None,
    first_t: int = 1,
) -> Floats:
    """Run online ridge regression, one row of `X` at a time.

    The potential of a row is ``(w @ x - y)**2 / 2 + lam * |w|**2 / 2``, so kappa is `lam`.

    To learn a stream in parts, give every call the same `eta`. Pass the previous result as `w1`,
    and the number of rows learned so far plus one as `first_t`.

    Parameters
    ----------
    X : array_like of shape (n_samples, n)
        The feature vectors.
    y : array_like of shape (n_samples,)
        The targets.
    lam : float
        The regularisation parameter, above 0.
    theta : float, default 0.75
        The exponent of the step size, in [0, 1].
    eta : float, optional
        The step size is ``t^-theta / eta``. It must be at least ``lam + |x|**2`` for every row,
        and the default is the least such number.
    w1 : array_like of shape (n,), optional
        The starting point. The default is zero.
    t : int or array_like of int, optional
        The times to report, from `first_t` to ``first_t + n_samples``.
    first_t : int, default 1
        The time of `w1`.

    Returns
    -------
    ndarray of shape (n,) or ``t.shape + (n,)``
        The last iterate, or the iterate at each time in `t`.

    Examples
    --------
    >>> import numpy as np
    >>> from mixfast import hilbert
    >>> X = np.random.default_rng(0).uniform(-1, 1, (10_000, 2))
    >>> hilbert.least_squares(X, X @ [2, -1], lam=1e-4, theta=0.6).round(2)
    array([ 2., -1.])
    """
    rows, targets = points("X", X, None), floats("y", in_row_order("y", y, "X", X))
    if targets.shape != (len(rows),):
        raise ValueError(f"X has {len(rows)} rows, so y must too, not shape {targets.shape}")
    require_moderate("y", targets)
    if real("lam", lam, 0, 1e50) < 1e-50:
        raise ValueError("lam must be above 0, or else x x' + lam I is not positive definite")
    theta, first_t = real("theta", theta, 0, 1), count("first_t", first_t, 1)
    if eta is None and first_t > 1:
        raise ValueError("to continue a stream, pass the same eta with every part")
    top = lam + hilbert_steps.largest_square(rows) if eta is None else real("eta", eta, lam)
    # Finding eta has read every row. Otherwise each part is checked while it is in the cache.
    n_checked = len(rows) if eta is None and top <= LARGEST**2 / 2 else 0

    def check_up_to(stop: int) -> None:
        nonlocal n_checked
        if n_checked >= stop:
            return
        first, n_checked = n_checked, max(stop, n_checked + 100)
        steepest = lam + hilbert_steps.largest_square(rows[first:n_checked])
        if not steepest <= min(LARGEST**2 / 2, top * (1 + 1e-12)):
            _require_gentle_rows(rows, lam, top)
            n_checked = len(rows)

    def advance(first: int, stop: int) -> None:
        check_up_to(stop)
        part = slice(first, stop)
        hilbert_steps.along_rows(rows[part], targets[part], lam, w, first + first_t, theta, top)

    w = _checked_start(w1, rows.shape[1], column_names(X))
    iterates = _iterates(advance, w, t, first_t, len(rows), 2 * rows.shape[1])
    check_up_to(len(rows))
    return iterates


def descend_with(
    gradient: Callable[[Vector, Sample], Any],
    samples: Iterable[Sample],
    w1: Vector,
    *,
    eta: float,
    theta: float = 0.75,
    t: ArrayLike | None = None,
) -> Any:
    """Run gradient descent with your own gradient, on vectors of any type.

    The step is ``w_{t+1} = w_t - t^-theta / eta * gradient(w_t, z_t)``. The loop runs in Python.

    Parameters
    ----------
    gradient : callable
        Takes a vector and a sample. Its result need only support ``w - number * result``.
    samples : iterable
        The samples z_1, z_2, ... It may be endless if `t` is given.
    w1 : object
        The starting vector. It is not changed.
    eta : float
        A bound on the curvature of the potentials.
    theta : float, default 0.75
        The exponent of the step size, in [0, 1].
    t : int or sequence of int, optional
        The times to report. The iterate w_t has seen t - 1 samples.

    Returns
    -------
    object or list
        The last iterate, the iterate at the time `t`, or a list if `t` is a sequence.

    Examples
    --------
    With these steps the iterate is the running mean of the samples.

    >>> from mixfast import hilbert
    >>> hilbert.descend_with(lambda w, z: w - z, [1, 2, 6], 0.0, eta=1, theta=1, t=[2, 3, 4])
    [1.0, 1.5, 3.0]
    """
    eta, theta = real("eta", eta, 0, open_low=True), real("theta", theta, 0, 1)
    for name, values in [("samples", samples), ("w1", w1)]:
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            raise ValueError(f"{name} has masked entries; drop or fill them first")
    times = None if t is None else step_times("each t", t)
    wanted = set() if times is None else set(times.ravel().tolist())
    last = np.inf if times is None else max(wanted, default=1)
    w: Any = copy.deepcopy(w1)
    now, kept, stream, ended = 1, {1: w}, iter(samples), object()
    while now < last and (sample := next(stream, ended)) is not ended:
        w = w - (now**-theta / eta) * gradient(w, sample)  # type: ignore[arg-type]
        now += 1
        if isinstance(w, float | np.ndarray) and np.asarray(w).dtype.kind == "f":
            _require_finite(w, now)
        if now in wanted:
            kept[now] = w
    if times is None:
        return w
    if now < last:
        raise ValueError(f"t={last} needs {last - 1} samples, but there were only {now - 1}")
    return kept[int(times)] if times.ndim == 0 else [kept[each] for each in times.ravel().tolist()]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Constants(PickledByPublicName, home="mixfast.hilbert"):
    """The minimiser of quadratic potentials along a chain, and the constants of its error bounds.

    `constants` returns one.

    Attributes
    ----------
    w_star : ndarray of shape (n,)
        The minimiser of the mean potential.
    kappa, eta : float
        The least and the largest eigenvalue of any matrix in A.
    sigma, sigma_rms : float
        The maximum and the root mean square over the states of ``|A[z] @ w_star + B[z]|``.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> A, B = [np.diag([1, 2]), np.diag([2, 1])], [[3, 0], [0, -3]]
    >>> setting = mf.hilbert.constants(A, B, [0.5, 0.5]).setting
    >>> setting.alpha, round(setting.sigma, 3)
    (0.5, 2.828)
    """

    w_star: Floats
    kappa: float
    eta: float
    sigma: float
    sigma_rms: float

    @property
    def setting(self) -> Hilbert:
        """These constants as a `mixfast.bounds.Hilbert`, which evaluates the bounds."""
        return Hilbert(self.kappa, self.eta, self.sigma, sigma_rms=self.sigma_rms)


def constants(A: ArrayLike, B: ArrayLike, chain: FiniteChain | ArrayLike) -> Constants:
    """Compute the limit of `descend`, and the constants that its error bounds need.

    The bounds are for the last iterate with the default steps. They need strongly convex
    potentials, so a matrix that is not symmetric and positive definite raises a ValueError.

    Parameters
    ----------
    A : array_like of shape (S, n, n)
        A symmetric positive definite matrix for each of the S states.
    B : array_like of shape (S, n)
        A vector for each state.
    chain : FiniteChain or array_like of shape (S,)
        The chain of the states, or its stationary probabilities.

    Returns
    -------
    Constants
        The minimiser, and the bounds on the curvature and on the gradient's norm.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> A, B = [np.diag([1, 2]), np.diag([2, 1])], [[3, 0], [0, -3]]
    >>> known = mf.hilbert.constants(A, B, mf.FiniteChain([[0.9, 0.1], [0.2, 0.8]]))
    >>> known.w_star.round(3), known.kappa, known.eta
    (array([-1.5,  0.6]), 1.0, 2.0)
    """
    operators, shifts = _checked_system(A, B)
    operators = _symmetrised(operators, rounding_of(A))
    kappa, eta = _curvatures(operators)
    given = chain.stationary if isinstance(chain, FiniteChain) else chain
    law = probabilities("the probabilities in chain", given)
    if law.shape != (len(shifts),):
        raise ValueError(
            f"A has {len(shifts)} states, so chain must be a FiniteChain on as many, or as many "
            "probabilities that sum to 1"
        )
    if not isinstance(chain, FiniteChain):
        law = in_state_order("chain", law, index_names(chain), index_names(B))
    elif states := index_names(B):
        law = in_state_order("chain", law, state_labels(chain), states)
    w_star = np.linalg.solve(np.tensordot(law, operators, 1), -law @ shifts).astype(np.float64)
    norms = np.linalg.norm(operators @ w_star + shifts, axis=1)
    return Constants(
        w_star=w_star,
        kappa=kappa,
        eta=eta,
        sigma=float(norms[law > 0].max()),
        sigma_rms=float(np.sqrt(law @ norms**2)),
    )


def _coordinate_names(A: Any, B: Any) -> Names:
    """The names of w's coordinates, if a data frame gives them."""
    return column_names(B) or (column_names(A[0]) if isinstance(A, list | tuple) else None)


def _by_label(given: Any, matrix: Floats, names: Names) -> Floats:
    """A matrix of A, with its rows and columns in the order of `names`."""
    columns = column_names(given)
    square = in_state_order("the index of A", matrix, index_names(given), columns)
    for _ in range(2):
        square = in_known_order("A", square, columns, names).T
    return square


def _checked_system(A: ArrayLike, B: ArrayLike) -> tuple[Floats, Floats]:
    operators, shifts = floats("A", A), floats("B", B)
    if operators.ndim != 3 or operators.shape[1] != operators.shape[2] or operators.size == 0:
        raise ValueError(
            f"A must have shape (S, n, n), a matrix for each state, not {operators.shape}"
        )
    if shifts.shape != operators.shape[:2]:
        raise ValueError(f"B must have shape {operators.shape[:2]} to match A, not {shifts.shape}")
    # A has no labels for its states, so B's may not contradict their numbers.
    in_state_order("B", shifts, index_names(B), None)
    if isinstance(A, list | tuple):
        names = _coordinate_names(A, B)
        operators = np.array([_by_label(*pair, names) for pair in zip(A, operators, strict=True)])
    require_moderate("A", operators)
    require_moderate("B", shifts)
    return np.ascontiguousarray(operators), shifts


def _symmetrised(operators: Floats, rounding: float) -> Floats:
    """The matrices, made exactly symmetric if they all are so but for rounding."""
    slack = max(1e-12, 4 * rounding) * np.abs(operators).max(axis=(1, 2))
    if (_skews(operators) > slack).any():
        return operators
    return np.add(operators, operators.transpose(0, 2, 1), order="C") / 2


def _skews(operators: Floats) -> Floats:
    """How far each matrix is from symmetric."""
    return np.abs(operators - operators.transpose(0, 2, 1)).max(axis=(1, 2))


def _largest_norm(operators: Floats) -> float:
    if _skews(operators).any():
        norm = np.linalg.norm(operators, 2, (1, 2)).max()
    else:
        norm = np.abs(np.linalg.eigvalsh(operators)).max()
    if norm < 1e-100:
        raise ValueError(f"A has the norm {norm:g}, which gives the steps no size; pass gamma")
    return float(norm)


def _curvatures(operators: Floats) -> tuple[float, float]:
    """kappa and eta: the least and the largest eigenvalue of any matrix."""
    limit = "descend takes any matrices, but the error bounds and their constants need"
    if (skews := _skews(operators)).any():
        raise ValueError(
            f"A[{np.argmax(skews)}] is not symmetric, so it is no potential's curvature. {limit} "
            "symmetric ones"
        )
    spectra = np.linalg.eigvalsh(operators)
    # Rounding can make a singular matrix look definite.
    if (flat := spectra[:, 0] <= np.maximum(1e-15 * spectra[:, -1], 1e-100)).any():
        raise ValueError(
            f"A[{np.argmax(flat)}] is not positive definite: its least eigenvalue is "
            f"{spectra[np.argmax(flat), 0]:.3g}. {limit} strong convexity; add a multiple of the "
            "identity"
        )
    return float(spectra.min()), float(spectra.max())


def _checked_path(states: ArrayLike, n_states: int) -> NDArray[np.int64]:
    # A trip through floats would cost more than the steps of a small system.
    is_whole = type(states) is np.ndarray and states.dtype.kind in "iu"
    path = np.asarray(states) if is_whole else floats("states", states)
    if path.ndim != 1:
        raise ValueError(f"states must be a flat array of whole numbers, not of shape {path.shape}")
    is_in_range = path.min(initial=0) >= 0 and path.max(initial=0) < n_states
    if not (is_in_range and (is_whole or (np.floor(path) == path).all())):
        row = np.argmin((path >= 0) & (path < n_states) & (np.floor(path) == path))
        raise ValueError(
            f"row {row} of states holds {path[row]:.15g}, but A has the states 0 to {n_states - 1}"
        )
    return np.require(path, np.int64, ["C", "A"])


def _require_gentle_rows(rows: Floats, lam: float, eta: float) -> None:
    """Name the first row that is not finite and moderate, or else whose curvature passes eta."""
    require_moderate("X", rows)
    curvatures = lam + np.einsum("ij,ij->i", rows, rows)
    if (steep := curvatures > eta * (1 + 1e-12)).any():
        row = np.argmax(steep)
        raise ValueError(f"row {row} of X has lam + |x|^2 = {curvatures[row]:g}, above eta={eta:g}")


def _require_finite(w: Any, t: int) -> None:
    if not (np.abs(w) < 1e150).all():
        raise ValueError(
            f"the descent diverged at t={t}: the gradient is not finite, or eta is below the "
            "potentials' curvature"
        )


def _checked_start(w1: ArrayLike | None, n: int, names: Names) -> Floats:
    w = np.zeros(n) if w1 is None else np.array(floats("w1", w1))
    if w.shape != (n,):
        raise ValueError(f"w1 must have shape ({n},), not {w.shape}")
    require_moderate("w1", w)
    return in_known_order("w1", w, row_names(w1), names)


def _iterates(
    advance: Callable[[int, int], None],
    w: Floats,
    t: ArrayLike | None,
    first_t: int,
    n_samples: int,
    step_cost: int,
) -> Floats:
    """The iterates at the times `t`. `advance(first, stop)` learns those samples, into w."""
    times = step_times("each t", first_t + n_samples if t is None else t)
    if (outside := (times < first_t) | (times > first_t + n_samples)).any():
        raise ValueError(
            f"with {n_samples} samples, t must be from {first_t} to {first_t + n_samples}, not "
            f"{times[outside][0]}"
        )
    require_memory(16 * times.size * len(w), f"Reporting {times.size:,} vectors", "Use fewer t")
    rising, order = np.unique(times, return_inverse=True)
    found, done = np.empty((len(rising), len(w))), 0
    most = max(1, int(_WORK_AT_ONCE / (30 + step_cost)))
    for row, stop in enumerate((rising - first_t).tolist()):
        for first in range(done, stop, most):
            advance(first, min(first + most, stop))
        found[row], done = w, stop
    return found[order.reshape(times.shape)]
