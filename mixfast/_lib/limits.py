"""Limits past which a request is refused at once, before it exhausts the machine."""

import os
import resource
from dataclasses import dataclass
from typing import Any

from mixfast import _pickle
from mixfast._lib import cgroups


@dataclass(slots=True)
class Limits:
    """The limits on one call. Set an attribute of `mixfast.limits` to change it for the process.

    Attributes
    ----------
    memory_bytes : float
        A call that would need more memory raises a MemoryError. The default is all the memory that
        the process may use.
    direct_hours : float
        A call that would need more hours of one core on the direct engine raises a ValueError. The
        default is 12.

    Examples
    --------
    >>> import mixfast as mf
    >>> before = mf.limits.direct_hours
    >>> mf.limits.direct_hours = 48
    >>> mf.limits.direct_hours = before
    """

    memory_bytes: float
    direct_hours: float

    def __reduce__(self) -> tuple[Any, ...]:
        # The class has no public name of its own.
        return _pickle.call, ("mixfast", "limits.__class__", self.memory_bytes, self.direct_hours)


def _usable_memory() -> float:
    """The least of the physical memory, the address-space limit and the cgroup's limit."""
    caps = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    if (own := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        caps.append(own)
    return min(*caps, cgroups.memory_limit())


limits = Limits(memory_bytes=_usable_memory(), direct_hours=12.0)


def require_memory(n_bytes: float, request: str, way_out: str) -> None:
    if n_bytes > limits.memory_bytes:
        raise MemoryError(
            f"{request} needs about {n_bytes / 1e9:,.3g} GB, over the limit of "
            f"{limits.memory_bytes / 1e9:,.3g} GB. {way_out}, or raise mixfast.limits.memory_bytes."
        )


def require_time(seconds: float, request: str, way_out: str) -> None:
    hours = seconds / 3600
    if hours > limits.direct_hours:
        estimate = f"{hours / 24:,.0f} days" if hours >= 48 else f"{hours:.3g} hours"
        raise ValueError(
            f"{request} would take about {estimate} of one core on the direct engine, over the "
            f"limit of {limits.direct_hours:g} hours. {way_out}, or raise "
            "mixfast.limits.direct_hours."
        )
