"""Target functions for experiments. In several dimensions, each is a function of the mean of x."""

import dataclasses as _dataclasses
import functools as _functools
from collections.abc import Callable as _Callable

import numpy as _np
from numpy.typing import ArrayLike as _ArrayLike

from mixfast._core.sampling import targets as _compiled
from mixfast._lib.checks import Floats as _Floats
from mixfast._lib.checks import count as _count
from mixfast._numerics.bernoulli import centred_bernoulli as _centred_bernoulli
from mixfast._pickle import PickledByPublicName as _PickledByPublicName

__all__ = ["Bernoulli", "bump", "sine", "step", "tent"]


def _mean_coordinate(x: _ArrayLike) -> _Floats:
    rows = _np.asarray(x, dtype=_np.float64)
    return rows if rows.ndim < 2 else _compiled.row_means(rows)


def _values(fill: _Callable[[_Floats, _Floats], None], x: _ArrayLike) -> _Floats:
    """The values of a compiled function of the mean of x."""
    means = _mean_coordinate(x)
    values = _np.empty(means.size)
    if means.size:
        fill(means.ravel(), values)
    return values.reshape(means.shape)[()]


def sine(x: _ArrayLike) -> _Floats:
    """A smooth wave, ``sin(2 pi x)``.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, d)
        The inputs.

    Returns
    -------
    ndarray of shape (n,)
        The values.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.targets.sine([0.25, 0.75])
    array([ 1., -1.])
    """
    return _values(_compiled.sine, x)


def bump(x: _ArrayLike) -> _Floats:
    """A smooth bump, ``exp(-50 (x - 1/2)^2)``.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, d)
        The inputs.

    Returns
    -------
    ndarray of shape (n,)
        The values.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.targets.bump([0.5, 0.6]).round(2)
    array([1.  , 0.61])
    """
    return _values(_compiled.bump, x)


def tent(x: _ArrayLike) -> _Floats:
    """A tent with three kinks, ``max(1 - |2 x - 1|, 0)``.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, d)
        The inputs.

    Returns
    -------
    ndarray of shape (n,)
        The values.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.targets.tent([0.25, 0.5])
    array([0.5, 1. ])
    """
    return _np.maximum(1 - _np.abs(2 * _mean_coordinate(x) - 1), 0)


def step(x: _ArrayLike) -> _Floats:
    """A jump: -1 below x = 1/2, and 1 from there on.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, d)
        The inputs.

    Returns
    -------
    ndarray of shape (n,)
        The values.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.targets.step([0.25, 0.5])
    array([-1.,  1.])
    """
    return (_mean_coordinate(x) < 0.5) * -2.0 + 1.0


@_dataclasses.dataclass(frozen=True, repr=False)
class Bernoulli(_PickledByPublicName, home="mixfast.targets"):
    """The Bernoulli polynomial B_k on [0, 1], repeated with the period 1.

    Its Fourier coefficients fall as j^-k. So on uniform inputs it meets the source condition of
    `kernels.PeriodicSpline(m)` for each exponent below (2k - 1) / 4m.

    Parameters
    ----------
    degree : int
        The degree k, from 1 to 20.

    Examples
    --------
    >>> import mixfast as mf
    >>> 12 * mf.targets.Bernoulli(2)([0.0, 0.5])
    array([ 2., -1.])
    """

    degree: int

    def __post_init__(self) -> None:
        vars(self)["degree"] = _count("degree", self.degree, 1, 20)

    def __call__(self, x: _ArrayLike) -> _Floats:
        """Evaluate the polynomial.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, d)
            The inputs.

        Returns
        -------
        ndarray of shape (n,)
            The values.
        """
        coefficients = _np.array(_centred_bernoulli(self.degree), _np.float64)
        return _values(_functools.partial(_compiled.periodic_polynomial, coefficients), x)

    def __repr__(self) -> str:
        return f"Bernoulli({self.degree})"
