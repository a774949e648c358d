"""What a user should know about rows with times that were learnt all the same."""

import warnings
from collections.abc import Iterator

import numpy as np

from mixfast._lib.sentinels import Extremes
from mixfast._series.placing import Placement
from mixfast._series.rows import Rows
from mixfast._times.ticks import counted

# Fewer rows than this say little about how many times are absent.
_FEWEST_ROWS = 20


class DataWarning(RuntimeWarning):
    """The command line silences these, and words its own."""


def warn_of(cautions: list[str], stacklevel: int) -> None:
    for each in cautions:
        warnings.warn(each, DataWarning, stacklevel + 1)


def is_mostly_absent(n_rows: int, n_absent: int) -> bool:
    return n_absent > n_rows >= _FEWEST_ROWS


def cautions_about(rows: Rows, placement: Placement) -> Iterator[str]:
    timeline, steps, places, _ = placement
    if rows.axis is None or timeline is None:
        return
    if n_old := int(np.sum(places < 0)):
        last = str(timeline.last_time).removesuffix(" 00:00:00")
        yield f"skipped {counted(n_old, 'row')}, as the forecaster has learnt up to {last}"
    n_new = len(places) - n_old
    if is_mostly_absent(n_new, steps.size - n_new):
        yield (
            f"most times are absent: {n_new:,} rows cover {steps.size:,} steps of "
            f"{timeline.spacing}, and the rest are gaps. If absent means 0, fill them in"
        )
    columns = rows.columns or ["X"] * steps.features.shape[1]
    for name, values in zip(["y", *columns], [steps.y, *steps.features.T], strict=True):
        for text, n in Extremes().add(values).sentinels().items():
            yield (
                f"{name} is {text} in {counted(n, 'row')}, which looks like a marker of missing "
                f"values. If it is, use replace({text}, numpy.nan) first"
            )
