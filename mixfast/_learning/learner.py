"""`KernelLearner`: the checks of a user's inputs, and a lock, around a `DescentModel`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
from mixfast._core.arrays import first_row_outside
from mixfast._core.handles import LearnerHandle
from mixfast._learning.descent import DescentModel
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.model import StoredLearner
from mixfast._learning.options import RELATIVE_STEPS, DescentOptions, named_coordinates
from mixfast._learning.schedules import Power
from mixfast._lib.arrays import floats, points, require_moderate
from mixfast._lib.checks import LARGEST, Floats, count
from mixfast._lib.columns import Names, column_names, in_known_order, in_row_order, row_names
from mixfast._lib.threads import Pool
from mixfast._storage.stored_model import option

_LARGEST_Y = np.array([LARGEST])

Initial: TypeAlias = "KernelLearner | tuple[ArrayLike, ArrayLike] | None"


class KernelLearner(StoredLearner):
    """Regularised gradient descent in a reproducing kernel Hilbert space, one sample at a time.

    After t - 1 samples the learner holds f_t, where::

        f_{t+1} = (1 - gamma_t lam_t) f_t + gamma_t (y_t - f_t(x_t)) K(x_t, .)
        gamma_t = step / ((lam_1 + C_K^2) (1 + (t - 1) / t0)^theta),   C_K^2 = sup K(x, x)

    Parameters
    ----------
    kernel : Kernel or callable
        From `mixfast.kernels`, or a function as for `kernels.Custom`.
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
        mean of f_N, ..., f_t, and with f_t while t < N.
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
    n_threads: int | None = option("n_threads")

    _KIND, _OPTIONS, _MODEL = "learner", DescentOptions, DescentModel
    _options: DescentOptions
    _model: DescentModel | None

    def __init__(
        self,
        kernel: Kernel | Callable[[Floats, Floats], ArrayLike],
        *,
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
        n_threads: int | None = None,
        initial: Initial = None,
    ) -> None:
        # The options turn a bare function into a Kernel, which their annotation cannot say.
        given: Any = kernel
        options = DescentOptions(
            given, lam, theta, step, t0, domain, method, tol, budget, average, n_threads, gamma
        )
        super().__init__(options)
        self._columns = named_coordinates(self.kernel, domain)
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

    def update(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Learn n samples in order.

        Parameters
        ----------
        x : array_like of shape (n,) or (n, d)
            The column names of the first data frame are kept, and later frames are read by name.
        y : array_like of shape (n,)
            If x and y are pandas objects with the same labels, their rows are paired by label.

        Returns
        -------
        ndarray of shape (n,)
            The prediction for each sample, made just before it was learnt.
        """
        with self._lock:
            return self._update(x, in_row_order("y", y, "x", x), column_names(x))

    def learn_one(self, x: ArrayLike, y: float) -> float:
        """Learn one sample.

        Parameters
        ----------
        x : float or array_like of shape (d,)
        y : float

        Returns
        -------
        float
            The prediction made before learning.
        """
        with self._lock:
            model = self._model
            if model is not None:
                # The fast path takes plain valid floats, and gives None for anything else.
                prediction = model.descent.learn_one(x, y, model.pending_warning.n_seen)
                if prediction is not None:
                    return prediction
            point, target = floats("x", x), floats("y", y)
            if point.ndim > 1 or target.ndim > 0:
                raise ValueError(
                    f"learn_one takes one point and one number, not shapes {point.shape} and "
                    f"{target.shape}; update takes many"
                )
            return float(self._update(point.reshape(1, -1), target.reshape(1), row_names(x))[0])

    def predict(self, x: ArrayLike) -> Floats:
        """Evaluate the learnt function.

        Parameters
        ----------
        x : float or array_like of shape (n,) or (n, d)

        Returns
        -------
        ndarray of shape (n,)
            A number if x is a number.
        """
        given = floats("x", x)
        array = given.reshape(1) if given.ndim == 0 else given
        with self._lock, Pool(self.n_threads) as pool:
            rows, model = self._checked_points(array, column_names(x))
            model.engine.require_time_to_predict(len(rows))
            values = model.engine.predict(rows, pool)
        return values[0] if given.ndim == 0 else values

    def norm(self) -> float:
        """The norm of the learnt function in the kernel's Hilbert space.

        Returns
        -------
        float
        """
        with self._lock, Pool(self.n_threads) as pool:
            return 0.0 if self._model is None else self._model.engine.norm(pool)

    def handle(self, dim: int = 1) -> embed.Learner:
        """A handle through which Cython code can step this learner without the GIL.

        The handle shares the learner's state; it is no copy.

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
            return LearnerHandle(model.descent, self._lock, model.check_points)

    def _reported_settings(self) -> dict[str, Any]:
        unused = dict.fromkeys(RELATIVE_STEPS if self.gamma else ())
        settings = (
            vars(self._options) | unused | {"initial_norm": self.norm() if self._model else 0.0}
        )
        del settings["n_threads"]
        return settings

    def _model_from(self, initial: Initial) -> DescentModel | None:
        options = self._options
        if not isinstance(initial, KernelLearner):
            terms = _checked_terms(initial, options.dim, self._columns)
            return DescentModel.from_terms(options, *terms)
        if self._columns and initial._columns not in (None, self._columns):
            raise ValueError(
                f"initial has the columns {list(initial._columns or ())}, so the length scales and "
                f"the domain must have those labels in that order, not {list(self._columns)}"
            )
        if not terms_of(initial.kernel).is_same_function(terms_of(self.kernel)):
            raise ValueError(
                f"initial has the kernel {initial.kernel!r}, but this learner has {self.kernel!r}"
            )
        with initial._lock:
            return initial._model and DescentModel.from_function_of(options, initial._model)

    def _checked_points(self, x: ArrayLike, names: Names = None) -> tuple[Floats, DescentModel]:
        """The inputs as rows, and a model for them. A new one is kept only by the caller."""
        rows = points("x", x, self._model.dim if self._model else self._options.dim)
        rows = in_known_order("x", rows, names, self._columns)
        model = self._model or DescentModel.new(self._options, rows.shape[1])
        model.check_points("x", rows)
        return rows, model

    def _update(self, x: ArrayLike, y: ArrayLike, names: Names) -> Floats:
        rows, model = self._checked_points(x, names)
        targets = floats("y", y)
        if targets.shape != (len(rows),):
            raise ValueError(
                f"x has {len(rows)} rows, so y must have shape ({len(rows)},), not {targets.shape}"
            )
        if first_row_outside(targets[:, None], -_LARGEST_Y, _LARGEST_Y) >= 0:
            require_moderate("y", targets)
        if len(rows) == 0:
            return np.empty(0)
        work = model.workload(rows)
        model.require_feasible(work)
        model.warn_if_due(work, stacklevel=3)
        model.expect(len(rows))
        self._model, self._columns = model, self._columns or names
        with Pool(self.n_threads) as pool:
            return model.learn(rows, targets, pool)


def _checked_terms(initial: Any, dim: int | None, columns: Names) -> tuple[Floats, Floats]:
    """The centres and coefficients of an `initial` that is not a learner."""
    if not isinstance(initial, tuple | list) or len(initial) != 2:
        raise TypeError("initial must be a KernelLearner or a pair (centres, coefficients)")
    centres = points("initial's centres", initial[0], dim)
    centres = in_known_order("initial", centres, column_names(initial[0]), columns)
    coefficients = floats(
        "initial's coefficients", in_row_order("coefficients", initial[1], "centres", initial[0])
    )
    if coefficients.shape != (len(centres),):
        raise ValueError(
            f"initial has {len(centres)} centres, so its coefficients must have shape "
            f"({len(centres)},), not {coefficients.shape}"
        )
    require_moderate("initial's coefficients", coefficients)
    return centres, coefficients


def _columns_of(initial: Initial) -> Names:
    if isinstance(initial, KernelLearner):
        return initial._columns
    return None if initial is None else column_names(initial[0])


def with_options(learner: KernelLearner, options: DescentOptions) -> KernelLearner:
    """A copy that goes on from the same function and step number, with other step sizes."""
    if fixed := learner._options.fixed_differences(options):
        raise ValueError(f"{' and '.join(fixed)} cannot change once learning has begun")
    changed = KernelLearner.__new__(KernelLearner)
    changed.__setstate__(learner.__getstate__() | {"settings": vars(options)})
    return changed


def has_model(learner: KernelLearner) -> bool:
    """Whether `initial` or some samples have fixed the dimension of the learner's inputs."""
    return learner._model is not None


def copy_of_model(learner: KernelLearner) -> DescentModel | None:
    """A copy of the learner's model, or None if the dimension of its inputs is not known yet."""
    with learner._lock:
        return learner._model and learner._model.copy()
