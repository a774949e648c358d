"""Numeric columns of a text or Parquet file, in chunks. No row is lost without a report."""

import dataclasses
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixfast._cli.data import cells
from mixfast._cli.data.csv_source import CsvSource
from mixfast._cli.data.file import File
from mixfast._cli.data.names import no_header_message, place_of
from mixfast._cli.data.parquet_source import ParquetSource
from mixfast._cli.data.rows import DataRows
from mixfast._cli.data.source import Block, Check, Source, Stages, UnreadableRow
from mixfast._cli.data.text import TextFormat
from mixfast._lib.checks import LARGEST, Floats
from mixfast._lib.sentinels import Extremes
from mixfast._times.ticks import counted

CHUNK_ROWS = 2**15
CHUNK_BYTES = 2**24
# A total among this many last rows closes the table.
FOOTER_ROWS = 4
_TOO_LARGE = float(np.nextafter(LARGEST, np.inf))


@dataclasses.dataclass
class Extra:
    """What to work out for each row besides its numbers. All its SQL may use the `stages`."""

    stages: Stages = ()
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    checks: Sequence[Check] = ()
    # If rows are placed by their times, the condition that a row's time cannot be read.
    is_undated: str | None = None
    # If the first column names each row's series, "Total" is a name like any other.
    starts_with_series: bool = False


class Part(NamedTuple):
    """Some rows: a column of `values` for each name, and the extra columns in `more`."""

    n_before: int
    values: Floats
    more: Block


@dataclasses.dataclass
class _Tally:
    """The rows that meet a condition: their count, and the number of the first."""

    n: int = 0
    first: int = 0

    def add(self, holds: np.ndarray, rows_before: int) -> None:
        if self.n == 0 and holds.any():
            self.first = rows_before + 1 + int(np.argmax(holds))
        self.n += int(holds.sum())


class Table:
    """The columns `names` of a file. A name in `optional` that the file lacks reads as empty.

    Rows are numbered from 1 below the header. Notes and rows without content are not numbered.
    Once all chunks have been read, `notes` has lines for the command's report.
    """

    def __init__(
        self, path: Path, names: Sequence[str], stated: TextFormat, optional: Sequence[str] = ()
    ) -> None:
        needed = [name for name in names if name not in optional]
        self.file, self._stated = File(path), stated
        self.source = _open(self.file, needed, stated)
        self.header, self.notes = self.source.header, list(self.source.notes)
        for name in needed:
            self.place(name)
        self._places = [place_of(self.file, name, self.header) for name in names]
        self.used = [place for place in self._places if place is not None]
        # The decimal mark, if it is stated or the file shows it.
        self.decimal: str | None = None
        self._numbers = self._way_of_writing(stated)

    def place(self, name: str) -> int:
        if (place := place_of(self.file, name, self.header)) is None:
            raise ValueError(no_header_message(self.file, [self.header], [name], is_text=False))
        return place

    def unused(self, *taken: int) -> list[int]:
        """The columns that are neither read as numbers nor `taken`."""
        return [k for k in range(len(self.header)) if k not in (*self.used, *taken)]

    def sample(self, place: int) -> list[str]:
        """A column's first cells."""
        return [row[place].strip() if place < len(row) else "" for row in self.source.sample]

    def row(self, number: int) -> str:
        return f"row {number:,} of {self.file}"

    def estimated_rows(self) -> int:
        return self.source.estimated_rows()

    def chunks(self, sample_size: int = 1, parts: Iterable[Part] | None = None) -> Iterator[Floats]:
        """Arrays with a column for each name, and NaN for an empty cell.

        `sample_size` is the count of numbers that the caller makes of each row.
        """
        size = chunk_rows(max(sample_size, len(self._places)))
        return regrouped((part.values for part in parts or self.parts()), size)

    def parts(self, extra: Extra | None = None) -> Iterator[Part]:
        extra = extra or Extra()
        checks = [*self.source.checks(self.used), *extra.checks]
        own = {f"check{k}": check for k, check in enumerate(checks)}
        if extra.starts_with_series:
            own = {name: c for name, c in own.items() if c.condition != self.source.is_total}
        rows = self._rows(extra, own)
        tallies = {name: _Tally() for name in own if own[name].level != "skip"}
        totals, extremes, done = _Tally(), [Extremes() for _ in self._places], 0
        try:
            for block in rows:
                for name, tally in (*tallies.items(), ("total", totals)):
                    tally.add(block[name].astype(bool) & ~block["blank"].astype(bool), done)
                faults = [(each.first, own[name]) for name, each in tallies.items() if each.n]
                values = self._values(block, faults, done)
                for each, column in zip(extremes, values.T, strict=True):
                    each.add(column)
                yield Part(done, values, {name: block[name] for name in extra.columns})
                done += len(values)
        except UnreadableRow as error:
            raise ValueError(f"{self.row(done + rows.n_waiting + 1)} {error}") from None
        self._report([(tallies[name], own[name]) for name in tallies], totals, done)
        self._report_skipped(rows, warns_of_blanks=extra.is_undated is None)
        self._require_no_sentinels(extremes)

    def _way_of_writing(self, stated: TextFormat) -> cells.Numbers:
        own = [cell for place in self.used for cell in self.sample(place)]
        mark = stated.decimal or cells.shown_mark(own)
        mark = mark or cells.shown_mark(cell for row in self.source.sample[:50] for cell in row)
        mark = self.decimal = mark or stated.earlier_decimal
        if mark is None and self.source.sep not in (",", ""):
            self._require_no_grouping(own, stated.missing)
        if mark is None and self.source.sep == ";":
            if any("," in cell for cell in own):
                return cells.Numbers.with_mark(",", stated.missing)
            for cell in [cell for cell in own if re.search(r"\d\.\d{3}", cell)][:1]:
                self.notes.append(
                    f"the point in {cell} is read as the decimal mark. If it separates thousands, "
                    "pass --decimal ,"
                )
            return cells.Numbers(".,", "", stated.missing)
        if mark is None:
            return cells.Numbers(".", "", stated.missing)
        return cells.Numbers.with_mark(mark, stated.missing)

    def _require_no_grouping(self, own: list[str], missing: Sequence[str]) -> None:
        dotted = [cell for cell in own if re.fullmatch(r"-?[1-9]\d?\.\d{3}", cell)]
        whole = [c for c in own if re.fullmatch(r"(?!999)[1-9]\d\d", c) and c not in missing]
        if dotted and whole:
            raise ValueError(
                f"{self.file} has numbers such as {dotted[0]} and {whole[0]}. If the point "
                "separates thousands, pass --decimal , and otherwise pass --decimal ."
            )

    def _rows(self, extra: Extra, checks: Mapping[str, Check]) -> DataRows:
        is_undated = extra.is_undated or "false"
        source = self.source
        numbers = {f"number{k}": self._numbers.sql(k) for k in self.used}
        unusable = " ".join(
            f"WHEN abs(number{k}) BETWEEN {_TOO_LARGE} AND 'inf' THEN c{k}" for k in self.used
        )
        has_number = " OR ".join(f"isfinite({name})" for name in numbers)
        is_footnote = source.is_footnote(self.used, f"unusable IS NOT NULL OR {is_undated}")
        expressions = {
            **{name: name for name in numbers},
            **extra.columns,
            "unusable": f"CASE {unusable} END",
            "blank": source.is_blank,
            "total": "false" if extra.starts_with_series else source.is_total,
            "note": f"coalesce({source.is_note}, false)",
            "numeric": has_number,
            "footnote": f"""CASE WHEN numeric AND NOT ({is_undated}) THEN false
                ELSE coalesce({is_footnote}, false) END""",
            **{name: f"coalesce({check.condition}, false)" for name, check in checks.items()},
        }
        skips = {name: check.message for name, check in checks.items() if check.level == "skip"}
        blocks = source.select([numbers, *extra.stages, expressions])
        return DataRows(blocks, skips, source.blank_rows_are_gaps)

    def _values(self, block: Block, met: list[tuple[int, Check]], done: int) -> Floats:
        """The wanted columns, or an error for the first row at fault."""
        empty = np.full(len(block["blank"]), np.nan)
        columns = [empty if k is None else block[f"number{k}"] for k in self._places]
        values = np.column_stack(columns).astype(np.float64)
        values[np.isin(values, cells.numbers_among(self._stated.missing))] = np.nan
        faults = [(row, check.message) for row, check in met if check.level == "error"]
        for row, column in np.argwhere(np.abs(values) >= _TOO_LARGE)[:1]:
            text = block["unusable"][row].strip(cells.PADDING)
            name, cause = self.header[self._places[column]], self._numbers.why_not(text)
            faults.append(
                (done + 1 + row, f"holds {text[:40]!r} in column {name!r}, which is not {cause}")
            )
        if faults:
            row, message = min(faults, key=lambda fault: fault[0])
            raise ValueError(f"{self.row(row)} {message}")
        return values

    def _report(self, found: list[tuple[_Tally, Check]], totals: _Tally, n_rows: int) -> None:
        if totals.first > max(n_rows - FOOTER_ROWS, 1):
            raise ValueError(
                f"{self.row(totals.first)} is a total or a mean, not an observation; remove it"
            )
        # On most rows, such a label is the name of a series.
        if totals.n < n_rows / 2:
            message = "is labelled as a total or a mean, but was used as an observation"
            found.append((totals, Check(self.source.is_total, "warning", message)))
        for tally, check in found:
            if tally.n and not (check.harmless_if_uniform and tally.n == n_rows):
                others = f" (and so for {tally.n - 1:,} more)" if tally.n > 1 else ""
                say = self.notes.append if check.level == "note" else warn
                say(f"{self.row(tally.first)} {check.message}{others}")

    def _report_skipped(self, rows: DataRows, warns_of_blanks: bool) -> None:
        for reason, n in (+rows.skipped).items():
            self.notes.append(f"passed over {counted(n, 'line')} of {self.file} as {reason}")
        if rows.n_blank and warns_of_blanks:
            warn(
                f"{rows.n_blank:,} rows of {self.file} have no content and were passed over. If "
                "they stand for missing observations, write NA in them, so that they count as gaps"
            )

    def _require_no_sentinels(self, extremes: list[Extremes]) -> None:
        real = cells.numbers_among(self._stated.not_missing)
        found = [
            (self.header[place or 0], text, n)
            for place, each in zip(self._places, extremes, strict=True)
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


def _open(file: File, names: Sequence[str], stated: TextFormat) -> Source:
    if file.suffixes[0] in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{file} is a spreadsheet; save it as CSV first")
    if file.suffixes[0] in (".zip", ".bz2", ".xz", ".7z"):
        raise ValueError(f"{file} is an archive; unpack it first")
    if {".parquet", ".parq", ".pq"} & set(file.suffixes):
        return ParquetSource(file)
    return CsvSource(file, names, stated)


def chunk_rows(numbers_per_row: int) -> int:
    return min(CHUNK_ROWS, CHUNK_BYTES // (8 * numbers_per_row) + 1)


def regrouped(parts: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Chunks of `size` rows, so that even the rounding is the same however a file is stored."""
    waiting, n = [], 0
    for part in parts:
        waiting.append(part)
        if (n := n + len(part)) >= size:
            rows, whole = np.concatenate(waiting), n - n % size
            yield from (rows[start : start + size] for start in range(0, whole, size))
            waiting, n = [rows[whole:]], n - whole
    if n:
        yield np.concatenate(waiting)


def warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
