"""Numeric columns of a CSV, TSV or Parquet file, in chunks. No row is lost without a report."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mixfast._cli.data import cells
from mixfast._cli.data.csv_source import CsvSource
from mixfast._cli.data.header import no_header_message, place_of
from mixfast._cli.data.parquet_source import ParquetSource
from mixfast._cli.data.source import Block, Check, Source, UnreadableRow
from mixfast._cli.data.text import TextFormat, suffixes
from mixfast._lib.checks import LARGEST, Floats

CHUNK_ROWS = 2**15
CHUNK_BYTES = 2**24
# A total among this many last rows closes the table.
FOOTER_ROWS = 4
_TOO_LARGE = float(np.nextafter(LARGEST, np.inf))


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

    Rows are numbered from 1 below the header. Rows without any content are not numbered.
    Once all chunks have been read, `notes` has lines for the command's report.
    """

    def __init__(
        self, path: Path, names: Sequence[str], stated: TextFormat, optional: Sequence[str] = ()
    ) -> None:
        needed = [name for name in names if name not in optional]
        self._path, self._source = path, _open(path, needed, stated)
        header = self._source.header
        self._places = [place_of(path, name, header) for name in names]
        if any(place_of(path, name, header) is None for name in needed):
            raise ValueError(no_header_message(path, [header], needed, is_text=False))
        self._used = [place for place in self._places if place is not None]
        self._checks = {f"check{k}": c for k, c in enumerate(self._source.checks(self._used))}
        self.notes: list[str] = []

    def estimated_rows(self) -> int:
        return self._source.estimated_rows()

    def chunks(self, sample_size: int = 1) -> Iterator[Floats]:
        """Arrays with a column for each name, and NaN for an empty cell.

        `sample_size` is the count of numbers that the caller makes of each row.
        """
        row_bytes = 8 * max(sample_size, len(self._places))
        return _regrouped(self._checked_values(), min(CHUNK_ROWS, CHUNK_BYTES // row_bytes + 1))

    def _checked_values(self) -> Iterator[Floats]:
        tallies = {name: _Tally() for name in (*self._checks, "total")}
        done = waiting = passed_over = 0
        are_gaps = self._source.blank_rows_are_gaps
        try:
            for block in self._source.select(self._expressions()):
                # Blank rows wait for a filled one, since those at the end are no part of the table.
                filled = np.flatnonzero(~block["blank"].astype(bool))
                if len(filled) == 0:
                    waiting += len(block["blank"])
                    continue
                if are_gaps:
                    yield np.full((waiting, len(self._places)), np.nan)
                    done += waiting
                else:
                    passed_over += filled[-1] + 1 - len(filled) + (waiting if done else -filled[0])
                waiting = len(block["blank"]) - 1 - filled[-1]
                kept = slice(filled[-1] + 1) if are_gaps else filled
                values = self._values(
                    {name: each[kept] for name, each in block.items()}, tallies, done
                )
                done += len(values)
                yield values
        except UnreadableRow as error:
            row = done + (waiting if are_gaps else 0) + 1
            raise ValueError(f"{self._row(row)} {error}") from None
        self._report(tallies, done, passed_over)

    def _expressions(self) -> dict[str, str]:
        source = self._source
        numbers = {f"number{k}": cells.number(k, source.decimal) for k in self._used}
        unusable = " ".join(
            f"WHEN abs(number{k}) BETWEEN {_TOO_LARGE} AND 'inf' THEN c{k}" for k in self._used
        )
        return {
            **numbers,
            "unusable": f"CASE {unusable} END",
            "blank": source.is_blank,
            "total": source.is_total,
            **{name: check.condition for name, check in self._checks.items()},
        }

    def _values(self, block: Block, tallies: dict[str, _Tally], done: int) -> Floats:
        """The wanted columns, or an error for the first row at fault."""
        empty = np.full(len(block["blank"]), np.nan)
        columns = [empty if k is None else block[f"number{k}"] for k in self._places]
        values = np.column_stack(columns).astype(np.float64)
        for name, tally in tallies.items():
            tally.add(block[name].astype(bool) & ~block["blank"].astype(bool), done)
        faults = [
            (tallies[name].first, check.message)
            for name, check in self._checks.items()
            if check.level == "error" and tallies[name].n
        ]
        for row, column in np.argwhere(np.abs(values) >= _TOO_LARGE)[:1]:
            text = block["unusable"][row].strip(cells.PADDING)
            name = self._source.header[self._places[column]]
            cause = cells.why_not_a_number(text, self._source.decimal)
            faults.append(
                (done + 1 + row, f"holds {text[:40]!r} in column {name!r}, which is not {cause}")
            )
        if faults:
            row, message = min(faults, key=lambda fault: fault[0])
            raise ValueError(f"{self._row(row)} {message}")
        return values

    def _report(self, tallies: dict[str, _Tally], n_rows: int, passed_over: int) -> None:
        totals = tallies["total"]
        if totals.first > max(n_rows - FOOTER_ROWS, 1):
            raise ValueError(
                f"{self._row(totals.first)} is a total or a mean, not an observation; remove it"
            )
        found: list[tuple[_Tally, Check]] = [(tallies[n], c) for n, c in self._checks.items()]
        # On most rows, such a label is the name of a series.
        if totals.n < n_rows / 2:
            message = "is labelled as a total or a mean, but was used as an observation"
            found.append((totals, Check(self._source.is_total, "warning", message)))
        for tally, check in found:
            if tally.n and not (check.harmless_if_uniform and tally.n == n_rows):
                others = f" (and so for {tally.n - 1:,} more)" if tally.n > 1 else ""
                say = self.notes.append if check.level == "note" else _warn
                say(f"{self._row(tally.first)} {check.message}{others}")
        if passed_over:
            _warn(
                f"{passed_over:,} rows of {self._path} have no content and were passed over. If "
                "they stand for missing observations, write NA in them, so that they count as gaps"
            )

    def _row(self, number: int) -> str:
        return f"row {number:,} of {self._path}"


def _open(path: Path, names: Sequence[str], stated: TextFormat) -> Source:
    if not path.is_file():
        raise ValueError(
            f"{path} is not a regular file" if path.exists() else f"there is no file {path}"
        )
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path} is a spreadsheet; save it as CSV first")
    if path.suffix.lower() in (".zip", ".bz2", ".xz", ".7z"):
        raise ValueError(f"{path} is an archive; unpack it first")
    if {".parquet", ".parq", ".pq"} & set(suffixes(path)):
        return ParquetSource(path)
    return CsvSource(path, names, stated)


def _regrouped(parts: Iterable[Floats], size: int) -> Iterator[Floats]:
    """Chunks of `size` rows, so that even the rounding is the same however a file is stored."""
    rest = None
    for part in parts:
        rows = part if rest is None else np.vstack([rest, part])
        whole = len(rows) - len(rows) % size
        yield from (rows[start : start + size] for start in range(0, whole, size))
        rest = rows[whole:]
    if rest is not None and len(rest):
        yield rest


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
