"""The samples of a group of runs, drawn side by side.

A `SampleStream` draws the inputs, and makes their y as the problem says. It knows nothing of the
learner. It asks its sources for a block of steps at a time. For a checkpoint, each block has an
origin, from which it can be drawn again, and a checksum. The samples come in pieces of a block that
fit in the processor's cache. `replayed` reorders them for reverse experience replay.

References
----------
S. Kowshik, D. Nagaraj, P. Jain and P. Netrapalli (2021). Streaming linear system identification
with reverse experience replay. Advances in Neural Information Processing Systems 34.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mixfast._core.arrays import all_within, column_sums, joined_columns
from mixfast._dependence.chains.base import NOT_STORED, StateStream, TransitionStream, piece_length
from mixfast._dependence.processes.functions import InputFunction
from mixfast._dependence.processes.process import ProcessSource
from mixfast._dependence.processes.response import STEPS_PER_CALL, Response
from mixfast._lib.arrays import regrouped
from mixfast._lib.checks import LARGEST, Floats, count
from mixfast._lib.threads import Pool, Stopped
from mixfast._problems.resolved import ResolvedProblem
from mixfast._simulation.seeds import RootSeed
from mixfast._storage import NOT_RECORDED

# Blocks double from the first size to the last. They end at fixed steps, so a run's data do not
# depend on the times t, or on any interruption.
FIRST_BLOCK, LAST_BLOCK = 2**10, 2**16
# Later samples get no checksum, since no resumed call would have the time to compare them.
LAST_CHECKED = 2**26

# JSON values from which a run's block can be drawn again: its position, and the state of each
# generator and stream there.
Origin: TypeAlias = dict[str, Any]


class SampleBlock(NamedTuple):
    """Consecutive samples of a group of runs: a block, or a piece of one."""

    # In the shapes (n, runs, dim) and (n, runs, *y_shape).
    x: Floats
    y: Floats
    # The number of samples before them.
    position: int
    # For a checkpoint, each run's origin of the block in which they start.
    origins: list[Origin] | None

    @property
    def end(self) -> int:
        return self.position + len(self.y)


SampleBlocks: TypeAlias = Generator[SampleBlock, None, None]


class SampleStream:
    """The first `n_samples` samples of each of the runs with these numbers.

    If there are `checksums`, each run's dict gets the checksum of each block by position, and the
    samples have origins.
    """

    def __init__(
        self,
        resolved: ResolvedProblem,
        seed: RootSeed,
        runs: Sequence[int],
        n_samples: int,
        checksums: list[dict[int, Floats]] | None = None,
    ) -> None:
        self._resolved, self._seed, self._runs = resolved, seed, runs
        self.position, self.n_samples, self._checksums = 0, n_samples, checksums
        # The steps of the current block, the pieces of it that each stream has yet to draw, and the
        # latest origins that have been taken.
        self._block = range(0)
        self._pieces: list[Iterator[Floats]] = []
        self._origins: list[Origin] | None = None
        # Drawing is given up once this pool is stopped.
        self._pool: Pool | None = None
        # Whether each stream's draws are the same however many it is asked for.
        self._stop_anywhere = [bool(resolved.noise.chain or resolved.noise.bulk_draws)]
        self._stop_anywhere += [not (resolved.process or resolved.response)] * len(resolved.sources)
        # Pieces are drawn up to a multiple of this within their block.
        self._multiple = STEPS_PER_CALL if resolved.response else 1
        self._open([()] * (1 + len(resolved.sources)))

    def _open(self, n_children: Sequence[Sequence[int]]) -> None:
        """Make the generators and the streams. The noise's come first."""
        resolved, seed = self._resolved, self._seed
        self._generators = [seed.generators(self._runs, k, n) for k, n in enumerate(n_children)]
        sources = zip(resolved.sources, self._generators[1:], resolved.starts, strict=True)
        self._streams = [resolved.noise.stream(self._generators[0])]
        for source, generators, start in sources:
            stream = source.stream(generators, start)
            if resolved.reward:
                stream = TransitionStream(stream, len(generators), source.dim)
            self._streams.append(stream)
        # A response draws from the generators that the noise would have.
        self._rngs = self._generators[0].as_numpy() if resolved.response else []

    def rewind_to(self, origins: Sequence[Origin]) -> None:
        """Go to a block's origins. If one is incomplete, stay at the start, to draw all again."""
        snapshots = [[each["noise"], *each["chains"]] for each in origins]
        if any(NOT_STORED in each for each in snapshots):
            return
        # A user's function may spawn generators, whose seeds depend on how many came before.
        resolved = self._resolved
        if (
            resolved.process
            or resolved.response
            or isinstance(resolved.noise.source, ProcessSource)
        ):
            if NOT_RECORDED in (children := [each["children"] for each in origins]):
                return
            self._open([[count("children", n) for n in each] for each in _transposed(children)])
        self.position, self._origins = count("position", origins[0]["position"]), list(origins)
        states = _transposed([each["generators"] for each in origins])
        for generators, each in zip(self._generators, states, strict=True):
            generators.restore(each)
        for stream, each in zip(self._streams, _transposed(snapshots), strict=True):
            stream.restore(each)

    def _current_origins(self) -> list[Origin]:
        states = _transposed([each.snapshot() for each in self._generators])
        children = _transposed([each.n_children() for each in self._generators])
        snapshots = _transposed([each.snapshot() for each in self._streams])
        return [
            {
                "position": self.position,
                "generators": own_states,
                "children": n_children,
                "chains": chains,
                "noise": noise,
            }
            for own_states, n_children, (noise, *chains) in zip(
                states, children, snapshots, strict=True
            )
        ]

    def blocks(self, pool: Pool, *, ahead: bool) -> SampleBlocks:
        """The remaining samples, in pieces. With `ahead`, another thread draws one in advance."""
        self._pool, pieces = pool, self._remaining_pieces()
        for piece in pieces:
            # The first pieces are too short to repay a thread.
            if ahead and piece.end * len(self._runs) > LAST_BLOCK and piece.end < self.n_samples:
                break
            yield piece
        else:
            return
        from concurrent.futures import ThreadPoolExecutor

        self._pool = own = Pool(1)
        with ThreadPoolExecutor(1) as helper:
            try:
                while piece.end < self.n_samples:
                    coming = helper.submit(pieces.__next__)
                    yield piece
                    piece = coming.result()
                yield piece
            finally:
                own.stop()

    def _remaining_pieces(self) -> Iterator[SampleBlock]:
        while self.position < self.n_samples:
            yield from self.next_block()

    def next_block(self) -> Iterator[SampleBlock]:
        """The pieces of the next block."""
        start, checksums, totals = self.position, self._checksums, np.zeros((len(self._runs), 4))
        # Without a checkpoint, origins only shorten the search for the run in which a draw failed.
        if checksums is not None or (len(self._runs) > 1 and start > LAST_BLOCK):
            self._origins = self._current_origins()
        origins = None if checksums is None else self._origins
        while (position := self.position) < min(start + _block_length(start), self.n_samples):
            x, y = self.next_samples()
            if checksums and start < LAST_CHECKED:
                totals += sums_by_run(x, y)
                n = position + len(y) - start
                for own, sums in zip(checksums, totals.tolist(), strict=True):
                    if start not in own or own[start][1] <= n:
                        own[start] = np.array([start, n, *sums])
            yield SampleBlock(x, y, position, origins)

    def next_samples(self) -> tuple[Floats, Floats]:
        """The x and y of the next piece."""
        resolved, n_runs = self._resolved, len(self._runs)
        if self.position not in self._block:
            self._block = range(self.position, self.position + _block_length(self.position))
            self._pieces = list(map(self._pieces_of, self._streams, self._stop_anywhere))
        # A source's rows may go on after its inputs: with y, or with its next state.
        tables = [self._next_of(each) for each in self._pieces[1:]]
        flat = [each.reshape(-1, each.shape[2]) for each in tables]
        pairs = list(zip(flat, (source.dim for source in resolved.sources), strict=True))
        rows, after = _joined([t[:, :d] for t, d in pairs]), [t[:, d:] for t, d in pairs]
        if resolved.autoregressive or resolved.paired:
            self._check_extremes(rows, y := _joined(after))
        elif resolved.response:
            y = self._responses(resolved.response, self._values(resolved.target_at, rows))
        elif resolved.reward:
            y = _joined([self._with_noise(resolved.reward, rows).reshape(-1, 1), *after])
        else:
            y = self._with_noise(resolved.target_at, rows)
        n = min(len(tables[0]), self.n_samples - self.position)
        self.position += n
        return rows.reshape(-1, n_runs, resolved.dim)[:n], y.reshape(-1, n_runs, *resolved.y_shape)[
            :n
        ]

    def _with_noise(self, function: InputFunction, x: Floats) -> Floats:
        noise = self._resolved.noise
        if noise.is_zero:
            # The function may use its array again.
            return self._values(function, x).copy()
        y = self._next_of(self._pieces[0])[:, :, : noise.n_outputs].ravel().reshape(len(x), -1)
        if noise.noise.scale is not None:
            y *= self._values(noise.scale, x)[:, None] if noise.scale else noise.constant
        y += self._values(function, x).reshape(y.shape)
        return y

    def _responses(self, response: Response, values: Floats) -> Floats:
        """The response's draws for the target's values at the rows of a piece."""
        by_run = values.reshape(-1, len(self._runs), *values.shape[1:])
        y = np.empty(by_run.shape)
        for start in range(0, len(y), STEPS_PER_CALL):
            part = slice(start, min(start + STEPS_PER_CALL, len(y)))
            for column, (run, rng) in enumerate(zip(self._runs, self._rngs, strict=True)):
                if self._pool:
                    self._pool.check_running()
                try:
                    y[part, column] = response(by_run[part, column], rng)
                except (MemoryError, Warning):
                    raise
                except Exception as error:
                    steps = f"{self.position + start + 1:,} to {self.position + part.stop:,}"
                    raise ValueError(
                        f"the response failed in run {run}, among steps {steps}: {_cause(error)}"
                    ) from error
        if not all_within(y.ravel(), LARGEST):
            place = tuple(np.argwhere(~(np.abs(y) <= LARGEST))[0])
            raise ValueError(
                f"the response drew {y[place]} from {by_run[place]} in run {self._runs[place[1]]} "
                f"at step {self.position + place[0] + 1:,}, but y must be finite and within 1e100"
            )
        return y

    def _pieces_of(self, stream: StateStream, stops_anywhere: bool) -> Iterator[Floats]:
        block = self._block
        stop = min(block.stop, self.n_samples) if stops_anywhere else block.stop
        pieces = stream.pieces(stop - block.start)
        dim = max(source.dim for source in self._resolved.sources)
        length = self._rounded_up(
            piece_length(len(self._runs), max([dim, *self._resolved.y_shape]))
        )
        yield from regrouped(pieces, length, gives_empty=True)

    def _rounded_up(self, n: int) -> int:
        return n + -n % self._multiple

    def _next_of(self, pieces: Iterator[Floats]) -> Floats:
        """A stream's next piece, cut off after the last sample that the runs need."""
        try:
            while not len(piece := next(pieces)):
                if self._pool:
                    self._pool.check_running()
        except (MemoryError, Stopped, Warning):
            raise
        except Exception as error:
            if len(self._runs) > 1:
                self._draw_each_run_alone()
            steps = f"steps {self._block.start + 1:,} to {self._block.stop:,}"
            raise ValueError(f"in {self._any_run}, among {steps}: {_cause(error)}") from error
        return piece[: self._rounded_up(self.n_samples - self.position)]

    def _draw_each_run_alone(self) -> None:
        """Draw up to the end of this block again, so that the run which fails names itself."""
        n_samples = min(self._block.stop, self.n_samples)
        for row, run in enumerate(self._runs):
            alone = SampleStream(self._resolved, self._seed, [run], n_samples)
            alone._pool = self._pool
            if self._origins:
                alone.rewind_to([self._origins[row]])
            while alone.position < alone.n_samples:
                alone.next_samples()

    @property
    def _any_run(self) -> str:
        first, last = self._runs[0], self._runs[-1]
        return f"run {first}" if first == last else f"one of the runs {first} to {last}"

    def _check_extremes(self, x: Floats, y: Floats) -> None:
        """Have the target check its values where a source's own y is least and greatest."""
        try:
            self._resolved.target_at(x[np.array([y.argmin(), y.argmax()]) // (y.size // len(x))])
        except ValueError:
            self._values(self._resolved.target_at, x)  # This fails too, and names the step.

    def _values(self, function: InputFunction, x: Floats) -> Floats:
        """A user's function at the rows of a piece. A failure is reported with its run and step."""
        try:
            return function(x)
        except MemoryError:
            raise
        except Exception as error:
            where = self._failing_step(function, x)
            raise ValueError(f"the {function.name} failed in {where}: {_cause(error)}") from error

    def _failing_step(self, function: InputFunction, x: Floats) -> str:
        """Words for the run and the step at which the function fails."""
        if (first := failing_row(function, x)) is not None:
            step, column = divmod(first, len(self._runs))
            return f"run {self._runs[column]} at step {self.position + step + 1:,}"
        last = self.position + len(x) // len(self._runs)
        return f"{self._any_run} at a step from {self.position + 1:,} to {last:,}"


def failing_row(check: Callable[[Floats], object], rows: Floats) -> int | None:
    """The first row on which a function raises an error, or None if no one row is to blame."""

    def fails(some: Floats) -> bool:
        with contextlib.suppress(Exception):
            check(some)
            return False
        return True

    first, stop = 0, len(rows)
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (first, middle) if fails(rows[first:middle]) else (middle, stop)
    return first if fails(rows[first:stop]) else None


def _joined(tables: Sequence[Floats]) -> Floats:
    is_whole = len(tables) == 1 and tables[0].flags.c_contiguous
    return tables[0] if is_whole else joined_columns(tables)


def _block_length(position: int) -> int:
    return min(position + FIRST_BLOCK, LAST_BLOCK)


def _transposed(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    return [list(column) for column in zip(*rows, strict=True)]


def sums_by_run(x: Floats, y: Floats) -> Floats:
    """For each run, a row with the sums of x, y, abs(x) and abs(y).

    A block's checksum is its position, its length, and these four.
    """
    sums = [column_sums(each.reshape(len(x), -1)).reshape(2, x.shape[1], -1) for each in (x, y)]
    return np.stack([each.sum(axis=2) for each in sums], axis=1).reshape(4, -1).T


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
            yield SampleBlock(x.take(order, 0), y.take(order, 0), start, first.origins)
            rest = slice(stop - block.position, None)
            waiting = [SampleBlock(block.x[rest], block.y[rest], stop, block.origins)]
