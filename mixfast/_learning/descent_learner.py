"""What `KernelLearner` and `KernelTD` share: checks of input, and a lock, around a model."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from mixfast._learning.descent import DescentModel
from mixfast._learning.intervals.interval import confidence_interval
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.losses import Loss, require_labels
from mixfast._learning.model import StoredLearner
from mixfast._learning.options import RELATIVE_STEPS, DescentOptions, named_coordinates
from mixfast._learning.samples import checked_weights, require_output_shape
from mixfast._learning.schedules import Power
from mixfast._lib.arrays import floats, points, require_moderate
from mixfast._lib.checks import Floats, real
from mixfast._lib.columns import Names, column_names, in_known_order, in_row_order, output_names
from mixfast._lib.threads import Pool
from mixfast._storage.archive import require
from mixfast._storage.stored_model import option

Initial: TypeAlias = "DescentLearner | tuple[ArrayLike, ArrayLike] | None"
Learner = TypeVar("Learner", bound="DescentLearner")


class DescentLearner(StoredLearner):
    """The base of the public learners that take gradient steps."""

    kernel: Kernel = option("kernel")
    lam: float | Power = option("lam")
    gamma: float | Power | None = option("gamma")
    theta: float = option("theta")
    step: float = option("step")
    t0: float = option("t0")
    domain: tuple[Any, Any] | None = option("domain")
    tol: float = option("tol")
    budget: int | None = option("budget")
    average: bool | int = option("average")
    intervals: bool = option("intervals")
    loss: Loss = option("loss")
    batch: int = option("batch")
    n_threads: int | None = option("n_threads")

    _OPTIONS = DescentOptions
    _options: DescentOptions
    _model: DescentModel | None

    def __init__(self, initial: Initial, **given: Any) -> None:
        super().__init__(options := DescentOptions(**given))
        self._columns = named_coordinates(self.kernel, given["domain"])
        self._model = None if initial is None else self._model_from(initial)
        self._columns = self._columns or _columns_of(initial)
        # Bad options should fail here, not at the first update. But `simulate` may yet supply a
        # domain, and a user's kernel cannot be called until the dimension is known.
        cannot_call_kernel = options.dim is None and not terms_of(self.kernel).vectorised
        if options.lacks_domain or cannot_call_kernel:
            options.best_case_engine(options.dim or 1)
        elif self._model is None:
            # Some engine serves any space, unless a method or a budget is asked for.
            is_free = options.method == "auto" and not options.budget
            (options.space if is_free else options.engine)(options.dim or 1)

    @property
    def method(self) -> str:
        """The engine in use. Until the input dimension is known, the engine for one dimension."""
        options = self._options
        return self._model.method if self._model else options.engine(options.dim or 1).name

    @property
    def discarded(self) -> float:
        """A bound on the K-norm of the change that `budget` and dropped terms have made.

        Predictions are within C_K times this of the exact ones, beside the deviation that `tol`
        allows the other engines.
        """
        with self._lock:
            return 0.0 if self._model is None else self._model.engine.store.discarded()

    def predict(self, x: ArrayLike, *, average: bool | None = None) -> Floats:
        """Evaluate the learnt function.

        Parameters
        ----------
        x : float or array_like of shape (n,) or (n, d)
        average : bool, optional
            False gives the last iterate of a learner that averages. By default it gives the mean.

        Returns
        -------
        ndarray of shape (n,) or (n, k)
            It lacks the first axis if x is a number.
        """
        if not (average is None or isinstance(average, bool | np.bool_)):
            raise TypeError(f"average must be True, False or None, not {average!r}")
        if average and not self.average:
            raise ValueError("this learner has kept no mean; make it with average=True")
        given = floats("x", x)
        array = given.reshape(1) if given.ndim == 0 else given
        with self._lock, Pool(self.n_threads) as pool:
            rows, model = self._checked_points(array, column_names(x))
            model.finish_step(pool)
            model.engine.require_time_to_predict(len(rows))
            scaling = model.engine.store.scaling
            try:
                scaling.shows_iterate = average is not None and not average
                values = model.engine.predict(rows, pool).reshape(len(rows), *model.output_shape)
            finally:
                scaling.shows_iterate = False
        return values[0] if given.ndim == 0 else values

    def confidence_interval(self, x: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
        """Confidence intervals for f_lambda(x), the limit of the learner, from this one run.

        The learner must have ``intervals=True``, and the samples must be stationary. They may
        depend on each other. Each interval holds for its own point, and is no range for a new y.

        Parameters
        ----------
        x : float or array_like of shape (n,) or (n, d)
        level : float, default 0.95
            The probability that an interval covers f_lambda(x).

        Returns
        -------
        low, high : ndarray
            In the shape that `predict` gives. The prediction lies between them. It is off-centre
            as far as it is biased, by the start or by large steps.

        Raises
        ------
        ValueError
            If the run is too short, has not forgotten its start, or has data that drift.

        Examples
        --------
        >>> import numpy as np
        >>> import mixfast as mf
        >>> rng = np.random.default_rng(0)
        >>> x = mf.CopulaChain(mf.copulas.Gaussian(0.9)).sample(100_000, rng=rng)
        >>> f = mf.KernelLearner(
        ...     mf.kernels.Linear(), lam=0, t0=100, domain=(0, 1), average=True, intervals=True
        ... )
        >>> before = f.update(x, 2 * x + rng.normal(size=len(x)))
        >>> low, high = f.confidence_interval(0.5)
        >>> bool(0.98 < low < 1 < high < 1.02)
        True
        """
        if not self.intervals:
            raise ValueError(
                "this learner has kept no record of its run; make it with average=True and "
                "intervals=True"
            )
        level = real("level", level, 0, 1, open_low=True, open_high=True)
        given = floats("x", x)
        array = given.reshape(1) if given.ndim == 0 else given
        with self._lock, Pool(self.n_threads) as pool:
            rows, model = self._checked_points(array, column_names(x))
            model.finish_step(pool)
            low, high = confidence_interval(model, rows, level, pool)
        return (low[0], high[0]) if given.ndim == 0 else (low, high)

    def norm(self) -> float:
        """The norm of the learnt function in the kernel's Hilbert space.

        Returns
        -------
        float
            With several outputs, the root of the sum of their squared norms.
        """
        with self._lock, Pool(self.n_threads) as pool:
            if self._model is None:
                return 0.0
            self._model.finish_step(pool)
            return self._model.engine.norm(pool)

    def _reported_settings(self) -> dict[str, Any]:
        unused = dict.fromkeys(RELATIVE_STEPS if self.gamma else ())
        settings = (
            vars(self._options) | unused | {"initial_norm": self.norm() if self._model else 0.0}
        )
        del settings["n_threads"], settings["intervals"]
        if settings["discount"] is None:
            del settings["discount"]
        return settings

    def _restore(self, state: dict[str, Any]) -> None:
        has_discount = state["settings"].get("discount") is not None
        require(has_discount == hasattr(type(self), "discount"), "a discount only for a KernelTD")
        super()._restore(state)

    def _model_from(self, initial: Initial) -> DescentModel | None:
        options = self._options
        if not isinstance(initial, DescentLearner):
            terms = _checked_terms(initial, options.dim, self._columns)
            model = DescentModel.from_terms(options, *terms)
            model.output_names = output_names(initial[1]) if initial else None
            return model
        if self._columns and initial._columns not in (None, self._columns):
            raise ValueError(
                f"initial has the columns {list(initial._columns or ())}, so the length scales and "
                f"the domain must have those labels in that order, not {list(self._columns)}"
            )
        if not terms_of(initial.kernel).is_same_function(terms_of(self.kernel)):
            raise ValueError(
                f"initial has the kernel {initial.kernel!r}, but this learner has {self.kernel!r}"
            )
        with initial._lock, Pool(initial.n_threads) as pool:
            if not initial._model:
                return None
            initial._model.finish_step(pool)
            model = DescentModel.from_function_of(options, initial._model)
            model.output_names = initial._model.output_names
            return model

    def _checked_points(self, x: ArrayLike, names: Names = None) -> tuple[Floats, DescentModel]:
        """The inputs as rows, and a model for them. A new one is kept only by the caller."""
        rows = self._rows_of(x, names)
        model = self._model or DescentModel.new(self._options, rows.shape[1])
        model.check_points("x", rows)
        return rows, model

    def _rows_of(self, x: ArrayLike, names: Names) -> Floats:
        rows = points("x", x, self._model.dim if self._model else self._options.dim)
        return in_known_order("x", rows, names, self._columns)

    def _update(
        self,
        x: ArrayLike,
        names: Names,
        y_name: str,
        y: ArrayLike,
        y_names: Names,
        sample_weight: Any,
        x_next: ArrayLike | None = None,
        next_names: Names = None,
    ) -> Floats:
        """Check some samples and learn them. Each of the `names` has an argument's columns."""
        rows, outputs, earlier = self._rows_of(x, names), floats(y_name, y), self._model
        require_output_shape(y_name, outputs, len(rows), earlier.output_shape if earlier else None)
        model = earlier or DescentModel.new(self._options, rows.shape[1], outputs.shape[1:])
        model.check_points("x", rows)
        known_outputs, columns = model.output_names or y_names, self._columns or names
        outputs = np.ascontiguousarray(in_known_order(y_name, outputs, y_names, known_outputs))
        require_labels(self.loss, y_name, outputs)
        weights = next_rows = None
        if sample_weight is not None:
            weights = np.ascontiguousarray(checked_weights(sample_weight, len(rows)))
        if x_next is not None:
            next_rows = points("x_next", x_next, model.dim)
            if len(next_rows) != len(rows):
                raise ValueError(f"x has {len(rows)} rows, but x_next has {len(next_rows)}")
            next_rows = in_known_order("x_next", next_rows, next_names, columns)
            model.check_points("x_next", next_rows)
        if len(rows) == 0:
            return np.empty(outputs.shape)
        work = model.workload(rows, weights is not None)
        model.require_feasible(work)
        model.warn_if_due(work, stacklevel=3)
        model.expect(len(rows))
        before = earlier, self._columns
        self._model, self._columns = model, columns
        try:
            with Pool(self.n_threads) as pool:
                predictions = model.learn(rows, outputs, pool, weights, next_rows)
        finally:
            if model.n_seen:
                model.output_names = known_outputs
            else:
                self._model, self._columns = before
        return in_known_order(y_name, predictions, known_outputs, y_names)


def _checked_terms(initial: Any, dim: int | None, columns: Names) -> tuple[Floats, Floats]:
    """The centres and coefficients of an `initial` that is not a learner."""
    if not isinstance(initial, tuple | list) or len(initial) != 2:
        raise TypeError("initial must be a KernelLearner or a pair (centres, coefficients)")
    centres = points("initial's centres", initial[0], dim)
    centres = in_known_order("initial", centres, column_names(initial[0]), columns)
    coefficients = floats(
        "initial's coefficients", in_row_order("coefficients", initial[1], "centres", initial[0])
    )
    if (
        coefficients.shape[:1] != (len(centres),)
        or coefficients.ndim > 2
        or 0 in coefficients.shape[1:]
    ):
        raise ValueError(
            f"initial has {len(centres)} centres, so its coefficients must have shape "
            f"({len(centres)},) or ({len(centres)}, k), not {coefficients.shape}"
        )
    require_moderate("initial's coefficients", coefficients)
    return centres, coefficients.T


def _columns_of(initial: Initial) -> Names:
    if isinstance(initial, DescentLearner):
        return initial._columns
    return None if initial is None else column_names(initial[0])


def with_options(learner: Learner, options: DescentOptions) -> Learner:
    """A copy that goes on from the same function and step number, with other step sizes."""
    if fixed := learner._options.fixed_differences(options):
        raise ValueError(f"{' and '.join(fixed)} cannot change once learning has begun")
    changed = object.__new__(type(learner))
    changed.__setstate__(learner.__getstate__() | {"settings": vars(options)})
    return changed


def has_model(learner: DescentLearner) -> bool:
    """Whether `initial` or some samples have fixed the dimension of the learner's inputs."""
    return learner._model is not None


def copy_of_model(learner: DescentLearner) -> DescentModel | None:
    """A copy of the learner's model, or None if the dimension of its inputs is not known yet."""
    with learner._lock:
        return learner._model and learner._model.copy()
