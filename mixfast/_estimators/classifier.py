"""`KernelLearner` as a scikit-learn classifier, with one output for each class against the rest."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from mixfast._core.learning.scaling import MOST_OUTPUTS
from mixfast._estimators.base import require_one_row_order
from mixfast._estimators.descent import CLASSIFICATION_LOSSES, DescentEstimator
from mixfast._learning.kernels.custom import as_kernel
from mixfast._learning.losses import Logistic, Loss
from mixfast._lib.arrays import require_unmasked_numbers
from mixfast._lib.checks import Floats, real

# n_passes="auto" takes at most so many passes, and begins none that would end past so many steps.
_MOST_PASSES, _MOST_STEPS = 16, 30_000
# The constant that is added to the kernel. A larger one would slow the learning of the rest.
_INTERCEPT = 0.1


def _is_logistic(classifier: "OnlineKernelClassifier") -> bool:
    # After `set_params`, the fitted function is still that of the earlier loss.
    loss = classifier.learner_.loss if hasattr(classifier, "learner_") else classifier.loss
    if not (isinstance(loss, Logistic) or loss in ("logistic", "log_loss")):
        raise AttributeError(f"probabilities need loss='logistic', not {loss!r}")
    return True


class OnlineKernelClassifier(ClassifierMixin, DescentEstimator):  # type: ignore[misc]
    """Kernel logistic regression, or a support vector machine, by averaged gradient descent.

    The defaults suit standardised features. With more than two classes, each is learnt against the
    rest, and all share the kernel's values.

    Parameters
    ----------
    kernel : {"rbf", "matern", "polynomial", "sobolev"}, Kernel or callable, default "rbf"
        A name takes its parameters from the next four arguments.
    length_scale : float, sequence of float or "auto", default "auto"
        For "rbf" and "matern". "auto" is the square root of half the number of features, which is
        scikit-learn's ``gamma=1 / n_features``.
    nu, degree, coef0
        As for `OnlineKernelRegressor`.
    loss : {"logistic", "hinge"} or Loss, default "logistic"
        Only the logistic loss gives probabilities.
    lam, theta, step, t0 : float, default 0, 0.5, 2 and 20000
        The regularisation and the step sizes, as for `mixfast.KernelLearner`.
    batch, domain, method, tol
        As for `mixfast.KernelLearner`.
    budget : int or None, default 128
        The most centres that are kept. More are slower, and fit many features or classes better.
        None gives the exact iterate, whose time may be quadratic.
    average : bool or int, default True
        As for `mixfast.KernelLearner`.
    shuffle : bool, default True
        If True, `fit` takes the rows in a random order, whatever their given one, and a row of
        weight 3 counts as three rows. With a `budget`, it also draws the centres in advance.
    n_passes : int or "auto", default "auto"
        How often `fit` goes through the rows. "auto" is one pass without `shuffle` or on many rows,
        and otherwise from 2 to 16: the more, the fewer mistakes the first pass made.
    random_state : int, RandomState or None, default 0
        The seed for `shuffle`.
    n_threads : int, optional
        As for `mixfast.KernelLearner`.
    class_weight : dict or "balanced", optional
        A factor for the weights of each class. "balanced" gives all classes the same total, and
        is only for `fit`.
    fit_intercept : bool, default True
        Whether 0.1 is added to the kernel, so that far from the data the classes are not even.

    Attributes
    ----------
    classes_ : ndarray of shape (k,)
        The labels, sorted. There may be from 2 to 256.
    learner_ : KernelLearner
        The fitted learner, whose values are those of `decision_function`.
    n_passes_ : int
        The passes that `fit` took.

    Examples
    --------
    >>> import numpy as np
    >>> from mixfast.sklearn import OnlineKernelClassifier
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> y = np.where(np.hypot(*X.T) < 1, "near", "far")
    >>> model = OnlineKernelClassifier().fit(X, y)
    >>> model.predict([[0, 0], [2, 1]]).tolist()
    ['near', 'far']
    >>> model.predict_proba([[0, 0]]).round(1)
    array([[0., 1.]])
    """

    _LOSSES = CLASSIFICATION_LOSSES

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        length_scale: Any = "auto",
        nu: float = 1.5,
        degree: int = 2,
        coef0: float = 1.0,
        loss: str | Loss = "logistic",
        lam: float = 0.0,
        theta: float = 0.5,
        step: float = 2.0,
        t0: float = 20_000.0,
        batch: int = 1,
        domain: Any = None,
        method: str = "auto",
        tol: float = 1e-12,
        budget: int | None = 128,
        average: bool | int = True,
        shuffle: bool = True,
        n_passes: int | str = "auto",
        random_state: Any = 0,
        n_threads: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.kernel, self.length_scale = kernel, length_scale
        self.nu, self.degree, self.coef0 = nu, degree, coef0
        self.loss, self.lam, self.batch = loss, lam, batch
        self.theta, self.step, self.t0 = theta, step, t0
        self.domain, self.method, self.tol = domain, method, tol
        self.budget, self.average, self.n_threads = budget, average, n_threads
        self.shuffle, self.n_passes, self.random_state = shuffle, n_passes, random_state
        self.class_weight, self.fit_intercept = class_weight, fit_intercept

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Go on learning, in one pass over the rows in order.

        Any split of the rows into calls gives the model that `fit` does with ``shuffle=False``.
        `set_params` acts as for `OnlineKernelRegressor.partial_fit`.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,)
            The labels.
        classes : array_like of shape (k,), optional
            All the labels that may come. The first call needs them.
        sample_weight : float or array_like of shape (n,), optional
            The factor of each row's gradient, at least 0.

        Returns
        -------
        self
        """
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the labels at once, so it is only for fit. Pass "
                "a dict, such as one from sklearn.utils.class_weight.compute_class_weight"
            )
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            self._set_classes(unique_labels(classes))
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ValueError(
                f"classes must stay {self.classes_.tolist()}, not {classes!r}; call fit to start "
                "afresh"
            )
        return self._go_on(*self._samples(X, y, sample_weight))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Evaluate the learnt functions. With the logistic loss they are log-odds.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.

        Returns
        -------
        ndarray of shape (n, k)
            For two classes the shape is (n,), and a value above 0 stands for ``classes_[1]``.
        """
        rows = self._rows_to_predict(X)
        return self.learner_.predict(rows)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.

        Returns
        -------
        ndarray of shape (n,)
        """
        best = _best(self.decision_function(X))
        return self.classes_[best]

    @available_if(_is_logistic)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class. Those against the rest are scaled to sum to 1.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.

        Returns
        -------
        ndarray of shape (n, k)
            The columns are in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    @available_if(_is_logistic)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.

        Returns
        -------
        ndarray of shape (n, k)
        """
        from scipy.special import log_expit, log_softmax

        if (values := self.decision_function(X)).ndim == 1:
            return log_expit(np.column_stack([-values, values]))
        return log_softmax(log_expit(values), axis=1)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of the rows whose class is predicted.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,)
            The labels.
        sample_weight : array_like of shape (n,), optional
            The weight of each row, at least 0.

        Returns
        -------
        float
        """
        _require_unmasked(y)
        require_unmasked_numbers("sample_weight", sample_weight)
        require_one_row_order(X, y, sample_weight)
        return super().score(X, y, sample_weight)

    def _automatic_length(self, dim: int) -> float:
        return math.sqrt(dim / 2)

    def _kernel_for(self, dim: int) -> Any:
        kernel = super()._kernel_for(dim)
        return as_kernel(kernel) + _INTERCEPT if self.fit_intercept else kernel

    def _set_classes(self, classes: NDArray[Any]) -> None:
        if len(classes) < 2:
            raise ValueError(f"a classifier needs 2 classes or more, not {len(classes)} class")
        if len(classes) > MOST_OUTPUTS:
            raise ValueError(
                f"there are {len(classes):,} classes, but the most is {MOST_OUTPUTS}; for more, "
                "use sklearn.multiclass.OneVsRestClassifier"
            )
        self.classes_ = classes

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        self.__dict__.pop("classes_", None)
        return super()._fit(X, y, sample_weight)

    def _rows_and_targets(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[np.intp]]:
        """The targets are places in `classes_`."""
        _require_unmasked(y)
        rows, labels = self._validated(X, y)
        if not hasattr(self, "classes_"):
            check_classification_targets(labels)
            self._set_classes(np.unique(labels))
        if not (is_known := np.isin(labels, self.classes_)).all():
            row = int(np.argmin(is_known))
            raise ValueError(
                f"row {row} of y holds {labels.item(row)!r}, which is not among the classes "
                f"{self.classes_.tolist()}"
            )
        return rows, np.searchsorted(self.classes_, labels)

    def _samples(self, X: ArrayLike, y: ArrayLike, sample_weight: Any) -> tuple[Floats, Any, Any]:
        rows, codes, weights = super()._samples(X, y, sample_weight)
        if self.class_weight is None:
            return rows, codes, weights
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)
        else:
            given = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
            factors = np.array([real("each class_weight", each, 0, 1e50) for each in given])
        return rows, codes, factors[codes] * (1 if weights is None else weights)

    def _outputs(self, targets: Any) -> Floats:
        k = len(self.classes_)
        return (targets if k == 2 else targets[:, None] == np.arange(k)).astype(np.float64)

    def _automatic_passes(self, targets: Any, values: Floats, weights: Floats | None) -> int:
        """Four times the ratio of signal to noise in the second half of the first pass.

        Stopping early is what regularises: clean labels gain from many passes, and noise from none.
        """
        late = slice(len(targets) // 2, None)
        weights = np.ones(len(targets)) if weights is None else weights
        targets, weights, guesses = targets[late], weights[late], _best(values[late])
        mistakes = weights[guesses != targets].sum() + weights.mean()
        mistakes_of_majority = weights.sum() - np.bincount(targets, weights).max()
        wanted = max(2, round(4 * (mistakes_of_majority / mistakes - 1)))
        return max(1, min(wanted, _MOST_PASSES, _MOST_STEPS // len(values)))


def _best(values: Floats) -> NDArray[np.intp]:
    return (values > 0).astype(np.intp) if values.ndim == 1 else values.argmax(axis=1)


def _require_unmasked(y: Any) -> None:
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError("y has masked entries; drop or fill them first")
