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

from mixfast._core.learning.lanes import LEARNER_LANES, MOST_RUN_FEATURES, RUN_LANES, DescentLanes
from mixfast._learning.descent import DescentModel
from mixfast._learning.features.basis import Basis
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
        self._models = [DescentModel(each.options, engine) for each in models]
        has_run_lanes = run_lanes_for(engine.basis) > 1 and n_runs % RUN_LANES == 0
        descents = [each.descent for each in self._models]
        self._lanes = DescentLanes(descents, n_runs, n_seen, len(models) > 1, has_run_lanes)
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
        self._lanes.learn(x[:n], y[:n], t, coordinates)


def lane_key(model: LearnerModel) -> Hashable:
    """What the models of a `LaneBatch` have in common, or None if this one cannot be in any."""
    if not (model.basis and model.space and model.basis.size <= MOST_WEIGHTS):
        return None
    return model.basis, model.space.box_key, model.options.tol, bool(model.options.average)


def run_lanes_for(basis: Basis) -> int:
    """The runs of one learner that fill a vector, or 1 if each step's features do that better."""
    tensors, truncated = basis.placed
    # Gathering many coordinates into lanes would cost more than it saves.
    is_simple = all(len(each.factors) == 1 and each.factors[0].dim <= 48 for _, each in tensors)
    is_simple &= not truncated
    return RUN_LANES if is_simple and basis.n_active <= MOST_RUN_FEATURES else 1


def learners_in_batch(basis: Basis, n_learners: int, n_runs: int) -> int:
    """How many of the learners on a basis should share a `LaneBatch`."""
    n = min(n_learners, MOST_LEARNERS)
    # Nominal nanoseconds for a step of them all: the features, and then each panel's weights.
    per_panel = 6 + 0.36 * (basis.size + basis.n_active)
    together = 15 + 0.33 * basis.size + math.ceil(n / LEARNER_LANES) * per_panel
    apart = n * basis.cost * (0.5 if 1 < run_lanes_for(basis) <= n_runs else 1)
    if together > apart or basis.size > MOST_LANE_WEIGHTS:
        return 1
    # A few runs are not enough work for two threads, unless the learners are in two batches.
    n_batches = math.ceil(n_learners / MOST_LEARNERS)
    n_batches += n_batches % 2 and n_runs < 2 * RUN_LANES and n_learners >= 2 * LEARNER_LANES
    return LEARNER_LANES * math.ceil(n_learners / n_batches / LEARNER_LANES)
