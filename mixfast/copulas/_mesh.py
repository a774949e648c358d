"""Two ways to put a chain on finitely many states: nodes for smooth densities, cells for any.

The states are the limit u -> 0, then the nodes or cells, then the limit u -> 1. No mass flows
into the two limits from the inside. They are there because no mesh is fine enough to show what a
chain does from an extreme start.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from mixfast._core import variation as _variation
from mixfast._lib.checks import Floats
from mixfast._numerics.integrate import integrate
from mixfast.copulas._prob import Prob
from mixfast.copulas._scores import scores_for
from mixfast.copulas._traits import Traits
from mixfast.copulas._transition import Outcome, Transition

# The logit up to which nodes reach. A chain spends 1e-9 of its time beyond.
REACH = 21.0
# The logit up to which the worst start is searched for.
SEARCHED = 10.0
# Each set of nodes has this spacing relative to the one before.
REFINEMENT = 0.8
# The normal score up to which cells reach. Beyond it, differences of a cdf lose too many digits.
LAST_SCORE = 5.0


class Law(Protocol):
    """What a mesh asks of a copula."""

    @property
    def _traits(self) -> Traits: ...
    def _h(self, u: Prob, v: Prob) -> Prob: ...
    def _pdf(self, u: Prob, v: Prob) -> Floats: ...
    def _h_at_ends(self, v: Prob) -> Floats: ...
    def _h_on_cells(self, edges: Prob) -> Floats: ...


class Mesh(ABC):
    # Where distribution functions are tabulated, and each inner state's share of the interval.
    levels: Prob
    shares: Floats

    def atoms(self, same: float, opposite: float) -> Transition:
        """The step that is otherwise independent."""
        n = len(self.shares) + 2
        return Transition(
            Outcome(same, opposite, np.zeros((n, len(self.levels.p)))), np.zeros((n, n))
        )

    def transition(self, law: Law) -> Transition:
        cdf, masses = self._inner(law)
        at_ends, held = law._h_at_ends(self.levels), law._traits.ends[:2, :2]
        released = self._released(law, at_ends)
        weights = np.pad(
            np.vstack([released[0], masses, released[1]]) - self.shares, [(0, 0), (1, 1)]
        )
        weights[np.ix_([0, -1], [0, -1])] = held
        at_ends = at_ends - self.levels.p
        return Transition(Outcome(0.0, 0.0, np.vstack([at_ends[0], cdf, at_ends[1]])), weights)

    def coefficient(self, kind: str, outcome: Outcome) -> float:
        """The mean ("beta") or the largest ("phi") distance of a row from the uniform law."""
        missing = outcome.same + outcome.opposite
        if not outcome.cdf[slice(1, -1) if kind == "beta" else slice(None)].any():
            return missing
        rows = outcome.cdf - missing * self.levels.p if missing else outcome.cdf
        return self._mean(rows[1:-1], missing) if kind == "beta" else self._largest(rows, missing)

    def may_peak_beyond(self, outcome: Outcome, largest: float) -> bool:
        """Whether the outermost start that is searched is the worst, and worse than the limits."""
        missing = outcome.same + outcome.opposite
        rows = outcome.cdf - missing * self.levels.p
        limits = _variation.distances(rows[[0, -1]], missing, isinstance(self, Nodes))
        outermost = self._outermost(rows[1:-1], missing).max()
        return bool(outermost > 0.9999 * largest > 1.001 * limits.max() + 1e-140)

    @abstractmethod
    def _outermost(self, rows: Floats, missing: float) -> Floats: ...

    @abstractmethod
    def masses_from(self, law: Law, u: Prob) -> Floats:
        """For each of a column of points, the chance of each inner state."""

    @abstractmethod
    def h_towards(self, law: Law, v: Prob) -> Floats:
        """For each inner state, h at each of a row of points."""

    @abstractmethod
    def conditional(self, outcome: Outcome) -> Floats:
        """h from each inner state to each."""

    @abstractmethod
    def _inner(self, law: Law) -> tuple[Floats, Floats]:
        """From each inner state: h - v at the levels, and the chance of each inner state."""

    @abstractmethod
    def _released(self, law: Law, at_ends: Floats) -> Floats: ...

    @abstractmethod
    def _mean(self, rows: Floats, missing: float) -> float: ...

    @abstractmethod
    def _largest(self, rows: Floats, missing: float) -> float: ...


class Nodes(Mesh):
    """The trapezoid rule in logit u, which converges exponentially for a smooth density.

    Under tail dependence a row has the same width at any depth. At an end without it there is
    less and less to see, so the nodes thin out.
    """

    def __init__(self, spacing: float, traits: Traits, reach: float = REACH) -> None:
        sticky = (any(traits.sticky),) * 2 if traits.atoms else traits.sticky
        self.spacing, self._thinning = spacing, [0.25 * (not each) for each in sticky]
        below, above = (
            math.ceil((reach if each else math.log(4 * reach - 16)) / spacing) + _variation.PADDING
            for each in sticky
        )
        self._centre = below
        self.logits, self.shares = self._at(np.arange(below + 1.0 + above))
        self.levels = Prob.from_logit(self.logits)

    @classmethod
    def resolving(
        cls, laws: list[Law], traits: Traits, most: int, reach: float = REACH
    ) -> Iterator["Nodes"]:
        """Ever finer meshes of at most `most` nodes, from the first that resolves every law."""
        # A nearly tail-dependent copula releases the chain far out.
        while reach < 60 and any(_released_beyond(law, reach) > 1e-8 for law in laws):
            reach += 3
        spacing, resolved = 0.5 if all(traits.sticky) else 0.2, False
        while len((mesh := cls(spacing, traits, reach)).shares) <= most:
            if resolved := resolved or all(map(mesh._resolves, laws)):
                yield mesh
            spacing *= REFINEMENT

    def masses_from(self, law: Law, u: Prob) -> Floats:
        return law._pdf(u, self.levels) * self.shares

    def h_towards(self, law: Law, v: Prob) -> Floats:
        return law._h(self.levels.at(np.s_[:, None]), v).p

    def conditional(self, outcome: Outcome) -> Floats:
        return outcome.cdf[1:-1] + self.levels.p

    def _at(self, places: Floats) -> tuple[Floats, Floats]:
        """The logit at fractional node numbers, and du over d(number)."""
        x, (low, high) = (places - self._centre) * self.spacing, self._thinning
        down, up = low * np.exp(-x * bool(low)), high * np.exp(x * bool(high))
        logits = x + up - down
        u = Prob.from_logit(logits)
        return logits, self.spacing * (1 + up + down) * u.p * u.q

    def _resolves(self, law: Law) -> bool:
        starts = Prob.from_logit(np.sinh(np.linspace(-3.5, 3.6, 47))[:, None])
        outer = law._h(starts, self.levels.at([_variation.PADDING, -1 - _variation.PADDING]))
        error = np.abs(self.masses_from(law, starts).sum(axis=1) - 1)
        # Doubles cannot come as near to 1 as a subclass's formulas would need.
        noise = 0 if law._traits.known else 1e-10 / starts.q[:, 0]
        return bool((error <= 1e-8 + noise + 2 * (outer.p[:, 0] + outer.q[:, 1])).all())

    def _inner(self, law: Law) -> tuple[Floats, Floats]:
        starts = self.levels.at(np.s_[:, None])
        return law._h(starts, self.levels).minus(self.levels), self.masses_from(law, starts)

    def _released(self, law: Law, at_ends: Floats) -> Floats:
        return np.where(law._traits.ends[:2, 2:] > 0, self.masses_from(law, law._traits.limits), 0)

    def _mean(self, rows: Floats, missing: float) -> float:
        def integrand(_: object, places: Floats) -> Floats:
            found = _variation.distances_between(rows, missing, places.ravel())
            return found.reshape(places.shape) * self._at(places)[1]

        # The distance has a kink wherever a row's density starts to cross 1 anew.
        edges = self._places([-REACH, -9, -4, -1.5, 0.1, 1.5, 4, 9, REACH])
        return float(integrate(integrand, edges[None], relative=1e-7)[0])

    def _largest(self, rows: Floats, missing: float) -> float:
        # Starts further out lose mass off the mesh, and the limits stand for them.
        low, high = self._places([-SEARCHED, SEARCHED])
        places, best = np.linspace(low, high, 200), 0.0
        for _ in range(3):
            found = _variation.distances_between(rows[1:-1], missing, places)
            k, best = int(np.argmax(found)), max(best, found.max())
            places = np.linspace(places[max(k - 1, 0)], places[min(k + 1, len(found) - 1)], 21)
        return max(best, _variation.distances(rows[[0, -1]], missing, True).max())

    def _outermost(self, rows: Floats, missing: float) -> Floats:
        return _variation.distances_between(rows, missing, self._places([-SEARCHED, SEARCHED]))

    def _places(self, logits: list[float]) -> Floats:
        return np.interp(logits, self.logits, np.arange(len(self.logits)))


class Cells(Mesh):
    """Intervals that lie symmetrically about 1/2. `lower` has their edges in (0, 1/2]."""

    def __init__(self, lower: Floats) -> None:
        p = np.concatenate([[0], lower, 1 - lower[-2::-1], [1]])
        self.edges = Prob(p, p[::-1])
        self.levels = self.edges.at(np.s_[1:-1])
        self.shares = self.edges.at(np.s_[1:]).minus(self.edges.at(np.s_[:-1]))

    @classmethod
    def by_score(cls, halvings: int, traits: Traits) -> "Cells":
        """About 150 * 2^halvings, equal in normal score, with edges at any checkerboard's."""
        normal = scores_for(math.inf)
        breaks = np.unique([0.5, *(k / m for m in traits.boards for k in range(1, m // 2 + 1))])
        # Boards too fine to follow are averaged over.
        breaks = breaks if len(breaks) <= 75 else breaks[-1:]
        marks = np.append(-LAST_SCORE, normal.score(Prob.of(breaks)))
        ends = np.append(0, np.cumsum(np.ceil(15 * np.diff(marks) - 1e-9))) * 2**halvings
        lower = normal.probability(np.interp(np.arange(ends[-1] + 1), ends, marks)).p
        lower[ends[1:].astype(np.intp)] = breaks
        return cls(lower)

    def matrix(self, step: Transition) -> Floats:
        """The chance of each cell from each."""
        (same, opposite, _), staying = step.outcome, np.eye(len(self.shares))
        rest = step.weights[1:-1, 1:-1] + (1 - same - opposite) * self.shares
        return rest + same * staying + opposite * staying[::-1]

    def masses_from(self, law: Law, u: Prob) -> Floats:
        return np.diff(law._h(u, self.levels).p, prepend=0, append=1)

    def h_towards(self, law: Law, v: Prob) -> Floats:
        return mean_h(law, self.edges, v)

    def conditional(self, outcome: Outcome) -> Floats:
        same, opposite, cdf = outcome
        at_edges = np.pad(cdf[1:-1], [(0, 0), (1, 1)]) + (1 - same - opposite) * self.edges.p
        staying = np.triu(np.ones((len(self.shares),) * 2)) - np.eye(len(self.shares)) / 2
        return (at_edges[:, 1:] + at_edges[:, :-1]) / 2 + same * staying + opposite * staying[::-1]

    def _inner(self, law: Law) -> tuple[Floats, Floats]:
        cdf = law._h_on_cells(self.edges)
        return cdf - self.levels.p, np.diff(cdf, prepend=0, append=1)

    def _released(self, law: Law, at_ends: Floats) -> Floats:
        ends = law._traits.ends[:2]
        return np.diff(np.hstack([ends[:, :1], at_ends, 1 - ends[:, 1:2]]))

    def _mean(self, rows: Floats, missing: float) -> float:
        return float((_variation.distances(rows, missing, False) * self.shares).sum())

    def _largest(self, rows: Floats, missing: float) -> float:
        # Narrow cells hold rounding noise, and the limits stand for them.
        trusted = np.pad(self.shares > 1e-6, 1, constant_values=True)
        return float(_variation.distances(rows, missing, False)[trusted].max())

    def _outermost(self, rows: Floats, missing: float) -> Floats:
        return _variation.distances(
            rows[np.flatnonzero(self.shares > 1e-6)[[0, -1]]], missing, False
        )


def _released_beyond(law: Law, reach: float) -> float:
    ends = law._traits.ends[:2]
    low, high = law._h_at_ends(Prob.from_logit(np.array([-reach, reach]))).T
    return float((low - ends[:, 0] + 1 - high - ends[:, 1]).max()) if law._traits.known else 0.0


def mean_h(law: Law, edges: Prob, v: Prob) -> Floats:
    """The mean of h(., v) over each cell, by Gauss's two-point rule."""
    low, high = edges.at(np.s_[:-1, None]), edges.at(np.s_[1:, None])
    total = np.zeros((len(low.p), len(v.p)))
    for share in (0.5 - 12**-0.5, 0.5 + 12**-0.5):
        u = Prob(low.p + share * (high.p - low.p), low.q + share * (high.q - low.q))
        total += law._h(u, v).p / 2
    return total
