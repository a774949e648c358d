"""Values that probably stand for a missing one, such as -999."""

import re
from collections import Counter

import numpy as np

from mixfast._lib.checks import Floats

# A column may use several sentinels, or have a spike beyond one.
_MOST_AT_AN_END = 3
_KEPT = 2 * _MOST_AT_AN_END + 4
# Repeated digits, the ends of integer types, and the fill values of netCDF and its like.
_USUAL = re.compile(
    r"-?(9{2,}(\.9+)?|9\.99+|3276[78]|65535|214748364[78]|(1|9\.9\d*|3\.40\d*)e\+[23]\d)"
    r"|-(9\.9|9|1|[78]{3,}(\.[78]+)?)"
)
_NOTORIOUS = re.compile(r"-(9{3,}|9{2,}\.9+)")


class Extremes:
    """The lowest and highest distinct values of a column, and how often each has occurred."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, values: Floats) -> "Extremes":
        found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        ends = {*range(len(found))[:_KEPT], *range(len(found))[-_KEPT:]}
        self._counts.update({float(found[k]): int(counts[k]) for k in ends})
        known = sorted(self._counts)
        self._counts = Counter({v: self._counts[v] for v in known[:_KEPT] + known[-_KEPT:]})
        return self

    def sentinels(self) -> dict[str, int]:
        """Each likely sentinel as text, with its count."""
        values = sorted(self._counts)
        ends = {*values[:_MOST_AT_AN_END], *values[-_MOST_AT_AN_END:]}
        return {_text(v): self._counts[v] for v in sorted(ends) if self._is_sentinel(v, values)}

    def _is_sentinel(self, value: float, values: list[float]) -> bool:
        others = [each for each in values if each != value]
        distance = min((abs(value - each) for each in others), default=np.inf)
        if _NOTORIOUS.fullmatch(_text(value)) and distance > abs(value) / 2:
            return True
        plain = [each for each in others if not _USUAL.fullmatch(_text(each))]
        if len(plain) < _KEPT or value == 0:
            return False
        spread, is_repeated = plain[-_MOST_AT_AN_END] - plain[2], self._counts[value] > 1
        distance = min(abs(value - each) for each in plain)
        if not _USUAL.fullmatch(_text(value)):
            return self._counts[value] > 2 and distance > 10 * spread
        is_lone_negative = value < 0 <= plain[0] and (is_repeated or value < -1)
        return is_lone_negative or distance > (0.5 if is_repeated else 2) * spread


def _text(value: float) -> str:
    return repr(value).removesuffix(".0")
