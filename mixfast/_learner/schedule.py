"""The step sizes and the regularisation, as functions of t."""

from typing import Any, NamedTuple

import numpy as np

from mixfast._core.schedule import DecayingSchedule
from mixfast._learner.power import Power


class Decay(NamedTuple):
    """The sequence first (1 + (t - 1) / t0)^-theta."""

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
        """Its value if it is constant, or else 0."""
        return 0.0 if self.theta else self.first

    def __call__(self, t: Any) -> Any:
        return self.first * (1 + (t - 1) / self.t0) ** -self.theta


class Schedule(NamedTuple):
    gamma: Decay
    lam: Decay

    def sum_of_steps(self, n: Any) -> Any:
        """gamma_1 + ... + gamma_n, approximated by an integral."""
        first, theta, t0 = self.gamma
        growth, power = np.log1p(n / t0), 1 - theta
        return first * t0 * (growth if power == 0 else np.expm1(power * growth) / power)

    def compiled(self) -> DecayingSchedule:
        return DecayingSchedule(self.gamma, self.lam)
