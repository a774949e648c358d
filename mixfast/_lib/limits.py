"""Limits past which a request is refused at once, before it exhausts the machine."""

import contextlib
import os
import resource
from dataclasses import dataclass
from pathlib import Path


@dataclass(slots=True)
class Limits:
    """Set a field of `mixfast.limits` to change the limit for the whole process.

    Attributes:
        memory_bytes: The most memory that one call may need. At first, all it may have.
        direct_hours: The most core time that one call may need on the direct engine.
    """

    memory_bytes: float
    direct_hours: float


def _usable_memory() -> float:
    """The machine's, or less under a container's or the process's cap."""
    caps = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    if (own := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        caps.append(own)
    with contextlib.suppress(OSError, ValueError):
        caps.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(caps)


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
