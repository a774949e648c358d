"""The rows of a Parquet file."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mixfast._cli.data.source import Block, Check, database, select_list

BLOCK_CELLS = 2**18
_FILE = "read_parquet($path, hive_partitioning = false)"


class ParquetSource:
    decimal = "."
    blank_rows_are_gaps = True
    is_blank = is_total = "false"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parameters = {"path": glob.escape(str(path.resolve()))}
        # A query would rename columns that differ only in letter case. The schema does not.
        with database(path) as connection:
            query = "SELECT name, coalesce(num_children, 0) FROM parquet_schema($path)"
            _root, *fields = connection.execute(query, self._parameters).fetchall()
        self.header, nested = [], 0
        for name, n_children in fields:
            if nested == 0:
                self.header.append(name)
            nested = max(nested - 1, 0) + n_children

    def checks(self, places: Sequence[int]) -> list[Check]:
        return []

    def select(self, expressions: Mapping[str, str]) -> Iterator[Block]:
        cells = {f"c{k}": f"CAST(#{k + 1} AS VARCHAR)" for k in range(len(self.header))}
        query = f"SELECT {select_list(expressions)} FROM (SELECT {select_list(cells)} FROM {_FILE})"
        with database(self._path) as connection:
            result = connection.execute(query, self._parameters)
            while rows := result.fetchmany(BLOCK_CELLS // len(expressions) + 1):
                yield dict(zip(expressions, np.array(rows, object).T, strict=True))

    def estimated_rows(self) -> int:
        with database(self._path) as connection:
            query = f"SELECT count(*) FROM {_FILE}"
            return int(connection.execute(query, self._parameters).fetchone()[0])
