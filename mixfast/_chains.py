"""Stationary Markov chains whose consecutive states have a given copula."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast._checks import Floats, count, floats
from mixfast._limits import require_memory
from mixfast._marginals import Marginal, marginal_of
from mixfast._threads import Pool, check_threads
from mixfast.copulas import Copula

# Draws between two chances to see Ctrl-C. Short chains share a generator in groups of this many
# draws, since making one takes as long as a thousand.
SLICE = 2**17


@dataclasses.dataclass(frozen=True)
class CopulaChain:
    """X_t = F^-1(U_t), where (U_t, U_t+1) has the copula and F is the marginal's cdf.

    Attributes:
        copula: From `mixfast.copulas`.
        marginal: A continuous `scipy.stats` law, or None for uniform on (0, 1).
    """

    copula: Copula
    marginal: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.copula, Copula):
            raise TypeError(f"copula must be a copula such as Frank(5), not {self.copula!r}")
        self._support()  # A bad marginal should fail here.

    def sample(
        self,
        n: int,
        *,
        n_chains: int | None = None,
        start: ArrayLike | None = None,
        rng: Any = None,
        n_threads: int | None = None,
    ) -> Floats:
        """n states, as (n,), or as (n_chains, n) for independent chains.

        Args:
            n: The length of each chain.
            n_chains: The number of chains.
            start: The state before the first, or one for each chain. Else it is stationary.
            rng: Whatever `numpy.random.default_rng` takes.
            n_threads: Threads to share the chains; None is one for each core. It changes no bit.
        """
        n = count("n", n)
        rows = 1 if n_chains is None else count("n_chains", n_chains)
        request = f"Sampling {rows * n:,} states"
        require_memory(8 * rows * (n + 2), request, "Sample in parts, with start=")
        states = self._start_states(start, rows)
        out = np.empty((rows, n))
        generator = np.random.default_rng(rng)
        group = max(1, SLICE // max(n, 1))
        entropy = generator.integers(2**63, size=4).tolist() if rows > group else None
        step = self.copula._step

        def fill(first: int) -> None:
            source = generator
            if entropy is not None:
                source = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(first,)))
            for done in range(0, n, SLICE):
                pool.check_running()
                part = out[first : first + group, done : done + SLICE]
                step.fill(states[first : first + group], part, source)
                if self.marginal is not None:
                    part[:] = self._quantile(part)

        with Pool(check_threads(n_threads)) as pool:
            pool.each(fill, range(0, rows, group))
        return out[0] if n_chains is None else out

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.copula, self.marginal)

    @functools.cached_property
    def _law(self) -> Marginal:
        return marginal_of(self.marginal)

    def _start_states(self, start: ArrayLike | None, rows: int) -> Floats:
        states = np.full((rows, 2), np.nan)
        if start is None:
            return states
        x = floats("start", start)
        if x.shape not in ((), (rows,)):
            raise ValueError(f"start must be a number or have shape ({rows},), not {x.shape}")
        low, high = self._support()
        if not (valid := np.isfinite(x) & (x >= low) & (x <= high)).all():
            raise ValueError(
                f"start is {x.flat[np.argmin(valid)]}, but must be finite and in the chain's "
                f"range [{low:g}, {high:g}]"
            )
        states[:, 0], states[:, 1] = self._law.cdf(x), self._law.survival(x)
        return states

    def _quantile(self, u: Floats) -> Floats:
        x = np.asarray(self._law.quantile(u), dtype=np.float64)
        if not (finite := np.isfinite(x)).all():
            at = np.argmin(finite)
            raise ValueError(f"the marginal's quantile at {u.flat[at]} is {x.flat[at]}")
        return x

    def _support(self) -> tuple[float, float]:
        return self._law.support

    def _stream(self, rng: np.random.Generator) -> "CopulaStream":
        return CopulaStream(self, rng, np.full((1, 2), np.nan))


@dataclasses.dataclass
class CopulaStream:
    """One endless chain."""

    chain: CopulaChain
    rng: np.random.Generator
    state: Floats

    def take(self, n: int) -> Floats:
        u = np.empty((1, n))
        self.chain.copula._step.fill(self.state, u, self.rng)
        return u[0] if self.chain.marginal is None else self.chain._quantile(u[0])


CopulaChain.__module__ = "mixfast"
