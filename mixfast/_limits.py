"""Limits past which a request is refused at once, before it exhausts the machine."""

import os
from dataclasses import dataclass


@dataclass(slots=True)
class Limits:
    """Set a field of `mixfast.limits` to change the limit for the whole process.

    Attributes:
        memory_bytes: The most memory that one call may need. At first, the machine's.
        direct_hours: The most core time that one call may need on the direct engine.
    """

    memory_bytes: float
    direct_hours: float


limits = Limits(
    memory_bytes=os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), direct_hours=12.0
)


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
