"""One column of a table, read whole as a time series."""

from collections.abc import Iterable

import numpy as np

from mixfast._cli.data.table import Part, Table
from mixfast._lib.checks import Floats
from mixfast._lib.limits import require_memory


def longest_stretch(table: Table, parts: Iterable[Part]) -> tuple[Floats, list[str]]:
    """The longest run of consecutive values without a gap, and lines that report the choice."""
    require_memory(
        300 * table.estimated_rows(), f"Estimating from {table.file}", "Use a part of it"
    )
    values = np.concatenate([np.empty(0), *(part.values[:, 0] for part in parts)])
    gaps = np.concatenate([[-1], np.flatnonzero(np.isnan(values)), [len(values)]])
    longest = int(np.argmax(np.diff(gaps)))
    first, stop = gaps[longest] + 1, gaps[longest + 1]
    note = f"{len(values):,} rows."
    if len(gaps) > 2:
        note = (
            f"{len(values):,} rows, {len(gaps) - 2:,} skipped for empty cells. The longest stretch "
            f"without one is used: rows {first + 1:,} to {stop:,}."
        )
    return values[first:stop], [note, *(f"Note: {each}." for each in table.notes)]
