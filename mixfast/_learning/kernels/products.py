"""Products of kernels, multiplied out into sums of terms.

Factors whose product is an elementary kernel are merged, so that it gets that kernel's engine. Any
that remain form a `ProductFormula`.
"""

import dataclasses
import functools
import itertools
import math
import operator
from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np

from mixfast._learning.kernels.terms import KernelFormula, Term, Terms, VectorForm
from mixfast._lib.checks import Floats
from mixfast._lib.columns import Names

MOST_TERMS = 4096


@dataclasses.dataclass(frozen=True)
class ProductFormula(KernelFormula):
    """The product of two or more elementary kernels."""

    factors: tuple[KernelFormula, ...]

    @property
    def _factors(self) -> tuple[KernelFormula, ...]:
        return self.factors

    def _gram(self, left: Floats, right: Floats) -> Floats:
        # Each result is used before the next call, as a user's function may reuse its array.
        grams = (each._gram(left, right) for each in self.factors)
        return functools.reduce(operator.mul, grams, np.ones(1))

    def _diagonal(self, x: Floats) -> Floats:
        return np.prod([each._diagonal(x) for each in self.factors], axis=0)

    def _largest_diagonal(self, low: Floats, high: Floats) -> float:
        """Exact for built-in kernels, which are all largest at one corner. Otherwise a bound."""
        return math.prod(each._largest_diagonal(low, high) for each in self.factors)

    @property
    def _largest_diagonal_is_estimated(self) -> bool:
        return any(each._largest_diagonal_is_estimated for each in self.factors)

    @property
    def _bounded(self) -> bool:
        return all(each._bounded for each in self.factors)

    @property
    def _finite_everywhere(self) -> bool:
        growing = [each for each in self.factors if not each._bounded]
        return len(growing) == 1 and growing[0]._finite_everywhere

    @property
    def _key(self) -> Hashable:
        return frozenset(Counter(each._key for each in self.factors).items())

    def _check_points(self, name: str, x: Floats) -> None:
        for each in self.factors:
            each._check_points(name, x)

    @property
    def _length_scales(self) -> tuple[float, ...]:
        return combined_lengths([each._length_scales for each in self.factors], 2)

    @property
    def _columns(self) -> Names:
        return next((each._columns for each in self.factors if each._columns), None)

    @property
    def _vector_form(self) -> VectorForm | None:
        forms = tuple(form for each in self.factors if (form := each._vector_form))
        is_whole = len(forms) == len(self.factors)
        return VectorForm("product", degree=len(forms), factors=forms) if is_whole else None

    @property
    def _rough_nodes(self) -> int:
        return max(each._rough_nodes for each in self.factors)

    def _profiles(self, states: Floats, centres: Floats, axis: int, dim: int) -> list[Floats]:
        """The factors' profiles multiplied, and apart any growth, which decay would hide."""
        found = [(each, each._profiles(states, centres, axis, dim)) for each in self.factors]
        stacks = [np.array(profiles) for _, profiles in found if profiles]
        growth = [one for each, profiles in found if not each._bounded for one in profiles]
        return [*functools.reduce(operator.mul, stacks), *growth] if stacks else []


def combined_lengths(lengths: list[tuple[float, ...]], power: int) -> tuple[float, ...]:
    """The length scales of a product of kernels exp(-r^power)."""
    rates = np.broadcast_arrays(*(np.array(each) ** -power for each in lengths))
    return tuple((np.sum(rates, axis=0) ** (-1 / power)).tolist())


def multiply(left: Terms, right: Terms) -> Terms:
    """The product of two sums, with like terms gathered."""
    gathered: dict[Hashable, Term] = {}
    for (a, first), (b, second) in itertools.product(left, right):
        for c, factors in _merged(first._factors, second._factors):
            # With no factor left, both kernels are the constant 1.
            kernel = ProductFormula(factors) if factors[1:] else (*factors, first)[0]
            earlier = gathered.get(key := kernel._key, Term(0.0, kernel))
            gathered[key] = Term(earlier.amplitude + a * b * c, earlier.kernel)
        if len(gathered) > MOST_TERMS:
            raise ValueError(
                f"multiplied out, this product has over {MOST_TERMS:,} terms; write it as one "
                "function for kernels.Custom"
            )
    return Terms(tuple(gathered.values()))


def _merged(
    factors: tuple[KernelFormula, ...], more: tuple[KernelFormula, ...]
) -> Iterator[tuple[float, tuple[KernelFormula, ...]]]:
    """The product of all these, as amplitudes and their factors, no two of which can merge."""
    if not more:
        yield 1.0, factors
        return
    for i, factor in enumerate(factors):
        if terms := factor._times(more[0]):
            for a, merged in terms:
                rest = _merged((*factors[:i], merged, *factors[i + 1 :]), more[1:])
                yield from ((a * b, each) for b, each in rest)
            return
    yield from _merged((*factors, more[0]), more[1:])
