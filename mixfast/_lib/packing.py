"""A document's many small arrays as one, since an archive pays for each member."""

import math
from typing import Any

import numpy as np

from mixfast._lib.archive import require, require_array

_TYPES = ("float64", "int64")


def packed(document: dict[str, Any]) -> dict[str, Any]:
    """Each array becomes {"packed": [start, type, *shape]}, and its bits move to `numbers`."""
    parts, size = [np.empty(0, np.int64)], 0

    def detached(value: Any) -> Any:
        nonlocal size
        if isinstance(value, dict):
            return {key: detached(each) for key, each in value.items()}
        if not isinstance(value, np.ndarray):
            return value
        assert value.dtype in (np.float64, np.int64)
        parts.append(value.ravel().view(np.int64))
        size += value.size
        return {"packed": [size - value.size, _TYPES[value.dtype != float], *value.shape]}

    return {"document": detached(document), "numbers": np.concatenate(parts)}


def unpacked(record: dict[str, Any]) -> dict[str, Any]:
    numbers = record["numbers"]
    require_array(numbers, "numbers", (None,), np.int64)

    def attached(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if list(value) != ["packed"]:
            return {key: attached(each) for key, each in value.items()}
        start, kind, *shape = value["packed"]
        require(kind in _TYPES and min([start, *shape]) >= 0, "an array's place, type and shape")
        return numbers[start : start + math.prod(shape)].view(kind).reshape(shape)

    return attached(record["document"])
