"""What a simulation returns."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._engines.settings import METHODS
from mixfast._lib import archive as _archive
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import Floats

ERRORS = ("error_k", "error_rho", "error_total")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SimulationResult:
    """Errors of f_t, which has seen t - 1 samples. Each has shape (n_runs, len(t)).

    Attributes:
        t: The checkpoints.
        error_k: |f_t - f_lambda| in the K-norm, or None if lam = 0.
        error_rho: |f_t - f_lambda| in the rho-norm, or None if lam = 0.
        error_total: |f_t - f_rho| in the rho-norm.
        method: The engine that ran.
        seed: An `rng` that repeats the runs, if `rng` was a whole number or None.
    """

    t: NDArray[np.int64]
    error_k: Floats | None
    error_rho: Floats | None
    error_total: Floats
    method: str
    seed: int | None

    def save(self, path: _archive.PathLike) -> None:
        """Write a file that `mixfast.load` reads. The write is atomic."""
        _archive.write(path, "simulation", vars(self))

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> "SimulationResult":
        result = cls(**{field.name: document[field.name] for field in dataclasses.fields(cls)})
        require_array(result.t, "t", (None,), np.int64)
        require_array(result.error_total, "error_total", (None, len(result.t)))
        if result.error_k is not None or result.error_rho is not None:
            for name in ERRORS[:2]:
                require_array(document[name], name, result.error_total.shape)
        require(result.method in METHODS[1:], "a known engine")
        require(result.seed is None or type(result.seed) is int, "a whole seed")
        return result


SimulationResult.__module__ = "mixfast"
