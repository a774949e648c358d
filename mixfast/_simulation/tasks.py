"""Cutting the runs of some plans into tasks for threads or workers.

Plans with the same samples and times share those samples. Their runs are cut into groups, which are
drawn side by side. Their learners are gathered in batches, which advance in vector lanes. Groups
and batches affect rounding, so they depend on the plans alone. Only how they are packed into tasks
depends on the number of workers. All times here are nominal, and none is measured.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mixfast._core.learning.lanes import RUN_LANES
from mixfast._learning.batch import lane_key, learners_in_batch, run_lanes_for
from mixfast._simulation.plan import SimulationPlan

# The seconds of one learner's group of short runs, of any group's set-up, and of a task that has
# several groups.
GROUP_SECONDS, SET_UP_SECONDS, TASK_SECONDS = 0.015, 3e-4, 0.1
# The most runs in a group, samples in their buffers for replay, and weights in one of its batches.
MOST_RUNS, MOST_BUFFERED, MOST_HELD = 256, 2**19, 2**22
# The most weights that a task holds at once, and the fewest that a model outside lanes counts as.
MOST_IN_TASK, LEAST_IN_MODEL = 2**24, 2**12
# A task takes more batches until learning costs so many times as much as drawing. Models that are
# not in lanes may grow, so their seconds in one group are limited too.
SHARING, MOST_SHARED_SECONDS = 20, 0.25


class Task(NamedTuple):
    """For each group of runs in turn, some batches of plans, which are given by their numbers."""

    batches: tuple[tuple[int, ...], ...]
    groups: Sequence[range]

    @property
    def cases(self) -> list[int]:
        return [number for batch in self.batches for number in batch]


class _Batch(NamedTuple):
    cases: tuple[int, ...]
    # The number of runs that suits its lanes, or 0 if it is no `LaneBatch`.
    lanes: int
    # For one run: the weights that it may come to hold, and the seconds that one case learns.
    n_weights: int
    seconds: float


def tasks_for(plans: Sequence[SimulationPlan], n_workers: int) -> Iterator[Task]:
    """Tasks for all the runs of all the plans. With a checkpoint, each has one group."""
    keys = [lane_key(plan.first_model) for plan in plans]

    def samples_of(number: int) -> Hashable:
        plan = plans[number]
        extent = plan.n_runs, plan.replay, plan.rising_t.tobytes()
        return plan.resolved, tuple(plan.seed.entropy), extent, keys[number] is None

    for sharing in _classes(range(len(plans)), samples_of):
        alike = _classes(sharing, keys.__getitem__)
        batches = [batch for cases in alike for batch in _batches(plans, cases)]
        plan = plans[sharing[0]]
        yield from _packed(plan, batches, _groups(plan, batches), n_workers)


def _classes(numbers: Iterable[int], key: Callable[[int], Hashable]) -> Iterable[list[int]]:
    classes: dict[Hashable, list[int]] = {}
    for number in numbers:
        classes.setdefault(key(number), []).append(number)
    return classes.values()


def _batches(plans: Sequence[SimulationPlan], cases: list[int]) -> Iterator[_Batch]:
    """The batches of cases that have one `lane_key`."""
    first, size, lanes = plans[cases[0]], 1, 0
    if lane_key(first.first_model):
        size = learners_in_batch(first.first_model, len(cases), first.n_runs)
        lanes = RUN_LANES if size > 1 else run_lanes_for(first.first_model)
    for start in range(0, len(cases), size):
        own, plan = tuple(cases[start : start + size]), plans[cases[start]]
        n_weights = basis.size if (basis := plan.first_model.basis) else plan.n_samples + 1
        seconds = max(plan.seconds_per_run - _drawing_seconds(plan), 1e-9)
        yield _Batch(own, lanes, len(own) * n_weights, seconds)


def _groups(plan: SimulationPlan, batches: list[_Batch]) -> list[range]:
    """The runs in groups. Those come in equal pairs where they can, for two threads to share."""
    n, lanes = plan.n_runs, max(batch.lanes for batch in batches)
    drawing, learning = _drawing_seconds(plan), max(batch.seconds for batch in batches)
    widest, unit = int(GROUP_SECONDS / (drawing + learning)), lanes or 1
    # A second group would cost the shortest work more than a second thread could save.
    at_once = 1 if 5 * n < widest and len(batches[0].cases) == 1 else 2
    if lanes > 1:
        widest = max(widest, 2 * lanes)
    elif SHARING * drawing > learning:
        # Only the samples gain from a group, so it must leave work for eight threads.
        widest = max(widest, min(RUN_LANES, n // 8))
    if not lanes:
        widest = min(widest, 2 * RUN_LANES, n // 8)
    if plan.resolved.steps_in_python and drawing / learning > widest:
        # A Python call costs the same for many runs, and threads would only take turns at it.
        widest, unit, at_once = int(drawing / learning), 1, 1
    most_held = MOST_HELD // max(batch.n_weights for batch in batches)
    widest = max(1, min(widest, MOST_RUNS, MOST_BUFFERED // plan.replay, most_held))

    unit, widths = min(unit, widest), []
    while n >= unit:
        width = max(unit, min(widest, n // at_once) // unit * unit)
        widths += [width] * min(at_once, n // width)
        n -= width * min(at_once, n // width)
    # Learners in lanes plan their steps once for a group. Other runs do best on their own.
    widths += [n] if n and all(len(batch.cases) > 1 for batch in batches) else [1] * n
    return [range(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(widths)])]


def _packed(
    plan: SimulationPlan, batches: list[_Batch], groups: list[range], n_workers: int
) -> Iterator[Task]:
    """Each group's batches in a few shares, which each draw its samples."""
    drawing = len(groups[0]) * _drawing_seconds(plan) + SET_UP_SECONDS
    learning = len(groups[0]) * sum(len(batch.cases) * batch.seconds for batch in batches)
    most = min(SHARING * drawing, math.inf if batches[0].lanes else MOST_SHARED_SECONDS)
    for_all_workers = math.ceil(n_workers / len(groups))
    held = sum(max(batch.n_weights, 0 if batch.lanes else LEAST_IN_MODEL) for batch in batches)
    needed = max(learning / most, len(groups[0]) * held / MOST_IN_TASK)
    n_shares = min(len(batches), for_all_workers * math.ceil(needed / for_all_workers))
    n = min(int(TASK_SECONDS / (learning / n_shares + drawing)), len(groups) // (8 * n_workers))
    n = 1 if plan.is_checkpointed else max(1, n)
    for start, share in itertools.product(range(0, len(groups), n), range(n_shares)):
        own = tuple(batch.cases for batch in batches[share::n_shares])
        yield Task(own, groups[start : start + n])


def _drawing_seconds(plan: SimulationPlan) -> float:
    return 1e-9 * plan.n_steps * plan.resolved.sample_cost
