"""The online learner: input checks and a lock around one of the compiled engines."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
from mixfast._core.engine import first_row_outside
from mixfast._core.handles import LearnerHandle
from mixfast._core.lock import Lock
from mixfast._engines import driving as _engines
from mixfast._engines.settings import Settings, as_kernel
from mixfast._learner import initial as _initial
from mixfast._learner.forewarn import require_feasible
from mixfast._learner.kernel_records import kernel_from, record_of
from mixfast._learner.model import Model
from mixfast._lib import archive as _archive
from mixfast._lib.checks import LARGEST, Floats, count, floats, points, require_moderate
from mixfast._lib.limits import require_time
from mixfast._lib.threads import Pool
from mixfast.kernels import Kernel

STATE_FORMAT = 1
_LARGEST_Y = np.array([LARGEST])

Initial: TypeAlias = "KernelLearner | tuple[ArrayLike, ArrayLike] | None"


def _setting(name: str) -> Any:
    return property(lambda self: getattr(self._settings, name), doc="As given. Read-only.")


class KernelLearner:
    """Regularised gradient descent in a reproducing kernel Hilbert space, one sample at a time.

        f_{t+1} = (1 - gamma_t lam) f_t + gamma_t (y_t - f_t(x_t)) K(x_t, .)
        gamma_t = step / ((lam + C_K^2) (1 + (t - 1) / t0)^theta),   C_K^2 = sup K(x, x)

    Args:
        kernel: From `mixfast.kernels`, or a function as for `kernels.Custom`.
        lam: The regularisation, at least 0.
        theta: The decay of the step size, in [0, 1]. 0 is a constant step.
        step: The first step's relative size. Below 2 it is always stable.
        t0: The number of steps over which the decay sets in.
        domain: (low, high), each a number or one for each dimension. Inputs must lie inside.
            The spectral engine and the Sobolev and polynomial kernels need it.
        method: "direct", "spectral" or "tree", or "auto" for the fastest that can serve.
        tol: How far from the exact iterate an engine may go to save work, relative to max|y|.
        budget: A cap on the stored terms. This approximates: see `discarded`.
        average: Predict with the mean of f_1, ..., f_t instead of f_t.
        n_threads: For `update` and `predict`; None is one for each core. It changes no bit.
        initial: f_1, as a learner with the same kernel or as (centres, coefficients). Else 0.

    Attributes:
        metadata: A dict for your own JSON values, which is saved with the learner.
    """

    kernel: Kernel = _setting("kernel")
    lam: float = _setting("lam")
    theta: float = _setting("theta")
    step: float = _setting("step")
    t0: float = _setting("t0")
    domain: tuple[Any, Any] | None = _setting("domain")
    tol: float = _setting("tol")
    budget: int | None = _setting("budget")
    average: bool = _setting("average")
    n_threads: int | None = _setting("n_threads")

    def __init__(
        self,
        kernel: Kernel | Callable[[Floats, Floats], ArrayLike],
        *,
        lam: float = 0.01,
        theta: float = 0.75,
        step: float = 1.0,
        t0: float = 1.0,
        domain: Any = None,
        method: str = "auto",
        tol: float = 1e-12,
        budget: int | None = None,
        average: bool = False,
        n_threads: int | None = None,
        initial: Initial = None,
    ) -> None:
        kernel = as_kernel(kernel)
        self.metadata: dict[str, Any] = {}
        self._settings = settings = Settings(
            kernel, lam, theta, step, t0, domain, method, tol, budget, average, n_threads
        )
        self._lock = Lock()
        self._model: Model | None = None
        if isinstance(initial, KernelLearner):
            if initial.kernel._terms != kernel._terms:
                raise ValueError(
                    f"initial has the kernel {initial.kernel!r}, but this learner has {kernel!r}"
                )
            with initial._lock:
                self._model = initial._model and _initial.from_model(settings, initial._model)
        elif initial is not None:
            self._model = _initial.from_terms(
                settings, *_initial.check_terms(initial, settings.dim)
            )
        # A function may need inputs of a dimension that is not known yet.
        premature = settings.dim is None and any(term.kind == "custom" for term in kernel._terms)
        if self._model is None and not settings.lacks_domain and not premature:
            # Bad settings should fail here. Without a domain, simulate may yet supply one.
            _engines.choose(settings.setup(settings.dim or 1), method)

    @property
    def n_seen(self) -> int:
        """The samples learnt so far. The current iterate is f_t with t = n_seen + 1."""
        return 0 if self._model is None else self._model.engine.n_seen

    @property
    def method(self) -> str:
        """The engine in use. Until the input dimension is known, the engine for one dimension."""
        return self._model_for(self._settings.dim or 1).choice.method

    @property
    def discarded(self) -> float:
        """A bound on the K-norm of the change that `budget` and dropped terms have made.

        Predictions are within C_K times this of the exact ones.
        """
        with self._lock:
            return 0.0 if self._model is None else self._model.engine.discarded()

    def update(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Learn n samples in order: x is (n,) or (n, d), and y is (n,).

        Returns each f_t(x_t), as predicted before learning y_t.
        """
        with self._lock:
            return self._update(x, y)

    def learn_one(self, x: ArrayLike, y: float) -> float:
        """Learn one sample: x is a number or (d,). Returns the prediction made before learning."""
        with self._lock:
            model = self._model
            if model is not None and model.engine.n_seen + 1 < model.notice.n_seen:
                prediction = model.engine.learn_one(x, y)
                if prediction is not None:
                    return prediction
            point, target = floats("x", x), floats("y", y)
            if point.ndim > 1 or target.ndim > 0:
                raise ValueError(
                    f"learn_one takes one point and one number, not shapes {point.shape} and "
                    f"{target.shape}; update takes many"
                )
            return float(self._update(point.reshape(1, -1), target.reshape(1))[0])

    def predict(self, x: ArrayLike) -> Floats:
        """The (n,) values at n points: x is (n,) or (n, d). A number gives a number."""
        array = floats("x", x)
        with self._lock, Pool(self.n_threads) as pool:
            rows, model = self._checked_points(array.reshape(1) if array.ndim == 0 else array)
            if model.choice.method == "direct":
                seconds = 1e-9 * len(rows) * model.engine.step_cost()
                require_time(seconds, f"Predicting at {len(rows):,} points", "Use fewer points")
            values = _engines.predict(model.engine, rows, pool)
        return values[0] if array.ndim == 0 else values

    def norm(self) -> float:
        """The norm of the predicting function in the kernel's Hilbert space."""
        with self._lock, Pool(self.n_threads) as pool:
            return 0.0 if self._model is None else _engines.norm(self._model.engine, pool)

    def save(self, path: _archive.PathLike) -> None:
        """Write a file from which `mixfast.load` continues bit for bit. The write is atomic."""
        state = self.__getstate__()
        document = {
            "settings": state["settings"] | {"kernel": record_of(self.kernel)},
            "model": state["model"],
            "metadata": json.dumps(self.metadata),
        }
        _archive.write(path, "learner", document)

    def handle(self, dim: int = 1) -> embed.Learner:
        """This very learner, for Cython code to step on points of `dim` coordinates.

        See docs/embedding.md.
        """
        with self._lock:
            self._model = self._checked_points(np.empty((0, count("dim", dim, 1))))[1]
            return LearnerHandle(self._model, self._lock)

    def __repr__(self) -> str:
        defaults = KernelLearner.__init__.__kwdefaults__ or {}
        changed = [
            f", {name}={value!r}"
            for name, value in vars(self._settings).items()
            if name in defaults and value != defaults[name]
        ]
        return f"KernelLearner({self.kernel!r}{''.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and arrays only, so that a pickle does not depend on private classes."""
        with self._lock:
            model = self._model and self._model.get_state()
        settings, metadata = dict(vars(self._settings)), dict(self.metadata)
        return {"format": STATE_FORMAT, "settings": settings, "model": model, "metadata": metadata}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > STATE_FORMAT:
            raise ValueError("this learner was stored by a newer mixfast; upgrade to load it")
        self._settings = Settings(**state["settings"])
        self._lock = Lock()
        stored = state["model"]
        self._model = None if stored is None else Model.from_state(self._settings, stored)
        self.metadata = {**state["metadata"]}

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> "KernelLearner":
        settings = document["settings"] | {"kernel": kernel_from(document["settings"]["kernel"])}
        learner = cls.__new__(cls)
        learner.__setstate__(
            {
                "format": STATE_FORMAT,
                "settings": settings,
                "model": document["model"],
                "metadata": json.loads(document["metadata"]),
            }
        )
        return learner

    def _model_for(self, dim: int) -> Model:
        return self._model or Model.new(self._settings, dim)

    def _checked_points(self, x: ArrayLike) -> tuple[Floats, Model]:
        rows = points("x", x, self._model.setup.dim if self._model else self._settings.dim)
        model = self._model_for(rows.shape[1])
        model.check_points("x", rows)
        return rows, model

    def _update(self, x: ArrayLike, y: ArrayLike) -> Floats:
        rows, model = self._checked_points(x)
        targets = floats("y", y)
        if targets.shape != (len(rows),):
            raise ValueError(
                f"x has {len(rows)} rows, so y must have shape ({len(rows)},), not {targets.shape}"
            )
        if first_row_outside(targets[:, None], -_LARGEST_Y, _LARGEST_Y) >= 0:
            require_moderate("y", targets)
        if len(rows) == 0:
            return np.empty(0)
        require_feasible(model.setup, model.engine, len(rows))
        model.warn_if_due(model.engine.n_seen + len(rows), stacklevel=3)
        model.engine.expect(len(rows))
        self._model = model
        with Pool(self.n_threads) as pool:
            return _engines.learn(model.engine, rows, targets, pool)


KernelLearner.__module__ = "mixfast"
