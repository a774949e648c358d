"""Telling a table's rows from the other lines of its file."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from mixfast._cli.data.source import Block


class DataRows:
    """Blocks without notes, footnotes, or the rows for which a column in `skips` holds.

    `skipped` counts the lines that could have been data, by the reason in `skips`. `n_blank`
    counts the rows without content that lay between others, and `before_blank` the rows before
    the first of them.
    """

    def __init__(
        self, blocks: Iterable[Block], skips: Mapping[str, str], keeps_blanks: bool
    ) -> None:
        self._blocks, self._skips, self._keeps_blanks = blocks, skips, keeps_blanks
        self.skipped: Counter[str] = Counter()
        self.n_blank = self.before_blank = 0
        # Blank rows and footnotes wait for data, since those at the end are no part of the table.
        self._waiting: list[Block] = []

    @property
    def n_waiting(self) -> int:
        return sum(int(self._counts(block).sum()) for block in self._waiting)

    def __iter__(self) -> Iterator[Block]:
        has_begun = False
        for given in self._blocks:
            block = self._without_skipped(given)
            filled = np.flatnonzero(~(_holds(block, "blank") | _holds(block, "footnote")))
            if len(filled) == 0:
                self._waiting.append(block)
                continue
            end = filled[-1] + 1
            ready, self._waiting = [*self._waiting, _at(block, slice(end))], []
            for each in ready:
                counts = self._counts(each)
                is_inside = has_begun | (counts.cumsum() > 0)
                if self.n_blank == 0:
                    self.before_blank += int(counts[np.cumsum(is_inside & ~counts) == 0].sum())
                self.n_blank += int(np.sum(is_inside & ~counts))
                if counts.any():
                    has_begun = True
                    yield _at(each, counts)
            self._waiting = [_at(block, np.arange(end, len(block["blank"])))]
        self.skipped["footnotes"] = sum(int(np.sum(~_holds(b, "blank"))) for b in self._waiting)

    def _counts(self, block: Block) -> np.ndarray:
        return ~_holds(block, "blank") | self._keeps_blanks

    def _without_skipped(self, block: Block) -> Block:
        is_skipped = _holds(block, "note")
        self.skipped["notes, although they hold numbers"] += int(
            np.sum(is_skipped & _holds(block, "numeric"))
        )
        for name, reason in self._skips.items():
            holds = _holds(block, name) & ~is_skipped & ~_holds(block, "blank")
            self.skipped[reason] += int(holds.sum())
            is_skipped |= holds
        return _at(block, ~is_skipped)


def _holds(block: Block, name: str) -> np.ndarray:
    return block[name].astype(bool)


def _at(block: Block, rows: np.ndarray | slice) -> Block:
    return {name: column[rows] for name, column in block.items()}
