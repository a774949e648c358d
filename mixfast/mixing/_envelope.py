"""Bounds D r^t on a mixing coefficient that hold at every lag."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from mixfast._copulas.families.algebraic import FGMLaw
from mixfast._copulas.families.singular import FrechetLaw, IndependenceLaw, MarshallOlkinLaw
from mixfast._copulas.law import Law
from mixfast._lib.checks import Floats, real, whole_numbers
from mixfast._numerics import markov
from mixfast._numerics.markov import NotMixing
from mixfast._pickle import PickledByPublicName
from mixfast.mixing._coefficients import coefficients
from mixfast.mixing._correlation import contraction
from mixfast.mixing._numerical import ACCURACY
from mixfast.mixing._subject import ChainLike, Matrix, subject_of

KINDS = ("beta", "phi")
# Coefficients are followed until they fall below this, at no more than this many lags.
_NEGLIGIBLE, _N_LAGS = 1e-8, 128


@dataclasses.dataclass(frozen=True)
class Envelope(PickledByPublicName, home="mixfast.mixing"):
    """A geometric bound on a mixing coefficient: at each lag t >= 1 it is at most D r^t.

    Parameters
    ----------
    D : float
        At least 0. An i.i.d. chain has 0.
    r : float
        In [0, 1]. Rounding can give 1 for a very slow chain, and the bound then does not decay.
    kind : {"beta", "phi"}
        The coefficient that is bounded.
    proven : bool, default True
        False if the rate was observed or extrapolated, and not proved.

    Examples
    --------
    >>> from mixfast.mixing import Envelope
    >>> print(Envelope(D=2, r=0.5, kind="phi")([1, 3]))
    [1.   0.25]
    """

    D: float
    r: float
    kind: str
    proven: bool = True

    def __post_init__(self) -> None:
        _check_kind(self.kind)
        if not isinstance(self.proven, bool | np.bool_):
            raise TypeError(f"proven must be True or False, not {self.proven!r}")
        checked = {"D": real("D", self.D, 0), "r": real("r", self.r, 0, 1)}
        vars(self).update(checked, proven=bool(self.proven))

    def __call__(self, lags: ArrayLike) -> Floats:
        """The bound D r^t.

        Parameters
        ----------
        lags : array_like of int
            Whole numbers from 1 up.

        Returns
        -------
        ndarray or float
            In the shape of `lags`.
        """
        return self.D * self.r ** whole_numbers("each lag", lags)


def envelope(chain: ChainLike, kind: str = "beta", *, method: str = "best") -> Envelope:
    """A geometric bound on `beta` or `phi` that holds at every lag.

    Parameters
    ----------
    chain : Copula, CopulaChain or FiniteChain
        A copula stands for its chain.
    kind : {"beta", "phi"}, default "beta"
        The coefficient to bound.
    method : {"best", "density"}, default "best"
        "best" gives the least r that is proven, or else the least that is observed. "density"
        gives (1 - d)^t, where d is the minimum of the copula's density.

    Returns
    -------
    Envelope

    Raises
    ------
    ValueError
        If the coefficient does not decay geometrically, or cannot be shown to.

    Examples
    --------
    >>> from mixfast import copulas, mixing
    >>> bound = mixing.envelope(copulas.Gaussian(0.5))
    >>> bound.r, bound.proven
    (0.5, True)
    """
    _check_kind(kind)
    if method not in ("best", "density"):
        raise ValueError(f"method must be 'best' or 'density', not {method!r}")
    core, factor, stride = subject_of(chain)
    with np.errstate(all="ignore"):
        if factor == 1:
            _require_mixing(core, kind)
        if method == "density":
            found = [Envelope(1.0, 1 - _floor(core), kind)]
            if factor == 1 and _floor(core) == 0:
                raise ValueError(
                    "there is no density bound: the density comes arbitrarily near 0. "
                    "Use method='best'"
                )
        else:
            found = list(_candidates(core, kind))
    scaled = [dataclasses.replace(each, r=factor * each.r**stride) for each in found]
    if factor < 1:
        scaled.append(Envelope(1.0, factor, kind))
    decaying = [each for each in scaled if each.r < 1 or method == "density"]
    if not decaying:
        raise ValueError(
            f"no envelope was found: {kind} does not measurably decay, so the chain is reducible, "
            "periodic, or too strongly dependent for the mesh to resolve"
        )
    return min(decaying, key=lambda each: (not each.proven, each.r, each.D))


def _check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise ValueError(f"kind must be 'beta' or 'phi', not {kind!r}")


def _floor(core: Law | Matrix) -> float:
    return min(
        float(core.P.min(axis=0).sum()) if isinstance(core, Matrix) else core.traits.floor, 1
    )


def _require_mixing(core: Law | Matrix, kind: str) -> None:
    obstacle = markov.obstacle_to_mixing(core.P) if isinstance(core, Matrix) else ""
    if isinstance(core, FrechetLaw) and not core.rest:
        obstacle = "every step goes from u to u or to 1 - u"
    if obstacle:
        raise NotMixing(f"the chain does not mix, so neither beta nor phi decays: {obstacle}")
    if kind == "phi" and isinstance(core, Law) and core.traits.holds_for(2):
        raise NotMixing(
            "the chain is not phi-mixing: started near enough to an end of its range, it stays "
            "in the tails for any given number of steps, so phi is 1 at every lag. Such starts "
            "are rare, so beta can still decay: use kind='beta'"
        )


def _candidates(core: Law | Matrix, kind: str) -> Iterator[Envelope]:
    if isinstance(core, IndependenceLaw) or (
        isinstance(core, Matrix) and (core.P[0] == core.P).all()
    ):
        yield Envelope(0.0, 0.0, kind)
        return
    if isinstance(core, FGMLaw | FrechetLaw):
        first, second = coefficients(core, kind, [1, 2])[0]
        rate = second / first if second else first
        yield Envelope(first / rate if rate else 0.0, rate, kind)
        return
    yield Envelope(1.0, 1 - _floor(core), kind)
    has_rate = False
    if isinstance(core, MarshallOlkinLaw) and kind == "beta":
        has_rate = True
        yield Envelope(2.0, min(core.a, core.b), kind)
    elif isinstance(core, Law) and kind == "beta" and (found := contraction(core)):
        has_rate = found.R < 1
        yield Envelope(found.D, min(found.R, 1), kind, found.proven)
        if has_rate and not any(core.traits.sticky) and not core.traits.atoms and _exact_r(core):
            return
    if isinstance(core, Matrix) or not core.traits.holds_for(2):
        yield from _by_coupling(core, kind)
    elif kind == "beta" and not has_rate:
        yield from _by_extrapolation(core)


def _exact_r(copula: Law) -> bool:
    """Whether R is the true rate: so it is for one reversible step with a bounded density."""
    return len(copula.leaves()) == copula.depth == 1 and copula.transposed() == copula


def _lags_until_negligible(core: Law | Matrix, kind: str) -> list[int]:
    last = 2
    for last in (2**bit for bit in range(4, 61, 4)):
        doublings = [last // 8, last // 4, last // 2, last]
        values, errors = coefficients(core, kind, doublings)
        if (small := values < _NEGLIGIBLE).any():
            last = doublings[int(np.argmax(small))]
            break
        # On a mesh, going on is costly, and in vain once it has lost track or nothing decays.
        stalled = last > 16 and values[-1] > values[0] - 1e-6
        if isinstance(core, Law) and (stalled or (errors[-1] > 0.02 and values[-1] > 0.5)):
            return [1, 2]
    stride = max(1, last // _N_LAGS)
    return sorted({1, *range(stride, last + 1, stride)})


def _constant(lags: list[int], upper: Floats, r: float) -> float:
    """The least D that covers all lags up to the last: no coefficient grows in between."""
    last_covered = np.append(np.array(lags[1:]) - 1, lags[-1])
    return float(np.exp(np.max(np.log(upper) - last_covered * math.log(r))))


def _by_coupling(core: Law | Matrix, kind: str) -> Iterator[Envelope]:
    """Two rows of m steps are within 2 phi_m, so m more steps multiply either coefficient by it."""
    lags = _lags_until_negligible(core, "phi")
    values, errors = coefficients(core, "phi", lags)
    upper = np.minimum(values + 3 * errors + 1e-6 * values + 1e-100, 1)
    rates = (2 * upper) ** (1 / np.array(lags, np.float64))
    r, lags = float(rates.min()), lags[: np.argmin(rates) + 1]
    if r >= 1:
        return
    sound = errors[: len(lags)].max() <= ACCURACY
    if kind == "beta":
        values, errors = coefficients(core, kind, lags)
        upper = np.minimum(values + 3 * errors + 1e-6 * values + 1e-100, 1)
    known = isinstance(core, Matrix) or core.traits.known
    yield Envelope(_constant(lags, upper[: len(lags)], r), r, kind, bool(known and sound))


def _by_extrapolation(copula: Law) -> Iterator[Envelope]:
    lags = _lags_until_negligible(copula, "beta")
    values, errors = coefficients(copula, "beta", lags)
    n = max(2, int((values > _NEGLIGIBLE / 100).sum()))
    upper = np.minimum(values + errors + 1e-100, 1)[:n]
    earlier = (n - 1) // 2
    # Under tail dependence the slope keeps flattening, so a tenth of it is given away.
    r = (upper[-1] / upper[earlier]) ** (0.9 / (lags[n - 1] - lags[earlier]))
    if r < 1:
        yield Envelope(_constant(lags[:n], upper, r), r, "beta", proven=False)
