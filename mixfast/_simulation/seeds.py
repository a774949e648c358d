"""The seeds of a simulation, and of each generator in each of its runs.

A user's `rng` gives four words of entropy. Generator k of run r is then seeded by
``SeedSequence(entropy, spawn_key=(r, k))``, so a run's draws depend on nothing but its number.

NumPy takes longer to make those sequences than a learner takes for a thousand steps. So for a batch
of short runs, `_states_in_bulk` computes the same hash on arrays. The tests compare it with NumPy.
"""

import functools
import numbers
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

from mixfast._problems.resolved import ResolvedProblem

# A seed sequence for the noise, and then one for each source of inputs.
RunSeeds: TypeAlias = Sequence[Any]

# With fewer runs than this, NumPy's own seed sequences are faster.
FEWEST_IN_BULK = 8
# The constants of NumPy's SeedSequence: the start and the multiplier of each of its two hashes, and
# the factors that mix two words.
_MIXING, _OUTPUT = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED)
_LEFT, _RIGHT = np.uint32(0xCA01F9DD), np.uint32(0x4973F715)


class RootSeed(NamedTuple):
    """What the draws of all runs derive from."""

    # An `rng` that repeats the runs, if there is such a number.
    number: int | None
    entropy: list[int]
    # Whether it must be used. Otherwise the seed of a checkpoint takes its place.
    is_required: bool

    @classmethod
    def of(cls, rng: Any) -> "RootSeed":
        # Any JSON reader can hold 53 bits.
        source = secrets.randbits(53) if rng is None else rng
        entropy = np.random.default_rng(source).integers(2**63, size=4).tolist()
        number = int(source) if isinstance(source, numbers.Integral) else None
        return cls(number, entropy, rng is not None)

    def for_runs(self, runs: Sequence[int], resolved: ResolvedProblem) -> list[RunSeeds]:
        """The seeds of each of these runs. Only NumPy's own can be stored in a checkpoint."""
        entropy, streams = self.entropy, range(1 + len(resolved.sources))
        if len(runs) < FEWEST_IN_BULK:
            return [
                [np.random.SeedSequence(entropy, spawn_key=(run, k)) for k in streams]
                for run in runs
            ]
        states = _states_in_bulk(entropy, runs, streams)
        return [
            [_HashedSeed(states[row, k], entropy, (run, k)) for k in streams]
            for row, run in enumerate(runs)
        ]


class _HashedSeed(ISpawnableSeedSequence):
    """A seed sequence whose state for a PCG64 is known. NumPy's own is made for any other use."""

    def __init__(self, state: NDArray[np.uint64], entropy: list[int], key: tuple[int, int]) -> None:
        self._state, self._entropy, self._key = state, entropy, key

    @functools.cached_property
    def _sequence(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._entropy, spawn_key=self._key)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray[Any]:
        is_known = n_words == 4 and dtype is np.uint64
        return self._state if is_known else self._sequence.generate_state(n_words, dtype)

    @property
    def n_children_spawned(self) -> int:
        return self._sequence.n_children_spawned

    def spawn(self, n_children: int) -> Sequence[Any]:  # type: ignore[override]
        return self._sequence.spawn(n_children)


def _states_in_bulk(
    entropy: list[int], runs: Sequence[int], streams: Sequence[int]
) -> NDArray[np.uint64]:
    """The four words that seed a PCG64, in the shape (runs, streams, 4)."""
    # The entropy's own words are mixed in first, so all runs share the pool that they leave.
    pool = np.asarray(np.random.SeedSequence(entropy).pool)
    n_words = sum(1 + (each >= 2**32) for each in entropy)
    keys = np.array(runs, np.uint32)[:, None, None], np.array(streams, np.uint32)[:, None]
    for word, key in enumerate(keys, n_words):
        pool = _xorshift(_LEFT * pool - _RIGHT * _hashed(key, _MIXING, 4 * word, 4))
    words = _hashed(np.tile(pool, 2), _OUTPUT, 0, 8).astype(np.uint64)
    return words[..., ::2] | words[..., 1::2] << np.uint64(32)


def _hashed(words: NDArray[Any], constants: tuple[int, int], first: int, n: int) -> NDArray[Any]:
    """The words hashed n times along the last axis, after `first` earlier uses of the hash."""
    start, factor = constants
    powers = [start * pow(factor, first + use, 2**32) % 2**32 for use in range(n + 1)]
    keys = np.array(powers, np.uint32)
    return _xorshift((words ^ keys[:-1]) * keys[1:])


def _xorshift(words: NDArray[Any]) -> NDArray[Any]:
    return words ^ words >> np.uint32(16)
