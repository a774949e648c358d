"""What a simulation returns."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._engines.choice import engine_names
from mixfast._lib import archive
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import Floats
from mixfast._pickle import PickledByPublicName

ERRORS = ("error_k", "error_rho", "error_total")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SimulationResult(PickledByPublicName):
    """The errors that `simulate` measured, for each run and each t.

    The rho-norm is that of L2 of the stationary law, and f_rho is the problem's target.

    Attributes
    ----------
    t : ndarray of int, of shape (m,)
        The times of the measurements. f_t has seen t - 1 samples.
    error_k : ndarray of shape (n_runs, m), or None if lam = 0
        |f_t - f_lambda| in the K-norm.
    error_rho : ndarray of shape (n_runs, m), or None if lam = 0
        |f_t - f_lambda| in the rho-norm.
    error_total : ndarray of shape (n_runs, m)
        |f_t - f_rho| in the rho-norm.
    method : str
        The engine that ran.
    seed : int or None
        An `rng` that repeats the runs, if `rng` was a whole number or None.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square)
    >>> result = mf.simulate(problem, mf.KernelLearner(mf.kernels.RBF(0.3)), 100, n_runs=4, rng=7)
    >>> result.t.tolist(), result.error_total.shape, result.seed
    ([1, 2, 3, 6, 10, 18, 32, 56, 100], (4, 9), 7)
    """

    t: NDArray[np.int64]
    error_k: Floats | None
    error_rho: Floats | None
    error_total: Floats
    method: str
    seed: int | None

    def save(self, path: archive.PathLike) -> None:
        """Write a file that `mixfast.load` reads.

        Parameters
        ----------
        path : str or path-like
            A file that is already there survives any failure.
        """
        archive.write(path, "simulation", vars(self))


def result_from_document(document: dict[str, Any]) -> SimulationResult:
    """The inverse of `SimulationResult.save`."""
    fields = dataclasses.fields(SimulationResult)
    result = SimulationResult(**{field.name: document[field.name] for field in fields})
    require_array(result.t, "t", (None,), np.int64)
    require_array(result.error_total, "error_total", (None, len(result.t)))
    if result.error_k is not None or result.error_rho is not None:
        for name in ERRORS[:2]:
            require_array(document[name], name, result.error_total.shape)
    require(result.method in engine_names(), "a known engine")
    require(result.seed is None or type(result.seed) is int, "a whole seed")
    return result
