"""Cutting the runs of some plans into tasks for threads or workers.

Plans with the same samples and times share those samples. Their runs are cut into groups, which are
drawn side by side. Their learners are gathered in batches, which advance in vector lanes. Groups
and batches affect rounding, so they depend on the plans alone. Only how they are packed into tasks
depends on the number of workers.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mixfast._learning.batch import RUN_LANES, lane_key, learners_in_batch, run_lanes_for
from mixfast._simulation.plan import SimulationPlan

# Nominal seconds: of a learner's group of short runs, of the set-up of any group, and of a task
# that has several groups.
GROUP_SECONDS, SET_UP_SECONDS, TASK_SECONDS = 6e-3, 3e-4, 0.1
# The most runs in a group, and the most samples in all their buffers for replay.
MOST_RUNS, MOST_BUFFERED = 256, 2**19
# The most weights in the models of a group that is widened to share Python calls.
MOST_HELD = 2**23
# A task takes more batches until learning costs so many times as much as drawing. Models that are
# not in lanes may grow, so their nominal seconds in one group are limited too.
SHARING, MOST_SHARED_SECONDS = 20, 0.25


class Task(NamedTuple):
    """For each group of runs in turn, some batches of plans, which are given by their numbers."""

    batches: tuple[tuple[int, ...], ...]
    groups: Sequence[range]

    @property
    def cases(self) -> list[int]:
        return [number for batch in self.batches for number in batch]


def tasks_for(plans: Sequence[SimulationPlan], n_workers: int) -> Iterator[Task]:
    """Tasks for all the runs of all the plans. With a checkpoint, each has one group."""
    keys = [lane_key(plan.first_model) for plan in plans]

    def samples_of(number: int) -> Hashable:
        plan = plans[number]
        extent = plan.n_runs, plan.replay, plan.rising_t.tobytes()
        return plan.resolved, tuple(plan.seed.entropy), extent, keys[number] is None

    for numbers in _classes(range(len(plans)), samples_of):
        first, batches = plans[numbers[0]], []
        for alike in _classes(numbers, keys.__getitem__):
            basis = plans[alike[0]].first_model.basis
            n = learners_in_batch(basis, len(alike), first.n_runs) if keys[alike[0]] else 1
            batches += [tuple(alike[start : start + n]) for start in range(0, len(alike), n)]
        groups = _groups([[plans[number] for number in batch] for batch in batches])

        # Nominal seconds for one group.
        width, drawing = len(groups[0]), 1e-9 * first.n_samples * first.resolved.sample_cost
        learning = width * sum(plans[number].seconds_per_run - drawing for number in numbers)
        most = SHARING * (width * drawing + SET_UP_SECONDS)
        most = most if keys[numbers[0]] else min(most, MOST_SHARED_SECONDS)
        # The shares of the batches are a multiple of those that give each worker a task.
        fewest = math.ceil(n_workers / len(groups))
        n_shares = min(len(batches), fewest * max(1, math.ceil(learning / most / fewest)))
        n = int(TASK_SECONDS / (learning / n_shares + width * drawing + SET_UP_SECONDS))
        n = 1 if first.is_checkpointed else max(1, min(n, len(groups) // (8 * n_workers)))
        for start in range(0, len(groups), n):
            for share in range(n_shares):
                yield Task(tuple(batches[share::n_shares]), groups[start : start + n])


def _classes(numbers: Iterable[int], key: Callable[[int], Hashable]) -> Iterable[list[int]]:
    classes: dict[Hashable, list[int]] = {}
    for number in numbers:
        classes.setdefault(key(number), []).append(number)
    return classes.values()


def _groups(batches: list[list[SimulationPlan]]) -> list[range]:
    """The runs in groups. Those come in equal pairs where they can, for two threads to share."""
    first, seconds, unit = batches[0][0], 1e-9, 1
    for batch in batches:
        plan, basis = batch[0], batch[0].first_model.basis
        # A run's weights count as work, which bounds the memory of a group.
        seconds = max(
            seconds, plan.seconds_per_run + 1e-8 * len(batch) * (basis.size if basis else 0)
        )
        if basis and lane_key(plan.first_model):
            unit = max(unit, RUN_LANES if len(batch) > 1 else run_lanes_for(basis))
    n, widest = first.n_runs, min(MOST_RUNS, int(GROUP_SECONDS / seconds))
    if unit > 1:
        widest = max(widest, 2 * unit)
    elif lane_key(first.first_model):
        widest = max(widest, min(RUN_LANES, n // 8))
    else:
        # Each of these runs has a model of its own, so a wider group would only save on samples.
        widest = min(widest, 2 * RUN_LANES, n // 8)
    widest = max(1, min(widest, MOST_BUFFERED // first.replay))
    if first.resolved.steps_in_python and (shared := _runs_in_a_call(batches)) > widest:
        n_groups = math.ceil(n / shared)
        return [range(k * n // n_groups, (k + 1) * n // n_groups) for k in range(n_groups)]
    unit, widths = min(unit, widest), []
    while n >= unit:
        width = max(unit, min(widest, n // 2) // unit * unit)
        widths += [width] * min(2, n // width)
        n -= width * min(2, n // width)
    # Learners in lanes plan their steps once for a group. Other runs do best on their own.
    widths += [n] if n and all(len(batch) > 1 for batch in batches) else [1] * n
    stops = [0, *itertools.accumulate(widths)]
    return [range(*ends) for ends in itertools.pairwise(stops)]


def _runs_in_a_call(batches: list[list[SimulationPlan]]) -> int:
    """The runs that share a chain's Python calls: until their learning costs as much as those.

    Threads would take turns at the calls, so narrower groups gain nothing.
    """
    first = batches[0][0]
    most = min(MOST_RUNS, MOST_BUFFERED // first.replay)
    drawing = 1e-9 * first.n_samples * first.resolved.sample_cost
    for batch in batches:
        plan, basis = batch[0], batch[0].first_model.basis
        n_weights = len(batch) * (basis.size if basis else 1 + first.n_samples)
        learning = max(plan.seconds_per_run - drawing, 1e-9)
        most = min(most, MOST_HELD // n_weights, int(drawing / learning))
    return most
