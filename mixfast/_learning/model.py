"""What a kind of learner consists of: a public class, and the model behind it.

The public class derives from `StoredLearner`. It checks its arguments, and holds a lock. Once the
dimension of the inputs is known, it builds a `LearnerModel`, which does the arithmetic. That
interface is all that simulations and error meters use.
"""

import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from mixfast._core.lock import Lock
from mixfast._learning.engines.base import Evaluable, Expansion, Workload
from mixfast._learning.features.basis import Basis
from mixfast._learning.kernels.base import kernel_from, record_of
from mixfast._learning.losses import loss_from, loss_record
from mixfast._learning.schedules import Power
from mixfast._learning.space import Space
from mixfast._lib.arrays import require_moderate
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._storage.stored_model import StoredModel

# A model that stops at a multiple of this many steps goes on with the bits of one that never
# stopped. Stopping at another step may change the rounding.
EXACT_PAUSE = 256


class LearnerModel(ABC):
    """The state of a learner for inputs of a known dimension, and its update rule.

    A model has no lock, and checks samples only when it is asked. Its `options` are a frozen
    dataclass of the public class's arguments, with a `kernel`.
    """

    options: Any
    dim: int
    # The shape of one sample's outputs: () or (k,).
    output_shape: tuple[int, ...] = ()
    # The kernel on the box that the inputs must stay in, if the model has such a box.
    space: Space | None = None

    @classmethod
    @abstractmethod
    def new(cls, options: Any, dim: int, output_shape: tuple[int, ...] = ()) -> Self:
        """A model that holds the function 0."""

    @classmethod
    @abstractmethod
    def from_state(cls, options: Any, state: dict[str, Any]) -> Self:
        """The inverse of `get_state`. The state may come from a damaged file, so it is checked."""

    @abstractmethod
    def get_state(self) -> dict[str, Any]:
        """JSON values and arrays from which learning continues bit for bit."""

    def copy(self) -> Self:
        return self.from_state(self.options, self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        """For a simulation's workers. A user's pickle holds the public learner instead."""
        return self.from_state, (self.options, self.get_state())

    @property
    @abstractmethod
    def n_seen(self) -> int:
        """The number of samples learnt."""

    @property
    @abstractmethod
    def method(self) -> str:
        """The name of the algorithm, as a simulation's result reports it."""

    @property
    @abstractmethod
    def function(self) -> Evaluable:
        """The learnt function."""

    @abstractmethod
    def fingerprint(self, x: Floats) -> dict[str, Any]:
        """The settings, beside the kernel, that a checkpoint compares. x has typical inputs."""

    # Planning work.

    @abstractmethod
    def require_feasible(self, work: Workload) -> None:
        """Refuse work that is sure to diverge, or to pass the limits on time and memory."""

    @abstractmethod
    def step_cost(self, work: Workload) -> float:
        """Nominal nanoseconds for one step of the work."""

    def warn_if_due(self, work: Workload, stacklevel: int, prefix: str = "") -> None:  # noqa: B027
        """Warn if the work will be slow or inaccurate. The message starts with `prefix`."""

    def prepare_for(self, work: Workload, pool: Pool) -> None:  # noqa: B027
        """Change at once to the form that the work would end in."""

    def expect(self, n: int) -> None:  # noqa: B027
        """Take the hint that n more distinct inputs are coming."""

    @property
    def uses_threads(self) -> bool:
        """Whether `learn_some` keeps the threads of its pool busy."""
        return False

    # Learning.

    @abstractmethod
    def check_points(self, name: str, x: Floats) -> None:
        """Refuse inputs that the model cannot take. Messages call them `name`."""

    def check_outputs(self, name: str, y: Floats) -> None:
        """Refuse rows that `learn_some` cannot take as its y."""
        require_moderate(name, y)

    @abstractmethod
    def learn_some(self, x: Floats, y: Floats, pool: Pool) -> int:
        """Learn the first samples, for some hundredths of a second. Returns how many.

        A row of y has a sample's outputs, and then its next state if the rule needs that.
        """

    # For a model that converges to f_lambda.

    @property
    def fixed_lam(self) -> float:
        """The lam of the f_lambda that the model converges to, or 0 if there is none."""
        return 0.0

    def distance_from(self, other: Expansion, own_values: Floats, pool: Pool) -> float:
        """The distance in the K-norm, given the learnt function's values on the other's grid."""
        raise NotImplementedError

    # For a model on a fixed basis, whose errors follow from its coordinates.

    @property
    def basis(self) -> Basis | None:
        """The basis on which the learnt function is held, or None."""
        return None

    def coordinates(self) -> Floats:
        """The learnt function's weights on `basis`."""
        raise NotImplementedError

    def features(self, x: Floats) -> Floats:
        """The values of the functions of `basis`, in a row for each point."""
        raise NotImplementedError


class StoredLearner(StoredModel):
    """The base of the public learners. Their options have a kernel, and perhaps other objects."""

    _MODEL: ClassVar[type[LearnerModel]]
    _lock: Lock

    @property
    def n_seen(self) -> int:
        """The number of samples learnt so far. The learner holds f_t with t = n_seen + 1."""
        return 0 if self._model is None else self._model.n_seen

    def __repr__(self) -> str:
        public: Any = public_class_of(self)
        parameters = inspect.signature(public).parameters
        changed = [
            f", {name}={value!r}"
            for name, value in vars(self._options).items()
            if name != "kernel" and name in parameters and value != parameters[name].default
        ]
        return f"{public.__name__}({self._options.kernel!r}{''.join(changed)})"

    def _reported_settings(self) -> dict[str, Any]:
        return dict(vars(self._options))

    @staticmethod
    def _to_record(settings: dict[str, Any]) -> dict[str, Any]:
        powers = {k: dict(vars(value)) for k, value in settings.items() if isinstance(value, Power)}
        loss = {"loss": loss_record(settings["loss"])} if "loss" in settings else {}
        return settings | powers | loss | {"kernel": record_of(settings["kernel"])}

    @staticmethod
    def _from_record(record: dict[str, Any]) -> dict[str, Any]:
        others = {k: value for k, value in record.items() if k not in ("kernel", "loss")}
        powers = {k: Power(**value) for k, value in others.items() if isinstance(value, dict)}
        loss = {"loss": loss_from(record["loss"])} if "loss" in record else {}
        return {"kernel": kernel_from(record["kernel"])} | others | powers | loss


def public_class_of(learner: StoredLearner) -> type[StoredLearner]:
    """The class of mixfast that a learner belongs to, even if it is of a user's subclass."""
    return next(each for each in type(learner).__mro__ if "_MODEL" in vars(each))


def model_class_of(learner: StoredLearner) -> type[LearnerModel]:
    return learner._MODEL


def reported_settings(learner: StoredLearner) -> dict[str, Any]:
    """The learner's part of a simulation's `settings`: whatever affects its iterates."""
    return learner._reported_settings()
