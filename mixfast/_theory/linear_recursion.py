"""One run of linear stochastic approximation, with its mean and the verdict on its divergence.

Steps that amplify nothing keep w within ``|w_1| + sum(gamma_t) max|B|``. Falling steps can undo any
finite excess over that, so a run has diverged only if it overflows, or if it ends far beyond.
"""

import numpy as np
from numpy.typing import NDArray

from mixfast._core.theory.hilbert_steps import LinearRun
from mixfast._learning.schedules import Decay
from mixfast._lib.checks import Floats

# The excess at which w is far. A stable run can have a smaller one, if its matrices are not normal.
FAR = 1e6


class LinearRecursion:
    """w <- w - gamma_t (A[z] w + B[z]) along a path. `result` is w, or the mean if it averages."""

    def __init__(
        self,
        operators: Floats,
        shifts: Floats,
        path: NDArray[np.int64],
        w1: Floats,
        gamma: Decay,
        average: bool | int,
    ) -> None:
        self.operators, self.path, self.gamma = operators, path, gamma
        self.w, self.total, self.result = w1.copy(), np.zeros_like(w1), w1.copy()
        self.mean_from = min(int(average), len(path) + 1) or len(path) + 1
        limit, rise = FAR * np.abs(w1).sum(), FAR * np.abs(shifts).max() * len(w1)
        self.run = LinearRun(
            operators, shifts, self.w, self.total, gamma, self.mean_from, limit, rise
        )

    def advance(self, first: int, stop: int) -> None:
        self.run.advance(self.path[first:stop])
        if not (np.abs(self.w) < 1e300).all():
            raise self._divergence()
        self.result[:] = (self.total + self.w) / max(1, stop + 2 - self.mean_from)

    def require_stable_end(self) -> None:
        t, limit, far_from, far_until = self.run.progress()
        if far_until == t:
            raise self._divergence()
        if far_until >= self.mean_from and not np.abs(self.result).sum() <= limit:
            raise ValueError(
                f"the mean diverges because early steps are too large: w was amplified over "
                f"{FAR:,.0f} times from step {far_from - 1:,} to step {far_until - 1:,}. Start the "
                "mean well after that with average=N, or use a smaller gamma"
            )

    def _divergence(self) -> ValueError:
        t, _, far_from, _ = self.run.progress()
        step = (far_from or t) - 1
        growth = f"from step {step:,} on, w is amplified over {FAR:,.0f} times"
        visits = np.bincount(self.path, minlength=len(self.operators))
        mean = np.tensordot(visits / len(self.path), self.operators, 1)
        least = np.linalg.eigvals(mean).real.min()
        if least < -1e-7 * np.abs(mean).max():
            return ValueError(
                f"the iteration diverges because the mean of A along the path has an eigenvalue "
                f"with the negative real part {least:.3g}: {growth}. Smaller steps only delay "
                "that. Check the sign of A, since a step subtracts gamma (A w + B), or add a "
                "multiple of the identity"
            )
        gamma, norm = self.gamma(step), np.linalg.norm(self.operators[visits > 0], 2, (1, 2)).max()
        return ValueError(
            f"the iteration diverges because the steps are too large: {growth}. That step has "
            f"gamma = {gamma:.4g}, and A has norms up to {norm:.4g}. Use a smaller gamma, or one "
            "that falls faster, as gamma=Power(a, p)"
        )
