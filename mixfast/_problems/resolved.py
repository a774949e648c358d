"""A problem as the rest of mixfast sees it: sources of inputs, a checked target, and noise."""

import copy
import dataclasses
import functools
import math
from typing import Any

import numpy as np

from mixfast._dependence.chains.base import FASTEST_DRAW, ChainSource, InputSource
from mixfast._dependence.processes.functions import InputFunction
from mixfast._dependence.processes.noise import NoiseModel
from mixfast._dependence.processes.process import ProcessSource
from mixfast._dependence.processes.response import Response
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.kernels.terms import Terms
from mixfast._learning.space import Space
from mixfast._lib.checks import LARGEST, Floats
from mixfast._problems.held_out import HeldOut, HeldOutPath, SobolPoints
from mixfast._problems.quadrature.panels import Scans
from mixfast._problems.quadrature.rule import SCAN_POINTS, Quadrature, Quadratures
from mixfast._problems.solution import SourceTarget
from mixfast.targets import Bernoulli, bump, sine

# Up to this many chains, integrals against the chains' law are taken on a grid.
MOST_ON_GRID = 3
# A target that makes more Python calls than this for each point is scanned at fewer points.
MOST_CALLS, SHARE_IF_SLOW = 16, 1 / 20


@dataclasses.dataclass(frozen=True, eq=False)
class ResolvedProblem:
    """A `Problem` in the form that simulations and theory use. `resolve_problem` makes it.

    Its sources are chains, whose stationary law is known, or else one process.
    """

    sources: tuple[InputSource, ...]
    # For each source, its checked state before the first input, or None.
    starts: tuple[Any, ...]
    target_at: InputFunction
    noise: NoiseModel
    # With either of these, y comes from the source, as its columns after the input.
    autoregressive: bool
    paired: bool
    # Otherwise y is this draw from the target's values, or else they plus the noise.
    response: Response | None
    # For policy evaluation, y is the reward plus the noise, and then the next input.
    reward: InputFunction | None
    discount: float | None
    # The scans of the target so far, which quadratures for several lam can share.
    _scans: Scans = dataclasses.field(default_factory=dict, init=False, repr=False)

    @functools.cached_property
    def dim(self) -> int:
        return sum(source.dim for source in self.sources)

    @property
    def chains(self) -> tuple[ChainSource, ...]:
        """The sources that are chains. A process has none."""
        return tuple(source for source in self.sources if isinstance(source, ChainSource))

    @property
    def marginals(self) -> list[ChainSource]:
        """A source for each coordinate of the chains."""
        return [each for chain in self.chains for each in chain.marginals]

    @property
    def kind_without_f_lambda(self) -> str:
        """Words for a problem whose target need not be the mean of y, or else ""."""
        if self.reward:
            return "policy evaluation"
        return "a response" if self.response else "a problem from pairs" if self.paired else ""

    @functools.cached_property
    def y_shape(self) -> tuple[int, ...]:
        """The shape of one sample's y."""
        if self.paired:
            assert self.process is not None
            width = self.process.identifying_values(self.starts[0]).shape[1] - self.dim
            return (width,) if width > 1 else ()
        return (1 + self.dim,) if self.reward else self.target_at.shape

    @property
    def process(self) -> ProcessSource | None:
        return self.sources[0] if isinstance(self.sources[0], ProcessSource) else None

    @property
    def is_sampled(self) -> bool:
        """Whether `held_out` stands in for the stationary law."""
        if len(self.chains) < self.dim and self.distinct_inputs == math.inf:
            return True  # A process, or vector states beside a continuous chain.
        return bool(self.process) or len(self.chains) > MOST_ON_GRID

    @functools.cached_property
    def held_out(self) -> HeldOut:
        return self.stretch if self.process else SobolPoints(self.chains)

    @functools.cached_property
    def stretch(self) -> HeldOutPath:
        assert self.process is not None
        return HeldOutPath(self.process, self.starts[0])

    @property
    def bound(self) -> float | None:
        """The user's bound on the target's size, if any."""
        return self.target_at.bound

    @property
    def distinct_inputs(self) -> float:
        return math.prod(each.n_values for each in self.sources)

    @property
    def sample_cost(self) -> float:
        """Nominal nanoseconds to draw one sample."""
        of_y = FASTEST_DRAW * (math.prod(self.target_at.shape) - 1 + bool(self.response))
        return sum(each.draw_cost for each in self.sources) + self.noise.draw_cost + of_y

    @property
    def steps_in_python(self) -> bool:
        """Whether each step of some chain takes a Python call, which a group of runs shares."""
        return any(each.steps_in_python for each in (*self.sources, self.noise.source) if each)

    def typical_inputs(self, n: int) -> Floats:
        """About n inputs from the stationary law, the same at every call."""
        if self.process:
            points = self.stretch.cloud.points
            return points[:: math.ceil(len(points) / n)]
        levels = np.random.default_rng(0).random((len(self.chains), n))
        return np.column_stack([c.quantile(u) for c, u in zip(self.chains, levels, strict=True)])

    def with_target(self, target_at: InputFunction) -> "ResolvedProblem":
        """A copy with another target. It shares the held-out points, if they have been drawn."""
        other = copy.copy(self)
        vars(other).update(target_at=target_at, _scans={})
        return other

    def outputs(self) -> list["ResolvedProblem"]:
        """For a target with several outputs, a problem with each, on which to measure errors."""
        if self.is_sampled:
            _ = self.held_out  # They share it.
        return [self.with_target(self.target_at.output(k)) for k in range(*self.target_at.shape)]

    def box(self) -> tuple[Floats, Floats]:
        """The inputs' range. An infinite end is cut where a step passes it with probability 1e-16.

        For a process it is the range of the held-out stretch.
        """
        return self._box

    @functools.cached_property
    def _box(self) -> tuple[Floats, Floats]:
        if self.process:
            low, high = self.stretch.low, self.stretch.high
        else:
            ends = np.array([2.0**-53, 1 - 2.0**-53])
            supports = np.array([each.support for each in self.marginals])
            cuts = np.array([each.quantile(ends) for each in self.marginals])
            low, high = np.where(np.isfinite(supports), supports, cuts).clip(-LARGEST, LARGEST).T
        # A chain with one value still needs a box around it.
        high = np.where(high > low, high, low + 1e-9 * (1 + np.abs(low)))
        return np.ascontiguousarray(low), np.ascontiguousarray(high)

    def quadrature(self, kernel: Kernel, lam: float, n_scanned: int = SCAN_POINTS) -> Quadrature:
        """A quadrature for the target and this kernel's functions, fine enough to find f_lambda."""
        return self.quadratures(kernel, n_scanned).for_lam(lam)

    def quadratures(self, kernel: Kernel, n_scanned: int = SCAN_POINTS) -> Quadratures:
        """The same for any lam."""
        space = self.space(kernel)
        most_nodes, n_scanned = 0, self.points_to_scan(n_scanned)
        is_sum_of_kernels = isinstance(self.target_at.function, SourceTarget)
        if is_sum_of_kernels and self.dim == 1 and space.terms.vectorised:
            # A sum of rough kernels has a kink at each centre. Resolving them all gains nothing.
            most_nodes = space.terms.rough_nodes
        return Quadratures(self.chains, self.target_at, space, most_nodes, n_scanned, self._scans)

    def points_to_scan(self, n_points: int) -> int:
        """How many of these points a scan for narrow features takes.

        It takes none if the target is known to have no such feature, and fewer if it is slow.
        """
        function = self.target_at.function
        if isinstance(function, SourceTarget):
            return 0
        # On the unit cube these are smooth. Theory asks for more points, and reports that it did.
        is_built_in = function is sine or function is bump or type(function) is Bernoulli
        if is_built_in and n_points <= SCAN_POINTS and all(c.is_uniform for c in self.chains):
            return 0
        x = np.column_stack([c.quantile((np.arange(64) + 0.382) / 64) for c in self.chains])
        is_slow = self.target_at.calls_per_point(x) > MOST_CALLS
        return round(n_points * SHARE_IF_SLOW) if is_slow else n_points

    def space(self, kernel: Kernel) -> Space:
        """The kernel's space of functions on the inputs' box."""
        return Space.on_box(self.checked_terms(kernel), *self.box())

    def checked_terms(self, kernel: Kernel) -> Terms:
        terms = terms_of(kernel)
        if terms.dim not in (None, self.dim):
            raise ValueError(
                f"the kernel has {terms.dim} length scales, but the problem has {self.dim} input "
                "coordinates"
            )
        return terms
