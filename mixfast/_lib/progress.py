"""Reporting the steps done by several threads to a progress bar."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from mixfast._lib.extras import require_extra


@contextlib.contextmanager
def progress_bar(total: int, *, shown: bool, unit: str = "step") -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of steps done."""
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
