"""Legends that cover nothing: within the axes if there is a free place, and otherwise outside."""

from __future__ import annotations

import itertools
import math
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ENTRIES = 100
FONT_SIZES = (9, 8, 7, 6)
# A layout engine may yet shrink the axes, so a free place must be this much larger than the legend.
MARGIN = 1.2
# A legend under the axes may take this share of their height.
MOST_HEIGHT = 0.55
# The points between the axes and a legend under them, for the ticks' labels and the axis's.
DROP = 36

# The height that axes without a layout engine gave up to their legend, as a share of the figure's.
_given_up: weakref.WeakKeyDictionary[Axes, float] = weakref.WeakKeyDictionary()


def add_legend(ax: Axes, *, may_resize: bool = False) -> None:
    """Give the axes a legend, in place of any that they have. Their limits must be final.

    If it goes under them, the figure grows if it `may_resize`, and otherwise the axes shrink.
    """
    handles = ax.get_legend_handles_labels()[0]
    if not handles:
        return
    figure: Any = ax.figure
    _raise_bottom(ax, -_given_up.pop(ax, 0))
    legend = ax.legend(handles=_at_most(handles, MOST_ENTRIES), loc="center", **_style(9))
    width, height = legend.get_window_extent().size
    # The lone axes of a new figure only grow.
    margin = 1 if may_resize else MARGIN
    if _has_free_place(ax, margin * width / ax.bbox.width, margin * height / ax.bbox.height):
        # Matplotlib then looks for it at each drawing, and so follows the user's later changes.
        legend.set_loc("best")
        return

    n = min(len(handles), MOST_ENTRIES)
    if may_resize:
        wanted = (1 + (n > 8) + (n > 36)) * width / figure.dpi / ax.get_position().width
        figure.set_size_inches(figure.get_size_inches() * max(1, wanted / figure.get_figwidth()))
        figure.set_figheight(min(figure.get_figheight(), 6))
    for size in FONT_SIZES:
        n_columns = max(1, int(1.1 * ax.bbox.width / (width * size / 9)))
        n_rows = max(1, int(MOST_HEIGHT * ax.bbox.height / (height / n * size / 9)))
        if may_resize or n_columns * n_rows >= n:
            break
    else:
        n = max(2, n_columns * n_rows)
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": DROP / size}
    legend = ax.legend(handles=_at_most(handles, n), ncols=n_columns, **place, **_style(size))
    height = legend.get_window_extent().height
    if may_resize:
        figure.set_figheight(figure.get_figheight() + height / figure.dpi)
    elif not (figure.figure.get_constrained_layout() or figure.figure.get_tight_layout()):
        needed = height + size * figure.dpi / 72
        _given_up[ax] = min(needed, 0.7 * ax.bbox.height) / figure.bbox.height
        _raise_bottom(ax, _given_up[ax])


def add_figure_legend(figure: Figure, handles: list[Any]) -> None:
    """Put a legend on the right of a figure with constrained layout, which grows to hold it."""
    if not handles:
        return
    options: Any = {"handles": _at_most(handles, MOST_ENTRIES), "loc": "outside right center"}
    legend = figure.legend(**options, **_style(9))
    if (excess := legend.get_window_extent().height / (0.9 * figure.bbox.height)) > 1:
        legend.remove()
        legend = figure.legend(**options, ncols=math.ceil(excess), **_style(9))
    figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)


def entry(label: str, **style: Any) -> Any:
    """A line that is only for a legend."""
    from matplotlib.lines import Line2D

    return Line2D([], [], label=label, **style)


def _style(size: int) -> dict[str, Any]:
    spacing = {"labelspacing": 0.35, "columnspacing": 0.8, "handlelength": 2.6}
    return {"frameon": False, "fontsize": size, **spacing}


def _at_most(handles: list[Any], n: int) -> list[Any]:
    if len(handles) <= n:
        return handles
    return [*handles[: n - 1], entry(f"and {len(handles) - n + 1:,} more", linestyle="")]


def _has_free_place(ax: Axes, width: float, height: float) -> bool:
    """Whether a box of these shares of the axes is empty in a corner, or halfway along a side."""
    from matplotlib.path import Path
    from matplotlib.transforms import Bbox

    if max(width, height) > 1:
        return False

    def on_axes(points: Any, transform: Any) -> Any:
        points = ax.transAxes.inverted().transform(transform.transform(points))
        return points[np.isfinite(points).all(axis=1)]

    lines = [on_axes(each.get_xydata(), each.get_transform()) for each in ax.lines]
    shapes = [on_axes(each.get_path().vertices, each.get_transform()) for each in ax.patches]
    dots = [np.empty((0, 2))]
    for each in ax.collections:
        if each.get_transform().contains_branch(ax.transData):
            shapes += [on_axes(path.vertices, each.get_transform()) for path in each.get_paths()]
        else:
            dots.append(on_axes(np.asarray(each.get_offsets()), each.get_offset_transform()))
    for x, y in itertools.product([0, 0.5, 1], repeat=2):
        box = Bbox.from_bounds(x * (1 - width), y * (1 - height), width, height)
        if not (
            x == y == 0.5
            or box.count_contains(np.concatenate(dots))
            or any(Path(each).intersects_bbox(box, filled=False) for each in lines)
            or any(Path(each).intersects_bbox(box, filled=True) for each in shapes)
        ):
            return True
    return False


def _raise_bottom(ax: Axes, share: float) -> None:
    if share:
        left, bottom, width, height = ax.get_position().bounds
        ax.set_position((left, bottom + share, width, height - share))
        # set_position opts out of a later tight_layout.
        ax.set_in_layout(True)
