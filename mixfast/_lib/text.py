"""Plain text for messages and reports: descriptions of users' objects, and tables."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

_LONGEST = 500
_PLAIN = int, str, type(None)


def described(value: Any) -> str:
    """A short text for `value` that is the same in every process.

    It is like repr, but with a function's name and a SciPy law's parameters, and with no address.
    """
    if hasattr(value, "dist") and hasattr(value, "kwds"):
        named = (f"{name}={each!r}" for name, each in value.kwds.items())
        return f"{value.dist.name}({', '.join([*map(repr, value.args), *named])})"
    if isinstance(name := getattr(value, "__name__", None), str):
        return name
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(described, value))}]"
    text = repr(value)
    if " at 0x" in text and dataclasses.is_dataclass(value):
        fields = (
            f"{f.name}={described(getattr(value, f.name))}" for f in dataclasses.fields(value)
        )
        return f"{type(value).__name__}({', '.join(fields)})"
    text = re.sub(r" at 0x[0-9a-f]+", "", " ".join(text.split()))
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def briefly(value: Any) -> str:
    """A wrong argument, for a message: its repr if that is a short line, and else its type."""
    text = repr(value)
    return text if len(text) <= 80 and "\n" not in text else type(value).__name__


def plain(value: Any) -> Any:
    """A setting as JSON: numbers, text and lists of them stay, and the rest is described."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, _PLAIN) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return [plain(each) for each in value] if isinstance(value, tuple | list) else described(value)


def table(columns: Mapping[str, Sequence[str]]) -> str:
    """Right-aligned columns under their names."""
    widths = [max(len(name), *map(len, cells)) for name, cells in columns.items()]
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    return "\n".join("   ".join(map(str.rjust, row, widths)) for row in rows)


def shown_rows(n: int) -> list[int]:
    """The indices of the rows to print: all of a short table, or 16 log-spaced ones."""
    return list(range(n)) if n <= 24 else sorted({round(n ** (k / 15)) - 1 for k in range(16)})
