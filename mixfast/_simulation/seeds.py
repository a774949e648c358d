"""The seeds of a simulation, and of each generator in each of its runs.

A user's `rng` gives four words of entropy. Generator k of run r is then seeded by
``SeedSequence(entropy, spawn_key=(r, k))``, so a run's draws depend on nothing but its number.
"""

import numbers
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfast._core.sampling.generators import seeded
from mixfast._dependence.chains.generators import Generators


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

    def generators(self, runs: Sequence[int], k: int, n_children: Sequence[int] = ()) -> Generators:
        """Generator k of each of these runs, after it has spawned `n_children` others."""
        # NumPy splits the entropy into these words, but slowly.
        words = [word for n in self.entropy for word in (n % 2**32, n >> 32)[: 1 + (n >= 2**32)]]

        def seeds() -> list[np.random.SeedSequence]:
            entropy = np.array(words, np.uint32)
            return [
                np.random.SeedSequence(entropy, spawn_key=(run, k), n_children_spawned=n)
                for run, n in zip(runs, n_children or [0] * len(runs), strict=True)
            ]

        return Generators(seeded(words, runs, k), seeds)
