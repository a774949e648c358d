"""The options of a Forecaster, and the lags that follow from them."""

import dataclasses
from typing import Any

import numpy as np

from mixfast._lib.checks import count

MOST_LAGS, MOST_SEASONS, MOST_FEATURES = 1000, 4, 200
LONGEST_LAG = MOST_STEPS = 100_000


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of Forecaster, checked. A list becomes a sorted tuple."""

    lags: int | tuple[int, ...]
    season: int | tuple[int, ...] | None

    def __post_init__(self) -> None:
        vars(self).update(
            lags=_one_or_several("lags", self.lags),
            season=None if self.season is None else _one_or_several("season", self.season),
        )
        if not (n_lags := len(self.lags) if isinstance(self.lags, tuple) else self.lags) > 0:
            raise ValueError("lags must hold at least one lag")
        if n_lags > MOST_LAGS:
            raise ValueError(
                f"{n_lags:,} lags are too many; the limit is {MOST_LAGS:,}. For a long cycle, "
                "give its period as the season"
            )
        if len(self.periods) > MOST_SEASONS:
            raise ValueError(f"season can hold {MOST_SEASONS} periods, not {len(self.periods)}")

    def with_seasons(self, periods: tuple[int, ...]) -> "Options":
        return Options(self.lags, periods[0] if len(periods) == 1 else periods or None)

    @property
    def periods(self) -> list[int]:
        given = self.season if isinstance(self.season, tuple) else (self.season or 1,)
        return [each for each in given if each > 1]

    @property
    def own_lags(self) -> list[int]:
        """Those asked for. Every predictor forecasts a change, so lag 1 is always among them."""
        given = self.lags if isinstance(self.lags, tuple) else range(1, self.lags + 1)
        return sorted({1, *given})

    @property
    def all_lags(self) -> list[int]:
        """Also the value a period ago, and its neighbours."""
        around = (period + k for period in self.periods for k in (-1, 0, 1))
        return sorted({*self.own_lags, *around})

    @property
    def long_lags(self) -> list[int]:
        """Also the changes two and three periods ago, and across two seasons at once."""
        periods = self.periods
        earlier = [n * period for period in periods for n in (2, 3)]
        crossed = [periods[0] + period for period in periods[1:]]
        changes = (lag + k for lag in earlier + crossed for k in (0, 1))
        return sorted({*self.all_lags, *changes, *(period + 2 for period in periods)})


def _one_or_several(name: str, given: Any) -> int | tuple[int, ...]:
    if isinstance(given, str) or not np.iterable(given):
        return count(name, given, 1, LONGEST_LAG)
    return tuple(sorted({count(f"each of {name}", each, 1, LONGEST_LAG) for each in given}))
