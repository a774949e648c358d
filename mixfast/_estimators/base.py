"""What the estimators share: a kernel given by name, checks of data, and a `learner_`.

scikit-learn validates the data, and a mixfast learner in `learner_` does the work.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from mixfast import kernels
from mixfast._learning.kernels.custom import as_kernel
from mixfast._learning.options import length_scale, named_coordinates
from mixfast._lib import columns
from mixfast._lib.arrays import floats, require_unmasked_numbers
from mixfast._lib.checks import Floats
from mixfast._pickle import PickledByPublicName
from mixfast._storage.stored_model import columns_of


def require_one_row_order(X: Any, y: Any, sample_weight: Any = None) -> None:
    """Refuse a y or weights whose index is that of X in another order.

    mixfast pairs rows by label, but scikit-learn by position, and it may shuffle y on purpose.
    """
    # scikit-learn cuts folds by position too, so indexes that agree only in part say nothing.
    targets, weights = columns.paired("X", X, y, sample_weight, strict=False)
    if targets is not y or weights is not sample_weight:
        name = "sample_weight" if targets is y else "y"
        raise ValueError(
            f"{name} has the index of the samples in another order. To pair the rows by position, "
            f"as scikit-learn does, pass {name}.to_numpy(); to pair them by label, align them "
            f"first, as with {name}.loc[X.index]"
        )


class KernelEstimator(PickledByPublicName, BaseEstimator, home="mixfast.sklearn"):  # type: ignore[misc]
    """The base of all the estimators."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def _fit_afresh(self, learn: Callable[..., Self], X: Any, y: Any, sample_weight: Any) -> Self:
        if sample_weight is not None and not floats("sample_weight", sample_weight).any():
            raise ValueError("every sample_weight is zero, so there is nothing to fit")
        before = dict(vars(self))
        self.__dict__.pop("learner_", None)
        try:
            return learn(X, y, sample_weight)
        except BaseException:
            # A refused fit leaves the last one usable.
            self.__dict__ = before
            raise

    def _validated(self, X: ArrayLike, y: Any, **checks: bool) -> tuple[Floats, Any]:
        require_unmasked_numbers("X", X)
        is_first = not self.__sklearn_is_fitted__()
        rows, y = validate_data(self, X, y, reset=is_first, dtype=np.float64, order="C", **checks)
        return self._in_kernel_order(rows), y

    def _automatic_length(self, dim: int) -> float:
        return length_scale(dim)

    def _in_kernel_order(self, rows: Floats) -> Floats:
        """The rows, with named columns in the order of any labelled length scales or domain."""
        given = getattr(self, "feature_names_in_", None)
        if given is None:
            return rows
        if self.__sklearn_is_fitted__():
            known = columns_of(self.learner_)
        else:
            kernel = as_kernel(self._kernel_for(len(given)))
            known = named_coordinates(kernel, getattr(self, "domain", None))
        return columns.in_known_order("X", rows, tuple(given), known)

    def _rows_to_predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        require_unmasked_numbers("X", X)
        return self._in_kernel_order(validate_data(self, X, reset=False, dtype=np.float64))

    def _kernel_for(self, dim: int) -> Any:
        if not isinstance(self.kernel, str):
            return self.kernel
        automatic = isinstance(self.length_scale, str) and self.length_scale == "auto"
        length = self._automatic_length(dim) if automatic else self.length_scale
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


class KernelRegressor(RegressorMixin, KernelEstimator):  # type: ignore[misc]
    """The base of the regressors, which may have several outputs."""

    # The columns of y at the first fit. A `learner_` that was assigned has had no such fit.
    _output_names: columns.Names = None

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination, R^2, of the predictions.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,) or (n, k)
            The targets.
        sample_weight : array_like of shape (n,), optional
            The weight of each row, at least 0.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        require_unmasked_numbers("y", y)
        require_unmasked_numbers("sample_weight", sample_weight)
        require_one_row_order(X, y, sample_weight)
        return super().score(X, self._in_output_order(y), sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        require_unmasked_numbers("y", y)
        if not self.__sklearn_is_fitted__():
            self._output_names = columns.output_names(y)
        return self._validated(X, self._in_output_order(y), y_numeric=True, multi_output=True)

    def _in_output_order(self, y: Any) -> Any:
        """The targets, with named columns in the order that they had at the first fit."""
        given, known = columns.output_names(y), self._output_names
        return columns.in_known_order("y", floats("y", y), given, known) if given and known else y
