"""Convex combinations of copulas."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mixfast._core import step as _step
from mixfast._lib.checks import SUM_TOLERANCE, Floats, floats
from mixfast.copulas import _composition, _numeric
from mixfast.copulas._base import Builtin, Copula, Rotated
from mixfast.copulas._elliptical import Elliptical
from mixfast.copulas._mesh import Mesh
from mixfast.copulas._prob import Prob
from mixfast.copulas._traits import Traits
from mixfast.copulas._transition import Transition

# A product of mixtures is written out as a mixture up to this many parts.
MOST_PARTS = 64


@dataclasses.dataclass(frozen=True, repr=False)
class Mixture(Builtin):
    """The sum of weight * component. A chain draws its component afresh at each step."""

    components: Sequence[Copula]
    weights: Sequence[float]

    def __post_init__(self) -> None:
        listed = isinstance(self.components, Sequence) and len(self.components) > 0
        if not (listed and all(isinstance(each, Copula) for each in self.components)):
            raise TypeError(f"components must be a list of copulas, not {self.components!r}")
        weights = floats("weights", self.weights)
        if weights.shape != (len(self.components),):
            raise ValueError(
                f"there are {len(self.components)} components, so weights must have shape "
                f"({len(self.components)},), not {weights.shape}"
            )
        if not (weights.min() >= 0 and abs(weights.sum() - 1) <= SUM_TOLERANCE):
            raise ValueError(f"weights must be at least 0 and sum to 1, not {weights.tolist()}")
        vars(self).update(components=tuple(self.components), weights=tuple(weights.tolist()))

    def __repr__(self) -> str:
        return f"Mixture({list(self.components)}, {list(self.weights)})"

    @functools.cached_property
    def _parts(self) -> list[tuple[float, Copula]]:
        """Distinct cores of positive weight, none of them a mixture."""
        cores: list[Copula] = []
        weights: list[float] = []
        for weight, core in self._flattened():
            if core not in cores:
                cores.append(core)
                weights.append(0.0)
            weights[cores.index(core)] += weight / sum(self.weights)
        return list(zip(weights, cores, strict=True))

    def _flattened(self) -> Iterator[tuple[float, Copula]]:
        for weight, component in zip(self.weights, self.components, strict=True):
            inner = component._core._parts
            yield from ((weight * share, each) for share, each in inner if weight * share > 0)

    @property
    def _full_support(self) -> bool:  # type: ignore[override]
        return any(core._full_support for _, core in self._parts)

    @property
    def _core(self) -> Copula:
        return self if len(self._parts) > 1 else self._parts[0][1]

    def _cdf(self, u: Prob, v: Prob) -> Floats:
        return np.asarray(sum(weight * core._cdf(u, v) for weight, core in self._parts))

    def _h(self, u: Prob, v: Prob) -> Prob:
        return Prob(*np.asarray(sum(w * np.array(core._h(u, v)) for w, core in self._parts)))

    def _pdf(self, u: Prob, v: Prob) -> Floats:
        return np.asarray(sum(weight * core._pdf(u, v) for weight, core in self._parts))

    def _tau(self) -> float:
        if self._depth > 1:
            return _composition.tau_on_mesh(self)
        tau = sum(weight**2 * core.tau for weight, core in self._parts)
        # Concordance is symmetric, so take the cdf of the copula for which it is cheaper.
        parts = sorted(self._parts, key=lambda part: isinstance(part[1], Elliptical | Rotated))
        for (weight, first), (other_weight, second) in itertools.combinations(parts, 2):
            tau += 2 * weight * other_weight * _numeric.concordance(first._cdf, second._hinv)
        return tau

    def _reflected(self, flip_u: bool, flip_v: bool) -> Copula:
        return Mixture([each._reflected(flip_u, flip_v) for each in self.components], self.weights)

    def _transposed(self) -> Copula:
        weights, cores = zip(*self._parts, strict=True)
        return Mixture([core._transposed() for core in cores], weights)

    def _times(self, other: Copula) -> Copula | None:
        return _expanded(self._core, other._core)

    def _after(self, other: Copula) -> Copula | None:
        return _expanded(other, self)

    @property
    def _depth(self) -> int:
        return max(core._depth for _, core in self._parts)

    @functools.cached_property
    def _traits(self) -> Traits:
        weights, parts = zip(*((w, core._traits) for w, core in self._parts), strict=True)
        ends = np.tensordot(weights, [part.ends for part in parts], 1)
        return Traits.joined(parts, ends, float(np.dot(weights, [part.floor for part in parts])))

    def _leaves(self) -> Sequence[Copula]:
        return [leaf for _, core in self._parts for leaf in core._leaves()]

    def _transition(self, mesh: Mesh) -> Transition:
        return Transition.mixed([(w, core._transition(mesh)) for w, core in self._parts])

    def _h_at_ends(self, v: Prob) -> Floats:
        return np.asarray(sum(weight * core._h_at_ends(v) for weight, core in self._parts))

    def _compile(self) -> _step.Step:
        weights, cores = zip(*self._parts, strict=True)
        return _step.Mixed([core._step for core in cores], weights)


def _expanded(first: Copula, second: Copula) -> Copula | None:
    """The product as a mixture, if the product of every two parts has a closed form."""
    if len(first._parts) * len(second._parts) > MOST_PARTS:
        return None
    weights, products = [], []
    for (weight, left), (share, right) in itertools.product(first._parts, second._parts):
        if (product := left._closed_product(right)) is None:
            return None
        weights.append(weight * share)
        products.append(product)
    merged_weights, cores = zip(*Mixture(products, weights)._parts, strict=True)
    return Mixture(cores, merged_weights)._core
