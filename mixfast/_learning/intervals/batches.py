"""An estimate of f_lambda from each batch, which here is the stretch between two snapshots.

The mean m of a batch's iterates is a poor one. It remembers the start and the earlier batches, and
has a bias of the order of the step size. One Newton step on the batch's own samples removes all
three:

    estimate = m - (H + lam)^-1 (the batch's mean gradient at m)

The run has already summed the gradients, since f_first - f_last is the sum of gamma_t gradient_t.
It took each at f_t and not at m, but that difference is small, so a few samples can estimate it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mixfast._learning.descent import DescentModel
from mixfast._learning.intervals import secants
from mixfast._learning.intervals.hessian import Hessian
from mixfast._learning.intervals.record import RunRecord, Samples, rows_needed
from mixfast._learning.losses import is_squared
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

# A mode whose rate times the sum of the steps is below this has hardly begun to be learnt.
_UNLEARNT = 0.25


class Batches:
    """The batches of a run. Arrays have axes for the outputs, batches and points, in that order."""

    def __init__(self, model: DescentModel, record: RunRecord, pool: Pool) -> None:
        self._engine, self._schedule, self._pool = model.engine, model.schedule, pool
        self._derivative = derivative = model.options.loss.derivative
        self._snapshots, steps = list(record.snapshots), record.snapshot_steps
        now = model.n_seen // record.batch
        if now - steps[-1] < (steps[-1] - steps[-2]) / 2:
            del self._snapshots[-1], steps[-1]
        self._ends = np.array([*steps, now])
        self.lengths = np.diff(self._ends)
        self.lam = model.schedule.lam.first
        # A Newton step with a smaller lam would amplify noise that the learner never took in.
        self.damping = max(self.lam, _UNLEARNT / model.schedule.sum_of_steps(now))

        # Another loss's secants are noisy, so it gets all the rows.
        n_rows = rows_needed(model.schedule, model.space, now)
        n_rows = n_rows if is_squared(model.options.loss) else len(record.rows)
        self.samples = samples = record.samples(steps[0], n_rows)
        f, weights = samples.for_loss(self.predict(samples.points).T), samples.weights
        self.derivatives = weights * derivative(f, samples.y)
        self.secant, self.has_kinks = secants.half_width(
            derivative, f, samples.y, samples.values - f
        )
        curvatures = weights * secants.slopes(derivative, f, samples.y, self.secant)
        self.hessian = Hessian(model.space.terms, samples, curvatures, self.damping / 10)

    def predict(self, x: Floats) -> Floats:
        """The learner's own predictions, in a row for each output."""
        return self._engine.predict(x, self._pool).reshape(len(x), -1).T

    def estimates(self, x: Floats, dampings: Sequence[float]) -> Floats:
        """The estimates at x, for each number that is to stand for lam in the Newton step."""
        hessian, n = self.hessian, len(self.hessian.landmarks)
        each_batch = self._read_batches(np.vstack([hessian.landmarks, x]))
        means, gradients, offsets = (
            np.stack(each, axis=1) for each in zip(*each_batch, strict=True)
        )
        inside, features = hessian.coordinates(gradients[..., :n]), hessian.features(x).T
        outside = gradients[..., n:] - inside @ features
        rest_rates = hessian.rest_rates[:, None, None] + self.lam
        steps = [
            hessian.solve(inside - offsets, lam) @ features + outside / np.maximum(rest_rates, lam)
            for lam in dampings
        ]
        return means[..., n:] - np.array(steps)

    def _read_batches(self, x: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Each batch's mean iterate and mean gradient at x, and its `_offset`."""
        step_sums = np.diff(self._schedule.sum_of_steps(self._ends))
        starts, stores = np.searchsorted(self.samples.steps, self._ends), self._stores()
        first = next(stores)
        for k, last in enumerate(stores):
            own = slice(starts[k], starts[k + 1])
            samples = self.samples.at(own)
            points = np.vstack([x, samples.points])
            move, total = self._read(last, points) - self._read(first, points)
            first, mean = last, total / self.lengths[k]
            offset = self._offset(samples, mean[len(x) :]).T @ self.hessian.at_samples[own]
            yield mean[: len(x)].T, -move[: len(x)].T / step_sums[k], offset

    def _offset(self, samples: Samples, mean: Floats) -> Floats:
        """The mean gradient at the iterates less that at their mean, as multiples of K(x, .)."""
        f, gammas = samples.for_loss(mean), self._schedule.gamma(samples.steps[:, None] + 1)
        changes = secants.changes(self._derivative, f, samples.y, samples.values - f, self.secant)
        return changes * samples.weights * gammas / gammas.sum()

    def _stores(self) -> Iterator[Any]:
        """One at a time, since each may be as large as the learner."""
        for snapshot in self._snapshots:
            store = snapshot.empty_engine(self._engine).store
            store.set_state(snapshot.state)
            yield store
        yield self._engine.store

    def _read(self, store: Any, x: Floats) -> Floats:
        """The iterate, and the sum of those before it, as in scaling.pyx."""
        values = []
        for part in np.array_split(x, 1 + min(len(x), int(len(x) * store.step_cost() / 3e7))):
            self._pool.check_running()
            values.append(store.values(part))
        a, b = np.hsplit(np.vstack(values), 2)
        factors = store.scaling.get_state()
        return np.array([factors["scale"] * a, (factors["weight"] - factors["scale"]) * a + b])
