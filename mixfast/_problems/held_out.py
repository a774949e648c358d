"""Points that stand in for a stationary law, where it is unknown or has too many dimensions.

A process gives a thinned path of its own (`HeldOutPath`), and over three chains give randomly
shifted Sobol points (`SobolPoints`). Norms on them have standard errors from batch means, and
f_lambda from solving again on each part of the points.

References
----------
B. M. Hill (1975), A simple general approach to inference about the tail of a distribution. Annals
of Statistics 3, 1163-1174.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfast._core.dense import cholesky, distances, dot, product, solve_factored
from mixfast._dependence.chains.base import ChainSource
from mixfast._dependence.chains.generators import Generators
from mixfast._dependence.processes.process import ProcessSource
from mixfast._learning.engines.base import Engine
from mixfast._learning.engines.choice import choose_engine, engine_to_hold
from mixfast._learning.engines.structured_sums import LineSum
from mixfast._learning.space import Space
from mixfast._lib.checks import LARGEST, Floats
from mixfast._lib.limits import require_memory, require_time_to_simulate
from mixfast._lib.threads import Pool
from mixfast._numerics.quadrature import Cloud, unit_of
from mixfast._problems.interpolation import Interpolation
from mixfast._problems.nystrom import GridSolution, Minimiser, NystromSystem
from mixfast._problems.quadrature.sampled import Measurement

# The most points that are kept.
MOST_POINTS = 2**15
# A function that takes over COSTLY nanoseconds a value is evaluated at every STRIDE-th point.
COSTLY, STRIDE = 2000.0, 8
# The number of batch means. A quarter as many, of longer batches, are tried too.
BATCHES = 32
# f_lambda is found again on each of so many parts, for its standard error.
PARTS = 4
# The relative residuals to which it is found: on all the points, and on a part.
RESIDUAL, PART_RESIDUAL = 1e-11, 1e-7
# A path is this many times as long as its burn-in, in which the process forgets its start.
BURN_IN = 16
# If one point carries the first share of a mean, the tail is examined. The second is refused.
NOTABLE_SHARE, MOST_SHARE = 0.05, 0.5
# A mean is infinite if the tail's index is 1 or less. Its estimate is good to about a tenth.
LEAST_TAIL_INDEX = 1.1
# The share of a path's range by which an input may pass it, and not count as outside.
MARGIN = 0.05
# The seed of the points. Runs have seeds of their own, which never give the same draws.
SEED = 0x6D69786661737400


class HeldOut:
    """A sample of the stationary law, of equal weights.

    Its consecutive parts are nearly independent, and every STRIDE-th point is a fair sample too.
    """

    cloud: Cloud
    # For warnings: what it is called, and how to make it more accurate.
    name: str
    remedy: str

    @property
    def sparse_stride(self) -> int:
        """The stride at which to evaluate a costly function."""
        return STRIDE if len(self.cloud.points) > MOST_POINTS // 4 else 1

    def every(self, stride: int) -> Cloud:
        """Every point, or with the `sparse_stride` a fair sample of them."""
        return self._sparse_cloud if stride > 1 else self.cloud

    @functools.cached_property
    def _sparse_cloud(self) -> Cloud:
        return Cloud(self.cloud.points[:: self.sparse_stride])

    def check_tails(self, space: Space, target_values: Floats) -> None:
        """Refuse a target or a kernel whose mean square the points cannot estimate."""
        squares = {
            "the target's square": np.square(target_values / unit_of(target_values)),
            "K(x, x)": space.terms.diagonal(self.cloud.points),
        }
        for name, values in squares.items():
            if values.max() <= NOTABLE_SHARE * values.sum():
                continue
            if (share := values.max() / values.sum()) > MOST_SHARE or _is_tail_too_heavy(values):
                raise ValueError(
                    f"one point of {self.name} carries {share:.0%} of the mean of {name}, so that "
                    "mean is infinite or cannot be estimated. Use lighter tails, a bounded target "
                    "and kernel, or wider peaks"
                )

    def norm(self, values: Floats) -> Measurement:
        """The L2 norm of a function with these values, and its standard error by batch means."""
        return Measurement(*sampled_distances(values, np.zeros((1, len(values))))[:, 0].tolist())


def sampled_distances(values: Floats, others: Floats) -> Floats:
    """A row of distances from these values to each of `others`, and one of standard errors."""
    norms = distances(values[None], others, None, BATCHES)[:, 0]
    units = np.maximum(norms.max(axis=1), 1e-300)
    return by_batch_means((norms / units[:, None]) ** 2 / len(values)) * units


def by_batch_means(squares: Floats) -> Floats:
    """Norms and their standard errors, from each batch's part of their squares on the last axis."""
    sums = product(squares.reshape(-1, BATCHES), _contrasts())
    variances = np.add.reduceat(np.square(sums[:, 1:]), [0, BATCHES], axis=1)
    # Longer batches are noisier, but see more of a long memory.
    total, variance = sums[:, 0], np.maximum(variances[:, 0], variances[:, 1])
    return np.sqrt([total, variance / np.maximum(4 * total, 1e-300)]).reshape(
        2, *squares.shape[:-1]
    )


@functools.cache
def _contrasts() -> Floats:
    """Columns for the batches' sum, and for deviations whose squares sum to its variance.

    Those are first of the batches, and then of runs of four.
    """
    deviations = [
        (np.eye(n) - 1 / n).repeat(BATCHES // n, axis=0) / math.sqrt(1 - 1 / n)
        for n in (BATCHES, BATCHES // 4)
    ]
    return np.column_stack([np.ones(BATCHES), *deviations])


def _is_tail_too_heavy(values: Floats) -> bool:
    """Whether the mean is infinite, by Hill's estimator of the tail index on the top hundredth."""
    least, *largest = np.sort(values)[-max(32, len(values) // 100) :]
    return bool(least <= 0 or np.log(np.divide(largest, least)).mean() * LEAST_TAIL_INDEX > 1)


class SobolPoints(HeldOut):
    """Digitally shifted Sobol points, for more independent chains than a grid could serve."""

    name = "the sample of the chains' law"
    remedy = "A larger lam or fewer input coordinates would help"

    def __init__(self, chains: Sequence[ChainSource]) -> None:
        from scipy.stats import qmc

        dim, scale = len(chains), 2**30
        net = qmc.Sobol(dim, scramble=False).random(MOST_POINTS // PARTS)
        # The start of a Sobol sequence is well spread by itself, so put it at every STRIDE-th row.
        digits = (scale * net).astype(np.int64).reshape(STRIDE, -1, dim).swapaxes(0, 1)
        shifts = np.random.default_rng(SEED).integers(scale, size=(PARTS, 1, 1, dim))
        levels = ((digits ^ shifts).reshape(-1, dim) + 0.5) / scale
        columns = [chain.quantile(u) for chain, u in zip(chains, levels.T.copy(), strict=True)]
        self.cloud = Cloud(np.column_stack(columns))


class HeldOutPath(HeldOut):
    """A long path of a process, which messages and the manual call the held-out stretch.

    One state is kept from each equal part of it, in order. `low` and `high` bound the whole path.
    """

    name, remedy = "the held-out stretch", "A larger held_out may help"

    def __init__(self, source: ProcessSource, start: Any) -> None:
        request = f"Drawing the held-out stretch of {source.held_out:,} states"
        require_time_to_simulate(
            seconds_to_hold_out(source), request, "Lower held_out or thin less"
        )
        source.require_repeatable(start)
        n_points = min(source.held_out, MOST_POINTS) // (BATCHES * STRIDE) * (BATCHES * STRIDE)
        require_memory(64 * n_points * source.dim, "Holding a stretch of the process", "Lower dim")
        stride, burn_in = source.held_out / n_points, source.held_out // BURN_IN
        # At random within the parts, since even steps could alias with a cycle.
        edges = burn_in + np.rint(stride * np.arange(n_points + 1)).astype(np.int64)
        kept = np.random.default_rng(SEED).integers(edges[:-1], edges[1:])
        points, passed = np.empty((n_points, source.dim)), 0
        self.low, self.high = np.full(source.dim, np.inf), np.full(source.dim, -np.inf)
        stream = source.stream(Generators.of(SEED + 1), start)
        for piece in stream.pieces(int(edges[-1])):
            x = piece[:, 0, : source.dim]
            here = slice(*np.searchsorted(kept, [passed, passed + len(x)]))
            points[here], passed = x[kept[here] - passed], passed + len(x)
            self.low = np.minimum(self.low, x.min(axis=0, initial=np.inf))
            self.high = np.maximum(self.high, x.max(axis=0, initial=-np.inf))
        self.cloud = Cloud(points)
        _require_mixing(source, points)

    def check_tails(self, space: Space, target_values: Floats) -> None:
        # A process that has converged to a point varies only by rounding.
        if (np.ptp(self.cloud.points, axis=0) > 1e-9 * (self.high - self.low)).any():
            super().check_tails(space, target_values)

    def count_outside(self, x: Floats) -> tuple[Any, int]:
        """On some steps of x, each run's largest count beyond the range on one axis; how many."""
        some, margin = x[:: 1 + len(x) // 256], MARGIN * (self.high - self.low)
        is_outside = (some < self.low - margin) | (some > self.high + margin)
        return is_outside.sum(axis=0).max(axis=-1), len(some)

    def likely_range(self) -> tuple[Floats, Floats]:
        """A box that even a long run should stay in, by extrapolating each tail."""
        levels = np.array([3e-2, 3e-3, 3e-4])
        margins = []
        for side in (-self.cloud.points, self.cloud.points):
            nearer, farther = np.diff(np.quantile(side, 1 - levels, axis=0), axis=0)
            growth = np.clip(farther / np.maximum(nearer, 1e-300), 0, 3)
            # The sum of the gaps between the quantiles of ten more decades.
            margins.append(farther * sum((1.15 * growth) ** decade for decade in range(1, 11)))
        least = 0.1 * (self.high - self.low) + 1e-9 * (1 + np.abs(self.low))
        low, high = self.low - least - margins[0], self.high + least + margins[1]
        return np.maximum(low, -LARGEST), np.minimum(high, LARGEST)


def seconds_to_hold_out(source: ProcessSource) -> float:
    return 1e-9 * source.draw_cost * source.held_out * (1 + 1 / BURN_IN)


def _require_mixing(source: ProcessSource, points: Floats) -> None:
    """Refuse a drift: in a process that mixes, long batches have about one mean and spread."""
    scaled = points / unit_of(points)
    for values in (scaled, np.abs(scaled - np.median(scaled, axis=0))):
        means = values.reshape(BATCHES, -1, source.dim).mean(axis=1)
        if (means.var(axis=0) > 0.3 * values.var(axis=0) + 1e-24).any():
            raise ValueError(
                f"{source.process!r} drifts over its held-out stretch of {source.held_out:,} "
                "states, so errors cannot be measured there. If it has a stationary law, raise "
                "held_out"
            )


class SampledMinimiser(NamedTuple):
    """f_lambda for held-out points, and its values there. Its accuracies are standard errors."""

    found: Minimiser
    on_points: Floats
    accuracy_rho: float
    # The stride of the points on which it was solved.
    stride: int


class SampledMinimisers:
    """f_lambda on held-out points, for any lam. Solving on PARTS parts gives standard errors."""

    def __init__(self, held_out: HeldOut, target_values: Floats, space: Space) -> None:
        held_out.check_tails(space, target_values)
        engine, self._whole = choose_engine(space), held_out.cloud
        is_costly = engine.quadratic or engine.value_cost() > COSTLY
        self._space, self._stride = space, held_out.sparse_stride if is_costly else 1
        self._cloud, self._targets = held_out.every(self._stride), target_values[:: self._stride]
        # On a line, the sums of a rough kernel are quick at all the points.
        self.interpolation = None
        if not LineSum.of(space.terms, space.dim):
            self.interpolation = Interpolation.of(space.terms, held_out.cloud, BATCHES)
        # The interpolation, if it is on the points where f_lambda is solved.
        self._low_rank = low_rank = self.interpolation if self._stride == 1 else None
        factor = low_rank.kernel_matrix if low_rank else None
        self._system = NystromSystem(space.terms, self._cloud, self._targets, factor)

    def at(self, lam: float, pool: Pool) -> SampledMinimiser:
        engine, cloud, unit = self._engine(lam, RESIDUAL), self._cloud, self._system.unit
        whole = self._system.solve(lam, engine.product(cloud, cloud), pool, RESIDUAL)
        low_rank = self._low_rank
        if low_rank and max(low_rank.remaining, 1e-11 * self._space.c_k_squared) <= 1e-3 * lam:
            deviations, squared_k = self._parts_by_features(low_rank, lam, unit)
        else:
            deviations, squared_k = self._parts_by_solving(whole, lam, unit, pool)
        variances = np.square(deviations).sum(axis=0) / (PARTS * (PARTS - 1))
        largest, in_rho = (unit * math.sqrt(each) for each in (variances.max(), variances.mean()))
        in_k = unit * math.sqrt(abs(squared_k) / (PARTS * (PARTS - 1)))
        on_points = whole.values
        if self._stride > 1:
            on_points = engine.product(cloud, self._whole).times(whole.coefficients, pool)
        unsolved, unsolved_k = self._system.unsolved(whole, lam)
        found = Minimiser(self._space, *whole, max(largest, unsolved), max(in_k, unsolved_k))
        return SampledMinimiser(found, on_points, max(in_rho, unsolved), self._stride)

    def _engine(self, lam: float, residual: float) -> Engine:
        """An engine for this residual. An error in the kernel is magnified by C_K^2 / lam."""
        tol = max(residual * min(lam / self._space.c_k_squared, 1), 1e-15)
        return engine_to_hold(self._space, len(self._targets), tol=10.0 ** round(math.log10(tol)))

    @functools.cached_property
    def _parts(self) -> list[tuple[Cloud, NystromSystem]]:
        clouds = map(Cloud, np.split(self._cloud.points, PARTS))
        return [
            (cloud, NystromSystem(self._space.terms, cloud, targets))
            for cloud, targets in zip(clouds, np.split(self._targets, PARTS), strict=True)
        ]

    def _parts_by_solving(
        self, whole: GridSolution, lam: float, unit: float, pool: Pool
    ) -> tuple[Floats, float]:
        """Each part's solution less the whole one: its values, and the sum of squared K-norms."""
        engine, size = self._engine(lam, PART_RESIDUAL), len(self._targets) // PARTS
        deviations, squared_k = np.empty((PARTS, len(self._targets))), 0.0
        for k, (cloud, system) in enumerate(self._parts):
            own = system.solve(lam, engine.product(cloud, cloud), pool, PART_RESIDUAL).coefficients
            values = engine.product(cloud, self._cloud).times(own, pool)
            deviations[k] = deviation = (values - whole.values) / unit
            squared_k += dot(own / unit, deviation[k * size : (k + 1) * size])
            squared_k -= dot(whole.coefficients / unit, deviation)
        return deviations, squared_k

    def _parts_by_features(
        self, low_rank: Interpolation, lam: float, unit: float
    ) -> tuple[Floats, float]:
        """The same by ridge regression on the factor, if what that leaves out is far below lam."""
        grams, rights = (
            PARTS * each.reshape(PARTS, -1, *each.shape[1:]).sum(axis=1)
            for each in (low_rank.batch_grams, low_rank.inner_products(self._targets / unit))
        )
        systems = zip([grams.mean(axis=0), *grams], [rights.mean(axis=0), *rights], strict=True)
        whole, *parts = (solve_factored(*cholesky(gram, lam), right) for gram, right in systems)
        gaps = np.array(parts) - whole
        deviations = product(gaps * math.sqrt(len(self._targets)), low_rank.kernel_matrix.rows)
        return deviations, float(np.square(gaps).sum())
