"""Numeric columns of a CSV, TSV or Parquet file, streamed through DuckDB."""

import argparse
import contextlib
import glob
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mixfast._lib.checks import LARGEST, Floats
from mixfast._lib.extras import require_extra

CHUNK_ROWS = 2**15
# The header may come after this many rows of titles and notes.
HEADER_SEARCH = 100
FOOTER_ROWS = 4
LARGEST_KEPT_BYTES = 32_000_000
_NUMBER = re.compile(r"[-+]?[.,]?\d[-+.,\de]*$", re.IGNORECASE)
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
        self._path, self._names, self._encoding = path, list(names), flags.encoding
        # One thread and a small cache keep the memory flat. No extension is ever fetched.
        settings: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False}
        self._database = duckdb.connect(config=settings | {"enable_external_file_cache": False})
        self._is_text = path.suffix.lower() not in (".parquet", ".parq", ".pq")
        self._decimal = flags.decimal if self._is_text else "."
        self._parameters = {"path": glob.escape(str(path.resolve()))}
        self._source = "read_parquet($path, hive_partitioning = false)"
        if self._is_text:
            self._source = self._csv_source(flags)
        with self._explained():
            self._find_header(optional)

    def _csv_source(self, flags: argparse.Namespace) -> str:
        # Left to guess, DuckDB takes # for a comment and ' for a quote, and rows vanish.
        options = """header = false, all_varchar = true, comment = '', quote = '"', escape = '"'"""
        options += ", hive_partitioning = false"
        self._parameters["encoding"] = flags.encoding
        if flags.sep is not None:
            self._parameters["sep"] = "\t" if flags.sep.lower() in ("tab", r"\t") else flags.sep
            options += ", delim = $sep, null_padding = true"
        # Only the serial reader takes any quoted line end, but it keeps all that it has read.
        if flags.sep is not None or self._path.stat().st_size <= LARGEST_KEPT_BYTES:
            options += ", parallel = false"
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
        above_data = itertools.takewhile(lambda each: not any(map(_NUMBER.match, each)), later)
        return len(words) == 1 and any(words[0] in map(_key, each) for each in above_data)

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
        done, blank, first_total, passed_over = 0, 0, 0, 0
        for values, is_blank, is_total in self._marked_chunks():
            filled = np.flatnonzero(~is_blank)
            if len(filled) == 0:
                blank += len(values)
                continue
            # Blank rows count only once something follows them.
            if self._keeps_blank_rows:
                waiting = np.full((blank, values.shape[1]), np.nan)
                chunk = np.vstack([waiting, values[: filled[-1] + 1]])
            else:
                chunk = values[filled]
                passed_over += filled[-1] + 1 - len(filled) + (blank if done else -filled[0])
                if is_total.any() and not first_total:
                    first_total = done + 1 + int(np.argmax(is_total[filled]))
            if (bad := np.isinf(chunk).any(axis=1)).any():
                raise ValueError(self._bad_row(done + int(np.argmax(bad)), chunk[np.argmax(bad)]))
            yield chunk[:, :-1]
            done, blank = done + len(chunk), len(values) - 1 - filled[-1]
        if first_total > max(done - FOOTER_ROWS, 1):
            raise ValueError(
                f"row {first_total:,} of {self._path} is a total or a mean, not an observation; "
                "remove it"
            )
        if passed_over:
            warnings.warn(
                f"{passed_over:,} rows of {self._path} have no content and were passed over. If "
                "they stand for missing observations, write NA in them, so that they count as gaps",
                RuntimeWarning,
                stacklevel=1,
            )

    @property
    def _keeps_blank_rows(self) -> bool:
        """With one column, a blank row is an empty cell."""
        return self._width == 1 or not self._is_text

    def _marked_chunks(self) -> Iterator[tuple[Floats, np.ndarray, np.ndarray]]:
        """The values end with a column that is infinite where a row is longer than the header."""
        unnamed = range(max(k for k, cell in enumerate(self._header) if cell) + 1, self._width)
        spills = " OR ".join(f"TRY_CAST(c{k} AS DOUBLE) IS NOT NULL" for k in unnamed) or "false"
        columns = [
            *map(self._number, self._places),
            f"if({spills}, 'inf'::DOUBLE, 0)",
            f"NOT ({self._filled()})",
            r"regexp_matches(c0, '^(grand )?(totals?|sum|average|mean)\b', 'i')",
        ]
        with self._explained():
            result = self._query(f"SELECT {', '.join(columns)} FROM {self._cells()}")
            while rows := result.fetchmany(CHUNK_ROWS):
                chunk = np.array(rows, np.float64)
                yield chunk[:, :-2], chunk[:, -2] > 0, chunk[:, -1] > 0

    def _cells(self) -> str:
        cells = ", ".join(
            f"trim(coalesce(CAST(#{k + 1} AS VARCHAR), ''), ' \t\N{NO-BREAK SPACE}') AS c{k}"
            for k in range(self._width)
        )
        return f"(SELECT {cells} FROM {self._source} OFFSET {self._offset})"

    def _filled(self) -> str:
        return " OR ".join(f"c{k} != ''" for k in range(self._width)) if self._is_text else "true"

    def _rows(self) -> str:
        return self._cells() + f" WHERE {self._filled()}" * (not self._keeps_blank_rows)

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
            f"WHEN lower(c{place}) IN ('true', 'false') THEN (lower(c{place}) = 'true')::DOUBLE "
            f"WHEN lower(c{place}) IN {EMPTY} THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END"
        )

    def _bad_row(self, row: int, values: Floats) -> str:
        where = f"row {row + 1:,} of {self._path}"
        if np.isinf(values[-1]):
            return f"{where} has more cells than the header; quote numbers that hold commas"
        place = self._places[int(np.argmax(np.isinf(values)))]
        assert place is not None
        (text,) = self._query(
            f"SELECT c{place} FROM {self._rows()} LIMIT 1 OFFSET {row}"
        ).fetchone()
        other = "." if self._decimal == "," else ","
        advice = "a finite number; correct it, or leave the cell empty"
        if re.fullmatch(rf"[-+]?\d*[{other}]\d+(e[-+]?\d+)?", text, re.IGNORECASE):
            advice = (
                f"a number. If {other!r} is the decimal mark, pass --decimal {other} but if it "
                "separates thousands, remove it"
            )
        name = self._header[place]
        return f"{where} holds {text[:40]!r} in column {name!r}, which is not {advice}"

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
                cause = f"it is not {self._encoding} text; save it as UTF-8"
                if self._encoding == "utf-8":
                    cause += ", or pass --encoding latin-1 or --encoding utf-16"
            elif "Parallel CSV Reader" in lines[0]:
                cause = "it is large and has line ends within quoted cells; state --sep to read it"
            elif "sniffing" in lines[0]:
                cause = (
                    "it has mixed line ends or an unclosed quote, or it needs --sep or "
                    "--encoding utf-16"
                )
            else:
                cause = (
                    " ".join(lines[:3])[:300] + ". State the separator with --sep" * self._is_text
                )
            raise ValueError(f"cannot read {self._path}: {cause}") from None


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()
