"""The file that a command reads. A pipe is copied first, since a table is read more than once."""

import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import IO

STANDARD_INPUT = Path("-")


class File:
    """`path` can be opened. As text, it is the name that the user knows."""

    def __init__(self, given: Path) -> None:
        self.path, self._name = given, str(given)
        # The ending of the name, and then that of the file that it links to.
        self.suffixes = [given.suffix.lower(), given.resolve().suffix.lower()]
        if given == STANDARD_INPUT:
            if sys.stdin is None or sys.stdin.isatty():
                raise ValueError("nothing is piped to standard input; give the name of a file")
            self._name = "standard input"
            self._copy(sys.stdin.buffer)
        elif given.is_fifo():
            with given.open("rb") as pipe:
                self._copy(pipe)
        elif not given.is_file():
            raise ValueError(
                f"{given} is not a regular file" if given.exists() else f"there is no file {given}"
            )

    def _copy(self, pipe: IO[bytes]) -> None:
        copy = tempfile.NamedTemporaryFile(prefix="mixfast-")  # noqa: SIM115
        weakref.finalize(self, copy.close)
        shutil.copyfileobj(pipe, copy)
        copy.flush()
        self.path = Path(copy.name)

    def __str__(self) -> str:
        return self._name
