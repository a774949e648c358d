"""`SimulationResult`: the errors of a simulation, with their rates, frames, plots and file."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mixfast._learning.engines.choice import engine_names
from mixfast._learning.learner import KernelLearner
from mixfast._learning.rls import KernelRLS
from mixfast._learning.rls_model import RLS_METHOD
from mixfast._learning.temporal_difference import KernelTD
from mixfast._lib.checks import Floats, real, require_extra
from mixfast._pickle import PickledByPublicName
from mixfast._simulation import plots
from mixfast._simulation.rate import Rate, fitted_rate, with_floor
from mixfast._storage import archive
from mixfast._storage.archive import require, require_array
from mixfast._storage.stored_model import document_of, from_document
from mixfast._storage.upgrades.unversioned import upgrade_attributes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mixfast._theory.bounds.bound import Bound
    from mixfast._theory.expectation.expected_error import ExpectedError

ERRORS = ("error_k", "error_rho", "error_total")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SimulationResult(PickledByPublicName):
    """The errors that `simulate` measured, for each run and each t.

    The rho-norm is that of L2 of the stationary law, and f_rho is the problem's target. With
    several outputs, an error is the root of the sum of their squared errors. There is an f_lambda
    only for a KernelLearner with the squared loss and a constant lam > 0, and then not for a
    response or for pairs.

    Attributes
    ----------
    t : ndarray of int of shape (m,)
        The times of the measurements. f_t has seen t - 1 samples.
    error_k : ndarray of shape (n_runs, m) or None
        The distance of f_t from f_lambda in the K-norm, if there is an f_lambda.
    error_rho : ndarray of shape (n_runs, m) or None
        The distance of f_t from f_lambda in the rho-norm, if there is an f_lambda.
    error_total : ndarray of shape (n_runs, m)
        The distance of f_t from f_rho in the rho-norm.
    method : str
        The engine that ran, or "rls".
    seed : int or None
        An `rng` that repeats the runs, if `rng` was a whole number or None.
    settings : dict
        The problem, the learner's options, the other arguments and mixfast's version, as JSON
        values. An object is there as text.
    standard_errors : dict of ndarray or None
        For a process or over three chains, errors are estimated on held-out points, and this has
        the standard error of each, under its name. All runs share those points, so more runs do
        not average it out.
    learners : list or None
        With `keep`, each run's learner at the last t.
    observed : ndarray of shape (n_runs, m, n_points) or None
        With `observe`, the values of f_t at those points. Several outputs add a last axis.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> problem = mf.Problem(mf.CopulaChain(mf.copulas.Frank(5)), np.square)
    >>> result = mf.simulate(problem, mf.KernelLearner(mf.kernels.RBF(0.3)), 100, n_runs=4, rng=7)
    >>> result.t.tolist(), result.error_total.shape, result.seed
    ([1, 2, 3, 6, 10, 18, 32, 56, 100], (4, 9), 7)
    """

    t: NDArray[np.int64]
    error_k: Floats | None
    error_rho: Floats | None
    error_total: Floats
    method: str
    seed: int | None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    standard_errors: dict[str, Floats] | None = None
    learners: list[Any] | None = None
    observed: Floats | None = None

    def rate(
        self,
        error: str = "error_total",
        *,
        t_min: float | None = None,
        t_max: float | None = None,
        level: float = 0.95,
    ) -> Rate:
        """Fit the slope of log mean squared error against log t.

        Parameters
        ----------
        error : {"error_total", "error_k", "error_rho"}, default "error_total"
            The error to fit.
        t_min, t_max : float, optional
            The range of the fit. By default it is the last two decades.
        level : float, default 0.95
            The confidence of the interval.

        Returns
        -------
        Rate
            Its `floor` says if the error has stopped falling, and what to fit instead.
        """
        for name, limit in (("t_min", t_min), ("t_max", t_max)):
            real(name, 0 if limit is None else limit, 0)
        level = real("level", level, 0, 1, open_low=True, open_high=True)
        rate = fitted_rate(self.t, errors := errors_of(self, error), t_min, t_max, level)
        return with_floor(rate, self.t, errors, self.error_rho if error == "error_total" else None)

    def to_frame(self) -> Any:
        """Make a data frame with a row for each run and t.

        Returns
        -------
        pandas.DataFrame
            The columns are `run`, `t`, each error that exists, and if it is sampled its standard
            error, as `error_total_se` and so on. Its `attrs` hold the settings.
        """
        require_extra("pandas", "cli", "to_frame")
        import pandas

        frame = pandas.DataFrame(frame_columns([self]))
        frame.attrs.update(self.settings)
        return frame

    def plot(
        self,
        ax: Axes | None = None,
        *,
        error: str = "error_total",
        label: str | None = None,
        slopes: Sequence[float] = plots.SLOPES,
        expected: ExpectedError | None = None,
        bound: Bound | None = None,
        style: dict[str, Any] | None = None,
    ) -> Axes:
        """Draw the mean squared error against t, in a band of two standard errors over the runs.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.
        error : {"error_total", "error_k", "error_rho"}, default "error_total"
            The error to draw.
        label : str, optional
            Plain text for the legend, which adds the fitted slope.
        slopes : sequence of float, default (-0.5, -1)
            A reference line is drawn for each, under all the curves on the axes.
        expected : ExpectedError, optional
            From `expected_error`. It is drawn where it is reliable.
        bound : mixfast.bounds.Bound, optional
            From `certify`. Its bound on this error is drawn squared. If it is far from the
            data, the axes stay on the data, and the legend says how far.
        style : dict, optional
            Properties of the line, such as `color`, or a `label` with Matplotlib's mathtext.

        Returns
        -------
        matplotlib.axes.Axes
        """
        words = plots.as_text(error if label is None else str(label)) + rate_in_words(self, error)
        slopes, style = plots.checked_slopes(slopes), {"label": words} | (style or {})
        axes = draw_result(ax, self, error, style, expected, bound)
        plots.finish(axes, error, slopes, may_resize=ax is None)
        return axes

    def save(self, path: archive.PathLike) -> None:
        """Write a file that `mixfast.load` reads. It holds the learners too, if they were kept.

        Parameters
        ----------
        path : str or path-like
            A file that is already there survives any failure.
        """
        archive.write(path, "simulation", document_of_result(self))

    def __repr__(self) -> str:
        n_runs, last = len(self.error_total), np.argmax(self.t)
        runs = "1 run" if n_runs == 1 else f"{n_runs:,} runs"
        size = np.hypot.reduce(self.error_total[:, last]) / n_runs**0.5
        return (
            f"SimulationResult({runs} to t={self.t[last]:,}, rms error_total={size:.3g}, "
            f"method={self.method!r}, seed={self.seed})"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgrade_attributes("SimulationResult", state))


def errors_of(result: SimulationResult, name: str) -> Floats:
    """The error that a user has named."""
    if name not in ERRORS:
        raise ValueError(f"error must be one of {', '.join(ERRORS)}, not {name!r}")
    if (errors := getattr(result, name)) is None:
        raise ValueError(
            f"there is no {name}, since there is no f_lambda without a constant lam > 0 and the "
            "squared loss, nor for a response, pairs or policy evaluation; use error_total"
        )
    return errors


def frame_columns(results: Sequence[SimulationResult]) -> dict[str, Any]:
    """Columns with a row for each result, run and t. They have NaN where a result has no value."""
    tables = []
    for result in results:
        runs, places = np.indices(result.error_total.shape)
        table = {"run": runs, "t": result.t[places]} | {
            name: getattr(result, name) for name in ERRORS
        }
        tables.append(
            table | {f"{k}_se": each for k, each in (result.standard_errors or {}).items()}
        )
    columns = {}
    for name in ("run", "t", *ERRORS, *(f"{name}_se" for name in ERRORS)):
        parts = [table.get(name) for table in tables]
        if any(each is not None for each in parts):
            filled = [
                np.full(table["run"].size, np.nan) if each is None else each.ravel()
                for each, table in zip(parts, tables, strict=True)
            ]
            columns[name] = np.concatenate(filled)
    return columns


def draw_result(
    ax: Axes | None,
    result: SimulationResult,
    error: str,
    style: dict[str, Any],
    expected: ExpectedError | None = None,
    bound: Bound | None = None,
) -> Axes:
    """Draw the curves of `SimulationResult.plot`. New axes are made only after the checks."""
    order = np.argsort(result.t)
    t, errors = result.t[order], errors_of(result, error)[:, order]
    if bound is not None and getattr(bound, error) is None:
        raise ValueError('this bound is only on the K-norm, so it needs error="error_k"')
    values: Any = expected and getattr(expected, error.replace("error", "mse"))
    if expected is not None and values is None:
        raise ValueError(f"expected has no mean square for {error}; is it this learner's?")

    ax = plots.axes_or_new(ax)
    mean = plots.draw_mean_square(ax, t, errors, style)
    if expected is not None:
        values = np.where(expected.reliable, values, np.nan)
        plots.draw_theory(ax, expected.t, values, mean, label="expected", color="k", ls=":")
    if bound is not None:
        words, values = plots.bound_label(bound), plots.squared(getattr(bound, error))
        plots.draw_theory(ax, bound.t, values, mean, label=words, color="k", ls="--")
    return ax


def rate_in_words(result: SimulationResult, error: str) -> str:
    """The fitted slope for a legend, such as " (slope -0.75)", or "" if there is none."""
    with contextlib.suppress(ValueError):
        rate = result.rate(error)
        return " (at its floor)" if rate.floor else f" (slope {rate.slope:.2f})"
    return ""


def document_of_result(result: SimulationResult) -> dict[str, Any]:
    """What `SimulationResult.save` writes."""
    learners = result.learners and {str(k): document_of(f) for k, f in enumerate(result.learners)}
    return vars(result) | {"settings": json.dumps(result.settings), "learners": learners}


def result_from_document(document: dict[str, Any]) -> SimulationResult:
    """The inverse of `document_of_result`."""
    fields: dict[str, Any] = {"observed": None} | document
    fields["settings"] = dict(json.loads(document["settings"]))
    if fields["learners"] is not None:
        kinds = {"learner": KernelLearner, "rls": KernelRLS, "td": KernelTD}
        learners = fields["learners"].values()
        fields["learners"] = [from_document(kinds[each["kind"]], each) for each in learners]
    result = SimulationResult(
        **{f.name: fields[f.name] for f in dataclasses.fields(SimulationResult)}
    )
    require_array(result.t, "t", (None,), np.int64)
    require_array(result.error_total, "error_total", (None, len(result.t)))
    if result.error_k is not None or result.error_rho is not None:
        for name in ERRORS[:2]:
            require_array(document[name], name, result.error_total.shape)
    for name, each in (result.standard_errors or {}).items():
        require_array(each, f"the standard errors of {name}", result.error_total.shape)
    if result.observed is not None:
        others = (None, None) if np.ndim(result.observed) == 4 else (None,)
        require_array(result.observed, "observed", (*result.error_total.shape, *others))
    require(result.method in (*engine_names(), RLS_METHOD), "a known engine")
    require(result.seed is None or type(result.seed) is int, "a whole seed")
    return result
