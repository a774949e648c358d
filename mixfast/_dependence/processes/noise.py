"""The noise of a problem: draws from a law, a chain or a process, times a function of the input.

`Noise` is the public description. `checked_law` refuses noise that is not centred, or not fixed by
its seed. `NoiseModel` gives simulations and the theory one interface to every kind of noise.
"""

import dataclasses
import functools
import math
import numbers
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast._core.arrays import all_within
from mixfast._core.sampling.normals import numpys_ziggurat
from mixfast._dependence.chains.base import (
    ChainSource,
    InputSource,
    MarkovChain,
    StateStream,
    chain_source_of,
    lengths,
    path_by_path,
    piece_length,
    require_own_draws,
)
from mixfast._dependence.chains.generators import Generators
from mixfast._dependence.chains.marginals import (
    PicklesDistributions,
    draws_of,
    moments_of,
    normal_parameters,
)
from mixfast._dependence.processes.functions import InputFunction
from mixfast._dependence.processes.process import Process, ProcessSource, source_of
from mixfast._lib.checks import LARGEST, Floats, real
from mixfast._lib.text import briefly, described
from mixfast._pickle import PickledByPublicName

# SciPy integrates some means numerically. Up to this share of the spread, a mean counts as 0.
NEGLIGIBLE_MEAN = 1e-6
# Draws from a SciPy law between two chances to see Ctrl-C: usually, and if each needs a root.
PIECE_LENGTH, SLOW_PIECE_LENGTH = 2**13, 2**5
# The mean of a process is judged from this many independent paths, so long memory does no harm.
N_PATHS = 16
# The processes whose mean has passed that test, which is costly.
_CENTRED: weakref.WeakSet[Process] = weakref.WeakSet()
# The tail probabilities whose quantiles identify a law in a checkpoint.
_TAIL_LEVELS = 2.0 ** -np.arange(1.5, 40)


@dataclasses.dataclass(frozen=True, repr=False)
class Noise(PicklesDistributions, PickledByPublicName):
    """Noise that depends on the input, or on its own past: scale(x) times a draw from `law`.

    Parameters
    ----------
    law : float, SciPy distribution, chain or Process
        A number a stands for the uniform law on (-a, a). A distribution gives independent draws.
        A chain or a process gives its consecutive states, independently of the inputs. It needs a
        coordinate for each output. The mean must be 0.
    scale : float or callable, optional
        A factor on each draw. A function takes the same arrays as the problem's target.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> import mixfast as mf
    >>> ar = mf.CopulaChain(mf.copulas.Gaussian(0.8), stats.norm())
    >>> mf.Noise(ar, scale=np.abs)
    Noise(CopulaChain(copula=Gaussian(0.8), marginal=norm()), scale=absolute)
    """

    law: Any
    _: dataclasses.KW_ONLY
    scale: float | Callable[[Floats], ArrayLike] | None = None

    def __post_init__(self) -> None:
        vars(self)["law"] = checked_law(self.law)
        if self.scale is not None and not callable(self.scale):
            vars(self)["scale"] = real("scale", self.scale, 0, 1e50)

    def __repr__(self) -> str:
        scale = "" if self.scale is None else f", scale={described(self.scale)}"
        return f"Noise({described(self.law)}{scale})"


def as_noise(noise: Any) -> Noise:
    return noise if isinstance(noise, Noise) else Noise(noise)


def checked_law(law: Any) -> Any:
    """A user's noise law, refused unless its mean is 0 and a seed fixes its draws."""
    if isinstance(law, numbers.Number | np.ndarray | str) or law is None:
        return real("noise", law, 0, LARGEST)
    if isinstance(law, Process):
        if law not in _CENTRED:
            _require_centred(source_of(law))
            _CENTRED.add(law)
        return law
    if not (isinstance(law, MarkovChain) or hasattr(law, "support")) or isinstance(law, type):
        raise TypeError(
            "noise must be a number, a SciPy distribution such as stats.t(3), a chain or a "
            f"mixfast.Noise, not {briefly(law)}. For noise that depends on x, write "
            "Noise(law, scale=...); for correlated outputs, a Process with a coordinate for each"
        )
    mean, variance = _moments(law)
    if not math.isfinite(mean):
        raise ValueError(
            f"noise must have the mean 0, but {described(law)} has no finite mean, or invalid "
            "parameters. For no noise, pass 0"
        )
    if abs(mean) > NEGLIGIBLE_MEAN * (math.sqrt(variance) if math.isfinite(variance) else 1):
        raise ValueError(
            f"noise must have the mean 0, but {described(law)} has the mean {mean!r}; shift it"
            + (", or give the chain a marginal such as stats.norm()" * isinstance(law, MarkovChain))
        )
    if not isinstance(law, MarkovChain) and not _samples_by_root_finding(law):
        first, second = (draws_of(law, 64, np.random.default_rng(0)) for _ in range(2))
        if not np.array_equal(first, second, equal_nan=True):
            raise ValueError(
                f"{described(law)} gave different draws from one seed, so no run could be repeated "
                "or resumed. It must draw only from the random_state that it is given"
            )
    return law


def _require_centred(source: ProcessSource) -> None:
    """Refuse a process whose mean is not 0, by a t test on the means of independent paths.

    A mean that looks wrong is refused only if it stays so on paths 16 times as long.
    """
    source.require_repeatable(None)
    mean, n, is_off = np.zeros(source.dim), source.held_out // N_PATHS, np.ones(source.dim, bool)
    for length, critical_t in ((n, 3), (16 * n, 8)):
        means, earlier = source.path_means(N_PATHS, length), mean
        mean, error = means.mean(axis=0), means.std(axis=0, ddof=1) / math.sqrt(N_PATHS)
        is_off &= np.abs(mean) > np.maximum(critical_t * error, np.abs(earlier) / 2)
        if not is_off.any():
            return
    k = is_off.argmax()
    raise ValueError(
        f"noise must have the mean 0, but {source.process!r} has the mean {mean[k]:.3g}, with a "
        f"standard error of {error[k]:.1g}; subtract its mean"
    )


def _moments(law: Any) -> tuple[float, float]:
    """The mean and the variance. Of several coordinates, those of the least centred one."""
    if isinstance(law, MarkovChain):
        require_own_draws(law)
        moments = (each.moments for each in chain_source_of(law).marginals)
        return max(moments, key=lambda pair: abs(pair[0]) - NEGLIGIBLE_MEAN * math.sqrt(pair[1]))
    return moments_of("noise", law)


@dataclasses.dataclass(frozen=True)
class NoiseModel:
    """A problem's noise: at each input it is `factor` times the next draw from `stream`."""

    noise: Noise
    # Whether a scale function takes arrays of shape (n, d), and not (n,).
    takes_rows: bool
    n_outputs: int = 1

    @classmethod
    def of(cls, noise: Any, takes_rows: bool, n_outputs: int = 1) -> "NoiseModel":
        model = cls(as_noise(noise), takes_rows, n_outputs)
        if model.source and model.source.dim != n_outputs:
            raise ValueError(
                "a chain or a process that is noise must have one dimension for each output: "
                f"{n_outputs}, not {model.source.dim}"
            )
        return model

    @functools.cached_property
    def scale(self) -> InputFunction | None:
        """The scale if it is a function of the input, and otherwise None."""
        scale = self.noise.scale
        return InputFunction(scale, "noise scale", self.takes_rows) if callable(scale) else None

    @functools.cached_property
    def constant(self) -> float:
        """The scale if it is a number, and otherwise 1."""
        return self.noise.scale if isinstance(self.noise.scale, float) else 1.0

    def factor(self, points: Floats) -> Floats | float:
        return self.scale(points) if self.scale else self.constant

    @functools.cached_property
    def is_zero(self) -> bool:
        return self.constant == 0 or (isinstance(self.noise.law, float) and self.noise.law == 0)

    @property
    def half_width(self) -> float | None:
        """The a of unscaled uniform noise on (-a, a), and None for any other noise."""
        is_plain = isinstance(self.noise.law, float) and self.noise.scale is None
        return self.noise.law if is_plain else None

    @functools.cached_property
    def source(self) -> InputSource | None:
        """The chain or process that supplies the draws, or None if they are independent."""
        law = self.noise.law
        if isinstance(law, Process):
            return source_of(law)
        return chain_source_of(law) if isinstance(law, MarkovChain) else None

    @property
    def chain(self) -> ChainSource | None:
        return self.source if isinstance(self.source, ChainSource) else None

    @property
    def variance(self) -> float:
        """The variance of one unscaled draw. It is NaN for a process, whose law is unknown."""
        law = self.noise.law
        if isinstance(law, Process):
            return math.nan
        return law**2 / 3 if isinstance(law, float) else _moments(law)[1]

    @property
    def largest(self) -> float:
        """The supremum of |noise|, or infinity if noise depends on the input or on its past."""
        law = self.noise.law
        if self.scale or self.source:
            return math.inf
        return self.constant * (law if isinstance(law, float) else np.abs(law.support()).max())

    @property
    def draw_cost(self) -> float:
        return self.source.draw_cost if self.source else 0.0

    def identifying_values(self) -> Floats:
        """Numbers that identify the law in a checkpoint, out to its far tails."""
        law, source, levels = self.noise.law, self.source, np.append(_TAIL_LEVELS, 1 - _TAIL_LEVELS)
        if isinstance(source, ProcessSource):
            return source.identifying_values(None).ravel()
        if isinstance(source, ChainSource):
            return np.append(source.quantile(levels), source.identifying_values(levels))
        if isinstance(law, float):
            return np.array([law])
        with np.errstate(all="ignore"):
            quantiles = law.ppf(levels) if hasattr(law, "ppf") else law.icdf(levels)
        return np.nan_to_num(np.append(quantiles, self.variance))

    @functools.cached_property
    def bulk_draws(self) -> Callable[[Generators, int], Floats] | None:
        """For a law that compiled code samples, a function that gives n draws of each path."""
        law = self.noise.law
        if isinstance(law, float):
            return functools.partial(_uniform_draws, law)
        normal = normal_parameters(law)
        return functools.partial(_normal_draws, *normal) if normal and numpys_ziggurat() else None

    def stream(self, generators: Generators) -> StateStream:
        """Paths whose first `n_outputs` coordinates are the unscaled noise."""
        source = self.source
        return source.stream(generators) if source else _IndependentStream(self, generators)


class _IndependentStream:
    """Independent draws from a SciPy law, or from the uniform law of a given half-width."""

    def __init__(self, model: NoiseModel, generators: Generators) -> None:
        self._law, self._bulk_draws = model.noise.law, model.bulk_draws
        self._generators, self._width = generators, model.n_outputs
        self._rngs = [] if self._bulk_draws else generators.as_numpy()

    def snapshot(self) -> list[None]:
        return [None] * len(self._generators)

    def restore(self, snapshots: Sequence[None]) -> None:
        pass

    def pieces(self, n: int) -> Iterator[Floats]:
        law, generators, width = self._law, self._generators, self._width
        if self._bulk_draws:
            for length in lengths(n, piece_length(len(generators), width)):
                draws = self._bulk_draws(generators, length * width)
                yield draws.reshape(length, width, -1).swapaxes(1, 2)
        else:
            longest = SLOW_PIECE_LENGTH if _samples_by_root_finding(law) else PIECE_LENGTH
            yield from path_by_path(self._next, n, len(generators), -(-longest // width))

    def _next(self, path: int, n: int) -> Floats:
        return _moderate(draws_of(self._law, n * self._width, self._rngs[path]))


def _uniform_draws(half_width: float, generators: Generators, n: int) -> Floats:
    return generators.centred_uniform(half_width, n)


def _normal_draws(loc: float, scale: float, generators: Generators, n: int) -> Floats:
    draws = generators.standard_normal(n)
    draws *= scale
    return _moderate(draws + loc if loc else draws)


def _moderate(draws: Floats) -> Floats:
    if not all_within(draws.ravel(), LARGEST):
        first = draws.flat[np.argmin(np.abs(draws) <= LARGEST)]
        raise ValueError(f"the noise drew {first}, which is past 1e100")
    return draws


def _samples_by_root_finding(law: Any) -> bool:
    """Whether a SciPy law has only the generic sampler, which finds a root for each draw."""
    methods = (getattr(getattr(law, "dist", law), name, None) for name in ("_rvs", "_ppf"))
    generic = ("rv_generic._rvs", "rv_continuous._ppf")
    return tuple(getattr(each, "__qualname__", "") for each in methods) == generic
