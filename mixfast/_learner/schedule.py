"""The step sizes and the regularisation, as functions of t."""

import dataclasses
import math
from typing import Any

import numpy as np

from mixfast._core.schedule import DecayingSchedule

# Early steps may overshoot, as long as together they amplify an error by no more than this.
MOST_AMPLIFICATION = 1e4


@dataclasses.dataclass(frozen=True)
class Schedule:
    """gamma_t = first_gamma (1 + (t - 1) / t0)^-theta, with a constant lam."""

    first_gamma: float
    theta: float
    t0: float
    lam: float

    def gamma(self, t: Any) -> Any:
        return self.first_gamma * (1 + (t - 1) / self.t0) ** -self.theta

    def sum_of_steps(self, n: Any) -> Any:
        """gamma_1 + ... + gamma_n, approximated by an integral."""
        growth, power = np.log1p(n / self.t0), 1 - self.theta
        integral = growth if power == 0 else np.expm1(power * growth) / power
        return self.first_gamma * self.t0 * integral

    def compiled(self) -> DecayingSchedule:
        return DecayingSchedule(self.first_gamma, self.theta, self.t0, self.lam)


def require_stable(step: float, theta: float, t0: float) -> None:
    """A step of relative size g multiplies an error by at most max(1, g - 1).

    So this check, with inputs kept inside the domain, rules out divergence in advance.
    """
    if step < 2:
        return
    sizes = step * (1 + np.arange(100_000) / t0) ** -theta
    if sizes[-1] >= 2 or np.log(sizes[sizes > 2] - 1).sum() > math.log(MOST_AMPLIFICATION):
        raise ValueError(
            f"step={step:g} with theta={theta:g} and t0={t0:g} makes the iteration diverge: each "
            "step of size 2 or more overshoots and amplifies the error. Use step < 2; to keep "
            "steps large for longer, raise t0"
        )
