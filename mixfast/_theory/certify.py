"""`certify`: at each t, the smaller of the sharp bound and the envelope bound.

`Certifier` checks that a theorem covers the experiment, and prepares whichever bounds apply. It
also adds what both leave out: the noise's mean, and the distance of f_lambda from the target.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfast._learning.learner import KernelLearner
from mixfast._learning.options import DescentOptions
from mixfast._lib.checks import Floats, checked_delta
from mixfast._lib.threads import Pool
from mixfast._lib.times import checked_times
from mixfast._problems.experiment import Experiment
from mixfast._problems.problem import Problem
from mixfast._theory.bounds.bound import Bound
from mixfast._theory.bounds.formulas import ROUGH_EXCESS
from mixfast._theory.bounds.of_problem import NO_DECAY, ROUNDING_UP, constants_of, envelopes_of
from mixfast._theory.sharp.bound import NormBounds, SharpBound
from mixfast._theory.sharp.finite_model import Unresolved

# A coarser tol lets the engine deviate from the iterate that the theorem is about.
COARSEST_TOL = 1e-9
# Past this error of f_lambda, relative to the target's norm, rounding up does not cover it.
COARSEST_SOLUTION = 1e-3


def certify(
    problem: Problem, learner: KernelLearner, t: ArrayLike, *, delta: float = 0.05
) -> Bound:
    """Bound `simulate`'s errors, with probability 1 - delta at each t that is fixed in advance.

    Each figure is the smaller of two bounds. The sharp bound uses the kernel's spectrum and the
    chain's own transitions. The envelope bound, of `bounds.RKHS`, uses only a mixing envelope, and
    covers only the paper's schedule.

    Parameters
    ----------
    problem : Problem
        A problem with one chain, and bounded noise that depends on nothing.
    learner : KernelLearner
        A learner that has seen no samples, with a constant lam > 0 and no budget. Its steps may be
        constant or falling, but must not overshoot: step <= 1. It may average.
    t : int or array_like of int
        The times, from 1 up. f_t has seen t - 1 samples.
    delta : float, default 0.05
        The chance that a bound may fail.

    Returns
    -------
    mixfast.bounds.Bound
        Its `total` bounds error_k, and it has `error_rho` and `error_total` too. Its `assumptions`
        list each numerical step that it rests on, and it is `proven` if there is none. That is so
        for a finite chain, but not for a copula chain, which needs quadrature and cells.

    Raises
    ------
    ValueError
        If neither bound covers the problem and the learner.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square, noise=0.3, bound=1)
    >>> bound = mf.certify(problem, mf.KernelLearner(mf.kernels.RBF(0.3), lam=0.1), 1000)
    >>> print(bound.proven, f"{bound.total:.1f}")
    False 0.2
    """
    times, delta = checked_times(t), checked_delta(delta)
    return Certifier(Experiment(problem, learner, "certify")).at(times, delta)


def follows_the_paper(options: DescentOptions) -> bool:
    """Whether the schedule is the one that the envelope bound and the published ones cover."""
    is_relative = options.gamma is None and (options.step, options.t0) == (1, 1)
    return is_relative and options.theta > 0.5 and not options.average


class Certifier:
    """The bounds for one experiment, prepared once so that `at` is cheap for any times."""

    def __init__(self, experiment: Experiment) -> None:
        _require_covered(experiment)
        self._options, resolved = experiment.options, experiment.resolved
        lam, coordinate = self._options.fixed_lam, resolved.chains[0]
        with Pool(self._options.n_threads) as pool:
            meter = experiment.meter(pool)
            solution = meter.minimiser
            assert solution is not None
            experiment.checked_size("certify", meter.target_norm, resolved.noise.largest)
            is_resolved = solution.accuracy <= COARSEST_SOLUTION * meter.target_norm
            self._setting, self._assumptions = constants_of(experiment, solution, is_resolved, pool)
            if is_resolved:
                distance = meter.errors(experiment.start, pool)[0, 0]
                self._distance = distance + solution.accuracy_k
                residual = ROUNDING_UP * sum(meter.approximation_error(pool))
                self._approximation = residual + solution.accuracy
            else:
                # f_lambda does no worse than 0.
                self._approximation = M = self._setting.M
                self._distance = experiment.start.engine.norm(pool) + M / (2 * math.sqrt(lam))
        self._assumptions += _learner_assumptions(experiment)
        # The noise's mean adds a run on constant outputs to f_t. This bounds that run's K-norm.
        noise_mean = resolved.noise.constant * experiment.noise_mean
        self._from_noise_mean = abs(noise_mean) / math.sqrt(lam)

        self._sharp, self._why_loose = None, ""
        try:
            if not is_resolved:
                raise Unresolved("the quadrature does not resolve f_lambda")
            self._sharp = SharpBound(experiment, meter)
        except Unresolved as reason:
            if not follows_the_paper(self._options):
                raise ValueError(
                    f"there is no bound: {reason}. The looser one that would stand in covers only "
                    "the paper's schedule, with step=1, t0=1, theta in (1/2, 1] and no average"
                ) from None
            self._why_loose = str(reason)

        try:
            self._envelopes = envelopes_of(coordinate) if follows_the_paper(self._options) else []
        except ValueError:
            if self._sharp is None:
                raise
            self._envelopes = []
        self._assumptions[:0] = dict.fromkeys(a for e in self._envelopes for a in e.assumptions)

    def at(
        self, t: Floats, delta: float, is_enough: Callable[[Bound], NDArray[np.bool_]] | None = None
    ) -> Bound:
        """The bound. At the times where it `is_enough`, no more work goes into making it less."""
        in_k = in_rho = NormBounds(*np.full((4, *t.shape), math.inf))
        if self._sharp:
            in_k, in_rho = self._sharp.at(t)
        total, mse = in_k.quantile(delta), in_k.rms**2
        # The init, total and mse of each envelope's bound, and then of the sharp one.
        found = np.full((len(self._envelopes) + 1, 3, *t.shape), math.inf)
        found[-1] = np.minimum(in_k.centre, total), total, mse
        is_open = np.full(t.shape, True)
        for is_rough in (True, False):
            if is_enough:
                is_open &= ~is_enough(self._least(t, delta, found, in_rho))
            for row, envelope in zip(found, self._envelopes, strict=False):
                bound = self._setting._proven(
                    t[is_open], self._options.theta, envelope, delta, self._distance, is_rough
                )
                row[:, is_open] = bound.init, bound.total, bound.mse
            _, least_total, least_mse = found[:-1].min(axis=0, initial=math.inf)
            is_open &= (least_total <= ROUGH_EXCESS * total) | (least_mse <= ROUGH_EXCESS**2 * mse)
        return self._least(t, delta, found, in_rho)

    def assumptions(self, t: Floats) -> tuple[str, ...]:
        return (*self._assumptions, *(self._sharp.assumptions(t) if self._sharp else ()))

    def _least(self, t: Floats, delta: float, found: Floats, in_rho: NormBounds) -> Bound:
        # The bounds are numbers fixed in advance, so the least of them holds too.
        inits, totals, mses = found.swapaxes(0, 1)
        init = np.take_along_axis(inits, totals.argmin(axis=0)[None], 0)[0]
        total, mse, c_k = totals.min(axis=0), mses.min(axis=0), self._setting.c_k
        error_rho = np.minimum(c_k * total, in_rho.quantile(delta)) + c_k * self._from_noise_mean
        rms_rho = np.minimum(c_k * np.sqrt(mse), in_rho.rms)
        bias, approximation = np.minimum(rms_rho, in_rho.bias), self._approximation
        if shift := self._from_noise_mean:
            init, total, mse = init + shift, total + shift, (np.sqrt(mse) + shift) ** 2
            rms_rho, bias = rms_rho + c_k * shift, bias + c_k * shift

        at_last = [each.flat[np.argmax(t)] if t.size else 0 for each in totals[:-1]]
        envelope = self._envelopes[int(np.argmin(at_last))] if at_last else NO_DECAY
        return Bound(
            t=t[()],
            init=init[()],
            samp_sq=np.square(np.minimum(total - init, 1e154))[()],
            total=total[()],
            mse=mse[()],
            proven=not self.assumptions(t),
            assumptions=self.assumptions(t),
            setting=self._setting,
            mixing=envelope,
            init_distance=self._distance,
            delta=delta,
            error_rho=error_rho[()],
            error_total=(error_rho + approximation)[()],
            mse_rho=np.square(rms_rho)[()],
            mse_total=(rms_rho**2 + 2 * bias * approximation + approximation**2)[()],
            why_loose=self._sharp.why_loose(t) if self._sharp else self._why_loose,
        )


def _learner_assumptions(experiment: Experiment) -> list[str]:
    """The ways in which the learner may differ from the iteration that the theorems cover."""
    engine, tol, assumptions = experiment.start.final_engine, experiment.options.tol, []
    if not engine.exact and tol > COARSEST_TOL:
        assumptions.append(f"the engine's own deviation, up to about tol={tol:g}, is left out")
    space, atoms = engine.space, experiment.resolved.chains[0].atoms
    if space.terms.largest_diagonal_is_estimated and (
        atoms is None or space.terms.diagonal(atoms[0][:, None]).max() > space.c_k_squared
    ):
        assumptions.append("C_K was read off a grid; state it as the kernel's c_k")
    return assumptions


def _require_covered(experiment: Experiment) -> None:
    options, space = experiment.options, experiment.start.space
    if not options.fixed_lam:
        raise ValueError(
            "certify needs lam > 0, and constant: without that regularisation there is no f_lambda"
        )
    if experiment.resolved.noise.largest == math.inf:
        raise ValueError(
            "certify covers only bounded noise that is independent of the inputs and of its own "
            "past. expected_error and simulate take other noise"
        )
    if space.is_unbounded and not space.terms.bounded:
        raise ValueError(f"certify covers {options.kernel!r} only if you give the learner a domain")
    largest = 1 / (options.fixed_lam + space.c_k_squared)
    if (first := experiment.start.schedule.gamma(1)) > largest * (1 + 1e-12):
        raise ValueError(
            f"certify covers only steps that cannot overshoot: step <= 1, or gamma <= {largest:.4g}"
            f", but the first is {first:.4g}. expected_error and simulate take any schedule"
        )
    low, high = experiment.resolved.chains[0].support
    if not space.terms.bounded and (low < space.low[0] or high > space.high[0]):
        raise ValueError(
            f"the theorem needs K(x, x) to be bounded wherever the chain can go, but "
            f"{options.kernel!r} grows beyond the learner's domain; use a bounded marginal"
        )
