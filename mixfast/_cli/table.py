"""Numeric columns of a CSV, TSV or Parquet file, streamed through DuckDB."""

import argparse
import contextlib
import glob
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mixfast._checks import LARGEST, Floats
from mixfast._extras import require_extra

CHUNK_ROWS = 2**15
# The header may come after this many rows of titles and notes.
HEADER_SEARCH = 100
EMPTY = ("", "na", "n/a", "#n/a", "nan", "null", "none")


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading CSV and TSV").add_argument
    add("--sep", help="the separator, such as ';' or tab (default: found from the file)")
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help="'.' (default) or ','")
    add("--encoding", choices=["utf-8", "utf-16", "latin-1"], type=str.lower, default="utf-8")


class Table:
    """The columns `names`, in any letter case, in the first row that has them all.

    Rows are numbered from 1 below the header. Those without any content do not count.
    A name in `optional` that the file lacks reads as empty.
    """

    def __init__(
        self,
        path: Path,
        names: Sequence[str],
        flags: argparse.Namespace,
        optional: Sequence[str] = (),
    ) -> None:
        require_extra("duckdb", "cli", "Reading a table")
        import duckdb

        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise ValueError(f"{path} is a spreadsheet; save it as CSV first")
        self._path, self._decimal, self._names = path, flags.decimal, list(names)
        # One thread and a small cache keep the memory flat. No extension is ever fetched.
        settings: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
        self._database = duckdb.connect(config=settings | {"enable_external_file_cache": False})
        self._is_text = path.suffix.lower() not in (".parquet", ".pq")
        self._parameters = {"path": glob.escape(str(path.resolve()))}
        self._source = "read_parquet($path, hive_partitioning = false)"
        if self._is_text:
            self._source = self._csv_source(flags)
        with self._explained():
            self._find_header(optional)

    def _csv_source(self, flags: argparse.Namespace) -> str:
        # With a comment character, rows that begin with #N/A would vanish.
        options = "header = false, all_varchar = true, comment = '', hive_partitioning = false"
        self._parameters["encoding"] = flags.encoding
        if flags.sep is not None:
            self._parameters["sep"] = "\t" if flags.sep.lower() in ("tab", r"\t") else flags.sep
            options += ", delim = $sep, null_padding = true"
        return f"read_csv($path, {options}, encoding = $encoding, buffer_size = 4000000)"

    def _find_header(self, optional: Sequence[str]) -> None:
        top = self._query(f"SELECT * FROM {self._source} LIMIT {HEADER_SEARCH * self._is_text}")
        self._width = len(top.description)
        rows = top.fetchall() if self._is_text else [[each[0] for each in top.description]]
        rows = [[" ".join((cell or "").split()) for cell in row] for row in rows]
        needed = {_key(name) for name in self._names if name not in optional}
        for index, row in enumerate(rows):
            if needed <= set(map(_key, row)) and not self._is_title(row, rows[index + 1 :]):
                self._offset, self._header = (index + 1) * self._is_text, row
                self._places = [self._place_of(name) for name in self._names]
                return
        raise ValueError(self._no_header(rows, needed))

    def _is_title(self, row: list[str], later: list[list[str]]) -> bool:
        """A lone word above the header may be a column's name too."""
        words = [_key(cell) for cell in row if cell]
        return len(words) == 1 and any(words[0] in map(_key, each) for each in later)

    def _place_of(self, name: str) -> int | None:
        found = [k for k, cell in enumerate(self._header) if _key(cell) == _key(name)]
        if len(found) > 1:
            found = [k for k in found if self._header[k] == name]
            if len(found) != 1:
                raise ValueError(
                    f"{self._path} has more than one column named {name!r}; rename one"
                )
        return found[0] if found else None

    def _no_header(self, rows: list[list[str]], needed: set[str]) -> str:
        if not any(map(any, rows)):
            return f"{self._path} is empty"
        likeliest = max(
            rows, key=lambda row: (len(needed & set(map(_key, row))), sum(map(bool, row)))
        )
        missing = next(n for n in self._names if _key(n) in needed - set(map(_key, likeliest)))
        shown = ", ".join(repr(cell[:40]) for cell in likeliest[:12])
        message = f"{self._path} has no column {missing!r}; its header reads as {shown}"
        if self._is_text and (self._width == 1 or all(re.match(r"[-\d]", c) for c in likeliest)):
            message += (
                ". The file needs a header row. If it has rows of uneven length or decimal "
                "commas, state --sep and --decimal"
            )
        return message

    def n_rows(self) -> int:
        with self._explained():
            return int(self._query(f"SELECT count(*) FROM {self._rows()}").fetchone()[0])

    def chunks(self) -> Iterator[Floats]:
        """Rows of the wanted columns, with NaN for an empty cell."""
        unnamed = range(max(k for k, cell in enumerate(self._header) if cell) + 1, self._width)
        # Unquoted decimal commas spill into columns that have no name.
        spills = " OR ".join(f"regexp_full_match(c{k}, '[0-9]+')" for k in unnamed) or "false"
        values = ", ".join(map(self._number, self._places))
        total = "lower(c0) IN ('total', 'totals', 'grand total', 'sum')"
        done, totals = 0, list[int]()
        with self._explained():
            result = self._query(f"SELECT {values}, {total}, {spills} FROM {self._rows()}")
            while rows := result.fetchmany(CHUNK_ROWS):
                chunk = np.array(rows, np.float64)
                if (bad := np.isinf(chunk).any(axis=1) | (chunk[:, -1] > 0)).any():
                    raise ValueError(
                        self._bad_row(done + int(np.argmax(bad)), chunk[np.argmax(bad)])
                    )
                yield chunk[:, :-2]
                totals = [*totals, *(done + 1 + np.flatnonzero(chunk[:, -2]))][-2:]
                done += len(chunk)
        if totals == [done]:
            raise ValueError(
                f"the last row of {self._path} is a total, not an observation; remove it"
            )

    def _rows(self) -> str:
        cells = ", ".join(
            f"trim(coalesce(CAST(#{k + 1} AS VARCHAR), ''), ' \t\N{NO-BREAK SPACE}') AS c{k}"
            for k in range(self._width)
        )
        rows = f"(SELECT {cells} FROM {self._source} OFFSET {self._offset})"
        # With one column, an empty row is an empty cell.
        if self._is_text and self._width > 1:
            filled = " OR ".join(f"c{k} != ''" for k in range(self._width))
            return f"{rows} WHERE {filled}"
        return rows

    def _number(self, place: int | None) -> str:
        """NaN for an empty cell, and infinity for one that is not a usable number."""
        if place is None:
            return "'nan'::DOUBLE"
        # Under decimal commas, a point could separate thousands, so it is made unreadable.
        marks = "',.\N{MINUS SIGN}', '.x-'" if self._decimal == "," else "'\N{MINUS SIGN}', '-'"
        text = f"translate(c{place}, {marks})"
        value = f"TRY_CAST({text} AS DOUBLE)"
        return (
            f"CASE WHEN abs({value}) <= {LARGEST} THEN {value} "
            f"WHEN lower(c{place}) IN {EMPTY} THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END"
        )

    def _bad_row(self, row: int, values: Floats) -> str:
        where = f"row {row + 1:,} of {self._path}"
        if values[-1]:
            return f"{where} has more cells than the header; quote numbers with decimal commas"
        place = self._places[int(np.argmax(np.isinf(values)))]
        assert place is not None
        text = self._query(f"SELECT c{place} FROM {self._rows()} LIMIT 1 OFFSET {row}").fetchone()[
            0
        ]
        advice = "a finite number; correct it, or leave the cell empty"
        if re.fullmatch(r"[-+]?\d*[,.]\d+(e[-+]?\d+)?", text, re.IGNORECASE) and (
            self._decimal not in text
        ):
            mark = "," if "," in text else "."
            advice = f"a number. If {mark!r} is the decimal mark, pass --decimal {mark}"
        return (
            f"{where} holds {text[:40]!r} in column {self._header[place]!r}, which is not {advice}"
        )

    def _query(self, sql: str) -> Any:
        return self._database.execute(sql, self._parameters)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        import duckdb

        try:
            yield
        except duckdb.Error as error:
            lines = [line for line in str(error).splitlines() if line.strip()]
            if isinstance(error, duckdb.InterruptException):
                raise KeyboardInterrupt from None
            if re.search("unicode|encod|utf-", " ".join(lines[:4]), re.IGNORECASE):
                cause = "it is in another encoding; pass --encoding latin-1 or --encoding utf-16"
            elif "sniffing" in lines[0]:
                cause = "its line ends are mixed, or its quotes or rows are uneven; try --sep"
            else:
                cause = (
                    " ".join(lines[:3])[:300] + ". State the separator with --sep" * self._is_text
                )
            raise ValueError(f"cannot read {self._path}: {cause}") from None


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()
