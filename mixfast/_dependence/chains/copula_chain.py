"""Stationary Markov chains whose consecutive states have a given copula.

The chain runs on the uniform scale, by conditional inversion in the copula's compiled step. The
marginal's quantile function is applied afterwards.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast import embed
from mixfast._core.handles import CopulaHandle
from mixfast._core.sampling.step import MOST_PATHS
from mixfast._core.sampling.step_user import PythonStep
from mixfast._dependence.chains.base import (
    DRAWS_PER_TASK,
    FASTEST_DRAW,
    ChainSource,
    DiscretisedChain,
    MarkovChain,
    checked_shape,
    generator_groups,
    lengths,
    matrix_name,
    own_generator,
    piece_length,
    require_own_draws,
)
from mixfast._dependence.chains.generators import Generators
from mixfast._dependence.chains.marginals import (
    Marginal,
    PicklesDistributions,
    marginal_of,
    moments_of,
)
from mixfast._dependence.copulas.copula import BuiltinCopula, Copula, law_of, parameters_of
from mixfast._dependence.copulas.law import Law
from mixfast._dependence.copulas.mesh import CellMesh, checkerboard_breaks, edges_through
from mixfast._dependence.copulas.prob import Prob
from mixfast._dependence.copulas.user_law import UserLaw
from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats, count, real
from mixfast._lib.text import briefly
from mixfast._lib.threads import Pool, check_threads
from mixfast._numerics.markov import closed_classes

# The nominal time in nanoseconds to draw one piece of some paths, after which Ctrl-C is seen.
PIECE_COST = 1e7
# The paths that a thread draws together with a compiled step, unless more share one generator.
PATHS_PER_TASK = 64
# For a step in Python, so many paths count as one, since they share the call.
PATHS_PER_CALL = 8
# If cells that follow a checkerboard's edges would be more than this, they ignore the edges.
MAX_CELLS = 1300
# The state that tells a step to draw its start from the stationary law.
_STATIONARY = np.full((1, 2), np.nan)


@dataclasses.dataclass(frozen=True)
class CopulaChain(PicklesDistributions, MarkovChain):
    """A stationary Markov chain with a given copula of consecutive states and a given marginal.

    The states are ``X[t] = F^-1(U[t])``, where F is the marginal's cdf, and each pair
    ``(U[t], U[t + 1])`` has the copula.

    Parameters
    ----------
    copula : Copula
        From `mixfast.copulas`.
    marginal : continuous scipy.stats distribution, optional
        The stationary law. By default it is uniform on (0, 1). A discrete law is refused, since
        merging states breaks the Markov property.

    References
    ----------
    Darsow, Nguyen and Olsen (1992). Copulas and Markov processes. Illinois Journal of Mathematics
    36(4), 600-642.

    Examples
    --------
    >>> import numpy as np
    >>> import scipy.stats
    >>> import mixfast as mf
    >>> chain = mf.CopulaChain(mf.copulas.Gaussian(0.8), scipy.stats.norm())
    >>> x = chain.sample(100_000, rng=0)
    >>> print(np.corrcoef(x[:-1], x[1:])[0, 1].round(1))
    0.8
    """

    copula: Copula
    marginal: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.copula, Copula):
            raise TypeError(f"copula must be a copula such as Frank(5), not {briefly(self.copula)}")
        _ = self._marginal_law  # A bad marginal should fail here.

    def sample(
        self,
        n: int,
        *,
        n_chains: int | None = None,
        start: ArrayLike | None = None,
        rng: Any = None,
        n_threads: int | None = None,
    ) -> Floats:
        """Draw consecutive states.

        Parameters
        ----------
        n : int
            The length of each path.
        n_chains : int, optional
            The number of independent paths.
        start : float or array_like of shape (n_chains,), optional
            The state just before the first. By default it is drawn from the marginal.
        rng : optional
            A seed, or whatever else `numpy.random.default_rng` takes.
        n_threads : int, optional
            Threads to share the paths; by default one for each core. Draws do not depend on it.

        Returns
        -------
        ndarray of shape (n,), or (n_chains, n) if `n_chains` is given
        """
        rows, n = shape = checked_shape(n, n_chains)
        states, out = self._start_states(start, rows), np.empty(shape)
        law = law_of(self.copula)
        step = law.step
        group, generator_of = generator_groups(shape, rng, law.n_steps)

        def fill_groups(first: int) -> None:
            own, paths = states[first : first + width], out[first : first + width]
            generators = {at: generator_of(first + at) for at in range(0, len(own), group)}
            longest, pcgs = _longest_piece(law, len(own), DRAWS_PER_TASK // len(own)), None
            if len(own) > 1 and type(generators[0].bit_generator) is np.random.PCG64:
                pcgs = np.vstack(
                    [step.split(own[at : at + group], n, each) for at, each in generators.items()]
                )
            elif len(own) > 1:
                longest = n
            for done in range(0, n, longest):
                pool.check_running()
                part = paths[:, done : done + longest]
                if pcgs is None:
                    step.fill(own, part, generators[0])
                else:
                    step.fill_paths(own, part.T, pcgs)
                if self.marginal is not None:
                    part[:] = self._quantile(part)

        # In a deep product, one draw of all those paths could keep Ctrl-C waiting.
        width = min(PATHS_PER_TASK, 4 * math.ceil(PIECE_COST / step.cost))
        n_threads = check_threads(n_threads)
        if _calls_python(law):
            n_threads, width = 1, MOST_PATHS
        with Pool(n_threads) as pool:
            if rows > group:
                width = min(width, math.ceil(rows / pool.n_threads))
            width = math.ceil(width / group) * group
            pool.each(fill_groups, range(0, rows if n else 0, width))
        return out[0] if n_chains is None else out

    def thin(self, k: int) -> "CopulaChain":
        """The chain of every k-th state, whose copula is `copula.power(k)`.

        Parameters
        ----------
        k : int
            At least 1.

        Returns
        -------
        CopulaChain
        """
        require_own_draws(self)
        return CopulaChain(self.copula.power(count("k", k, 1)), self.marginal)

    def handle(self, rng: Any = None) -> embed.Chain:
        """One endless stationary path, for Cython code to draw from.

        Parameters
        ----------
        rng : optional
            A seed, or whatever else `numpy.random.default_rng` takes.

        Returns
        -------
        mixfast.embed.Chain
        """
        quantile = None if self.marginal is None else self._quantile
        return CopulaHandle(own_generator(rng), law_of(self.copula).step, quantile)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_marginal_law", None)
        return state

    @functools.cached_property
    def _marginal_law(self) -> Marginal:
        return marginal_of(self.marginal)

    def _start_states(self, start: ArrayLike | None, rows: int) -> Floats:
        """A row (u, 1 - u) for each path, from a user's `start`. NaN stands for no start."""
        states = np.full((rows, 2), np.nan)
        if start is None:
            return states
        x = floats("start", start)
        if x.shape not in ((), (rows,)):
            raise ValueError(f"start must be a number or have shape ({rows},), not {x.shape}")
        low, high = self._marginal_law.support
        if not (valid := np.isfinite(x) & (x >= low) & (x <= high)).all():
            raise ValueError(
                f"start is {x.flat[np.argmin(valid)]}, but must be finite and in the chain's "
                f"range [{low:g}, {high:g}]"
            )
        states[:, 0], states[:, 1] = self._marginal_law.cdf(x), self._marginal_law.survival(x)
        return states

    def _quantile(self, u: Floats) -> Floats:
        x = np.asarray(self._marginal_law.quantile(u), dtype=np.float64)
        if not (finite := np.isfinite(x)).all():
            at = np.argmin(finite)
            raise ValueError(f"the marginal's quantile at {u.flat[at]} is {x.flat[at]}")
        return x

    def _as_source(self) -> ChainSource:
        return CopulaChainSource(self)


@dataclasses.dataclass(frozen=True)
class CopulaChainSource(ChainSource):
    chain: CopulaChain

    @property
    def support(self) -> tuple[float, float]:
        return self.chain._marginal_law.support

    @property
    def is_uniform(self) -> bool:
        return self.chain.marginal is None

    @functools.cached_property
    def draw_cost(self) -> float:
        return max(law_of(self.chain.copula).step.cost, FASTEST_DRAW)

    @functools.cached_property
    def steps_in_python(self) -> bool:
        return _calls_python(law_of(self.chain.copula))

    def quantile(self, u: Floats) -> Floats:
        return self.chain._quantile(u)

    def levels(self, x: Floats) -> Prob:
        """The inverse of `quantile`."""
        return Prob(self.chain._marginal_law.cdf(x), self.chain._marginal_law.survival(x))

    @property
    def moments(self) -> tuple[float, float]:
        return (0.5, 1 / 12) if self.is_uniform else moments_of("marginal", self.chain.marginal)

    def checked_start(self, start: Any) -> Floats | None:
        return None if start is None else self.chain._start_states(start, 1)

    def stream(self, generators: Generators, start: Floats | None = None) -> "CopulaChainStream":
        n_paths = len(generators)
        longest = _longest_piece(law_of(self.chain.copula), n_paths, piece_length(n_paths))
        states = np.repeat(_STATIONARY if start is None else start, n_paths, axis=0)
        return CopulaChainStream(self.chain, generators, states, longest)

    def discretised(self, n_cells: int) -> DiscretisedChain:
        law = law_of(self.chain.copula).simplified
        # A cell across a checkerboard's edge would leak from block to block.
        cells = self._cells(n_cells, law.regularity.checkerboard_sizes)
        if leaks := len(cells.masses) > MAX_CELLS:
            cells = self._cells(n_cells, ())
        with np.errstate(all="ignore"):
            P = cells.matrix(cells.transition(law))
        P[1e-12 * cells.masses > P] = 0
        if len(closed_classes(P)) > 1:
            raise ValueError("the chain is reducible, so runs do not settle on one f_lambda")
        middles = (cells.edges.p[1:] + cells.edges.p[:-1]) / 2
        x = self.quantile(middles)[:, None]
        return DiscretisedChain(x, P / P.sum(axis=1, keepdims=True), cells.masses, True, leaks)

    def _cells(self, n_cells: int, checkerboard_sizes: Iterable[int]) -> CellMesh:
        """About `n_cells` cells, whose edges include those of checkerboards of these sizes.

        Doubling `n_cells` doubles the cells between any two such edges, as extrapolation needs.
        """

        def edges_at(positions: Floats) -> Floats:
            # Errors gather at the ends, so cells there hold less. More cells reach further out.
            outward = 1 - positions
            if self.is_uniform:
                return 0.5 - 0.2 * outward - 0.3 * np.sin(np.pi / 2 * outward)
            scores = (1.2 + 0.55 * math.log2(n_cells)) * (0.6 * outward + 0.4 * outward**3)
            return np.array([math.erfc(score / math.sqrt(2)) / 2 for score in scores])

        breaks, fine = checkerboard_breaks(checkerboard_sizes), np.linspace(0, 1, 2049)
        break_positions = np.append(0, np.interp(breaks, edges_at(fine), fine))
        counts = np.ceil(np.ceil(16 * np.diff(break_positions) - 1e-9) * n_cells / 32)
        return CellMesh(edges_through(breaks, break_positions, counts, edges_at)[1:])

    @property
    def name(self) -> str:
        return _name_of(self.chain.copula)

    def identifying_values(self, levels: Floats) -> Floats:
        """Values of h for each user's copula within this one, whose name is only its class's."""
        leaves = law_of(self.chain.copula).simplified.leaves()
        own = [leaf.user_copula for leaf in leaves if isinstance(leaf, UserLaw)]
        return np.ravel([each.h(levels, levels[::-1]) for each in own]).astype(np.float64)


@dataclasses.dataclass
class CopulaChainStream:
    """Paths of a copula chain. `states` has rows (u, 1 - u), or NaN before the first draw."""

    chain: CopulaChain
    generators: Generators
    states: Floats
    longest_piece: int

    def snapshot(self) -> list[list[float] | None]:
        return [None if math.isnan(state[0]) else state for state in self.states.tolist()]

    def restore(self, snapshots: Sequence[list[float] | None]) -> None:
        for state, each in zip(self.states, snapshots, strict=True):
            state[:] = np.nan if each is None else [real("a state", p, 0, 2) for p in each]

    def pieces(self, n: int) -> Iterator[Floats]:
        step = law_of(self.chain.copula).step
        for length in lengths(n, self.longest_piece):
            u = np.empty((length, len(self.states)))
            self.generators.fill(step, self.states, u)
            x = u if self.chain.marginal is None else self.chain._quantile(u.ravel())
            yield x.reshape(length, -1, 1)


def _calls_python(law: Law) -> bool:
    return any(isinstance(leaf.step, PythonStep) for leaf in law.simplified.leaves())


def _longest_piece(law: Law, n_paths: int, most: int) -> int:
    """The draws of each path in a piece. Cuts at multiples of the step's period change no bit."""
    step, work = law.step, 1 + n_paths // PATHS_PER_CALL if _calls_python(law) else n_paths
    longest = min(most, int(PIECE_COST / step.cost / work))
    return max(1, longest // step.period) * step.period


def _name_of(value: Any) -> str:
    """A copula or one of its parameters as text. Checkpoints store it, so it must not change."""
    match value:
        case BuiltinCopula():
            return f"{type(value).__name__}({', '.join(map(_name_of, parameters_of(value)))})"
        case Copula():
            return type(value).__name__
        case np.ndarray():
            return matrix_name(value)
        case tuple():
            return f"[{', '.join(map(_name_of, value))}]"
    return repr(value)
