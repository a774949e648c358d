"""The learner as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mixfast import kernels
from mixfast._learner import defaults as _defaults
from mixfast._learner.learner import KernelLearner
from mixfast._learner.options import OPTION_NAMES as _OPTION_NAMES
from mixfast._lib.checks import Floats
from mixfast._lib.extras import require_extra

require_extra("sklearn", "sklearn", "mixfast.sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["OnlineKernelRegressor"]


class OnlineKernelRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """One pass of kernel gradient descent over the rows, in order.

    The defaults suit standardised features and a centred target: there is no intercept. They are
    not the paper's schedule, which is lam=0.01, theta=0.75, step=1 and t0=1.

    Parameters
    ----------
    kernel : {"rbf", "matern", "polynomial", "sobolev"}, Kernel or callable, default "rbf"
        A name takes its parameters from the next four arguments.
    length_scale : float, sequence of float or "auto", default "auto"
        For "rbf" and "matern". "auto" is the square root of the number of features.
    nu : {0.5, 1.5, 2.5}, default 1.5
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
        lam: float = _defaults.SCHEDULE["lam"],
        theta: float = _defaults.SCHEDULE["theta"],
        step: float = _defaults.SCHEDULE["step"],
        t0: float = _defaults.SCHEDULE["t0"],
        domain: Any = None,
        method: str = "auto",
        tol: float = 1e-12,
        budget: int | None = None,
        average: bool = False,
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
        y : array_like of shape (n,)

        Returns
        -------
        self
        """
        self.__dict__.pop("learner_", None)
        return self.partial_fit(X, y)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Go on learning. Any split of the rows into calls gives the model that `fit` does.

        Parameters
        ----------
        X : array_like of shape (n, d)
        y : array_like of shape (n,)

        Returns
        -------
        self
        """
        fitted = self.__sklearn_is_fitted__()
        rows, targets = validate_data(
            self, X, y, reset=not fitted, dtype=np.float64, y_numeric=True
        )
        learner = self.learner_ if fitted else self._new_learner(rows.shape[1])
        learner.update(rows, targets)
        self.learner_: KernelLearner = learner
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Evaluate the learnt function.

        Parameters
        ----------
        X : array_like of shape (n, d)

        Returns
        -------
        ndarray of shape (n,)
        """
        check_is_fitted(self)
        return self.learner_.predict(validate_data(self, X, reset=False, dtype=np.float64))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def _new_learner(self, dim: int) -> KernelLearner:
        options = {name: getattr(self, name) for name in _OPTION_NAMES}
        return KernelLearner(self._kernel_for(dim), n_threads=self.n_threads, **options)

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
