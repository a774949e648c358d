"""pandas in, pandas out: the labels of the latest rows, and those that follow them.

pandas is imported only once the user has passed one of its objects.
"""

import dataclasses
import importlib.util
import json
import re
import sys
from typing import Any

from mixfast._lib.archive import require

# Enough labels to tell working days from all days, and a month's start from a span of 31 days.
_KEPT = 32


def is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def index_of(value: Any) -> Any:
    return value.index if is_pandas(value) else None


def require_increasing(index: Any) -> None:
    if index is None:
        return
    import pandas as pd

    has_dates = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
    if has_dates and not (index.is_monotonic_increasing and index.is_unique):
        raise ValueError("the dates of y must increase; sort them, and remove repeated ones")


def labelled(values: Any, index: Any, name: Any) -> Any:
    """A Series, or a DataFrame with a column for each step. With no index, the array itself."""
    if index is None:
        return values
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index, name=name)
    return pd.DataFrame(values, index, steps(values.shape[1]))


def steps(horizon: int) -> Any:
    import pandas as pd

    return pd.RangeIndex(1, horizon + 1, name="step")


@dataclasses.dataclass(frozen=True)
class Labels:
    """The end of a pandas index, as plain values. `kind` is dates, periods, integers or other."""

    kind: str
    latest: list[int]
    # The frequency if the index states one, and for dates their unit and time zone.
    frequency: str | None = None
    unit: str | None = None
    zone: str | None = None
    index_name: str | None = None
    name: str | None = None

    @classmethod
    def after(cls, earlier: "Labels | None", index: Any, name: Any) -> "Labels | None":
        """The labels once rows with this index have followed the `earlier` ones."""
        if index is None:
            return None
        if len(index) == 0:
            return earlier
        new = cls._of(index[-_KEPT:], name)
        if (
            earlier is None
            or new.kind == "other"
            or (earlier.kind, earlier.unit) != (new.kind, new.unit)
        ):
            return new
        before = [each for each in earlier.latest if each < new.latest[0]]
        return dataclasses.replace(new, latest=(before + new.latest)[-_KEPT:])

    @classmethod
    def _of(cls, index: Any, name: Any) -> "Labels":
        import pandas as pd

        names = {
            key: each if isinstance(each, str) else None
            for key, each in (("index_name", index.name), ("name", name))
        }
        if isinstance(index, pd.DatetimeIndex):
            frequency = index.freq and _offset_record(index.freq)
            return cls("dates", index.asi8.tolist(), frequency, index.unit, _zone(index), **names)
        if isinstance(index, pd.PeriodIndex):
            return cls("periods", index.asi8.tolist(), index.freqstr, **names)
        if index.dtype.kind in "iu":
            return cls("integers", index.tolist(), **names)
        return cls("other", [], **names)

    def following(self, horizon: int) -> Any:
        """The next labels. Where the index has no regular step, the steps 1, 2, ... stand in."""
        import pandas as pd

        if self.kind == "dates":
            dates = pd.DatetimeIndex(pd.array(self.latest, "int64").to_numpy(f"M8[{self.unit}]"))
            if self.zone is not None:
                dates = dates.tz_localize("UTC").tz_convert(self.zone)
            stated = self.frequency and _offset_from(self.frequency)
            frequency = stated or pd.DatetimeIndex(dates, freq="infer").freq
            if frequency is None:
                return steps(horizon)
            index = pd.date_range(dates[-1], periods=horizon + 1, freq=frequency, unit=self.unit)
            return index[1:].rename(self.index_name)
        strides = {b - a for a, b in zip(self.latest, self.latest[1:], strict=False)} or {1}
        if self.kind == "other" or len(strides) > 1 or (stride := strides.pop()) <= 0:
            return steps(horizon)
        last = self.latest[-1]
        numbers = pd.RangeIndex(last + stride, last + stride * horizon + 1, stride)
        if self.kind == "periods":
            numbers = pd.PeriodIndex.from_ordinals(numbers, freq=self.frequency)
        return numbers.rename(self.index_name)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Labels":
        labels = cls(**state)
        texts = [each for key, each in state.items() if key != "latest"]
        require(all(isinstance(each, str | None) for each in texts), "the labels' names as text")
        require(labels.kind in ("dates", "periods", "integers", "other"), "a kind of label")
        is_list = isinstance(labels.latest, list) and (labels.latest or labels.kind == "other")
        require(is_list and all(type(each) is int for each in labels.latest), "the latest labels")
        if importlib.util.find_spec("pandas"):
            labels.following(1)
        return labels


def _offset_record(offset: Any) -> str:
    """An offset's short name would lose its holidays, its week and its hours."""
    options = {key: each for key, each in offset.kwds.items() if key not in ("calendar", "offset")}
    record = [type(offset).__name__, offset.n, options]
    return json.dumps(record, default=lambda each: str(each).removesuffix(":00"))


def _offset_from(record: str) -> Any:
    import pandas as pd

    name, n, options = json.loads(record)
    kind = getattr(pd.offsets, name, None)
    require(isinstance(kind, type) and issubclass(kind, pd.offsets.BaseOffset), "a date offset")
    return kind(n, **options)  # type: ignore[misc]


def _zone(index: Any) -> str | None:
    """The name of the time zone, or for one without a name its latest offset."""
    if index.tz is None:
        return None
    name = getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
    file = re.search(r"tzfile\('(?:.*zoneinfo/)?([A-Z].*)'", repr(index.tz))
    return name or (file[1] if file else index[-1].isoformat()[-6:])
