"""Tables as plain text."""

from collections.abc import Mapping, Sequence


def table(columns: Mapping[str, Sequence[str]]) -> str:
    """Right-aligned columns under their names."""
    widths = [max(len(name), *map(len, cells)) for name, cells in columns.items()]
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    return "\n".join("   ".join(map(str.rjust, row, widths)) for row in rows)


def shown_rows(n: int) -> list[int]:
    """The places of all rows of a short table, or of ever fewer along a long one."""
    return list(range(n)) if n <= 24 else sorted({round(n ** (k / 15)) - 1 for k in range(16)})
