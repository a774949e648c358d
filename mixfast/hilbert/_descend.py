"""The descent for potentials on finitely many states, for feature rows, and for any gradient."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mixfast._core import hilbert_steps as _descent
from mixfast._lib.checks import Floats, count, floats, points, real, require_moderate, whole_numbers
from mixfast._lib.limits import require_memory
from mixfast.hilbert._quadratic import checked_potentials

Vector = TypeVar("Vector")
Sample = TypeVar("Sample")

# Multiplications between two chances to see Ctrl-C.
_SLICE = 3e7


def descend(
    A: ArrayLike,
    B: ArrayLike,
    states: ArrayLike,
    *,
    theta: float = 0.75,
    w1: ArrayLike | None = None,
    t: ArrayLike | None = None,
) -> Floats:
    """w_{t+1} = w_t - t^-theta / eta (A[z_t] w_t + B[z_t]), with eta the largest eigenvalue.

    Args:
        A: (S, n, n), a symmetric positive definite matrix for each state.
        B: (S, n).
        states: z_1, z_2, ..., as from `FiniteChain.sample`.
        theta: The decay of the step size, in [0, 1].
        w1: The start. None is zero.
        t: The times to report, as rows. w_t has seen t - 1 states. None gives the last w alone.
    """
    operators, shifts, _, eta = checked_potentials(A, B)
    theta, path = real("theta", theta, 0, 1), np.asarray(states)
    if path.ndim != 1 or path.dtype.kind not in "iuf":
        raise ValueError(f"states must be a flat array of whole numbers, not of shape {path.shape}")
    if not (valid := (path >= 0) & (path < len(shifts)) & (np.floor(path) == path)).all():
        row = np.argmin(valid)
        raise ValueError(
            f"row {row} of states holds {path[row]}, but A has the states 0 to {len(shifts) - 1}"
        )

    def advance(w: Floats, first: int, stop: int) -> None:
        part = np.ascontiguousarray(path[first:stop], np.int64)
        _descent.along_states(operators, shifts, part, w, first + 1, theta, eta)

    return _run(advance, _start(w1, shifts.shape[1]), t, 1, len(path), operators[0].size)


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
    """The descent on (w . x - y)^2 / 2 + lam |w|^2 / 2, one row of X at a time. kappa is lam.

    To learn a stream in parts, give each call the same `eta`, the last result as `w1`, and one
    more than the rows so far as `first_t`.

    Args:
        X: (rows, n).
        y: (rows,).
        lam: The regularisation, above 0.
        theta, w1, t: As for `descend`.
        eta: At least lam + |x|^2 for every row. None is the least such number.
        first_t: The time of `w1`.
    """
    rows, targets = points("X", X, None), floats("y", y)
    if targets.shape != (len(rows),):
        raise ValueError(f"X has {len(rows)} rows, so y must too, not shape {targets.shape}")
    require_moderate("X", rows)
    require_moderate("y", targets)
    if real("lam", lam, 0, 1e50) < 1e-50:
        raise ValueError("lam must be above 0, or else x x' + lam I is not positive definite")
    theta, first_t = real("theta", theta, 0, 1), count("first_t", first_t, 1)
    curvatures = lam + np.einsum("ij,ij->i", rows, rows)
    if eta is None and first_t > 1:
        raise ValueError("to continue a stream, pass the same eta with every part")
    top = float(curvatures.max(initial=lam)) if eta is None else real("eta", eta, lam)
    if (steep := curvatures > top * (1 + 1e-12)).any():
        row = np.argmax(steep)
        raise ValueError(f"row {row} of X has lam + |x|^2 = {curvatures[row]:g}, above eta={top:g}")

    def advance(w: Floats, first: int, stop: int) -> None:
        part = slice(first, stop)
        _descent.along_rows(rows[part], targets[part], lam, w, first + first_t, theta, top)

    return _run(advance, _start(w1, rows.shape[1]), t, first_t, len(rows), 2 * rows.shape[1])


def descend_with(
    gradient: Callable[[Vector, Sample], Any],
    samples: Iterable[Sample],
    w1: Vector,
    *,
    eta: float,
    theta: float = 0.75,
    t: ArrayLike | None = None,
) -> Any:
    """w_{t+1} = w_t - t^-theta / eta * gradient(w_t, z_t), in Python, for any kind of vector.

    Args:
        gradient: Takes a vector and a sample. Its result need only support `w - number * result`.
        samples: z_1, z_2, ... With `t` given, it may be endless.
        w1: The start. It is not changed.
        eta: A bound on the potentials' curvature.
        theta: The decay of the step size, in [0, 1].
        t: One time, or a sequence of them for a list of vectors. None gives the last w.
    """
    eta, theta = real("eta", eta, 0, open_low=True), real("theta", theta, 0, 1)
    times = None if t is None else whole_numbers("each t", t)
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


def _require_finite(w: Any, t: int) -> None:
    if not (np.abs(w) < 1e150).all():
        raise ValueError(
            f"the descent diverged at t={t}: the gradient is not finite, or eta is below the "
            "potentials' curvature"
        )


def _start(w1: ArrayLike | None, n: int) -> Floats:
    w = np.zeros(n) if w1 is None else np.array(floats("w1", w1))
    if w.shape != (n,):
        raise ValueError(f"w1 must have shape ({n},), not {w.shape}")
    require_moderate("w1", w)
    return w


def _run(
    advance: Callable[[Floats, int, int], None],
    w: Floats,
    t: ArrayLike | None,
    first_t: int,
    n_samples: int,
    step_cost: int,
) -> Floats:
    times = whole_numbers("each t", first_t + n_samples if t is None else t)
    if (outside := (times < first_t) | (times > first_t + n_samples)).any():
        raise ValueError(
            f"with {n_samples} samples, t must be from {first_t} to {first_t + n_samples}, not "
            f"{times[outside][0]}"
        )
    require_memory(16 * times.size * len(w), f"Reporting {times.size:,} vectors", "Use fewer t")
    rising, order = np.unique(times, return_inverse=True)
    found, done, most = np.empty((len(rising), len(w))), 0, max(1, int(_SLICE / (30 + step_cost)))
    for row, stop in enumerate((rising - first_t).tolist()):
        for first in range(done, stop, most):
            advance(w, first, min(first + most, stop))
        found[row], done = w, stop
    return found[order.reshape(times.shape)]
