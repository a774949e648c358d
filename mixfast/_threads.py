"""Threads for work that releases the GIL.

A pool lives for one call: one that outlives it, like OpenMP's, hangs in a forked child.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from mixfast._checks import count

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Task = TypeVar("Task")


def check_threads(n_threads: int | None) -> int | None:
    return None if n_threads is None else count("n_threads", n_threads, 1, 1024)


def usable_cores() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores or 1, math.ceil(quota / period))
    return cores or 1


class Pool:
    """Up to `n_threads` threads, the caller's included; None means one for each core.

    No thread starts until there are two tasks to share. `stopping` is set once a task has failed
    or the caller is interrupted, and a long task should then return early.
    """

    def __init__(self, n_threads: int | None) -> None:
        self._n_threads = n_threads
        self._executor: ThreadPoolExecutor | None = None
        self.stopping = False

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
            try:
                while True:
                    with lock:
                        if self.stopping or not waiting:
                            return
                        task = waiting.pop()
                    work(task)
            except BaseException:
                self.stopping = True
                raise

        self._executor = self._executor or ThreadPoolExecutor(self.n_threads - 1)
        try:
            n_helpers = min(self.n_threads, len(waiting)) - 1
            helpers = [self._executor.submit(drain) for _ in range(n_helpers)]
            drain()
            wait(helpers)
        except BaseException:
            self.stopping = True
            self._executor.shutdown()
            raise
        for helper in helpers:
            helper.result()
