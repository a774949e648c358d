"""The classes of `mixfast.bounds`: the constants of a descent, and the `Bound` that they give.

`DescentConstants` evaluates the bounds. A subclass, `RKHS` or `Hilbert`, holds the user's constants
and reduces them to the ratio of curvatures and the size of the gradient's noise.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from mixfast._dependence.mixing.envelope import Envelope
from mixfast._lib.checks import LARGEST, Floats, checked_delta, real
from mixfast._lib.times import checked_times, first_t_within
from mixfast._pickle import PickledByPublicName
from mixfast._theory.bounds.formulas import GradientNoise, envelope_bound, published_bound

NOT_A_GUARANTEE = "this is the paper's printed formula, which is not a guarantee"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Bound(PickledByPublicName, home="mixfast.bounds"):
    """A high-probability bound on the error of a descent.

    At each time t fixed in advance, ``|w_t - w*| <= total`` with probability at least
    ``1 - delta``. `mixfast.certify` returns one, as do the methods `proven` and `published` of
    `RKHS` and `Hilbert`.

    Attributes
    ----------
    t : float or ndarray
        The times. Each bound below has the same shape.
    init : float or ndarray
        A bound on the initial error: what remains of the distance from w_1 to w*. Where
        `certify`'s sharp bound is the smaller, this is the part of the error that is not random.
    samp_sq : float or ndarray
        A bound on the square of the rest, which is the sampling error.
    total : float or ndarray
        ``init + sqrt(samp_sq)``.
    mse : float or ndarray or None
        A bound on the mean squared error ``E |w_t - w*|^2``. None for the published formulas.
    proven : bool
        Whether the bound is a theorem that rests on no numerical check, which is so where it has no
        `assumptions`. It is False for the published formulas.
    assumptions : tuple of str
        What was estimated or assumed without proof, and how it was checked.
    setting : RKHS or Hilbert
        The constants of the descent.
    mixing : Envelope
        The bound on the chain's mixing coefficients. Where the envelope bound does not apply,
        `certify` gives the trivial one, with D = r = 1.
    init_distance : float
        The bound on ``|w_1 - w*|``.
    delta : float
        The probability with which the bound may fail.
    error_k, mse_k : float or ndarray
        Other names for `total` and `mse`, as `simulate` and `expected_error` have them.
    error_rho, mse_rho : float or ndarray or None
        From `certify`: the same two bounds in the rho-norm.
    error_total, mse_total : float or ndarray or None
        From `certify`: the same for the distance from the target, in the rho-norm.
    why_loose : str
        From `certify`: why the sharp bound could not be used, or else "".

    Examples
    --------
    >>> from mixfast.bounds import RKHS
    >>> from mixfast.mixing import Envelope
    >>> bound = RKHS(lam=0.1, c_k=1, M=1).proven(
    ...     10**6, theta=0.75, mixing=Envelope(1, 0.5, "phi"), init_distance=1
    ... )
    >>> print(f"{bound.total:.3f}", bound.proven, bound.assumptions)
    0.202 True ()
    """

    t: Floats
    init: Floats
    samp_sq: Floats
    total: Floats
    mse: Floats | None
    proven: bool
    assumptions: tuple[str, ...]
    setting: "RKHS | Hilbert"
    mixing: Envelope
    init_distance: float
    delta: float
    error_rho: Floats | None = None
    error_total: Floats | None = None
    mse_rho: Floats | None = None
    mse_total: Floats | None = None
    why_loose: str = ""

    @property
    def error_k(self) -> Floats:
        """`total`, by the name of the error that it bounds."""
        return self.total

    @property
    def mse_k(self) -> Floats | None:
        """`mse`, by the name of the mean square that it bounds."""
        return self.mse

    def to_target(self, nu: float, source_norm: float) -> Floats:
        """Bound the distance from the kernel learner to the regression function f_rho.

        This assumes the source condition ``f_rho = T^nu h``, where T is the kernel's integral
        operator. The setting must be an `RKHS`.

        Parameters
        ----------
        nu : float
            The exponent of the source condition, in (0, 1].
        source_norm : float
            A bound on ``|h|_rho``.

        Returns
        -------
        float or ndarray
            A bound on ``|f_t - f_rho|_rho``, with the shape of `t`.
        """
        if not isinstance(self.setting, RKHS):
            raise ValueError("only a bound in an RKHS has a target; this one is on |w_t - w*|")
        return self.setting.c_k * self.total + self.setting.approximation(nu, source_norm)


class DescentConstants(PickledByPublicName, ABC, home="mixfast.bounds"):
    """The base of `RKHS` and `Hilbert`, with the bounds that follow from their constants."""

    @property
    @abstractmethod
    def alpha(self) -> float:
        """The ratio of the least to the largest curvature, kappa / eta."""

    @property
    @abstractmethod
    def _printed_noise(self) -> float:
        """The paper's sigma / eta."""

    @property
    @abstractmethod
    def _noise(self) -> GradientNoise:
        """The noise levels that the proven bounds use."""

    def published(
        self,
        t: ArrayLike,
        *,
        theta: float,
        mixing: Envelope,
        delta: float = 0.05,
        init_distance: float,
    ) -> Bound:
        """Evaluate the paper's bound exactly as printed. It is not a guarantee.

        For theta < 1 this is Theorem 3.3, 5.3 or B.2, and for theta = 1 Corollary 3.4 or 5.4.
        docs/theory.md gives counter-examples to both `init` and `samp_sq`.

        Parameters
        ----------
        t : array_like
            The times: whole numbers from 1 to 1e300. The iterate w_t has seen t - 1 samples.
        theta : float
            The exponent of the step size ``t^-theta / eta``, in (1/2, 1].
        mixing : Envelope
            A geometric bound on the chain's beta or phi coefficients.
        delta : float, default 0.05
            The probability with which the bound may fail, in (0, 1).
        init_distance : float
            A bound on ``|w_1 - w*|``.

        Returns
        -------
        Bound
            Its arrays have the shape of `t`. Its `proven` is False, and its `mse` is None.
        """
        times, theta, delta, distance = _checked(t, theta, mixing, delta, init_distance)
        noise = self._printed_noise
        contraction, root = published_bound(times, theta, self.alpha, noise, mixing, delta)
        init = distance * contraction
        return self._bound(times, init, root, None, [NOT_A_GUARANTEE], mixing, distance, delta)

    def proven(
        self,
        t: ArrayLike,
        *,
        theta: float,
        mixing: Envelope,
        delta: float = 0.05,
        init_distance: float,
    ) -> Bound:
        """Evaluate the proven bound, for a chain that starts in its stationary distribution.

        An envelope of phi gives a tighter bound than the same envelope of beta, especially for
        a small `delta`.

        Parameters
        ----------
        t : array_like
            The times: whole numbers from 1 to 1e300. The iterate w_t has seen t - 1 samples.
        theta : float
            The exponent of the step size ``t^-theta / eta``, in (1/2, 1].
        mixing : Envelope
            A geometric bound on the chain's beta or phi coefficients.
        delta : float, default 0.05
            The probability with which the bound may fail, in (0, 1).
        init_distance : float
            A bound on ``|w_1 - w*|``.

        Returns
        -------
        Bound
            Its arrays have the shape of `t`. It is `proven` if `mixing` is.
        """
        times, theta, delta, distance = _checked(t, theta, mixing, delta, init_distance)
        return self._proven(times, theta, mixing, delta, distance)

    def _proven(
        self,
        times: Floats,
        theta: float,
        mixing: Envelope,
        delta: float,
        distance: float,
        is_rough: bool = False,
    ) -> Bound:
        """`proven` for checked arguments. A rough bound is a little larger, and far quicker."""
        contraction, rms, root = envelope_bound(
            times, theta, self.alpha, self._noise, mixing, delta, is_rough
        )
        init = distance * contraction
        return self._bound(times, init, root, (init + rms) ** 2, [], mixing, distance, delta)

    def steps_needed(
        self,
        error: float,
        *,
        theta: float,
        mixing: Envelope,
        delta: float = 0.05,
        init_distance: float,
    ) -> int:
        """Find the time from which the proven bound stays within a given error.

        Parameters
        ----------
        error : float
            The largest acceptable ``|w_t - w*|``, above 0.
        theta : float
            The exponent of the step size ``t^-theta / eta``, in (1/2, 1].
        mixing : Envelope
            A geometric bound on the chain's beta or phi coefficients.
        delta : float, default 0.05
            The probability with which the bound may fail, in (0, 1).
        init_distance : float
            A bound on ``|w_1 - w*|``.

        Returns
        -------
        int
            The least t such that ``proven(s, ...).total <= error`` for every s >= t.
        """
        options: dict[str, Any] = {"theta": theta, "delta": delta, "init_distance": init_distance}
        return first_t_within(
            real("error", error, 0, open_low=True),
            lambda t: self.proven(t, mixing=mixing, **options).total,
        )

    def _bound(
        self,
        t: Floats,
        init: Floats,
        root: Floats,
        mse: Floats | None,
        caveats: list[str],
        mixing: Envelope,
        distance: float,
        delta: float,
    ) -> Bound:
        """The result, where `root` bounds the sampling error."""
        assumptions = (*caveats, *mixing.assumptions)
        with np.errstate(over="ignore"):
            samp_sq = root * root
        return Bound(
            t=t[()],
            init=init[()],
            samp_sq=samp_sq[()],
            total=(init + root)[()],
            mse=None if mse is None else mse[()],
            proven=not assumptions,
            assumptions=assumptions,
            setting=cast("RKHS | Hilbert", self),
            mixing=mixing,
            init_distance=distance,
            delta=delta,
        )

    def _check_optional(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                vars(self)[name] = real(name, getattr(self, name), 0, LARGEST)


@dataclasses.dataclass(frozen=True)
class RKHS(DescentConstants):
    """The constants of the kernel learner with the paper's step sizes.

    The bounds are on the K-norm distance from f_t to the regularised solution f_lambda. Only
    `proven` uses the three optional constants, and it takes the worst case of any that is missing.
    `mixfast.certify` computes them for a given problem.

    Parameters
    ----------
    lam : float
        The regularisation parameter, above 0.
    c_k : float
        The square root of ``sup K(x, x)``.
    M : float
        A bound on ``|y|``.
    sigma : float, optional
        A bound on the K-norm of one sample's gradient at f_lambda.
    sigma_rms : float, optional
        A bound on the root mean square of that norm.
    solution_norm : float, optional
        A bound on ``|f_lambda|_K``.

    Examples
    --------
    >>> from mixfast.bounds import RKHS
    >>> from mixfast.mixing import Envelope
    >>> setting = RKHS(lam=0.1, c_k=1, M=1)
    >>> options = {"theta": 0.75, "mixing": Envelope(1, 0.5, "phi"), "init_distance": 1}
    >>> setting.proven([10**4, 10**6], **options).total.round(2)
    array([2.23, 0.2 ])
    >>> print(f"{setting.steps_needed(0.5, **options):.1e}")
    1.2e+05
    """

    lam: float
    c_k: float
    M: float
    _: dataclasses.KW_ONLY
    sigma: float | None = None
    sigma_rms: float | None = None
    solution_norm: float | None = None

    def __post_init__(self) -> None:
        if real("lam", self.lam, 0) == 0:
            raise ValueError("the bounds need lam > 0: without regularisation there is no f_lambda")
        vars(self).update(
            lam=real("lam", self.lam, 1e-50, 1e50),
            c_k=real("c_k", self.c_k, 0, 1e25),
            M=real("M", self.M, 0, 2 * LARGEST),
        )
        self._check_optional("sigma", "sigma_rms", "solution_norm")

    @property
    def alpha(self) -> float:
        """The ratio of the least to the largest curvature, ``lam / (lam + c_k**2)``."""
        return self.lam / (self.lam + self.c_k**2)

    def approximation(self, nu: float, source_norm: float) -> float:
        """Bound the bias that regularisation causes, by the paper's Lemma 3.2.

        This assumes the source condition ``f_rho = T^nu h``, where T is the kernel's integral
        operator and f_rho is the regression function.

        Parameters
        ----------
        nu : float
            The exponent of the source condition, in (0, 1].
        source_norm : float
            A bound on ``|h|_rho``.

        Returns
        -------
        float
            ``lam**nu * source_norm``, a bound on ``|f_lambda - f_rho|_rho``.
        """
        return self.lam ** real("nu", nu, 0, 1, open_low=True) * real("source_norm", source_norm, 0)

    @property
    def _printed_noise(self) -> float:
        return 2 * self.M * self.c_k**2 / self.lam

    @property
    def _noise(self) -> GradientNoise:
        # docs/theory.md derives these under "Constants in an RKHS".
        eta = self.lam + self.c_k**2
        v = self.M * self.c_k / eta
        worst_norm = self.M / (2 * math.sqrt(self.lam)) if self.lam <= self.c_k**2 else v
        norm = _tighter(worst_norm, self.solution_norm)
        s = _tighter((norm + v) * eta, self.sigma) / eta
        v = min(_tighter(v * eta, self.sigma_rms) / eta, s)
        return GradientNoise(s, v, norm + self.M * self.c_k / math.sqrt(self.lam * eta))


@dataclasses.dataclass(frozen=True)
class Hilbert(DescentConstants):
    """The constants of gradient descent on quadratic potentials in a Hilbert space.

    At the state z the gradient is ``A(z) w + B(z)``, and its stationary mean is zero at w*.
    `mixfast.hilbert.constants` computes these constants for a finite chain.

    Parameters
    ----------
    kappa, eta : float
        Bounds on the curvature: ``0 < kappa <= A(z) <= eta`` for every state z.
    sigma : float
        A bound on the gradient's norm at the minimiser, ``|A(z) w* + B(z)|``.
    sigma_rms : float, optional
        A bound on the root mean square of that norm. It tightens `proven` if it is below `sigma`.

    Examples
    --------
    >>> from mixfast.bounds import Hilbert
    >>> from mixfast.mixing import Envelope
    >>> setting = Hilbert(kappa=1, eta=2, sigma=1)
    >>> options = {"theta": 0.75, "mixing": Envelope(1, 0.5, "phi"), "init_distance": 1}
    >>> setting.proven([10**3, 10**5], **options).total.round(3)
    array([0.412, 0.068])
    >>> setting.published([10**3, 10**5], **options).total.round(3)
    array([3.454, 0.614])
    """

    kappa: float
    eta: float
    sigma: float
    _: dataclasses.KW_ONLY
    sigma_rms: float | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            kappa=real("kappa", self.kappa, 1 / LARGEST, LARGEST),
            eta=real("eta", self.eta, 1 / LARGEST, LARGEST),
            sigma=real("sigma", self.sigma, 0, LARGEST),
        )
        self._check_optional("sigma_rms")
        if self.kappa > self.eta:
            raise ValueError(f"kappa must be at most eta, but {self.kappa} > {self.eta}")

    @property
    def alpha(self) -> float:
        """The ratio of the least to the largest curvature, ``kappa / eta``."""
        return self.kappa / self.eta

    @property
    def _printed_noise(self) -> float:
        return self.sigma / self.eta

    @property
    def _noise(self) -> GradientNoise:
        return GradientNoise(self.sigma / self.eta, _tighter(self.sigma, self.sigma_rms) / self.eta)


def _tighter(worst_case: float, known: float | None) -> float:
    return worst_case if known is None else min(worst_case, known)


def _checked(
    t: Any, theta: float, mixing: Envelope, delta: float, init_distance: float
) -> tuple[Floats, float, float, float]:
    if not isinstance(mixing, Envelope):
        kind = type(mixing).__name__
        raise TypeError(f"mixing must be an Envelope, as from mixing.envelope(chain), not {kind}")
    if not 0.5 < real("theta", theta) <= 1:
        raise ValueError(f"the bounds need theta in (1/2, 1], not {theta}")
    delta = checked_delta(delta)
    return checked_times(t), float(theta), delta, real("init_distance", init_distance, 0, LARGEST)
