"""The figures of a sweep: which of its axes colours, dashes and panels stand for, and the drawing.

A case is a *point*, which has its position on each axis. Axes are known by their numbers.
"""

from __future__ import annotations

import dataclasses
import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mixfast._simulation import legends, plots
from mixfast._simulation.grid import Axis, caption
from mixfast._simulation.result import SimulationResult, draw_result, rate_in_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Point = tuple[int, ...]

DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))
# Matplotlib's own cycle has this many colours.
N_CYCLED = 10
MOST_PANELS, MOST_IN_A_ROW = 64, 5


@dataclasses.dataclass(frozen=True)
class Cases:
    """The axes of a sweep, and the result at each point."""

    axes: Sequence[Axis]
    results: dict[Point, SimulationResult]

    @property
    def varying(self) -> list[int]:
        return [k for k, axis in enumerate(self.axes) if len(axis.keys) > 1]

    def groups(self, chosen: Sequence[int]) -> list[list[Point]]:
        """The points, gathered by their values on the `chosen` axes."""
        groups: dict[Point, list[Point]] = {}
        for point in self.results:
            groups.setdefault(tuple(point[k] for k in chosen), []).append(point)
        return list(groups.values())

    def numbers(self, chosen: Sequence[int]) -> dict[Point, int]:
        """The number of each point's group."""
        return {point: k for k, group in enumerate(self.groups(chosen)) for point in group}

    def text(self, point: Point, chosen: Sequence[int], width: int = 44) -> str:
        """A caption, as Matplotlib's text."""
        words = caption(self.axes, point, chosen)
        return plots.as_text(textwrap.fill(words, width) if len(words) > width else words)


@dataclasses.dataclass(frozen=True)
class Layout:
    """The axes that each means of telling curves apart stands for."""

    hue: list[int]
    dashes: list[int]
    col: list[int]
    row: list[int]


def layout_for(cases: Cases, **named: str | Sequence[str] | None) -> Layout:
    """The layout that the user named, with a place for every other axis that varies."""
    names, chosen = [axis.name for axis in cases.axes], {}
    taken: list[str] = []
    for role, given in named.items():
        listed: Any = given if isinstance(given, list | tuple) else [given] * (given is not None)
        for name in listed:
            if name not in names:
                raise ValueError(f"{role} must be one of the axes {', '.join(names)}, not {name!r}")
            if name in taken:
                raise ValueError(f"the axis {name} is named twice; give it only one role")
            taken.append(name)
        chosen[role] = [names.index(name) for name in listed]
    hue, dashes, col, row = (chosen[role] for role in ("hue", "dashes", "col", "row"))

    free = [k for k in cases.varying if names[k] not in taken]
    if not hue:
        hue = free if len(cases.groups(free)) <= len(plots.COLOURS) else free[-1:]
        free = free[: len(free) - len(hue)]
    if not (col or row):
        sizes = [len(cases.axes[k].keys) for k in free]
        is_table = len(free) == 2 and math.prod(sizes) == len(cases.groups(free))
        row, col = (free[:1], free[1:]) if is_table and max(sizes) <= MOST_IN_A_ROW else ([], free)
    elif not dashes and len(cases.groups(free)) <= len(DASHES):
        dashes = free
    else:
        hue = hue + free
    if len(cases.groups(dashes)) > len(DASHES):
        hue, dashes = hue + dashes, []
    return Layout(hue, dashes, col, row)


def draw_together(ax: Axes, cases: Cases, error: str) -> None:
    """Draw every case on one pair of axes, each with its fitted slope in its label."""
    shown = cases.varying or list(range(len(cases.axes)))
    styles: dict[Point, dict[str, Any]] = {point: {} for point in cases.results}
    if len(styles) > N_CYCLED:
        few = [k for k in shown if len(cases.axes[k].keys) <= len(DASHES)][-1:]
        styles = _styles(cases, [k for k in shown if k not in few], few)
    for point, result in cases.results.items():
        label = cases.text(point, shown, width=60) + rate_in_words(result, error)
        draw_result(ax, result, error, styles[point] | {"label": label})


def draw_panels(
    figure: Figure, cases: Cases, layout: Layout, error: str, slopes: Sequence[float]
) -> None:
    """Fill an empty figure, and give it the size that its panels and its legend need."""
    places, n_panels = _places(cases, layout)
    n_rows, n_columns = (1 + max(each) for each in zip(*places, strict=True))
    figure.set_layout_engine("constrained")
    figure.set_size_inches(
        max(3.3 * n_columns, 5.5 if n_columns == 1 else 8) + 0.8, max(2.6 * n_rows, 4) + 0.8
    )
    grid = figure.subplots(n_rows, n_columns, sharex=True, sharey=True, squeeze=False)
    styles, in_panel = _styles(cases, layout.hue, layout.dashes), layout.hue + layout.dashes
    for place, points in places.items():
        ax = grid[place]
        for point in points:
            label = cases.text(point, in_panel) or "mean"
            draw_result(ax, cases.results[point], error, styles[point] | {"label": label})
        plots.draw_slopes(ax, slopes)
        ax.set_title(cases.text(points[0], layout.row + layout.col, width=38), fontsize=10)
        plots.tidy(ax)
        # A panel above a gap needs the ticks' labels that the lowest row has.
        ax.tick_params(labelbottom=(place[0] + 1, place[1]) not in places)
    for ax in set(grid.flat) - {grid[place] for place in places}:
        ax.remove()

    handles = []
    for chosen, fixed in [(layout.hue, {}), (layout.dashes, {"color": "black"})]:
        for point, *_ in cases.groups(chosen) if chosen else ():
            style = (
                styles[point] | fixed | ({"linestyle": "-"} if layout.dashes and not fixed else {})
            )
            handles.append(legends.entry(cases.text(point, chosen), **style))
    references = {line.get_label(): line for ax in figure.axes for line in plots.slope_lines(ax)}
    legends.add_figure_legend(figure, [*handles, *references.values()])
    named = {*in_panel, *layout.col, *layout.row}
    if constant := [k for k in range(len(cases.axes)) if k not in named]:
        figure.suptitle(cases.text(next(iter(cases.results)), constant, width=70), fontsize=10)
    omission = f" (the first {len(places)} of {n_panels} panels)" if len(places) < n_panels else ""
    figure.supxlabel(f"t{omission}")
    figure.supylabel(f"mean of {plots.SQUARES[error]}")


def _places(cases: Cases, layout: Layout) -> tuple[dict[tuple[int, int], list[Point]], int]:
    """The points at each row and column that is drawn, and the number of panels in all."""
    panels = cases.groups(layout.row + layout.col)
    rows, columns = cases.numbers(layout.row), cases.numbers(layout.col)
    n_rows, n_columns = (1 + max(each.values()) for each in (rows, columns))
    if n_rows * n_columns <= MOST_PANELS and (layout.row or n_columns <= MOST_IN_A_ROW):
        return {(rows[each[0]], columns[each[0]]): each for each in panels}, len(panels)
    shown = panels[:MOST_PANELS]
    n_columns = math.ceil(math.sqrt(len(shown)))
    return {divmod(k, n_columns): each for k, each in enumerate(shown)}, len(panels)


def _styles(cases: Cases, hue: list[int], dashes: list[int]) -> dict[Point, dict[str, Any]]:
    """Each point's line, which is the same for the same values in every panel."""
    from matplotlib import colormaps

    hues, patterns = cases.numbers(hue), cases.numbers(dashes)
    n, colours = 1 + max(hues.values()), list[Any](plots.COLOURS)
    if n > len(colours):
        colours = [colormaps["turbo"](0.03 + 0.94 * k / (n - 1)) for k in range(n)]
    if n > N_CYCLED and not dashes:
        # Neighbours have nearly the same colour.
        patterns = {point: k % len(DASHES) for point, k in hues.items()}
    return {p: {"color": colours[hues[p]], "linestyle": DASHES[patterns[p]]} for p in hues}
