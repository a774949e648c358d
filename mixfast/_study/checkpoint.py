"""A folder from which a simulation resumes: its settings, and one file for each run."""

import contextlib
import errno
import fcntl
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mixfast._lib import archive as _archive
from mixfast._lib.archive import require
from mixfast._lib.checks import Floats, count
from mixfast._study.fingerprint import difference
from mixfast._study.run import Run, RunInputs, errors_from

SETTINGS = "settings.npz"

# The folders in use, by (process id, device, inode). The process id keeps a forked child from
# taking its parent's claims for its own.
_CLAIMS: dict[tuple[int, int, int], object] = {}


@contextlib.contextmanager
def claimed(folder: _archive.PathLike | None) -> Iterator[Path | None]:
    """Create the folder if need be, and keep other threads and processes from using it."""
    if folder is None:
        yield None
        return
    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise ValueError(f"the checkpoint must be a folder, but {path} is a file")
    path.mkdir(parents=True, exist_ok=True)
    # In this order, because closing any descriptor of a file drops the process's lock on it.
    with _claimed_among_threads(path), _claimed_among_processes(path):
        yield path


@contextlib.contextmanager
def _claimed_among_threads(path: Path) -> Iterator[None]:
    status, claim = path.stat(), object()
    key = os.getpid(), status.st_dev, status.st_ino
    try:
        if _CLAIMS.setdefault(key, claim) is not claim:
            raise ValueError(f"another call in this process is using the checkpoint {path}")
        yield
    finally:
        if _CLAIMS.get(key) is claim:
            del _CLAIMS[key]


@contextlib.contextmanager
def _claimed_among_processes(path: Path) -> Iterator[None]:
    # A forked child would inherit a lock from flock, and hold it after its parent was killed.
    with open(path / ".lock", "ab") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Any other error means a file system without locks.
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise ValueError(f"another process is using the checkpoint {path}") from None
        yield


class Store:
    """The files of one simulation's checkpoint. A folder with other settings is refused.

    If the folder already has a seed, the attributes `seed` and `entropy` are the stored ones. A
    different seed is refused only if `seeded`, that is, if the user chose it.
    """

    def __init__(
        self,
        folder: Path,
        settings: dict[str, Any],
        seed: int | None,
        entropy: list[int],
        seeded: bool,
    ) -> None:
        self._folder, path = folder, folder / SETTINGS
        folder.mkdir(exist_ok=True)
        for name in ("run-*", SETTINGS):
            for leftover in folder.glob(f".{name}.*.partial"):
                leftover.unlink()
        if not path.exists():
            document = {"seed": seed, "entropy": entropy, "token": secrets.token_hex(8)}
            _archive.write(path, "checkpoint", document | {"settings": settings})
        with _archive.reading(path) as stored:
            require(stored["kind"] == "checkpoint", "the settings of a checkpoint")
            changed = difference(stored["settings"], settings)
            self.entropy = [count("entropy", each, 0, 2**63) for each in stored["entropy"]]
            self.seed, self._token = stored["seed"], stored["token"]
        if seeded and self.entropy != entropy and not changed:
            known = None not in (seed, self.seed)
            changed = (
                f"the seed was {self.seed}, and is now {seed}" if known else "the seed differs"
            )
        if changed:
            raise ValueError(
                f"the checkpoint {folder} is from different settings: {changed}. Repeat those, or "
                "use another folder"
            )

    def finished(self, inputs: RunInputs, index: int) -> Floats | None:
        """The errors of a run, or None if it has not finished."""
        with self._reading(index) as stored:
            if stored is None or "model" in stored:
                return None
            return errors_from(stored, inputs)

    def resumed(self, inputs: RunInputs, index: int) -> Run:
        """A run at its last saved step, or at its start."""
        with self._reading(index) as stored:
            if stored is not None:
                return Run(inputs, index, stored)
        return Run(inputs, index)

    def save(self, index: int, state: dict[str, Any]) -> None:
        _archive.write(self._path(index), "run", {"token": self._token, "run": index, **state})

    def _path(self, index: int) -> Path:
        return self._folder / f"run-{index:06}.npz"

    @contextlib.contextmanager
    def _reading(self, index: int) -> Iterator[dict[str, Any] | None]:
        if not self._path(index).exists():
            yield None
            return
        try:
            with _archive.reading(self._path(index)) as stored:
                mark = stored["kind"], stored["token"], stored["run"]
                require(mark == ("run", self._token, index), "this run of this checkpoint")
                yield stored
        except ValueError as error:
            raise ValueError(f"{error}. Delete it to do that run again") from None
