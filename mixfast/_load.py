"""Opening whatever a `save` method wrote."""

from collections.abc import Callable
from typing import Any

from mixfast._learner.learner import KernelLearner
from mixfast._lib import archive as _archive
from mixfast._study.result import SimulationResult

_READERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "learner": KernelLearner._from_document,
    "simulation": SimulationResult._from_document,
}


def load(path: _archive.PathLike) -> Any:
    """The KernelLearner or SimulationResult that was saved at `path`.

    No code in the file is run. One that is truncated, foreign, inconsistent or from a newer mixfast
    raises a ValueError that says so.
    """
    with _archive.reading(path) as document:
        _archive.require(document["kind"] in _READERS, f"a {' or a '.join(_READERS)} in it")
        return _READERS[document["kind"]](document)
