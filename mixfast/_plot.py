"""The command line's figures. They are made without pyplot, so no screen is needed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixfast._checks import Floats
from mixfast._simulate import SimulationResult

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73")
ERROR_LABELS = {
    "error_k": r"$\|f_t - f_\lambda\|_K$",
    "error_rho": r"$\|f_t - f_\lambda\|_\rho$",
    "error_total": r"$\|f_t - f_\rho\|_\rho$",
}


class DemoRun(NamedTuple):
    inputs: Floats
    outputs: Floats
    learned: Floats
    errors: Floats


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=120, layout="constrained")


def tidy(axes: Axes, **labels: Any) -> None:
    axes.set(**labels)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def draw_runs(axes: Axes, t: Any, runs: Floats, label: str, colour: str) -> None:
    """The median over runs, in a band from the 10% to the 90% quantile."""
    low, median, high = np.quantile(runs, [0.1, 0.5, 0.9], axis=0)
    axes.plot(t, median, color=colour, label=label, marker="o" if len(t) == 1 else "")
    axes.fill_between(t, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.set_xscale("log")
    if high.max() > 0:
        axes.set_yscale("log")


def _band_note(runs: Floats) -> str:
    return "one run" if len(runs) == 1 else f"median and 10% to 90% of {len(runs)} runs"


def simulation(result: SimulationResult, title: str) -> Figure:
    figure = new_figure(7.5, 4.8)
    axes = figure.subplots()
    for (name, label), colour in zip(ERROR_LABELS.items(), COLOURS, strict=True):
        if (runs := getattr(result, name)) is not None:
            draw_runs(axes, result.t, runs, label, colour)
    axes.set_title(title, fontsize=10, wrap=True, parse_math=False)
    tidy(axes, xlabel="t", ylabel=f"error ({_band_note(result.error_total)})")
    return figure


def demo(x: Floats, target: Floats, t: Any, runs: Mapping[str, DemoRun]) -> Figure:
    figure = new_figure(10, 3.8)
    left, right = figure.subplots(1, 2)
    left.plot(x, target, color="black", linestyle="--", linewidth=1, label="target")
    for (name, run), colour in zip(runs.items(), COLOURS, strict=False):
        left.scatter(run.inputs, run.outputs, s=5, color=colour, alpha=0.3, linewidths=0)
        left.plot(x, run.learned, color=colour, linewidth=2, label=name)
        draw_runs(right, t, run.errors, name, colour)
    tidy(left, xlabel="x", ylabel="y", title=f"Learned from {len(run.inputs)} samples")
    title = f"Error, {_band_note(run.errors)}"
    tidy(right, xlabel="t", ylabel=ERROR_LABELS["error_rho"], title=title)
    return figure


def mixing(
    lags: Any, curves: Mapping[str, Floats], bounds: Mapping[str, Floats | None], title: str
) -> Figure:
    """Each coefficient, with its envelope if it has one."""
    figure = new_figure(7.5, 4.8)
    axes = figure.subplots()
    for (name, values), colour in zip(curves.items(), COLOURS, strict=False):
        axes.plot(lags, values, "o-", markersize=4, color=colour, label=name)
        if (bound := bounds.get(name)) is not None:
            axes.plot(lags, bound, "--", color=colour, label=f"envelope of {name}")
    _finish_mixing(axes, lags, np.concatenate(list(curves.values())), title)
    return figure


def _finish_mixing(axes: Axes, lags: Any, values: Floats, title: str) -> None:
    if values.max() > 0:
        axes.set_yscale("log")
        axes.set_ylim(max(values[values > 0].min() / 3, 1e-17), 3)
    if max(lags) > 200:
        axes.set_xscale("log")
    axes.set_title(title, fontsize=10, wrap=True, parse_math=False)
    tidy(axes, xlabel="lag", ylabel="coefficient")
