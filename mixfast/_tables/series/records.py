"""A table's rows as records with their times, kept in a temporary file and sorted by series.

`read_records` makes one pass over the table, and a `Spool` keeps what it yields. `SeriesRecords`
then reads one series back in order of time. Only a series that needs sorting is held in memory.
"""

import array
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Self, TypeAlias

import numpy as np

from mixfast._forecasting.times.ticks import HOUR, UNKNOWN, Times
from mixfast._lib.arrays import regrouped
from mixfast._lib.limits import require_memory
from mixfast._tables.dates.conversions import (
    are_clock_changes,
    instants_at,
    instants_in,
    passed_once,
)
from mixfast._tables.dates.formats import NO_ZONE, TimestampSql
from mixfast._tables.dates.readings import TimeReading
from mixfast._tables.sources.base import ColumnBlock
from mixfast._tables.table import RowQuery, Table

# A structured array of `record_type`.
Records: TypeAlias = np.ndarray
NEWEST_FIRST, OUT_OF_ORDER = "newest first", "out of order"


def record_type(table: Table) -> np.dtype:
    return np.dtype(
        [
            # The row's number in the file, or 0 for a record that only marks a gap.
            ("row", "i8"),
            # The time in UTC, and as the file shows it.
            ("instant", "i8"),
            ("clock", "i8"),
            # The target, and then the features.
            ("values", "f8", (len(table.names),)),
            ("series", "i4"),
            # The zone's offset in minutes, or NO_ZONE.
            ("east", "i2"),
            # A row that is not dated has the time of the row before it, or UNKNOWN.
            ("dated", "?"),
        ]
    )


def time_query(reading: TimeReading | None, has_stated_zone: bool = False) -> RowQuery:
    """The query that gives `read_records` the rows' times, if there is a `reading`."""
    if reading is None:
        return RowQuery()
    sql, time_format = TimestampSql(reading.columns.cell), reading.time_format
    east = sql.offsets(time_format, reads_names=not has_stated_zone)
    if time_format.is_utc and has_stated_zone:
        east = "0"
    stages = [*sql.stages, {"clock": sql.clocks(time_format), "east": east}]
    return RowQuery(stages, {"clock": "clock", "east": "east"})


def read_records(table: Table, query: RowQuery) -> Iterator[tuple[Records, ColumnBlock]]:
    """Each chunk of the table as records, with the columns of `query`."""
    last = np.full((2, 1), UNKNOWN)
    for n_before, values, extra in table.chunks(query):
        records = np.zeros(len(values), record_type(table))
        records["row"], records["values"] = n_before + 1 + np.arange(len(values)), values
        records["instant"] = records["clock"] = UNKNOWN
        if "clock" in extra:
            clocks, records["east"] = np.asarray(extra["clock"], np.int64), extra["east"]
            records["dated"] = dated = clocks != UNKNOWN
            instants = instants_at(clocks[dated], records["east"][dated])
            known = np.hstack([last, [instants, clocks[dated]]])
            records["instant"], records["clock"] = known[:, np.cumsum(dated)]
            last = known[:, -1:]
        yield records, extra


def record_times(records: Records) -> Times:
    return Times(*(np.ascontiguousarray(records[name]) for name in ("instant", "clock")))


def with_previous_row(blocks: Iterable[Records]) -> Iterator[Records]:
    """The blocks, each after the first led by the last row of the one before."""
    last = None
    for block in blocks:
        yield block if last is None else np.concatenate([last, block])
        last = block[-1:]


class Spool:
    """Records in a temporary file, so that memory does not grow with their number.

    Each key has its own records, in the order in which they came. Threads may share a spool.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self._size, self._lock = dtype, 0, threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # The offset and the length of each piece, in turn.
        self._pieces: defaultdict[int, array.array[int]] = defaultdict(lambda: array.array("q"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.raw.close()

    def add(self, key: int, records: np.ndarray) -> None:
        with self._lock:
            try:
                self._file.write(records.tobytes())
                self._file.flush()
            except OSError as error:
                error.filename = tempfile.gettempdir()
                raise
            self._pieces[key].extend((self._size, records.nbytes))
            self._size += records.nbytes

    def count(self, key: int) -> int:
        return sum(self._pieces[key][1::2]) // self.dtype.itemsize

    def pieces(self, key: int) -> Iterator[np.ndarray]:
        own = self._pieces[key]
        for offset, length in zip(own[::2], own[1::2], strict=True):
            yield np.frombuffer(os.pread(self._file.fileno(), length, offset), self.dtype)


class SeriesRecords:
    """The records that a spool has under `key`, in blocks of `block_rows`.

    Times without an offset are taken to be in `zone`, if it is given. After `sort`, the blocks are
    in order of time, and `disorder` is NEWEST_FIRST or OUT_OF_ORDER if the file's rows were not.
    """

    def __init__(
        self, table: Table, spool: Spool, key: int, block_rows: int, zone: str | None = None
    ) -> None:
        self._table, self._spool, self._key, self._zone = table, spool, key, zone
        self.n_rows, self.block_rows, self.disorder = spool.count(key), block_rows, ""
        # If set, these stand in place of the spool's records.
        self.in_memory: Records | None = None

    def blocks(self) -> Iterator[Records]:
        if self.in_memory is not None:
            return regrouped([self.in_memory], self.block_rows)
        return self._in_zone(regrouped(self._spool.pieces(self._key), self.block_rows))

    def sort(self, name: str, allows_clock_changes: bool = False) -> None:
        """Sort the records if they need it, and then drop those that are not dated.

        `name` is that of the series in a message. If `allows_clock_changes`, times without a zone
        may go back an hour where summer time ends.
        """

        def go_back(records: Records) -> bool:
            times = record_times(records).at(records["instant"] != UNKNOWN)
            falls = np.diff(times.instants) < 0
            if allows_clock_changes:
                falls &= ~are_clock_changes(times)
            return bool(falls.any())

        if not any(map(go_back, with_previous_row(self.blocks()))):
            return
        request = f"Sorting the {self.n_rows:,} rows of {name}"
        require_memory(4 * self.n_rows * self._spool.dtype.itemsize, request, "Sort the file first")
        (records,) = self._in_zone([np.concatenate([*self._spool.pieces(self._key)])])
        records = records[records["dated"]]
        self.disorder = OUT_OF_ORDER if go_back(records[::-1]) else NEWEST_FIRST
        if allows_clock_changes and self.disorder == NEWEST_FIRST:
            # Sorting would interleave the two passes of an hour that comes twice.
            self.in_memory = records[::-1]
        else:
            self.in_memory = records[np.argsort(records["instant"], kind="stable")]

    def count_repeats(self) -> int:
        """The number of sorted records that have the time of the one before."""
        blocks = with_previous_row(self.blocks())
        return sum(int(np.sum(np.diff(block["instant"]) == 0)) for block in blocks)

    def _in_zone(self, blocks: Iterable[Records]) -> Iterator[Records]:
        """The blocks, with the instants that their clock times have in the stated zone."""
        zone, recent = self._zone, np.empty(0, np.int64)
        for k, block in enumerate(blocks):
            if zone and (is_local := block["east"] == NO_ZONE).any():
                block = block.copy()
                if k == 0:
                    recent = passed_once(zone, block["clock"][is_local])
                # The hour that comes twice may have begun in the block before.
                clocks = np.append(recent, block["clock"][is_local])
                block["instant"][is_local] = instants_in(zone, clocks)[len(recent) :]
                recent = clocks[np.abs(clocks - clocks[-1]) <= 2 * HOUR]
                for row in block["row"][block["instant"] == UNKNOWN][:1]:
                    raise ValueError(
                        f"{self._table.row(row)} has a time that the clocks of {zone} skip. If "
                        "the file's clock ignores summer time, leave out --zone"
                    )
            yield block
