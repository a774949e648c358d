"""A checkpoint: a folder from which a simulation resumes.

It holds settings.npz, with the seed and the fingerprint of the first call, and a file with the
`RunState` of each run that has been saved. One call at a time may use it, which `locked` ensures.
docs/formats.md describes the files.
"""

import contextlib
import dataclasses
import errno
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixfast._lib.checks import Floats, count
from mixfast._simulation.fingerprint import first_difference, record_of_fingerprint
from mixfast._simulation.plan import SimulationPlan
from mixfast._simulation.run_state import NOT_STARTED, RunState, blaming_run_file
from mixfast._simulation.samples import SampleStream, sums_by_run
from mixfast._simulation.seeds import RootSeed
from mixfast._storage import archive
from mixfast._storage.archive import require
from mixfast._storage.upgrades.to_version_2 import complete_run
from mixfast._storage.upgrades.to_version_3 import complete_checkpoint_settings

SETTINGS = "settings.npz"


@contextlib.contextmanager
def locked(folder: archive.PathLike | None) -> Iterator[Path | None]:
    """Create the folder if need be, and keep other threads and processes from using it."""
    if folder is None:
        yield None
        return
    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise ValueError(f"the checkpoint must be a folder, but {path} is a file")
    path.mkdir(parents=True, exist_ok=True)
    # Only a call with a checkpoint pays for this import.
    from filelock import FileLock, Timeout

    with contextlib.ExitStack() as held:
        try:
            held.enter_context(FileLock(path / ".lock", blocking=False, fallback_to_soft=False))
        except Timeout:
            raise ValueError(f"another call is using the checkpoint {path}") from None
        except OSError as error:
            # Some network file systems have no locks. filelock's fallback, a marker file, would
            # outlast a job that was killed on another machine, and keep it from resuming.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
                raise
        yield path


class Checkpoint:
    """The folder of one plan. It is refused if it holds runs with another fingerprint.

    The first call fixes the settings. A later one may ask for more runs, or a larger last t. The
    attribute `plan` is the one to run: it has the stored seed.
    """

    def __init__(self, folder: Path, plan: SimulationPlan, fingerprint: dict[str, Any]) -> None:
        self._folder, path, seed = folder, folder / SETTINGS, plan.seed
        self._n_points = plan.n_points
        # The runs that an earlier call took beyond this one's end. Their files are left alone.
        self._longer_runs: set[int] = set()
        folder.mkdir(exist_ok=True)
        # A process that was killed as it saved a file leaves a draft: a folder, or a plain file.
        for name in ("run-*", SETTINGS):
            for leftover in folder.glob(f".{name}.*.partial"):
                if leftover.is_dir():
                    shutil.rmtree(leftover, ignore_errors=True)
                else:
                    leftover.unlink()
        if not path.exists():
            extent = {"t": plan.rising_t, "n_runs": plan.n_runs}
            settings: dict[str, Any] = record_of_fingerprint(fingerprint) | extent
            document = {"seed": seed.number, "entropy": seed.entropy, "settings": settings}
            # The token ties the runs' files to this folder.
            archive.write(path, "checkpoint", document | {"token": secrets.token_hex(8)})

        with archive.reading(path) as stored:
            require(stored["kind"] == "checkpoint", "the settings of a checkpoint")
            settings, self._token = stored["settings"], stored["token"]
            self._first_t, first_n_runs = settings["t"], settings["n_runs"]
            entropy = [count("entropy", each, 0, 2**63) for each in stored["entropy"]]
            # Once it has a number, the later cases of a sweep must share this seed.
            stored_seed = RootSeed(stored["seed"], entropy, stored["seed"] is not None)
        settings = complete_checkpoint_settings(settings, lambda: self._read(0).measured)
        with archive.blaming(path):
            changed = (
                first_difference(settings, fingerprint)
                or _shortfall(plan, self._first_t, first_n_runs)
                or _other_seed(seed, stored_seed)
            )
        if changed:
            raise self._refusal(changed)
        seed = stored_seed._replace(is_required=seed.is_required or stored_seed.is_required)
        self.plan = dataclasses.replace(plan, seed=seed, is_checkpointed=True)

    def finished(self, index: int) -> RunState | None:
        """A run's stored state, if it has all that the plan asks of the run."""
        state, times = self._usable(index), self.plan.rising_t.tolist()
        is_finished = not self.plan.keeps_models and state.measured.keys() >= set(times)
        return state if is_finished else None

    def resumable(self, index: int) -> RunState:
        """The state that a run goes on from. One that is past the plan's end must start again."""
        state = self._usable(index)
        if state.n_seen <= self.plan.n_steps:
            return state
        self._longer_runs.add(index)
        return NOT_STARTED

    def save(self, index: int, state: RunState) -> None:
        if index not in self._longer_runs:
            mark = {"token": self._token, "run": index}
            archive.write(self._path(index), "run", mark | state.record())

    def compare_samples(self) -> Iterator[int]:
        """Draw the stored runs' samples again, and refuse a change. Yields each block's length."""
        for index in range(self.plan.n_runs):
            if checksums := self._read(index).checksums:
                yield from self._compare_run(index, checksums)

    def _compare_run(self, index: int, checksums: dict[int, Floats]) -> Iterator[int]:
        resolved, last = self.plan.resolved, max(checksums)
        samples = SampleStream(resolved, self.plan.seed, [index], last + int(checksums[last][1]))
        start = stop = 0
        while (position := samples.position) < samples.n_samples:
            x, y = samples.next_samples()
            if position in checksums:
                then, now = checksums[position][2:], np.zeros(4)
                start, stop = position, position + int(checksums[position][1])
            if position < stop:
                now += sums_by_run(x[: stop - position], y[: stop - position])[0]
            # Another processor may round differently.
            if position < stop <= samples.position and any(
                differs := np.abs(now - then) > 1e-10 * np.tile(then[2:], 2)
            ):
                cause = "inputs" if differs[::2].any() else "values of the target or the noise"
                steps = f"{start + 1:,} to {stop:,}"
                raise self._refusal(f"run {index} had other {cause} among steps {steps}")
            yield len(y)

    def _usable(self, index: int) -> RunState:
        """A run's stored state. It is refused if it has passed one of the plan's t unmeasured."""
        state, times = self._read(index), self.plan.rising_t
        for t in times[times <= state.n_seen].tolist():
            if t not in state.measured:
                raise self._refusal(
                    f"t has other values, and run {index} went past t = {t:,} without measuring "
                    f"it; a new t must be over {state.n_seen:,}, so give t as a list"
                )
        return state

    def _read(self, index: int) -> RunState:
        if not (path := self._path(index)).exists():
            return NOT_STARTED
        with open(path, "rb") as file, blaming_run_file(path):
            stored = archive.document_in(file, path)
            mark = stored["kind"], stored["token"], stored["run"]
            require(mark == ("run", self._token, index), "this run of this checkpoint")
            return RunState.from_record(complete_run(stored, self._first_t), path, self._n_points)

    def _path(self, index: int) -> Path:
        return self._folder / f"run-{index:06}.npz"

    def _refusal(self, changed: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self._folder} is from different settings: {changed}. Repeat those, "
            "or use another folder"
        )


def _shortfall(plan: SimulationPlan, first_t: NDArray[np.int64], first_n_runs: int) -> str:
    """How the plan fails to repeat or extend the first call's times and runs, or else ""."""
    t = plan.rising_t
    if t[-1] < first_t[-1]:
        return f"the last t was {first_t[-1]}, and is now {t[-1]}"
    if plan.n_runs < first_n_runs:
        return f"n_runs was {first_n_runs}, and is now {plan.n_runs}"
    return "t has other values" if t[-1] == first_t[-1] and not np.array_equal(t, first_t) else ""


def _other_seed(seed: RootSeed, stored: RootSeed) -> str:
    """How a required seed differs from the stored one, or else ""."""
    if not seed.is_required or seed.entropy == stored.entropy:
        return ""
    if None in (seed.number, stored.number):
        return "the seed differs"
    return f"the seed was {stored.number}, and is now {seed.number}"
