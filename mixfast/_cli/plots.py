"""The command line's figures. They are made without pyplot, so no screen is needed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixfast import SimulationResult
from mixfast._cli.theory import Theory, fitted_rate
from mixfast._lib.checks import Floats
from mixfast.bounds import Bound
from mixfast.mixing import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MOST_PANELS = 16
FORECAST = "forecast (root mean square)"
PUBLISHED = "published bound (not a guarantee)"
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
    theory: Theory


def new_figure(width: float, height: float) -> Figure:
    # Matplotlib is optional, and slow to import.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=120, layout="constrained")


def tidy(axes: Axes, legend_at: Any = "best", **labels: Any) -> None:
    axes.set(**labels)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if legend_at is not None:
        axes.legend(frameon=False, loc=legend_at, fontsize=9)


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


def _with_rate(label: str, t: Any, runs: Floats) -> str:
    rate = fitted_rate(t, runs)
    return label if rate is None else f"{label}, fitted rate $t^{{{rate:.2f}}}$"


def _bound_label(bound: Bound) -> str:
    basis = "proven bound" if bound.proven else "bound with estimated constants"
    return f"{basis}, {1 - bound.delta:.0%}"


def _draw_theory(axes: Axes, t: Any, theory: Theory, colour: str, labelled: bool = True) -> None:
    curves = [] if theory.forecast is None else [(theory.forecast, ":", FORECAST)]
    if theory.proven and theory.published:
        curves.append((theory.proven.total, "--", _bound_label(theory.proven)))
        curves.append((theory.published.total, "-.", PUBLISHED))
    for values, style, label in curves:
        axes.plot(t, values, style, color="black" if style == ":" else colour, linewidth=1.4)
        if labelled:
            axes.plot([], [], style, color="black", linewidth=1.4, label=label)


def _make_headroom(axes: Axes, share: float) -> None:
    """Extend the y axis upwards by `share` of its height, to make room for a legend."""
    low, high = axes.get_ylim()
    if axes.get_yscale() == "log" and high < 1e200:
        axes.set_ylim(low, high * (high / low) ** share)


def simulation(result: SimulationResult, theory: Theory, title: str) -> Figure:
    """The K-norm error with its theoretical curves, and beside it the rho-norm errors."""
    figure = new_figure(7.5 if result.error_k is None else 11, 5.2)
    figure.suptitle(title, fontsize=10, wrap=True, parse_math=False)
    panels = figure.subplots(1, 1 if result.error_k is None else 2, squeeze=False)[0]
    for (name, label), colour in zip(ERROR_LABELS.items(), COLOURS, strict=False):
        if (runs := getattr(result, name)) is not None:
            shown = label if name == "error_total" else _with_rate(label, result.t, runs)
            draw_runs(panels[0 if name == "error_k" else -1], result.t, runs, shown, colour)
    _draw_theory(panels[0], result.t, theory, "black")
    for axes in panels:
        _make_headroom(axes, 0.25)
        tidy(axes, "upper right", xlabel="t", ylabel=f"error ({_band_note(result.error_total)})")
    return figure


def sweep(labels: Sequence[Mapping[str, Any]], results: Sequence[SimulationResult]) -> Figure:
    """A curve for each copula and theta, in a panel for each choice of the other settings."""
    name = "error_total" if any(each.error_k is None for each in results) else "error_k"
    panels: dict[str, list[tuple[Mapping[str, Any], SimulationResult]]] = {}
    for label, result in zip(labels, results, strict=True):
        others = {key: value for key, value in label.items() if key not in ("copula", "theta")}
        panels.setdefault(_caption(others), []).append((label, result))
    shown = list(panels.items())[:MOST_PANELS]
    across = math.ceil(math.sqrt(len(shown)))
    down = math.ceil(len(shown) / across)
    figure = new_figure(4 * across + 3, 3 * down + 1)
    grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    copulas, thetas = (list(dict.fromkeys(e.get(k) for e in labels)) for k in ("copula", "theta"))
    for axes, (title, curves) in zip(grid, shown, strict=False):
        for label, result in curves:
            order = np.argsort(result.t)
            axes.loglog(
                result.t[order],
                np.median(getattr(result, name), axis=0)[order] + 1e-300,
                color=COLOURS[copulas.index(label.get("copula")) % len(COLOURS)],
                linestyle=["-", "--", ":", "-."][thetas.index(label.get("theta")) % 4],
                label=_caption({k: label[k] for k in ("copula", "theta") if k in label})
                or "median",
            )
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.grid(alpha=0.25)
    for axes in grid[len(shown) :]:
        axes.set_visible(False)
    handles, names = grid[0].get_legend_handles_labels()
    figure.legend(handles[:30], names[:30], frameon=False, loc="outside right center", fontsize=9)
    cut = f" (the first {len(shown)} of {len(panels)} panels)" if len(shown) < len(panels) else ""
    figure.supxlabel(f"t{cut}")
    figure.supylabel(f"median {ERROR_LABELS[name]}")
    return figure


def _caption(settings: Mapping[str, Any]) -> str:
    words = (v[:40] if isinstance(v, str) else f"{k} {v}" for k, v in settings.items())
    return ", ".join(words)


def bounds(proven: Bound, published: Bound, title: str) -> Figure:
    figure = new_figure(7.5, 4.8)
    axes = figure.subplots()
    axes.loglog(published.t, published.total, "o-.", color=COLOURS[1], label=PUBLISHED)
    axes.loglog(proven.t, proven.total, "o--", color=COLOURS[0], label=_bound_label(proven))
    axes.set_title(title, fontsize=10, wrap=True, parse_math=False)
    tidy(axes, xlabel="t", ylabel=ERROR_LABELS["error_k"])
    return figure


def demo(x: Floats, target: Floats, t: Any, runs: Mapping[str, DemoRun]) -> Figure:
    figure = new_figure(11, 5)
    left, right = figure.subplots(1, 2, width_ratios=[4, 5])
    left.plot(x, target, color="black", linestyle="--", linewidth=1, label="target")
    for (name, run), colour in zip(runs.items(), COLOURS, strict=False):
        left.scatter(run.inputs, run.outputs, s=5, color=colour, alpha=0.3, linewidths=0)
        left.plot(x, run.learned, color=colour, linewidth=2, label=name)
        draw_runs(right, t, run.errors, _with_rate(name, t, run.errors), colour)
    for k, (run, colour) in enumerate(zip(runs.values(), COLOURS, strict=False)):
        _draw_theory(right, t, run.theory, colour, labelled=k == 0)
    tidy(left, xlabel="x", ylabel="y", title=f"Learned from {len(run.inputs)} samples")
    _make_headroom(right, 0.25)
    title = f"Error, {_band_note(run.errors)}"
    tidy(right, "upper right", xlabel="t", ylabel=ERROR_LABELS["error_k"], title=title)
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


def estimate(found: Estimate, column: str) -> Figure:
    figure = new_figure(7.5, 4.8)
    axes = figure.subplots()
    axes.plot(found.lags, found.beta, "o-", color=COLOURS[0], label="beta of the fit, 95% interval")
    axes.fill_between(found.lags, *found.interval, color=COLOURS[0], alpha=0.2, linewidth=0)
    axes.plot(found.lags, found.checkerboard, "s--", color=COLOURS[1], label="checkerboard")
    axes.plot(1, found.noise_floor, "_", markersize=14, color="black", label="its noise floor")
    axes.set_title(f"{column}: {found.copula!r}", fontsize=10, wrap=True, parse_math=False)
    tidy(axes, xlabel="lag", ylabel="beta", xscale="log")
    return figure


def predictions(latest: Floats, target: str, errors: Mapping[str, float]) -> Figure:
    """`latest` has columns of rows, actual values and predictions."""
    figure = new_figure(10, 4)
    axes = figure.subplots()
    # No line is drawn across a gap.
    rows, actual, predicted = np.insert(
        latest, np.flatnonzero(np.diff(latest[:, 0]) > 1) + 1, np.nan, 0
    ).T
    axes.plot(rows, actual, ".-", color="black", markersize=3, linewidth=0.8, label="actual")
    axes.plot(rows, predicted, color=COLOURS[0], label="predicted before learning")
    summary = ", ".join(f"{name} {error:.4g}" for name, error in errors.items())
    axes.set_title(f"Last {len(latest)} samples. Mean squared error of all: {summary}", fontsize=10)
    axes.set_ylabel(target, parse_math=False)
    axes.margins(y=0.2)
    tidy(axes, "upper right", xlabel="row")
    return figure


def _finish_mixing(axes: Axes, lags: Any, values: Floats, title: str) -> None:
    if values.max() > 0:
        axes.set_yscale("log")
        axes.set_ylim(max(values[values > 0].min() / 3, 1e-17), 3)
    if max(lags) > 200:
        axes.set_xscale("log")
    axes.set_title(title, fontsize=10, wrap=True, parse_math=False)
    tidy(axes, xlabel="lag", ylabel="coefficient")
