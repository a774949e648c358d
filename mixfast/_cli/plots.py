"""The commands' figures, and the style that they share.

Each function takes results and returns a `Figure`. None uses pyplot, so no screen is needed. Curves
of simulated errors are drawn by the library, as in `SimulationResult.plot`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixfast._simulation import plots as curves
from mixfast._simulation.legends import add_legend
from mixfast._simulation.plots import COLOURS, as_text
from mixfast._simulation.result import draw_result, rate_in_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mixfast import ExpectedError, SimulationResult, Spectrum
    from mixfast._cli.report import TheoryCurves
    from mixfast._tables import Band
    from mixfast.bounds import Bound
    from mixfast.mixing import Estimate

PUBLISHED_LABEL = "published bound (not a guarantee)"


class DemoCase(NamedTuple):
    """What the demo shows of one chain: a few samples, f_t after them, and a long simulation."""

    inputs: np.ndarray
    outputs: np.ndarray
    learned: np.ndarray
    result: SimulationResult
    theory: TheoryCurves


def new_figure(width: float, height: float) -> Figure:
    """An empty figure, whose size is in inches."""
    # Matplotlib is optional, and slow to import.
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), dpi=120, layout="constrained")


def style_axes(axes: Axes, *, legend: bool = True, **labels: Any) -> None:
    """Give axes that are otherwise complete their labels, the common style, and a legend."""
    axes.set(**labels)
    curves.tidy(axes)
    if legend:
        axes.autoscale_view()
        add_legend(axes)


def simulation(result: SimulationResult, theory: TheoryCurves, title: str) -> Figure:
    """The K-norm error if there is one, and beside it the rho-norm errors, each with its theory."""
    panels = (
        [["error_total"]] if result.error_k is None else [["error_k"], ["error_rho", "error_total"]]
    )
    figure = new_figure(7.5 if len(panels) == 1 else 11, 6)
    figure.suptitle(as_text(title), fontsize=10, wrap=True)
    colours = iter(COLOURS)
    for axes, errors in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for error in errors:
            _draw_error(axes, result, error, theory, curves.SQUARES[error], next(colours))
        curves.draw_slopes(axes, curves.SLOPES)
        style_axes(axes, xlabel="t", ylabel=_mean_label(result, "squared error"))
    return figure


def demo(x: np.ndarray, target: np.ndarray, cases: Mapping[str, DemoCase], slope: float) -> Figure:
    """The functions learnt from a few samples, and beside them the errors of long runs."""
    figure = new_figure(11, 5)
    left, right = figure.subplots(1, 2, width_ratios=[4, 5])
    left.plot(x, target, color="black", linestyle="--", linewidth=1, label="target")
    for (name, case), colour in zip(cases.items(), COLOURS, strict=False):
        left.scatter(case.inputs, case.outputs, s=5, color=colour, alpha=0.3, linewidths=0)
        left.plot(x, case.learned, color=colour, linewidth=2, label=name)
        theory = case.theory._replace(published=None)
        _draw_error(right, case.result, "error_k", theory, name, colour)
    curves.draw_slopes(right, [slope])
    style_axes(left, xlabel="x", ylabel="y", title=f"Learned from {len(case.inputs)} samples")
    style_axes(right, xlabel="t", ylabel=_mean_label(case.result, curves.SQUARES["error_k"]))
    return figure


def _draw_error(
    axes: Axes, result: SimulationResult, error: str, theory: TheoryCurves, label: str, colour: str
) -> None:
    """Draw one error's mean square, with its expected value and the squares of its bounds."""
    style = {"color": colour, "label": label + rate_in_words(result, error)}
    draw_result(axes, result, error, style, theory.expected)
    mean = np.square(getattr(result, error)).mean(axis=0)
    for bound, dashes in [(theory.certified, "--"), (theory.published, "-.")]:
        if bound is not None and (values := getattr(bound, error)) is not None:
            words = PUBLISHED_LABEL if bound is theory.published else curves.bound_label(bound)
            squares = curves.squared(values)
            curves.draw_theory(axes, bound.t, squares, mean, label=words, color=colour, ls=dashes)


def _mean_label(result: SimulationResult, what: str) -> str:
    n = len(result.error_total)
    return f"{what}, one run" if n == 1 else f"mean {what} of {n} runs,\nwith two standard errors"


def plan(spectrum: Spectrum, expected: ExpectedError | None, title: str) -> Figure:
    """The eigenvalues, and beside them the expected errors if there are any."""
    figure = new_figure(11 if expected else 6, 4.8)
    figure.suptitle(as_text(title), fontsize=10, wrap=True)
    left = figure.add_subplot(1, 2 if expected else 1, 1)
    numbers = np.arange(1, len(spectrum.eigenvalues) + 1)
    left.loglog(numbers, spectrum.eigenvalues, ".", color=COLOURS[0])
    style_axes(left, legend=False, xlabel="j", ylabel=r"eigenvalue $\mu_j$")
    if expected:
        right = figure.add_subplot(1, 2, 2)
        for (error, label), colour in zip(curves.SQUARES.items(), COLOURS, strict=False):
            if (values := getattr(expected, error.replace("error", "mse"))) is not None:
                shown = np.where(expected.reliable, np.maximum(values, 1e-300), np.nan)
                right.loglog(expected.t, shown, color=colour, label=label)
        style_axes(right, xlabel="t", ylabel="expected squared error, where it is reliable")
    return figure


def bounds(certified: Bound, published: Bound | None, title: str) -> Figure:
    """The bounds on the K-norm error against t."""
    figure = new_figure(7.5, 4.8)
    axes, t = figure.subplots(), certified.t
    if published:
        axes.loglog(t, published.total, "o-.", color=COLOURS[1], label=PUBLISHED_LABEL)
    axes.loglog(t, certified.total, "o--", color=COLOURS[0], label=curves.bound_label(certified))
    assert certified.mse is not None
    rms = np.sqrt(certified.mse)
    axes.loglog(t, rms, ":", color=COLOURS[0], label="bound on the root mean square")
    axes.set_title(as_text(title), fontsize=10, wrap=True)
    style_axes(axes, xlabel="t", ylabel=r"$\|f_t - f_\lambda\|_K$")
    return figure


def mixing(
    lags: Any,
    coefficients: Mapping[str, np.ndarray],
    envelopes: Mapping[str, np.ndarray | None],
    title: str,
) -> Figure:
    """Each mixing coefficient against the lag, with its envelope if it has one."""
    figure = new_figure(7.5, 4.8)
    axes = figure.subplots()
    for (name, values), colour in zip(coefficients.items(), COLOURS, strict=False):
        axes.plot(lags, values, "o-", markersize=4, color=colour, label=name)
        if (envelope := envelopes.get(name)) is not None:
            axes.plot(lags, envelope, "--", color=colour, label=f"envelope of {name}")
    every = np.concatenate(list(coefficients.values()))
    if every.max() > 0:
        axes.set_yscale("log")
        axes.set_ylim(max(every[every > 0].min() / 3, 1e-17), 3)
    if max(lags) > 200:
        axes.set_xscale("log")
    axes.set_title(as_text(title), fontsize=10, wrap=True)
    style_axes(axes, xlabel="lag", ylabel="coefficient")
    return figure


def estimate(found: Estimate, column: str) -> Figure:
    """The beta-mixing coefficients that were estimated from a `column` of data."""
    figure = new_figure(7.5, 4.8)
    axes = figure.subplots()
    axes.plot(found.lags, found.beta, "o-", color=COLOURS[0], label="beta, with a 95% interval")
    axes.fill_between(found.lags, *found.interval, color=COLOURS[0], alpha=0.2, linewidth=0)
    axes.plot(found.lags, found.checkerboard, "s--", color=COLOURS[1], label="checkerboard")
    axes.plot(1, found.noise_floor, "_", markersize=14, color="black", label="its noise floor")
    axes.set_title(as_text(f"{column}: {found.copula!r}"), fontsize=10, wrap=True)
    style_axes(axes, xlabel="lag", ylabel="beta", xscale="log")
    return figure


def predictions(
    latest: np.ndarray, target: str, errors: Mapping[str, float], band: Band | None
) -> Figure:
    """The last predictions of `fit`. `latest` has the columns row, actual value and prediction."""
    figure = new_figure(10, 8 if band else 4)
    axes, *below = figure.subplots(2 if band else 1, squeeze=False)[:, 0]
    rows, actual, predicted = _with_gaps(latest)
    axes.plot(rows, actual, ".-", color="black", markersize=3, linewidth=0.8, label="actual")
    axes.plot(rows, predicted, color=COLOURS[0], label="predicted before learning")
    summary = ", ".join(f"{name} {error:.4g}" for name, error in errors.items())
    axes.set_title(f"Last {len(latest)} samples. Mean squared error of all: {summary}", fontsize=10)
    axes.set_ylabel(as_text(target))
    axes.margins(y=0.2)
    style_axes(axes, xlabel="row")
    if band:
        _draw_band(below[0], band, target)
    return figure


def _draw_band(axes: Axes, band: Band, target: str) -> None:
    table, samples = np.column_stack([band.places, *band.values]), band.samples
    places, fitted, low, high = table.T if band.input else _with_gaps(table)
    at = samples.inputs[:, 0] if band.input else samples.rows
    axes.plot(at, samples.actual, ".", color="black", markersize=3, label="actual")
    axes.plot(places, fitted, color=COLOURS[0], linewidth=1, label="final fit")
    label = f"{100 * band.level:g}% confidence band"
    axes.fill_between(places, low, high, color=COLOURS[0], alpha=0.3, linewidth=0, label=label)
    axes.margins(y=0.2)
    style_axes(axes, xlabel=as_text(band.input or "row"), ylabel=as_text(target))


def _with_gaps(table: np.ndarray) -> np.ndarray:
    """Its columns, with NaN wherever the first skips a row, so that no line crosses a gap."""
    return np.insert(table, np.flatnonzero(np.diff(table[:, 0]) > 1) + 1, np.nan, 0).T
