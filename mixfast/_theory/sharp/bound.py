"""The sharp bound for a problem and a learner: docs/proof.md, part 7.

A finite chain is used as it is. A copula chain is put on more and more cells, until a cheap
estimate of the error agrees with that on half as many, and with adaptive quadrature. Their largest
relative difference, the gap, is added to the bound twice over.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from mixfast._dependence.chains.base import DiscretisedChain
from mixfast._lib.checks import Floats
from mixfast._problems.error_meters import QuadratureMeter
from mixfast._problems.experiment import Experiment
from mixfast._problems.nystrom import Minimiser
from mixfast._theory.sharp.finite_model import ExactMoments, FiniteModel, Unresolved, finite_model
from mixfast._theory.sharp.mode_bounds import Corrector, Decomposition, ModeBounds
from mixfast._theory.within_cells import CellResidual, cell_residual, variance_inflation

CELLS = (32, 64, 128, 256, 512)
# The gap at which cells are fine enough, and the largest at which the sharp bound is used.
GOAL_GAP, LARGEST_GAP = 0.035, 0.12
# The exact steps: the nominal cost of them all, and their least and largest number.
EXACT_WORK, FEWEST_STEPS, MOST_STEPS = 1.6e9, 16, 20_000
# The times at which two sets of cells are compared. A gap counts at its neighbours too.
COMPARED_AT, NEIGHBOURS = np.rint(np.append(np.logspace(0, 20, 61), np.logspace(22, 300, 140))), 2
# Variation within the cells is ignored if it could add only this share to the squared residual.
NEGLIGIBLE_WITHIN = 1e-6
# The margin for rounding, and the rounding in the kernel that is listed as an assumption.
ROUNDING_UP, NOTABLE_ROUNDING = 1e-3, 1e-9
_TOO_COARSE = "the cells do not resolve the chain's moves, the kernel or the target"


class NormBounds(NamedTuple):
    """The theorem's four bounds in one norm: on the constant, the rest, the whole and the mean."""

    centre: Floats
    spread: Floats
    rms: Floats
    bias: Floats

    @classmethod
    def of(cls, parts: Decomposition, weights: Floats) -> "NormBounds":
        c, p, r = parts
        each = c, np.sqrt(p) + r, np.sqrt(c**2 + p) + r, c + r
        return cls(*(np.sqrt(sizes**2 @ weights) for sizes in each))

    def quantile(self, delta: float) -> Floats:
        """A bound that holds with probability 1 - delta, by Markov's inequality."""
        root = math.sqrt(delta)
        return np.minimum(self.centre + self.spread / root, self.rms / root)


@dataclasses.dataclass(frozen=True)
class _CellModel:
    """The finite model on one set of cells, with what its two recursions need."""

    cells: DiscretisedChain
    exact: ExactMoments
    corrector: Corrector
    average_from: float
    # The weights of the modes in the K-norm and in the rho-norm.
    weights: Floats

    @classmethod
    def on(cls, experiment: Experiment, n_cells: int) -> "_CellModel":
        try:
            cells = experiment.resolved.chains[0].discretised(n_cells)
        except ValueError as error:
            raise Unresolved(f"the chain has no usable set of states ({error})") from error
        if cells.may_leak:
            raise Unresolved("the checkerboard has too many blocks for cells to follow")
        return cls.with_residual(experiment, cells, cell_residual(cells, None))

    @classmethod
    def with_residual(
        cls, experiment: Experiment, cells: DiscretisedChain, added: CellResidual
    ) -> "_CellModel":
        model, gamma = finite_model(experiment, cells, added), experiment.start.schedule.gamma
        average_from = experiment.options.average or math.inf
        # The last mode is 0 at the midpoints, but between them it may match the one before.
        in_rho = np.append(model.mu[:-1], cells.is_approximate * model.mu[-2])
        weights = np.array([np.ones_like(in_rho), in_rho])
        return cls(cells, ExactMoments(model, gamma), Corrector(model), average_from, weights)

    @property
    def model(self) -> FiniteModel:
        return self.exact.model

    @property
    def floors(self) -> Floats:
        """In each norm, what rounding may hide."""
        size = np.linalg.norm(self.model.f_lambda) + np.linalg.norm(self.model.e_1)
        return (10 * self.model.rounding + 1e-12) * size * np.sqrt(self.weights[:, 0])

    def mode_bounds(self, t0: int, leading_only: bool = False) -> ModeBounds:
        return ModeBounds(self.exact, self.corrector, self.average_from, t0, leading_only)

    def leading_terms(self) -> "_LeadingTerms":
        with np.errstate(all="ignore"):
            parts = self.mode_bounds(FEWEST_STEPS, leading_only=True).at(COMPARED_AT)
        sizes = self.model.unit * np.array([NormBounds.of(parts, each) for each in self.weights])
        # At t = 1 the spread is only a margin.
        least = 1e-4 * sizes[:, 2] + 100 * self.model.unit * self.floors[:, None]
        memory = math.sqrt(self.corrector.memory)
        return _LeadingTerms(NormBounds(*sizes.swapaxes(0, 1)), least, memory)

    def gap_from(self, solution: Minimiser) -> float:
        """The gap in the norms of f_lambda and its residual, against adaptive quadrature."""
        model, grid = self.model, solution.grid
        ours = np.linalg.norm(model.f_lambda), math.sqrt(model.pi @ model.residual**2)
        theirs = solution.norm, grid.norm(solution.values - solution.target_values)
        least = 1e-9 * grid.norm(solution.target_values) * np.array([model.a[0] ** -0.5, 1])
        return float(_gap(model.unit * np.array(ours) - theirs, theirs + least))


class _LeadingTerms(NamedTuple):
    """A cheap estimate of the errors at COMPARED_AT, which has none of the bound's slack."""

    sizes: NormBounds
    # The size below which a difference does not count.
    least: Floats
    # The long-run standard deviation of k k'.
    memory: float

    def gaps_from(self, other: "_LeadingTerms") -> Floats:
        """At each compared time, the largest gap within a decade or so."""
        own, others = self.sizes, other.sizes
        in_centre = _gap(own.centre - others.centre, own.rms + self.least)
        in_spread = _gap(own.spread - others.spread, own.spread + self.least)
        gaps = np.pad(np.maximum(in_centre, in_spread), NEIGHBOURS)
        return sliding_window_view(gaps, 2 * NEIGHBOURS + 1).max(axis=1)


def _gap(differences: ArrayLike, sizes: ArrayLike) -> Floats:
    """The largest relative difference along the first axis."""
    return np.nan_to_num(np.abs(differences) / np.maximum(sizes, 1e-300), nan=1).max(axis=0)


class SharpBound:
    """The bound for one experiment. It raises `Unresolved` if it can be trusted at no time."""

    def __init__(self, experiment: Experiment, meter: QuadratureMeter) -> None:
        if experiment.resolved.chains[0].atoms is not None:
            on_cells, gaps = _CellModel.on(experiment, 0), None
        else:
            on_cells, gaps = _refined_cells(experiment, meter)
        self._on_cells, self._gaps = on_cells, gaps
        t0 = int(np.clip(EXACT_WORK / on_cells.exact.step_cost, FEWEST_STEPS, MOST_STEPS))
        self._modes = on_cells.mode_bounds(t0)

    def at(self, t: Floats) -> tuple[NormBounds, NormBounds]:
        """The bounds in the K-norm and in the rho-norm, in the shape of t."""
        model, gaps, found = self._on_cells.model, self._gaps_at(t.ravel()), []
        margin = ROUNDING_UP + 2 * gaps
        with np.errstate(all="ignore"):
            parts = self._modes.at(t.ravel())
            for weights, floor in zip(self._on_cells.weights, self._on_cells.floors, strict=True):
                sharp, R = NormBounds.of(parts, weights), model.R * math.sqrt(weights[0])
                # The crude bound R has the centre 0.
                crude = R * np.array([[0], [1], [1], [1]])
                is_useful = (sharp.rms < R) & (gaps <= LARGEST_GAP)
                best = NormBounds(*np.where(is_useful, sharp, crude))
                added = margin * np.array([best.rms, best.spread, best.rms, best.rms]) + floor
                found.append(NormBounds(*(model.unit * (best + added)).reshape(4, *t.shape)))
        return found[0], found[1]

    def assumptions(self, t: Floats) -> list[str]:
        model, found = self._on_cells.model, []
        if self._gaps is not None:
            gaps = self._gaps_at(t.ravel())
            found.append(
                f"the chain was put on {len(model.pi)} cells, and the bound raised by up to "
                f"{2 * gaps[gaps <= LARGEST_GAP].max(initial=0):.1%}: twice their gap from half as "
                "many cells, from quadrature, or from cells with the detail between them"
            )
        if model.rounding > NOTABLE_ROUNDING:
            found.append(
                f"rounding in the kernel moves f_t by no more than {10 * model.rounding:.0e} of "
                "the size of f_lambda and f_1"
            )
        return found

    def why_loose(self, t: Floats) -> str:
        unresolved = t.ravel()[self._gaps_at(t.ravel()) > LARGEST_GAP]
        more = f" and {len(unresolved) - 1} more" if len(unresolved) > 1 else ""
        return f"at t = {unresolved.min():.4g}{more}, {_TOO_COARSE}" if len(unresolved) else ""

    def _gaps_at(self, t: Floats) -> Floats:
        if self._gaps is None:
            return np.zeros(len(t))
        return np.interp(np.log(t), np.log(COMPARED_AT), self._gaps)


def _refined_cells(experiment: Experiment, meter: QuadratureMeter) -> tuple[_CellModel, Floats]:
    """The first set of cells that agrees with the one before, or else the last, and its gaps."""
    on_cells, gaps = _CellModel.on(experiment, CELLS[0]), np.ones(len(COMPARED_AT))
    leading, solution, is_within_checked = on_cells.leading_terms(), meter.minimiser, False
    assert solution is not None
    for n_cells in CELLS[1:]:
        try:
            on_cells = _CellModel.on(experiment, n_cells)
        except Unresolved:
            break
        leading, coarser = on_cells.leading_terms(), leading
        in_memory = float(_gap([leading.memory - coarser.memory], leading.memory))
        gaps = np.maximum(leading.gaps_from(coarser), max(in_memory, on_cells.gap_from(solution)))
        if is_within_checked := gaps.max() <= GOAL_GAP:
            gaps = np.maximum(gaps, _gaps_within_cells(experiment, meter, on_cells, leading))
        if gaps.max() <= GOAL_GAP:
            break
    if not is_within_checked and gaps.min() <= LARGEST_GAP:
        gaps = np.maximum(gaps, _gaps_within_cells(experiment, meter, on_cells, leading))
    if gaps.min() > LARGEST_GAP:
        raise Unresolved(_TOO_COARSE)
    return on_cells, gaps


def _gaps_within_cells(
    experiment: Experiment, meter: QuadratureMeter, on_cells: _CellModel, leading: _LeadingTerms
) -> Floats:
    """How much the target's variation within the cells could add, given the chain's memory."""
    cells, model = on_cells.cells, on_cells.model
    mean, deviation = cell_residual(cells, meter.quadrature)
    root = np.sqrt(variance_inflation(cells))
    missed = model.pi @ (np.hypot(mean, deviation) * root / model.unit) ** 2
    if missed <= NEGLIGIBLE_WITHIN * (model.pi @ model.residual**2):
        return np.zeros(len(COMPARED_AT))
    worst = _CellModel.with_residual(experiment, cells, CellResidual(mean, deviation * root))
    return worst.leading_terms().gaps_from(leading)
