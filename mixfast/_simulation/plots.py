"""The parts of a plot of mean squared errors on log axes, for results and for the command line.

The simulated errors set the limits of the axes. Reference slopes, expected errors and bounds are
laid over them, so that a bound far above the data cannot squeeze them into a line. Reference
slopes and the legend are placed last, by what the axes then hold.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from mixfast._lib.checks import Floats, real, require_extra
from mixfast._simulation.legends import add_legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    from mixfast._theory.bounds.bound import Bound

SQUARES = {
    "error_k": r"$\|f_t - f_\lambda\|_K^2$",
    "error_rho": r"$\|f_t - f_\lambda\|_\rho^2$",
    "error_total": r"$\|f_t - f_\rho\|_\rho^2$",
}
SLOPES = (-0.5, -1.0)
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# To show a theoretical curve, the axes may grow by this share of the data's height.
HEADROOM = 0.4
# These start the ids of the lines that are not data.
_SLOPE, _THEORY = "mixfast-slope:", "mixfast-theory:"


def axes_or_new(ax: Axes | None) -> Axes:
    return figure_or_new(None).subplots() if ax is None else ax


def figure_or_new(figure: Figure | None) -> Figure:
    require_extra("matplotlib", "cli", "plot")
    if figure is None:
        from matplotlib import pyplot

        return pyplot.figure(layout="constrained")
    if not hasattr(figure, "savefig") or figure.axes:
        raise ValueError("figure must be a Matplotlib Figure that has no axes yet")
    return figure


def as_text(label: str) -> str:
    """Escape a user's label, so that Matplotlib neither hides it nor reads it as mathtext."""
    return " " * label.startswith("_") + label.replace("$", r"\$")


def draw_mean_square(ax: Axes, t: Any, errors: Floats, style: dict[str, Any]) -> Floats:
    """Draw the mean square over the runs, in a band of two standard errors, and return it."""
    squares = np.square(errors)
    mean = squares.mean(axis=0)
    style = {"marker": "o" if len(t) == 1 else ""} | style
    (line,) = ax.plot(t, mean, **style)
    if len(errors) > 1:
        # As a factor, so that the band stays above 0.
        relative = (squares / np.where(mean > 0, mean, 1)).std(axis=0, ddof=1)
        factor = np.exp(2 * relative / math.sqrt(len(errors)))
        ax.fill_between(t, mean / factor, mean * factor, color=line.get_color(), alpha=0.2, lw=0)
    ax.set_xscale("log")
    if mean.max() > 0:
        ax.set_yscale("log", nonpositive="mask")
    return mean


def checked_slopes(slopes: Any) -> list[float]:
    return [real("a slope", each) for each in np.ravel(slopes)]


def slope_lines(ax: Axes) -> list[Line2D]:
    return [line for line in ax.lines if _is(line, _SLOPE)]


def draw_slopes(ax: Axes, slopes: Iterable[float]) -> None:
    """Draw reference lines under all that the axes hold, and move any earlier ones there too.

    They start from one point, halfway along or else two decades before the end. A steep one stops
    where it would take too much of the axes from the data.
    """
    earlier = [float(str(line.get_gid()).removeprefix(_SLOPE)) for line in slope_lines(ax)]
    for line in slope_lines(ax):
        line.remove()
    slopes = list(dict.fromkeys([*earlier, *slopes]))
    data, theory = _outlines(ax)
    points = np.concatenate([np.empty((0, 2)), *data])
    if not slopes or len(np.unique(points[:, 0])) < 2:
        return
    # All that follows is in decades.
    (first, bottom), (last, top) = points.min(axis=0), points.max(axis=0)
    first, height = max(first, min(last - 2, (first + last) / 2)), top - bottom
    x, y = np.concatenate([_clipped(each, first, last) for each in data + theory]).T
    start = min((y - slope * (x - first)).min() for slope in slopes) - max(0.1, 0.05 * height)
    floor = min(bottom, start) - max(0.5, 0.2 * height)
    for slope, dashes in zip(slopes, itertools.cycle([(1, 2), (5, 2), (5, 2, 1, 2)])):
        length = min(last - first, (floor - start) / slope if slope < 0 else math.inf)
        ends = 10 ** np.array([[first, start], [first + length, start + slope * length]])
        style = {"color": "0.45", "dashes": dashes, "linewidth": 1, "gid": f"{_SLOPE}{slope}"}
        _overlay(ax, ends[:, 0], ends[:, 1], label=f"$t^{{{slope:g}}}$", **style)
        ax.update_datalim(ends)
    ax.autoscale_view()


def _outlines(ax: Axes) -> tuple[list[Floats], list[Floats]]:
    """The logarithms of the vertices of the curves and bands: those of data, and of theory."""
    found: tuple[list[Floats], list[Floats]] = [], []
    for each in list[Any]([*ax.lines, *ax.collections]):
        if each.get_transform() == ax.transData:
            paths = each.get_paths() if hasattr(each, "get_paths") else [each.get_path()]
            for points in (path.vertices for path in paths):
                shown = (np.isfinite(points) & (points > 0)).all(axis=1)
                found[_is(each, _THEORY)].append(np.log10(points[shown]))
    return found


def _clipped(points: Floats, first: float, last: float) -> Floats:
    """The vertices of the parts of a polyline that lie between two abscissae."""
    parts, left, right = (
        [points[(first <= points[:, 0]) & (points[:, 0] <= last)]],
        points[:-1],
        points[1:],
    )
    for edge in (first, last):
        crosses = (left[:, 0] - edge) * (right[:, 0] - edge) < 0
        a, b = left[crosses], right[crosses]
        parts.append(a + (b - a) * (edge - a[:, :1]) / (b - a)[:, :1])
    return np.concatenate(parts)


def _is(artist: Any, kind: str) -> bool:
    return str(artist.get_gid()).startswith(kind)


def bound_label(bound: Bound) -> str:
    basis = "proven bound" if bound.proven else "numerically checked bound"
    return f"{basis}, {1 - bound.delta:.0%}"


def squared(bound: Any) -> Floats:
    """The squares of a bound's values, capped so that they do not overflow."""
    return np.square(np.minimum(bound, 1e151))


def draw_theory(ax: Axes, t: Any, values: Floats, mean: Floats, **style: Any) -> None:
    """Draw a theoretical curve over `mean`. If it ends above the axes, its label says how far."""
    order = np.argsort(t := np.ravel(t))
    t, values, seen = t[order], np.ravel(values)[order], mean[mean > 0]
    if len(seen):
        margin = max(10.0, (seen.max() / seen.min()) ** HEADROOM)
        near = (values <= seen.max() * margin) & (values >= seen.min() / margin)
        if near.any():
            ax.update_datalim(np.column_stack([t, values])[near], updatex=False)
        if values[-1] > seen.max() * margin:
            style["label"] += f":\noff the scale, ending {values[-1] / seen[-1]:.0e} times as high"
    usual = {
        "linewidth": 1.4,
        "marker": "x" if len(t) == 1 else "",
        "gid": f"{_THEORY}{len(ax.lines)}",
    }
    if any(line.get_label() == style["label"] for line in ax.lines):
        style["label"] = "_named already"
    _overlay(ax, t, np.where(values < 1e300, values, np.nan), **usual | style)


def finish(ax: Axes, error: str, slopes: Iterable[float], *, may_resize: bool) -> None:
    """Add the slopes, the grid, the legend, and the axes' labels unless the user has set them."""
    ax.autoscale_view()
    draw_slopes(ax, slopes)
    ax.set_xlabel(ax.get_xlabel() or "t")
    ax.set_ylabel(ax.get_ylabel() or f"mean of {SQUARES[error]}")
    ax.grid(alpha=0.25)
    add_legend(ax, may_resize=may_resize)


def tidy(ax: Axes) -> None:
    """The style of the axes in figures that mixfast lays out itself."""
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def _overlay(ax: Axes, t: Any, values: Floats, **style: Any) -> None:
    """Draw a line. Unlike `Axes.plot`, this leaves the limits alone."""
    from matplotlib.lines import Line2D

    ax.add_artist(Line2D(t, values, **style))
