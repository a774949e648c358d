"""Cutting the sampling of many chains into tasks whose draws do not depend on the threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixfast._lib.checks import count
from mixfast._lib.limits import require_memory
from mixfast._lib.threads import Pool, check_threads

# Draws between two chances to see Ctrl-C. Short chains share a generator in groups of this many
# draws, since making one takes as long as a thousand.
SLICE = 2**17


def checked_shape(n: int, n_chains: int | None) -> tuple[int, int]:
    n, rows = count("n", n), 1 if n_chains is None else count("n_chains", n_chains)
    request = f"Sampling {rows * n:,} states"
    require_memory(8 * rows * (n + 2), request, "Sample in parts, with start=")
    return rows, n


def in_slices(
    fill: Callable[[slice, slice, np.random.Generator], None],
    shape: tuple[int, int],
    rng: Any,
    n_threads: int | None,
    draws_per_state: int = 1,
) -> None:
    """Call fill(chains, times, generator) on parts that tile `shape`, each chain's in order."""
    rows, n = shape
    generator = np.random.default_rng(rng)
    length = max(1, SLICE // draws_per_state)
    group = max(1, length // max(n, 1))
    entropy = generator.integers(2**63, size=4).tolist() if rows > group else None

    def fill_group(first: int) -> None:
        source = generator
        if entropy is not None:
            source = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(first,)))
        for done in range(0, n, length):
            pool.check_running()
            fill(slice(first, first + group), slice(done, done + length), source)

    with Pool(check_threads(n_threads)) as pool:
        pool.each(fill_group, range(0, rows, group))


def own_generator(rng: Any) -> np.random.Generator:
    """A generator that nobody else draws from, so that it needs no lock."""
    generator = np.random.default_rng(rng)
    shared = isinstance(rng, np.random.Generator | np.random.BitGenerator | np.random.RandomState)
    return np.random.default_rng(generator.integers(2**63, size=4)) if shared else generator
