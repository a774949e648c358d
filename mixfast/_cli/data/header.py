"""Finding a table's header, its separator, and the wanted columns in it."""

import contextlib
import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mixfast._cli.data.cells import EMPTY

_VALUE = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[-+.,\de]*|true|false", re.IGNORECASE)
# The csv module takes only one character as a separator, so this one stands in for more.
_STAND_IN = "\x1f"


class Header(NamedTuple):
    cells: list[str]
    sep: str
    # The lines up to the end of the header.
    n_lines: int
    # The first line below it with a number in a wanted column, or else the end of the search.
    data_line: int
    # The most cells in any of the first rows below the header.
    widest_row: int
    # The rows above the header that could be data.
    n_numeric_above: int


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


def find_header(
    path: Path, lines: list[str], names: Sequence[str], separators: Sequence[str]
) -> Header:
    """The row among `lines` that has all `names`, trying each separator."""
    splits = {sep: _split(lines, sep) for sep in separators}
    found = [header for sep, rows in splits.items() if (header := _header(rows, sep, names))]
    if not found:
        rows = [row.cells for rows in splits.values() for row in rows]
        raise ValueError(no_header_message(path, rows, names, is_text=True))
    # Under a wrong separator, a title can pass for a header of one cell, or for one without data.
    header = min(found, key=lambda each: (each.data_line, -len(each.cells)))
    _require_no_rows_inside(path, header, names)
    return header._replace(cells=[_tidy(cell) for cell in header.cells])


def place_of(path: Path, name: str, header: Sequence[str]) -> int | None:
    """The index of a column. Letter case matters only between names that differ in nothing else."""
    found = _places(header, [name])
    if len(found) > 1:
        found = [k for k in found if _tidy(header[k]) == _tidy(name)]
        if len(found) != 1:
            raise ValueError(f"{path} has more than one column named {name!r}; rename one")
    return found[0] if found else None


def no_header_message(
    path: Path, rows: Sequence[list[str]], names: Sequence[str], *, is_text: bool
) -> str:
    if not any(cell.strip() for row in rows for cell in row):
        return f"{path} is empty"
    # Under a wrong separator a row of decimal commas splits too, so words count before cells.
    likeliest = max(
        rows,
        key=lambda row: (
            len(_places(row, names)),
            sum(bool(re.match(r"\s*[^\W\d]", cell)) for cell in row),
            len(row),
        ),
    )
    missing = next(name for name in names if not _places(likeliest, [name]))
    shown = ", ".join(repr(_tidy(cell)[:40]) for cell in likeliest[:12])
    message = f"{path} has no column {missing!r}; its header reads as {shown}"
    if is_text and (len(likeliest) == 1 or any(map(_is_value, likeliest))):
        message += ". The file needs a header row. If it has one, state --sep or --encoding"
    return message


def _split(lines: list[str], sep: str) -> list[_Row]:
    mark = sep if len(sep) == 1 and sep != " " else _STAND_IN
    marked = (line.replace(sep, mark) for line in lines)
    reader, rows = csv.reader(marked, delimiter=mark, skipinitialspace=True), []
    # A cell too long for the csv module ends the search. The data rows are DuckDB's to read.
    with contextlib.suppress(csv.Error):
        for cells in reader:
            rows.append(_Row([cell.replace(mark, sep) for cell in cells], reader.line_num))
    return rows


def _header(rows: list[_Row], sep: str, names: Sequence[str]) -> Header | None:
    """A title may repeat the names, so take the last row that has them before any data."""
    chosen, data_line = None, 0
    places: list[int] = []
    for index, (cells, last_line) in enumerate(rows):
        if any(_values_at(cells, places)):
            break
        data_line = last_line + 1
        if chosen is not None and _is_gap_under(rows[chosen].cells, cells, places):
            continue
        if set(map(_key, names)) <= set(map(_key, cells)):
            chosen, places = index, _places(cells, names)
    if chosen is None:
        return None
    widest = max(len(row.cells) for row in rows[chosen:])
    n_numeric = sum(all(_values_at(row.cells, places)) for row in rows[:chosen])
    return Header(rows[chosen].cells, sep, rows[chosen].last_line, data_line, widest, n_numeric)


def _is_gap_under(header: list[str], cells: list[str], places: list[int]) -> bool:
    """Whether a row has no values, so that a name in it is a label. A lone word may be a title."""
    is_lone_word = sum(1 for cell in header if cell.strip()) == 1
    return not is_lone_word and all(k < len(cells) and _key(cells[k]) in EMPTY for k in places)


def _require_no_rows_inside(path: Path, header: Header, names: Sequence[str]) -> None:
    places = _places(header.cells, names)
    for line in (line for cell in header.cells for line in cell.split("\n")[1:]):
        cells = line.split(header.sep)
        if len(cells) > 1 and any(_values_at(cells, places)):
            raise ValueError(f"the header of {path} has a quote that is not closed")


def _places(cells: Sequence[str], names: Sequence[str]) -> list[int]:
    keys = set(map(_key, names))
    return [k for k, cell in enumerate(cells) if _key(cell) in keys]


def _values_at(cells: list[str], places: list[int]) -> list[bool]:
    return [k < len(cells) and _is_value(cells[k]) for k in places]


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def _tidy(name: str) -> str:
    return " ".join(name.split())


def _key(name: str) -> str:
    return _tidy(name).casefold()
