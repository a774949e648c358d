"""`KernelTD`: policy evaluation by temporal differences, which are gradient steps towards
reward + discount f(x_next), with that target held fixed.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from mixfast._learning.descent import DescentModel
from mixfast._learning.descent_learner import DescentLearner, Initial
from mixfast._learning.kernels.base import Kernel
from mixfast._learning.losses import SQUARED, Loss
from mixfast._learning.samples import one_sample
from mixfast._learning.schedules import Power
from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats, real
from mixfast._lib.columns import column_names, is_pandas, output_names, paired, row_names
from mixfast._storage.stored_model import option


class KernelTD(DescentLearner):
    """TD(0) in a reproducing kernel Hilbert space, which learns the value function of a policy.

    That is V(x) = E (r_0 + discount r_1 + discount^2 r_2 + ...), on a path that starts at x. A
    step is that of `KernelLearner`, towards the output::

        y_t = reward_t + discount f_t(x_next_t)

    If x_next does not have the same law as x, as when learning off the policy, the steps may
    diverge at any size. `update` then raises a ValueError.

    Parameters
    ----------
    kernel : Kernel or callable
        From `mixfast.kernels`, or a function as for `kernels.Custom`.
    discount : float
        At least 0, and below 1.
    loss, batch, lam, gamma, theta, step, t0, domain, method, tol, budget, average, intervals, \
n_threads, initial : optional
        As for `KernelLearner`. The loss must not be one for labels. A `lam` above 0 pulls the
        values towards 0, about 1 / (1 - discount) times as much as in regression.

    Attributes
    ----------
    metadata : dict
        For your own JSON values. It is saved with the learner.

    See Also
    --------
    KernelLearner : The same steps for given outputs.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> path = np.arange(2001) % 2  # Two states in turn. Leaving the second earns 1.
    >>> v = mf.KernelTD(mf.kernels.RBF(0.1), discount=0.5, lam=0, gamma=0.1)
    >>> before = v.update(path[:-1], path[:-1], path[1:])
    >>> v.predict([0, 1]).round(3)
    array([0.667, 1.333])
    """

    discount: float = option("discount")

    _KIND, _MODEL = "td", DescentModel

    def __init__(
        self,
        kernel: Kernel | Callable[[Floats, Floats], ArrayLike],
        *,
        discount: float,
        loss: Loss = SQUARED,
        batch: int = 1,
        lam: float | Power = 0.01,
        gamma: float | Power | None = None,
        theta: float = 0.75,
        step: float = 1.0,
        t0: float = 1.0,
        domain: Any = None,
        method: str = "auto",
        tol: float = 1e-12,
        budget: int | None = None,
        average: bool | int = False,
        intervals: bool = False,
        n_threads: int | None = None,
        initial: Initial = None,
    ) -> None:
        super().__init__(
            initial,
            kernel=kernel,
            discount=real("discount", discount),
            loss=loss,
            batch=batch,
            lam=lam,
            gamma=gamma,
            theta=theta,
            step=step,
            t0=t0,
            domain=domain,
            method=method,
            tol=tol,
            budget=budget,
            average=average,
            intervals=intervals,
            n_threads=n_threads,
        )

    def update(
        self,
        x: ArrayLike,
        reward: ArrayLike,
        x_next: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> Floats:
        """Learn n transitions in order.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, d)
            The states that they leave.
        reward : array_like of shape (n,) or (n, k)
            With k kinds of reward, k value functions are learnt.
        x_next : array_like of the shape of x
            The states that they reach, paired with x by position. It is fastest if each is the next
            row of x.
        sample_weight : float or array_like of shape (n,), optional
            Factors of at least 0 for the steps, such as importance ratios.

        Returns
        -------
        ndarray
            The value of each x, as it was just before that step, in the shape of `reward`.
        """
        reward, weights = paired("x", x, reward, sample_weight)
        _require_rows_by_position(x, _given(x_next))
        outputs = "reward", reward, output_names(reward)
        with self._lock:
            return self._update(x, column_names(x), *outputs, weights, x_next, column_names(x_next))

    def learn_one(
        self,
        x: ArrayLike,
        reward: ArrayLike,
        x_next: ArrayLike,
        sample_weight: float | None = None,
    ) -> Any:
        """Learn one transition.

        Parameters
        ----------
        x : float or array_like of shape (d,)
        reward : float or array_like of shape (k,)
        x_next : float or array_like of shape (d,)
        sample_weight : float, optional

        Returns
        -------
        float or ndarray of shape (k,)
            The value of x before learning.
        """
        with self._lock:
            model = self._model
            if model is not None and sample_weight is None:
                value = model.descent.learn_one(x, reward, model.pending_warning.n_seen, x_next)
                if value is not None:
                    return value
            point, rewards = one_sample(x, "reward", reward, model)
            later = floats("x_next", _given(x_next)).reshape(1, -1), row_names(x_next)
            outputs = "reward", rewards, row_names(reward)
            found = self._update(point, row_names(x), *outputs, sample_weight, *later)[0]
            return found if found.ndim else float(found)


def _given(x_next: ArrayLike | None) -> ArrayLike:
    if x_next is None:
        raise TypeError("x_next must hold states. End an episode in a state that leads to itself")
    return x_next


def _require_rows_by_position(x: Any, x_next: Any) -> None:
    """Refuse labels that may mean other pairs. A next state may have its own label, or x's."""
    if not (is_pandas(x) and is_pandas(x_next)) or x.index.equals(x_next.index):
        return
    if x.index.is_unique and len(x) == len(x_next) and x.index.isin(x_next.index).all():
        raise ValueError(
            "x and x_next have the same labels in different orders. To pair their rows by "
            "position, pass x_next.set_axis(x.index); to pair them by label, x_next.loc[x.index]"
        )
