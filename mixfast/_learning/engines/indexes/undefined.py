"""Telling a user's kernel that is undefined at an index's own points from one that has failed.

A kernel need only be defined at the inputs, as x / |x| is, but an index samples it between and
around them. Any other failure must reach the user, and change nothing.
"""

from collections.abc import Callable

import numpy as np

from mixfast._learning.space import Space
from mixfast._lib.threads import Pool


def is_defined(space: Space, action: Callable[[], object], pool: Pool | None) -> bool:
    """Run an action that samples the kernel, and say whether it could."""
    try:
        with np.errstate(all="ignore"):
            action()
    except Exception:
        if not is_undefined(space, action, pool):
            raise
        return False
    return True


def is_undefined(space: Space, failed: Callable[[], object], pool: Pool | None) -> bool:
    """Whether an action fails again, although the kernel still works where it was first tried."""
    if space.terms.vectorised or not _fails(failed):
        return False
    if pool:
        pool.check_running()
    tried = space.low[None] if space.has_domain else np.full((1, space.dim), 1.3)
    return not _fails(lambda: space.terms.gram(tried, tried))


def _fails(action: Callable[[], object]) -> bool:
    try:
        with np.errstate(all="ignore"):
            action()
    except MemoryError:
        raise
    except Exception:
        return True
    return False
