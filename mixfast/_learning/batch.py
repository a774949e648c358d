"""Batches of models: a copy of each of some learners for each of some runs, all at one step.

A run's copies learn the same samples. A `OneModel` is the smallest batch, and takes any model.
A `LaneBatch` takes many on one fixed basis, and advances them together in vector lanes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._core.learning.lanes import (
    LEARNER_LANES,
    MOST_RUN_FEATURES,
    MOST_RUN_POINTS,
    RUN_LANES,
    DescentLanes,
)
from mixfast._learning.descent import DescentModel
from mixfast._learning.model import EXACT_PAUSE, LearnerModel
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool

# The largest basis for a `LaneBatch`, which copies all of a run's weights at each of its turns.
MOST_WEIGHTS = 2**14
# With learners in lanes, a step passes over all the weights. They should stay in the cache.
MOST_LANE_WEIGHTS, MOST_LEARNERS = 2**12, 4 * LEARNER_LANES
# Nominal nanoseconds of work between two chances to see Ctrl-C.
_SLICE = 3e7


class ModelBatch(ABC):
    """Copies of models, each known by the numbers of its learner and its run within the batch."""

    # Whether `learn_some` keeps the threads of its pool busy.
    uses_threads = False

    @property
    @abstractmethod
    def n_seen(self) -> int:
        """The number of samples that each copy has learnt."""

    @property
    def failed_copy(self) -> tuple[int, int]:
        """The learner and the run in which `learn_some` has raised an error."""
        return 0, 0

    @abstractmethod
    def set_model(self, learner: int, runs: Sequence[int], model: LearnerModel) -> None:
        """Let a learner's copies go on from a model at the batch's step. Until then, they idle."""

    @abstractmethod
    def model(self, learner: int, run: int) -> LearnerModel:
        """One copy, to be read before the batch is used again."""

    @abstractmethod
    def learn_some(
        self, x: Floats, y: Floats, t: NDArray[np.int64], coordinates: Floats, pool: Pool
    ) -> None:
        """Learn the first samples, for some hundredths of a second. They are by step and run.

        A third axis of y has the rows of `LearnerModel.learn_some`.

        A batch on a fixed basis may be given rising times t. For each t[k] that it reaches or
        starts at, coordinates[learner, run, k] gets those of f_t.
        """


class OneModel(ModelBatch):
    """A batch of one learner and one run, which changes the model that it is given."""

    def __init__(self, model: LearnerModel) -> None:
        self._model, self.uses_threads = model, model.uses_threads

    @property
    def n_seen(self) -> int:
        return self._model.n_seen

    def set_model(self, learner: int, runs: Sequence[int], model: LearnerModel) -> None:
        self._model = model

    def model(self, learner: int, run: int) -> LearnerModel:
        return self._model

    def learn_some(
        self, x: Floats, y: Floats, t: NDArray[np.int64], coordinates: Floats, pool: Pool
    ) -> None:
        if len(y):
            self._model.learn_some(x[:, 0], y[:, 0], pool)


class LaneBatch(ModelBatch):
    """A batch of learners that are like the `models`, which have one `lane_key`."""

    def __init__(self, models: Sequence[Any], n_runs: int, n_seen: int) -> None:
        engine = models[0].engine.empty_copy()
        self._models = [
            DescentModel(each.options, engine, None, each.output_shape) for each in models
        ]
        has_run_lanes = run_lanes_for(models[0]) > 1 and n_runs % RUN_LANES == 0
        descents = [each.descent for each in self._models]
        has_learner_lanes = len(models) > 1 and _points_in_step(models[0]) == 1
        self._lanes = DescentLanes(descents, n_runs, n_seen, has_learner_lanes, has_run_lanes)
        cost = engine.steady_step_cost() * n_runs * len(models)
        self._most_steps = EXACT_PAUSE * math.ceil(_SLICE / cost / EXACT_PAUSE)

    @property
    def n_seen(self) -> int:
        return self._lanes.n_seen

    @property
    def failed_copy(self) -> tuple[int, int]:
        return self._lanes.latest_learner, self._lanes.latest_run

    def set_model(self, learner: int, runs: Sequence[int], model: LearnerModel) -> None:
        assert isinstance(model, DescentModel)
        self._models[learner].descent.set_state(model.descent.get_state())
        self._lanes.keep(learner, runs)

    def model(self, learner: int, run: int) -> LearnerModel:
        self._lanes.select(learner, run)
        return self._models[learner]

    def learn_some(
        self, x: Floats, y: Floats, t: NDArray[np.int64], coordinates: Floats, pool: Pool
    ) -> None:
        n = self._most_steps - self.n_seen % EXACT_PAUSE
        outputs, x_next = self._models[0].outputs_and_next_states(np.atleast_3d(y[:n]))
        self._lanes.learn(x[:n], outputs, t, coordinates, x_next)


def lane_key(model: LearnerModel) -> Hashable:
    """What the models of a `LaneBatch` have in common, or None if this one cannot be in any."""
    # Lanes keep no record for intervals.
    if not (model.basis and model.space) or model.options.intervals:
        return None
    options, n_outputs = model.options, math.prod(model.output_shape)
    held = n_outputs * model.basis.size + (options.batch - 1) * (model.dim + n_outputs)
    if held > MOST_WEIGHTS or not (loss := options.loss._compiled_form):
        return None
    rule = loss, options.batch, options.discount is None, model.output_shape
    return model.basis, model.space.box_key, options.tol, bool(options.average), rule


def _points_in_step(model: LearnerModel) -> float:
    """The points at which a step evaluates f. Several outputs count as too many for any lanes."""
    if math.prod(model.output_shape) > 1:
        return math.inf
    return model.options.batch * (1 if model.options.discount is None else 2)


def run_lanes_for(model: LearnerModel) -> int:
    """The runs of a model with a `lane_key` that fill a vector, or 1 if a run does that alone."""
    assert model.basis is not None
    tensors, truncated = model.basis.placed
    # Gathering many coordinates into lanes would cost more than it saves.
    is_simple = all(len(each.factors) == 1 and each.factors[0].dim <= 48 for _, each in tensors)
    is_simple &= not truncated and _points_in_step(model) <= MOST_RUN_POINTS
    return RUN_LANES if is_simple and model.basis.n_active <= MOST_RUN_FEATURES else 1


def learners_in_batch(model: LearnerModel, n_learners: int, n_runs: int) -> int:
    """How many of the learners with this model's `lane_key` should share a `LaneBatch`."""
    if not (basis := model.basis) or _points_in_step(model) > 1:
        return 1
    n = min(n_learners, MOST_LEARNERS)
    # Nominal nanoseconds for a step of them all: the features, and then each panel's weights.
    per_panel = 6 + 0.36 * (basis.size + basis.n_active)
    together = 15 + 0.33 * basis.size + math.ceil(n / LEARNER_LANES) * per_panel
    apart = n * basis.cost * (0.5 if 1 < run_lanes_for(model) <= n_runs else 1)
    if together > apart or basis.size > MOST_LANE_WEIGHTS:
        return 1
    # A few runs are not enough work for two threads, unless the learners are in two batches.
    n_batches = math.ceil(n_learners / MOST_LEARNERS)
    n_batches += n_batches % 2 and n_runs < 2 * RUN_LANES and n_learners >= 2 * LEARNER_LANES
    return LEARNER_LANES * math.ceil(n_learners / n_batches / LEARNER_LANES)
