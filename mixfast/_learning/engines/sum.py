"""The sum engine: a sum of kernels that different engines serve, with an engine for each part.

The parts hold the same centres and coefficients, each with its own kernel. So their values add up,
and so do their squared norms.
"""

import dataclasses
import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mixfast._core.learning.direct import DirectStore
from mixfast._core.learning.scaling import Scaling
from mixfast._core.learning.sum import SumStore, recount_norm
from mixfast._learning.engines.base import NO_BUDGET, Engine, PendingWarning, TermEngine, Workload
from mixfast._learning.engines.direct import break_even_terms
from mixfast._learning.engines.rewriting import KernelSum, by_least_squares, first_accurate
from mixfast._learning.engines.structured_sums import KernelProduct
from mixfast._learning.kernels.terms import Terms
from mixfast._learning.schedules import Schedule
from mixfast._learning.space import Space
from mixfast._lib.checks import Floats
from mixfast._lib.threads import Pool
from mixfast._numerics.quadrature import Grid
from mixfast._storage.archive import require

# Nominal nanoseconds for setting the parts up, spread over the steps before that is done.
SET_UP_COST = 250


class _Plan(NamedTuple):
    """The kind of engine for each group of terms, and when they take over from the direct one."""

    kinds: list[type[Engine]]
    groups: list[list[int]]
    terms_at_hand_over: int


@dataclasses.dataclass(frozen=True)
class _Keyed:
    key: Hashable
    make: Callable[[], _Plan] = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=32)
def _known_plan(keyed: _Keyed) -> _Plan:
    return keyed.make()


class _Split(NamedTuple):
    """The engines of the parts, and for each the places of its terms in the kernel."""

    parts: tuple[Engine, ...]
    groups: list[list[int]]


class SumOfParts(Engine):
    """Engines for groups of the kernel's terms, whose stores a `SumStore` joins."""

    name = "sum"

    @staticmethod
    @abstractmethod
    def _kinds() -> tuple[Sequence[type[Engine]], Sequence[type[Engine]]]:
        """The engines for special kernels, and those for any kernel, each fastest first."""

    @functools.cached_property
    def _plan(self) -> _Plan:
        """It is kept for built-in kernels, since making it takes as long as a short run."""
        space = self.space
        if not space.terms.vectorised:
            return self._new_plan()
        key = space.terms, space.box_key, space.has_domain, self.tol, self._n_functions
        return _known_plan(_Keyed((*key, *self._kinds()[0]), dataclasses.replace(self)._new_plan))

    @functools.cached_property
    def _split(self) -> _Split:
        plan = self._plan
        return self._joined(map(self._part, plan.kinds, plan.groups), plan.groups)

    def _new_plan(self) -> _Plan:
        """Each special engine in turn takes all the terms that it can, as often as it can."""
        special, general = self._kinds()
        left, found = list(range(len(self.space.terms))), []
        for kind in special:
            while group := self._most_served(kind, left):
                found.append((self._part(kind, group), group))
                left = [place for place in left if place not in group]
        if left:
            others = (self._part(kind, left) for kind in general)
            found.append((next(each for each in others if not each.obstacle()), left))
        # A split gains nothing until the terms cost more than the parts that replace them.
        cost = sum(each.steady_step_cost() for each, _ in found[: -1 if left else None])
        kinds, groups = [type(each) for each, _ in found], [group for _, group in found]
        return _Plan(kinds, groups, break_even_terms(self.space, SET_UP_COST + cost))

    def _most_served(self, kind: type[Engine], places: list[int]) -> list[int]:
        group: list[int] = []
        for place in places:
            if not self._part(kind, [*group, place]).obstacle():
                group.append(place)
        return group

    def _part(self, kind: type[Engine], group: list[int]) -> Engine:
        """An engine for some terms. Its errors are measured against the whole kernel's size."""
        terms = Terms(tuple(self.space.terms.terms[place] for place in group))
        space = dataclasses.replace(self.space, terms=terms)
        if self.space.is_unbounded and terms.bounded:
            space = Space.everywhere(terms, space.dim)
        return kind(space, self.tol, None, self.average, self.n_outputs)

    def _joined(self, parts: Iterable[Engine], groups: list[list[int]]) -> _Split:
        split = _Split(tuple(parts), groups)
        for part in split.parts:
            part.scaling = self.scaling
        return split

    def _with_parts(self, parts: Iterable[Engine], **changes: Any) -> Self:
        engine = dataclasses.replace(self, **changes)
        engine._split = engine._joined(parts, self._split.groups)
        return engine

    @property
    def parts(self) -> tuple[Engine, ...]:
        return self._split.parts

    @property
    def quadratic(self) -> bool:  # type: ignore[override]
        return any(part.quadratic for part in self.parts)

    @property
    def exact(self) -> bool:  # type: ignore[override]
        return all(part.exact for part in self.parts)

    def obstacle(self) -> str:
        if self.budget:
            return NO_BUDGET
        if len(self.space.terms) < 2 or len(self._plan.groups) < 2:
            return "it takes only a sum of kernels that different engines serve"
        return ""

    def _new_store(self, scaling: Scaling) -> SumStore:
        if scaling is not self.scaling:
            for part in self.parts:
                part.store = part._new_store(scaling)
        return self._joined_stores()

    def _joined_stores(self) -> SumStore:
        # One part's fused loop can take the steps, and the costliest gains most from that. The
        # general part may get such a loop as it goes.
        fused = [part for part in self.parts if part.is_fused]
        tried = [part for part in self.parts if part.quadratic]
        tried += sorted(fused, key=lambda part: -part.steady_step_cost())[:1]
        return SumStore([part.store for part in self.parts], [part.store for part in tried])

    def empty_copy(self) -> Self:
        return self._with_parts(part.empty_copy() for part in self.parts)

    def _for_fixed_function(self) -> Self:
        parts = (part._for_fixed_function() for part in self.parts)
        return self._with_parts(parts, average=False, n_outputs=1)

    # Planning work.

    def require_feasible(self, work: Workload, steps: Schedule) -> None:
        for part in self.parts:
            part.require_feasible(work, steps)

    def prepare_for(self, work: Workload, steps: Schedule, pool: Pool) -> None:
        for part in self.parts:
            part.prepare_for(work, steps, pool)

    def stays_quadratic(self, work: Workload, steps: Schedule) -> bool:
        return any(part.stays_quadratic(work, steps) for part in self.parts)

    def require_time_to_predict(self, n: int) -> None:
        for part in self.parts:
            part.require_time_to_predict(n)

    def steady_step_cost(self) -> float:
        return sum(part.steady_step_cost() for part in self.parts)

    def step_cost_in(self, work: Workload, steps: Schedule) -> float:
        return sum(part.step_cost_in(work, steps) for part in self.parts)

    def terms_at_hand_over(self) -> int:
        return self._plan.terms_at_hand_over

    def pending_warning(self, steps: Schedule) -> PendingWarning:
        return min(part.pending_warning(steps) for part in self.parts)

    # Saved states.

    def basis_record(self) -> Any:
        return [
            {"terms": list(group), "method": part.name, "basis": part.basis_record()}
            for part, group in zip(*self._split, strict=True)
        ]

    def restore_basis(self, record: Any) -> None:
        require(not self.budget and len(record) > 1, "a fitting engine")
        groups = [each["terms"] for each in record]
        places = sorted(place for group in groups for place in group)
        require(all(groups) and places == [*range(len(self.space.terms))], "each term in one part")
        kinds = {kind.name: kind for some in self._kinds() for kind in some}
        require(all(each["method"] in kinds for each in record), "a known engine for each part")
        parts = [self._part(kinds[each["method"]], each["terms"]) for each in record]
        for part, each in zip(parts, record, strict=True):
            part.restore_basis(each["basis"])
        self._split = self._joined(parts, groups)

    def _check_arrays(self, state: dict[str, Any]) -> None:
        require(len(state["parts"]) == len(self.parts), "a state for each part")
        shared = {name: state[name] for name in self.scaling.get_state()}
        for k, part in enumerate(self.parts):
            part.check_state(state["parts"][str(k)] | shared)

    # The function.

    def norm(self, pool: Pool) -> float:
        return math.hypot(*(part.norm(pool) for part in self.parts))

    def predict(self, x: Floats, pool: Pool) -> Floats:
        return functools.reduce(np.add, (part.predict(x, pool) for part in self.parts))

    def values_on(self, grid: Grid, pool: Pool) -> Floats:
        return functools.reduce(np.add, (part.values_on(grid, pool) for part in self.parts))

    def for_expansion(self, grid: Grid, coefficients: Floats) -> Self:
        parts = (part.for_expansion(grid, coefficients) for part in self.parts)
        return self._with_parts(parts, average=False, n_outputs=1)

    def product(self, source: Grid, target: Grid) -> KernelProduct:
        products = [part.product(source, target) for part in self.parts]
        return KernelProduct(
            lambda c, pool: np.sum([each.times(c, pool) for each in products], axis=0),
            sum(each.cost for each in products),
        )

    def keeps_terms(self) -> bool:
        return any(part.keeps_terms() for part in self.parts)

    def terms(self, within: Space | None = None) -> KernelSum:
        """The terms of a part, if they also give the others' functions, or else fitted ones."""

        def terms_of(part: Engine) -> KernelSum | None:
            try:
                return part.terms(within)
            except ValueError:
                return None

        def on_all_features() -> KernelSum | None:
            held = [each for part in self.parts if (each := part.feature_weights())]
            if len(held) < len(self.parts):
                return None
            maps, weights = zip(*held, strict=True)
            return by_least_squares(
                lambda x: np.hstack([each(x) for each in maps]),
                self.space.overlap(within),
                np.concatenate(weights, axis=-1),
            )

        # Later engines serve rougher kernels, whose terms say the most.
        parts = sorted(self.parts[::-1], key=lambda part: not part.keeps_terms())
        ways: list[Callable[[], KernelSum | None]] = [on_all_features]
        ways += [functools.partial(terms_of, part) for part in parts]
        return first_accurate(self, ways, self._for_fixed_function if self.keeps_terms() else None)

    def take_over(self, earlier: DirectStore, pool: Pool | None) -> SumStore:
        centres, coefficients = (each.copy() for each in np.hsplit(earlier.table(), [earlier.dim]))
        for part in self.parts:
            store = part.take_over(earlier, pool)
            if isinstance(part, TermEngine):
                recount_norm(part.store.norm, store, centres, coefficients, pool)
        self.store = self._joined_stores()
        return self.store

    def start_from_terms(self, centres: Floats, coefficients: Floats, pool: Pool) -> None:
        for part in self.parts:
            part.start_from_terms(centres, coefficients, pool)

    def start_as_copy(self, other: Engine) -> bool:
        """Take each part from the other's part, which needs no terms that suit them all."""
        if not isinstance(other, SumOfParts):
            return False
        sources = dict(zip(map(tuple, other._split.groups), other.parts, strict=True))
        for part, group in zip(*self._split, strict=True):
            if not (source := sources.get(tuple(group))):
                return False
            if not part.start_as_copy(source) and not self._start_by_terms(part, source):
                return False
        return True

    def _start_by_terms(self, part: Engine, source: Engine) -> bool:
        try:
            centres, coefficients = source.terms(part.space)
        except ValueError:
            return False
        if not ((centres >= self.space.low) & (centres <= self.space.high)).all():
            return False
        with Pool(1) as pool:
            part.start_from_terms(centres, coefficients, pool)
        return True
