"""One run, from its start or from where it was saved, to its errors at each checkpoint."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._experiment.yardstick import Yardstick
from mixfast._learner.model import Model
from mixfast._learner.options import Options
from mixfast._lib.archive import require, require_array
from mixfast._lib.checks import Floats, count
from mixfast._lib.threads import Pool
from mixfast._problem.regression import Regression
from mixfast._study.data import Source, block_size, blocks

# A run is saved this often, unless saving would then take more than a twentieth of the time.
SAVE_SECONDS = 2.0


@dataclasses.dataclass(frozen=True, eq=False)
class RunInputs:
    """All that a worker needs for a run. It has f_lambda, as solving again could change bits."""

    regression: Regression
    options: Options
    start: dict[str, Any]
    yardstick: Yardstick
    rising_t: NDArray[np.int64]
    entropy: list[int]

    @property
    def n_steps(self) -> int:
        return int(self.rising_t[-1]) - 1


def record_of(errors: Floats) -> dict[str, Any]:
    return {"errors": errors[0], "uncertainties": errors[1]}


def errors_from(stored: dict[str, Any], inputs: RunInputs) -> Floats:
    """The inverse of `record_of`. Release 0.1.0 stored no uncertainties."""
    shape = 3, len(inputs.rising_t)
    uncertainties = stored.get("uncertainties", np.zeros(shape))
    require_array(stored["errors"], "errors", shape)
    require_array(uncertainties, "uncertainties", shape)
    return np.array([stored["errors"], uncertainties])


class Run:
    """`errors` has the shape (2, 3, m): for each of m times, what `Yardstick.errors` gives."""

    def __init__(self, inputs: RunInputs, index: int, stored: dict[str, Any] | None = None) -> None:
        self._inputs, self._source = (
            inputs,
            Source(inputs.regression, inputs.entropy, index, inputs.n_steps),
        )
        self._model = Model.from_state(inputs.options, stored["model"] if stored else inputs.start)
        self.errors = np.zeros((2, 3, len(inputs.rising_t)))
        self._origin: dict[str, Any] | None = None
        if stored:
            self.errors, self._origin = errors_from(stored, inputs), stored["origin"]
            position = count("position", stored["origin"]["position"])
            reach = min(position + block_size(position), inputs.n_steps)
            require(position <= self.n_seen <= reach, "the model to be within its block of data")
            self._source.rewind_to(stored["origin"])

    @property
    def n_seen(self) -> int:
        return self._model.n_seen

    def finish(
        self,
        pool: Pool,
        advance: Callable[[int], None] = lambda steps: None,
        save: Callable[[dict[str, Any]], None] | None = None,
    ) -> Floats:
        """Run to the end. On an error or Ctrl-C, the run is saved before that is raised."""
        due = time.monotonic() + SAVE_SECONDS
        try:
            with contextlib.closing(self._slices(pool)) as slices:
                for steps in slices:
                    advance(steps)
                    if save and (start := time.monotonic()) > due:
                        save(self._state())
                        due = start + max(SAVE_SECONDS, 20 * (time.monotonic() - start))
        except BaseException:
            if save and self._origin is not None:
                with contextlib.suppress(OSError, MemoryError):
                    save(self._state())
            raise
        return self.errors

    def _state(self) -> dict[str, Any]:
        return record_of(self.errors) | {"model": self._model.get_state(), "origin": self._origin}

    def _slices(self, pool: Pool) -> Generator[int, None, None]:
        """Yields the steps of each short stretch. n_seen alone says how far the run has come."""
        inputs, engine = self._inputs, self._model.engine
        engine.store.expect(
            int(min(inputs.n_steps - self.n_seen, inputs.regression.distinct_inputs))
        )
        # A quadratic engine has its own use for spare threads.
        ahead = pool.n_threads > 1 and not engine.quadratic
        x = y = np.empty(0)
        position = 0
        with contextlib.closing(blocks(self._source, pool, ahead=ahead)) as data:
            first = int(np.searchsorted(inputs.rising_t, self.n_seen + 1))
            for column, t in enumerate(inputs.rising_t[first:].tolist(), first):
                while self.n_seen < t - 1:
                    pool.check_running()
                    while self.n_seen >= position + len(y):
                        x, y, origin = next(data)
                        self._model.check_points("a block of the chain", x)
                        self._origin, position = origin, origin["position"]
                    part = slice(self.n_seen - position, t - 1 - position)
                    yield self._model.learn_some(x[part], y[part], pool)
                self.errors[:, :, column] = inputs.yardstick.errors(engine, pool)
