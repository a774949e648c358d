"""The numeric columns of a text or Parquet file, in chunks. No row is lost without a report.

A `Table` builds one SQL query that parses the numbers and evaluates every check on each row. Its
source runs the query block by block, and `Table.chunks` turns the results into values, notes and
errors. A caller that needs more than numbers, such as times, adds its SQL as a `RowQuery`.
"""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixfast._forecasting.sentinels import Extremes
from mixfast._forecasting.times.ticks import counted
from mixfast._lib.checks import LARGEST, Floats
from mixfast._lib.threads import progress_bar
from mixfast._tables import cells
from mixfast._tables.data_rows import DataRows, TotalDetector, is_total, may_be_total, names_total
from mixfast._tables.names import no_header_message, position_of
from mixfast._tables.options import FileConventions, ReadOptions
from mixfast._tables.sources.base import (
    ColumnBlock,
    InputFile,
    RowCheck,
    SqlStages,
    TableSource,
    UnreadableRow,
)
from mixfast._tables.sources.delimited import DelimitedSource
from mixfast._tables.sources.parquet import ParquetSource

CHUNK_ROWS = 2**15
CHUNK_BYTES = 2**24
# A number such as 1.200, whose point may be a decimal mark or group thousands.
_GROUPED = r"\D{0,3}[1-9]\d{0,2}\.\d{3}\D{0,2}"
_TOO_LARGE = float(np.nextafter(LARGEST, np.inf))


@dataclasses.dataclass
class RowQuery:
    """What to compute for each row besides its numbers. All its SQL may use the `stages`."""

    stages: SqlStages = ()
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Checks that apply only to rows without numbers.
    checks: Sequence[RowCheck] = ()
    # If rows are placed by their times, the condition that a row's time cannot be read.
    is_undated: str | None = None
    # The columns that name each row's series. There "Total" is a name like any other.
    series: Sequence[int] = ()
    # Whether rows without times stand for consecutive steps.
    are_steps: bool = True


class TableChunk(NamedTuple):
    """Consecutive rows: a column of `values` for each name, and a `RowQuery`'s columns."""

    n_before: int
    values: Floats
    extra: ColumnBlock


@dataclasses.dataclass
class _CheckedRows:
    """The rows for which a check's condition holds: their count, and the number of the first."""

    check: RowCheck
    n: int = 0
    first: int = 0

    def add(self, holds: np.ndarray, rows_before: int) -> None:
        if self.n == 0 and holds.any():
            self.first = rows_before + 1 + int(np.argmax(holds))
        self.n += int(holds.sum())


class Table:
    """The columns `names` of a file. A name in `optional` that the file lacks reads as empty.

    A column's position is its index in `header`, and `used` has those of the `names`. `conventions`
    are those of a model's earlier files, and are updated to this one's. Rows are numbered from 1
    below the header, without comments and blank lines. Once all chunks have been read, `notes` has
    lines for the report.
    """

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        options: ReadOptions,
        conventions: FileConventions | None = None,
        optional: Sequence[str] = (),
    ) -> None:
        self.conventions = conventions = conventions or FileConventions()
        options = conventions.merge_markers(options)
        needed = [name for name in names if name not in optional]
        self.file, self.names, self.options = InputFile(path), names, options
        self.source = _open(self.file, needed, options)
        self.header, self.notes = self.source.header, list(self.source.notes)
        self._positions = [
            self.position(name) if name in needed else position_of(self.file, name, self.header)
            for name in names
        ]
        self.used = [position for position in self._positions if position is not None]
        mark = self._decimal_mark()
        self._numbers = self._number_format(mark)
        conventions.decimal, conventions.sep = mark, self.source.sep

    def position(self, name: str) -> int:
        if (position := position_of(self.file, name, self.header)) is None:
            raise ValueError(no_header_message(self.file, [self.header], [name], is_text=False))
        return position

    def unused(self, *taken: int) -> list[int]:
        """The columns that are neither read as numbers nor `taken`."""
        return [k for k in range(len(self.header)) if k not in (*self.used, *taken)]

    def sample(self, position: int) -> list[str]:
        """A column's first cells."""
        return [row[position].strip() if position < len(row) else "" for row in self.source.sample]

    def row(self, number: int) -> str:
        """A row as messages name it."""
        return f"row {number:,} of {self.file}"

    def note(self, text: str) -> None:
        """Add a line to the report, unless it is there."""
        if text not in self.notes:
            self.notes.append(text)

    @functools.cached_property
    def estimated_rows(self) -> int:
        return self.source.estimated_rows()

    def progress_bar(self, shown: bool) -> contextlib.AbstractContextManager[Callable[[int], None]]:
        """A bar for one pass over the rows. They are counted only if it is `shown`."""
        return progress_bar(self.estimated_rows if shown else 0, shown=shown, unit="row")

    def chunks(self, query: RowQuery | None = None) -> Iterator[TableChunk]:
        """All rows of data, in the file's order. Totals and sentinels are refused at the end."""
        query = query or RowQuery()
        checks, done = self._checks(query), 0
        rows = self._rows(query, checks)
        checked = {name: _CheckedRows(c) for name, c in checks.items() if c.level != "skip"}
        extremes = [Extremes() for _ in self.names]
        # A total may be labelled in the first column, or in another.
        totals = TotalDetector(is_first_column=True)
        other_totals = [TotalDetector(is_first_column=False) for _ in self.names]
        try:
            for block in rows:
                for name, each in checked.items():
                    each.add(block[name].astype(bool) & ~block["blank"].astype(bool), done)
                values = self._values(block, checked.values(), done)
                totals.add(values[:, 0], block["labelled"], block["total"])
                for k, column in enumerate(values.T):
                    extremes[k].add(column)
                    other_totals[k].add(column, block["named"], np.full(len(column), False))
                yield TableChunk(done, values, {name: block[name] for name in query.columns})
                done += len(values)
        except UnreadableRow as error:
            raise ValueError(f"{self.row(done + rows.n_waiting + 1)} {error}") from None
        if row := max(each.first_row() for each in (totals, *other_totals)):
            raise ValueError(
                f"{self.row(row)} is a total or a mean, not an observation. Remove every such row, "
                "or change its label if it is an observation"
            )
        self._report_checks(checked.values(), done)
        self._report_skipped(rows, are_steps=query.are_steps and query.is_undated is None)
        self._require_no_sentinels(extremes)

    def _decimal_mark(self) -> str | None:
        """The mark that is stated, or evident from the first rows, or that the last file had."""
        source = self.source
        texts = [k for k in range(len(self.header)) if k not in source.numbers]
        own = self._sample_of_text()
        mark = self.options.decimal or cells.evident_decimal_mark(own)
        if mark is None:
            dotted = [cell for cell in own if re.fullmatch(_GROUPED, cell)]
            others = (c for k in texts for c in self.sample(k)[: None if dotted else 50])
            mark = cells.evident_decimal_mark(others) or self.conventions.decimal
            if dotted:
                mark = self._resolve_decimal_mark(dotted, own, mark)
        return mark

    def _sample_of_text(self) -> list[str]:
        """The first cells of the used columns that are stored as text."""
        return [cell for k in self.used if k not in self.source.numbers for cell in self.sample(k)]

    def _number_format(self, mark: str | None) -> cells.NumberFormat:
        sep, missing = self.source.sep, self.options.missing
        if mark is None and sep == ";" and not any("," in cell for cell in self._sample_of_text()):
            return cells.NumberFormat(".,", "", missing)
        if mark is None and sep != ";":
            return cells.NumberFormat(".", "", missing)
        return cells.NumberFormat.with_mark(mark or ",", missing)

    def _resolve_decimal_mark(self, dotted: list[str], own: list[str], mark: str | None) -> str:
        """The mark for `dotted` cells such as 1.200. `mark` is what other evidence suggests."""
        earlier, sep, missing = self.conventions, self.source.sep, self.options.missing
        if mark is not None:
            # Between commas, a cell such as "1,5" may as well be a list, and 1.200 is seldom 1200.
            is_ambiguous = mark == "," and sep in (",", "") and len(self.header) > 1
            is_ambiguous &= earlier.decimal != "," or earlier.sep not in (None, sep)
        else:
            whole = [c for c in own if re.fullmatch(r"(?!999)[1-9]\d\d", c) and c not in missing]
            is_small = any(re.fullmatch(r"-?[1-9]\d?\.\d{3}", cell) for cell in dotted)
            is_ambiguous = sep == ";" or (sep not in (",", "") and is_small and bool(whole))
        if not is_ambiguous:
            return mark or "."
        # Any later cell may show it, as 0.950 or 1234.500 does.
        texts = {
            f"text{k}": f"coalesce(c{k}, '')" for k in self.used if k not in self.source.numbers
        }
        with contextlib.suppress(UnreadableRow):
            for block in self.source.select([texts]):
                distinct = {cell for each in block.values() for cell in each}
                if shown := cells.evident_decimal_mark(distinct):
                    return shown
        raise ValueError(
            f"{self.file} has numbers such as {dotted[0]}, which have two readings. If the "
            "point separates thousands, pass --decimal , and otherwise pass --decimal ."
        )

    def _checks(self, query: RowQuery) -> dict[str, RowCheck]:
        """The source's checks and the query's, by the names of their columns in the SQL."""
        checks = self.source.checks(self.used)
        if 0 in query.series:
            checks = [c for c in checks if c.condition != may_be_total(self.source.label)]
        # A cell that repeats the header may still be a value: in a column named y, y may mean yes.
        for check in query.checks:
            condition = f"({check.condition}) AND NOT numeric"
            checks.append(dataclasses.replace(check, condition=condition))
        return {f"check{k}": check for k, check in enumerate(checks)}

    def _rows(self, query: RowQuery, checks: Mapping[str, RowCheck]) -> DataRows:
        """Run the query. Its columns are those that `DataRows` and `chunks` read by name."""
        is_undated = query.is_undated or "false"
        source = self.source
        numbers = {
            f"number{k}": f"coalesce({source.numbers[k]}, 'nan')"
            if k in source.numbers
            else self._numbers.sql(k, self.sample(k))
            for k in self.used
        }
        label = "''" if 0 in query.series else source.label
        others = [] if query.series else [k for k in self.unused(0) if self._may_have_words(k)]
        unusable = " ".join(
            f"WHEN abs(number{k}) BETWEEN {_TOO_LARGE} AND 'inf' THEN c{k}" for k in self.used
        )
        has_number = " OR ".join(f"isfinite({name})" for name in numbers)
        is_footnote = source.is_footnote(self.used, f"unusable IS NOT NULL OR {is_undated}")
        expressions = {
            **{name: name for name in numbers},
            **query.columns,
            # The text of the first cell that is neither empty nor a usable number.
            "unusable": f"CASE {unusable} END",
            "blank": source.is_blank,
            "undated": is_undated,
            # Whether the first cell may call the row a total, surely does, or another cell does.
            "labelled": may_be_total(label),
            "total": f"CASE WHEN labelled THEN {is_total(label)} ELSE false END",
            "named": names_total([f"c{k}" for k in others[:3]]) if others else "false",
            "comment": f"coalesce({source.is_comment}, false)",
            "numeric": has_number,
            "footnote": f"""CASE WHEN numeric AND NOT ({is_undated}) THEN false
                ELSE coalesce({is_footnote}, false) END""",
            **{name: f"coalesce({check.condition}, false)" for name, check in checks.items()},
        }
        skips = {name: check.message for name, check in checks.items() if check.level == "skip"}
        blocks = source.select([numbers, *query.stages, expressions])
        return DataRows(blocks, skips, source.blank_rows_are_gaps)

    def _may_have_words(self, position: int) -> bool:
        is_text = position not in self.source.numbers
        return is_text and not all(map(cells.is_value, self.sample(position)))

    def _values(self, block: ColumnBlock, checked: Iterable[_CheckedRows], done: int) -> Floats:
        """The wanted columns of the block after `done` rows, or an error for its first bad row."""
        empty = np.full(len(block["blank"]), np.nan)
        columns = [empty if k is None else block[f"number{k}"] for k in self._positions]
        values = np.column_stack(columns).astype(np.float64)
        values[np.isin(values, cells.numbers_among(self.options.missing))] = np.nan
        faults = [(c.first, c.check.message) for c in checked if c.n and c.check.level == "error"]
        for row, column in np.argwhere(np.abs(values) >= _TOO_LARGE)[:1]:
            text = block["unusable"][row].strip(cells.PADDING)
            position, number = self._positions[column], done + 1 + row
            assert position is not None
            cause = self._numbers.explain(text, self.sample(position))
            is_first_value = np.isnan(values[:row, column]).all()
            if is_first_value and (flags := self.source.header_advice(number)):
                advice = f"If the row is a part of the header, pass {flags}"
                if block["undated"][row]:
                    cause = f"a number. {advice}"
                elif not re.match(r"\s*\d", self.sample(0)[row]):
                    cause += f". {advice}"
            where = f"holds {text[:40]!r} in column {self.header[position]!r}"
            faults.append((number, f"{where}, which is not {cause}"))
        if faults:
            row, message = min(faults, key=lambda fault: fault[0])
            raise ValueError(f"{self.row(row)} {message}")
        return values

    def _report_checks(self, checked: Iterable[_CheckedRows], n_rows: int) -> None:
        for each in checked:
            if each.n and not (each.check.harmless_if_uniform and each.n == n_rows):
                others = f" (and so for {each.n - 1:,} more)" if each.n > 1 else ""
                self.notes.append(f"{self.row(each.first)} {each.check.message}{others}")

    def _report_skipped(self, rows: DataRows, are_steps: bool) -> None:
        for reason, n in (+rows.skipped).items():
            self.notes.append(f"passed over {counted(n, 'line')} of {self.file} as {reason}")
        if rows.n_blank:
            self.notes.append(f"passed over {counted(rows.n_blank, 'row')} without content")
        # A missing observation would still have its label or its number.
        if rows.n_blank and are_steps and not any(map(self._labels_rows, self.unused())):
            raise ValueError(
                f"{self.row(rows.before_blank + 1)} has no content ({rows.n_blank:,} in all), and "
                "no times show whether a step is missing there. If it is, write NA in its cells; "
                "otherwise remove it"
            )

    def _labels_rows(self, position: int) -> bool:
        """Whether a column has a label or a running number for most rows."""
        filled = [cell for cell in self.sample(position) if cell.lower() not in cells.EMPTY]
        is_counter = all(map(str.isdecimal, filled)) and filled == sorted({*filled}, key=int)
        has_text = not all(map(cells.is_value, filled))
        return 2 * len(filled) > len(self.source.sample) and (is_counter or has_text)

    def _require_no_sentinels(self, extremes: list[Extremes]) -> None:
        """Refuse values such as -999 that lie far from the others, unless they are stated real."""
        real = cells.numbers_among(self.options.not_missing)
        found = [
            (self.header[position or 0], text, n)
            for position, each in zip(self._positions, extremes, strict=True)
            for text, n in each.sentinels().items()
            if float(text) not in real
        ]
        if found:
            where = (f"column {name!r} is {text} in {counted(n, 'row')}" for name, text, n in found)
            texts = " ".join(dict.fromkeys(text for _, text, _ in found))
            raise ValueError(
                f"in {self.file}, {' and '.join(where)}, which looks like a marker of missing "
                f"values. If it is, pass --missing {texts} and if it is a real value, pass "
                f"--not-missing {texts}"
            )


def _open(file: InputFile, names: Sequence[str], options: ReadOptions) -> TableSource:
    if file.suffixes[0] in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{file} is a spreadsheet; save it as CSV first")
    if file.suffixes[0] in (".zip", ".bz2", ".xz", ".7z"):
        raise ValueError(f"{file} is an archive; unpack it first")
    if {".parquet", ".parq", ".pq"} & set(file.suffixes):
        return ParquetSource(file)
    return DelimitedSource(file, names, options)


def chunk_rows(numbers_per_row: int) -> int:
    """The rows in a chunk, fewer if they are wide."""
    return min(CHUNK_ROWS, CHUNK_BYTES // (8 * numbers_per_row) + 1)
