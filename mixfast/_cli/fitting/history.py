"""What a model remembers of the rows that it has learnt, in a size that does not grow."""

import base64
import dataclasses
import hashlib
import zlib
from typing import Any

import numpy as np

from mixfast._lib.checks import Floats, count
from mixfast._times.ticks import UNKNOWN, Times

# The latest rows are kept, and as many again at most from all over the past, in runs.
N_LATEST, _RUN = 2048, 64
_KEPT = np.dtype([("hash", "<u8"), ("instant", "<i8"), ("clock", "<i8")])


@dataclasses.dataclass
class History:
    """`kept` has the hashes and the times of the rows at `places(n)`."""

    n: int = 0
    kept: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, _KEPT))
    # Checksums of all rows: with their times in any order, and with their places.
    dated_sum: int = 0
    placed_sum: int = 0
    # The latest time, as an instant and on its clock.
    last_time: list[int] | None = None
    # The `opening_of` the file that was learnt last.
    opening: str = ""
    # Whether the model has also learnt rows of which it has no record.
    is_partial: bool = False

    def add(self, records: np.ndarray) -> None:
        new = np.empty(len(records), _KEPT)
        new["hash"] = hashes_of(records["values"])
        new["instant"], new["clock"] = records["instant"], records["clock"]
        own = self.n + np.arange(len(new))
        self.dated_sum = checksum(self.dated_sum, paired(new["hash"], new["instant"]))
        self.placed_sum = checksum(self.placed_sum, paired(new["hash"], own))
        is_kept = _is_kept(np.append(places(self.n), own), self.n + len(new))
        self.kept, self.n = np.concatenate([self.kept, new])[is_kept], self.n + len(new)
        if len(new):
            latest = new[new["instant"].argmax()].tolist()[1:]
            is_dated = latest[0] != UNKNOWN
            self.last_time = max(list(latest), self.last_time or []) if is_dated else None

    @property
    def latest(self) -> np.ndarray:
        return self.kept[-N_LATEST:]

    @property
    def times(self) -> Times:
        """Those of the latest rows, up to `last_time`. None are known if it is None."""
        if self.last_time is None:
            return Times.plain([])
        dated = self.latest[self.latest["instant"] != UNKNOWN]
        instant, clock = self.last_time
        return Times(np.append(dated["instant"], instant), np.append(dated["clock"], clock))

    def record(self) -> dict[str, Any]:
        packed = base64.b64encode(zlib.compress(self.kept.tobytes())).decode()
        rows = {"n": self.n, "kept": packed, "sums": [f"{self.dated_sum}", f"{self.placed_sum}"]}
        rows["is_partial"] = self.is_partial
        return {"opening": self.opening, "last_time": self.last_time, "rows": rows}

    @classmethod
    def from_record(cls, stored: dict[str, Any]) -> "History":
        time = stored.get("last_time")
        time = None if time is None else np.array(time, np.int64).reshape(2).tolist()
        history = cls(last_time=time, opening=str(stored.get("opening")), is_partial=True)
        if rows := stored.get("rows"):
            history.is_partial = bool(rows["is_partial"])
            history.n = count("n", rows["n"], 0, 2**60)
            history.dated_sum, history.placed_sum = map(int, rows["sums"])
            size = len(places(history.n))
            try:
                packed = base64.b64decode(rows["kept"])
                unpacked = zlib.decompressobj().decompress(packed, size * _KEPT.itemsize + 1)
            except zlib.error as error:
                raise ValueError(error) from None
            history.kept = np.frombuffer(unpacked, _KEPT).reshape(size)
        return history


def places(n: int) -> np.ndarray:
    """The numbers, from 0, of the rows that are kept of `n`."""
    runs = np.arange(0, n, _period(n))[:, None] + np.arange(_RUN)
    return np.union1d(runs[runs < n], np.arange(max(n - N_LATEST, 0), n))


def _is_kept(numbers: np.ndarray, n: int) -> np.ndarray:
    return (numbers % _period(n) < _RUN) | (numbers >= n - N_LATEST)


def _period(n: int) -> int:
    """It doubles as `n` grows, so no row is wanted that was let go before."""
    return _RUN << (n // N_LATEST).bit_length()


def opening_of(values: Floats) -> str:
    """A digest of a file's first rows."""
    return hashlib.sha256(repr(values[:20].tolist()).encode()).hexdigest()[:16]


def hashes_of(values: Floats) -> np.ndarray:
    hashes = np.zeros(len(values), np.uint64)
    # Zero and NaN each have several bit patterns.
    for column in np.where(np.isnan(values), np.inf, values + 0.0).T:
        hashes = paired(hashes, np.ascontiguousarray(column).view(np.uint64))
    return hashes


def paired(hashes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A hash of each pair, by the finaliser of SplitMix64."""
    z = hashes * np.uint64(0x9E3779B97F4A7C15) + numbers.astype(np.uint64) + np.uint64(1)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return z


def checksum(earlier: int, hashes: np.ndarray) -> int:
    return (earlier + int(hashes.sum())) % 2**64
