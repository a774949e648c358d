"""How far a forecaster has come: its model, and the times or labels of its rows."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mixfast._lib.archive import require
from mixfast._series.model import Model
from mixfast._series.options import Options
from mixfast._series.placing import Placement, on_one_axis, place
from mixfast._series.rows import Rows
from mixfast._series.timeline import Steps, Timeline


class Bookmark(NamedTuple):
    """The state after the last value. Files often list days whose values are yet to come."""

    model: dict[str, Any]
    timeline: Timeline


@dataclasses.dataclass
class Progress:
    model: Model
    timeline: Timeline | None = None
    bookmark: Bookmark | None = None

    def learn(self, steps: Steps, learn_slice: Callable[[slice], None]) -> None:
        """`learn_slice` has the model learn some of the steps. Ctrl-C may stop it at any row."""
        end = steps.size
        if self.timeline is not None and np.isnan(steps.y[-1:]).any():
            end = int(np.flatnonzero(~np.isnan(steps.y)).max(initial=-1)) + 1
        if end:
            self._learn_part(steps, slice(0, end), learn_slice)
        if end < steps.size:
            if self.bookmark is None and self.timeline is not None:
                self.bookmark = Bookmark(self.model.get_state(), self.timeline)
            self._learn_part(steps, slice(end, steps.size), learn_slice)

    def _learn_part(self, steps: Steps, part: slice, learn_slice: Callable[[slice], None]) -> None:
        n_rows, n_values = self.model.n_rows, self.model.n_values
        try:
            learn_slice(part)
        finally:
            if self.timeline is not None:
                done = slice(part.start, part.start + self.model.n_rows - n_rows)
                self.timeline = self.timeline.after(steps.at(done))
            if self.model.n_values > n_values or self.timeline is None:
                self.bookmark = None

    def rewound_for(self, rows: Rows) -> "Progress":
        """Back at the last value, if the rows have values for the gaps that followed it."""
        if self.bookmark is None or self.timeline is None or rows.axis is None or not rows.size:
            return self
        earlier, steps = on_one_axis(rows, self.bookmark.timeline, 0)
        is_late = earlier.is_later(steps.times) & ~self.timeline.is_later(steps.times)
        if np.isnan(steps.y[is_late]).all():
            return self
        model = Model.from_state(self.model.options, self.bookmark.model)
        return Progress(model, self.bookmark.timeline)

    def times_state(self) -> dict[str, Any]:
        mark = self.bookmark
        return {
            "timeline": self.timeline and self.timeline.get_state(),
            "bookmark": mark and {"model": mark.model, "timeline": mark.timeline.get_state()},
        }

    @classmethod
    def from_state(cls, model: Model, state: dict[str, Any]) -> "Progress":
        progress = cls(model)
        if state["timeline"] is not None:
            progress.timeline = Timeline.from_state(state["timeline"], model.dim)
            has_end = progress.timeline.last is not None and progress.timeline.spacing is not None
            require(has_end or model.n_values < 2, "the spacing and the last time")
        if (mark := state["bookmark"]) is not None:
            earlier = Model.from_state(model.options, mark["model"])
            require(earlier.dim == model.dim, "the same features at the last value")
            timeline = Timeline.from_state(mark["timeline"], model.dim)
            progress.bookmark = Bookmark(mark["model"], timeline)
        return progress


def planned(
    options: Options, progress: Progress | None, rows: Rows, horizon: int
) -> tuple[Progress, Placement]:
    """The rows as steps, and the progress from which to learn them. `progress` is not changed."""
    progress = progress and progress.rewound_for(rows)
    known = (progress.timeline, progress.model.n_rows) if progress else (None, 0)
    placement = place(rows, *known)
    timeline, again = placement.timeline, placement.again
    if progress is None or progress.model.n_rows == 0 or again is not None:
        if options.season is None and timeline and timeline.spacing:
            options = options.with_seasons(timeline.spacing.seasons)
        model = Model(options, rows.steps.features.shape[1])
        if again is not None:
            model.learn(again.y, again.features)
    else:
        model = progress.model
    model.require_feasible(placement.steps.size, horizon)
    if placement.steps.size == 0 and progress is not None:
        return progress, placement
    return Progress(model, timeline, progress.bookmark if progress else None), placement
