"""How far one run has come, which is what its file in a checkpoint holds.

That is its model, with its generators at the start of the current block of samples. From those it
continues bit for bit.
"""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mixfast._learning.model import LearnerModel
from mixfast._lib.checks import Floats, count
from mixfast._simulation.plan import SimulationPlan
from mixfast._simulation.samples import Origin
from mixfast._storage import archive
from mixfast._storage.archive import require, require_array


class RangeCount(NamedTuple):
    """How many of a process's inputs lay outside the range of its held-out stretch."""

    n_outside: int = 0
    n_checked: int = 0
    # The position of the last samples that were counted. A resumed run sees them again.
    position: int = -1


class RunState(NamedTuple):
    """A run in progress, or a finished one. Without a model, it can only start again."""

    # For each t so far, what `SimulationPlan.measure` gave.
    measured: dict[int, Floats]
    # The checksum of each of the first blocks of samples, by position.
    checksums: dict[int, Floats]
    range_count: RangeCount = RangeCount()
    n_seen: int = 0
    model: dict[str, Any] | None = None
    origin: Origin | None = None
    # The file that it was read from.
    path: Path | None = None

    def measured_at(self, times: Sequence[int]) -> Floats:
        return np.array([self.measured[t] for t in times])

    def checked_model(self, plan: SimulationPlan) -> LearnerModel:
        """A new model in this state."""
        if not self.model:
            return plan.first_model.copy()
        with blaming_run_file(self.path):
            model = plan.model_from(self.model)
            require(model.n_seen == self.n_seen, "a model at the stored step")
        return model

    def record(self) -> dict[str, Any]:
        """The contents of the run's file."""
        times = sorted(self.measured)
        rows = np.ascontiguousarray(self.measured_at(times).T) if times else np.empty((6, 0))
        return {
            "t": np.array(times, np.int64),
            "errors": rows[:3],
            "uncertainties": rows[3:6],
            "observed": rows[6:] if len(rows) > 6 else None,
            "checksums": np.array([*self.checksums.values()]).reshape(-1, 6),
            "range_count": list(self.range_count),
            "n_seen": self.n_seen,
            "model": self.model,
            "origin": self.origin,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], path: Path, n_points: int) -> "RunState":
        """The inverse of `record`. The model is checked only when the run resumes."""
        require_array(times := record["t"], "t", (None,), np.int64)
        heights = {"errors": 3, "uncertainties": 3}
        if n_points and len(times):
            heights["observed"] = n_points
        for name, height in heights.items():
            require_array(record[name], name, (height, len(times)))
        require_array(record["checksums"], "checksums", (None, 6))
        n_seen, model, origin = count("n_seen", record["n_seen"]), record["model"], record["origin"]
        is_consistent = count("position", origin["position"]) <= n_seen if model else n_seen == 0
        require(is_consistent, "data before the model")
        range_count = RangeCount(*(count("range_count", n, -1) for n in record["range_count"]))
        return cls(
            dict(zip(times.tolist(), np.vstack([record[name] for name in heights]).T, strict=True)),
            {int(row[0]): row for row in record["checksums"]},
            range_count,
            n_seen,
            model,
            origin if model else None,
            path,
        )


NOT_STARTED = RunState({}, {})


@contextlib.contextmanager
def blaming_run_file(path: Path | None) -> Iterator[None]:
    """Report any error in the block as damage to a run's file."""
    assert path is not None
    try:
        with archive.blaming(path):
            yield
    except ValueError as error:
        raise ValueError(f"{error}. Delete it to do that run again") from None
