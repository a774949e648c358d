"""The eigenvalues of a kernel's integral operator, and what follows from them.

The operator is discretised by Nyström's method, on a quadrature rule or on held-out points, and its
eigenvalues are those of a pivoted Cholesky factor. A coarser rule with half the rank checks them.
"""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mixfast._dependence.processes.functions import InputFunction
from mixfast._learning.engines.choice import choose_engine
from mixfast._learning.kernels.base import Kernel, terms_of
from mixfast._learning.space import Space
from mixfast._lib.arrays import floats
from mixfast._lib.checks import Floats, real
from mixfast._lib.threads import Pool
from mixfast._lib.warnings import AccuracyWarning
from mixfast._numerics.quadrature import Cloud, Grid
from mixfast._pickle import PickledByPublicName
from mixfast._problems.nystrom import operator_factor
from mixfast._problems.quadrature.rule import Quadrature, Quadratures
from mixfast._problems.resolved import ResolvedProblem
from mixfast._problems.solution import SourceTarget, source_target_from

# The most nodes in one, two and three dimensions, and multiplications for a factor on them.
MOST_NODES, MOST_WORK = (2**13, 2**14, 2**15), 1e10
# A rough kernel on a line does better on few nodes with a factor of full rank.
MOST_ROUGH_NODES = 1600
# Below this share of the largest, an eigenvalue has few digits.
SMALLEST = 1e-12
# The relative uncertainty up to which a figure is given: on a grid, and on a sample.
TOLERANCE, TOLERANCE_IF_SAMPLED = 0.02, 0.25
# On n sampled points, an eigenvalue is biased by up to this times the unfactored trace over n.
SAMPLE_BIAS = 12
# The relative uncertainty of the first eigenvalue past which there is no result.
LARGEST_UNCERTAINTY = 0.5
_TOO_FINE = (
    "the kernel's length scale is too short for these inputs, or their tails are too heavy. Use a "
    "longer length scale"
)


class _Eigenpairs(NamedTuple):
    """The operator on one rule. `vectors` has a row for each eigenvalue, of norm 1."""

    values: Floats
    vectors: Floats
    # The sum of all further eigenvalues, each of which is small.
    rest: float

    def effective_dimension(self, lam: Floats) -> Floats:
        return (self.values / (self.values + lam[..., None])).sum(axis=-1) + self.rest / lam


class Spectrum(PickledByPublicName):
    """The spectrum of a kernel's integral operator T under the inputs' stationary law.

    T f is the mean of K(x, .) f(x). `Problem.spectrum` makes it; do not call the class yourself.

    Attributes
    ----------
    eigenvalues : ndarray
        The largest ones, in falling order. They stop below 1e-12 of the first, or before one that
        is uncertain by over 2%; for a process or over three chains, by over 25%.
    accuracy : ndarray
        An estimate of the error of each, from a coarser rule or from half of the held-out points.
    trace : float
        The sum of all eigenvalues, which is the mean of K(x, x).

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), mf.targets.sine)
    >>> spectrum = problem.spectrum(mf.kernels.PeriodicSpline(3))
    >>> (spectrum.eigenvalues[:6] ** (-1 / 6) / (2 * np.pi)).round(4)
    array([1., 1., 2., 2., 3., 3.])
    >>> print(spectrum.effective_dimension(1e-8).round(1))
    6.2
    """

    eigenvalues: Floats
    accuracy: Floats
    trace: float

    # Pickles hold these fields by name.
    _kernel: Kernel
    _box: tuple[Floats, Floats]
    _trusted: float
    # Plain tuples of the fields of `_Eigenpairs`, and of the fine rule's points and weights.
    _fine: tuple[Any, ...]
    _coarse: tuple[Any, ...]
    _rule: tuple[Floats, Floats]

    def effective_dimension(self, lam: ArrayLike) -> Floats:
        """The sum of mu / (mu + lam) over all eigenvalues mu, also those that are not listed.

        Parameters
        ----------
        lam : float or array_like
            The regularisation, above 0.

        Returns
        -------
        ndarray
            The effective dimensions, in the shape of `lam`.

        Raises
        ------
        ValueError
            If lam is so small that the result would be uncertain by over 2%; for a process or
            over three chains, 25%.
        """
        given = floats("lam", lam)
        for each in given.flat:
            real("lam", each, 0, open_low=True)
        fine = _Eigenpairs(*self._fine).effective_dimension(given)
        coarse = _Eigenpairs(*self._coarse).effective_dimension(given)
        # The coarse rule has half the rank, so at most a third of the gap is the fine one's error.
        is_uncertain = np.abs(fine - coarse) > 3 * self._trusted * fine
        if self._trusted == TOLERANCE_IF_SAMPLED:
            # The further eigenvalues count in full only if they are far below lam.
            values, _, rest = self._fine
            further = max(values[-1], SAMPLE_BIAS * rest / len(self._rule[1]))
            is_uncertain |= rest / given - rest / (given + further) > self._trusted * fine
        # Eigenvalues that fall into rounding may go on below it. Those of a low rank just stop.
        if self._fine[0][-1] < 1e-10 * self.trace:
            is_uncertain |= given < SMALLEST * self.eigenvalues[0]
        if is_uncertain.any():
            raise ValueError(
                f"the effective dimension at lam={given[is_uncertain].max():g} depends on "
                f"eigenvalues far below the last that is resolved, {self.eigenvalues[-1]:.2g}; use "
                "a larger lam"
            )
        return fine

    def source_target(self, nu: float) -> SourceTarget:
        """A target T^nu h, where h has the norm 1 in L2, and is no smoother than that.

        Then ``|f_lambda - target|`` is at most lam^nu for nu <= 1, and it falls at about that rate
        while lam is within the range of `eigenvalues`. At nu = 1/2 the K-norm is 1.

        Parameters
        ----------
        nu : float
            The exponent of the source condition, above 0.

        Returns
        -------
        SourceTarget
            A function to give to `Problem`.
        """
        nu, fine = real("nu", nu, 0, 10, open_low=True), _Eigenpairs(*self._fine)
        points, weights = self._rule
        # Rounding in a smaller mode would be magnified in the sum of kernels.
        values = self.eigenvalues[self.eigenvalues > 1e-10 * self.eigenvalues[0]]
        vectors, root = fine.vectors[: len(values)], np.sqrt(weights)
        # h is a point mass, smoothed by a function of T. Unlike a list of coefficients, that
        # depends on no eigenvector's sign, nor on their choice where eigenvalues tie.
        h = _delta_coordinates(vectors, points, weights) / np.sqrt(fine.effective_dimension(values))
        h /= np.linalg.norm(h)
        coefficients = root * ((h * values ** (nu - 1)) @ vectors)
        return source_target_from(self._kernel, self._box, points, coefficients, nu)

    def __repr__(self) -> str:
        first = ", ".join(
            [*(f"{each:.4g}" for each in self.eigenvalues[:3]), "..."][: len(self.eigenvalues)]
        )
        return f"Spectrum({len(self.eigenvalues)} eigenvalues: {first}; trace={self.trace:.4g})"


def _delta_coordinates(vectors: Floats, points: Floats, weights: Floats) -> Floats:
    """The modes' values at an input that no symmetry singles out, up to a common factor."""
    order = np.argsort(points, axis=0)
    places = (np.cumsum(weights[order], axis=0) < 0.382).sum(axis=0)
    centre = np.take_along_axis(points, order, 0)[places, np.arange(points.shape[1])]
    distances = (((points - centre) / (points.std(axis=0) + 1e-100)) ** 2).sum(axis=1)
    return vectors[:, np.where(np.abs(vectors).max(axis=0) > 1e-9, distances, np.inf).argmin()]


def spectrum_of(resolved: ResolvedProblem, kernel: Kernel) -> Spectrum:
    """The spectrum, down to the first eigenvalue on which two rules disagree."""
    space = resolved.space(kernel)
    fine_rule, coarse_rule, finest_rule = _rules(resolved, space)
    most = int(math.sqrt(MOST_WORK / len(fine_rule.points)))
    fine = _eigenpairs(space, fine_rule, most, finest_rule or fine_rule)
    is_complete = fine.rest == 0 and len(fine_rule.points) == len(coarse_rule.points)
    coarse = fine
    if not is_complete:
        coarse = _eigenpairs(space, coarse_rule, most // 2, finest_rule or coarse_rule)

    spectrum = Spectrum()
    spectrum._trusted = TOLERANCE_IF_SAMPLED if resolved.is_sampled else TOLERANCE
    n = min(len(fine.values), len(coarse.values))
    values = fine.values[:n]
    accuracy = np.abs(values - coarse.values[:n]) + 1e-15 * values[0]
    if resolved.is_sampled:
        # Two samples can agree on one eigenvalue by chance.
        accuracy = values * np.maximum.accumulate(accuracy / values)
        accuracy += SAMPLE_BIAS * fine.rest / len(fine_rule.points)
    elif not space.terms.bounded:
        accuracy += values * _shares_beyond(space, fine_rule, fine.vectors[:n])
    is_known = (accuracy <= spectrum._trusted * values) & (values > SMALLEST * values[0])
    n = int(np.argmin(np.append(is_known, False)))
    if accuracy[0] > LARGEST_UNCERTAINTY * values[0]:
        raise ValueError(f"not even the first eigenvalue can be found: {_TOO_FINE}")
    if n == 0:
        n = 1
        warnings.warn(
            f"the first eigenvalue is uncertain by {accuracy[0] / values[0]:.0%}: {_TOO_FINE}",
            AccuracyWarning,
            stacklevel=3,
        )
    spectrum.eigenvalues, spectrum.accuracy = values[:n], accuracy[:n]
    spectrum.trace = float(fine_rule.weights @ terms_of(kernel).diagonal(fine_rule.points))
    spectrum._kernel, spectrum._box = kernel, (space.low, space.high)
    spectrum._fine = fine.values, fine.vectors[:n].copy(), fine.rest
    spectrum._coarse = coarse.values, None, coarse.rest
    spectrum._rule = fine_rule.points, fine_rule.weights
    return spectrum


def _shares_beyond(space: Space, rule: Grid, vectors: Floats) -> Floats:
    """The share of each eigenvalue that lies beyond the rule's ends, by extrapolating K(x, x)."""
    diagonal = space.terms.diagonal(rule.points)
    order = np.argsort(-diagonal)
    further = np.cumsum(rule.weights[order])
    last, before = order[further < 1e-12], order[(further >= 1e-12) & (further < 1e-9)]
    in_last, in_before = (rule.weights[each] @ diagonal[each] for each in (last, before))
    ratio = min(float(in_last / in_before), 0.999) if in_before else 0.0
    shares = np.square(vectors[:, last]).sum(axis=1) * ratio / (1 - ratio)
    if shares[0] > TOLERANCE:
        raise ValueError(
            "the inputs' tails are too heavy for this kernel: the mean of K(x, x) is infinite, or "
            "rests on inputs that are rarer than 1e-15. Use a bounded kernel"
        )
    return shares


def _rules(resolved: ResolvedProblem, space: Space) -> tuple[Grid, Grid, Grid | None]:
    """A rule, a coarser one to check it, and perhaps a much finer one to correct both."""
    if resolved.is_sampled:
        cloud = resolved.held_out.cloud
        resolved.held_out.check_tails(space, np.zeros(len(cloud.points)))
        return cloud, Cloud(cloud.points[: len(cloud.points) // 2]), None

    def with_nodes(most: int) -> Quadrature:
        zero = InputFunction(function=lambda x: np.zeros(len(x)), name="target", takes_rows=True)
        return Quadratures(resolved.chains, zero, space, most, 0, {}).for_lam(0.0)

    if resolved.dim == 1 and space.terms.rough_nodes:
        rules = with_nodes(MOST_ROUGH_NODES)
        return rules.fine, rules.coarse, with_nodes(0).fine
    rules = with_nodes(MOST_NODES[len(resolved.chains) - 1])
    return rules.fine, rules.coarse, None


def _eigenpairs(space: Space, rule: Grid, most: int, finest: Grid) -> _Eigenpairs:
    """Up to `most` eigenpairs on a rule, corrected to first order by the `finest` one."""
    terms, points, root = space.terms, rule.points, np.sqrt(rule.weights)
    diagonal = rule.weights * terms.diagonal(points)
    if not diagonal.any():
        raise ValueError("the kernel is 0 at every input, so it has no eigenvalue above 0")
    factor = operator_factor(terms, points, rule.weights, most).grow_to(most)
    values, rotation = np.linalg.eigh(factor @ factor.T)
    kept = np.flatnonzero(values > 1e-15 * values[-1])[::-1]
    values = values[kept]
    vectors = (rotation[:, kept] / np.sqrt(values)).T @ factor
    rest = diagonal.sum() - values.sum()
    if rest < 1e-13 * diagonal.sum() and len(finest.points) == len(points):
        return _Eigenpairs(values, vectors, 0.0)
    # What the rule and the factor miss of a rough kernel is narrow, so it acts like a
    # multiplication, which shows in its effect on a constant.
    mean = choose_engine(space).for_expansion(finest, finest.weights)
    with Pool(None) as pool:
        # On a line `predict` rounds less, which shows in the smallest eigenvalues.
        means = mean.predict(points, pool) if space.dim == 1 else mean.values_on(rule, pool)
    added = np.maximum(vectors**2 @ (means - (factor @ root) @ factor / root), -0.75 * values)
    order = np.argsort(-values - added)
    return _Eigenpairs((values + added)[order], vectors[order], max(rest - added.sum(), 0))
