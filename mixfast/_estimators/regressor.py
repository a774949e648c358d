"""`KernelLearner` as a scikit-learn regressor."""

from typing import Any, Self

from numpy.typing import ArrayLike

from mixfast._estimators.base import KernelRegressor
from mixfast._estimators.descent import REGRESSION_LOSSES, DescentEstimator
from mixfast._learning.losses import Loss
from mixfast._learning.options import STANDARDISED_SCHEDULE
from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats
from mixfast._storage.upgrades.unversioned import upgrade_attributes


class OnlineKernelRegressor(KernelRegressor, DescentEstimator):
    """Kernel gradient descent over the rows: by default one pass, in order.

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
    loss : {"squared", "huber", "pinball"} or Loss, default "squared"
        The names stand for ``Huber(1)`` and the median, ``Pinball(0.5)``, of `mixfast.losses`.
    lam, theta, step, t0 : float, default 0, 0.5, 0.5 and 500
        The regularisation and the step sizes, as for `mixfast.KernelLearner`.
    batch, domain, method, tol, budget, average
        As for `mixfast.KernelLearner`.
    shuffle : bool, default False
        If True, `fit` takes the rows in a random order, whatever their given one, and a row of
        weight 3 counts as three rows. With a `budget`, it also draws the centres in advance.
    n_passes : int, default 1
        How often `fit` goes through the rows.
    random_state : int, RandomState or None, default 0
        The seed for `shuffle`.
    n_threads : int, optional
        As for `mixfast.KernelLearner`.

    Attributes
    ----------
    learner_ : KernelLearner
        The fitted learner.
    n_passes_ : int
        The passes that `fit` took.

    Examples
    --------
    >>> import numpy as np
    >>> from mixfast.sklearn import OnlineKernelRegressor
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> y = np.sin(X[:, 0]) + X[:, 1]
    >>> OnlineKernelRegressor().fit(X, y).score(X, y) > 0.95
    True
    """

    _LOSSES = REGRESSION_LOSSES

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        length_scale: Any = "auto",
        nu: float = 1.5,
        degree: int = 2,
        coef0: float = 1.0,
        loss: str | Loss = "squared",
        lam: float = STANDARDISED_SCHEDULE["lam"],
        theta: float = STANDARDISED_SCHEDULE["theta"],
        step: float = STANDARDISED_SCHEDULE["step"],
        t0: float = STANDARDISED_SCHEDULE["t0"],
        batch: int = 1,
        domain: Any = None,
        method: str = "auto",
        tol: float = 1e-12,
        budget: int | None = None,
        average: bool | int = False,
        shuffle: bool = False,
        n_passes: int = 1,
        random_state: Any = 0,
        n_threads: int | None = None,
    ) -> None:
        self.kernel, self.length_scale = kernel, length_scale
        self.nu, self.degree, self.coef0 = nu, degree, coef0
        self.loss, self.lam, self.batch = loss, lam, batch
        self.theta, self.step, self.t0 = theta, step, t0
        self.domain, self.method, self.tol = domain, method, tol
        self.budget, self.average, self.n_threads = budget, average, n_threads
        self.shuffle, self.n_passes, self.random_state = shuffle, n_passes, random_state

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Go on learning, in one pass over the rows in order.

        Any split of the rows into calls gives the same model, which by default is that of `fit`.

        After `set_params`, new values of lam, theta, step, t0 and n_threads apply from the next
        row on. A change to another option of the learner raises a ValueError: it needs a new `fit`.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,) or (n, k)
            The targets.
        sample_weight : float or array_like of shape (n,), optional
            The factor of each row's gradient, at least 0.

        Returns
        -------
        self
        """
        return self._go_on(*self._samples(X, y, sample_weight))

    def predict(self, X: ArrayLike) -> Floats:
        """Evaluate the learnt function.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.

        Returns
        -------
        ndarray of shape (n,), or (n, k) for several outputs
        """
        rows = self._rows_to_predict(X)
        return self.learner_.predict(rows)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_attributes("sklearn.OnlineKernelRegressor", state))

    def _rows_and_targets(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        rows, targets = self._training_data(X, y)
        return rows, floats("y", targets[:, 0] if targets.shape[1:] == (1,) else targets)
