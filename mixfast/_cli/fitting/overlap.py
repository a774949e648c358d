"""Without times, the rows that a model has learnt are known by their values.

How long a match must be depends on the data: mostly zeros match by chance, and measurements with
many digits never do. So equal neighbours count as one run, and the model's own rows show how many
runs it takes before a stretch seldom comes twice.
"""

from collections.abc import Callable, Iterable

import numpy as np

from mixfast._cli.fitting.history import N_LATEST, History, checksum, hashes_of, paired, places

_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_FEWEST_ROWS = 10
# In nats: a match whose chance is under one in 20,000.
_MOST_BY_CHANCE = 10


def learnt_rows(history: History, blocks: Callable[[], Iterable[np.ndarray]]) -> tuple[int, int]:
    """The count of first rows that were surely learnt, and a further row that may be, or 0."""
    kept = history.kept["hash"]
    if len(kept) == 0:
        return 0, 0
    runs = _runs(kept)[0]
    lengths = [m for m in _LENGTHS if len(runs) >= m + _FEWEST_ROWS]
    rare = next((m for m in lengths if _are_distinct(_stretches(runs, m))), history.n + 1)
    n_first, first_row, is_revised = _at_start(history, blocks())
    shared = kept[-n_first:] if n_first else kept[:0]
    if len(_runs(shared)[0]) < 3 * rare:
        is_sign = n_first > 0 and rare == 1 and _are_distinct(kept, 1)
        is_sign |= _surprisal(shared, kept) > _MOST_BY_CHANCE
        if is_revised or is_sign or n_first == history.n:
            return 0, first_row
        n_first = 0
    done, m = 0, 4 * rare + 2
    known = _stretches(runs, m)
    for block in blocks():
        rest, done = block[max(n_first - done, 0) :], done + len(block)
        hashes = hashes_of(rest["values"])
        own, starts = _runs(hashes)
        for k in np.flatnonzero(np.isin(_stretches(own, m), known))[:1]:
            return 0, int(rest["row"][starts[k]])
        # The same rows in another order.
        found = np.flatnonzero(np.isin(hashes, kept))
        are_many = len(found) > max(min(len(hashes), len(kept)) / 2, _FEWEST_ROWS)
        if are_many and _are_distinct(kept) and _are_distinct(hashes):
            return 0, int(rest["row"][found[0]])
    return n_first, 0


def _at_start(history: History, blocks: Iterable[np.ndarray]) -> tuple[int, int, bool]:
    """The most first rows that end the history, the first row, and whether it is nearly all."""
    kept, latest, numbers = history.kept["hash"], history.latest["hash"], places(history.n)
    done = total = first_row = 0
    head = aligned = np.empty(0, np.uint64)
    for block in blocks:
        hashes = hashes_of(block["values"][: history.n - done])
        own, first_row = done + np.arange(len(hashes)), first_row or int(block["row"][:1].sum())
        total, done = checksum(total, paired(hashes, own)), done + len(hashes)
        head = np.append(head, hashes)[:N_LATEST]
        aligned = np.append(aligned, hashes[np.isin(own, numbers)])
    if (done, total) == (history.n, history.placed_sum):
        return done, first_row, False
    is_same, learnt = aligned == kept[: len(aligned)], kept[: len(aligned)]
    values, counts = np.unique(kept, return_counts=True)
    telling = is_same[learnt != values[counts.argmax()]]
    is_revised = (
        len(aligned) >= max(len(kept) / 2, _FEWEST_ROWS)
        and is_same.mean() >= 0.9
        and telling.sum() > max(len(telling) / 2, 1)
    )
    sizes = range(len(head), 0, -1)
    return next((n for n in sizes if (head[:n] == latest[-n:]).all()), 0), first_row, is_revised


def _surprisal(last: np.ndarray, kept: np.ndarray) -> float:
    """That of the `last` rows of `kept`, if each row repeats the one before or is drawn anew."""
    if len(last) == 0 or np.sum((found := _stretches(kept, len(last))) == found[-1]) > 1:
        return 0
    values, counts = np.unique(kept, return_counts=True)
    shares, before = counts / len(kept), np.append(kept[0], kept)[-len(last) - 1 : -1]
    own, previous = (shares[np.searchsorted(values, each)] for each in (last, before))
    stay = (np.sum(kept[1:] == kept[:-1]) + 1) / (len(kept) + 1)
    chances = np.where(last == before, stay, (1 - stay) * own / np.maximum(1 - previous, own))
    return float(-np.log(chances).sum())


def _runs(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each run of equal rows, and its start."""
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)])
    return paired(hashes[starts], np.diff(starts, append=len(hashes))), starts


def _stretches(hashes: np.ndarray, length: int) -> np.ndarray:
    """A hash of each stretch of this length."""
    found = np.zeros(max(len(hashes) - length + 1, 0), np.uint64)
    for k in range(length if len(found) else 0):
        found = paired(found, hashes[k : k + len(found)])
    return found


def _are_distinct(hashes: np.ndarray, share: float = 0.95) -> bool:
    return len(np.unique(hashes)) >= share * len(hashes)
