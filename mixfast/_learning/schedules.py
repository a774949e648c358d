"""The step sizes gamma_t and the regularisation lam_t, as functions of t.

A user gives each as a number or a `Power`. Inside mixfast both become a `Decay`, and the pair is a
`Schedule`.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mixfast._lib.checks import Floats, real
from mixfast._lib.times import checked_times
from mixfast._pickle import PickledByPublicName


@dataclasses.dataclass(frozen=True, repr=False)
class Power(PickledByPublicName):
    """The sequence ``a (t + shift)^-p`` for t = 1, 2, ..., as a learner's `gamma` or `lam`.

    Parameters
    ----------
    a : float
        The factor, above 0.
    p : float
        The exponent, from 0 to 2.
    shift : float, default 0.0
        The offset of t, above -1.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.Power(2, 0.5, shift=3)([1, 13])
    array([1. , 0.5])
    """

    a: float
    p: float
    shift: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(
            a=real("a", self.a, 1e-50, 1e50),
            p=real("p", self.p, 0, 2),
            shift=real("shift", self.shift, -1, 1e50, open_low=True),
        )

    def __call__(self, t: ArrayLike) -> Floats:
        """Evaluate the sequence. The value at t is used by the step from f_t.

        Parameters
        ----------
        t : int or array_like of int
            From 1 up.

        Returns
        -------
        ndarray
            In the shape of t.
        """
        return self.a * (checked_times(t) + self.shift) ** -self.p

    def __repr__(self) -> str:
        shift = f", shift={self.shift!r}" if self.shift else ""
        return f"Power({self.a!r}, {self.p!r}{shift})"


def number_or_power(name: str, value: Any, low: float) -> float | Power:
    """Check an option that is a `Power`, or a number of at least `low`."""
    if isinstance(value, Power):
        return value
    if callable(value):
        raise TypeError(f"{name} must be a number or a mixfast.Power, not the function {value!r}")
    return real(name, value, low, 1e50)


class Decay(NamedTuple):
    """The sequence ``first * (1 + (t - 1) / t0)^-theta``, for t = 1, 2, ..."""

    first: float
    theta: float = 0.0
    t0: float = 1.0

    @classmethod
    def of(cls, value: float | Power) -> "Decay":
        if not isinstance(value, Power):
            return cls(value)
        return cls(value.a * (1 + value.shift) ** -value.p, value.p, 1 + value.shift)

    @property
    def fixed(self) -> float:
        """The value of a constant sequence, and 0 for a falling one."""
        return 0.0 if self.theta else self.first

    def __call__(self, t: Any) -> Any:
        return self.first * (1 + (t - 1) / self.t0) ** -self.theta


class Schedule(NamedTuple):
    """The step sizes and the regularisation of one learner."""

    gamma: Decay
    lam: Decay

    def by_samples(self, batch: int) -> "Schedule":
        """About the same for steps of one sample, if this one's take a batch."""
        gamma, lam = (each._replace(t0=each.t0 * batch) for each in self)
        return Schedule(gamma._replace(first=gamma.first / batch), lam)

    def sum_of_steps(self, n: Any) -> Any:
        """gamma_1 + ... + gamma_n, approximated by an integral."""
        first, theta, t0 = self.gamma
        growth, power = np.log1p(n / t0), 1 - theta
        return first * t0 * (growth if power == 0 else np.expm1(power * growth) / power)
