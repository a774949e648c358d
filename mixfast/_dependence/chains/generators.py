"""The random generators of several sample paths, one for each."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixfast._core.sampling.generators import centred_uniforms
from mixfast._core.sampling.normals import numpys_ziggurat
from mixfast._lib.checks import Floats


class Generators:
    """A generator for each path of a stream.

    They start as `rows`, the PCG64 states that compiled code advances in bulk. A stream that needs
    NumPy's own objects calls `as_numpy`, which makes them from `seeds`. From then on, those hold
    the states.
    """

    def __init__(
        self, rows: NDArray[np.uint64], seeds: Callable[[], Sequence[np.random.SeedSequence]]
    ) -> None:
        self._rows, self._seeds = rows, seeds
        self._numpy: list[np.random.Generator] = []

    @classmethod
    def of(cls, rng: Any) -> Self:
        """For one path, which draws from whatever `numpy.random.default_rng` takes."""
        generators = cls(np.empty((1, 4), np.uint64), list)
        generators._numpy = [np.random.default_rng(rng)]
        return generators

    def __len__(self) -> int:
        return len(self._rows)

    def as_numpy(self) -> list[np.random.Generator]:
        """NumPy's generators. The first call must come before any draw."""
        if not self._numpy:
            self._numpy = [np.random.Generator(np.random.PCG64(seed)) for seed in self._seeds()]
        return self._numpy

    def fill(self, step: Any, states: NDArray[Any], out: NDArray[Any]) -> None:
        """Have a compiled step fill each column of `out` with a path, and update `states`."""
        if self._numpy:
            (generator,) = self._numpy
            step.fill(states, out.T, generator)
        else:
            step.fill_paths(states, out, self._rows)

    def centred_uniform(self, half_width: float, n: int) -> Floats:
        """For each path, a column of n uniform draws from (-half_width, half_width)."""
        if self._numpy:
            (generator,) = self._numpy
            return generator.uniform(-half_width, half_width, (n, 1))
        return centred_uniforms(self._rows, half_width, n)

    def standard_normal(self, n: int) -> Floats:
        """For each path, a column of n standard normal draws."""
        if not self._numpy and (ziggurat := numpys_ziggurat()):
            return ziggurat.normals(self._rows, n)
        return np.column_stack([each.standard_normal(n) for each in self._numpy])

    def snapshot(self) -> list[Any]:
        """Each generator's state, as NumPy gives it."""
        if self._numpy:
            return [each.bit_generator.state for each in self._numpy]
        common = {"bit_generator": "PCG64", "has_uint32": 0, "uinteger": 0}
        return [
            common | {"state": {"state": row[1] << 64 | row[0], "inc": row[3] << 64 | row[2]}}
            for row in self._rows.tolist()
        ]

    def restore(self, snapshots: Sequence[Any]) -> None:
        for path, snapshot in enumerate(snapshots):
            # NumPy checks the state.
            bits = self._numpy[path].bit_generator if self._numpy else np.random.PCG64(0)
            bits.state = snapshot
            state, increment = (bits.state["state"][name] for name in ("state", "inc"))
            self._rows[path] = [*divmod(state, 2**64)[::-1], *divmod(increment, 2**64)[::-1]]

    def n_children(self) -> list[int]:
        """How many generators each has spawned."""
        seeds: list[Any] = [each.bit_generator.seed_seq for each in self._numpy]
        return [seed.n_children_spawned for seed in seeds] or [0] * len(self)
