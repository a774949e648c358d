"""Tables as plain text."""

from collections.abc import Mapping, Sequence


def table(columns: Mapping[str, Sequence[str]]) -> str:
    """Right-aligned columns under their names."""
    widths = [max(len(name), *map(len, cells)) for name, cells in columns.items()]
    rows = [tuple(columns), *zip(*columns.values(), strict=True)]
    return "\n".join("   ".join(map(str.rjust, row, widths)) for row in rows)
