"""The rows of a CSV or TSV file, parsed by DuckDB in strict mode, a block of lines at a time.

DuckDB is given blocks, and not the file, for three reasons. It decodes few encodings. Its serial
reader keeps all that it has read, and its parallel one can misread line ends in quoted cells. And
the serial reader drops a row whose quote is never closed, with the rest of the file, in silence.
Each block therefore ends with a marker line that is an error only inside a quoted cell.
"""

import io
import itertools
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TextIO

from mixfast._cli.data.aligned import SEP
from mixfast._cli.data.cells import PADDING
from mixfast._cli.data.file import File
from mixfast._cli.data.header import RULE, find_header, starts_with_figures
from mixfast._cli.data.source import Block, Check, Stages, UnreadableRow, database, query_of
from mixfast._cli.data.text import TextFormat, decoded

# Also the length of the longest row that is sure to be read.
BLOCK_CHARACTERS = 2_000_000
HEADER_SEARCH_LINES = 1000
# Columns read beyond the widest row near the top, so that stray cells can be looked at.
SPARE_COLUMNS = 8
_MARKER = b'end"of block\n'
# With this `nullstr`, only the cells that a short row lacks are NULL.
_FILE = """read_csv($path, columns = $columns, delim = $sep, quote = '"', escape = '"',
    comment = '', header = false, auto_detect = false, hive_partitioning = false,
    strict_mode = true, store_rejects = true, parallel = false, null_padding = true,
    nullstr = chr(10), allow_quoted_nulls = false, buffer_size = $size, max_line_size = $size)"""
_FIRST_REJECT = """SELECT line_byte_position, error_type FROM reject_errors
    ORDER BY line_byte_position, error_type != 'UNQUOTED VALUE' LIMIT 1"""
_TOO_LONG = (
    "has more cells than the header. Quote cells that hold the separator, as numbers with "
    "--decimal , may; or pass --row-names if the header lacks a name for the first column"
)
_REJECTS = {
    "UNQUOTED VALUE": "has a quote that is not closed, or text after a closing quote",
    "TOO MANY COLUMNS": _TOO_LONG,
}


class _Reject(NamedTuple):
    offset: int
    cause: str


class CsvSource:
    def __init__(self, file: File, names: Sequence[str], stated: TextFormat) -> None:
        self._file, self._stated = file, stated
        with decoded(file, stated.encoding) as stream:
            top = io.StringIO(self._read_block(stream).removeprefix("\N{BYTE ORDER MARK}"))
        lines = list(itertools.islice(top, HEADER_SEARCH_LINES))
        self._found = found = find_header(file, lines, names, stated)
        self.header, self.sep, self.notes = found.cells, found.sep, list(found.notes)
        self._has_figures_first = starts_with_figures(found.rows)
        # Labels such as #1 and errors such as #DIV/0! are data.
        self._note = r"[ \t]*#([ \t#]|$)"
        if self._has_figures_first:
            self._note = r"[ \t]*#([^DNRV]|D[^I]|N[^/AU]|R[^E]|V[^A]|$)"
        rows = [row.cells for row in found.rows if row.cells]
        self.sample = [cells for cells in rows if not re.match(self._note, cells[0])]
        widest = max(map(len, [self.header, *self.sample]))
        self._columns = [f"c{k}" for k in range(widest + SPARE_COLUMNS)]
        self._n_named = max(k for k, cell in enumerate(self.header) if cell) + 1
        self.blank_rows_are_gaps = len(self.header) == 1
        self.is_blank = _all_empty(self._columns)
        label = rf"^[{PADDING}]*(grand |sub-? ?)?(totals?|sum|average|mean)\b"
        self.is_total = f"regexp_matches(coalesce(c0, ''), '{label}', 'i')"
        self.is_note = f"regexp_matches(coalesce(c0, ''), '^{self._note}')"
        if len(self.header) > 1:
            is_short = f"c{len(self.header) - 1} IS NULL"
            self.is_note += f" OR (c1 IS NULL AND {self.is_blank}) OR (c0 ^@ '#' AND {is_short})"
        if n_above := self._found.n_numeric_above:
            warnings.warn(
                f"{file} has rows of numbers above its header, which ends on line "
                f"{self._found.n_lines:,}. They are not used ({n_above:,} in all)",
                RuntimeWarning,
                stacklevel=1,
            )

    def checks(self, places: Sequence[int]) -> list[Check]:
        """A row of another length may have its cells shifted. Stating --sep allows most such."""
        width, is_strict = len(self.header), not self._stated.sep
        named = self._n_named
        numbers = (f"TRY_CAST({name} AS DOUBLE) IS NOT NULL" for name in self._columns[named:])
        has_extra = f"NOT {_all_empty(self._columns[width:])}"
        checks = [
            Check(" OR ".join(numbers), "error", _TOO_LONG),
            Check(
                f"c{width} IS NOT NULL AND NOT ({has_extra})",
                "warning",
                "has more cells than the header, which are empty",
                harmless_if_uniform=True,
            ),
            Check(
                self._has_quoted_rows(places),
                "note",
                "has a quoted cell over several lines that look like rows, but were read as one",
            ),
        ]
        if self._has_figures_first:
            checks.append(Check(self.is_total, "skip", "totals or means"))
        if is_strict or self._found.aligned:
            short = (
                "has fewer cells than the header; correct or remove it, or state --sep to read "
                "its last cells as empty"
            )
            if self._found.aligned:
                short = "has fewer cells than the header; write NA where a cell is empty"
            checks.append(Check(f"c{named - 1} IS NULL", "error", short))
        if is_strict:
            advice = ". To ignore further text, state the separator with --sep"
            checks.append(Check(has_extra, "error", _TOO_LONG + advice))
        else:
            ignored = "has more cells than the header, which were ignored"
            checks.append(Check(has_extra, "warning", ignored))
        return checks

    def is_footnote(self, places: Sequence[int], is_unusable: str) -> str:
        line = f"concat({', '.join(self._columns)})"
        words = rf"regexp_matches(c0, '\pL.*[ :].*\pL|\pL:') OR regexp_full_match({line}, '{RULE}')"
        if not self._has_figures_first:
            return f"({words}) AND (c{self._n_named - 1} IS NULL OR {is_unusable})"
        other = "false" if 0 in places else r"regexp_matches(c0, '^\s*[^-+.\d\s]')"
        return rf"({words} OR {other}) AND NOT regexp_matches(c0, '^\d\d')"

    def _has_quoted_rows(self, places: Sequence[int]) -> str:
        """Two stray quotes, such as ditto marks, make one valid cell of all the rows between."""
        sep = "".join(rf"\x{{{ord(character):x}}}" for character in self._found.sep)
        row = rf"([^\n]*{sep}){{{min(*places, 50)}}} *[-+.]?\d"
        line = f"concat_ws($sep, {', '.join(self._columns)})"
        return f"regexp_matches({line}, '(?s)(^|\\n){row}.*\\n{row}')"

    def select(self, stages: Stages) -> Iterator[Block]:
        query = query_of(stages, _FILE)
        with database(self._file) as connection:
            blocks, unread = self._blocks(), b""
            while text := unread + next(blocks, b""):
                rows, reject = self._parse(connection, query, text)
                unread = text[reject.offset :].lstrip(b"\n") if reject else b""
                if reject:
                    # The block may only have ended inside a quoted cell. So a row is at fault
                    # only if it is rejected again at the start of the next block.
                    if reject.offset == 0:
                        line, _, unread = unread.partition(b"\n")
                        if re.match(self._note, line.decode()):
                            continue
                        shown = line.decode().replace(SEP, " ")
                        raise UnreadableRow(f"{reject.cause}: {shown[:60]!r}")
                    rows, _ = self._parse(connection, query, text[: reject.offset])
                yield {name: column[:-1] for name, column in rows.items()}

    def estimated_rows(self) -> int:
        return sum(block.count(b"\n") for block in self._blocks())

    def _blocks(self) -> Iterator[bytes]:
        """Whole lines from below the header, as UTF-8."""
        with decoded(self._file, self._stated.encoding) as stream:
            for _ in range(self._found.n_lines):
                stream.readline()
            while text := self._read_block(stream):
                if self._found.aligned:
                    text = self._found.aligned.delimited(text)
                # DuckDB passes over an empty line, but not over an empty quoted cell.
                yield (
                    re.sub(r"(?m)^\n", '""\n', text) if self.blank_rows_are_gaps else text
                ).encode()

    def _read_block(self, stream: TextIO) -> str:
        text = stream.read(BLOCK_CHARACTERS) + stream.readline(BLOCK_CHARACTERS)
        if text.endswith("\n") or not text:
            return text
        if stream.read(1):
            raise ValueError(f"{self._file} has a line of over {BLOCK_CHARACTERS:,} characters")
        return text + "\n"

    def _parse(self, connection: Any, query: str, text: bytes) -> tuple[Block, _Reject | None]:
        """The rows of `text` and then the marker's, and the first row that DuckDB rejects."""
        # Each cursor has a table of rejects of its own.
        with tempfile.TemporaryFile() as scratch, connection.cursor() as cursor:
            try:
                scratch.write(text + _MARKER)
                scratch.seek(0)
            except OSError as error:
                error.filename = tempfile.gettempdir()
                raise
            parameters = {
                "path": f"/dev/fd/{scratch.fileno()}",
                "columns": dict.fromkeys(self._columns, "VARCHAR"),
                "sep": self._found.sep,
                "size": len(text) + 4096,
            }
            rows = cursor.execute(query, parameters).fetchnumpy()
            if (first := cursor.execute(_FIRST_REJECT).fetchone()) is None:
                return rows, None
        position, kind = first
        cause = _REJECTS.get(kind, f"is not valid CSV ({kind.lower()})")
        return rows, _Reject(text.rfind(b"\n", 0, position) + 1, cause)


def _all_empty(columns: Sequence[str]) -> str:
    return f"regexp_full_match(concat({', '.join(columns)}), '[{PADDING}]*')"
