"""Checks of what a saved `Descent` holds beside its store. The file may be damaged."""

from typing import Any

import numpy as np

from mixfast._learning.engines.base import Engine, require_terms
from mixfast._lib.checks import count, real
from mixfast._storage.archive import require, require_array


def check_guards(state: dict[str, Any], has_divergence_guard: bool) -> None:
    real("usual_size", state.get("usual_size", 0), 0)
    if has_divergence_guard:
        for name in ("largest_y", "first_norm"):
            real(name, state[name], 0)
        for each in state["excursion"]:
            real("excursion", each, 0)


def check_open_batch(state: dict[str, Any], batch: int, engine: Engine) -> None:
    """Require the samples that n_seen leaves over, or a whole batch if its step is open."""
    waiting = state.get("open_batch")
    n, is_open = (len(waiting["x"]), waiting["step"] is not None) if waiting else (0, False)
    left_over = state["n_seen"] % batch
    is_whole = is_open and left_over == 0 and n == batch <= state["n_seen"]
    require(is_whole if is_open else n == left_over, "the batch's samples")
    if not waiting:
        return
    require_array(waiting["x"], "the batch's x", (n, engine.space.dim))
    terms = np.hstack([waiting["x"], waiting["derivatives"]])
    require_terms(terms, "the batch", engine.space, engine.n_outputs)
    count("n_added", waiting["n_added"], 0, n - 1 if is_open else 0)
    for name in ("largest_y", "total_weight"):
        real(name, waiting[name], 0)
    if is_open:
        require_array(waiting["step"], "the open step", (4,))
