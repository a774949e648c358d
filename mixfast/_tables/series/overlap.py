"""A likelihood-ratio test of whether a file without times starts with rows that were learnt.

Rows are compared by their checksums. The last learnt rows, the tail, are aligned with each row of
the file in turn, and the evidence for an alignment is a log-likelihood ratio against chance. A row
that agrees adds its surprisal under a Markov chain fitted to the learnt rows, so a measurement
counts for much, and a zero among zeros for little. A row that differs is taken for a revision, at
a fixed cost. `search_overlap` gathers one series' evidence, and `decide_overlaps` weighs that of
all series of a file together. Evidence that is neither strong nor negligible is an error.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixfast._forecasting.times.ticks import Ticks
from mixfast._lib.arrays import regrouped
from mixfast._lib.checks import Floats

UNCERTAIN_OVERLAP = (
    "the rows are like some that the model has learnt, and no times show whether they are the "
    "same. Pass --overlap 0 if all are new, --overlap all if the file has the whole history, or "
    "--overlap N if its first N rows were the last to be learnt"
)
# In place of the checksum of a row without a value, which is evidence of nothing.
NO_VALUE = -1
# Files with fewer rows are often equal by chance.
FEWEST_TELLING_ROWS = 7

# Evidence is in nats. These are the cost of a row that differs, and the most that one can add.
_REVISION, _MOST_FOR_A_ROW = 2.3, 9.0
# Above these, rows surely were learnt, and may have been.
_SURE, _POSSIBLE = 16.0, 6.5
# Less is needed for what users often send: the whole history, or the last file again. More is
# needed for rows from before the tail.
_POSSIBLE_IF_USUAL, _POSSIBLE_IF_OLDER = 3.0, 10.0
# The tail is the long one unless the short one has enough surprisal.
_SHORT_TAIL, _LONG_TAIL, _ENOUGH_SURPRISAL = 64, 256, 100
_RECENT_ROWS, _BLOCK_ROWS = 8, 1024


class OverlapEvidence(NamedTuple):
    """What one series shows. It has only `n_sure` if the series was not searched."""

    # The number of first rows that were surely learnt.
    n_sure: int
    # The number of rows in the whole history, the evidence that the file starts with them all,
    # and whether no row would then differ.
    n_whole: int = 0
    whole: float = 0
    fits_whole: bool = False
    # The same for an overlap of 1, 2, ... rows.
    by_length: Floats = np.empty(0)
    fits: np.ndarray = np.empty(0, bool)


def search_overlap(
    checksums: Iterable[Ticks], n_learnt: int, first: Ticks, latest: Ticks
) -> OverlapEvidence:
    """The evidence in a series' `checksums`, against the `first` and `latest` learnt rows."""
    chance = _ChanceModel(latest)
    tail, size = chance.tail, len(chance.tail)
    rows, surprisals = np.full(size, NO_VALUE), np.zeros(size)
    best, whole_gains, n_rows, n_equal = (0.0, 0), np.array([-_REVISION]), 0, 0
    for new in regrouped(checksums, _BLOCK_ROWS):
        own = chance.surprisals(np.append(rows[-size:] if n_rows else tail, new))[size:]
        rows, surprisals = np.append(rows[-size:], new), np.append(surprisals[-size:], own)
        # A row of `gains` is for the tail ending at one row of the file.
        gains = _gains(_windows(rows, size)[size:], _windows(surprisals, size)[size:], tail)
        lengths = n_rows + 1 + np.arange(len(new))
        evidence = gains.sum(axis=1) - chance.usual_evidence(lengths)
        if n_rows == 0:
            head, head_surprisals, by_length, fits = new, own, evidence, gains.min(axis=1) >= 0
        if n_rows < n_learnt <= lengths[-1]:
            n = min(len(first), n_learnt - size)
            at_start = _gains(head[:n], head_surprisals[:n], first[:n])
            whole_gains = np.append(at_start, gains[n_learnt - n_rows - 1])
        # An overlap of n rows has the prior 1/n.
        scores = evidence - np.log(lengths)
        best = max(best, (float(scores.max()), int(lengths[scores.argmax()])))
        n_rows += len(new)
        n_equal += int(np.isin(new[new != NO_VALUE], latest).sum())
    if n_rows == 0 or (n_rows == len(head) and (head == NO_VALUE).all()):
        return OverlapEvidence(0)

    best_score, best_length = best
    whole = float(whole_gains.sum() - chance.usual_evidence(n_learnt))
    fits_whole = bool(whole_gains.min() >= 0)
    n_sure = n_learnt if whole >= _SURE else best_length * (best_score >= _SURE)
    if not (n_sure or fits_whole) and (
        (best_score >= _POSSIBLE and best_length > _LONG_TAIL)
        or _starts_with_older_rows(chance, head[:size], head_surprisals[:size], first, latest)
        or _are_shuffled(n_equal, n_rows, latest)
    ):
        raise ValueError(UNCERTAIN_OVERLAP)
    # A run of the prevailing value proves nothing, in however many series.
    by_length[: chance.n_idle] = np.minimum(by_length[: chance.n_idle], 0)
    return OverlapEvidence(n_sure, n_learnt, whole, fits_whole, by_length[:_LONG_TAIL].copy(), fits)


def decide_overlaps(series: Sequence[OverlapEvidence]) -> list[int]:
    """The number of each series' first rows that were learnt.

    The series of a file tend to overlap alike. So one that shows nothing itself takes the overlap
    of the others, if that fits its rows, and the evidence of the remaining ones is pooled.
    """
    searched = [each for each in series if len(each.fits)]
    all_fit = all(each.fits_whole for each in searched)
    is_whole = any(each.n_sure == each.n_whole for each in searched)
    is_whole |= all_fit and sum(each.whole for each in searched) >= _POSSIBLE_IF_USUAL
    lengths = {each.n_sure for each in searched if 0 < each.n_sure != each.n_whole}
    found = []
    for each in series:
        fitting = {n for n in lengths if each.fits[n - 1 : n].any()}
        fitting = {each.n_whole} if is_whole and each.fits_whole else fitting
        if not each.n_sure and len(fitting) > 1:
            raise ValueError(UNCERTAIN_OVERLAP)
        found.append(each.n_sure or max(fitting, default=0))
    if rest := [each for each, n in zip(series, found, strict=True) if len(each.fits) and not n]:
        sizes = np.arange(1, _LONG_TAIL + 1)
        pooled = np.sum([each.by_length.take(sizes - 1, mode="clip") for each in rest], axis=0)
        is_resent = all(len(each.fits) >= FEWEST_TELLING_ROWS and each.fits[-1] for each in rest)
        usual = max(sum(each.whole for each in rest), pooled[-1] * is_resent)
        if all_fit or usual >= _POSSIBLE_IF_USUAL or np.max(pooled - np.log(sizes)) >= _POSSIBLE:
            raise ValueError(UNCERTAIN_OVERLAP)
    return found


class _ChanceModel:
    """How likely new rows are to equal learnt ones: a Markov chain on the `latest` checksums.

    `n_idle` counts the last rows that are empty or have a value that prevails, such as 0.
    """

    def __init__(self, latest: Ticks) -> None:
        n, stays = len(latest), np.append(False, latest[1:] == latest[:-1])
        self._rows, self._starts = np.sort(latest), np.sort(latest[:-1])
        self._pairs = np.sort(_paired(latest[:-1], latest[1:]))
        counts = _counts(self._rows, latest)
        is_idle = ((counts == counts.max()) & (counts > max(n / 5, 1))) | (latest == NO_VALUE)
        self.n_idle = int(np.cumprod(is_idle[::-1]).sum())
        # A value that came once is about as likely as that any two rows are equal.
        self._p_rare = min((np.sum(counts - 1) + 1) / n**2, 1 / n)
        self._p_stay = np.sum(stays & (latest != NO_VALUE)) / n or n**-2
        moves = ~(stays | is_idle)
        self._p_return = np.sum(_recent_shares(latest)[moves] > 0) / max(moves.sum(), 1)
        own = self.surprisals(latest)
        size = _SHORT_TAIL if own[-_SHORT_TAIL:].sum() > _ENOUGH_SURPRISAL else _LONG_TAIL
        self.tail = tail = latest[-size:]
        # A series that repeats itself agrees with its own past, and so with new rows.
        past = _gains(_windows(latest, len(tail))[:-1], _windows(own, len(tail))[:-1], tail)
        ratios = np.exp(np.minimum(past[:, ::-1].cumsum(axis=1), 700))
        self._usual = np.maximum.accumulate(np.log(np.maximum(ratios.sum(axis=0) / n, 1)))

    def surprisals(self, rows: Ticks) -> Floats:
        """Each row's surprisal, given those before. Counts omit the learnt row that it may be."""
        before = np.append(NO_VALUE, rows[:-1])
        shares = np.maximum((_counts(self._rows, rows) - 1) / len(self._rows), self._p_rare)
        prior = np.where(rows == before, self._p_stay, shares)
        followed = np.maximum(_counts(self._pairs, _paired(before, rows)) - 1, 0)
        chances = (followed + prior) / np.maximum(_counts(self._starts, before), 1)
        # A level that wanders comes back to recent values, however rare these are in all.
        chances = np.maximum(chances, self._p_return * _recent_shares(rows))
        return np.minimum(-np.log(chances), _MOST_FOR_A_ROW)

    def usual_evidence(self, n_rows: Ticks | int) -> Floats:
        """The evidence that so many new rows would give: the logarithm of their mean ratio."""
        return self._usual.take(n_rows - 1, mode="clip")


def _starts_with_older_rows(
    chance: _ChanceModel, head: Ticks, surprisals: Floats, first: Ticks, latest: Ticks
) -> bool:
    """Whether the file's `head` is a stretch of learnt rows that ends before the last one."""
    known = np.concatenate([first, np.full(len(head), NO_VALUE), latest])
    gains = _gains(head, surprisals, _windows(known, len(head))[:-1])
    until_mismatch = gains * np.cumprod(gains >= 0, axis=1)
    evidence = until_mismatch.sum(axis=1) - chance.usual_evidence(len(head))
    return bool(evidence.max() - np.log(len(latest)) >= _POSSIBLE_IF_OLDER)


def _are_shuffled(n_equal: int, n_rows: int, latest: Ticks) -> bool:
    """Whether far more of the file's rows equal a learnt one than chance explains."""
    values = latest[latest != NO_VALUE]
    by_chance = n_rows * (2 * (len(values) - len(np.unique(values))) + 1) / len(values)
    return n_equal > max(min(len(values), n_rows) / 10, 3 * by_chance, 10)


def _gains(rows: Ticks, surprisals: Floats, learnt: Ticks) -> Floats:
    """The evidence from each row that it is the learnt one beside it."""
    are_known = (rows != NO_VALUE) & (learnt != NO_VALUE)
    return np.where(rows == learnt, surprisals, -_REVISION) * are_known


def _windows(rows: np.ndarray, size: int) -> np.ndarray:
    """The `size` rows up to each one, padded with NO_VALUE before the first."""
    return sliding_window_view(np.append(np.full(size - 1, NO_VALUE), rows), size)


def _recent_shares(rows: Ticks) -> Floats:
    """For each row, the share of the few before it that are equal to it."""
    return (_windows(rows, _RECENT_ROWS + 1)[:, :-1] == rows[:, None]).mean(axis=1)


def _paired(first: Ticks, second: Ticks) -> Ticks:
    return (first << 30) ^ second


def _counts(ordered: Ticks, wanted: Ticks) -> Ticks:
    return ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted)
