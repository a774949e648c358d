"""How a text table is stored: its flags, and its bytes as text."""

import argparse
import contextlib
import dataclasses
import gzip
import importlib
import io
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from mixfast._lib.extras import require_extra
from mixfast._lib.limits import require_memory

SEPARATORS = (",", ";", "\t", "|")


@dataclasses.dataclass(frozen=True)
class TextFormat:
    """What the user stated about a CSV or TSV file."""

    sep: str | None = None
    decimal: str = "."
    encoding: str = "utf-8"

    @classmethod
    def from_flags(cls, arguments: argparse.Namespace) -> "TextFormat":
        return cls(arguments.sep, arguments.decimal, arguments.encoding)

    @property
    def separators(self) -> list[str]:
        """The separators to try, likeliest first."""
        return [self.sep] if self.sep else sorted(SEPARATORS, key=lambda sep: sep == self.decimal)


def add_file_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading CSV and TSV").add_argument
    meaning = "the separator, such as ';' or tab (default: found from the header)"
    add("--sep", type=_separator, help=meaning)
    meaning = "the decimal mark, '.' (default) or ','"
    add("--decimal", choices=[".", ","], default=".", metavar="MARK", help=meaning)
    meaning = "the text encoding, such as cp1252, latin-1 or utf-16 (default: %(default)s)"
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help=meaning)


def _separator(text: str) -> str:
    sep = "\t" if text.lower() in ("tab", r"\t") else text
    if len(sep.encode()) > 4 or set(sep) & set('"\r\n'):
        raise argparse.ArgumentTypeError(f"{text!r} is not a separator such as ';' or tab")
    return sep


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding such as cp1252") from None
    return name.lower()


def suffixes(path: Path) -> list[str]:
    """The ending of the name, and then that of the file that it links to."""
    return [path.suffix.lower(), path.resolve().suffix.lower()]


@contextlib.contextmanager
def decoded(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file's text, decompressed, with a line feed for every kind of line end."""
    opener: Any = open
    damage: tuple[type[Exception], ...] = ()
    if ".gz" in suffixes(path):
        opener, damage = gzip.open, (EOFError, gzip.BadGzipFile, zlib.error)
    elif ".zst" in suffixes(path):
        zstd = _zstd()
        opener, damage = zstd.open, (EOFError, zstd.ZstdError)
    try:
        with opener(path, "rb") as file:
            if encoding == "utf-16":
                # Unlike `decode`, Python's stream decoder insists on a byte-order mark.
                advice = "State --encoding utf-16-le or utf-16-be, which are read piece by piece"
                require_memory(3 * path.stat().st_size, f"Reading {path}", advice)
                yield io.TextIOWrapper(io.BytesIO(file.read().decode(encoding).encode()), "utf-8")
            else:
                yield io.TextIOWrapper(file, encoding)
    except damage as error:
        raise ValueError(f"cannot read {path}: it is cut off or damaged ({error})") from None
    except UnicodeError:
        raise ValueError(
            f"cannot read {path}: it is not {encoding} text. Save it as UTF-8, or name its "
            "encoding, like --encoding cp1252, --encoding latin-1 or --encoding utf-16"
        ) from None


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        return importlib.import_module("compression.zstd")
    for module in ("backports", "backports.zstd"):
        require_extra(module, "cli", "Reading a .zst file")
    return importlib.import_module("backports.zstd")
