"""What every public learner shares: options, a model behind a lock, and their stored form."""

import json
from typing import Any, ClassVar

from mixfast._core.lock import Lock
from mixfast._kernels.records import kernel_from, record_of
from mixfast._lib import archive
from mixfast._lib.columns import Names, stored_names
from mixfast._pickle import PickledByPublicName

STATE_FORMAT = 1


def option(name: str) -> Any:
    return property(lambda self: getattr(self._options, name), doc="As given. Read-only.")


class StoredLearner(PickledByPublicName):
    """A subclass names its kind of file, and the classes of its options and its model.

    The options are a dataclass with a `kernel`. The model has `dim`, `get_state` and `from_state`.
    """

    _KIND: ClassVar[str]
    _OPTIONS: ClassVar[Any]
    _MODEL: ClassVar[Any]

    def __init__(self, options: Any) -> None:
        self.metadata: dict[str, Any] = {}
        self._options, self._lock = options, Lock()
        self._model: Any = None
        self._columns: Names = None

    def save(self, path: archive.PathLike) -> None:
        """Write a file from which `mixfast.load` continues bit for bit.

        Parameters
        ----------
        path : str or path-like
            A file that is already there survives any failure.
        """
        state = self.__getstate__()
        document = {
            "settings": state["settings"] | {"kernel": record_of(self._options.kernel)},
            "model": state["model"],
            "columns": state["columns"],
            "metadata": json.dumps(self.metadata),
        }
        archive.write(path, self._KIND, document)

    def _repr_as(self, public: Any) -> str:
        defaults = public.__init__.__kwdefaults__
        changed = [
            f", {name}={value!r}"
            for name, value in vars(self._options).items()
            if name in defaults and value != defaults[name]
        ]
        return f"{public.__name__}({self._options.kernel!r}{''.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and arrays only, so that a pickle does not depend on private classes."""
        with self._lock:
            return {
                "format": STATE_FORMAT,
                "settings": dict(vars(self._options)),
                "model": self._model and self._model.get_state(),
                "columns": self._columns and list(self._columns),
                "metadata": dict(self.metadata),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > STATE_FORMAT:
            raise ValueError("this learner was stored by a newer mixfast; upgrade to load it")
        StoredLearner.__init__(self, self._OPTIONS(**state["settings"]))
        if state["model"] is not None:
            self._model = self._MODEL.from_state(self._options, state["model"])
        self._columns = stored_names(state.get("columns"), self._model and self._model.dim)
        self.metadata = {**state["metadata"]}


def from_document(kind: type[StoredLearner], document: dict[str, Any]) -> StoredLearner:
    """The inverse of `save`."""
    options = document["settings"] | {"kernel": kernel_from(document["settings"]["kernel"])}
    state = {"settings": options, "metadata": json.loads(document["metadata"])}
    learner = kind.__new__(kind)
    learner.__setstate__(document | state | {"format": STATE_FORMAT})
    return learner
