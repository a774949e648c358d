"""One run's samples, in blocks. Each can be drawn again from the saved state of its generators."""

import contextlib
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from mixfast._chains.base import Stream
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._problem.regression import Regression

# Blocks double from the first size to the last. They end at fixed steps, so a run's data do not
# depend on t, on the checkpoints or on any interruption.
FIRST_BLOCK, LAST_BLOCK = 2**10, 2**16


class Block(NamedTuple):
    x: Floats
    y: Floats
    # The samples before it, and the state of each generator and chain. These are JSON values.
    origin: dict[str, Any]


class Source:
    def __init__(
        self, regression: Regression, entropy: list[int], run: int, n_samples: int
    ) -> None:
        seeds = np.random.SeedSequence(entropy, spawn_key=(run,)).spawn(1 + regression.dim)
        self._generators = [np.random.Generator(np.random.PCG64(seed)) for seed in seeds]
        sources = zip(regression.coordinates, self._generators[1:], strict=True)
        self._streams = [coordinate.stream(rng) for coordinate, rng in sources]
        self._regression, self._run, self.position, self.n_samples = regression, run, 0, n_samples
        # Drawing is given up once this pool is stopped.
        self.pool = Pool(1)

    def rewind_to(self, origin: dict[str, Any]) -> None:
        self.position = origin["position"]
        for generator, state in zip(self._generators, origin["generators"], strict=True):
            generator.bit_generator.state = state
        for stream, state in zip(self._streams, origin["chains"], strict=True):
            stream.restore(state)

    def next_block(self) -> Block:
        origin = {
            "position": self.position,
            "generators": [each.bit_generator.state for each in self._generators],
            "chains": [each.snapshot() for each in self._streams],
        }
        size, noise = block_size(self.position), self._regression.noise
        columns = [self._states(stream, size) for stream in self._streams]
        x = columns[0][:, None] if len(columns) == 1 else np.column_stack(columns)
        try:
            y = self._regression.target_at(x)
        except MemoryError:
            raise
        except Exception as error:
            cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            where = f"in run {self._run} at {self._failing_step(x)}"
            raise ValueError(f"the target failed {where}: {cause}") from error
        if noise:
            y = y + self._generators[0].uniform(-noise, noise, len(y))
        self.position += size
        return Block(x, y, origin)

    def _states(self, stream: Stream, size: int) -> Floats:
        """A block of a chain, cut off after the last sample of the run."""
        pieces, wanted = [], self.n_samples - self.position
        for piece in stream.pieces(size):
            self.pool.check_running()
            pieces.append(piece[:wanted])
            if (wanted := wanted - len(piece)) <= 0:
                break
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _failing_step(self, x: Floats) -> str:
        def fails(rows: Floats) -> bool:
            with contextlib.suppress(Exception):
                self._regression.target_at(rows)
                return False
            return True

        first, stop = 0, len(x)
        while stop - first > 1:
            middle = (first + stop) // 2
            first, stop = (first, middle) if fails(x[first:middle]) else (middle, stop)
        if fails(x[first:stop]):
            return f"step {self.position + stop:,}"
        return f"a step from {self.position + 1:,} to {self.position + len(x):,}"


def block_size(position: int) -> int:
    return min(position + FIRST_BLOCK, LAST_BLOCK)


def blocks(source: Source, pool: Pool, *, ahead: bool) -> Generator[Block, None, None]:
    """With `ahead`, another thread makes each block while the one before is in use."""
    n_samples, source.pool = source.n_samples, pool
    while source.position < (min(n_samples, LAST_BLOCK) if ahead else n_samples):
        yield source.next_block()
    if source.position >= n_samples:
        return
    from concurrent.futures import ThreadPoolExecutor

    block, source.pool = source.next_block(), Pool(1)
    with ThreadPoolExecutor(1) as helper:
        try:
            while source.position < n_samples:
                coming = helper.submit(source.next_block)
                yield block
                block = coming.result()
            yield block
        finally:
            source.pool.stop()
