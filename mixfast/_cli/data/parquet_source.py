"""The rows of a Parquet file."""

import contextlib
import glob
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from mixfast._cli.data.file import File
from mixfast._cli.data.source import Block, Check, Stages, database, query_of

BLOCK_CELLS = 2**18
SAMPLE_ROWS = 1000
_FILE = "read_parquet($path, hive_partitioning = false)"


class ParquetSource:
    sep = ""
    blank_rows_are_gaps = True
    is_blank = is_total = is_note = "false"

    def __init__(self, file: File) -> None:
        self._file = file
        self._parameters = {"path": glob.escape(str(file.path.resolve()))}
        self.notes: list[str] = []
        # A query would rename columns that differ only in letter case. The schema does not.
        with database(file) as connection:
            query = "SELECT name, coalesce(num_children, 0) FROM parquet_schema($path)"
            _root, *fields = connection.execute(query, self._parameters).fetchall()
        self.header, nested = [], 0
        for name, n_children in fields:
            if nested == 0:
                self.header.append(name)
            nested = max(nested - 1, 0) + n_children
        cells = {f"text{k}": f"coalesce(c{k}, '')" for k in range(len(self.header))}
        with contextlib.closing(self._rows([cells], SAMPLE_ROWS)) as blocks:
            self.sample = [list(row) for row in next(blocks, [])]

    def checks(self, places: Sequence[int]) -> list[Check]:
        return []

    def is_footnote(self, places: Sequence[int], is_unusable: str) -> str:
        return "false"

    def select(self, stages: Stages) -> Iterator[Block]:
        for rows in self._rows(stages, BLOCK_CELLS // len(stages[-1]) + 1):
            yield dict(zip(stages[-1], np.array(rows, object).T, strict=True))

    def _rows(self, stages: Stages, size: int) -> Generator[list[Any], None, None]:
        cells = {f"c{k}": f"CAST(#{k + 1} AS VARCHAR)" for k in range(len(self.header))}
        query = query_of(stages, query_of([cells], _FILE))
        with database(self._file) as connection:
            # Otherwise the text of a timestamp would depend on the machine.
            connection.execute("SET TimeZone = 'UTC'")
            result = connection.execute(query, self._parameters)
            while rows := result.fetchmany(size):
                yield rows

    def estimated_rows(self) -> int:
        with database(self._file) as connection:
            query = f"SELECT count(*) FROM {_FILE}"
            return int(connection.execute(query, self._parameters).fetchone()[0])
