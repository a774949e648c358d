"""`KernelLearner`: gradient descent on a loss between f(x) and y."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
from mixfast._core.handles import LearnerHandle
from mixfast._learning.descent import DescentModel
from mixfast._learning.descent_learner import DescentLearner, Initial
from mixfast._learning.kernels.base import Kernel
from mixfast._learning.losses import SQUARED, Loss
from mixfast._learning.samples import one_sample
from mixfast._learning.schedules import Power
from mixfast._lib.checks import Floats, count
from mixfast._lib.columns import column_names, output_names, paired, row_names


class KernelLearner(DescentLearner):
    """Regularised gradient descent in a reproducing kernel Hilbert space, one sample at a time.

    After t - 1 samples the learner holds f_t, where::

        f_{t+1} = (1 - gamma_t lam_t) f_t - gamma_t w_t loss'(f_t(x_t), y_t) K(x_t, .)
        gamma_t = step / ((lam_1 + C_K^2) (1 + (t - 1) / t0)^theta),   C_K^2 = sup K(x, x)

    Parameters
    ----------
    kernel : Kernel or callable
        From `mixfast.kernels`, or a function as for `kernels.Custom`.
    loss : Loss, default Squared()
        From `mixfast.losses`, or your own. The default's derivative is f - y.
    batch : int, default 1
        The samples in one step, which takes the mean of their gradients at the same f. The k-th
        batch has gamma_k and lam_k, and an unfinished one waits for the next call.
    lam : float or Power, default 0.01
        The regularisation, at least 0.
    gamma : float or Power, optional
        The step size itself, in place of `theta`, `step` and `t0`. If it makes the iteration
        diverge, `update` raises a ValueError.
    theta : float, default 0.75
        The exponent by which the step size decays, in [0, 1]. 0 gives a constant step.
    step : float, default 1.0
        The relative size of the first step. Below 2 it is always stable.
    t0 : float, default 1.0
        The number of steps over which the decay sets in.
    domain : (low, high), optional
        The range of the inputs; each end is a number, or one for each dimension. It makes RBF,
        and a smooth kernel of your own in one dimension, faster and constant in memory. Unbounded
        kernels need it, except Linear with `gamma`.
    method : str, default "auto"
        The engine: "features", "spectral", "tiled", "tree", "spline", "sum", "adaptive" or
        "direct". "auto" takes the first of these that can serve. The last two take any kernel;
        "direct" is the textbook loop, whose time is quadratic.
    tol : float, default 1e-12
        How far from the exact iterate an engine may go to save work, relative to ``max|y|``.
    budget : int, optional
        A cap on the number of stored terms. This approximates: see `discarded`.
    average : bool or int, default False
        True predicts with the mean of f_1, ..., f_t instead of f_t. A number N predicts with the
        mean of f_N, ..., f_t, and with f_t while t < N. With batches, each step counts once.
    intervals : bool, default False
        Keep a few snapshots and samples of the run, for `confidence_interval`. It needs `average`.
    n_threads : int, optional
        Threads for `update` and `predict`; by default one for each core. Results do not depend
        on it.
    initial : KernelLearner or (centres, coefficients), optional
        f_1, as a learner with the same kernel or as a sum of kernels. By default it is 0.

    Attributes
    ----------
    metadata : dict
        For your own JSON values. It is saved with the learner.

    Warns
    -----
    SpeedWarning
        From `update`, if "auto" has no faster way for a long run than to sum all its terms.
    AccuracyWarning
        From `update`, once an engine's error may have added up to far more than `tol`.

    See Also
    --------
    KernelTD : The same steps on temporal differences, for a value function.
    KernelRLS : Kernel ridge regression, which has no step size.
    simulate : Run copies of a learner on a problem, and measure their errors.

    Notes
    -----
    The options are read-only attributes, except `initial`.

    References
    ----------
    S. Smale and Y. Yao (2006). Online learning algorithms. Foundations of Computational
    Mathematics 6(2), 145-170.

    P. Roy and S. Saminger-Platz (2025). Online learning algorithms in Hilbert spaces with beta-
    and phi-mixing sequences.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> x = np.random.default_rng(0).random(100_000)
    >>> f = mf.KernelLearner(mf.kernels.RBF(0.1), lam=0, theta=0.5, domain=(0, 1))
    >>> before = f.update(x, np.sin(2 * np.pi * x))
    >>> f.predict([0.25, 0.75]).round(2)
    array([ 1., -1.])
    >>> f.method, f.n_seen
    ('spectral', 100000)
    """

    _KIND, _MODEL = "learner", DescentModel

    def __init__(
        self,
        kernel: Kernel | Callable[[Floats, Floats], ArrayLike],
        *,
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

    def update(self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Floats:
        """Learn n samples in order.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, d)
            The column names of the first data frame are kept, and later frames are read by name.
        y : array_like of shape (n,) or (n, k)
            Up to 256 outputs, which share their kernel values. If x and y are pandas objects with
            the same labels, their rows are paired by label.
        sample_weight : float or array_like of shape (n,), optional
            The factors w_t, which are at least 0. By default each is 1.

        Returns
        -------
        ndarray
            The prediction for each sample, made just before it was learnt, in the shape of y.
        """
        y, weights = paired("x", x, y, sample_weight)
        with self._lock:
            return self._update(x, column_names(x), "y", y, output_names(y), weights)

    def learn_one(self, x: ArrayLike, y: ArrayLike, sample_weight: float | None = None) -> Any:
        """Learn one sample.

        Parameters
        ----------
        x : float or array_like of shape (d,)
        y : float or array_like of shape (k,)
        sample_weight : float, optional

        Returns
        -------
        float or ndarray of shape (k,)
            The prediction made before learning.
        """
        with self._lock:
            model = self._model
            if model is not None and sample_weight is None:
                # The fast path takes plain valid floats, and gives None for anything else.
                prediction = model.descent.learn_one(x, y, model.pending_warning.n_seen)
                if prediction is not None:
                    return prediction
            point, outputs = one_sample(x, "y", y, model)
            found = self._update(point, row_names(x), "y", outputs, row_names(y), sample_weight)[0]
            return found if found.ndim else float(found)

    def handle(self, dim: int = 1) -> embed.Learner:
        """A handle through which Cython code can step this learner without the GIL.

        The handle shares the learner's state; it is no copy. If the learner has several
        outputs, each sample has a row of them. One that has seen no samples gets one output.

        Parameters
        ----------
        dim : int, default 1
            The number of coordinates of a point.

        Returns
        -------
        mixfast.embed.Learner
        """
        with self._lock:
            self._model = model = self._checked_points(np.empty((0, count("dim", dim, 1))))[1]
            return LearnerHandle(model.descent, self._lock, model.check_points, model.check_outputs)
