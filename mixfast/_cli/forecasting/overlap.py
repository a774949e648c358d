"""Without times, rows that a model has already learnt are known by their values.

Each way of laying the file over the learnt rows gets a log-likelihood ratio: that these are the
same rows, some perhaps revised, against that they agree by chance. A rare value counts for more.
"""

import argparse
import sys
from collections.abc import Callable, Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixfast import Forecaster
from mixfast._lib.checks import Floats
from mixfast._series.ledger import Comparison, Ledger
from mixfast._times.ticks import TimeFault, counted

KEY, RECORD_KEY = "mixfast forecast: latest values", "mixfast forecast: rows"
ABOUT_OLD_ROWS = (
    "A model cannot go back, so run the whole history without --resume. To go on with what it has "
    "learnt, pass --skip-old"
)
ABOUT_DOUBT = (
    "the rows are like some that the model has learnt, and without times it is not clear whether "
    "they are the same. Pass --overlap 0 if all are new, --overlap all if the file has the whole "
    "history, or --overlap N if its first N rows were the last to be learnt. Or add a column of "
    "times"
)
ALL = sys.maxsize
_KEPT, _WINDOW = 1024, 64
# The ratios above which rows may be the same, and surely are, and the cost of a revised value.
_DOUBTFUL, _SURE, _REVISED = 4.0, 12.0, 2.3
# So many equal rows are doubtful even if their values are common.
_MOST_BY_CHANCE = 8

Blocks = Callable[[], Iterable[np.ndarray]]


def overlap_rule(text: str) -> int:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of rows nor 'all'")
    return ALL if text == "all" else int(text)


class Undated:
    """The record of a series' rows: its first and latest values, and a ledger by row number.

    After `n_learnt`, `verdict` is "new" if no row was learnt before, and "alike" if the first few
    are like the last learnt. That may be chance, so the file's other series have a say.
    """

    def __init__(self, p: Forecaster, n_features: int) -> None:
        record, self._n = p.metadata.get(RECORD_KEY), p.n_seen
        self._latest = np.array(p.metadata.get(KEY, []), np.float64).reshape(-1)
        self._first, self._ledger = np.empty(0), Ledger.starting(p.n_seen - 1, p.n_values)
        if record and record["n"] == p.n_seen:
            self._first = np.array(record["first"], np.float64).reshape(-1)
            self._ledger = Ledger.from_state(np.array(record["ledger"], np.int64))
        elif record:
            # Rows have been learnt in Python since.
            self._latest = np.empty(0)
        elif n_features == 0 and 0 < (n := len(self._latest)) <= p.n_seen:
            # Format version 2 has only the latest values.
            start = Ledger.starting(p.n_seen - n - 1, p.n_values - np.isfinite(self._latest).sum())
            self._ledger = start.after(np.arange(p.n_seen - n, p.n_seen), self._latest[:, None])
        self._is_changed, self.verdict = False, ""

    def add(self, values: Floats) -> None:
        if len(self._first) == self._n:
            self._first = np.append(self._first, values[:_WINDOW, 0])[:_WINDOW]
        self._latest = np.append(self._latest, values[-_KEPT:, 0])[-_KEPT:]
        self._ledger = self._ledger.after(self._n + np.arange(len(values)), values)
        self._n, self._is_changed = self._n + len(values), self._is_changed or len(values) > 0

    def store(self, p: Forecaster) -> None:
        if self._is_changed:
            p.metadata[KEY], first = _listed(self._latest), _listed(self._first)
            ledger = self._ledger.entries.tolist()
            p.metadata[RECORD_KEY] = {"n": self._n, "first": first, "ledger": ledger}

    def n_learnt(self, blocks: Blocks, stated: int | None, skips_old: bool) -> int:
        """The number of the file's first rows that the model has learnt."""
        if stated is None and not np.isfinite(self._latest).any():
            return 0
        end = self._found(blocks) if stated is None else self._n if stated == ALL else stated
        end = min(end, self._n) if stated else end
        if end and not skips_old:
            self._require_same(blocks, end)
        return end

    def _found(self, blocks: Blocks) -> int:
        head, n_rows = np.empty(0), 0
        for block in blocks():
            head = np.append(head, block["values"][:_WINDOW, 0])[:_WINDOW]
            n_rows += len(block)
        if not np.isfinite(head).any():
            return 0
        latest, tail = self._latest, self._latest[-_WINDOW:]
        weights = self._weights(tail)
        # A series that repeats itself agrees with its own past, and so with new rows.
        usual = np.maximum(_ratios(_windows(latest[:-1], len(tail)), tail, weights), 0)
        chance = 2 * usual.max(initial=0)
        # By the number of the file's rows that overlap: the best score, and the exact matches.
        best, longest = (0.0, 0), 0
        exact: dict[int, float] = {}
        values, done = np.full(len(tail) - 1, np.nan), 0
        for block in blocks():
            values = np.append(values[len(values) - len(tail) + 1 :], block["values"][:, 0])
            windows, ends = sliding_window_view(values, len(tail)), done + 1 + np.arange(len(block))
            ratios, is_equal = _ratios(windows, tail, weights), windows == tail
            is_exact = (is_equal | np.isnan(windows + tail)).all(axis=1) & is_equal.any(axis=1)
            for k in np.flatnonzero(is_exact & ((ends == self._n) | (len(exact) < _KEPT))):
                exact[int(ends[k])] = float(ratios[k])
                longest = max(longest, int(is_equal[k].sum()))
            scores = ratios - np.log(np.minimum(ends, _KEPT)) * (ends != self._n)
            if done == 0:
                # One row alone agrees whenever the series stays where it is.
                scores[0] = min(scores[0], -np.log(self._staying))
            best = max(best, (float(scores.max()), int(ends[scores.argmax()])))
            done += len(block)
        # The whole history again is the likeliest overlap, so it needs the least evidence.
        n_first = min(len(self._first), len(head))
        starts_alike = np.array_equal(head[:n_first], self._first[:n_first], equal_nan=True)
        is_telling = n_rows > self._n or len(np.unique(np.append(tail, self._first))) > 1
        if self._n in exact and starts_alike and is_telling:
            return self._n
        sure = [end for end, ratio in exact.items() if ratio >= _SURE + chance]
        if len(sure) == 1 or (best[1] not in exact and best[0] >= _SURE + chance):
            return sure[0] if len(sure) == 1 else best[1]
        is_long = max(longest, n_first * starts_alike) >= _MOST_BY_CHANCE
        if is_long or self._was_earlier(head, chance):
            raise ValueError(ABOUT_DOUBT)
        is_alike = best[0] >= _DOUBTFUL + chance * min(best[1] / len(tail), 1)
        self.verdict = "alike" if is_alike or longest >= np.isfinite(head).sum() else "new"
        return 0

    def _was_earlier(self, head: Floats, chance: float) -> bool:
        """Whether the file starts like rows that came before the last ones."""
        known = np.concatenate([self._first, np.full(len(head), np.nan), self._latest])
        windows = sliding_window_view(np.append(known, np.full(len(head), np.nan)), len(head))
        ratio = _ratios(windows, head, self._weights(head)).max()
        least = 2 * _DOUBTFUL + np.log(len(self._latest))
        return bool(ratio >= least + chance * len(head) / min(len(self._latest), _WINDOW))

    @property
    def _staying(self) -> float:
        """The chance that a value equals the one before."""
        return max(int(np.sum(self._latest[1:] == self._latest[:-1])), 1) / len(self._latest)

    def _weights(self, values: Floats) -> Floats:
        """Minus the logarithm of the chance of each value. A run of equal values counts once."""
        latest = self._latest
        shares = np.maximum((latest == values[:, None]).sum(axis=1), 1) / len(latest)
        is_repeat = np.append(False, values[1:] == values[:-1])
        return -np.log(np.where(is_repeat, np.maximum(shares, self._staying), shares))

    def _require_same(self, blocks: Blocks, end: int) -> None:
        start = self._n - end
        comparison = Comparison(self._ledger, lambda row: f"row {row - start + 1:,}")
        done, has_new_values = 0, False
        for block in blocks():
            old, new = np.split(block["values"], [max(end - done, 0)])
            comparison.add(start + done + np.arange(len(old)), old)
            done, has_new_values = done + len(block), has_new_values or np.isfinite(new[:, 0]).any()
        try:
            comparison.finish(has_new_values)
        except TimeFault as fault:
            raise ValueError(
                f"its first {counted(end, 'row')} seem to be the last that were learnt, but "
                f"{fault.cause}. {ABOUT_OLD_ROWS}"
            ) from None


def _windows(values: Floats, length: int) -> Floats:
    """The values up to each one, with NaN before the first."""
    return sliding_window_view(np.append(np.full(length, np.nan), values), length)


def _ratios(windows: Floats, pattern: Floats, weights: Floats) -> Floats:
    gains = np.where(windows == pattern, weights, -_REVISED)
    return gains.sum(axis=1, where=~np.isnan(windows + pattern))


def _listed(values: Floats) -> list[float | None]:
    return [None if np.isnan(each) else each for each in values.tolist()]
