"""Rows that hold a total or a mean of other rows."""

from collections.abc import Sequence

import numpy as np

from mixfast._cli.data.cells import PADDING
from mixfast._lib.checks import Floats

# A total among this many last rows closes the table.
FOOTER_ROWS = 4
_WORD = "(grand |sub-? ?)?(totals?|sum|mean)"


def may_be_total(label: str) -> str:
    """SQL that also holds for "North total" and "Average 2020", and for "Total Recall"."""
    pattern = rf"^[{PADDING}]*({_WORD}|average)\b|\btotal[:{PADDING}]*$"
    return f"coalesce(regexp_matches({label}, '{pattern}', 'i'), false)"


def is_total(label: str) -> str:
    return f"coalesce(regexp_full_match({label}, '[{PADDING}]*{_WORD}[:{PADDING}]*', 'i'), false)"


def names_total(labels: Sequence[str]) -> str:
    """SQL for cells other than the first. A row may be of the firm Total, so it proves nothing."""
    pattern = r"\b(sub-?)?totals?\b|\bsum\b"
    return f"regexp_matches(concat_ws(' ', '', {', '.join(labels)}), '{pattern}', 'i')"


class Totals:
    """A label that leaves doubt counts if the value is the sum of the rows before or after it.

    In the first column, it also counts if the value is their mean, or the row is among the last.
    """

    def __init__(self, is_first_column: bool) -> None:
        self._is_first_column = is_first_column
        self._n_rows = self._n_labelled = self._n_sure = self._first = self._first_sure = 0
        # The sum and the count of the values since the last labelled row.
        self._since: Floats = np.zeros(2)

    def add(self, values: Floats, is_labelled: np.ndarray, is_sure: np.ndarray) -> None:
        is_known = ~np.isnan(values) & ~is_labelled
        groups, places = np.cumsum(is_labelled), np.flatnonzero(is_labelled)
        weights = np.where(is_known, values, 0), is_known
        sums: Floats = np.array([np.bincount(groups, each) for each in weights])
        sums[:, 0] += self._since
        self._since, total, n = sums[:, -1], *sums
        found = np.where((n > 1) & (total != 0), [total, total / np.maximum(n, 1)], np.nan)
        beside = np.vstack([found[: 1 + self._is_first_column, :-1], found[:1, 1:]])
        sure = places[is_sure[places] | np.isclose(values[places], beside, 1e-3, 0).any(axis=0)]
        self._first = self._first or int((self._n_rows + 1 + places[:1]).sum())
        self._first_sure = self._first_sure or int((self._n_rows + 1 + sure[:1]).sum())
        self._n_rows += len(values)
        self._n_labelled += len(places)
        self._n_sure += len(sure)

    def first_row(self) -> int:
        """The number of the first row that is a total, or 0."""
        if self._is_first_column and self._first > max(self._n_rows - FOOTER_ROWS, 1):
            return self._first
        # On most rows, such a label is the name of a series.
        is_rare = self._n_labelled < self._n_rows / 2
        return self._first_sure if is_rare and 2 * self._n_sure >= self._n_labelled else 0
