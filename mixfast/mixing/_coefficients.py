"""beta and phi at any lags, by the most exact method that applies."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mixfast._lib.checks import Floats, whole_numbers
from mixfast.copulas import Copula
from mixfast.mixing import _exact
from mixfast.mixing._numerical import ACCURACY, numerical
from mixfast.mixing._subject import ChainLike, Matrix, subject_of


def beta(chain: ChainLike, lags: ArrayLike) -> Floats:
    """The mean, over a stationary start, of the total variation distance to the stationary law.

    The result has the shape of `lags`, which are whole numbers from 1 up. It is accurate to 1e-6,
    or else a warning gives the estimated error.
    """
    return _at_lags(chain, "beta", lags)


def phi(chain: ChainLike, lags: ArrayLike) -> Floats:
    """As `beta`, but from the worst start: the essential supremum in place of the mean.

    It is exactly 1 at every lag for a chain that can be held at an end of its range, as under the
    Gaussian, t, positive Clayton, Gumbel and Joe copulas.
    """
    return _at_lags(chain, "phi", lags)


def coefficients(core: Copula | Matrix, kind: str, lags: Sequence[int]) -> tuple[Floats, Floats]:
    """Values and errors at rising lags."""
    with np.errstate(all="ignore"):
        if isinstance(core, Matrix):
            return _exact.of_matrix(core, kind, lags), np.full(len(lags), 1e-14)
        if (values := _exact.closed_form(core, kind, np.array(lags, np.float64))) is not None:
            return values, 1e-12 * values
        values, errors = np.ones(len(lags)), np.zeros(len(lags))
        n_held = sum(map(core._traits.holds_for, lags)) if kind == "phi" else 0
        if n_held < len(lags):
            values[n_held:], errors[n_held:] = numerical(core, kind, lags[n_held:])
        return values, errors


def _at_lags(chain: ChainLike, kind: str, lags: ArrayLike) -> Floats:
    subject, wanted = subject_of(chain), whole_numbers("each lag", lags)
    if wanted.size == 0:
        return np.empty(wanted.shape)
    rising, order = np.unique(wanted, return_inverse=True)
    found = coefficients(subject.core, kind, [subject.stride * lag for lag in rising.tolist()])
    values, errors = (subject.factor**rising * each for each in found)
    if errors.max() > ACCURACY:
        warnings.warn(
            f"{kind} is accurate only to about {errors.max():.0e} (at lag "
            f"{rising[errors.argmax()]}): the density is too rough or too sharp, or the worst "
            f"start too far out, for the mesh to reach {ACCURACY:g}",
            RuntimeWarning,
            stacklevel=3,
        )
    if kind == "phi" and isinstance(subject.core, Copula) and not subject.core._traits.known:
        warnings.warn(
            "phi depends on a copula's limits at u = 0 and 1, which for a subclass can only be "
            "guessed from its values 1e-14 away",
            RuntimeWarning,
            stacklevel=3,
        )
    return np.minimum(values, 1)[order].reshape(wanted.shape)[()]
