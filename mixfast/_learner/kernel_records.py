"""Kernels as JSON, for saved files."""

from typing import Any

from mixfast import kernels

_PLAIN = {
    each.__name__: each
    for each in (kernels.RBF, kernels.Matern, kernels.Sobolev, kernels.Polynomial)
}


def record_of(kernel: kernels.Kernel) -> dict[str, Any]:
    match kernel:
        case kernels._Scaled():
            return {"kind": "scaled", "factor": kernel.factor, "kernel": record_of(kernel.kernel)}
        case kernels._Sum():
            return {"kind": "sum", "left": record_of(kernel.left), "right": record_of(kernel.right)}
    if type(kernel) not in _PLAIN.values():
        raise ValueError(
            f"{kernel!r} is code, which a saved model never holds; store this learner with pickle"
        )
    return {"kind": type(kernel).__name__, **vars(kernel)}


def kernel_from(record: dict[str, Any]) -> kernels.Kernel:
    fields = dict(record)
    match kind := fields.pop("kind"):
        case "scaled":
            return kernel_from(fields["kernel"]) * fields["factor"]
        case "sum":
            return kernel_from(fields["left"]) + kernel_from(fields["right"])
    if kind not in _PLAIN:
        raise ValueError(f"there is no kernel named {kind!r}")
    return _PLAIN[kind](**fields)
