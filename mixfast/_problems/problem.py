"""The public `Problem`: where its inputs come from, its target and its noise.

`Problem` checks and holds what the user gave. `resolve_problem` turns that into a
`ResolvedProblem`, so a new kind of input or noise is added there.
"""

import contextlib
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mixfast._dependence.chains.base import (
    InputSource,
    MarkovChain,
    chain_source_of,
    require_own_draws,
)
from mixfast._dependence.chains.marginals import PicklesDistributions
from mixfast._dependence.processes.autoregression import (
    HELD_OUT,
    Autoregression,
    AutoregressionSource,
    is_driven_by,
)
from mixfast._dependence.processes.functions import InputFunction
from mixfast._dependence.processes.noise import Noise, NoiseModel, checked_law
from mixfast._dependence.processes.process import (
    PROCESS_HELD_OUT,
    Process,
    ProcessSource,
    gives_pairs,
    process_of_pairs,
    source_of,
)
from mixfast._dependence.processes.response import Response
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.kernels.custom import as_kernel
from mixfast._lib.checks import LARGEST, Floats, real, require_not_overridden
from mixfast._lib.text import briefly
from mixfast._lib.threads import Pool
from mixfast._lib.warnings import AccuracyWarning
from mixfast._pickle import PickledByPublicName
from mixfast._problems.distance import NOTABLE_UNCERTAINTY, L2Meter
from mixfast._problems.held_out import SampledMinimisers
from mixfast._problems.nystrom import Minimiser, Minimisers, require_finite_rank
from mixfast._problems.quadrature.rule import Quadrature
from mixfast._problems.quadrature.sampled import Measurement
from mixfast._problems.resolved import ResolvedProblem
from mixfast._problems.solution import Solution, solution_from
from mixfast._problems.spectrum import Spectrum, spectrum_of
from mixfast._problems.value_function import ValueFunction, reward_of

MOST_CHAINS = 64
# `solve` warns past these errors, relative to the target's root mean square.
SMOOTH_ACCURACY, ROUGH_ACCURACY = 1e-8, 1e-4


@dataclasses.dataclass(frozen=True)
class Problem(PicklesDistributions, PickledByPublicName):
    """A regression problem: y = target(x) + noise, where x follows a chain or a process.

    For other kinds of sample, see `response`, `autoregression`, `from_pairs` and
    `policy_evaluation`.

    Parameters
    ----------
    chain : CopulaChain, FiniteChain or Process, or a list of up to 64 chains
        The chains of a list are independent coordinates. A FiniteChain's inputs are its `values`.
    target : callable
        The regression function f_rho. It maps n inputs to n values, or for k outputs to the shape
        (n, k). The inputs are an array of shape (n,) in one dimension, and (n, d) for a list of
        chains or in more dimensions.
    noise : float, SciPy distribution or Noise, default 0.0
        A number a stands for the uniform law on (-a, a). A distribution must have the mean 0.
        Each output gets its own draws.
    response : callable, optional
        In place of noise, ``y = response(target(x), rng)`` for an array of the target's values.
        It must draw only from ``rng``. Errors are measured from the target, so that should be what
        the loss estimates: the log-odds for the logistic loss, or the mean for the squared loss.
    bound : float, optional
        A bound on ``|target|``, if one is known. Without it, `certify` reads that off a grid.
    autoregressive : bool, default False
        Whether y is the chain's own next value. `Problem.autoregression` sets it.
    paired : bool, default False
        Whether y comes from the chain's function. `Problem.from_pairs` sets it.
    discount : float, optional
        If y is a reward and the next state, their discount. `Problem.policy_evaluation` sets it.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> chain = mf.CopulaChain(mf.copulas.Frank(5))
    >>> problem = mf.Problem(chain, lambda x: np.sin(2 * np.pi * x), noise=0.3, bound=1)
    >>> round(problem.solve(mf.kernels.RBF(0.1), lam=0.01).approximation_error, 2)
    0.04

    Labels whose log-odds are the target:

    >>> def label(log_odds, rng):
    ...     return rng.logistic(log_odds) > 0
    >>> labels = mf.Problem(chain, lambda x: 4 * x - 2, response=label)
    """

    chain: MarkovChain | Process | Sequence[MarkovChain]
    target: Callable[[Floats], ArrayLike]
    _: dataclasses.KW_ONLY
    noise: Any = 0.0
    response: Callable[[Floats, np.random.Generator], ArrayLike] | None = None
    bound: float | None = None
    autoregressive: bool = dataclasses.field(default=False, repr=False)
    paired: bool = dataclasses.field(default=False, repr=False)
    discount: float | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.chain, list):
            vars(self)["chain"] = tuple(self.chain)
        if not isinstance(self.chain, Process):
            _check_chains(self.chain if isinstance(self.chain, tuple) else (self.chain,))
        if not callable(self.target):
            raise TypeError(f"target must be a function of an array, not {briefly(self.target)}")
        if not isinstance(self.noise, Noise):
            vars(self)["noise"] = checked_law(self.noise)
        if self.bound is not None:
            vars(self)["bound"] = real("bound", self.bound, 0, LARGEST)
        self._check_source_of_y()

    def _check_source_of_y(self) -> None:
        """Refuse parts that disagree on where y comes from, as `dataclasses.replace` may give."""
        if not (self.response is None or callable(self.response)):
            raise TypeError(
                f"response must be a function of (values, rng), not {briefly(self.response)}"
            )
        kinds = {
            "a response": self.response is not None,
            "pairs": self.paired,
            "an autoregression": self.autoregressive,
            "policy evaluation": self.discount is not None,
        }
        given = [name for name, is_given in kinds.items() if is_given]
        if (self.response is not None or self.paired) and self.noise != 0:
            given.append("noise")
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} would both make y; leave one out")
        if self.paired and not gives_pairs(self.chain):
            raise ValueError("this chain gives no y; to change it, call Problem.from_pairs again")
        if self.discount is not None and not (
            isinstance(values := self.target, ValueFunction)
            and (values.discount, values.chain) == (self.discount, self.chain)
        ):
            raise ValueError(
                "the target of policy evaluation is the value function of its chain and discount; "
                "to change them, call Problem.policy_evaluation again"
            )
        if self.autoregressive and not (
            isinstance(self.chain, Autoregression)
            and is_driven_by(self.chain, self.target, self.noise)
        ):
            raise ValueError(
                "the target and the noise of an autoregressive problem are those of its chain; "
                "to change them, call Problem.autoregression again"
            )

    @classmethod
    def autoregression(
        cls,
        g: Any,
        noise: Any = 0.5,
        order: int = 1,
        *,
        n_series: int = 1,
        thin: int = 1,
        held_out: int = HELD_OUT,
    ) -> "Problem":
        """The problem of learning g from the process x' = g(x) + noise, where y is the next value.

        Parameters
        ----------
        g : callable
            It maps n inputs to n values. An input is the last `order` values, newest first, so the
            array has the shape (n,) for order 1, and (n, order) otherwise. A ctypes function or a
            numba cfunc will do too, as `double g(double)` or `double g(int order, double *x)`.
        noise : float, SciPy distribution or Noise, default 0.5
            As for the class. If it has memory, g is not the regression function, and so the learner
            does not tend to it or to its f_lambda.
        order : int, default 1
            The number of past values in an input, from 1 to 1000.
        n_series : int, default 1
            With k, each value is a vector of k numbers, and there are k outputs. g then maps the
            shape (n, order * k) to (n, k).
        thin : int, default 1
            With k, only every k-th pair (x, y) is kept.
        held_out : int, default 524288
            The length of the stretch on which errors are measured.

        Returns
        -------
        Problem
            Its `chain` is an `Autoregression`, and its `autoregressive` is True.

        Examples
        --------
        >>> import numpy as np
        >>> import mixfast as mf
        >>> problem = mf.Problem.autoregression(lambda x: 0.9 * np.sin(2 * x), noise=0.5)
        >>> f = mf.KernelLearner(mf.kernels.RBF(0.5), gamma=0.05, lam=0, average=True)
        >>> mf.simulate(problem, f, [10**5], rng=0).error_total.round(2)
        array([[0.02]])

        A vector autoregression:

        >>> A = np.array([[0.5, 0.2], [-0.3, 0.6]])
        >>> mf.Problem.autoregression(lambda x: x @ A.T, n_series=2).chain.sample(100).shape
        (100, 2)
        """
        chain = Autoregression(g, noise, order, n_series=n_series, held_out=held_out).thin(thin)
        return cls(chain, g, noise=noise, autoregressive=True)

    @classmethod
    def from_pairs(
        cls,
        sample: Callable[[int, np.random.Generator, Any], tuple[ArrayLike, ArrayLike, Any]],
        target: Callable[[Floats], ArrayLike],
        dim: int = 1,
        *,
        thin: int = 1,
        held_out: int = PROCESS_HELD_OUT,
    ) -> "Problem":
        """The problem of learning from pairs (x, y) that a function of your own draws.

        Parameters
        ----------
        sample : callable
            ``sample(n, rng, state)`` returns ``(x, y, state)``, under the rules for a `Process`.
            y has the shape (n,), or (n, k) for k outputs. For a `KernelTD` it has the shape
            (n, 1 + dim): the reward, and then the next state.
        target : callable
            The function from which errors are measured, as for the class. Nothing checks that it
            is the mean of y, so there is no f_lambda.
        dim : int, default 1
            The number of coordinates of an input.
        thin : int, default 1
            With k, only every k-th pair is kept.
        held_out : int, default 131072
            The length of the stretch on which errors are measured.

        Returns
        -------
        Problem
            Its `chain` is the `Process` of the inputs, and its `paired` is True.

        Examples
        --------
        >>> import mixfast as mf
        >>> def noisy_inputs(n, rng, state):
        ...     signal = rng.normal(size=n)
        ...     return signal + rng.normal(size=n), signal, None
        >>> problem = mf.Problem.from_pairs(noisy_inputs, lambda x: x / 2)
        >>> f = mf.KernelLearner(mf.kernels.Linear(), gamma=0.01, lam=0, average=True)
        >>> mf.simulate(problem, f, [10**6], rng=0).error_total.round(2)
        array([[0.]])
        """
        return cls(process_of_pairs(sample, dim, held_out).thin(thin), target, paired=True)

    @classmethod
    def policy_evaluation(
        cls,
        chain: MarkovChain | Sequence[MarkovChain],
        reward: Callable[[Floats], ArrayLike] | ArrayLike,
        discount: float,
        *,
        noise: Any = 0.0,
    ) -> "Problem":
        """The problem of learning a chain's value function from its steps, with a `KernelTD`.

        A sample is a state x, the reward ``reward(x) + noise``, and the next state.

        Parameters
        ----------
        chain : CopulaChain or FiniteChain, or a list of FiniteChain
            The states under the policy.
        reward : callable or array_like of shape (S,)
            The mean reward, as a function like a target. For a FiniteChain it may be an array.
        discount : float
            At least 0, and below 1. The learner must have the same.
        noise : float, SciPy distribution or Noise, default 0.0
            The noise in the rewards, as for the class.

        Returns
        -------
        Problem
            Its `target` is the true `ValueFunction`, from which errors are measured.

        Examples
        --------
        >>> import mixfast as mf
        >>> chain = mf.CopulaChain(mf.copulas.Frechet(0.2, 0))
        >>> problem = mf.Problem.policy_evaluation(chain, lambda x: x, discount=0.5)
        >>> (9 * problem.target([0, 1])).round(6)
        array([ 4., 14.])
        >>> v = mf.KernelTD(mf.kernels.RBF(1), discount=0.5, gamma=0.1, lam=0, average=1000)
        >>> mf.simulate(problem, v, [10**6], rng=0).error_total.round(1)
        array([[0.]])
        """
        values = ValueFunction(chain, reward, discount)
        return cls(chain, values, noise=noise, discount=values.discount)

    def solve(self, kernel: Kernel, lam: float) -> Solution:
        """Find the regularised solution f_lambda, which is the limit of a `KernelLearner`.

        It minimises ``E (f(x) - target(x))^2 + lam |f|_K^2``, and is found by Nyström's method.

        Parameters
        ----------
        kernel : Kernel or callable
            The kernel K.
        lam : float
            The regularisation. 0 gives the least-squares fit of least K-norm. It needs finite
            chains, or a kernel of finite rank such as `Linear` or `Polynomial`.

        Returns
        -------
        Solution
            The function, with its K-norm and its distance from the target.

        Warns
        -----
        AccuracyWarning
            If its estimated error passes 1e-8 of the target's size for RBF and polynomial
            kernels, or 1e-4 for the others. Also if `approximation_error` is uncertain by over 2%.
            For a process or over three chains, see the solution's `accuracy` instead.
        """
        kernel = as_kernel(kernel)
        lam, resolved = real("lam", lam, 0, 1e50), resolve_problem(self)
        if kind := resolved.kind_without_f_lambda:
            raise ValueError(
                f"solve does not cover {kind}, where a learner need not tend to the target's "
                "f_lambda. For that function, solve Problem(problem.chain, problem.target)"
            )
        if resolved.target_at.shape:
            raise ValueError("solve does not cover several outputs; solve a problem for each")
        if lam == 0 and resolved.distinct_inputs == math.inf:
            require_finite_rank(terms_of(kernel))
        if resolved.is_sampled:
            return _sampled_solution(resolved, kernel, lam)
        quadrature = resolved.quadrature(kernel, lam)
        with Pool(None) as pool:
            found = Minimisers(quadrature).at(lam, pool)
            residual = approximation_error(found, quadrature, pool)
        promised = ROUGH_ACCURACY if terms_of(kernel).rough_nodes else SMOOTH_ACCURACY
        size = found.grid.norm(found.target_values)
        if found.accuracy > promised * size:
            warnings.warn(
                f"f_lambda is accurate only to about {found.accuracy:.0e}: "
                f"{len(found.values):,} quadrature nodes do not resolve this target, marginal "
                f"and kernel at lam={lam:g}",
                AccuracyWarning,
                stacklevel=2,
            )
        elif residual.uncertainty > NOTABLE_UNCERTAINTY * residual.value + promised * size:
            warnings.warn(
                f"approximation_error is {residual.value:.2g}, but is uncertain by about "
                f"{residual.uncertainty:.0e}: the target is too narrow for the quadrature, or "
                "grows too fast in the marginal's tail",
                AccuracyWarning,
                stacklevel=2,
            )
        return solution_from(kernel, found, residual.value)

    def spectrum(self, kernel: Kernel) -> Spectrum:
        """The eigenvalues of the kernel's integral operator under the inputs' stationary law.

        Parameters
        ----------
        kernel : Kernel or callable
            The kernel K.

        Returns
        -------
        Spectrum
            The largest eigenvalues, with the effective dimension and targets of a given smoothness.
        """
        return spectrum_of(resolve_problem(self), as_kernel(kernel))


def _check_chains(chains: tuple[Any, ...]) -> None:
    for chain in chains:
        if isinstance(chain, Process):
            raise TypeError("a Process cannot be one of a list; let it make all the coordinates")
        if not isinstance(chain, MarkovChain):
            raise TypeError(
                "chain must be a chain such as CopulaChain(copula), a list of them, or a Process, "
                f"not {briefly(chain)}"
            )
        _ = chain_source_of(chain).marginals[0].support  # This needs one stationary law.
    if not 1 <= len(chains) <= MOST_CHAINS:
        raise ValueError(f"a problem takes 1 to {MOST_CHAINS} chains, not {len(chains)}")


def _sampled_solution(resolved: ResolvedProblem, kernel: Kernel, lam: float) -> Solution:
    held_out = resolved.held_out
    targets = resolved.target_at(held_out.cloud.points)
    with Pool(None) as pool:
        sampled = SampledMinimisers(held_out, targets, resolved.space(kernel)).at(lam, pool)
    return solution_from(kernel, sampled.found, held_out.norm(sampled.on_points - targets).value)


def approximation_error(found: Minimiser, quadrature: Quadrature, pool: Pool) -> Measurement:
    """The L2 distance of f_lambda from the target."""
    assert found.check is not None
    meter = L2Meter(quadrature, found.space)
    on_grids = [found.values, found.check.fine_on_coarse][: len(meter.grids)]
    norms = meter.norms(meter.references(None), on_grids)
    return meter.from_target(norms, functools.cache(found.engine_on_box), pool)


def resolve_problem(problem: Problem, start: Any = None) -> ResolvedProblem:
    """The problem's sources, target and noise, each behind its checked interface.

    `start` is the state before the first input: for a list of chains, one or one for each.
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, not {briefly(problem)}")
    sources, starts, target = _input_sources(problem.chain), [start], problem.target
    takes_rows = isinstance(problem.chain, tuple) or sources[0].dim > 1
    if isinstance(problem.chain, tuple):
        starts = list(start) if hasattr(start, "__len__") else starts * len(sources)
        if len(starts) != len(sources):
            raise ValueError(f"start must have one state for each of the {len(sources)} chains")
    checked = tuple(each.checked_start(at) for each, at in zip(sources, starts, strict=True))
    target_at, reward = InputFunction(target, "target", takes_rows, problem.bound), None
    if problem.autoregressive and isinstance(source := sources[0], AutoregressionSource):
        shape = source.output_shape
        target_at = dataclasses.replace(target_at, function=source.function, shape=shape)
    elif isinstance(target, ValueFunction):
        _ = target.accuracy  # One that cannot be found fails here.
        reward = None if problem.discount is None else reward_of(target)
    else:
        target_at = _with_shape(target_at, sources, checked)
    return ResolvedProblem(
        sources,
        checked,
        target_at,
        NoiseModel.of(problem.noise, takes_rows, math.prod(target_at.shape)),
        problem.autoregressive,
        problem.paired,
        None if problem.response is None else Response(problem.response),
        reward,
        problem.discount,
    )


def _with_shape(
    target: InputFunction, sources: Sequence[Any], starts: Sequence[Any]
) -> InputFunction:
    """The target with its number of outputs. If it fails here, the set-up or a run says more."""
    levels, first = (np.arange(7) + 0.382) / 7, sources[0]
    with contextlib.suppress(Exception):
        if not isinstance(first, ProcessSource):
            return target.with_shape_at(np.column_stack([c.quantile(levels) for c in sources]))
        # A process may be slow, and the limits are yet to be checked, so any inputs come first.
        with contextlib.suppress(Exception):
            return target.with_shape_at(np.tile(levels[:, None], first.dim))
        return target.with_shape_at(first.identifying_values(starts[0])[:, : first.dim])
    return target


def resolve_plain_problem(problem: Problem, start: Any = None) -> ResolvedProblem:
    """`resolve_problem` for callers that would ignore a subclass's `solve`, so it is refused."""
    resolved = resolve_problem(problem, start)
    require_not_overridden(problem, ["solve"], "Pass a plain Problem")
    return resolved


def _input_sources(given: Any) -> tuple[InputSource, ...]:
    if isinstance(given, Process):
        return (source_of(given),)
    chains = given if isinstance(given, tuple) else (given,)
    for chain in chains:
        require_own_draws(chain)
    return tuple(map(chain_source_of, chains))
