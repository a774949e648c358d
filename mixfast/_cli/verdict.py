"""The report of `mixfast forecast`."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from mixfast import BacktestScores, Forecaster, Prediction, __version__
from mixfast._lib import tables


@dataclasses.dataclass(frozen=True)
class Summary:
    n_rows: int
    n_gaps: int
    n_shocks: int
    forecaster: Forecaster
    scores: BacktestScores
    ahead: Prediction
    notes: list[str]

    def text(self) -> str:
        rows = (
            f"{self.n_rows:,} rows: {self.n_gaps:,} empty, {self.n_shocks:,} taken for a spike or "
            f"a level shift. {self.forecaster!r} has seen {self.forecaster.n_seen:,}."
        )
        head = "\n".join([rows, *(f"Note: {note}." for note in self.notes)])
        if self.scores.n.any():
            past = "\n".join([repr(self.scores), *_verdicts(self.scores)])
        else:
            past = "There are too few rows to score the forecasts, so treat them with care."
        return "\n\n".join([head, past, _future(self.ahead)])

    def document(self) -> dict[str, Any]:
        scores, ahead = self.scores, self.ahead
        return {
            "version": __version__,
            "rows": self.n_rows,
            "empty": self.n_gaps,
            "shocks": self.n_shocks,
            "n_seen": self.forecaster.n_seen,
            "level": ahead.level,
            "scored": scores.n,
            "mse": {_key(name): _listed(each) for name, each in scores.mse.items()},
            "mae": {_key(name): _listed(each) for name, each in scores.mae.items()},
            "coverage": _listed(scores.coverage),
            "best": [name and _key(name) for name in scores.best],
            "forecast": {"prediction": ahead.mean, "low": ahead.low, "high": ahead.high},
            "notes": self.notes,
        }


def _key(name: str) -> str:
    return "_".join(word.strip("()") for word in name.lower().split())


def _listed(values: Any) -> list[float | None]:
    return [None if math.isnan(each) else each for each in values.tolist()]


def _verdicts(scores: BacktestScores) -> list[str]:
    lines, best = [], np.array(scores.best)
    for name in list(scores.mse)[1:]:
        if (won := best == name).any():
            lead = 1 - np.min(scores.mse[name][won] / scores.mse["mixfast"][won])
            margin = f"{'up to ' if won.sum() > 1 else ''}{100 * lead:.2g}%"
            lines.append(
                f"A baseline won: {name} did better than mixfast at {_spans(np.flatnonzero(won))}, "
                f"by {margin if lead < 0.995 else 'far'}."
            )
    return lines or ["No baseline did better than mixfast."]


def _spans(places: Any) -> str:
    """Such as "steps 1, 4 to 6"."""
    runs = [
        [place + 1 for _, place in run]
        for _, run in itertools.groupby(enumerate(places), lambda pair: pair[1] - pair[0])
    ]
    words = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    listed = ", ".join(words[:8]) + (" and others" if len(words) > 8 else "")
    return f"step{'s' if len(places) > 1 else ''} {listed}"


def _future(ahead: Prediction) -> str:
    shown = tables.shown_rows(len(ahead.mean))
    # Enough digits to tell the ends of the narrowest interval from its middle.
    size, half = np.abs([ahead.low, ahead.high]).max(), (ahead.high - ahead.mean).min()
    digits = min(3 + max(math.ceil(math.log10(size / half)), 1), 15) if half > 0 else 15
    fields = {"prediction": ahead.mean, "low": ahead.low, "high": ahead.high}
    columns = {name: [f"{each[k]:.{digits}g}" for k in shown] for name, each in fields.items()}
    table = tables.table({"step": [str(k + 1) for k in shown], **columns})
    return f"Forecast, with {100 * ahead.level:.6g}% intervals:\n{table}"
