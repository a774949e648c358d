"""`KernelRLS` as a scikit-learn regressor."""

from typing import Any, Self

from numpy.typing import ArrayLike

from mixfast._estimators.base import KernelRegressor, require_one_row_order
from mixfast._learning.rls import KernelRLS


class KernelRLSRegressor(KernelRegressor):
    """Kernel ridge regression in one pass over the rows, on a bounded number of centres.

    With `budget=None` it gives the predictions of scikit-learn's `KernelRidge`. The defaults suit
    standardised features and a centred target: there is no intercept.

    Parameters
    ----------
    kernel, length_scale, nu, degree, coef0
        As for `OnlineKernelRegressor`.
    alpha : float, default 0.01
        The regularisation, above 0.
    budget : int or None, default 100
        The most centres that are kept.
    forget : float, default 1.0
        The factor by which each step discounts all earlier samples.

    Attributes
    ----------
    learner_ : KernelRLS
        The fitted learner.

    Examples
    --------
    >>> import numpy as np
    >>> from mixfast.sklearn import KernelRLSRegressor
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> model = KernelRLSRegressor().fit(X, np.sin(X[:, 0]) + X[:, 1])
    >>> mean, std = model.predict([[0.0, 1.0], [20.0, 20.0]], return_std=True)
    >>> abs(mean).round(1), std.round(1)
    (array([1., 0.]), array([0., 1.]))
    """

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        length_scale: Any = "auto",
        nu: float = 1.5,
        degree: int = 2,
        coef0: float = 1.0,
        alpha: float = 0.01,
        budget: int | None = 100,
        forget: float = 1.0,
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.nu = nu
        self.degree = degree
        self.coef0 = coef0
        self.alpha = alpha
        self.budget = budget
        self.forget = forget

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh and learn the rows in order.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,) or (n, k)
            The targets.
        sample_weight : float or array_like of shape (n,), optional
            The weight of each row: at least 0, and not all 0.

        Returns
        -------
        self
        """
        return self._fit_afresh(self.partial_fit, X, y, sample_weight)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Go on learning. Any split of the rows into calls gives the model that `fit` does.

        If `set_params` has changed a parameter, it raises a ValueError: that needs a new `fit`.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,) or (n, k)
            The targets.
        sample_weight : float or array_like of shape (n,), optional
            The weight of each row, at least 0.

        Returns
        -------
        self
        """
        require_one_row_order(X, y, sample_weight)
        rows, targets = self._training_data(X, y)
        kernel = self._kernel_for(rows.shape[1])
        new = KernelRLS(kernel, alpha=self.alpha, budget=self.budget, forget=self.forget)
        learner = getattr(self, "learner_", new)
        for name in ("kernel", "alpha", "budget", "forget"):
            if getattr(learner, name) != getattr(new, name):
                raise ValueError(f"{name} cannot change while learning; call fit to start afresh")
        learner.update(rows, targets, sample_weight)
        self.learner_: KernelRLS = learner
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Evaluate the learnt function.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        return_std : bool, default False
            Also return the deviation of a Gaussian process whose noise has the variance alpha.

        Returns
        -------
        mean : ndarray of shape (n,) or (n, k)
            The predictions.
        std : ndarray of the same shape
            Only with `return_std`.
        """
        rows = self._rows_to_predict(X)
        return self.learner_.predict(rows, True) if return_std else self.learner_.predict(rows)
