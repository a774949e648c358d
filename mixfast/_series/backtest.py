"""Replaying the past: a forecast from every row, scored beside the baselines."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from mixfast._lib.checks import Floats, count
from mixfast._series.forecaster import Forecaster
from mixfast._series.labels import Labels, labelled, require_increasing
from mixfast._series.model import Model
from mixfast._series.results import Backtest
from mixfast._series.rows import Rows, checked_horizon, checked_level
from mixfast._series.tally import Tally


def backtest(
    p: Forecaster,
    y: ArrayLike,
    X: ArrayLike | None = None,
    horizon: int = 1,
    level: float = 0.9,
    *,
    warmup: int | None = None,
    resume: bool = False,
) -> Backtest:
    """Forecast from each row of a series, knowing only the values before it, and score that.

    Parameters
    ----------
    p : Forecaster
        It gives the settings, and is not changed. What it has learnt is used only with `resume`.
    y, X : array_like
        As for `Forecaster.update`. The later rows of X are taken as known in advance.
    horizon : int, default 1
        The number of steps to forecast from each row.
    level : float, default 0.9
        The share of values that the intervals should hold.
    warmup : int, optional
        Forecasts made after fewer values than this are returned, but not scored. The default is
        what linear RLS needs to be a fair baseline: the longest lag, and two values for each input.
    resume : bool, default False
        Start from a copy of `p`, with y as the rows that follow those it has seen.

    Returns
    -------
    Backtest
        Row i is what `predict` gives after `update(y[:i])`.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> y = np.sin(np.arange(1000) / 3) + np.random.default_rng(0).normal(0, 0.1, 1000)
    >>> past = mf.backtest(mf.Forecaster(), y, horizon=3)
    >>> past.mean.shape, past.scores.coverage.round(1)
    ((1000, 3), array([0.9, 0.9, 0.9]))
    """
    replay = _Replay(p, horizon, level, warmup, resume)
    replay.queue(y, X)
    return replay.run(is_last=True)


def backtest_chunks(
    p: Forecaster,
    chunks: Iterable[Any],
    horizon: int = 1,
    level: float = 0.9,
    *,
    warmup: int | None = None,
    resume: bool = False,
) -> Iterator[Backtest]:
    """`backtest` in flat memory, for a series that comes in pieces.

    Parameters
    ----------
    p, horizon, level, warmup, resume
        As for `backtest`.
    chunks : iterable
        The pieces in order, each a y or a tuple (y, X).

    Yields
    ------
    Backtest
        The next rows, with the scores of all rows so far. A row waits for the horizon - 1 rows
        after it, so there is one more result than there are chunks. All share one `forecaster`.

    Examples
    --------
    >>> import numpy as np
    >>> import mixfast as mf
    >>> chunks = np.random.default_rng(0).normal(size=(3, 100))
    >>> [len(each.mean) for each in mf.backtest_chunks(mf.Forecaster(), chunks, horizon=5)]
    [96, 100, 100, 4]
    """
    replay = _Replay(p, horizon, level, warmup, resume)

    def results() -> Iterator[Backtest]:
        for chunk in chunks:
            replay.queue(*chunk if isinstance(chunk, tuple) else (chunk, None))
            yield replay.run(is_last=False)
        yield replay.run(is_last=True)

    return results()


class _Replay:
    def __init__(self, p: Any, horizon: Any, level: Any, warmup: Any, resume: bool) -> None:
        if not isinstance(p, Forecaster):
            raise TypeError(f"p must be a Forecaster, not {type(p).__name__}")
        self.horizon, self.level = checked_horizon(horizon), checked_level(level)
        self.warmup = None if warmup is None else count("warmup", warmup)
        self.forecaster = copy.deepcopy(p) if resume else Forecaster(p.lags, p.season)
        self.waiting = Rows(np.empty(0), np.empty((0, 0)), None, None, None)
        self.tally: Tally | None = None

    def queue(self, y: Any, X: Any) -> None:
        rows, waiting = self.forecaster._checked(y, X), self.waiting
        if len(rows.y):
            self.forecaster._begin(rows, self.horizon)
        elif len(waiting.y):
            return
        if len(waiting.y):
            has_labels = rows.index is not None and waiting.index is not None
            rows = rows._replace(
                y=np.concatenate([waiting.y, rows.y]),
                features=np.concatenate([waiting.features, rows.features]),
                index=waiting.index.append(rows.index) if has_labels else None,
            )
            require_increasing(rows.index)
        self.waiting = rows

    def run(self, is_last: bool) -> Backtest:
        """Forecast from the rows whose horizon is known, or from all if no more will come."""
        p, rows, ahead = self.forecaster, self.waiting, self.horizon - 1
        n = len(rows.y) if is_last else max(len(rows.y) - ahead, 0)
        model = p._model or Model(p._options, 0)
        self.tally = self.tally or Tally(model.baseline_names, self.horizon, self.level)
        forecasts = np.empty((n, self.horizon, 3))
        index = None if rows.index is None else rows.index[:n]
        if n:
            actual = sliding_window_view(_padded(rows.y, ahead), self.horizon)[:n]
            is_known = ~np.isnan(rows.y[:n])
            is_warm = p.n_values + is_known.cumsum() - is_known >= self._warmup(model)
            features = _padded(rows.features, ahead)
            with p._lock:
                for done, baselines in model.backtest(rows.y[:n], features, self.level, forecasts):
                    scored = np.where(is_warm[done, None], actual[done], np.nan)
                    self.tally.add(scored, forecasts[done], baselines)
                p._labels = Labels.after(p._labels, index, rows.name)
        self.waiting = rows._replace(
            y=rows.y[n:].copy(),
            features=rows.features[n:].copy(),
            index=None if rows.index is None else rows.index[n:],
        )
        mean, low, high = (labelled(forecasts[..., k], index, rows.name) for k in range(3))
        return Backtest(
            mean=mean,
            low=low,
            high=high,
            actual=labelled(rows.y[:n].copy(), index, rows.name),
            level=self.level,
            scores=self.tally.scores(),
            forecaster=p,
        )

    def _warmup(self, model: Model) -> int:
        lags = model.options.all_lags
        usual = lags[-1] + 2 * (1 + len(lags) + model.dim)
        return usual if self.warmup is None else self.warmup


def _padded(values: Floats, n_more: int) -> Floats:
    return np.concatenate([values, np.full((n_more, *values.shape[1:]), np.nan)])
