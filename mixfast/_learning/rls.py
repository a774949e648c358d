"""`KernelRLS`: the checks of a user's inputs, and a lock, around an `RLSModel`."""

from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from mixfast._learning.engines.base import Workload
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.model import StoredLearner
from mixfast._learning.rls_model import RLSModel, RLSOptions
from mixfast._learning.samples import checked_weights, one_sample, require_output_shape
from mixfast._lib.arrays import floats, points, require_moderate
from mixfast._lib.checks import Floats
from mixfast._lib.columns import (
    Names,
    column_names,
    in_known_order,
    output_names,
    paired,
    row_names,
)
from mixfast._storage.stored_model import option, wrapping


class KernelRLS(StoredLearner):
    """Kernel recursive least squares: kernel ridge regression, one sample at a time.

    After n samples it holds the function f that minimises::

        sum over i of forget^(n - i) w_i (y_i - f(x_i))^2  +  alpha |f|^2

    That is also the mean of a Gaussian process with the covariance K, observed with noise of
    variance alpha / w_i. Unlike `KernelLearner` it has no step size, and correlated inputs do not
    slow its convergence. A step costs the square of the number of centres.

    Parameters
    ----------
    kernel : Kernel or callable
        From `mixfast.kernels`, or a function as for `kernels.Custom`.
    alpha : float, default 0.01
        The regularisation, above 0.
    budget : int or None, default 100
        The most centres that are kept. The result is exact until there are more distinct inputs
        than this, and approximate after that. With None it is always exact. Linear and
        Polynomial need no centres, and stay exact, with up to ten times this many monomials,
        or three times with `forget`.
    forget : float, default 1.0
        The factor by which each step discounts all earlier samples. About 1 / (1 - forget) samples
        are remembered. Below 1, the regularisation varies between 0.95 alpha and alpha.

    Attributes
    ----------
    metadata : dict
        For your own JSON values. It is saved with the model.

    Warns
    -----
    AccuracyWarning
        From `update`, the first time that ``alpha / sample_weight`` is too small for float64.

    Notes
    -----
    The options are read-only attributes.

    References
    ----------
    Y. Engel, S. Mannor and R. Meir (2004). The kernel recursive least-squares algorithm. IEEE
    Transactions on Signal Processing.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> x = np.random.default_rng(0).random(1000)
    >>> g = mf.KernelRLS(mf.kernels.RBF(0.2))
    >>> before = g.update(x, np.sin(2 * np.pi * x))
    >>> mean, std = g.predict([0.25, 3.0], return_std=True)
    >>> abs(mean).round(2), std.round(2)
    (array([1., 0.]), array([0.01, 1.  ]))
    """

    kernel: Kernel = option("kernel")
    alpha: float = option("alpha")
    budget: int | None = option("budget")
    forget: float = option("forget")

    _KIND, _OPTIONS, _MODEL = "rls", RLSOptions, RLSModel
    _options: RLSOptions
    _model: RLSModel | None

    def __init__(
        self,
        kernel: Kernel | Callable[[Floats, Floats], ArrayLike],
        *,
        alpha: float = 0.01,
        budget: int | None = 100,
        forget: float = 1.0,
    ) -> None:
        given: Any = kernel
        super().__init__(RLSOptions(given, alpha, budget, forget))
        self._columns = terms_of(self.kernel).columns

    @property
    def n_centres(self) -> int:
        """The number of centres in use. While it is below `budget`, the result is exact."""
        with self._lock:
            return 0 if self._model is None else self._model.n_centres

    def update(self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Floats:
        """Learn n samples in order.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, d)
            The column names of the first data frame are kept, and later frames are read by name.
        y : array_like of shape (n,) or (n, k)
            The k outputs share their centres, so they cost little more than one. If x and y are
            pandas objects with the same labels, their rows are paired by label.
        sample_weight : float or array_like of shape (n,), optional
            At least 0. A weight of 2 counts a sample twice. By default each is 1.

        Returns
        -------
        ndarray
            The prediction for each sample, made just before it was learnt, in the shape of y.
        """
        y, weights = paired("x", x, y, sample_weight)
        with self._lock:
            return self._update(x, floats("y", y), weights, column_names(x), output_names(y))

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
            sample = one_sample(x, "y", y, self._model)
            return self._update(*sample, sample_weight, row_names(x), row_names(y))[0]

    @overload
    def predict(self, x: ArrayLike, return_std: Literal[False] = False) -> Floats: ...

    @overload
    def predict(self, x: ArrayLike, return_std: Literal[True]) -> tuple[Floats, Floats]: ...

    def predict(self, x: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Evaluate the learnt function.

        Parameters
        ----------
        x : float or array_like of shape (n,) or (n, d)
        return_std : bool, default False
            Also return the Gaussian process's standard deviation.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, k)
            It lacks the first axis if x is a number.
        std : ndarray of the same shape
            Only with `return_std`: the uncertainty of f(x). For that of a new y, add alpha to its
            square.
        """
        given = floats("x", x)
        with self._lock:
            rows = self._checked_points(np.atleast_1d(given), column_names(x))
            model = self._model or RLSModel(self._options, rows.shape[1])
            means, variances = model.posterior(rows, return_std)
        shape = given.shape[:1] + model.output_shape
        if not return_std:
            return means.reshape(shape)[()]
        deviations = np.repeat(np.sqrt(variances), model.n_outputs)
        return means.reshape(shape)[()], deviations.reshape(shape)[()]

    def _checked_points(self, x: ArrayLike, names: Names) -> Floats:
        terms = terms_of(self.kernel)
        rows = points("x", x, self._model.dim if self._model else terms.dim)
        require_moderate("x", rows)
        terms.check_points("x", rows)
        return in_known_order("x", rows, names, self._columns)

    def _update(
        self, x: ArrayLike, y: Floats, sample_weight: Any, names: Names, y_names: Names
    ) -> Floats:
        rows = self._checked_points(x, names)
        require_output_shape("y", y, len(rows), self._model.output_shape if self._model else None)
        require_moderate("y", y)
        weights = checked_weights(1.0 if sample_weight is None else sample_weight, len(rows))
        if len(rows) == 0:
            return np.empty(y.shape)
        model = self._model or RLSModel(self._options, rows.shape[1], y.shape[1:])
        try:
            model.require_feasible(Workload(len(rows)))
        except (MemoryError, ValueError):
            # A repeated input adds no centre. They are counted only here, since that is slow.
            model.require_feasible(Workload(len(rows), distinct=len(np.unique(rows, axis=0))))
        outputs = model.output_names or y_names
        targets = in_known_order("y", y, y_names, outputs)
        was_limited = model.is_limited_by_rounding
        # A refused call must change nothing, but a row may be refused after others were learnt.
        is_at_risk = len(rows) > 1 and model.may_refuse
        before = self._model, self._columns, model.get_state() if is_at_risk else None
        self._model, self._columns = model, self._columns or names
        try:
            predictions = model.learn(rows, targets, weights)
        except ValueError:
            self._model, self._columns, state = before
            if self._model and state:
                self._model = RLSModel.from_state(self._options, state)
            raise
        model.output_names = outputs
        model.warn_of_rounding(was_limited, stacklevel=3)
        return in_known_order("y", predictions, outputs, y_names)


def widened(learner: KernelRLS, dim: int) -> KernelRLS:
    """A copy with more inputs, which were 0 in all the samples so far."""
    if learner._options.dim is not None:
        raise ValueError(f"{learner.kernel!r} has a fixed dimension, so it takes no new feature")
    assert learner._model is not None
    # A new factor of a product over the coordinates, or a new feature, need not be neutral at 0.
    terms, x = terms_of(learner.kernel), learner._model.get_state()["centres"][:16]
    padded = np.pad(x, [(0, 0), (0, dim - x.shape[1])])
    if len(x) and not np.allclose(terms.gram(x, x), terms.gram(padded, padded), 1e-6, 0):
        raise ValueError(f"a new feature would change the values of {learner.kernel!r}")
    copy = wrapping(KernelRLS, learner._model.widened(dim))
    copy.metadata = learner.metadata
    return copy
