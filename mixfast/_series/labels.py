"""pandas in, pandas out: labels that are not times, and those that follow them.

pandas is imported only once the user has passed one of its objects.
"""

import dataclasses
from typing import Any

from mixfast._lib.archive import require
from mixfast._lib.columns import in_order_of, is_pandas

# Whole numbers are continued if this many of the latest are evenly spaced.
_KEPT = 32


def index_of(value: Any) -> Any:
    return value.index if is_pandas(value) else None


def aligned(X: Any, y: Any) -> Any:
    """For two pandas objects, X with the rows of y."""
    if (ordered := in_order_of(y.index, X)) is None:
        raise ValueError("X and y have different indexes; align them, as with X.reindex(y.index)")
    return ordered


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
    """The end of a pandas index. `latest` is empty unless it holds whole numbers."""

    latest: list[int]
    index_name: str | None
    name: str | None

    @classmethod
    def after(cls, earlier: "Labels | None", index: Any, name: Any) -> "Labels | None":
        """The labels once rows with this index have followed the `earlier` ones."""
        if index is None:
            return None
        if len(index) == 0:
            return earlier
        latest = index[-_KEPT:].tolist() if index.dtype.kind in "iu" else []
        if earlier is not None and latest:
            latest = [each for each in earlier.latest if each < latest[0]] + latest
        index_name, name = (each if isinstance(each, str) else None for each in (index.name, name))
        return cls(latest[-_KEPT:], index_name, name)

    def following(self, horizon: int) -> Any:
        """The next labels. Where the index has no regular step, the steps 1, 2, ... stand in."""
        import pandas as pd

        strides = {b - a for a, b in zip(self.latest, self.latest[1:], strict=False)} or {1}
        if not self.latest or len(strides) > 1 or (stride := strides.pop()) <= 0:
            return steps(horizon)
        last = self.latest[-1]
        stop = last + stride * horizon + 1
        return pd.RangeIndex(last + stride, stop, stride, name=self.index_name)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Labels":
        labels = cls(**state)
        names = labels.index_name, labels.name
        require(all(isinstance(each, str | None) for each in names), "the labels' names as text")
        is_list = isinstance(labels.latest, list)
        require(is_list and all(type(each) is int for each in labels.latest), "the latest labels")
        return labels
