"""The rows of a table that a model has not learnt. Where that is in doubt, it is an error."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from mixfast._cli.fitting import overlap
from mixfast._cli.fitting.history import (
    N_LATEST,
    History,
    checksum,
    hashes_of,
    opening_of,
    paired,
)
from mixfast._cli.fitting.rows import Rows, times_of
from mixfast._cli.fitting.steps import jumps
from mixfast._times.ticks import UNKNOWN, Times, counted

# A jump is suspect if no more than this many times lie beyond it.
_FEW = 3

Selection = Callable[[np.ndarray], np.ndarray]


class NewRows:
    """`history` gains each block that is taken.

    `n_learnt` counts the rows that it already had, and `n_unfilled` the last rows without a value.
    """

    def __init__(self, rows: Rows, history: History) -> None:
        self._rows, self._history, self._before = rows, history, dataclasses.replace(history)
        self._table, self.n_learnt, self.n_unfilled = rows.table, 0, 0
        # The rows that were learnt are those that `_is_learnt` picks, and so many of the others.
        self._is_learnt: Selection = lambda block: np.full(len(block), False)
        self._n_first = 0
        self._earlier = history.times if rows.reading else Times.plain([])

    def leave_out_learnt(self) -> None:
        before, first = self._before, next(self._rows.blocks(), None)
        if first is None or (self._earlier.size and self._match_times()):
            return
        self._n_first, row = overlap.learnt_rows(before, self._remembered)
        is_varied = len(first) >= 8 and len(np.unique(hashes_of(first["values"][:20]))) > 1
        is_alike = (is_varied or not before.n) and opening_of(first["values"]) == before.opening
        if row or (is_alike and not self._n_first):
            raise ValueError(
                f"from {self._table.row(row or first['row'][0])} on, there are rows that the model "
                "seems to have learnt, but it is not clear which. Fit the whole history without "
                "--resume, or pass --overlap N to leave out the first N rows, with 0 if all are new"
            )

    def leave_out_old(self) -> None:
        if self._earlier.size == 0:
            raise ValueError("--skip-old needs times in the model and in the file; use --overlap")
        self._is_learnt = lambda block: ~self._are_later(block)

    def leave_out_first(self, n: int) -> None:
        """The other rows are new, even if they start before the model's last time."""
        self._is_learnt = lambda block: block["row"] <= n
        if not all(self._are_later(block).all() for block in self._remembered()):
            self._earlier, self._history.last_time = Times.plain([]), None

    def require_no_jump(self, max_gap: int) -> None:
        """One mistyped year would put the model's last time beyond all the rows to come."""
        rows, earlier = self._rows, np.unique(self._earlier.instants)
        if rows.reading is None or not (rows.are_steps or self._is_one_series()):
            return
        ends = np.empty(0, rows.dtype)
        for block in self._remembered():
            joined = np.concatenate([ends, block[block["dated"] & self._are_later(block)]])
            ends = joined[np.unique(joined["instant"], return_index=True)[1]]
            ends = ends if len(ends) <= 2 * N_LATEST else ends[np.r_[:N_LATEST, -N_LATEST:0]]
        instants, n = np.append(earlier, ends["instant"]), len(ends)
        # The places in `ends` of the times that stand apart, and the steps to them.
        tail = jumps(instants[-N_LATEST:], rows.is_count)[::-1][: min(_FEW, n)]
        found = [(n - 1 - k, steps) for k, steps in enumerate(tail)]
        head = jumps(instants[: len(earlier) + N_LATEST], rows.is_count)
        if rows.are_steps and len(earlier):
            found += enumerate(head[len(earlier) - 1 :][:1])
        elif rows.were_shuffled:
            found += enumerate(head[:_FEW])
        for k, steps in found:
            if steps > max_gap:
                raise ValueError(
                    f"{self._table.row(ends['row'][k])} has the time "
                    f"{rows.time_text(times_of(ends[[k]]))}, which is {steps:,} steps from "
                    f"{'those before it' if len(earlier) else 'the others'}. Correct it if it is "
                    f"mistyped, and otherwise pass --max-gap {steps}"
                )

    def blocks(self) -> Iterator[np.ndarray]:
        """With gaps. Last rows without a value are left out, since a later file may fill them."""
        yield from self._rows.with_gaps(self._taken(), self._earlier)
        if self.n_learnt:
            self._rows.note(f"skipped {counted(self.n_learnt, 'row')} that the model had learnt")

    def _taken(self) -> Iterator[np.ndarray]:
        end = self._end() if self._rows.need_storing else None
        for k, (given, block) in enumerate(self._new()):
            if k == 0:
                self._history.opening = opening_of(given["values"])
            self.n_learnt += len(given) - len(block)
            if end is not None:
                is_unfilled = block["dated"] & (block["instant"] > end)
                self.n_unfilled += int(is_unfilled.sum())
                block = block[~is_unfilled]
            self._history.add(block[self._is_remembered(block)])
            yield block

    def _new(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each block, and its rows that have not been learnt."""
        n_left = self._n_first
        for given in self._rows.blocks():
            block = given[~self._is_learnt(given)]
            counts = self._is_remembered(block)
            is_new = np.cumsum(counts) - counts >= n_left
            n_left = max(n_left - int(counts.sum()), 0)
            yield given, block[is_new]

    def _remembered(self) -> Iterator[np.ndarray]:
        return (block[self._is_remembered(block)] for _, block in self._new())

    def _is_remembered(self, block: np.ndarray) -> np.ndarray:
        """The rows that leave a trace in the model. Without times, a gap has its place too."""
        is_empty = np.isnan(block["values"])
        if not self._rows.are_steps:
            return np.asarray(~is_empty.any(axis=1))
        return ~is_empty[:, 0] | (self._rows.reading is None)

    def _end(self) -> int:
        return max((b["instant"].max(initial=UNKNOWN) for b in self._remembered()), default=UNKNOWN)

    def _are_later(self, block: np.ndarray) -> np.ndarray:
        return block["instant"] > self._earlier.instants.max(initial=UNKNOWN)

    def _match_times(self) -> bool:
        """Find the rows with the time and values of one that was learnt. True if that is all."""
        rows, before = self._rows, self._before
        known = paired(before.kept["hash"], before.kept["instant"])

        def identities(block: np.ndarray) -> np.ndarray:
            return paired(hashes_of(block["values"]), block["instant"])

        learnt_times = np.append(before.kept["instant"], self._earlier.instants)
        n_old = total = 0
        seen = np.full(len(known), False)
        unknown = revised = np.empty(0, rows.dtype)
        for block in self._remembered():
            old = block[~self._are_later(block)]
            own = identities(old)
            n_old, total, others = n_old + len(old), checksum(total, own), old[~np.isin(own, known)]
            seen |= np.isin(known, own)
            unknown = np.append(unknown, others[:1])[:1]
            revised = np.append(revised, others[np.isin(others["instant"], learnt_times)][:1])[:1]
        are_all_dated = UNKNOWN not in before.kept["instant"]
        if n_old == 0 or (n_old, total) == (before.n, before.dated_sum):
            self.leave_out_old()
            return are_all_dated
        if not rows.are_steps and len(np.unique(known)) < len(known):
            # Where rows come twice, a new one can have the time and values of an old one.
            return False
        # Without lags, a late row can be learnt, unless it may stand for one that was.
        has_some = seen.any() and (seen.sum() < before.n or before.is_partial)
        is_revised = len(revised) > 0
        if len(unknown) and (rows.are_steps or has_some or (is_revised and self._is_one_series())):
            raise ValueError(self._about_old_row(revised if is_revised else unknown, is_revised))
        if rows.are_steps:
            self.leave_out_old()
        else:
            self._is_learnt = lambda block: np.isin(identities(block), known)
        return are_all_dated and before.n > 0

    def _about_old_row(self, record: np.ndarray, is_revised: bool) -> str:
        rows, before = self._rows, self._before
        is_known = before.n == len(before.kept) and not before.is_partial
        if is_revised and before.n:
            cause = "the model has learnt other values for that time"
        elif before.n and (is_known or record["instant"][0] >= self._earlier.instants.min()):
            cause = "the model has not learnt it"
        else:
            cause = "the model cannot tell whether it has learnt it"
        return (
            f"{self._table.row(record['row'][0])} has the time {rows.time_text(times_of(record))}, "
            f"but {cause}, and has reached {rows.time_text(self._earlier.at([-1]))}. Fit the "
            "whole history without --resume, or pass --skip-old to leave out all rows up to then. "
            "If every row is new, pass --overlap 0"
        )

    def _is_one_series(self) -> bool:
        """Whether each row has a time of its own, at regular steps."""
        first = next(self._rows.blocks(), np.empty(0, self._rows.dtype))
        learnt = self._earlier.instants[:-1]
        are_distinct = all(len(np.unique(each)) == len(each) for each in (learnt, first["instant"]))
        return are_distinct and self._rows.spacing(self._earlier) is not None
