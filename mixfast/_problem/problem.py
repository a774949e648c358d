"""A regression problem whose inputs follow Markov chains."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike

from mixfast._chains.base import Chain, coordinate_of, require_own_draws
from mixfast._kernels.base import terms_of
from mixfast._kernels.custom import as_kernel
from mixfast._lib.checks import LARGEST, Floats, real
from mixfast._lib.threads import Pool
from mixfast._pickle import PickledByPublicName
from mixfast._problem.distance import DOUBTFUL, Ruler
from mixfast._problem.nystrom import Minimiser, minimiser
from mixfast._problem.quadrature import Quadrature
from mixfast._problem.regression import Regression
from mixfast._problem.sampled import Estimate
from mixfast._problem.solution import Solution, solution_from
from mixfast.kernels import Kernel

MOST_CHAINS = 3
# `solve` warns past these errors, relative to the target's root mean square.
SMOOTH_ACCURACY, ROUGH_ACCURACY = 1e-8, 1e-4


@dataclasses.dataclass(frozen=True)
class Problem(PickledByPublicName):
    """A source of samples: y = target(x) + uniform(-noise, noise), where x follows a chain.

    Parameters
    ----------
    chain : CopulaChain or FiniteChain, or a list of up to three
        The chains of a list are independent coordinates. A FiniteChain's inputs are its `values`.
    target : callable
        The regression function f_rho. It maps n inputs to n values. The inputs are an array of
        shape (n,) for a chain, and (n, d) for a list of d chains.
    noise : float, default 0.0
        The half-width of the noise.
    bound : float, optional
        sup |target|, if known. `certify` needs it for a proven bound.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> chain = mf.CopulaChain(mf.copulas.Frank(5))
    >>> problem = mf.Problem(chain, lambda x: np.sin(2 * np.pi * x), noise=0.3, bound=1)
    >>> round(problem.solve(mf.kernels.RBF(0.1), lam=0.01).approximation_error, 2)
    0.04
    """

    chain: Chain | Sequence[Chain]
    target: Callable[[Floats], ArrayLike]
    _: dataclasses.KW_ONLY
    noise: float = 0.0
    bound: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.chain, list):
            vars(self)["chain"] = tuple(self.chain)
        for chain in self._chains:
            if not isinstance(chain, Chain):
                raise TypeError(
                    f"chain must be a chain such as CopulaChain(copula), or a list of them, "
                    f"not {chain!r}"
                )
            _ = coordinate_of(chain).support  # A chain without one stationary law fails here.
        if not 1 <= len(self._chains) <= MOST_CHAINS:
            raise ValueError(f"a problem takes 1 to {MOST_CHAINS} chains, not {len(self._chains)}")
        if not callable(self.target):
            raise TypeError(f"target must be a function of an array, not {self.target!r}")
        vars(self)["noise"] = real("noise", self.noise, 0, LARGEST)
        if self.bound is not None:
            vars(self)["bound"] = real("bound", self.bound, 0, LARGEST)

    def solve(self, kernel: Kernel, lam: float) -> Solution:
        """Find f_lambda, the minimiser of E (f(x) - target(x))^2 + lam |f|_K^2.

        Parameters
        ----------
        kernel : Kernel or callable
        lam : float
            The regularisation, above 0.

        Returns
        -------
        Solution

        Warns
        -----
        RuntimeWarning
            If its estimated error passes 1e-8 of the target's size for RBF and polynomial
            kernels, or 1e-4 for the others. Also if `approximation_error` is uncertain by over 2%.
        """
        kernel = as_kernel(kernel)
        if real("lam", lam, 0, 1e50) == 0:
            raise ValueError("f_lambda needs lam > 0: without regularisation there is no minimiser")
        quadrature = regression_of(self).quadrature(kernel, float(lam))
        with Pool(None) as pool:
            found = minimiser(quadrature, float(lam), pool)
            residual = _approximation_error(found, quadrature, pool)
        promised = ROUGH_ACCURACY if terms_of(kernel).rough_nodes else SMOOTH_ACCURACY
        size = found.grid.norm(found.target_values)
        if found.accuracy > promised * size:
            warnings.warn(
                f"f_lambda is accurate only to about {found.accuracy:.0e}: "
                f"{len(found.values):,} quadrature nodes do not resolve this target, marginal "
                f"and kernel at lam={lam:g}",
                RuntimeWarning,
                stacklevel=2,
            )
        elif residual.uncertainty > DOUBTFUL * residual.value + promised * size:
            warnings.warn(
                f"approximation_error is {residual.value:.2g}, but is uncertain by about "
                f"{residual.uncertainty:.0e}: the target is too narrow for the quadrature, or "
                "grows too fast in the marginal's tail",
                RuntimeWarning,
                stacklevel=2,
            )
        return solution_from(kernel, found, residual.value)

    @property
    def _chains(self) -> tuple[Chain, ...]:
        return self.chain if isinstance(self.chain, tuple) else (self.chain,)


def _approximation_error(found: Minimiser, quadrature: Quadrature, pool: Pool) -> Estimate:
    assert found.check is not None
    ruler = Ruler(quadrature, found.space)
    if quadrature.is_settled:
        return ruler.from_target_on_fine_grid(found.values)
    return ruler.from_target(found.engine_on_box(), found.values, found.check.fine_on_coarse, pool)


def regression_of(problem: Problem) -> Regression:
    for chain in problem._chains:
        require_own_draws(chain)
    coordinates = tuple(map(coordinate_of, problem._chains))
    takes_rows = isinstance(problem.chain, tuple)
    return Regression(coordinates, problem.target, takes_rows, problem.noise, problem.bound)
