"""The plot of `mixfast forecast`: the latest rows, their forecasts, and the fan ahead."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixfast import Prediction
from mixfast._cli.plots import COLOURS, new_figure, tidy
from mixfast._lib.checks import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 2000


def figure(latest: Floats, ahead: Prediction, target: str) -> Figure:
    """`latest` has columns of rows, actual values, predictions, lows and highs."""
    horizon = len(ahead.mean)
    rows, actual, predicted, low, high = latest[-max(100, 6 * horizon) :].T
    future = (rows[-1] if len(rows) else 0) + 1 + np.arange(horizon)
    interval = f"{100 * ahead.level:.6g}% interval"
    drawing = new_figure(10, 4.2)
    axes = drawing.subplots()
    axes.plot(rows, actual, ".-", color="black", markersize=3, linewidth=0.8, label="actual")
    axes.plot(rows, predicted, color=COLOURS[0], linewidth=1, label="forecast one step before")
    axes.fill_between(rows, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(future, ahead.mean, ".-", color=COLOURS[1], markersize=4, label="forecast ahead")
    # A single step has no width to fill.
    edges = future if horizon > 1 else future + np.array([-0.5, 0.5])
    axes.fill_between(
        edges, ahead.low, ahead.high, color=COLOURS[1], alpha=0.25, linewidth=0, label=interval
    )
    axes.set_ylabel(target, parse_math=False)
    tidy(axes, xlabel="row")
    axes.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, fontsize=9)
    return drawing
