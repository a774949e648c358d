"""A table's rows as one or many series, for `forecast`.

`Panel.read` makes one pass over the table, and files each row under its series. Every row with a
value must have a time, if the table has times, and a series, if it has several.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from mixfast._forecasting.mistyped_times import latest_times
from mixfast._forecasting.times.inference import likeliest_spacing
from mixfast._forecasting.times.spacing import Spacing
from mixfast._forecasting.times.ticks import UNKNOWN, Ticks, Times, counted
from mixfast._lib.arrays import regrouped
from mixfast._tables.cells import EMPTY, PADDING, quoted
from mixfast._tables.dates.detection import (
    UNREADABLE_ADVICE,
    chosen_times,
    columns_text,
    find_times,
)
from mixfast._tables.dates.formats import NO_ZONE, UNKNOWN_ZONE, TimestampSql
from mixfast._tables.dates.readings import TimeReading
from mixfast._tables.options import AS_STEPS, SeriesSpec
from mixfast._tables.series.groups import GroupDetector
from mixfast._tables.series.records import Records, SeriesRecords, Spool, read_records, time_query
from mixfast._tables.sources.base import RowCheck
from mixfast._tables.table import RowQuery, Table

# The cells that name a series. The only series of a file has none.
SeriesName: TypeAlias = tuple[str, ...]

# Interleaved series are taken apart in batches of this size.
BATCH_BYTES = 2**23
# It stands between the cells of a series' name in SQL.
_NAME_SEP = "\x1f"
_MOST_SHARED_TIMES = 200_000
# A series shows its own step if it has this many times, and this share of them are adjacent.
_FEWEST_TIMES, _LEAST_ADJACENT = 4, 0.75


class Panel:
    """The series of a table, which `read` writes to `spool`.

    `by` and `time_columns` are positions in the header. `keys` has each series' key in the spool,
    and `latest` its last few clock times, by that key.
    """

    def __init__(self, table: Table, spec: SeriesSpec, spool: Spool) -> None:
        self.table, self.spec, self._spool = table, spec, spool
        self.by = by = [table.position(name) for name in spec.by or []]
        self.keys: dict[SeriesName, int] = {} if by else {(): 0}
        self.latest: dict[int, Ticks] = {}
        self.n_rows = 0
        self.reading = reading = find_times(table, lambda hints: chosen_times(table, hints, by))[0]
        for flag, value in {"--zone": spec.zone, "--every": spec.every}.items():
            if value and (reading is None or reading.are_numbers):
                raise ValueError(f"{flag} needs dates in {table.file}; name them with --time")
        self.time_columns = reading.columns.positions if reading else ()
        if set(self.time_columns) & set(by):
            raise ValueError("a column cannot be in both --time and --by")
        self.groups = GroupDetector(table, spec, by, self.time_columns)
        self._shared_times = None
        if reading and by and not (spec.zone or spec.every):
            self._shared_times = _SharedTimes(reading.are_numbers)
        # The first row with a time, and whether that has a zone.
        self._first_dated: tuple[int, bool] | None = None

    def read(self, advance: Callable[[int], None]) -> None:
        size = BATCH_BYTES // self._spool.dtype.itemsize + 1
        for batch in regrouped(self._records(advance), size):
            if self._shared_times:
                self._shared_times.add(batch["instant"])
            ordered = batch[np.argsort(batch["series"], kind="stable")] if self.by else batch
            for own in np.split(ordered, 1 + np.flatnonzero(np.diff(ordered["series"]))):
                self._spool.add(key := int(own["series"][0]), own)
                clocks = np.append(self.latest.get(key, UNKNOWN), own["clock"])
                self.latest[key] = latest_times(clocks)
        self.groups.require_none(len(self.keys))

    def series(self, name: SeriesName, block_rows: int) -> SeriesRecords:
        """A series' records in the file's order. There are none if the file lacks the series."""
        key = self.keys.get(name, -1)
        return SeriesRecords(self.table, self._spool, key, block_rows, self.spec.zone)

    def add_gaps(self, series: SeriesRecords, spacing: str | None, after: int) -> None:
        """Give a sorted series that is too sparse to show its step a gap at the others' times.

        `spacing` is that of the series' model, and `after` the model's last instant.
        """
        if self._shared_times and 0 < series.n_rows <= series.block_rows:
            filled = self._shared_times.filled(next(series.blocks()), spacing)
            # A gap must not seem to take back a value that has been learnt.
            series.in_memory = filled[(filled["row"] > 0) | (filled["instant"] > after)]

    def query(self) -> RowQuery:
        """The query for each row's time and series. It also decides which lines are rows."""
        query = time_query(self.reading, self.spec.zone is not None)
        query.series, columns = self.by, {**query.columns, **self.groups.columns}
        if self.by:
            cells = (f"trim(coalesce(c{k}, ''), '{PADDING}')" for k in self.by)
            columns["series"] = f"concat_ws({quoted(_NAME_SEP)}, {', '.join(cells)})"
        if self.reading:
            query.is_undated = f"clock = {UNKNOWN + 1} - 1"
            is_unread = f"{query.is_undated} OR east = {UNKNOWN_ZONE}"
            columns["unread"] = f"CASE WHEN {is_unread} THEN {TimestampSql.text} END"
        target = self.table.used[0]
        if (self.reading or self.by) and not re.search(r"^[-+.\d]+$", self.table.header[target]):
            is_header = f"trim(c{target}) = {quoted(self.table.header[target])}"
            query.checks = [RowCheck(is_header, "skip", "repeats of the header")]
        query.columns = columns
        return query

    def _records(self, advance: Callable[[int], None]) -> Iterator[Records]:
        n_dropped = 0
        for records, extra in read_records(self.table, self.query()):
            is_kept = np.full(len(records), True)
            if self.reading:
                self._require_times(records, extra["unread"], self.reading)
                self._require_zones_alike(records)
                is_kept = records["dated"]
            if self.by:
                is_kept = self._assign_series(records, np.asarray(extra["series"]), is_kept)
            self.groups.add(records["values"][:, 0], extra, is_kept)
            self.n_rows += int(is_kept.sum())
            n_dropped += int(np.sum(~is_kept))
            advance(len(records))
            yield records[is_kept]
        if n_dropped:
            lacking = "a time" if self.reading else "a series"
            self.table.note(f"passed over {counted(n_dropped, 'row')} without a value or {lacking}")

    def _require_times(self, records: Records, texts: np.ndarray, reading: TimeReading) -> None:
        """Refuse a row whose time or zone cannot be read, unless its time and target are empty."""
        where = columns_text(self.table, reading)
        for k in np.flatnonzero(~records["dated"] | (records["east"] == UNKNOWN_ZONE)):
            row, text = self.table.row(records["row"][k]), texts[k]
            if records["dated"][k]:
                raise ValueError(
                    f"{row} has {text[:60]!r} in {where}, whose zone is not known. State it with "
                    "--zone, as in --zone Asia/Kolkata"
                )
            if text.lower() not in EMPTY:
                raise ValueError(
                    f"{row} has {text[:60]!r} in {where}, which is not a time like the others. "
                    + UNREADABLE_ADVICE
                )
            if not np.isnan(records["values"][k, 0]):
                raise ValueError(
                    f"{row} has a value, but no time in {where}. Fill it in, or pass {AS_STEPS}"
                )

    def _require_zones_alike(self, records: Records) -> None:
        """Without a stated zone, every time must have an offset, or none may."""
        if (is_dated := records["dated"]).any() and self.spec.zone is None:
            rows, is_zoned = records["row"][is_dated], records["east"][is_dated] != NO_ZONE
            first, wanted = self._first_dated = self._first_dated or (rows[0], is_zoned[0])
            for row in rows[is_zoned != wanted][:1]:
                raise ValueError(
                    f"{self.table.row(row)} has a time {'without' if wanted else 'with'} a zone, "
                    f"unlike row {first:,}. State the zone of those that lack one with --zone"
                )

    def _assign_series(
        self, records: Records, texts: np.ndarray, is_kept: np.ndarray
    ) -> np.ndarray:
        """Set each record's key from the text of its name. Returns which rows are still kept."""
        import pandas as pd

        is_named = texts != _NAME_SEP * (len(self.by) - 1)
        for row in records["row"][is_kept & ~is_named & ~np.isnan(records["values"][:, 0])][:1]:
            raise ValueError(
                f"{self.table.row(row)} has a value, but its --by cell is empty. Give every row "
                "the name of its series"
            )
        is_kept = is_kept & is_named
        codes, found = pd.factorize(texts[is_kept])
        names = (tuple(text.split(_NAME_SEP, len(self.by) - 1)) for text in found)
        keys = np.array([self.keys.setdefault(name, len(self.keys)) for name in names], np.int32)
        records["series"][is_kept] = keys[codes]
        return is_kept


class _SharedTimes:
    """The times of all series together, which show the step of one that has too few rows."""

    def __init__(self, are_numbers: bool) -> None:
        self._are_numbers, self._instants = are_numbers, np.empty(0, np.int64)

    def add(self, instants: Ticks) -> None:
        if len(self._instants) <= _MOST_SHARED_TIMES:
            self._instants = np.union1d(self._instants, instants)

    def filled(self, records: Records, earlier_spacing: str | None) -> Records:
        """A whole sorted series. If it is sparse, it gains an empty record at the other times."""
        if self._spacing is None or earlier_spacing not in (None, str(self._spacing)):
            return records
        own = np.unique(records["instant"])
        inside = self._instants[slice(*np.searchsorted(self._instants, own[[0, -1]]))]
        absent = np.setdiff1d(inside, own, assume_unique=True)
        if len(absent) == 0 or self._regular_spacing(own):
            return records
        gaps = np.zeros(len(absent), records.dtype)
        gaps["instant"], gaps["values"] = absent, np.nan
        joined = np.concatenate([records, gaps])
        return joined[np.argsort(joined["instant"], kind="stable")]

    @functools.cached_property
    def _spacing(self) -> Spacing | None:
        are_all_known = len(self._instants) <= _MOST_SHARED_TIMES
        return self._regular_spacing(self._instants) if are_all_known else None

    def _regular_spacing(self, instants: Ticks) -> Spacing | None:
        if len(instants) < _FEWEST_TIMES:
            return None
        spacing = likeliest_spacing(times := Times.plain(instants), self._are_numbers)
        steps = spacing.steps(times)
        return spacing if steps.all() and np.mean(steps == 1) >= _LEAST_ADJACENT else None
