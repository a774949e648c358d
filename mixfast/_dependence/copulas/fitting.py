"""Fitting a copula to the consecutive values of a series.

The series is replaced by its ranks, so that its marginal law plays no part. Each family and
rotation is fitted by maximum pseudo-likelihood, and Schwarz's criterion (BIC) chooses among them.
A family takes part if it has a row in `PARAMETRISATIONS`.

References
----------
Fan and Chen (2004). Estimation of copula-based semiparametric time series models. Econometric
Society 2004 Far Eastern Meetings, paper 559.

Schwarz (1978). Estimating the dimension of a model. Annals of Statistics 6(2), 461-464.
"""

import functools
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mixfast._dependence.copulas.copula import Copula, law_of
from mixfast._dependence.copulas.families.algebraic import FGM, AliMikhailHaq, Plackett
from mixfast._dependence.copulas.families.archimedean import Clayton, Frank, Gumbel, Joe
from mixfast._dependence.copulas.families.elliptical import Gaussian, StudentT
from mixfast._dependence.copulas.families.singular import Independence
from mixfast._dependence.copulas.prob import Prob
from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats
from mixfast._lib.columns import in_time_order
from mixfast._lib.warnings import DataWarning

MIN_LENGTH = 20
# Ties get a warning once two values picked at random are equal with this probability.
MAX_TIE_PROBABILITY = 0.01
# Every candidate is fitted to at most this many pairs. Up to four whose BIC is within the margin of
# the best are then fitted to all.
SCREENING_PAIRS, SCREENING_MARGIN = 20_000, 40
# The evaluations after which a search may try an end of its range.
FIRST_STEPS = 6


def fit(series: ArrayLike, families: Sequence[type[Copula] | str] | None = None) -> Copula:
    """The copula that best fits consecutive values of a series.

    Each family and rotation is fitted by maximising the likelihood of the ranks, and the lowest
    BIC wins. Negative Clayton is left out, because its support depends on its parameter.

    Parameters
    ----------
    series : array_like of shape (n,)
        At least 20 finite values, in time order. Only their ranks matter.
    families : sequence of classes or str, optional
        The families to try, or their names. The default is Independence and every parametric
        family with a density.

    Returns
    -------
    Copula

    Warns
    -----
    DataWarning
        If there are many ties, or the parameter is at the end of its range.

    References
    ----------
    Genest, Ghoudi and Rivest (1995). A semiparametric estimation procedure of dependence
    parameters in multivariate families of distributions. Biometrika 82, 543-552.

    Examples
    --------
    >>> import mixfast as mf
    >>> series = mf.CopulaChain(mf.copulas.Frank(5)).sample(2000, rng=0)
    >>> found = mf.copulas.fit(series, ["frank", "gaussian"])
    >>> type(found).__name__, round(found.theta)
    ('Frank', 5)
    """
    values = checked_series(series)
    best = ranked_fits(consecutive_pairs(pseudo_observations(values)), families)[0]
    for message in tie_warnings(values) + best.boundary_warnings():
        warnings.warn(message, DataWarning, stacklevel=2)
    return best.copula


class Parametrisation(NamedTuple):
    """The coordinates in which a family is searched.

    `member` maps them to a copula, and `ranges` bounds each. They are chosen so that 0 is
    independence, and the variance of a fit is nearly the same everywhere.
    """

    member: Callable[..., Copula]
    ranges: tuple[tuple[float, float], ...]
    rotations: tuple[int, ...] = (0,)


_ALL_ROTATIONS = (0, 90, 180, 270)
# The ranges end at a Kendall's tau of about 0.99.
PARAMETRISATIONS: dict[type[Copula], Parametrisation] = {
    Independence: Parametrisation(Independence, ()),
    Gaussian: Parametrisation(lambda x: Gaussian(math.tanh(x)), ((-5, 5),)),
    StudentT: Parametrisation(lambda x, y: StudentT(math.tanh(x), 1 / y), ((-5, 5), (0.01, 1))),
    Clayton: Parametrisation(lambda x: Clayton(math.expm1(x)), ((0, 5.3),), _ALL_ROTATIONS),
    Gumbel: Parametrisation(lambda x: Gumbel(math.exp(x)), ((0, 4.6),), _ALL_ROTATIONS),
    Frank: Parametrisation(lambda x: Frank(4 * math.sinh(x)), ((-5.3, 5.3),)),
    Joe: Parametrisation(lambda x: Joe(math.exp(x)), ((0, 5.3),), _ALL_ROTATIONS),
    AliMikhailHaq: Parametrisation(AliMikhailHaq, ((-1, 1),), _ALL_ROTATIONS),
    FGM: Parametrisation(FGM, ((-1, 1),)),
    Plackett: Parametrisation(lambda x: Plackett(math.exp(2 * x)), ((-5.5, 5.5),)),
}


class CopulaFit(NamedTuple):
    """A family and a rotation, with the fitted coordinates and their BIC once it is fitted."""

    family: Parametrisation
    degrees: int
    coordinates: tuple[float, ...] = ()
    bic: float = math.inf

    @property
    def copula(self) -> Copula:
        return self.at(self.coordinates)

    def at(self, coordinates: Iterable[float]) -> Copula:
        return self.family.member(*map(float, coordinates)).rotate(self.degrees)

    def fitted_to(self, pairs: tuple[Prob, Prob]) -> "CopulaFit":
        """The fit to these pairs. The search starts near `coordinates`, if they are set."""
        deviance = functools.partial(self._deviance, pairs)
        coordinates, least = _minimum(deviance, self.family.ranges, self.coordinates)
        bic = least + len(coordinates) * math.log(len(pairs[0].p))
        return self._replace(coordinates=coordinates, bic=bic)

    def _deviance(self, pairs: tuple[Prob, Prob], *coordinates: float) -> float:
        with np.errstate(all="ignore"):
            return -2 * float(law_of(self.at(coordinates)).simplified.log_pdf(*pairs).sum())

    def boundary_warnings(self) -> list[str]:
        """A message if the fit is at the end of its range, other than at independence."""
        ends = [end for end in self.family.ranges[0] if end] if self.coordinates else []
        if not any(abs(self.coordinates[0] - end) < 1e-3 for end in ends):
            return []
        return [
            f"the fit, {self.copula!r}, is at the end of its family's range, so the series may be "
            "more dependent than it can express"
        ]


def consecutive_pairs(u: Floats) -> tuple[Prob, Prob]:
    return Prob.of(u[..., :-1]), Prob.of(u[..., 1:])


def ranked_fits(pairs: tuple[Prob, Prob], families: Any) -> list[CopulaFit]:
    """The best fit in each family and rotation, in order of BIC."""
    candidates = [
        CopulaFit(family, degrees)
        for family in _parametrisations(families)
        for degrees in family.rotations
    ]
    stride = -(-len(pairs[0].p) // SCREENING_PAIRS)
    screened = pairs[0].at(np.s_[::stride]), pairs[1].at(np.s_[::stride])
    fits = sorted((each.fitted_to(screened) for each in candidates), key=lambda each: each.bic)
    if stride == 1:
        return fits
    near = [each for each in fits if each.coordinates and each.bic < fits[0].bic + SCREENING_MARGIN]
    finalists = near[:4] + [each for each in fits if not each.coordinates]
    return sorted((each.fitted_to(pairs) for each in finalists), key=lambda each: each.bic)


def _parametrisations(families: Any) -> list[Parametrisation]:
    if families is None:
        return list(PARAMETRISATIONS.values())
    by_name = {family.__name__.lower(): row for family, row in PARAMETRISATIONS.items()}
    listed = [families] if isinstance(families, str | type | Copula) else list(families)
    chosen = []
    for family in listed or [listed]:
        name = family.__name__ if isinstance(family, type) else family
        if not isinstance(name, str) or name.lower() not in by_name:
            raise ValueError(
                f"families cannot hold {name!r}: a likelihood needs a parametric density. Choose "
                f"classes or names among {', '.join(each.__name__ for each in PARAMETRISATIONS)}"
            )
        chosen.append(by_name[name.lower()])
    return list(dict.fromkeys(chosen))


def _minimum(
    cost: Callable[..., float], ranges: Sequence[tuple[float, float]], near: Sequence[float]
) -> tuple[tuple[float, ...], float]:
    """The minimiser and the minimum of a cost within `ranges`, looked for first around `near`.

    Brent's method runs along the last coordinate, on the minimum over the others.
    """
    if not ranges:
        return (), cost()
    from scipy.optimize import minimize_scalar

    found = {}

    @functools.cache
    def profile(last: float) -> float:
        found[last] = _minimum(lambda *others: cost(*others, last), ranges[:-1], near[:-1])
        return found[last][1]

    whole = ranges[-1]
    tolerance = 1e-4 if len(ranges) == 1 else 5e-3
    span = (max(whole[0], near[-1] - 0.5), min(whole[1], near[-1] + 0.5)) if near else whole

    def least_within(span: tuple[float, float]) -> float:
        search = functools.partial(minimize_scalar, profile, bounds=span)
        # Towards an end the method is slow, so if its first steps lead there the end is tried.
        best = search(options={"xatol": tolerance, "maxiter": FIRST_STEPS}).x
        for end, side in zip(span, (1, -1), strict=True):
            nearest, inside = end + side * tolerance / 2, end + 2 * side * tolerance
            if best == min(found, key=lambda x: abs(x - end)) and (
                profile(nearest) < min(profile(inside), profile(best))
            ):
                return nearest
        return float(search(options={"xatol": tolerance}).x)

    last = least_within(span)
    if any(abs(last - end) < 0.01 for end in span if end not in whole):
        last = least_within(whole)
    return (*found[last][0], float(last)), found[last][1]


def checked_series(series: ArrayLike) -> Floats:
    """A user's series as an array, refused if its dependence cannot be estimated."""
    values = floats("series", in_time_order(series))
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"series must have shape (n,), not {values.shape}")
    if not (finite := np.isfinite(values)).all():
        row = int(np.argmin(finite))
        raise ValueError(
            f"row {row} of series holds {'NaN' if np.isnan(values[row]) else values[row]}. "
            "Dropping it would join values that are not consecutive, so use a stretch without gaps"
        )
    if len(values) < MIN_LENGTH:
        raise ValueError(f"series has {len(values)} values, and needs at least {MIN_LENGTH}")
    if values.min() == values.max():
        raise ValueError("series is constant, so it has no dependence to estimate")
    if (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all():
        raise ValueError(
            "series is monotone: that is a trend, not a stationary chain. Use its differences"
        )
    return values


def pseudo_observations(values: Floats) -> Floats:
    """The ranks along the last axis, divided by n + 1.

    Ties are broken by a fixed shuffle. Breaking them by time would look like dependence.
    """
    n = values.shape[-1]
    # Sorting is several times quicker than argsort, so each value's last bits become its index.
    index_bits = (1 << n.bit_length()) - 1
    keys = values.view(np.int64) & ~index_bits | np.arange(n)
    order = np.sort(keys.view(np.float64)).view(np.int64) & index_bits
    rising = np.take_along_axis(values, order, -1)
    if not (rising[..., 1:] > rising[..., :-1]).all():
        shuffle = np.random.default_rng(n).permutation(n)
        order = shuffle[np.argsort(values[..., shuffle], kind="stable")]
    u = np.empty(values.shape)
    np.put_along_axis(u, order, np.arange(1, n + 1) / (n + 1), -1)
    return u


def tie_warnings(values: Floats) -> list[str]:
    """A message if ties are common enough to hide some of the dependence."""
    n, counts = len(values), np.unique(values, return_counts=True)[1]
    tie_probability = (counts * (counts - 1.0)).sum() / (n * (n - 1))
    if tie_probability > MAX_TIE_PROBABILITY and n - len(counts) >= 5:
        return [
            f"the series has many ties ({len(counts):,} distinct values among {n:,}). They were "
            "broken at random, which understates the dependence"
        ]
    if (repeats := np.mean(values[1:] == values[:-1])) > max(0.05, 5 / n):
        return [
            f"{repeats:.0%} of the values are ties with the one before. No fitted family can stay "
            "put like that, so the dependence is likely understated"
        ]
    return []
