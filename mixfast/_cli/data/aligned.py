"""Tables whose columns are separated by spaces, turned into delimited text."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator

from mixfast._cli.data.cells import is_value

SEP = "\x1f"
_QUOTED = r'"[^"]*"(?!\S)|'
_WORDS = re.compile(_QUOTED + r"\S+")
# A date and its time of day as one cell.
_STAMPS = re.compile(_QUOTED + r"\S*\d[-/.]\d+ \d\d?:\d\d\S*(?: [AP]M\b)?|\S+")
# Cells may hold single spaces.
_PHRASES = re.compile(r"\S+(?: \S+)*")
_ROWS_TRIED, _HEADERS_TRIED = 300, 30

Span = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Aligned:
    """`edges` has each column's start and end, with -1 for one that varies from row to row."""

    pattern: re.Pattern[str]
    edges: list[Span]
    is_padded: bool

    def delimited(self, text: str) -> str:
        return "\n".join([SEP.join(self._cells(line)) for line in text.split("\n")])

    def _cells(self, line: str) -> list[str]:
        cells = self.pattern.findall(line)
        if len(cells) == len(self.edges) or not cells:
            return cells
        if len(cells) > len(self.edges):
            return self.pattern.findall(line.partition(" # ")[0] if line[0] != "#" else "#")
        if not self.is_padded:
            return line.split(" ") if line.count(" ") == len(self.edges) - 1 else cells
        # Some cells are blank, so the others must be found by their place.
        placed = [""] * len(self.edges)
        for cell in self.pattern.finditer(line):
            own = [k for k, (a, b) in enumerate(self.edges) if a == cell.start() or b == cell.end()]
            if len(own) != 1 or any(placed[own[0] :]):
                return cells
            placed[own[0]] = cell[0]
        return placed


def aligned_lines(
    lines: list[str], places_in: Callable[[list[str]], list[int]]
) -> tuple[Aligned, list[str]] | None:
    """The likeliest layout, and the lines as delimited text.

    `places_in` gives the places of the wanted names in some cells, and none unless all are there.
    """
    found = itertools.islice(_headers(lines, places_in), _HEADERS_TRIED)
    tried = [each for header in found for each in _layouts(lines, *header)]
    if not tried:
        return None
    _, layout, index, cells = min(tried, key=lambda each: each[0])
    delimited = [layout.delimited(line) for line in lines]
    delimited[index] = SEP.join(cells) + "\n"
    return layout, delimited


def _headers(
    lines: list[str], places_in: Callable[[list[str]], list[int]]
) -> Iterator[tuple[int, list[re.Match[str]], list[int]]]:
    for index, line in enumerate(lines):
        bare = re.sub(r"^\s*#+", lambda mark: " " * len(mark[0]), line)
        for text, pattern in itertools.product(dict.fromkeys([bare, line]), (_PHRASES, _WORDS)):
            names = list(pattern.finditer(text))
            if places := places_in([name[0].strip('"') for name in names]):
                yield index, names, places


def _layouts(
    lines: list[str], index: int, names: list[re.Match[str]], places: list[int]
) -> Iterator[tuple[tuple[int, ...], Aligned, int, list[str]]]:
    """Each way to split the rows that fits this header, after a key by which the least is best."""
    numbered = ((k, line) for k, line in enumerate(lines) if k > index and re.search(r"\d", line))
    body = [(k, line) for k, line in numbered if not line.lstrip().startswith("#")][:_ROWS_TRIED]
    for pattern in (_WORDS, _STAMPS, _PHRASES):
        rows = {k: list(pattern.finditer(line.partition(" # ")[0])) for k, line in body}
        for n_unnamed in (0, 1):
            width = len(names) + n_unnamed
            full = {k: row for k, row in rows.items() if len(row) == width}
            n_wider = sum(len(row) > width for row in rows.values())
            data = [k for k, row in full.items() if is_value(row[places[0] + n_unnamed][0])]
            if width == 1 or not data or 5 * len(full) < len(rows) or 5 * n_wider > len(full):
                continue
            columns = [
                [cell.span() for cell in column] for column in zip(*full.values(), strict=True)
            ]
            is_astray = any(not _overlaps(names[k].span(), columns[k + n_unnamed]) for k in places)
            is_note = lines[index].lstrip().startswith("#")
            is_padded = any("  " in lines[k] for k in full)
            layout = Aligned(pattern, [_edges(column) for column in columns], is_padded)
            key = data[0], is_note, -index, is_padded and is_astray, n_unnamed, -len(full)
            yield key, layout, index, [name[0] for name in names]


def _overlaps(name: Span, cells: list[Span]) -> bool:
    return any(start < name[1] and name[0] < end for start, end in cells)


def _edges(cells: list[Span]) -> Span:
    start, end = (each[0] if len(set(each)) == 1 else -1 for each in zip(*cells, strict=True))
    return start, end
