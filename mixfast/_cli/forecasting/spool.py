"""Records that wait in a temporary file, so that memory does not grow with their number."""

import array
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Self

import numpy as np


class Spool:
    """Each key has its own records, in the order in which they came. Threads may share it."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self._size, self._lock = dtype, 0, threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # The offset and the length of each piece, in turn.
        self._pieces: defaultdict[int, array.array[int]] = defaultdict(lambda: array.array("q"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.raw.close()

    def add(self, key: int, records: np.ndarray) -> None:
        with self._lock:
            try:
                self._file.write(records.tobytes())
                self._file.flush()
            except OSError as error:
                error.filename = tempfile.gettempdir()
                raise
            self._pieces[key].extend((self._size, records.nbytes))
            self._size += records.nbytes

    def count(self, key: int) -> int:
        return sum(self._pieces[key][1::2]) // self.dtype.itemsize

    def pieces(self, key: int) -> Iterator[np.ndarray]:
        own = self._pieces[key]
        for offset, length in zip(own[::2], own[1::2], strict=True):
            yield np.frombuffer(os.pread(self._file.fileno(), length, offset), self.dtype)
