"""What a run keeps for its confidence intervals: its latest snapshots, and some of its samples."""

import collections
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfast._core.learning.direct import DirectStore
from mixfast._core.learning.recorder import Recorder
from mixfast._core.learning.store import FunctionStore
from mixfast._learning.engines.base import Engine
from mixfast._learning.engines.choice import as_direct
from mixfast._learning.options import DescentOptions
from mixfast._learning.schedules import Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats, count
from mixfast._storage.archive import require, require_array

# Snapshots come when the mean has 16, 20, 25, 32, ... steps. The last 11 span 90% of it, and the
# step size falls by at most a fifth between two. Saved records depend on these numbers.
_SHORTEST_MEAN, _PER_DOUBLING, N_SNAPSHOTS = 16, 3, 11
# For a store that grows with each step, their size is about this many times the store's.
GROWING_SIZE = 4
# Long rows are fewer than `rows_needed`, to stay within so many numbers, but never this few.
_MOST_NUMBERS, _FEWEST_ROWS = 2**19, 1024
_NEVER = 2**62


def rows_needed(schedule: Schedule, space: Space, n_steps: int) -> int:
    """Enough samples to measure the iterates' jitter, which is larger the larger the steps are."""
    return int(np.clip(2 * n_steps * schedule.gamma(n_steps) * space.c_k_squared, 2**13, 2**15))


def some_of(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """So many of the rows, in order. A fixed stride could miss a phase of periodic data."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


class Snapshot(NamedTuple):
    """The state of a store. A direct one may since have handed over to another engine."""

    is_direct: bool
    state: dict[str, Any]

    def empty_engine(self, latest: Engine) -> Engine:
        return as_direct(latest) if self.is_direct else latest.empty_copy()


class Samples(NamedTuple):
    """Some samples of a run, in rows."""

    # The steps taken before each.
    steps: NDArray[np.int64]
    weights: Floats
    # These have a column for each output. The values are `for_loss`, from the iterate of the time.
    y: Floats
    values: Floats
    x: Floats
    # It has columns only for temporal differences.
    x_next: Floats
    discount: float

    def at(self, rows: slice) -> "Samples":
        parts: list[Any] = [*(each[rows] for each in self[:-1]), self.discount]
        return Samples(*parts)

    @property
    def points(self) -> Floats:
        """The inputs, followed by any next states."""
        return np.vstack([self.x, self.x_next]) if self.discount else self.x

    def for_loss(self, values: Floats) -> Floats:
        """What the loss compares with y, given a row of values for each of the `points`."""
        n = len(self.x)
        return values[:n] - self.discount * values[n:] if self.discount else values


class RunRecord(Recorder):
    """The record of one run, from the start of its mean."""

    def __init__(self, options: DescentOptions, space: Space, n_outputs: int) -> None:
        self.batch, self._delay = options.batch, options.first_averaged - 1
        self._discount = options.discount or 0.0
        self._columns = np.cumsum([1, 1, n_outputs, n_outputs, space.dim])
        width = self._columns[-1] + space.dim * (options.discount is not None)
        # Memory stays flat, so it is sized for a long run.
        n_rows = rows_needed(options.schedule(space), space, 10**7)
        n_rows = min(n_rows, max(_MOST_NUMBERS // width, _FEWEST_ROWS))
        super().__init__(np.zeros((n_rows, width)), min(self._delay * self.batch, _NEVER))
        self.snapshots: collections.deque[Snapshot] = collections.deque(maxlen=N_SNAPSHOTS)
        self._set_count(0)

    def due(self, number: int) -> int:
        """The samples that are learnt before a snapshot. Those are numbered from 0."""
        steps = self._delay + round(_SHORTEST_MEAN * 2 ** (number / _PER_DOUBLING))
        return min(steps * self.batch, _NEVER)

    @property
    def snapshot_steps(self) -> list[int]:
        numbers = range(self._count - len(self.snapshots), self._count)
        return [self.due(k) // self.batch for k in numbers]

    def take_snapshot(self, store: FunctionStore) -> None:
        self.snapshots.append(Snapshot(isinstance(store, DirectStore), store.get_state()))
        self._set_count(self._count + 1)

    def samples(self, first_step: int, most: int) -> Samples:
        """Some of those that are held, in order from this step on."""
        rows = np.asarray(self.rows)
        rows = some_of(rows[rows[:, 0] >= first_step * self.batch], most)
        parts = np.hsplit(rows[np.argsort(rows[:, 0])], self._columns)
        numbers, weights, y, values, x, x_next = map(np.ascontiguousarray, parts)
        steps = numbers[:, 0].astype(np.int64) // self.batch
        return Samples(steps, weights, y, values, x, x_next, self._discount)

    def get_state(self) -> dict[str, Any]:
        return {
            "rows": np.array(self.rows),
            "sample_due": self.sample_due,
            "count": self._count,
            "snapshots": {str(k): each._asdict() for k, each in enumerate(self.snapshots)},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.rows, self.sample_due = np.array(state["rows"], order="C"), state["sample_due"]
        self.snapshots.clear()
        self.snapshots.extend(_snapshots_in(state))
        self._set_count(state["count"])

    def check_state(self, state: dict[str, Any], n_seen: int, engine: Engine) -> None:
        """Refuse a state from a file unless it is safe to load."""
        require_array(rows := state["rows"], "the record's rows", (None, self.rows.shape[1]))
        require(len(rows) >= _FEWEST_ROWS, "enough rows in the record")
        require(rows[:, :2].min() >= 0 and rows[:, 0].max() <= n_seen, "the record's samples")
        count("sample_due", state["sample_due"], max(n_seen, self.sample_due), _NEVER)
        n = count("count", state["count"], 0, 200)
        is_on_time = self.due(n) >= n_seen and (n == 0 or self.due(n - 1) <= n_seen)
        require(is_on_time and len(state["snapshots"]) == min(n, N_SNAPSHOTS), "all snapshots")
        if n >= N_SNAPSHOTS:
            require(np.sum(rows[:, 0] >= self.due(n - N_SNAPSHOTS)) > 128, "recent samples")
        for snapshot in _snapshots_in(state):
            snapshot.empty_engine(engine).check_state(snapshot.state)

    def _set_count(self, n_taken: int) -> None:
        self._count, self.snapshot_due = n_taken, self.due(n_taken)


def _snapshots_in(state: dict[str, Any]) -> list[Snapshot]:
    return [Snapshot(**state["snapshots"][str(k)]) for k in range(len(state["snapshots"]))]
