"""Stationary Markov chains whose consecutive states have a given copula."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
from mixfast._chains.marginals import Marginal, marginal_of
from mixfast._chains.sampling import checked_shape, in_slices, own_generator
from mixfast._copulas.interface import depth_of, step_of
from mixfast._core.handles import CopulaHandle
from mixfast._lib.checks import Floats, floats, real
from mixfast.copulas import Copula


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
        shape = checked_shape(n, n_chains)
        states, out = self._start_states(start, shape[0]), np.empty(shape)
        step = step_of(self.copula)

        def fill(chains: slice, times: slice, source: np.random.Generator) -> None:
            part = out[chains, times]
            step.fill(states[chains], part, source)
            if self.marginal is not None:
                part[:] = self._quantile(part)

        in_slices(fill, shape, rng, n_threads, depth_of(self.copula))
        return out[0] if n_chains is None else out

    def handle(self, rng: Any = None) -> embed.Chain:
        """One endless stationary chain, for Cython code to draw from. See docs/embedding.md."""
        quantile = None if self.marginal is None else self._quantile
        return CopulaHandle(own_generator(rng), step_of(self.copula), quantile)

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

    def snapshot(self) -> list[float] | None:
        return None if np.isnan(self.state[0, 0]) else self.state[0].tolist()

    def restore(self, snapshot: list[float] | None) -> None:
        self.state[0] = np.nan if snapshot is None else [real("a state", p, 0, 2) for p in snapshot]

    def take(self, n: int) -> Floats:
        u = np.empty((1, n))
        step_of(self.chain.copula).fill(self.state, u, self.rng)
        return u[0] if self.chain.marginal is None else self.chain._quantile(u[0])


CopulaChain.__module__ = "mixfast"
