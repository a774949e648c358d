"""Learning a table's column row by row, and applying the saved model to another table.

Each row is predicted before it is learnt, and scored beside two baselines: progressive validation.
A new model first holds back some rows, to standardise by them. All that a later call needs is
saved in the learner's metadata.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from mixfast._learning.learner import KernelLearner
from mixfast._learning.losses import Hinge, Logistic, require_labels
from mixfast._lib.arrays import regrouped
from mixfast._lib.checks import Floats, count, real
from mixfast._lib.limits import require_memory
from mixfast._tables.fitting.new_rows import FitHistory, NewRows
from mixfast._tables.fitting.preprocessing import Preprocessing, RowSamples
from mixfast._tables.options import FileConventions, ReadOptions, ResumeOptions
from mixfast._tables.series.resuming import RowHistory
from mixfast._tables.series.single import SingleSeries
from mixfast._tables.table import Table, chunk_rows

# It is entered once the table is known to be usable, and then gives a function that takes
# some rows' numbers, their actual values, their predictions, and the ends of any intervals.
PredictionWriter: TypeAlias = AbstractContextManager[Callable[..., None]]
# Samples with all their inputs and a target, and the baselines' predictions for them.
_Batches: TypeAlias = Iterator[tuple[RowSamples, Floats]]

_METADATA_KEY = "mixfast fit"
_METHODS = ("mixfast", "last value", "mean")
_LATEST_KEPT = 300


@dataclasses.dataclass
class FitResult:
    """What became of a table's rows, and the errors on those that were scored."""

    notes: list[str]
    n_rows: int = 0
    n_empty: int = 0
    n_without_window: int = 0
    n_warmup: int = 0
    n_scored: int = 0
    # The sums of squared errors of `_METHODS`.
    squares: Floats = dataclasses.field(default_factory=lambda: np.zeros(len(_METHODS)))
    # The last scored rows: their numbers, actual values and predictions, as columns.
    latest: Floats = dataclasses.field(default_factory=lambda: np.empty((0, 3)))
    latest_samples: RowSamples | None = None
    # The scored rows whose actual value is below the prediction.
    n_below: int = 0

    def score(self, samples: RowSamples, predictions: Floats, baselines: Floats) -> None:
        errors = np.column_stack([predictions, baselines]) - samples.actual[:, None]
        self.n_scored += len(errors)
        self.n_below += int((errors[:, 0] > 0).sum())
        self.squares += np.square(errors).sum(axis=0)
        newest = np.column_stack([samples.rows, samples.actual, predictions])[-_LATEST_KEPT:]
        self.latest = np.vstack([self.latest, newest])[-_LATEST_KEPT:]
        if self.latest_samples:
            samples = RowSamples(
                *map(np.concatenate, zip(self.latest_samples, samples, strict=True))
            )
        self.latest_samples = samples.where(slice(-_LATEST_KEPT, None))

    @property
    def mse(self) -> dict[str, float]:
        """The mean squared errors of the learner and the baselines. Empty if none was scored."""
        if self.n_scored == 0:
            return {}
        return dict(zip(_METHODS, (self.squares / self.n_scored).tolist(), strict=True))

    @property
    def counts_text(self) -> str:
        return (
            f"{self.n_rows:,} rows, {self.n_empty:,} skipped for empty cells, "
            f"{self.n_without_window:,} without a whole window of earlier values, "
            f"{self.n_warmup:,} for warm-up"
        )


class Band(NamedTuple):
    """The final fit and its confidence intervals, as three rows of `values` at some `places`."""

    level: float
    # The name of the input of which the places are values, or None if they are rows.
    input: str | None
    samples: RowSamples
    places: np.ndarray
    values: Floats


@dataclasses.dataclass
class _NaivePredictors:
    """The baselines: the last target seen, and the mean of all `n` targets so far."""

    n: int = 0
    mean: float = 0.0
    last: float = 0.0

    def predict_and_learn(self, targets: Floats) -> Floats:
        """Two columns of predictions, with a row for each target. NaN targets are not learnt."""
        seen = ~np.isnan(targets)
        values = targets[seen]
        means = self.mean + np.cumsum(values - self.mean) / (self.n + np.arange(1, len(values) + 1))
        states = np.vstack([[self.last, self.mean], np.column_stack([values, means])])
        self.n, (self.last, self.mean) = self.n + len(values), states[-1].tolist()
        return states[np.cumsum(seen) - seen]


class TableLearner:
    """A `KernelLearner` with the preprocessing of its table, and the state to resume from."""

    DEFAULT_WARMUP = 100

    def __init__(self, learner: KernelLearner, preprocessing: Preprocessing) -> None:
        self.learner, self.preprocessing = learner, preprocessing
        # The last targets, from which the next rows' lags come.
        self._recent = np.full(preprocessing.window, np.nan)
        self._baselines, self._conventions = _NaivePredictors(), FileConventions()
        self._history = FitHistory(RowHistory.starting(preprocessing.window > 0))

    @property
    def has_labels(self) -> bool:
        return isinstance(self.learner.loss, Hinge | Logistic)

    @classmethod
    def saved_in(cls, learner: KernelLearner, path: Path) -> "TableLearner | None":
        """The model in a learner that was loaded from `path`. None unless `save` wrote it."""
        if _METADATA_KEY not in learner.metadata:
            return None
        try:
            record = learner.metadata[_METADATA_KEY]
            model = cls(learner, own := Preprocessing(**record["preprocessing"]))
            model._recent = np.array(record["recent"], np.float64).reshape(own.window)
            n, mean, last = (record["baselines"][name] for name in ("n", "mean", "last"))
            model._baselines = _NaivePredictors(
                count("n", n), real("mean", mean), real("last", last)
            )
            model._history = FitHistory.from_record(record, own)
            model._conventions = FileConventions.from_record(record)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(f"cannot load {path}: its preprocessing is damaged: {error}") from None
        return model

    def save(self, path: Path) -> None:
        self.learner.metadata[_METADATA_KEY] = {
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "recent": [None if np.isnan(each) else each for each in self._recent.tolist()],
            "baselines": dataclasses.asdict(self._baselines),
            **self._history.record(),
            **dataclasses.asdict(self._conventions),
        }
        self.learner.save(path)

    def fit(
        self,
        path: Path,
        read_options: ReadOptions,
        resuming: ResumeOptions,
        writer: PredictionWriter,
        *,
        warmup: int | None,
        standardise: bool,
        will_save: bool,
        progress: bool,
    ) -> FitResult:
        """Learn the new rows of the table at `path`, and write and score their predictions.

        A new model learns its first `warmup` samples without scoring them. If it `will_save`,
        a jump in time is refused, since later files would then seem old.
        """
        table = Table(path, self.preprocessing.columns, read_options, self._conventions)
        result = FitResult(table.notes)
        with SingleSeries(table, are_steps=self.preprocessing.window > 0) as series:
            new = NewRows(series, self._history, resuming)
            if resuming.resume or series.goes_by_time:
                series.store(progress)
                if resuming.resume:
                    new.leave_out_learnt()
                if resuming.resume or will_save or series.was_shuffled:
                    new.require_no_jump()
            with table.progress_bar(progress) as advance, writer as write:
                batches = self._batches(new, result, advance)
                if not resuming.resume:
                    batches = self._after_warmup(batches, result, path, warmup, standardise)
                for samples, baselines in batches:
                    predictions = self._learn(samples)
                    result.score(samples, predictions, baselines)
                    write(samples.rows, samples.actual, predictions)
                # A resumed model moves on even through rows that only fill its window.
                if result.n_scored == 0 and not resuming.resume:
                    raise ValueError(f"{path} leaves nothing to score: {result.counts_text}")
        return result

    def predict(
        self,
        path: Path,
        read_options: ReadOptions,
        writer: PredictionWriter,
        *,
        level: float | None,
        progress: bool,
    ) -> list[str]:
        """Write a prediction for each row of the table at `path`, and return notes on them.

        Lags come from this table alone. Without them, it needs no target and no order. With a
        `level`, the ends of a confidence interval follow each prediction.
        """
        own, has_lags = self.preprocessing, self.preprocessing.window > 0
        optional = own.weight_columns + ([] if has_lags else [own.target])
        table = Table(path, own.columns, read_options, self._conventions, optional)
        recent, n_predicted, n_missed = np.full(own.window, np.nan), 0, 0
        with SingleSeries(table, are_steps=has_lags, reads_times=has_lags) as series:
            if series.goes_by_time:
                series.store(progress)
            with table.progress_bar(progress) as advance, writer as write:
                for chunk in regrouped(series.with_gaps(series.blocks()), chunk_rows(own.dim + 1)):
                    samples, recent = own.samples(recent, chunk["values"], chunk["row"])
                    samples = samples.where(samples.rows > 0)
                    n = self._predict(samples, write, level)
                    n_predicted, n_missed = n_predicted + n, n_missed + len(samples.rows) - n
                    advance(len(samples.rows))
                n_rows = series.n_rows
                if not own.features:
                    # A model of lags alone can also forecast the row after the last.
                    samples, _ = own.samples(recent, np.array([[np.nan]]), np.array([n_rows + 1]))
                    n_predicted += self._predict(samples, write, level)
                if n_predicted == 0:
                    cause = f"none of the {n_rows:,} rows of {path} has all its inputs"
                    raise ValueError("; ".join([cause, *table.notes]))
        if n_missed:
            table.note(
                f"{n_missed:,} of {n_rows:,} rows lack an input or a whole window of earlier "
                "values, and have no prediction"
            )
        return table.notes

    def fitted(self, samples: RowSamples, level: float | None) -> Floats:
        """The predictions in a row. With a `level`, the ends of their intervals are two more."""
        x = self.preprocessing.x(samples, self.learner.domain)
        ends = () if level is None else self.learner.confidence_interval(x, level=level)
        return self._in_own_units(np.array([self.learner.predict(x), *ends]), samples)

    def band(self, latest: RowSamples, level: float) -> Band:
        """The band across the `latest` samples' one input, or at their rows if there are more."""
        own = self.preprocessing
        if own.dim > 1 or own.difference:
            return Band(level, None, latest, latest.rows, self.fitted(latest, level))
        grid = np.linspace(latest.inputs.min(), latest.inputs.max(), len(latest.rows))
        values = self.fitted(latest._replace(inputs=grid[:, None]), level)
        return Band(level, [*own.features, f"last {own.target}"][0], latest, grid, values)

    def _batches(self, new: NewRows, result: FitResult, advance: Callable[[int], None]) -> _Batches:
        """The samples of the new rows. `result` counts the rows that give none."""
        own = self.preprocessing
        for chunk in regrouped(new.blocks(), chunk_rows(max(own.dim, len(own.columns)))):
            samples, self._recent = own.samples(self._recent, chunk["values"], chunk["row"])
            baselines = self._baselines.predict_and_learn(samples.actual)
            is_row, is_empty = chunk["row"] > 0, np.isnan(chunk["values"]).any(axis=1)
            is_complete = samples.have_inputs & ~is_empty
            result.n_rows += int(is_row.sum())
            result.n_empty += int((is_empty & is_row).sum())
            result.n_without_window += int((~is_complete & ~is_empty).sum())
            yield samples.where(is_complete), baselines[is_complete]
            advance(len(chunk))
        result.n_rows += new.n_unfilled
        result.n_empty += new.n_unfilled

    def _after_warmup(
        self,
        batches: _Batches,
        result: FitResult,
        path: Path,
        warmup: int | None,
        standardise: bool,
    ) -> _Batches:
        """Standardise by the first samples, learn them unscored, and return the other batches."""
        wanted, held, n = self.DEFAULT_WARMUP if warmup is None else warmup, [], 0
        if wanted < 2:
            raise ValueError("--warmup must be at least 2")
        for samples, baselines in batches:
            held.append((*samples, baselines))
            n += len(baselines)
            # Standardising holds about five copies of the samples.
            require_memory(40 * n * (self.preprocessing.dim + 5), "The warm-up", "Lower --warmup")
            if n >= 2 * wanted:
                break
        if n < 4:
            cause = f"{path} has too few complete samples, {n}: {result.counts_text}"
            raise ValueError("; ".join([cause, *result.notes]))
        *fields, baselines = map(np.concatenate, zip(*held, strict=True))
        samples = RowSamples(*fields)
        result.n_warmup = size = min(wanted, n // 2 if warmup is None else n)
        if standardise:
            self.preprocessing.standardise_by(
                samples.where(slice(size)), has_labels=self.has_labels
            )
        self._learn(samples.where(slice(size)))
        return itertools.chain([(samples.where(slice(size, None)), baselines[size:])], batches)

    def _learn(self, samples: RowSamples) -> Floats:
        """Learn complete samples, and return the prediction made before each."""
        own, learner = self.preprocessing, self.learner
        x, y, weights = own.x(samples, learner.domain), own.y(samples), samples.weights
        # The learner would name a row of this chunk, and not of the table.
        for row in np.flatnonzero(weights < 0)[:1]:
            raise ValueError(f"row {samples.rows[row]:,} has the negative weight {weights[row]:g}")
        require_labels(learner.loss, own.target, y, samples.rows)
        outputs = learner.update(x, y, sample_weight=None if own.weights is None else weights)
        return self._in_own_units(outputs, samples)

    def _in_own_units(self, outputs: Floats, samples: RowSamples) -> Floats:
        """For labels, these are the probability of a 1, or with the hinge loss the class."""
        if isinstance(self.learner.loss, Logistic):
            return np.exp(-np.logaddexp(0, -outputs))
        if isinstance(self.learner.loss, Hinge):
            return np.where(outputs > 0, 1.0, 0.0)
        return self.preprocessing.in_own_units(outputs, samples)

    def _predict(self, samples: RowSamples, write: Callable[..., None], level: float | None) -> int:
        """Write the samples' predictions, and return how many had the inputs for one."""
        usable = samples.where(have_inputs := samples.have_inputs)
        fitted = self.fitted(usable, level)
        columns = np.full((len(fitted), len(samples.rows)), np.nan)
        columns[:, have_inputs] = fitted
        write(samples.rows, samples.actual, *columns)
        return len(usable.rows)
