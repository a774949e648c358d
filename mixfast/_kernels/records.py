"""Kernels as JSON values, for saved files."""

from typing import Any

from mixfast._kernels.base import STORABLE, Kernel


def record_of(kernel: Kernel) -> dict[str, Any]:
    return kernel._record()


def kernel_from(record: dict[str, Any]) -> Kernel:
    """The inverse of `record_of`. Importing `mixfast.kernels` registers every storable class."""
    fields = dict(record)
    match kind := fields.pop("kind"):
        case "scaled":
            return kernel_from(fields["kernel"]) * fields["factor"]
        case "sum":
            return kernel_from(fields["left"]) + kernel_from(fields["right"])
    if kind not in STORABLE:
        raise ValueError(f"there is no kernel named {kind!r}")
    return STORABLE[kind](**fields)
