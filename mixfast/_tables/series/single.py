"""A table's rows as one series, for `fit`, `predict` and `mixing`.

These commands count lags in rows, and show no times. So times only serve to sort the rows, to drop
repeats and to find gaps, and holidays, changes of the clocks and irregular events are all allowed.
"""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import numpy as np

from mixfast._forecasting.times.inference import likeliest_spacing
from mixfast._forecasting.times.spacing import Spacing, WeeklySpacing
from mixfast._forecasting.times.ticks import DAY, UNKNOWN, Ticks, Times, counted
from mixfast._lib.arrays import regrouped
from mixfast._lib.checks import Floats
from mixfast._lib.limits import require_memory
from mixfast._tables.dates.conversions import TimeStyle, are_clock_changes
from mixfast._tables.dates.detection import (
    chosen_times,
    columns_text,
    find_times,
    likeliest_times,
    require_steps,
)
from mixfast._tables.dates.readings import TimeHints
from mixfast._tables.options import AS_STEPS, ReadOptions
from mixfast._tables.series.records import (
    OUT_OF_ORDER,
    Records,
    SeriesRecords,
    Spool,
    read_records,
    record_times,
    record_type,
    time_query,
    with_previous_row,
)
from mixfast._tables.table import Table, chunk_rows

NO_TIMES = Times.plain([])
_ROWS_FOR_SPACING = 4096
# Times are regular if this share of them are one step apart. Others are those of events.
_LEAST_ADJACENT = 0.5
# In days, from the Thursday before Easter to the Tuesday after it.
_LONGEST_HOLIDAY = 5
# `mixing.estimate` takes no shorter series.
_FEWEST_VALUES = 20


class SingleSeries:
    """All rows of a table, as records. Use it in a `with` block.

    If the rows `are_steps`, as they are for lags, those with times are sorted, and a repeated row
    counts once. Otherwise they stay as they come.
    """

    def __init__(self, table: Table, are_steps: bool, reads_times: bool = True) -> None:
        self.table, self.are_steps, self.dtype = table, are_steps, record_type(table)
        self.reading, self._hints = None, TimeHints([])
        if reads_times:
            self.reading, self._hints = find_times(
                table, lambda hints: likeliest_times(table, hints, are_steps), are_steps
            )
        # Neither times nor `--time none` show that the rows are consecutive.
        self._assumes_steps = are_steps and self.reading is None and self._hints.columns is None
        if self._assumes_steps:
            require_steps(table, (), may_restart=False)
        self.n_rows, self.was_shuffled = 0, False
        self._block_rows = max(chunk_rows(len(table.names)), _ROWS_FOR_SPACING)
        self._stack = contextlib.ExitStack()
        self._stored: SeriesRecords | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def goes_by_time(self) -> bool:
        """Whether the times decide the order. If so, `store` must come before `blocks`."""
        return self.are_steps and self.reading is not None

    def store(self, progress: bool = False) -> None:
        """Read the whole table into a temporary file, and put its rows in order."""
        table, spool = self.table, self._stack.enter_context(Spool(self.dtype))
        with table.progress_bar(progress) as advance:
            for records in self._read():
                if self.goes_by_time:
                    self._require_no_values(records[records["instant"] == UNKNOWN])
                spool.add(0, records)
                advance(len(records))
        self._stored = stored = SeriesRecords(table, spool, 0, self._block_rows)
        if self.goes_by_time:
            stored.sort(str(table.file), allows_clock_changes=True)
        if stored.disorder:
            for records in spool.pieces(0):
                self._require_no_values(records[~records["dated"]])
            self.was_shuffled = stored.disorder == OUT_OF_ORDER
            if self.was_shuffled:
                # This raises if there are several ways to read the times, and so to sort.
                chosen_times(table, self._hints, ())
            table.note(f"the rows were {stored.disorder} by {self._columns}, and have been sorted")

    def blocks(self) -> Iterator[Records]:
        """The records in order. They can be read more than once only after `store`."""
        if self._stored is None:
            return regrouped(self._read(), self._block_rows)
        blocks = self._stored.blocks()
        return self._without_repeats(blocks) if self.goes_by_time else blocks

    def with_gaps(self, blocks: Iterable[Records], earlier: Times = NO_TIMES) -> Iterator[Records]:
        """The blocks, with one empty record wherever times are absent. They follow `earlier`."""
        if not self.goes_by_time:
            yield from blocks
            return
        spacing, last = self.spacing(earlier), np.zeros(min(earlier.size, 1), self.dtype)
        last["instant"], last["clock"], last["dated"] = *earlier.at(slice(-1, None)), True
        if spacing is None and self.n_rows > 1:
            self.table.note(
                f"the times in {self._columns} have no regular step, so lags count rows"
            )
        n_absent, gap = 0, np.zeros(1, self.dtype)
        gap["values"] = np.nan
        for block in blocks:
            joined = np.concatenate([last, block])
            dated = np.flatnonzero(joined["dated"])
            if spacing is None or len(dated) == 0:
                yield block
                continue
            steps = steps_between(record_times(joined).at(dated), spacing)
            absent = np.where(steps > 0, steps - np.diff(dated), 0)
            # A row without a time must stand for a time that is absent.
            for k in np.flatnonzero(absent < 0):
                self._require_no_values(joined[dated[k] + 1 : dated[k + 1]])
            n_absent += int(absent[absent > 0].sum())
            yield np.insert(block, dated[1:][absent > 0] - len(last), gap)
            last = joined[dated[-1] :]
        self._require_no_values(last[1:])
        if n_absent:
            self.table.note(
                f"took {counted(n_absent, 'absent time')} as missing, at a step of {spacing}. To "
                f"go across them, pass {AS_STEPS}"
            )

    def spacing(self, earlier: Times) -> Spacing | None:
        """The spacing of `earlier` and the first rows together, or None if they are irregular."""
        assert self.reading is not None
        first = self.first_rows()
        times = distinct(Times.joined(earlier, record_times(first[first["dated"]])))
        if times.size < 2:
            return None
        spacing = likeliest_spacing(times, self.reading.are_numbers)
        return spacing if np.mean(steps_between(times, spacing) == 1) >= _LEAST_ADJACENT else None

    def first_rows(self) -> Records:
        return next(self.blocks(), np.empty(0, self.dtype))[:_ROWS_FOR_SPACING]

    def time_text(self, times: Times) -> str:
        """The first of `times`, for a message."""
        assert self.reading is not None
        return TimeStyle(self.reading.time_format.resolution).fitting(times.clocks).texts(times)[0]

    @property
    def _columns(self) -> str:
        assert self.reading is not None
        return columns_text(self.table, self.reading)

    def _read(self) -> Iterator[Records]:
        query = time_query(self.reading)
        query.are_steps = self._assumes_steps
        for records, _ in read_records(self.table, query):
            self.n_rows += len(records)
            yield records

    def _without_repeats(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """Drop each row that has the time of the one before, which must have the same values."""
        n_repeats = 0
        for k, joined in enumerate(with_previous_row(blocks)):
            is_kept, values = np.full(len(joined), True), joined["values"]
            is_repeat = (np.diff(joined["instant"]) == 0) & joined["dated"][1:]
            repeats = 1 + np.flatnonzero(is_repeat & ~are_clock_changes(record_times(joined)))
            own, other = values[repeats], values[repeats - 1]
            is_same = ((own == other) | (np.isnan(own) & np.isnan(other))).all(axis=1)
            for j in repeats[~is_same][:1]:
                rows = sorted(joined["row"][j - 1 : j + 1])
                raise ValueError(
                    f"rows {rows[0]:,} and {rows[1]:,} of {self.table.file} have the same time in "
                    f"{self._columns}, {self.time_text(record_times(joined[[j]]))}, so they are "
                    "not steps of one series. If the file has several series, give each a file of "
                    f"its own, or use mixfast forecast --by. If its rows are in order, pass "
                    + AS_STEPS
                )
            is_kept[repeats], is_kept[0] = False, k == 0
            n_repeats += len(repeats)
            yield joined[is_kept]
        if n_repeats:
            self.table.note(
                f"passed over {counted(n_repeats, 'row')} with the time and values of another"
            )

    def _require_no_values(self, undated: Records) -> None:
        for row in undated["row"][~np.isnan(undated["values"][:, 0])][:1]:
            raise ValueError(
                f"{self.table.row(row)} has a value, but no time like the others in "
                f"{self._columns}. Correct it, remove it if it is a total, or pass {AS_STEPS}"
            )


def distinct(times: Times) -> Times:
    """The times in order, each once."""
    return times.at(np.unique(times.instants, return_index=True)[1])


def steps_between(times: Times, spacing: Spacing) -> Ticks:
    """The steps from each time to the next. A holiday or a change of the clocks is one step."""
    if times.size < 2:
        return np.empty(0, np.int64)
    is_next = are_clock_changes(times) | are_clock_changes(times, forward=True)
    if isinstance(spacing, WeeklySpacing) and len(spacing.days) in (5, 6):
        days = np.diff(times.clocks // DAY)
        is_next |= (days > 1) & (days <= _LONGEST_HOLIDAY)
    return np.where(is_next, 1, spacing.steps(times))


def read_longest_stretch(path: Path, column: str, options: ReadOptions) -> tuple[Floats, list[str]]:
    """A column's longest run of values without a gap, and lines that report the choice."""
    table = Table(path, [column], options)
    with SingleSeries(table, are_steps=True) as series:
        request = f"Estimating from {table.file}"
        require_memory(300 * table.estimated_rows, request, "Use a part of it")
        series.store()
        records = np.concatenate([np.empty(0, series.dtype), *series.with_gaps(series.blocks())])
    values, rows = records["values"][:, 0], records["row"]
    gaps = np.concatenate([[-1], np.flatnonzero(np.isnan(values)), [len(values)]])
    longest = int(np.argmax(np.diff(gaps)))
    first, stop = gaps[longest] + 1, gaps[longest + 1]
    summary = f"{series.n_rows:,} rows."
    if len(gaps) > 2 and stop > first:
        summary = (
            f"{series.n_rows:,} rows, {np.sum(np.isnan(values) & (rows > 0)):,} skipped for empty "
            f"cells. The longest stretch without a gap is used: rows {rows[first]:,} to "
            f"{rows[stop - 1]:,}."
        )
    lines = [summary, *(f"Note: {each}." for each in table.notes)]
    if stop - first < _FEWEST_VALUES <= np.sum(~np.isnan(values)):
        raise ValueError(f"{table.file} has too few consecutive values. {' '.join(lines)}")
    return values[first:stop], lines
