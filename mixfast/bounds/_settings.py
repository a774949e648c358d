"""The constants of a descent, and the bounds that follow from them."""

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast._lib.checks import LARGEST, Floats, floats, real
from mixfast.bounds import _proven, _published
from mixfast.bounds._proven import LARGEST_T, Noise
from mixfast.mixing import Envelope

NOT_A_GUARANTEE = "this is the paper's printed formula, which is not a guarantee"
OBSERVED_ENVELOPE = "the mixing envelope rests on an observed rate"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Bound:
    """The claim that |w_t - w*| <= total with probability 1 - delta, for each t fixed in advance.

    Attributes:
        t: As given. `init`, `samp_sq`, `total` and `mse` have its shape.
        init: The part of the error that is left from the start.
        samp_sq: The square of the part that comes from sampling.
        total: init + sqrt(samp_sq).
        mse: A bound on E |w_t - w*|^2. The published formulas give none.
        proven: Whether this is a theorem. Never for the published formulas.
        assumptions: What was estimated or taken on trust, in words.
        setting, mixing, init_distance, delta: The constants behind it.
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

    def to_target(self, nu: float, source_norm: float) -> Floats:
        """A bound on |f_t - f_rho|_rho, where f_rho = T^nu h and |h|_rho <= source_norm."""
        if not isinstance(self.setting, RKHS):
            raise ValueError("only a bound in an RKHS has a target; this one is on |w_t - w*|")
        return self.setting.c_k * self.total + self.setting.approximation(nu, source_norm)


class _Setting(ABC):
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
    def _noise(self) -> Noise: ...

    def published(
        self,
        t: ArrayLike,
        *,
        theta: float,
        mixing: Envelope,
        delta: float = 0.05,
        init_distance: float,
    ) -> Bound:
        """The paper's bound exactly as printed. It is not a guarantee: see docs/theory.md.

        For theta < 1 this is Theorem 3.3, 5.3 or B.2, and for theta = 1 Corollary 3.4 or 5.4.
        There are counter-examples to both `init` and `samp_sq`. The arguments are as for `proven`.
        """
        times, theta, delta, distance = _checked(t, theta, mixing, delta, init_distance)
        with np.errstate(divide="ignore", over="ignore"):
            init = distance * np.exp(_published.log_init(times, theta, self.alpha))
            log_root = np.full(times.shape, -np.inf)
            if self._printed_noise:
                factor = _published.log_sampling(
                    times, theta, self.alpha, _proven.dependence(mixing)
                )
                log_root = math.log(self._printed_noise) + (factor - math.log(delta)) / 2
            root = np.exp(log_root)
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
        """A bound that is a theorem, for a chain that starts in its stationary law.

        Args:
            t: Whole numbers from 1 to 1e300. w_t has seen t - 1 samples.
            theta: The steps are t^-theta / eta, with theta in (1/2, 1].
            mixing: An envelope of either kind. One for phi gives more, most of all at small delta.
            delta: The chance that the bound may fail.
            init_distance: |w_1 - w*|, or more.
        """
        times, theta, delta, distance = _checked(t, theta, mixing, delta, init_distance)
        shrink, rms, root = _proven.radii(times, theta, self.alpha, self._noise, mixing, delta)
        init = distance * shrink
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
        """The least t from which on `proven(t, ...).total` is at most `error`."""
        options: dict[str, Any] = {"theta": theta, "delta": delta, "init_distance": init_distance}
        return _proven.first_t_within(
            real("error", error, 0, open_low=True),
            lambda t: self.proven(t, mixing=mixing, **options).total,
        )

    def _bound(
        self,
        t: Floats,
        init: Floats,
        root: Floats,
        mse: Floats | None,
        doubts: list[str],
        mixing: Envelope,
        distance: float,
        delta: float,
    ) -> Bound:
        assert isinstance(self, RKHS | Hilbert)
        assumptions = (*doubts, *[OBSERVED_ENVELOPE] * (not mixing.proven))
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
            setting=self,
            mixing=mixing,
            init_distance=distance,
            delta=delta,
        )

    def _check_optional(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                vars(self)[name] = real(name, getattr(self, name), 0, LARGEST)


@dataclasses.dataclass(frozen=True)
class Hilbert(_Setting):
    """Steps along the gradient A(z) w + B(z), whose mean is zero at w*.

    Attributes:
        kappa, eta: 0 < kappa <= A(z) <= eta for every state z.
        sigma: A bound on |A(z) w* + B(z)|.
        sigma_rms: A bound on its root mean square, if one below sigma is known.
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
        return self.kappa / self.eta

    @property
    def _printed_noise(self) -> float:
        return self.sigma / self.eta

    @property
    def _noise(self) -> Noise:
        return Noise(self.sigma / self.eta, _least(self.sigma, self.sigma_rms) / self.eta)


@dataclasses.dataclass(frozen=True)
class RKHS(_Setting):
    """The kernel learner with the paper's schedule, for which w* is f_lambda.

    The last three are for `proven` alone, which otherwise takes their worst case.

    Attributes:
        lam: The regularisation, above 0.
        c_k: The square root of sup K(x, x).
        M: A bound on |y|.
        sigma: A bound on the K-norm of one sample's gradient at f_lambda.
        sigma_rms: A bound on its root mean square.
        solution_norm: A bound on |f_lambda|_K.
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
        return self.lam / (self.lam + self.c_k**2)

    def approximation(self, nu: float, source_norm: float) -> float:
        """Lemma 3.2, which is true: |f_lambda - f_rho|_rho is at most this if f_rho = T^nu h."""
        return self.lam ** real("nu", nu, 0, 1, open_low=True) * real("source_norm", source_norm, 0)

    @property
    def _printed_noise(self) -> float:
        return 2 * self.M * self.c_k**2 / self.lam

    @property
    def _noise(self) -> Noise:
        eta = self.lam + self.c_k**2
        v = self.M * self.c_k / eta
        worst_norm = self.M / (2 * math.sqrt(self.lam)) if self.lam <= self.c_k**2 else v
        norm = _least(worst_norm, self.solution_norm)
        s = _least((norm + v) * eta, self.sigma) / eta
        v = min(_least(v * eta, self.sigma_rms) / eta, s)
        return Noise(s, v, norm + self.M * self.c_k / math.sqrt(self.lam * eta))


def _least(worst: float, known: float | None) -> float:
    return worst if known is None else min(worst, known)


def checked_times(t: Any, largest: float = LARGEST_T) -> Floats:
    if isinstance(t, bool | str) or (isinstance(t, numbers.Integral) and int(t) > largest):
        raise ValueError(f"t must be whole numbers from 1 to {largest:g}")
    times = floats("t", t).reshape(np.shape(t))
    if not (valid := (times >= 1) & (times <= largest) & (times == np.floor(times))).all():
        raise ValueError(
            f"t must be whole numbers from 1 to {largest:g}, not {times.flat[np.argmin(valid)]}"
        )
    return times.copy()


def _checked(
    t: Any, theta: float, mixing: Envelope, delta: float, init_distance: float
) -> tuple[Floats, float, float, float]:
    if not isinstance(mixing, Envelope):
        raise TypeError(f"mixing must be an Envelope, as from mixing.envelope, not {mixing!r}")
    if not 0.5 < real("theta", theta) <= 1:
        raise ValueError(f"the bounds need theta in (1/2, 1], not {theta}")
    delta = real("delta", delta, 0, 1, open_low=True, open_high=True)
    return checked_times(t), float(theta), delta, real("init_distance", init_distance, 0, LARGEST)
