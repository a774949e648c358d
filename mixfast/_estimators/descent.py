"""The base of the estimators that hold a `KernelLearner`: its options, and the passes of `fit`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from mixfast._estimators.base import KernelEstimator, require_one_row_order
from mixfast._estimators.frequencies import unit_steps
from mixfast._learning.descent import DescentModel
from mixfast._learning.descent_learner import with_options
from mixfast._learning.landmarks import LandmarkDescent
from mixfast._learning.learner import KernelLearner
from mixfast._learning.losses import Hinge, Huber, Logistic, Loss, Pinball, Squared
from mixfast._learning.options import OPTION_NAMES, DescentOptions
from mixfast._learning.samples import checked_weights
from mixfast._lib.arrays import require_moderate
from mixfast._lib.checks import Floats, count
from mixfast._lib.limits import require_memory
from mixfast._storage.stored_model import options_of

REGRESSION_LOSSES = {"squared": Squared(), "huber": Huber(), "pinball": Pinball()}
CLASSIFICATION_LOSSES = {"logistic": Logistic(), "hinge": Hinge()}
# scikit-learn's names for our losses.
_ALIASES = {"log_loss": "logistic", "squared_error": "squared"}
# The rows that are gathered at a time. Their features fit in the cache.
_CHUNK = 1024


class DescentEstimator(KernelEstimator):
    """A subclass names its losses, and turns y into targets and those into a learner's outputs."""

    _LOSSES: ClassVar[Mapping[str, Loss]]
    learner_: KernelLearner

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh and learn the rows.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The features.
        y : array_like of shape (n,)
            The labels or targets. A regressor also takes the shape (n, k).
        sample_weight : float or array_like of shape (n,), optional
            At least 0, and not all 0. With `shuffle` it is how often each row counts, and without
            it the factor of each row's gradient.

        Returns
        -------
        self
        """
        return self._fit_afresh(self._fit, X, y, sample_weight)

    def _rows_and_targets(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Any]:
        raise NotImplementedError

    def _outputs(self, targets: Any) -> Floats:
        return targets

    def _automatic_passes(self, targets: Any, values: Floats, weights: Floats | None) -> int:
        """The passes to take, given the predictions of the first."""
        return 1

    def _samples(self, X: ArrayLike, y: ArrayLike, sample_weight: Any) -> tuple[Floats, Any, Any]:
        require_one_row_order(X, y, sample_weight)
        rows, targets = self._rows_and_targets(X, y)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(rows))
        return rows, targets, weights

    def _fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        if not isinstance(self.shuffle, bool | np.bool_):
            raise TypeError(f"shuffle must be True or False, not {self.shuffle!r}")
        n_passes = None if self.n_passes == "auto" else count("n_passes", self.n_passes, 1)
        samples = self._samples(X, y, sample_weight)
        if self.shuffle:
            self.learner_, self.n_passes_ = self._shuffled_fit(*samples, n_passes)
            return self
        self.n_passes_ = n_passes or 1
        for _ in range(self.n_passes_):
            self._go_on(*samples)
        return self

    def _go_on(self, rows: Floats, targets: Any, weights: Floats | None) -> Self:
        arguments, is_fitted = self._arguments(rows.shape[1]), self.__sklearn_is_fitted__()
        learner = self._fitted_with(arguments) if is_fitted else KernelLearner(**arguments)
        learner.update(rows, self._outputs(targets), sample_weight=weights)
        self.learner_ = learner
        return self

    def _shuffled_fit(
        self, rows: Floats, targets: Any, weights: Floats | None, n_passes: int | None
    ) -> tuple[KernelLearner, int]:
        learner = KernelLearner(**self._arguments(rows.shape[1]))
        rng = check_random_state(self.random_state)
        # Errors should name the rows by their places before the shuffle.
        DescentModel.new(options_of(learner), rows.shape[1]).check_points("X", rows)
        require_moderate("y", targets)
        steps, shares = unit_steps(rows, targets, weights)
        length = len(steps) + -len(steps) % learner.batch
        require_memory(
            32 * length, f"A pass of {length:,} steps", "Use fewer rows, or a smaller batch"
        )

        def shuffled() -> tuple[Any, Floats | None]:
            """The rows and the weights of a pass, which is filled up to whole batches."""
            order = np.resize(rng.permutation(len(steps)), length)
            return steps[order], None if shares is None else shares[order]

        order, weights = shuffled()
        on_landmarks = learner.budget and LandmarkDescent(learner, rows, order, n_passes != 1)

        def learn(order: Any, weights: Floats | None) -> Floats:
            if not on_landmarks:
                # One call, so that the learner can judge the whole run in advance.
                return learner.update(rows[order], self._outputs(targets[order]), weights)
            values = []
            for start in range(0, len(order), _CHUNK):
                part = slice(start, start + _CHUNK)
                outputs = self._outputs(targets[order[part]])
                some = None if weights is None else weights[part]
                values.append(on_landmarks.update(order[part], outputs, some))
            return np.concatenate(values)

        values = learn(order, weights)
        n_passes = n_passes or self._automatic_passes(targets[order], values, weights)
        for _ in range(n_passes - 1):
            learn(*shuffled())
        return on_landmarks.learner() if on_landmarks else learner, n_passes

    def _arguments(self, dim: int) -> dict[str, Any]:
        """Those of the learner."""
        names = [name for name in (*OPTION_NAMES, "batch", "n_threads") if hasattr(self, name)]
        special = {"kernel": self._kernel_for(dim), "loss": self._checked_loss(), "gamma": None}
        return {name: getattr(self, name) for name in names} | special

    def _checked_loss(self) -> Loss:
        loss, all_named = self.loss, REGRESSION_LOSSES | CLASSIFICATION_LOSSES
        if isinstance(loss, str):
            loss = all_named.get(_ALIASES.get(loss, loss))
        unfit = tuple(type(each) for name, each in all_named.items() if name not in self._LOSSES)
        if not isinstance(loss, Loss) or isinstance(loss, unfit):
            raise ValueError(
                f"loss must be one of {', '.join(self._LOSSES)}, as a name or from mixfast.losses, "
                f"or a Loss of your own; not {self.loss!r}"
            )
        return loss

    def _fitted_with(self, arguments: dict[str, Any]) -> KernelLearner:
        """The fitted learner, or a copy with the step sizes that `set_params` has changed."""
        options = DescentOptions(**arguments)
        if options == options_of(self.learner_):
            return self.learner_
        try:
            return with_options(self.learner_, options)
        except ValueError as error:
            raise ValueError(f"{error}; call fit to start afresh") from None
