"""The losses of gradient descent. A step needs only the derivative in the prediction.

A class with a derivative is a whole loss. If it also has a `_compiled_form`, which names a
function of src/simd/learning/losses.h, the loops call that in its place.
"""

import contextlib
import dataclasses
import functools
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mixfast._core.arrays import first_row_outside
from mixfast._core.learning.loss import CompiledLoss
from mixfast._lib.arrays import floats, require_moderate
from mixfast._lib.checks import LARGEST, Floats, real
from mixfast._lib.text import briefly, described
from mixfast._pickle import PickledByPublicName


class Loss(PickledByPublicName, ABC, home="mixfast.losses"):
    """The base class of losses. A subclass defines `derivative`, and should be convex in f.

    Your own loss is called from Python once for each step, which takes some microseconds. A larger
    `batch` shares that cost.

    Attributes
    ----------
    curvature : float
        A bound on the second derivative in f, away from any jumps of the first. It is 1 unless a
        subclass sets it. `KernelLearner.discarded` rests on it.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> class Poisson(mf.losses.Loss):
    ...     def derivative(self, f, y):
    ...         return np.exp(f) - y
    >>> f = mf.KernelLearner(mf.kernels.Constant(), loss=Poisson(), lam=0, gamma=0.1)
    >>> before = f.update(np.zeros(100), np.full(100, 3))
    >>> float(np.exp(f.predict(0)).round(3))
    3.0
    """

    curvature: ClassVar[float] = 1.0
    # Whether the derivative is bounded, so that no step size makes f grow geometrically.
    _is_bounded: ClassVar[bool] = False
    # The least and the most y, and whether it must be one of those two.
    _labels: ClassVar[tuple[float, float, bool]] = (-LARGEST, LARGEST, False)

    @abstractmethod
    def derivative(self, f: ArrayLike, y: ArrayLike) -> Floats:
        """The derivative of the loss in the prediction.

        Parameters
        ----------
        f, y : array_like
            Predictions and outputs. A learner passes arrays of the shape (samples, outputs).

        Returns
        -------
        ndarray
            A value for each pair.
        """

    @property
    def _compiled_form(self) -> tuple[str, float] | None:
        return None


class BuiltinLoss(Loss):
    """The base of the losses of mixfast, which are frozen dataclasses of JSON values."""

    def derivative(self, f: ArrayLike, y: ArrayLike) -> Floats:
        """The derivative of the loss in the prediction.

        Parameters
        ----------
        f, y : array_like
            Predictions and outputs, which are broadcast together.

        Returns
        -------
        ndarray
            A value for each pair.
        """
        return self._derivative(floats("f", f), floats("y", y))

    @abstractmethod
    def _derivative(self, f: Floats, y: Floats) -> Floats: ...

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # What is known of a parent's derivative says nothing of a user's.
        if cls.derivative is not BuiltinLoss.derivative:
            for name in ("_compiled_form", "_is_bounded"):
                setattr(cls, name, vars(Loss)[name])


@dataclasses.dataclass(frozen=True)
class Squared(BuiltinLoss):
    """Half the squared residual, which learns the conditional mean. The derivative is f - y.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.losses.Squared().derivative([1.0, 3.0], 2.0)
    array([-1.,  1.])
    """

    def _derivative(self, f: Floats, y: Floats) -> Floats:
        return f - y

    @property
    def _compiled_form(self) -> tuple[str, float]:
        return "squared", 0


@dataclasses.dataclass(frozen=True)
class Huber(BuiltinLoss):
    """Huber's loss, which outliers in y barely move. The derivative is f - y, clipped to +-delta.

    Parameters
    ----------
    delta : float, default 1.0
        The residual beyond which the loss is linear, above 0.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.losses.Huber(0.5).derivative([0.2, 100.0], 0.0)
    array([0.2, 0.5])
    """

    delta: float = 1.0
    _is_bounded = True

    def __post_init__(self) -> None:
        vars(self)["delta"] = real("delta", self.delta, 0, LARGEST, open_low=True)

    def _derivative(self, f: Floats, y: Floats) -> Floats:
        return np.clip(f - y, -self.delta, self.delta)

    @property
    def _compiled_form(self) -> tuple[str, float]:
        return "huber", self.delta


@dataclasses.dataclass(frozen=True)
class Pinball(BuiltinLoss):
    """The loss that learns a conditional quantile. The derivative is 1[y < f] - tau.

    A step moves f by at most gamma K(x, x), whatever the units of y. So scale y, or the steps.

    Parameters
    ----------
    tau : float, default 0.5
        The level of the quantile, between 0 and 1.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.losses.Pinball(0.9).derivative([-1.0, 1.0], 0.0).round(1)
    array([-0.9,  0.1])
    """

    tau: float = 0.5
    curvature, _is_bounded = 0.0, True

    def __post_init__(self) -> None:
        vars(self)["tau"] = real("tau", self.tau, 0, 1, open_low=True, open_high=True)

    def _derivative(self, f: Floats, y: Floats) -> Floats:
        return (y < f) - np.float64(self.tau)

    @property
    def _compiled_form(self) -> tuple[str, float]:
        return "pinball", self.tau


@dataclasses.dataclass(frozen=True)
class Logistic(BuiltinLoss):
    """The log loss for y in [0, 1], which learns the log odds. The derivative is sigmoid(f) - y.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.losses.Logistic().derivative(0.0, [0, 1])
    array([ 0.5, -0.5])
    """

    curvature, _is_bounded, _labels = 0.25, True, (0, 1, False)

    def _derivative(self, f: Floats, y: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -f)) - y

    @property
    def _compiled_form(self) -> tuple[str, float]:
        return "logistic", 0


@dataclasses.dataclass(frozen=True)
class Hinge(BuiltinLoss):
    """The loss of a support vector machine, for the labels 0 and 1. f > 0 predicts 1.

    The derivative is -s 1[s f < 1], where s = 2 y - 1.

    Examples
    --------
    >>> import mixfast as mf
    >>> mf.losses.Hinge().derivative([0.5, 2.0, 2.0], [1, 1, 0])
    array([-1.,  0.,  1.])
    """

    curvature, _is_bounded, _labels = 0.0, True, (0, 1, True)

    def _derivative(self, f: Floats, y: Floats) -> Floats:
        sign = 2 * y - 1
        return np.where(sign * f < 1, -sign, 0.0)

    @property
    def _compiled_form(self) -> tuple[str, float]:
        return "hinge", 0


SQUARED = Squared()
# The losses that a saved file may name.
_STORABLE: dict[str, type[Loss]] = {each.__name__: each for each in BuiltinLoss.__subclasses__()}


def checked_loss(loss: Any) -> Loss:
    if isinstance(loss, Loss):
        real("the loss's curvature", loss.curvature, 0, 1e50)
        return loss
    is_class = isinstance(loss, type) and issubclass(loss, Loss)
    hint = f"{loss.__name__}()" if is_class else "mixfast.losses.Huber(1.0)"
    raise TypeError(f"loss must be an instance of a Loss, such as {hint}, not {briefly(loss)}")


def is_squared(loss: Loss) -> bool:
    return loss._compiled_form == SQUARED._compiled_form


def is_users(loss: Loss) -> bool:
    """Whether each step calls Python for the derivative."""
    return loss._compiled_form is None


def follows_units_of_y(loss: Loss) -> bool:
    """Whether f stays small while y does."""
    return isinstance(loss, Squared | Huber) and not is_users(loss)


class FaultyDerivative(ValueError):
    """A user's loss has given what no step can take."""


def compiled_loss(loss: Loss) -> CompiledLoss:
    derivative = loss._compiled_form or functools.partial(_checked_derivative, loss)
    return CompiledLoss(derivative, loss.curvature, *loss._labels)


def _checked_derivative(loss: Loss, f: Floats, y: Floats) -> Floats:
    found = np.ascontiguousarray(loss.derivative(f, y), np.float64)
    if found.shape != y.shape:
        raise FaultyDerivative(
            f"the derivative of {described(loss)} must have the shape of f, which is {y.shape}, "
            f"not {found.shape}"
        )
    if not abs(found).max() <= LARGEST:
        place = np.argmin(abs(found) <= LARGEST)
        raise FaultyDerivative(
            f"the derivative of {described(loss)} is {found.flat[place]} at f = {f.flat[place]:g} "
            f"and y = {y.flat[place]:g}. If f has diverged, take smaller steps"
        )
    return found


@functools.cache
def _as_box(least: float, most: float) -> tuple[Floats, Floats]:
    return np.array([least], float), np.array([most], float)


def require_labels(loss: Loss, name: str, y: Floats, numbers: Any = None) -> None:
    """Refuse outputs that the loss does not take. Each sample has a row of them.

    The rows may have `numbers` of their own, for the message.
    """
    least, most, is_binary = loss._labels
    place = first_row_outside(y.reshape(-1, 1), *_as_box(least, most))
    if place < 0 and is_binary and (is_between := (y != least) & (y != most)).any():
        place = int(is_between.argmax())
    if place < 0:
        return
    row = place // (y.size // len(y))
    require_moderate(name, y[: row + 1])
    row = row if numbers is None else numbers[row]
    wanted = f"the labels {least} and {most}" if is_binary else f"labels from {least} to {most}"
    raise ValueError(
        f"row {row} of {name} holds {y.flat[place]:.15g}, but {loss!r} takes {wanted}. For two "
        "classes, pass y == positive_class"
    )


def loss_record(loss: Loss) -> dict[str, Any]:
    """The loss as JSON values, for a saved file."""
    if _STORABLE.get(type(loss).__name__) is not type(loss):
        raise ValueError(
            f"the loss {described(loss)} is code, which a saved model never holds; store this "
            "learner with pickle"
        )
    return {"kind": type(loss).__name__, **vars(loss)}


def loss_from(record: dict[str, Any]) -> Loss:
    """The inverse of `loss_record`."""
    fields = dict(record)
    if (kind := fields.pop("kind")) not in _STORABLE:
        raise ValueError(f"there is no loss named {kind!r}")
    return _STORABLE[kind](**fields)


def loss_fingerprint(loss: Loss, n_outputs: int) -> Any:
    """What a checkpoint compares: None for the default, a built-in loss's text, or some values."""
    if not is_users(loss):
        return None if is_squared(loss) else repr(loss)
    sizes = np.concatenate([np.geomspace(1e-12, 1e12, 25), np.linspace(0, 3, 13)])
    probes = np.concatenate([-sizes, sizes])
    # Each output gets the pairs in another order, in case the loss couples them.
    f, y = (
        np.column_stack([np.roll(each.ravel(), k) for k in range(n_outputs)])
        for each in np.meshgrid(probes, probes[::3])
    )
    # The loss need not be defined at all of those.
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        return np.arcsinh(np.asarray(loss.derivative(f, y), np.float64))
    return described(loss)
