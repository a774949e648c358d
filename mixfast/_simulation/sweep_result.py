"""`Sweep`: the results of several simulations, with their frames, rates, figures and file."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mixfast._lib.checks import prefixed_errors, require_extra
from mixfast._lib.text import briefly
from mixfast._pickle import PickledByPublicName
from mixfast._simulation import panels, plots
from mixfast._simulation.grid import Axis, caption, key_of
from mixfast._simulation.result import (
    SimulationResult,
    document_of_result,
    errors_of,
    frame_columns,
    result_from_document,
)
from mixfast._storage import archive

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RATE_COLUMNS = ("slope", "low", "high", "t_min", "t_max", "floor")


class Sweep(PickledByPublicName, Mapping[Any, SimulationResult]):
    """What `sweep` returns: a read-only mapping from each label to its `SimulationResult`.

    On a grid, a label is the tuple of a case's values, or the value itself if there is one axis.
    So `results[0.1, Frank(5)]` is a case, and so is `results[{"lam": 0.1, "copula": Frank(5)}]`.

    Parameters
    ----------
    results : mapping
        From a label to a `SimulationResult`.
    axes : sequence of str, optional
        The names of the values in each label. The cases need not fill the grid.

    Examples
    --------
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), mf.targets.sine)
    >>> result = mf.simulate(problem, mf.KernelLearner(mf.kernels.RBF(0.3), lam=0), [9, 99])
    >>> list(mf.Sweep({"mine": result}).to_frame().columns)
    ['label', 'run', 't', 'error_total']
    >>> mf.Sweep({(5, 0.3): result}, axes=["strength", "length"]).axes
    {'strength': [5], 'length': [0.3]}
    """

    def __init__(self, results: Mapping[Any, SimulationResult], axes: Iterable[str] = ()) -> None:
        self._results = dict(results)
        self._names = names = (axes,) if isinstance(axes, str) else tuple(axes)
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise ValueError(f"axes must be distinct names, not {briefly(names)}")
        for label, result in self._results.items():
            if not isinstance(result, SimulationResult):
                raise TypeError(f"at {label}: expected a SimulationResult, not {briefly(result)}")
            if len(names) > 1 and not (isinstance(label, tuple) and len(label) == len(names)):
                raise ValueError(f"the label {label!r} must be a tuple ({', '.join(names)})")

    @property
    def axes(self) -> dict[str, list[Any]]:
        """The values of each axis, under its name. It is empty if there is no grid."""
        return {axis.name: list(axis.keys) for axis in self._cases.axes if self._names}

    def select(self, /, **values: Any) -> Sweep:
        """Take the cases that have some values, as in `select(lam=0.1, theta=[0.6, 0.9])`.

        Parameters
        ----------
        **values
            For any of the axes, one of its values or a list of them. Without a grid, the one axis
            is `label`.

        Returns
        -------
        Sweep
            It has the same axes and labels, and shares its results with this one.
        """
        axes = {axis.name: (k, axis) for k, axis in enumerate(self._cases.axes)}
        labels = dict(zip(self._cases.results, self, strict=True))
        for name, given in values.items():
            if name not in axes:
                raise ValueError(f"there is no axis {name}; the axes are {', '.join(axes)}")
            k, axis = axes[name]
            try:
                wanted = {axis.find(given)}
            except KeyError:
                if not isinstance(given, list | tuple | range | np.ndarray):
                    raise
                wanted = set(map(axis.find, given))
            labels = {point: label for point, label in labels.items() if point[k] in wanted}
        return Sweep({label: self._results[label] for label in labels.values()}, self._names)

    def to_frame(self) -> Any:
        """Make a data frame with a row for each case, run and t.

        Returns
        -------
        pandas.DataFrame
            It has a column for each axis, or `label` if there is no grid, and then those of
            `SimulationResult.to_frame`. An object on an axis is there as text. An axis that is
            named like another column gets the suffix `_axis`. The `attrs` hold the settings that
            all cases share.
        """
        results = list(self.values())
        sizes = [result.error_total.size for result in results]
        frame = self._frame("to_frame", frame_columns(results), sizes)
        first, *others = (result.settings for result in results)
        shared = (name for name in first if all(each.get(name) == first[name] for each in others))
        frame.attrs.update({name: first[name] for name in shared})
        return frame

    def rates(
        self,
        error: str = "error_total",
        *,
        t_min: float | None = None,
        t_max: float | None = None,
        level: float = 0.95,
    ) -> Any:
        """Fit each case's slope of log mean squared error against log t.

        Parameters
        ----------
        error, t_min, t_max, level
            As for `SimulationResult.rate`.

        Returns
        -------
        pandas.DataFrame
            It has a row for each case, with its axes as in `to_frame`. Then come the `slope`, its
            interval `low` and `high`, the range `t_min` and `t_max` of the fit, and `floor`, which
            is true if the error has stopped falling. A case that has no rate has NaNs.

        Raises
        ------
        ValueError
            If no case has a rate.
        """
        rows, faults = list[tuple[Any, ...]](), []
        for result in self.values():
            try:
                rate = result.rate(error, t_min=t_min, t_max=t_max, level=level)
                rows.append((rate.slope, *rate.interval, *rate.t_range, bool(rate.floor)))
            except ValueError as fault:
                rows.append((*[math.nan] * 5, False))
                faults.append(fault)
        if faults and len(faults) == len(rows):
            raise faults[0]
        columns = {name: [row[k] for row in rows] for k, name in enumerate(RATE_COLUMNS)}
        return self._frame("rates", columns, 1)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        error: str = "error_total",
        slopes: Sequence[float] = plots.SLOPES,
    ) -> Axes:
        """Draw each result's mean squared error against t, as `SimulationResult.plot` does.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure, which is large enough for the legend.
        error : {"error_total", "error_k", "error_rho"}, default "error_total"
            The error to draw.
        slopes : sequence of float, default (-0.5, -1)
            A reference line is drawn for each, under all the curves.

        Returns
        -------
        matplotlib.axes.Axes

        See Also
        --------
        plot_grid : Spread many cases over panels.
        """
        self._require_error(error)
        slopes, axes = plots.checked_slopes(slopes), plots.axes_or_new(ax)
        panels.draw_together(axes, self._cases, error)
        plots.finish(axes, error, slopes, may_resize=ax is None)
        return axes

    def plot_grid(
        self,
        *,
        hue: str | Sequence[str] | None = None,
        col: str | Sequence[str] | None = None,
        row: str | Sequence[str] | None = None,
        dashes: str | Sequence[str] | None = None,
        error: str = "error_total",
        slopes: Sequence[float] = plots.SLOPES,
        figure: Figure | None = None,
    ) -> Figure:
        """Draw the mean squared errors against t in panels, which share their limits and a legend.

        Every case has its own curve. The axes that you do not name get the colours if those are
        free, then the panels if neither `col` nor `row` is given, and otherwise the dashes.

        Parameters
        ----------
        hue, col, row, dashes : str or list of str, optional
            The axis, or the axes, whose values have a colour, a column of panels, a row of panels
            or a pattern of dashes each. Without `row`, over five columns are wrapped.
        error : {"error_total", "error_k", "error_rho"}, default "error_total"
            The error to draw.
        slopes : sequence of float, default (-0.5, -1)
            A reference line is drawn for each, under the curves of each panel.
        figure : matplotlib.figure.Figure, optional
            An empty figure, which is resized to fit. By default, pyplot makes one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        self._require_cases("plot_grid")
        self._require_error(error)
        layout = panels.layout_for(self._cases, hue=hue, col=col, row=row, dashes=dashes)
        slopes, figure = plots.checked_slopes(slopes), plots.figure_or_new(figure)
        panels.draw_panels(figure, self._cases, layout, error, slopes)
        return figure

    def save(self, path: archive.PathLike) -> None:
        """Write a file that `mixfast.load` reads, with the labels, the axes and every result.

        An object in a label, such as a copula, is stored as its text. The object still finds its
        case in the loaded sweep.

        Parameters
        ----------
        path : str or path-like
            A file that is already there survives any failure.
        """
        axes, points = self._cases.axes, self._cases.results
        labels = [[axis.plain[k] for axis, k in zip(axes, point, strict=True)] for point in points]
        results = {str(k): document_of_result(each) for k, each in enumerate(self.values())}
        document = {"axes": list(self._names), "labels": json.dumps(labels), "results": results}
        archive.write(path, "sweep", document)

    def __getitem__(self, label: Any) -> SimulationResult:
        try:
            return self._results[label]
        except (KeyError, TypeError):
            pass
        axes, values = self._cases.axes, [label]
        if self._names and isinstance(label, Mapping) and set(label) == set(self._names):
            values = [label[name] for name in self._names]
        elif self._names and isinstance(label, tuple) and len(label) == len(axes):
            values = list(label)
        elif len(axes) > 1:
            raise KeyError(
                f"a case needs a value for each of {', '.join(self._names)}, not {briefly(label)}; "
                "select takes some of them"
            )
        point = tuple(axis.find(value) for axis, value in zip(axes, values, strict=True))
        if point not in self._cases.results:
            raise KeyError(label)
        return self._cases.results[point]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._results, self._names) if self._names else (self._results,)

    def __repr__(self) -> str:
        def listed(words: list[str]) -> str:
            return ", ".join([*words[:6], *["..."] * (len(words) > 6)])

        size = f"{len(self):,} result{'s' * (len(self) != 1)}"
        if self._names:
            parts = (f"{axis.name}=[{listed(axis.words)}]" for axis in self._cases.axes)
            return f"Sweep({size}: {', '.join(parts)})"
        return f"Sweep({size}: {listed(list(map(repr, list(self)[:7])))})"

    @functools.cached_property
    def _cases(self) -> panels.Cases:
        """The results by their positions on the axes. Without a grid, the labels are one axis."""
        rows: list[Any] = [label if len(self._names) > 1 else (label,) for label in self]
        names = self._names or ("label",)
        axes = [Axis(name, (row[k] for row in rows)) for k, name in enumerate(names)]
        points = (tuple(axis.positions[row[k]] for k, axis in enumerate(axes)) for row in rows)
        return panels.Cases(axes, dict(zip(points, self._results.values(), strict=True)))

    def _frame(self, caller: str, columns: dict[str, Any], repeats: Any) -> Any:
        """The `columns`, after those of the axes. A case has `repeats` rows."""
        require_extra("pandas", "cli", caller)
        self._require_cases(caller)
        import pandas

        leading, points = {}, np.array(list(self._cases.results))
        for axis, positions in zip(self._cases.axes, points.T, strict=True):
            name, values = axis.name, axis.plain if self._names else axis.keys
            while name in columns or (name != axis.name and name in self._names):
                name += "_axis"
            # Beside None, pandas would turn whole numbers into floats.
            series = pandas.Series(values, dtype=object if None in axis.positions else None)
            leading[name] = series.take(np.repeat(positions, repeats)).reset_index(drop=True)
        return pandas.DataFrame(leading | columns)

    def _require_cases(self, caller: str) -> None:
        if not self:
            raise ValueError(f"{caller} needs a case, but this sweep is empty")

    def _require_error(self, error: str) -> None:
        for point, result in self._cases.results.items():
            with prefixed_errors(f"at {caption(self._cases.axes, point, range(len(point)))}: "):
                errors_of(result, error)


def label_of(keys: Sequence[Hashable]) -> Hashable:
    """The label of the case that has these values on the axes."""
    return keys[0] if len(keys) == 1 else tuple(keys)


def sweep_from_document(document: dict[str, Any]) -> Sweep:
    """The inverse of `Sweep.save`."""
    names, rows = document["axes"], json.loads(document["labels"])
    archive.require(isinstance(names, list), "a list of axes")
    is_whole = all(isinstance(row, list) and len(row) == max(1, len(names)) for row in rows)
    archive.require(is_whole, "a value for each axis in each label")
    labels = [label_of([key_of(value) for value in row]) for row in rows]
    stored = document["results"]
    archive.require(len(set(labels)) == len(labels) == len(stored), "its own label for each result")
    return Sweep({x: result_from_document(stored[str(k)]) for k, x in enumerate(labels)}, names)
