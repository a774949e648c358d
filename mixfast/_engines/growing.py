"""What the engines share that keep every term in a tree of nodes and leaves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixfast._engines.base import Steps, TermEngine, Workload, require_no_overflow
from mixfast._lib.archive import require, require_array
from mixfast._lib.limits import require_memory


class GrowingEngine(TermEngine):
    """Its memory grows with the number of distinct inputs."""

    exact = True

    def require_feasible(self, work: Workload, steps: Steps, faster: Callable[[], str]) -> None:
        growth = min(work.n, work.distinct) * self.store.bytes_per_sample()
        n_bytes = work.at_once * min(self.store.bytes_held() + growth, self._most_bytes())
        require_memory(n_bytes, str(work), "Use fewer samples, or set a budget")

    def _most_bytes(self) -> float:
        """However long the run."""
        return math.inf


def require_known_epochs(state: dict[str, Any]) -> None:
    """For the lazy folds of src/mixfast/_core/epochs.pxd."""
    require_array(state["folds"], "folds", (None, 2))
    require_no_overflow(state["folds"])
    for name, rows in (("leaf_epochs", "leaves"), ("node_epochs", "nodes")):
        require_array(state[name], name, (len(state[rows]),), np.int64)
        require(((state[name] >= 0) & (state[name] < len(state["folds"]))).all(), "known epochs")
