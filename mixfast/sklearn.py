"""The learners as scikit-learn regressors.

scikit-learn validates the data, and a mixfast learner in `learner_` does the work.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mixfast import kernels
from mixfast._learning import options as _defaults
from mixfast._learning.descent_learner import with_options as _with_options
from mixfast._learning.kernels.custom import as_kernel as _as_kernel
from mixfast._learning.learner import KernelLearner
from mixfast._learning.options import OPTION_NAMES as _OPTION_NAMES
from mixfast._learning.options import DescentOptions as _DescentOptions
from mixfast._learning.options import named_coordinates as _named_coordinates
from mixfast._learning.rls import KernelRLS
from mixfast._lib import columns as _columns
from mixfast._lib.arrays import floats as _floats
from mixfast._lib.arrays import require_unmasked_numbers as _require_unmasked_numbers
from mixfast._lib.checks import Floats, require_extra
from mixfast._storage.stored_model import columns_of as _columns_of
from mixfast._storage.stored_model import options_of as _options_of

require_extra("sklearn", "sklearn", "mixfast.sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["KernelRLSRegressor", "OnlineKernelRegressor"]


def _require_one_row_order(X: Any, y: Any, sample_weight: Any = None) -> None:
    """Refuse a y or weights whose index is that of X in another order.

    mixfast pairs rows by label, but scikit-learn by position, and it may shuffle y on purpose.
    """
    # scikit-learn cuts folds by position too, so indexes that agree only in part say nothing.
    targets, weights = _columns.paired("X", X, y, sample_weight, strict=False)
    if targets is not y or weights is not sample_weight:
        name = "sample_weight" if targets is y else "y"
        raise ValueError(
            f"{name} has the index of the samples in another order. To pair the rows by position, "
            f"as scikit-learn does, pass {name}.to_numpy(); to pair them by label, align them "
            f"first, as with {name}.loc[X.index]"
        )


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The base of the regressors: a kernel given by name, checks of data, and a `learner_`."""

    # The columns of y at the first fit. A `learner_` that was assigned has had no such fit.
    _output_names: _columns.Names = None

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination, R^2, of the predictions.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,)
            The targets.
        sample_weight : array_like of shape (n,), optional
            The weight of each row, at least 0.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        _require_unmasked_numbers("y", y)
        _require_unmasked_numbers("sample_weight", sample_weight)
        _require_one_row_order(X, y, sample_weight)
        return super().score(X, self._in_output_order(y), sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def _fit_afresh(self, *data: ArrayLike | None) -> Self:
        before = dict(vars(self))
        self.__dict__.pop("learner_", None)
        try:
            return self.partial_fit(*data)
        except BaseException:
            # A refused fit leaves the last one usable.
            self.__dict__ = before
            raise

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        _require_unmasked_numbers("X", X)
        _require_unmasked_numbers("y", y)
        is_first = not self.__sklearn_is_fitted__()
        if is_first:
            self._output_names = _columns.output_names(y)
        rows, targets = validate_data(
            self,
            X,
            self._in_output_order(y),
            reset=is_first,
            dtype=np.float64,
            y_numeric=True,
            multi_output=self.__sklearn_tags__().target_tags.multi_output,
        )
        return self._in_kernel_order(rows), targets

    def _in_output_order(self, y: Any) -> Any:
        """The targets, with named columns in the order that they had at the first fit."""
        given, known = _columns.output_names(y), self._output_names
        return _columns.in_known_order("y", _floats("y", y), given, known) if given and known else y

    def _in_kernel_order(self, rows: Floats) -> Floats:
        """The rows, with named columns in the order of any labelled length scales or domain."""
        given = getattr(self, "feature_names_in_", None)
        if given is None:
            return rows
        if self.__sklearn_is_fitted__():
            known = _columns_of(self.learner_)
        else:
            kernel = _as_kernel(self._kernel_for(len(given)))
            known = _named_coordinates(kernel, getattr(self, "domain", None))
        return _columns.in_known_order("X", rows, tuple(given), known)

    def _rows_to_predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        _require_unmasked_numbers("X", X)
        return self._in_kernel_order(validate_data(self, X, reset=False, dtype=np.float64))

    def _kernel_for(self, dim: int) -> Any:
        if not isinstance(self.kernel, str):
            return self.kernel
        automatic = isinstance(self.length_scale, str) and self.length_scale == "auto"
        length = _defaults.length_scale(dim) if automatic else self.length_scale
        match self.kernel.lower():
            case "rbf":
                return kernels.RBF(length)
            case "matern":
                return kernels.Matern(length, self.nu)
            case "polynomial":
                return kernels.Polynomial(self.degree, self.coef0)
            case "sobolev":
                return kernels.Sobolev()
        raise ValueError(f"kernel must be rbf, matern, polynomial or sobolev, not {self.kernel!r}")


class OnlineKernelRegressor(_Regressor):
    """One pass of kernel gradient descent over the rows, in order.

    The defaults suit standardised features and a centred target: there is no intercept. They are
    not the paper's schedule, which is lam=0.01, theta=0.75, step=1 and t0=1.

    Parameters
    ----------
    kernel : {"rbf", "matern", "polynomial", "sobolev"}, Kernel or callable, default "rbf"
        A name takes its parameters from the next four arguments.
    length_scale : float, sequence of float or "auto", default "auto"
        For "rbf" and "matern". "auto" is the square root of the number of features.
    nu : float, default 1.5
        For "matern".
    degree : int, default 2
        For "polynomial".
    coef0 : float, default 1.0
        For "polynomial".
    lam, theta, step, t0 : float, default 0, 0.5, 0.5 and 500
        The regularisation and the step sizes, as for `mixfast.KernelLearner`.
    domain, method, tol, budget, average, n_threads
        As for `mixfast.KernelLearner`.

    Attributes
    ----------
    learner_ : KernelLearner
        The fitted learner.

    Examples
    --------
    >>> import numpy as np
    >>> from mixfast.sklearn import OnlineKernelRegressor
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> y = np.sin(X[:, 0]) + X[:, 1]
    >>> OnlineKernelRegressor().fit(X, y).score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        length_scale: Any = "auto",
        nu: float = 1.5,
        degree: int = 2,
        coef0: float = 1.0,
        lam: float = _defaults.STANDARDISED_SCHEDULE["lam"],
        theta: float = _defaults.STANDARDISED_SCHEDULE["theta"],
        step: float = _defaults.STANDARDISED_SCHEDULE["step"],
        t0: float = _defaults.STANDARDISED_SCHEDULE["t0"],
        domain: Any = None,
        method: str = "auto",
        tol: float = 1e-12,
        budget: int | None = None,
        average: bool | int = False,
        n_threads: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.length_scale = length_scale
        self.nu = nu
        self.degree = degree
        self.coef0 = coef0
        self.lam = lam
        self.theta = theta
        self.step = step
        self.t0 = t0
        self.domain = domain
        self.method = method
        self.tol = tol
        self.budget = budget
        self.average = average
        self.n_threads = n_threads

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh and learn the rows in order.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,)
            The targets.

        Returns
        -------
        self
        """
        return self._fit_afresh(X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Go on learning. Any split of the rows into calls gives the model that `fit` does.

        After `set_params`, new values of lam, theta, step, t0 and n_threads apply from the next
        row on. A change to any other parameter raises a ValueError, because it needs a new `fit`.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,)
            The targets.

        Returns
        -------
        self
        """
        fitted = self.__sklearn_is_fitted__()
        _require_one_row_order(X, y)
        rows, targets = self._training_data(X, y)
        options = self._options_for(rows.shape[1])
        # The domain is passed as it was given, since the checked options have lost its labels.
        arguments = vars(options) | {"domain": self.domain}
        del arguments["discount"]
        learner = self._learner_with(options) if fitted else KernelLearner(**arguments)
        learner.update(rows, targets)
        self.learner_: KernelLearner = learner
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Evaluate the learnt function.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.

        Returns
        -------
        ndarray of shape (n,)
        """
        rows = self._rows_to_predict(X)
        return self.learner_.predict(rows)

    def _options_for(self, dim: int) -> _DescentOptions:
        options = {name: getattr(self, name) for name in _OPTION_NAMES if name != "gamma"}
        return _DescentOptions(
            self._kernel_for(dim), n_threads=self.n_threads, gamma=None, **options
        )

    def _learner_with(self, options: _DescentOptions) -> KernelLearner:
        """The fitted learner, or a copy with the step sizes that `set_params` has changed."""
        if options == _options_of(self.learner_):
            return self.learner_
        try:
            return _with_options(self.learner_, options)
        except ValueError as error:
            raise ValueError(f"{error}; call fit to start afresh") from None


class KernelRLSRegressor(_Regressor):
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
        if sample_weight is not None and not _floats("sample_weight", sample_weight).any():
            raise ValueError("every sample_weight is zero, so there is nothing to fit")
        return self._fit_afresh(X, y, sample_weight)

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
        _require_one_row_order(X, y, sample_weight)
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
