"""A pool of threads for work that releases the GIL, and a progress bar that they can share.

A pool is created and closed within one call. A longer-lived pool, such as OpenMP's, would hang in a
forked child.
"""

import contextlib
import functools
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Self, TypeVar

from mixfast._lib import cgroups
from mixfast._lib.checks import count, require_extra

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Task = TypeVar("Task")

# Reading the quota takes longer than a small update, so it is read once.
_cpu_quota = functools.cache(cgroups.cpu_quota)


def check_threads(n_threads: int | None) -> int | None:
    return None if n_threads is None else count("n_threads", n_threads, 1, 1024)


def usable_cores() -> int:
    """The number of cores that this process may use, given its affinity and its CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cpu_quota()))


class Stopped(Exception):
    """Ends a task whose pool was stopped by another task's failure, or by Ctrl-C."""


class _Flag:
    """What pools share to stop together. Nothing waits on it, and an Event is slow to make."""

    is_set = False


class Pool:
    """A pool of up to `n_threads` threads, including the caller's. None means one for each core.

    No thread starts until there are two tasks to share. A long task should call `check_running`
    regularly, which raises `Stopped` once another task has failed or the caller is interrupted.
    """

    def __init__(self, n_threads: int | None) -> None:
        self._n_threads = n_threads
        self._executor: ThreadPoolExecutor | None = None
        self._stop = _Flag()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._executor is not None:
            self._executor.shutdown()

    @property
    def n_threads(self) -> int:
        if self._n_threads is None:
            self._n_threads = usable_cores()
        return self._n_threads

    def check_running(self) -> None:
        if self._stop.is_set:
            raise Stopped

    def stop(self) -> None:
        self._stop.is_set = True

    def part(self, n_threads: int) -> "Pool":
        """A pool for use inside a task. It stops when this pool does."""
        pool = Pool(n_threads)
        pool._stop = self._stop
        return pool

    def spans(self, n: int, most: int) -> list[slice]:
        """Cut range(n) into at most `most` slices. Later ones are shorter, to balance the load."""
        if self.n_threads == 1:
            return [slice(0, n)]
        shortest = math.ceil(n / min(most, 16 * self.n_threads))
        edges = [0]
        while left := n - edges[-1]:
            edges.append(edges[-1] + min(left, max(shortest, left // (2 * self.n_threads))))
        return [slice(*pair) for pair in itertools.pairwise(edges)]

    def each(self, work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
        """Call `work` on every task. No call is still running when this returns or raises."""
        waiting = list(tasks)
        if len(waiting) < 2 or self.n_threads == 1:
            for task in waiting:
                work(task)
            return

        from concurrent.futures import ThreadPoolExecutor, wait

        waiting.reverse()
        lock = threading.Lock()

        def drain() -> None:
            """Run waiting tasks until none is left or the pool stops."""
            try:
                while True:
                    with lock:
                        if self._stop.is_set or not waiting:
                            return
                        task = waiting.pop()
                    work(task)
            except Stopped:
                return  # The failure that stopped the pool is the one to report.
            except BaseException:
                self._stop.is_set = True
                raise

        self._executor = self._executor or ThreadPoolExecutor(self.n_threads - 1)
        try:
            n_helpers = min(self.n_threads, len(waiting)) - 1
            helpers = [self._executor.submit(drain) for _ in range(n_helpers)]
            drain()
            wait(helpers)
        except BaseException:
            self._stop.is_set = True
            self._executor.shutdown()
            raise
        for helper in helpers:
            helper.result()


class GracefulPool(Pool):
    """A one-thread pool for winding up. It stops some seconds after it sees another stop."""

    def __init__(self, other: Pool, seconds: float) -> None:
        super().__init__(1)
        self._stop, self._seconds, self._deadline = other._stop, seconds, math.inf

    def check_running(self) -> None:
        if self._stop.is_set:
            self._deadline = min(self._deadline, (now := time.monotonic()) + self._seconds)
            if now > self._deadline:
                raise Stopped


@contextlib.contextmanager
def progress_bar(total: int, *, shown: bool, unit: str = "step") -> Iterator[Callable[[int], None]]:
    """A progress bar, as a function that any thread may call with a number of steps done."""
    if not shown:
        yield lambda steps: None
        return
    require_extra("tqdm", "cli", "A progress bar")
    from tqdm import tqdm

    lock = threading.Lock()
    with tqdm(total=total, unit=unit, unit_scale=True, leave=False) as bar:

        def advance(steps: int) -> None:
            with lock:
                bar.update(steps)

        yield advance
