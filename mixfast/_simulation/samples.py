"""The samples of one run, drawn in blocks.

A `SampleStream` draws the inputs, evaluates the target, and adds the noise. It knows nothing of the
learner. For a checkpoint, each block also has an origin, from which it can be drawn again, and a
checksum. `replayed` reorders the samples for reverse experience replay.

References
----------
S. Kowshik, D. Nagaraj, P. Jain and P. Netrapalli (2021). Streaming linear system identification
with reverse experience replay. Advances in Neural Information Processing Systems 34.
"""

import contextlib
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mixfast._dependence.chains.base import NOT_STORED, StateStream, drawn, first_column
from mixfast._dependence.processes.process import ProcessSource
from mixfast._lib.checks import Floats, count
from mixfast._lib.threads import Pool, Stopped
from mixfast._problems.resolved import ResolvedProblem
from mixfast._simulation.seeds import RootSeed, RunSeeds
from mixfast._storage import NOT_RECORDED

# Blocks double from the first size to the last. They end at fixed steps, so a run's data do not
# depend on the times t, or on any interruption.
FIRST_BLOCK, LAST_BLOCK = 2**10, 2**16
# Later samples get no checksum, since no resumed call would have the time to compare them.
LAST_CHECKED = 2**26


class SampleBlock(NamedTuple):
    """Consecutive samples of a group of runs."""

    # In the shapes (n, runs, dim) and (n, runs).
    x: Floats
    y: Floats
    # The number of samples before them.
    position: int
    # For a checkpoint, JSON values from which they can be drawn again: a position, and the state of
    # each generator and stream there.
    origins: list[dict[str, Any]] | None

    @property
    def end(self) -> int:
        return self.position + len(self.y)


SampleBlocks: TypeAlias = Generator[SampleBlock, None, None]


class SampleStream:
    """The first `n_samples` samples of each of the runs with these numbers.

    If there are `checksums`, each run's dict gets the checksum of each block by position, and
    blocks have origins.
    """

    def __init__(
        self,
        resolved: ResolvedProblem,
        seed: RootSeed,
        runs: Sequence[int],
        n_samples: int,
        checksums: list[dict[int, Floats]] | None = None,
    ) -> None:
        self.position, self.n_samples, self._checksums = 0, n_samples, checksums
        self._arguments = resolved, seed, runs
        self._pool: Pool | None = None
        self._open()

    def _open(self) -> None:
        resolved, seed, runs = self._arguments
        pairs = zip(seed.for_runs(runs, resolved), runs, strict=True)
        self._runs = [_RunSamples(resolved, seeds, run, self.n_samples) for seeds, run in pairs]

    def rewind_to(self, origins: Sequence[dict[str, Any]]) -> None:
        """Go to a block's origins. If one is incomplete, stay at the start, to draw all again."""
        for each, origin in zip(self._runs, origins, strict=True):
            each.rewind_to(origin)
        if len({each.position for each in self._runs}) > 1:
            self._open()
        self.position = self._runs[0].position

    def blocks(self, pool: Pool, *, ahead: bool) -> SampleBlocks:
        """The remaining blocks. With `ahead`, another thread draws one block in advance."""
        n_samples, self._pool = self.n_samples, pool
        # The first blocks are too short to repay a thread.
        while self.position < (min(n_samples, LAST_BLOCK) if ahead else n_samples):
            yield self.next_block()
        if self.position >= n_samples:
            return
        from concurrent.futures import ThreadPoolExecutor

        block, self._pool = self.next_block(), (own := Pool(1))
        with ThreadPoolExecutor(1) as helper:
            try:
                while self.position < n_samples:
                    coming = helper.submit(self.next_block)
                    yield block
                    block = coming.result()
                yield block
            finally:
                own.stop()

    def next_block(self) -> SampleBlock:
        position = self.position
        origins = None if self._checksums is None else [each.origin() for each in self._runs]
        x, y = self.next_samples()
        if position < LAST_CHECKED:
            for row, checksums in enumerate(self._checksums or ()):
                checksums[position] = checksum(x[:, row], y[:, row], position)
        return SampleBlock(x, y, position, origins)

    def next_samples(self) -> tuple[Floats, Floats]:
        for each in self._runs:
            each._pool = self._pool
        x, y = zip(*(each.next_samples() for each in self._runs), strict=True)
        self.position = self._runs[0].position
        return np.stack(x, axis=1), np.stack(y, axis=1)


class _RunSamples:
    def __init__(
        self, resolved: ResolvedProblem, seeds: RunSeeds, run: int, n_samples: int
    ) -> None:
        self._resolved, self._run, self.position, self.n_samples = resolved, run, 0, n_samples
        # Drawing is given up once this pool is stopped.
        self._pool: Pool | None = None
        self._open(seeds)

    def _open(self, seeds: RunSeeds) -> None:
        resolved, self._seeds = self._resolved, seeds
        self._generators = [np.random.Generator(np.random.PCG64(seed)) for seed in seeds]
        sources = zip(resolved.sources, self._generators[1:], resolved.starts, strict=True)
        self._streams = [source.stream(rng, start) for source, rng, start in sources]
        self._noise = resolved.noise.stream(self._generators[0])

    def rewind_to(self, origin: dict[str, Any]) -> None:
        """Go to a block's origin. If that is incomplete, stay at the start, to draw all again."""
        snapshots = [*origin["chains"], origin["noise"]]
        # A user's process may spawn generators, whose seeds depend on how many came before.
        may_spawn = self._resolved.process or isinstance(self._resolved.noise.source, ProcessSource)
        if NOT_STORED in snapshots or (may_spawn and origin["children"] == NOT_RECORDED):
            return
        if may_spawn:
            pairs = zip(self._seeds, origin["children"], strict=True)
            self._open([_after_spawning(seed, count("children", n)) for seed, n in pairs])
        self.position = count("position", origin["position"])
        for generator, state in zip(self._generators, origin["generators"], strict=True):
            generator.bit_generator.state = state
        for stream, state in zip([*self._streams, self._noise], snapshots, strict=True):
            stream.restore(state)

    def origin(self) -> dict[str, Any]:
        return {
            "position": self.position,
            "generators": [each.bit_generator.state for each in self._generators],
            "children": [each.n_children_spawned for each in self._seeds],
            "chains": [each.snapshot() for each in self._streams],
            "noise": self._noise.snapshot(),
        }

    def next_samples(self) -> tuple[Floats, Floats]:
        resolved, size = self._resolved, min(self.position + FIRST_BLOCK, LAST_BLOCK)
        columns = [self._draw(stream, size) for stream in self._streams]
        table = np.column_stack(columns) if len(columns) > 1 else columns[0]
        x = np.ascontiguousarray(table[:, None] if table.ndim == 1 else table[:, : resolved.dim])
        if resolved.autoregressive:
            y = np.ascontiguousarray(table[:, -1])
            self._check_extremes(x, y)
        else:
            y = self._values(resolved.target_at, x)
            if not (noise := resolved.noise).is_zero:
                draws = first_column(self._draw(self._noise, size))
                factor = self._values(noise.scale, x) if noise.scale else noise.constant
                y = y + (draws if noise.noise.scale is None else factor * draws)
        self.position += size
        return x, y

    def _draw(self, stream: StateStream, size: int) -> Floats:
        """A block of a stream, cut off after the last sample of the run."""
        try:
            return drawn(stream, size, self.n_samples - self.position, self._pool)
        except (MemoryError, Stopped, Warning):
            raise
        except Exception as error:
            steps = f"steps {self.position + 1:,} to {self.position + size:,}"
            raise ValueError(f"in run {self._run}, among {steps}: {_cause(error)}") from error

    def _check_extremes(self, x: Floats, y: Floats) -> None:
        """Have an autoregression's target check its values where y is least and greatest."""
        try:
            self._resolved.target_at(x[[y.argmin(), y.argmax()]])
        except ValueError:
            self._values(self._resolved.target_at, x)  # This fails too, and names the step.

    def _values(self, function: Any, x: Floats) -> Floats:
        """A user's function at x. A failure is reported with its run and step."""
        try:
            return function(x)
        except MemoryError:
            raise
        except Exception as error:
            where = f"in run {self._run} at {self._failing_step(function, x)}"
            raise ValueError(f"the {function.name} failed {where}: {_cause(error)}") from error

    def _failing_step(self, function: Any, x: Floats) -> str:
        """Words for the step at which the function fails, found by bisection."""

        def fails(rows: Floats) -> bool:
            with contextlib.suppress(Exception):
                function(rows)
                return False
            return True

        first, stop = 0, len(x)
        while stop - first > 1:
            middle = (first + stop) // 2
            first, stop = (first, middle) if fails(x[first:middle]) else (middle, stop)
        if fails(x[first:stop]):
            return f"step {self.position + stop:,}"
        return f"a step from {self.position + 1:,} to {self.position + len(x):,}"


def checksum(x: Floats, y: Floats, position: int) -> Floats:
    """A block's position and length, and the sums of x, y, abs(x) and abs(y)."""
    return np.array([position, len(y), x.sum(), y.sum(), np.abs(x).sum(), np.abs(y).sum()])


def _after_spawning(seed: np.random.SeedSequence, n: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed.entropy, spawn_key=seed.spawn_key, n_children_spawned=n)


def _cause(error: Exception) -> str:
    return str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"


def keep_blocks_mapped() -> None:
    """Spare each block its page faults, by allocating and freeing a larger array once.

    Until it has freed a larger allocation, glibc gives a freed block back to the system.
    """
    np.empty(16 * LAST_BLOCK)


def replayed(in_order: SampleBlocks, size: int) -> SampleBlocks:
    """The same samples in buffers of `size`, each of them newest first."""
    waiting: list[SampleBlock] = []
    with contextlib.closing(in_order):
        for block in in_order:
            waiting.append(block)
            first = waiting[0]
            start = first.position + -first.position % size
            stop = block.end // size * size
            if stop <= start:
                continue
            order = np.arange(start, stop).reshape(-1, size)[:, ::-1].ravel() - first.position
            x, y = (np.concatenate(parts) for parts in zip(*(b[:2] for b in waiting), strict=True))
            yield SampleBlock(x[order], y[order], start, first.origins)
            rest = slice(stop - block.position, None)
            waiting = [SampleBlock(block.x[rest], block.y[rest], stop, block.origins)]
