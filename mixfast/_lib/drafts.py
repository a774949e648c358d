"""The temporary file, or draft, in which a file is written before it is renamed into place.

Where the system allows, a draft has no name until it is complete, so a killed process leaves
nothing. A named draft is `.NAME.K.partial`, with the lowest free number K. The next writer of NAME
can therefore find leftovers without listing the folder. A writer holds a lock on its draft,
which tells a draft in use from a leftover.
"""

import contextlib
import fcntl
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

# Leftovers are looked for under this many numbers, and beyond them until a number is unused.
_NUMBERS_SEARCHED = 16
# A file's name is limited in bytes, not in characters.
_LONGEST_STEM_BYTES = 100


@contextlib.contextmanager
def draft_of(target: Path, mode: int) -> Iterator[IO[bytes]]:
    """A new file, which is synced and renamed to `target` if the block ends without an error."""
    _remove_leftovers(target)
    name, descriptor = None, _create_unnamed(target.parent, mode)
    if descriptor is None:
        name, descriptor = _create_named(target, mode)
    try:
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        os.fsync(descriptor)
        name = name or _link(descriptor, target)
        name.replace(target)
    finally:
        # After the rename, the name may already be another writer's.
        if name and _is_named(descriptor, name):
            name.unlink()
        os.close(descriptor)


def _names(target: Path) -> Iterator[Path]:
    stem = os.fsencode(target.name)[:_LONGEST_STEM_BYTES]
    text = stem.decode(sys.getfilesystemencoding(), "ignore")
    return (target.with_name(f".{text}.{number}.partial") for number in itertools.count())


def _create_unnamed(folder: Path, mode: int) -> int | None:
    if not (hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd")):
        return None
    try:
        descriptor = os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    except OSError:
        return None
    _lock(descriptor)
    return descriptor


def _link(descriptor: int, target: Path) -> Path:
    """Give a name to an unnamed draft."""
    names = _names(target)
    while True:
        with contextlib.suppress(FileExistsError):
            # Python follows the link in /proc only if a dir_fd is given. Its value is not used.
            os.link(f"/proc/self/fd/{descriptor}", name := next(names), src_dir_fd=descriptor)
            return name


def _create_named(target: Path, mode: int) -> tuple[Path, int]:
    names = _names(target)
    while True:
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(name := next(names), os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            _lock(descriptor)
            # Before it was locked, another writer may have removed it as a leftover.
            if _is_named(descriptor, name):
                return name, descriptor
            os.close(descriptor)


def _lock(descriptor: int) -> None:
    # On a file system without locks, `_remove_leftovers` cannot lock either, and removes nothing.
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _remove_leftovers(target: Path) -> None:
    for number, name in enumerate(_names(target)):
        if os.path.lexists(name):
            with contextlib.suppress(OSError):
                _remove_if_unlocked(name)
        elif number >= _NUMBERS_SEARCHED:
            return


def _remove_if_unlocked(name: Path) -> None:
    descriptor = os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_named(descriptor, name):
            name.unlink()
    finally:
        os.close(descriptor)


def _is_named(descriptor: int, name: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), name.lstat())
    except FileNotFoundError:
        return False
