"""Loading a saved learner, forecaster, simulation result or sweep."""

import functools
from collections.abc import Callable
from typing import Any

from mixfast._forecasting.forecaster import Forecaster
from mixfast._forecasting.forecaster_set import set_from_document
from mixfast._learning.learner import KernelLearner
from mixfast._learning.rls import KernelRLS
from mixfast._learning.temporal_difference import KernelTD
from mixfast._simulation.result import result_from_document
from mixfast._simulation.sweep_result import sweep_from_document
from mixfast._storage import archive
from mixfast._storage.stored_model import from_document

_READERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "learner": functools.partial(from_document, KernelLearner),
    "td": functools.partial(from_document, KernelTD),
    "rls": functools.partial(from_document, KernelRLS),
    "forecaster": functools.partial(from_document, Forecaster),
    "forecasters": set_from_document,
    "simulation": result_from_document,
    "sweep": sweep_from_document,
}


def load(path: archive.PathLike) -> Any:
    """Open a file that the `save` method of a learner, a forecaster, a result or a sweep wrote.

    No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file to open.

    Returns
    -------
    KernelLearner, KernelTD, KernelRLS, Forecaster, ForecasterSet, SimulationResult or Sweep
        The object that was saved.

    Raises
    ------
    ValueError
        If the file is truncated or inconsistent, or was not written by this or an earlier mixfast.

    Examples
    --------
    >>> import tempfile
    >>> import mixfast as mf
    >>> f = mf.KernelLearner(mf.kernels.RBF(0.3))
    >>> before = f.update([0.1, 0.5], [1.0, 2.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     f.save(f"{folder}/model.npz")
    ...     g = mf.load(f"{folder}/model.npz")
    >>> g.n_seen, bool(g.predict(0.3) == f.predict(0.3))
    (2, True)
    """
    with archive.reading(path) as document:
        archive.require(document["kind"] in _READERS, "a model or a simulation in it")
        return _READERS[document["kind"]](document)
