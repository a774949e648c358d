"""The plot of `mixfast forecast`: the latest rows, their forecasts, and the fan chart ahead."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mixfast._cli.plots import new_figure, style_axes
from mixfast._simulation.plots import COLOURS
from mixfast._tables import SeriesForecast, TableForecast

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 6
# The lines break where the time moves on by over this many usual steps. A weekend is less.
_LONGEST_STEP = 4.5


def figure(result: TableForecast, target: str) -> Figure:
    """A panel for each of the first series that have a forecast."""
    shown = [each for each in result.series if each.ahead][:MOST_PANELS]
    drawing = new_figure(10, max(4.2, 0.8 + 1.9 * len(shown)))
    panels = drawing.subplots(len(shown), squeeze=False)[:, 0]
    for axes, series in zip(panels, shown, strict=True):
        _draw(axes, result, series)
        axes.set_ylabel(target, parse_math=False)
        axes.set_title(series.label[:80], loc="left", fontsize=10, parse_math=False)
    if len(shown) < (n := len(result.series)):
        panels[0].set_title(f"{len(shown)} of {n:,} series", loc="right", fontsize=9)
    handles = panels[0].get_legend_handles_labels()
    drawing.legend(*handles, frameon=False, loc="outside upper center", ncols=4, fontsize=9)
    return drawing


def _draw(axes: Axes, result: TableForecast, series: SeriesForecast) -> None:
    ahead = series.ahead
    assert ahead is not None
    horizon = len(ahead.mean)
    latest = series.latest[-max(100, 6 * horizon) :]
    past, future, step, name = _x_values(result, series, latest, horizon)
    breaks = 1 + np.flatnonzero(np.diff(past) > _LONGEST_STEP * step)
    past = np.insert(past, breaks, past[breaks])
    actual, predicted, low, high = (
        np.insert(latest[field], breaks, np.nan)
        for field in ("actual", "prediction", "low", "high")
    )
    axes.plot(past, actual, ".-", color="black", markersize=3, linewidth=0.8, label="actual")
    axes.plot(past, predicted, color=COLOURS[0], linewidth=1, label="forecast one step before")
    axes.fill_between(past, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(future, ahead.mean, ".-", color=COLOURS[1], markersize=4, label="forecast ahead")
    # A single step has no width to fill.
    edges = future if horizon > 1 else future + step * np.array([-0.5, 0.5])
    interval = f"{100 * ahead.level:.6g}% interval"
    axes.fill_between(
        edges, ahead.low, ahead.high, color=COLOURS[1], alpha=0.25, linewidth=0, label=interval
    )
    style_axes(axes, legend=False, xlabel=name)
    if future.dtype.kind == "M":
        import matplotlib.dates

        dates: Any = matplotlib.dates
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))


def _x_values(
    result: TableForecast, series: SeriesForecast, latest: np.ndarray, horizon: int
) -> tuple[Any, Any, Any, str]:
    """Where the past and the future lie on the axis, the usual step, and the axis' name."""
    style = result.style
    if style and series.future and series.last and (result.has_times or not len(latest)):
        past, future = style.plotted(latest["clock"]), style.plotted(series.future.clocks)
        start = past if len(past) else style.plotted(series.last.clocks)
        steps = np.sort(np.diff(np.append(start, future)))
        return past, future, steps[len(steps) // 2], ""
    end = series.n_seen if series.name or not len(latest) else latest["row"][-1]
    return end - np.arange(len(latest))[::-1], end + 1 + np.arange(horizon), 1, "row"
