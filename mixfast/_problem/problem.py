"""A regression problem whose inputs follow Markov chains."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mixfast._chains.finite_chain import FiniteChain
from mixfast._engines.settings import Setup, as_kernel, require_valid_box
from mixfast._kernels.terms import dimension_of
from mixfast._lib.checks import LARGEST, Floats, floats, real
from mixfast._lib.threads import Pool
from mixfast._problem.grid import Grid
from mixfast._problem.quadrature import Chain, box_of, grids_for
from mixfast._problem.solution import Nystrom, Solution
from mixfast.kernels import Kernel

MOST_CHAINS = 3
# `solve` warns past these errors, relative to the target's root mean square.
SMOOTH_ACCURACY, ROUGH_ACCURACY = 1e-8, 1e-4


@dataclasses.dataclass(frozen=True)
class Problem:
    """y = target(x) + uniform(-noise, noise), with x following a chain.

    Attributes:
        chain: A chain, or a list of up to three as independent coordinates. A FiniteChain's
            inputs are its `values`.
        target: f_rho. It maps an array of n inputs to n values. The array is (n,) for a chain,
            and (n, d) for a list of d.
        noise: The half-width of the noise.
        bound: sup |target|, if known.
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
            chain._support()  # A finite chain without one stationary law should fail here.
        if not 1 <= len(self._chains) <= MOST_CHAINS:
            raise ValueError(f"a problem takes 1 to {MOST_CHAINS} chains, not {len(self._chains)}")
        if not callable(self.target):
            raise TypeError(f"target must be a function of an array, not {self.target!r}")
        vars(self)["noise"] = real("noise", self.noise, 0, LARGEST)
        if self.bound is not None:
            vars(self)["bound"] = real("bound", self.bound, 0, LARGEST)

    def solve(self, kernel: Kernel, lam: float) -> Solution:
        """f_lambda: the minimiser of E (f(x) - target(x))^2 + lam |f|_K^2.

        It warns if its estimated error passes 1e-8 of the target's size for RBF and polynomial
        kernels, or 1e-4 for the others.
        """
        kernel = as_kernel(kernel)
        if real("lam", lam, 0, 1e50) == 0:
            raise ValueError("f_lambda needs lam > 0: without regularisation there is no minimiser")
        with Pool(None) as pool:
            solution = self._solve(kernel, float(lam), pool)
        nystrom = solution._nystrom
        promised = SMOOTH_ACCURACY if all(t.smooth for t in kernel._terms) else ROUGH_ACCURACY
        if solution.accuracy > promised * nystrom.grid.norm(nystrom.target_values):
            warnings.warn(
                f"f_lambda is accurate only to about {solution.accuracy:.0e}: "
                f"{len(nystrom.values):,} quadrature nodes do not resolve this target, marginal "
                f"and kernel at lam={lam:g}",
                RuntimeWarning,
                stacklevel=2,
            )
        return solution

    @property
    def _chains(self) -> tuple[Chain, ...]:
        return self.chain if isinstance(self.chain, tuple) else (self.chain,)

    @property
    def _distinct_inputs(self) -> float:
        return math.prod(len(c.P) if isinstance(c, FiniteChain) else math.inf for c in self._chains)

    def _target_at(self, points: Floats) -> Floats:
        """The checked target at (n, d) points."""
        # The target gets a copy, since it may work in place.
        x = points.copy() if isinstance(self.chain, tuple) else points[:, 0].copy()
        values = floats("the target's result", self.target(x))
        if values.shape not in ((len(x),), (len(x), 1)):
            raise ValueError(
                f"target must return one value for each input: given shape {x.shape}, "
                f"it returned shape {values.shape}"
            )
        values = values.reshape(-1)
        limit = LARGEST if self.bound is None else self.bound * (1 + 1e-12)
        if not (values.min() >= -limit and values.max() <= limit):
            row = np.argmin(np.abs(values) <= limit)
            rule = "finite and within 1e100" if self.bound is None else f"within bound={self.bound}"
            raise ValueError(f"target is {values[row]} at x = {points[row]}, but must be {rule}")
        return values

    def _setup(self, kernel: Kernel, lam: float) -> Setup:
        """For holding functions of this kernel wherever the chains go."""
        if dimension_of(kernel._terms) not in (None, len(self._chains)):
            raise ValueError(
                f"the kernel has {dimension_of(kernel._terms)} length scales, but the problem "
                f"has {len(self._chains)} input coordinates"
            )
        low, high = box_of(self._chains)
        c_k_squared = require_valid_box(kernel._terms, low, high)
        return Setup(kernel._terms, low, high, c_k_squared=c_k_squared, lam=lam)

    def _grids(self, setup: Setup) -> tuple[Grid, Grid]:
        return grids_for(self._chains, self._target_at, setup)

    def _solve(self, kernel: Kernel, lam: float, pool: Pool) -> Solution:
        setup = self._setup(kernel, lam)
        fine, coarse = (Nystrom.solve(setup, g, self._target_at, pool) for g in self._grids(setup))
        return Solution(fine, coarse, pool)


Problem.__module__ = "mixfast"
